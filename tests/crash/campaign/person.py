"""Someone who sees jobs through while processes die, and who tries again only when a death can explain a failure."""

import threading
from collections import Counter

from supervisor_proto.runtime.errors import SupervisorError, is_refusal
from supervisor_proto.runtime.records.job_status import SUCCEEDED
from supervisor_proto.v1.jobs_pb2 import NEED_APPROVAL, WatchJobsRequest
from tests.support.world import eventually

# One death can fail the try that it cuts short, and the next, which finds what that one left.
_TRIES_AFTER_A_DEATH = 3


class Person:
    def __init__(self, load, killer, hands):
        """`hands` is a Terminal or a Page."""
        self._load, self._killer, self.hands = load, killer, hands
        self.has_left = threading.Event()
        # By the job's name.
        self.resumes_acknowledged = Counter()

    def insist(self, what, act):
        """Do `act` until it returns no failure."""
        deaths, failures = self._killer.deaths(), []
        while failure := act():
            assert not self.has_left.is_set()
            if deaths != self._killer.deaths():
                deaths, failures = self._killer.deaths(), []
            failures.append(failure)
            assert len(failures) < _TRIES_AFTER_A_DEATH, f"`{what}` keeps failing, though nothing has died: {failures}"

    def see_through(self, name, job_id):
        """Allow what it asks for, and resume it whenever it stops. Returns it once it has succeeded."""
        self.insist(f"job {name}", lambda: self._help_on(name, job_id))
        return self.settled(job_id)

    def settled(self, job_id):
        request = WatchJobsRequest(jobs=[job_id])
        return self.look(lambda client: list(client.jobs.WatchJobs(request)))[-1].job

    def look(self, read):
        """What `read` gets from a client. Like any command, it starts a kernel if there is none."""

        def try_once():
            assert not self.has_left.is_set()
            try:
                with self._load.world.client as client:
                    return [read(client)]
            except SupervisorError as error:
                if is_refusal(error):
                    raise
            self._load.world.start("kernel", "start").finish(None)
            return None

        return eventually(try_once, "a kernel")[0]

    def _help_on(self, name, job_id):
        """Returns why it had stopped, unless it has succeeded."""
        job = self.settled(job_id)
        while job.need == NEED_APPROVAL:
            self.insist("allow", lambda: self._allow(job_id))
            job = self.settled(job_id)
        if job.status in SUCCEEDED:
            return ""
        self._load.resumes[name] += 1
        refusal = self.hands.resume(job)
        if not refusal:
            self.resumes_acknowledged[name] += 1
        return f"{job.reason} {refusal}"

    def _allow(self, job_id):
        job = self.settled(job_id)
        for approval in self.look(lambda client: client.list_approvals(session=job.session)):
            if refusal := self.hands.allow(job, approval):
                return refusal
            self._load.answers[approval.approval_id] = True
        return ""
