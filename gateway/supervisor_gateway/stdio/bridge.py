"""The bridge's methods. Every answer comes from the kernel, so a new bridge carries on where a dead one stopped."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass

from supervisor_gateway.stdio import completions, shapes
from supervisor_gateway.stdio.children import Children
from supervisor_gateway.stdio.errors import Code, RpcError
from supervisor_gateway.stdio.jobs import Jobs
from supervisor_gateway.stdio.params import Params
from supervisor_gateway.stdio.relay import Relay
from supervisor_gateway.stdio.wire import Json, Methods, Wire
from supervisor_proto.runtime.client import Client
from supervisor_proto.runtime.errors import (
    BadRoot,
    EngineNotReady,
    Frozen,
    InvalidArgument,
    SupervisorError,
    WrongStatus,
)
from supervisor_proto.runtime.records.json_form import to_json
from supervisor_proto.runtime.rpc import tracing
from supervisor_proto.runtime.text import one_line, storable
from supervisor_proto.runtime.turn import COMPACT, check_compactable
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import TurnOptions
from supervisor_proto.v1.records_pb2 import (
    ATTEMPT_STATUS_RUNNING,
    EFFECT_STATUS_OUTCOME_UNKNOWN,
    ApprovalStatus,
    AttemptStatus,
    Session,
)
from supervisor_proto.v1.sessions_pb2 import (
    DeleteSessionRequest,
    GetAttemptRequest,
    InterruptTurnRequest,
    SessionSettings,
)


@dataclass(frozen=True)
class Launch:
    """What the bridge's own flags came to."""

    # Every session must agree with these.
    settings: SessionSettings
    # What a new session gets besides.
    defaults: SessionSettings
    options: TurnOptions


class Bridge:
    def __init__(self, client: Client, wire: Wire, launch: Launch) -> None:
        self._client, self._wire, self._launch = client, wire, launch
        self._children = Children(client, wire)
        self._open: set[str] = set()
        # The latest turn of each session.
        self._relays: dict[str, Relay] = {}
        jobs = Jobs(client)
        self.methods: Methods = {
            "session.create": self._create,
            "session.resume": self._resume,
            "session.activate": self._resume,
            "session.close": self._close,
            "session.interrupt": self._interrupt,
            "session.usage": self._usage,
            "session.compact": self._compact,
            "session.list": self._list,
            "session.active_list": self._list_open,
            "session.most_recent": self._most_recent,
            "prompt.submit": self._submit,
            "approval.respond": self._respond,
            "delegation.list": self._children.list,
            "delegation.status": self._children.status,
            "delegation.cancel": self._children.cancel,
            "job.list": jobs.list,
            "job.show": jobs.show,
            "setup.status": self._setup_status,
            "config.get": self._config,
            "commands.catalog": completions.catalog,
            "complete.slash": completions.slash_commands,
            "complete.path": self._complete_path,
            "terminal.resize": _resize,
        }

    def end_turns(self) -> None:
        """Interrupt this bridge's turns, and return once the front end has been told how each ended."""
        running = [relay for relay in self._relays.values() if not relay.has_ended]
        for relay in running:
            # The relay meets any failure too, and reports it.
            with suppress(SupervisorError):
                relay.interrupt()
        for relay in running:
            relay.wait()

    def _create(self, params: Params) -> Json:
        name = params.optional_id("name") or f"session-{uuid.uuid4().hex[:8]}"
        info = shapes.session_info(self._open_session(name, params))
        self._wire.emit_after_reply("session.info", name, info)
        return {"session_id": name, "info": info}

    def _resume(self, params: Params) -> Json:
        session = self._open_session(self._session(params).name, params)
        name, info, last = session.name, shapes.session_info(session), None
        if session.last_attempt_id:
            request = GetAttemptRequest(attempt_id=session.last_attempt_id)
            last = shapes.attempt_json(self._client.sessions.GetAttempt(request).attempt)
        pending = self._client.list_effects(session=name, pending=True)
        unknown = [effect for effect in pending if effect.status == EFFECT_STATUS_OUTCOME_UNKNOWN]
        self._wire.emit_after_reply("session.info", name, info)
        return {
            "session_id": name,
            "info": info,
            "messages": [shapes.message_json(message) for message in self._client.list_messages(name)],
            "last_attempt": last,
            "unknown_effects": [shapes.effect_json(effect) for effect in unknown],
            "approvals": [shapes.question_json(approval) for approval in self._client.list_approvals(session=name)],
        }

    def _close(self, params: Params) -> Json:
        name = self._session(params).name
        if relay := self._running(name):
            relay.interrupt()
        self._open.discard(name)
        return {"closed": True}

    def _interrupt(self, params: Params) -> Json:
        session = self._session(params)
        if not session.last_attempt_id:
            return {"status": "idle"}
        # Even with no attempt running: a stop may be with the judge, and no nudge must follow.
        attempt = self._client.sessions.InterruptTurn(InterruptTurnRequest(attempt_id=session.last_attempt_id)).attempt
        was_running = session.last_status == ATTEMPT_STATUS_RUNNING
        return {"status": word(AttemptStatus, attempt.status) if was_running else "idle"}

    def _usage(self, params: Params) -> Json:
        return to_json(self._session(params).usage)

    def _list(self, params: Params) -> Json:
        return {
            "sessions": [shapes.session_info(each) for each in self._client.list_sessions()[: params.count("limit")]]
        }

    def _list_open(self, _: Params) -> Json:
        sessions = self._client.list_sessions(all=True)
        return {"sessions": [shapes.session_info(each) for each in sessions if each.name in self._open]}

    def _most_recent(self, _: Params) -> Json:
        return next(map(shapes.session_info, self._client.list_sessions()), {"session_id": None})

    def _submit(self, params: Params) -> Json:
        return self._start_turn(self._session(params).name, params.text("text"))

    def _compact(self, params: Params) -> Json:
        session = self._session(params)
        check_compactable(session)
        return self._start_turn(session.name, COMPACT)

    def _start_turn(self, name: str, text: str) -> Json:
        if name not in self._open:
            self._open_session(name, Params({}))
        with tracing.span("agent-supervisor gateway"):
            turn = self._client.run_turn(name, text, worker=self._launch.settings.worker, options=self._launch.options)
            relay = Relay(self._client, self._wire, turn, self._children.watch)
            relay.start(after=self._running(name))
        self._relays[name] = relay
        return {"status": "streaming", "attempt_id": turn.attempt_id}

    def _respond(self, params: Params) -> Json:
        name, choice = self._session(params).name, params.text("choice")
        if choice not in shapes.CHOICES:
            raise InvalidArgument('choice must be "once" or "deny".')
        relay = self._running(name)
        # Never simply the oldest: if the one on screen has timed out, its answer must not go to the next.
        meant = params.optional_id("approval_id") or (relay.asked if relay else "")
        fitting = [each for each in self._client.list_approvals(session=name) if each.approval_id.startswith(meant)]
        if not fitting:
            raise InvalidArgument(f"Session {name} is not waiting for {'that' if meant else 'an'} approval.")
        if len(fitting) > 1:
            raise RpcError(Code.BAD_ID, f"Session {name} is waiting for several approvals. Name one as approval_id.")
        try:
            approval = self._client.answer_approval(fitting[0].approval_id, allow=shapes.CHOICES[choice])
        except WrongStatus as too_late:
            raise InvalidArgument(str(too_late)) from None
        return {"approval_id": approval.approval_id, "status": word(ApprovalStatus, approval.status)}

    def _setup_status(self, _: Params) -> Json:
        """Only the engine knows whether it has what it needs, so a session is opened for a moment to ask it."""
        try:
            trial = self._client.open_session(None, self._launch.settings, defaults=self._launch.defaults)
        except (EngineNotReady, Frozen, InvalidArgument, BadRoot) as error:
            return {"provider_configured": False, "problem": str(error)}
        self._client.sessions.DeleteSession(DeleteSessionRequest(name=trial.name))
        info = shapes.session_info(trial)
        return {"provider_configured": True, "problem": None, **{key: info[key] for key in ("agent", "tier", "model")}}

    def _config(self, params: Params) -> Json:
        config = to_json(self._launch.defaults) | to_json(self._launch.options)
        config |= {"root": self._default_root(), "state": str(self._client.paths.database)}
        if (key := params.text("key")) in ("", "full"):
            return {"config": config}
        return {"value": config.get(key)}

    def _complete_path(self, params: Params) -> Json:
        root = self._session(params).manifest.root if params.optional_id("session_id") else self._default_root()
        return completions.paths(root, params.text("word"))

    def _default_root(self) -> str:
        return self._launch.defaults.root or storable(os.getcwd())

    def _session(self, params: Params) -> Session:
        return self._client.get_session(params.id("session_id"))

    def _running(self, name: str) -> Relay | None:
        relay = self._relays.get(name)
        return relay if relay and not relay.has_ended else None

    def _open_session(self, name: str, params: Params) -> Session:
        settings = _narrowed(self._launch.settings, params.text("cwd"), params.text("model"))
        session = self._client.open_session(name, settings, defaults=self._launch.defaults, background_delegation=True)
        self._open.add(name)
        for delegation in self._client.list_delegations(session=name):
            self._children.watch(delegation)
        return session


def _narrowed(flags: SessionSettings, cwd: str, model: str) -> SessionSettings:
    """A request may choose what the bridge's flags leave open, and nothing else."""
    if cwd and not os.path.isdir(cwd):
        raise BadRoot(f"{one_line(cwd, 300)} is not a folder.")
    if cwd and flags.root and os.path.realpath(cwd) != os.path.realpath(flags.root):
        raise RpcError(Code.ROOT_FROZEN, f"This bridge was started with --root {flags.root}. Leave cwd out.")
    if model and flags.engine.model not in ("", model):
        raise RpcError(
            Code.MODEL_FROZEN, f"This bridge was started with --model {flags.engine.model}. Leave model out."
        )
    settings = SessionSettings(root=cwd and os.path.abspath(cwd))
    settings.engine.model = model
    settings.MergeFrom(flags)
    return settings


def _resize(params: Params) -> Json:
    """Front ends send this unasked. The bridge lays nothing out, so it only confirms the size."""
    return {"cols": params.count("cols"), "rows": params.count("rows")}
