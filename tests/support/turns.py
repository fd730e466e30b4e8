"""Turns with options that no flag of `chat` gives, such as a job's, and what the engine says before one."""

import os
import uuid

from supervisor_agents.engines.choice import describe
from supervisor_proto.runtime.turn import Turn
from supervisor_proto.v1.common_pb2 import AUTHORITY_EDIT, EngineSpec, Environment, TurnOptions, Worker
from supervisor_proto.v1.engine_pb2 import DescribeEngineRequest
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, RunTurnRequest, SessionSettings


def _environment(world):
    return Environment(variables={name: os.fsencode(value) for name, value in world.env.items()})


def _engine(world, agent):
    hosted = EngineSpec(base_url=world.model.base_url, model="scripted")
    return {"worker": Worker(agent=agent)} if agent else {"engine": hosted}


def start_unattended(world, agent, prompt="go", *, root=None, authority=AUTHORITY_EDIT, **options):
    """A turn of the world's session, as a job would run it. With no `agent` it is hosted."""
    client = world.cleanup.enter_context(world.client)
    if not client.kernel_status():
        # Started by a command, so that it has the world's environment and not this process's.
        world.run("session", "list")
    settings = SessionSettings(root=str(root or world.root), authority=authority, **_engine(world, agent))
    environment = _environment(world)
    client.sessions.OpenSession(OpenSessionRequest(name=world.session, settings=settings, environment=environment))
    request = RunTurnRequest(attempt_id=uuid.uuid4().hex, session=world.session, prompt=prompt, environment=environment)
    request.options.CopyFrom(TurnOptions(unattended=True, **options))
    return Turn(client, request)


def unattended(world, agent, prompt="go", **options):
    """Its attempt, once that has ended."""
    return start_unattended(world, agent, prompt, **options).wait()


def described(world, agent, root=None, **options):
    request = DescribeEngineRequest(environment=_environment(world), **_engine(world, agent))
    request.MergeFrom(DescribeEngineRequest(root=str(root or world.root), options=TurnOptions(**options)))
    return describe(request)
