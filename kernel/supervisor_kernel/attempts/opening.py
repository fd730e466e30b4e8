"""Creating a session with its manifest, or checking a request against the manifest that it has."""

import asyncio
import uuid

from supervisor_kernel.db.database import Database
from supervisor_kernel.db.transaction import Tx
from supervisor_kernel.delegation import rules as delegation_rules
from supervisor_kernel.effects import rules as effect_rules
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.sessions import rules, store
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.records.usage import price_name
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import (
    TIER_EXTERNAL,
    AgentIdentity,
    Authority,
    Environment,
    Manifest,
    TurnOptions,
    Worker,
)
from supervisor_proto.v1.engine_pb2 import DescribeEngineResponse
from supervisor_proto.v1.records_pb2 import Session
from supervisor_proto.v1.sandbox_pb2 import Sandbox
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, OpenSessionResponse, SessionSettings


def given_or_own(environment: Environment) -> Environment:
    return environment if environment.variables else own_environment()


def check_holds_no_secret(settings: SessionSettings | Worker, secrets: Secrets) -> None:
    if secrets.occur_in(settings):
        raise InvalidArgument(
            "A setting holds the value of a secret variable, and settings are stored. "
            "Pass a key by naming its variable, never as an argument."
        )


async def open_session(db: Database, host: Host, request: OpenSessionRequest) -> OpenSessionResponse:
    rules.check_name(request.name)
    environment = given_or_own(request.environment)
    if not store.find_session(db.read, request.name):
        session, _ = await new_session(host, request, environment)
        await check_sandbox_starts(host, session.sandbox, session.manifest.root, environment)
        _take_prices(session, request.defaults)
        if await db.write(store.create_session, session):
            return OpenSessionResponse(session=session, created=True)

    session = store.get_session(db.read, request.name)
    wanted = request.settings
    if wanted.root:
        wanted.root = (await host.describe_workspace(wanted.root)).root
    wanted.engine.base_url = wanted.engine.base_url.rstrip("/")
    rules.check_resumable(session.name, session.manifest, wanted)
    if wanted.worker.agent or wanted.worker.command:
        # Only the engine knows which kind of engine an agent's name stands for.
        worker = rules.overlaid_worker(session.worker, wanted.worker)
        described = await host.describe_engine(session.manifest.engine, worker, environment)
        rules.check_resumable(session.name, session.manifest, SessionSettings(engine=described.engine))
    sandbox = rules.sandbox_on_resuming(session.name, session.sandbox, wanted.sandbox)
    rules.check_sandbox(sandbox, session.manifest.engine)
    await check_sandbox_starts(host, sandbox, session.manifest.root, environment)
    prices_changed = _take_prices(session, request.defaults)
    if (sandbox != session.sandbox or prices_changed) and not session.job_id:
        session = await db.write(_save_unfrozen, session.name, sandbox, request.defaults)
    return OpenSessionResponse(session=session)


async def check_sandbox_starts(host: Host, sandbox: Sandbox, root: str, environment: Environment) -> None:
    if sandbox.enabled:
        tag = uuid.uuid4().hex
        workspace = host.workspace(root, tag, Secrets(environment).scrubbed_environment())
        workspace.confinement.CopyFrom(host.confinement(sandbox, tag))
        await host.check_sandbox(workspace)


def _take_prices(session: Session, defaults: SessionSettings) -> bool:
    """True if that changed them."""
    prices = defaults.prices.get(price_name(session.manifest.engine, session.worker))
    if prices is None or (session.allowance.HasField("prices") and session.allowance.prices == prices):
        return False
    session.allowance.prices.CopyFrom(prices)
    return True


def _save_unfrozen(tx: Tx, name: str, sandbox: Sandbox, defaults: SessionSettings) -> Session:
    session = store.get_session(tx, name)
    _take_prices(session, defaults)
    session.sandbox.CopyFrom(sandbox)
    store.save_session(tx, session)
    return session


async def new_session(
    host: Host, request: OpenSessionRequest, environment: Environment, options: TurnOptions | None = None
) -> tuple[Session, DescribeEngineResponse]:
    """Not yet stored. `options` are those of its turns, which the engine's warnings depend on."""
    settings = rules.with_defaults(request.settings, request.defaults)
    if settings.authority not in Authority.values():
        raise InvalidArgument(f"There is no authority numbered {settings.authority}.", field="authority")
    check_holds_no_secret(settings, Secrets(environment, settings.worker.api_key_env))
    rules.check_sandbox(settings.sandbox, settings.engine)
    if settings.sandbox.enabled:
        options = TurnOptions(checkout=options.checkout if options else "", repo_settings=True)
    workspace, described = await asyncio.gather(
        host.describe_workspace(settings.root),
        host.describe_engine(settings.engine, settings.worker, environment, settings.root, options, is_new=True),
    )
    if settings.sandbox.enabled and settings.engine.address and described.tier == TIER_EXTERNAL:
        raise InvalidArgument(
            f"The engine at {settings.engine.address} runs its own tools, so --sandbox could not confine them.",
            field="sandbox",
        )
    if settings.engine.own_tools and settings.authority != Authority.AUTHORITY_FULL:
        raise InvalidArgument("With its own tools this agent asks nothing, so it needs --authority full.")
    tools = [*workspace.tools, delegation_rules.tool_spec(background=request.background_delegation)]
    manifest = Manifest(
        root=workspace.root,
        engine=described.engine,
        authority=settings.authority,
        system_prompt=settings.system_prompt or described.system_prompt,
        tools=effect_rules.catalog(
            [] if described.tier == TIER_EXTERNAL else tools, settings.authority, settings.tools
        ),
    )
    session = Session(
        name=request.name,
        manifest=manifest,
        worker=described.worker,
        ephemeral=request.ephemeral,
        agent=AgentIdentity(name=described.agent_name),
        tier=described.tier,
        sandbox=settings.sandbox if settings.sandbox.enabled else None,
    )
    return session, described
