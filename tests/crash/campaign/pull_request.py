"""A job that goes to a forge and back, and the guarantees as the forge saw them."""

from supervisor_kernel.effects.rules import PENDING
from supervisor_kernel.jobs.pulls.rules import TOOLS
from supervisor_proto.v1.records_pb2 import EFFECT_STATUS_RESOLVED_APPLIED, EFFECT_STATUS_SUCCEEDED
from tests.support.scripted_forge import TOKEN, ScriptedForge

REMARK = "Is this right?"


class PullRequestLoad:
    def __init__(self, load, person):
        self._load, self._world, self._person = load, load.world, person
        self._forge = load.world.cleanup.enter_context(ScriptedForge(load.world, "gitea"))
        self._teammates_commit = self._last_tip = ""

    def play(self):
        """It is published, a teammate comments and commits, the work is mended, and they merge it."""
        forge, world, person = self._forge, self._world, self._person
        self._load.script_step("<pull>", "pull", "echo yes > pulled.txt")
        flags = ["--authority", "full", "--check", "cat pulled.txt", "--name", "pull", "--pr", "--prove-budget", "0"]
        self._run("run", *world.hosted, *flags, "--detach", "<pull>")
        person.see_through("pull", "pull")
        self._run("job", "pr", "pull")
        (pull,) = forge.pulls
        tip = forge.tip(pull["branch"])
        self._teammates_commit = forge.git("commit-tree", f"{tip}^{{tree}}", "-p", tip, "-m", "Nudge CI")
        forge.git("update-ref", f"refs/heads/{pull['branch']}", self._teammates_commit)
        forge.comment(pull["number"], REMARK)
        person.insist("hearing the comment", self._hear_comment)
        person.see_through("pull", "pull")
        self._run("job", "pr", "pull")
        self._run("job", "sync")
        self._last_tip = forge.tip(pull["branch"])
        forge.merge(pull)
        self._run("job", "sync")

    def breaches(self):
        forge, world = self._forge, self._world
        if TOKEN.encode() in b"".join(each.read_bytes() for each in world.state.parent.rglob("*") if each.is_file()):
            yield "secrets stay in memory: the forge's token is in the state folder"
        if not self._last_tip:
            return
        job = world.json("job", "show", "pull")
        effects = [each for each in world.client.list_effects(session=job["session"]) if each.tool in TOOLS]
        applied = [
            each.tool for each in effects if each.status in (EFFECT_STATUS_SUCCEEDED, EFFECT_STATUS_RESOLVED_APPLIED)
        ]
        if (times := sum(each.path.endswith("/pulls") for each in forge.changes())) > 1:
            yield f"never twice: the forge was asked {times} times to open a pull request"
        if len(forge.changes()) + forge.pushes > len(effects):
            yield "journal first: the forge had more requests than there are effects"
        if (applied.count("open_pull_request"), applied.count("set_commit_status")) != (1, len(forge.statuses)):
            yield f"claims are not evidence: the forge has {len(forge.statuses)} statuses, and the record has {applied}"
        if any(each.status in PENDING for each in effects):
            yield "no silent death: an effect on the forge was never settled"
        if (times := sum(each.text.count(REMARK) for each in world.client.list_messages(job["session"]))) != 1:
            yield f"delivered once: the agent was given a comment {times} times"
        if self._teammates_commit not in forge.git("rev-list", self._last_tip):
            yield "no work lost: a teammate's commit is gone from the branch"
        if "pulled.txt" not in forge.git("ls-tree", "main"):
            yield "claims are not evidence: the job succeeded, and what it pushed cannot pass its check"
        if job["status"] != "merged":
            yield f"nothing acknowledged is lost: it was merged on the forge, and is {job['status']} here"

    def _hear_comment(self):
        """A sync that a death has delayed exits 0 too, and leaves the comment for the next."""
        self._run("job", "sync", "--detach")
        return "" if self._person.settled("pull").publication.heard else "The job was not woken."

    def _run(self, *command):
        self._person.insist(" ".join(command), lambda: self._person.hands.run(*command))
