"""A person's acts on a job, as commands. Each returns why it failed, or nothing."""

from tests.crash.campaign.victims import living


class Terminal:
    def __init__(self, world, killer):
        self._world, self._killer = world, killer

    def run(self, *command):
        return _failure_of(self._world.start(*command))

    def queue(self, project, prompt):
        return self.run("run", "--root", project, "--detach", prompt)

    def resume(self, job):
        return self.run("job", "resume", job.job_id)

    def allow(self, job, approval):
        return self.run("approval", "allow", approval.approval_id)

    def reply(self, job, text):
        return self.run("job", "reply", job.job_id, text)

    def merge(self, job, *, squash):
        return self._run_in_ambush("merge", 1.2, "job", "merge", job.job_id, *(["--squash"] if squash else []))

    def discard(self, job):
        return self._run_in_ambush("discard", 0.3, "job", "clean", "--discard", job.job_id)

    def _run_in_ambush(self, act, within_s, *arguments):
        command = self._world.start(*arguments)
        with self._killer.ambush(act, within_s, ["kernel", "tool-host", "client"], living([command.process.pid])):
            return _failure_of(command)


def _failure_of(command):
    code = command.finish(None).process.returncode
    return f"It exited with {code}: {command.stderr}" if code else ""
