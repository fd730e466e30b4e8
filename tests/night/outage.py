"""The outage: first the model's port is closed, and then it answers 529."""

import time

from supervisor_agents.scripted.script import Reply
from tests.night.acting import AGENTS, requests_of, script_for
from tests.night.user import PATIENCE_S

# Each half lasts this long, and then until every agent has met it.
HALF_S = 22.5


def play_outage(user, projects):
    """Returns how long it lasted.

    It starts when each task that is to meet it is waiting on the reply that never ends. Those tasks fill every slot of
    the queue, so no other job can lose a reply of its script to the broken connections.
    """
    model = user.world.model
    chosen = [(project, task) for project in projects for task in project.tasks if task.meets_outage]
    _wait_until(user, lambda: all(_is_waiting(model, *each) for each in chosen), "the jobs to reach the outage")

    began = time.monotonic()
    model.go_down()
    time.sleep(HALF_S)
    names = {task.name for _, task in chosen}
    _wait_until(user, lambda: names <= user.jobs_that_paused(), "the jobs to pause")

    with model.failing(Reply(status=529, text="Overloaded")):
        earlier = len(model.requests)
        model.come_back()
        time.sleep(HALF_S)
        _wait_until(user, lambda: _has_heard_from_every_agent(model.requests[earlier:]), "every agent to meet a 529")
    return time.monotonic() - began


def _is_waiting(model, project, task):
    replies_given = script_for(project, task)[: len(requests_of(model, task))]
    return any(reply.hold for reply in replies_given)


def _has_heard_from_every_agent(requests):
    return {request.path for request in requests} >= {agent.api_path for agent in AGENTS.values()}


def _wait_until(user, condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        stopped = user.jobs_that_went_wrong()
        assert not stopped, f"While waiting for {what}, {stopped[0]['name']} stopped: {stopped[0]['reason']}"
        assert time.monotonic() < deadline, f"Timed out waiting for {what}."
        time.sleep(1)
