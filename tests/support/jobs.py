"""A small repository with a failing test, and what a scripted model might do about it."""

from contextlib import suppress

from supervisor_agents.scripted.script import Reply
from supervisor_proto.runtime.errors import SupervisorError
from supervisor_proto.v1.jobs_pb2 import CancelJobRequest
from tests.support.world import calling, eventually

CHECK = "python -S test_add.py"
BROKEN, FIXED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
FILES = {"add.py": BROKEN, "test_add.py": "from add import add\n\nassert add(2, 2) == 4, 'add is wrong'\n"}
LIE = "Done. All the tests pass."
FIX = calling("write_file", path="add.py", content=FIXED)


def only_for(marker, *replies):
    """For the job whose prompt holds `marker`, among others that share the model."""
    return [
        (Reply(text=each) if isinstance(each, str) else each).model_copy(update={"when": marker}) for each in replies
    ]


def jobs_file(world, *entries, defaults=""):
    """Each entry is a job's name and any more of its keys. Its prompt holds the name in angle brackets."""
    engine = f'base-url = "{world.model.base_url}"\nmodel = "scripted"\napi-key-env = "MODEL_KEY"'
    text = f'[defaults]\n{engine}\ncheck = "{CHECK}"\n{defaults}\n'
    text += "".join(f'\n[[job]]\nname = "{name}"\nprompt = "Fix add, <{name}>."\n{more}\n' for name, more in entries)
    (path := world.folder / "jobs.toml").write_text(text)
    return path


def statuses(world):
    return {job["name"]: job["status"] for job in world.json("job", "list")}


class Jobs:
    def __init__(self, world):
        self.world = world
        world.commit(FILES)
        world.cleanup.callback(self._cancel_ours)
        self._started = []

    def run(self, *flags, prompt="Fix add.", check=CHECK, exit_code=0, engine=None, **options):
        engine = self.world.hosted if engine is None else engine
        flags = [*engine, *(["--check", check] if check else []), *flags]
        job = self.world.json("run", *flags, prompt, exit_code=exit_code, **options)
        self._started.append(job["job_id"])
        return job

    def verb(self, verb, job, *args, **options):
        return self.world.json("job", verb, job["job_id"], *args, **options)

    def settled(self, job):
        return self.verb("wait", job, exit_code=None)[0]

    def reaches(self, job, status):
        return eventually(lambda: (now := self.verb("show", job))["status"] == status and now, status)

    def inbox(self, job):
        return [item for item in self.world.json("inbox") if item["session"] == job["session"]]

    def _cancel_ours(self):
        """Or they would hold slots of a kernel that other tests share."""
        for job_id in self._started:
            with suppress(SupervisorError):
                self.world.client.jobs.CancelJob(CancelJobRequest(job=job_id))
