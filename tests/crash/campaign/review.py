"""A job in a repository of its own, from the queue to its merge, and the guarantees as that repository shows them."""

import json
from collections import Counter
from pathlib import Path

from supervisor_proto.runtime.records.job_status import MERGED, passed
from supervisor_proto.v1.common_pb2 import ROLE_USER
from supervisor_proto.v1.jobs_pb2 import ListJobsRequest
from supervisor_proto.v1.proof_pb2 import (
    GRADE_PROVEN,
    TRIAL_KIND_PLANTED_FAILURE,
    TRIAL_KIND_WHOLE,
    TRIAL_KIND_WITHOUT_CHANGE,
)
from tests.support.jobs import BROKEN, FIXED

_TEST = "from add import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n\n\ntest_add()\n"
_FILES = {"add.py": BROKEN, "test_base.py": "import add\n"}
# How often each trial must have given each exit code.
_PROOF = Counter({(TRIAL_KIND_WHOLE, 0): 2, (TRIAL_KIND_WITHOUT_CHANGE, 1): 2, (TRIAL_KIND_PLANTED_FAILURE, 1): 1})
_DRAFT = "The user has not committed this.\n"


class ReviewedJob:
    def __init__(self, load, person, plan):
        self._load, self._world, self._person, self._plan = load, load.world, person, plan
        self._name, self._project = plan.name, load.world.folder / plan.name
        self._comment = f"<comment-on-{plan.name}>"
        self._found = []
        self._job_id = self._users_commit = ""
        self._has_ended = self.is_proven = False
        self._make_project()
        self._script()

    def play(self):
        person, hands, name = self._person, self._person.hands, self._name
        person.insist("queue", lambda: hands.queue(self._project, f"Fix add, <{name}>."))
        self._job_id = person.look(self._jobs)[0].job_id
        person.see_through(name, self._job_id)
        if self._plan.gets_comment:
            person.insist("reply", lambda: hands.reply(person.settled(self._job_id), self._comment))
            person.see_through(name, self._job_id)
        # The target moves on, so the merge is no plain fast-forward.
        self._users_commit = self._commit({"users.txt": "The user's own work.\n"})
        (self._project / "draft.txt").write_text(_DRAFT)
        if self._plan.ending == "discard":
            person.insist("discard", lambda: hands.discard(person.settled(self._job_id)))
        else:
            person.insist("merge", self._merge)
        self._has_ended = True

    def breaches(self):
        yield from self._found
        if not self._has_ended:
            return
        with self._world.client as client:
            job, *others = self._jobs(client)
            if others:
                yield f"never twice: one request to queue {self._name} made {1 + len(others)} jobs"
            yield from self._acts(client, job)
        yield from self._grade(job)
        yield from self._discarded(job) if self._plan.ending == "discard" else self._merged(job)
        status = self._git("status", "--porcelain")
        if status != "?? draft.txt" or (self._project / "draft.txt").read_text() != _DRAFT:
            yield f"no work lost: the user's checkout is not as they left it: {status}"
        if left := [each.name for each in (self._project / ".git").glob("*.lock")]:
            yield f"no work lost: the user's checkout is locked by {left}"

    def _make_project(self):
        plan, world = self._plan, self._world
        self._project.mkdir()
        self._git("init", "--quiet", "--initial-branch=main")
        self._commit(_FILES)
        # Each run of the check leaves its true exit code outside the product.
        mark = f"echo check-$AGENT_SUPERVISOR_EFFECT $AGENT_SUPERVISOR_EFFECT $code >> {self._load.marks_path}"
        settings = {
            "base-url": world.model.base_url,
            "model": "scripted",
            "api-key-env": "MODEL_KEY",
            "authority": "edit" if plan.asks else "full",
            "ask": plan.asks,
            "setup": "true",
            "check": f"cat test_*.py | python -SB -; code=$?; {mark}; exit $code",
            "prove": plan.has_trials,
            "sandbox": plan.is_sandboxed,
        }
        if plan.is_sandboxed:
            self._load.marks_path.touch()
            settings["sandbox-write"] = [str(self._load.marks_path)]
        table = [f'[projects."{self._project}"]', *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
        config = world.home / ".config" / "agent-supervisor" / "config.toml"
        world.configure("\n".join([config.read_text() if config.exists() else "", *table, ""]))

    def _script(self):
        files = {"add.py": FIXED, "test_add.py": _TEST} if self._plan.has_test else {"add.py": FIXED}
        writes = [f"printf {json.dumps(content)} > {name}" for name, content in files.items()]
        own_commit = "git -c user.name=Agent -c user.email=agent@example.invalid commit -qam Own"
        self._load.script_step(self._comment, f"{self._name}-amend", "echo Amended. > NOTES.md")
        self._load.script_step(f"<{self._name}>", f"{self._name}-fix", "; ".join([*writes, own_commit]))

    def _merge(self):
        job = self._person.settled(self._job_id)
        failure = self._person.hands.merge(job, squash=self._plan.ending == "squash")
        tip = self._git("rev-parse", "main")
        if tip != self._users_commit and not self._has_all_the_work(tip, job):
            self._found.append(f"no work lost: a merge left main at {tip[:8]}, with only a part of the work")
        return failure

    def _acts(self, client, job):
        comments = int(self._plan.gets_comment)
        told = [each.text for each in client.list_messages(job.session) if each.role == ROLE_USER]
        if (times := sum(text.count(self._comment) for text in told)) != comments:
            yield f"delivered once: the agent of {self._name} was given a comment {times} times"
        reasons = [entry.job.reason for entry in client.read_log(job.session) if entry.HasField("job")]
        resumes = reasons.count("A person set it going again.") - comments
        if resumes > self._load.resumes[self._name]:
            yield f"never twice: {self._name} was resumed {resumes} times by {self._load.resumes[self._name]} acts"
        if resumes < self._person.resumes_acknowledged[self._name]:
            yield f"nothing acknowledged is lost: a resume of {self._name}"

    def _grade(self, job):
        self.is_proven = job.proof.grade == GRADE_PROVEN
        deserves_it = self._plan.has_test and self._plan.has_trials
        if not self.is_proven:
            if deserves_it and self._plan.is_left_in_peace:
                yield f"proven means proven: {self._name} met no random kill, and is not proven: {job.reason}"
            return
        if not deserves_it:
            yield f"proven means proven: {self._name} is proven, and nothing showed that its change is needed"
        exit_codes = self._exit_codes()
        genuine = [each for each in job.proof.trials if exit_codes.get(each.effect_id) == each.exit_code]
        results = Counter((each.kind, each.exit_code) for each in genuine)
        if not results >= _PROOF:
            yield f"proven means proven: {self._name} is proven, and its check never gave {_PROOF - results}"

    def _merged(self, job):
        tip = self._git("rev-parse", "main")
        if job.status != MERGED or job.landing.commit != tip or not self._has_all_the_work(tip, job):
            yield f"nothing acknowledged is lost: the merge of {self._name}, with main at {tip[:8]}: {job.reason}"
        if self._git("rev-parse", "main^") != self._users_commit:
            yield f"never twice: the merge of {self._name} is not one commit on top of the user's"
        if not passed(job.check) or self._exit_codes().get(job.check.effect_id) != 0:
            yield f"claims are not evidence: {self._name} succeeded, and its check never passed"

    def _discarded(self, job):
        is_left = Path(job.place.root).exists() or self._git("branch", "--list", job.place.branch)
        if is_left or not job.is_cleaned:
            yield f"nothing acknowledged is lost: {self._name} was discarded, and is still there"
        if self._git("rev-parse", "main") != self._users_commit:
            yield f"no work lost: {self._name} was discarded, and main has moved"

    def _has_all_the_work(self, commit, job):
        """Whether it is the job's files with the user's own."""
        is_whole = self._git("diff", "--name-status", job.changes.commit, commit) == "A\tusers.txt"
        return is_whole and self._git("show", f"{commit}:add.py") == FIXED.strip()

    def _exit_codes(self):
        return {mark[1]: int(mark[2]) for mark in self._load.marks() if mark[0].startswith("check-")}

    def _jobs(self, client):
        jobs = [job for page in client.jobs.ListJobs(ListJobsRequest()) for job in page.jobs]
        return [job for job in jobs if f"<{self._name}>" in job.spec.prompt]

    def _commit(self, files):
        for name, content in files.items():
            (self._project / name).write_text(content)
        self._git("add", *files)
        self._git("commit", "--quiet", "--message", "Add files")
        return self._git("rev-parse", "HEAD")

    def _git(self, *arguments):
        return self._world.git("-C", self._project, *arguments).strip()
