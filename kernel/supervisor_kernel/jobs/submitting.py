"""Checking a set of jobs whole, and working out each one's session and place. Nothing is changed here."""

import graphlib
import re
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence

from supervisor_kernel.attempts.opening import check_sandbox_starts, new_session
from supervisor_kernel.db.database import Database
from supervisor_kernel.effects.rules import check_allow_rules
from supervisor_kernel.hosts.cluster import Clusters
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.hosts.node import NodeHost
from supervisor_kernel.jobs import requests, store
from supervisor_kernel.jobs.nodes import fitting
from supervisor_kernel.sessions import rules as session_rules
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import (
    EngineNotReady,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    SupervisorError,
    error_for,
)
from supervisor_proto.runtime.records.job_status import title
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.common_pb2 import AUTHORITY_EDIT, Environment
from supervisor_proto.v1.engine_pb2 import DescribeEngineResponse
from supervisor_proto.v1.forges_pb2 import CheckForgeRequest
from supervisor_proto.v1.jobs_pb2 import Budgets, Fallback, Job, JobEngine, JobSpec, ResumeJobsRequest
from supervisor_proto.v1.records_pb2 import Session
from supervisor_proto.v1.sessions_pb2 import OpenSessionRequest, SessionSettings
from supervisor_proto.v1.worktrees_pb2 import LocatePlaceRequest, LocatePlaceResponse

_NAME_CHARS = 60


class Submission:
    def __init__(self, db: Database, host: Host, clusters: Clusters, environment: Environment) -> None:
        self._db, self._host, self._clusters, self._environment = db, host, clusters, environment
        self._able_hosts: dict[tuple[object, ...], NodeHost] = {}
        self._needs_lfs: dict[str, bool] = {}
        self._located: dict[tuple[object, ...], LocatePlaceResponse] = {}
        self._sandboxes_tried: set[tuple[str, bytes]] = set()
        self._forges_tried: dict[tuple[str, ...], str] = {}

    async def drafts(self, specs: Sequence[JobSpec]) -> list[tuple[Job, Session]]:
        if not 0 < len(specs) <= limits.UNFINISHED_JOBS:
            raise InvalidArgument(f"Give from 1 to {limits.UNFINISHED_JOBS:,} jobs, not {len(specs):,}.")
        jobs = [Job(job_id=uuid.uuid4().hex, spec=spec) for spec in specs]
        for job in jobs:
            # Never from the prompt: a name is on the board and in paths, which are shown without the token.
            job.name = job.spec.name or job.job_id[:8]
        _check_names_and_order(jobs)
        drafts = []
        for job in jobs:
            try:
                drafts.append((job, await self._complete(job)))
            except SupervisorError as error:
                raise error_for(
                    error.reason, f"Job {title(job)}: {error}" if len(jobs) > 1 else str(error), error.field
                ) from None
        by_name = {job.name: job for job in jobs}
        _note_rivals(jobs)
        for job in jobs:
            job.spec.after[:] = [self._predecessor(job, name, by_name).job_id for name in dict.fromkeys(job.spec.after)]
        return drafts

    async def _complete(self, job: Job) -> Session:
        spec, options = job.spec, job.spec.options
        secrets = _secrets(spec, self._environment)
        spec.prompt = secrets.redact(spec.prompt)
        secrets.redact_message(spec.issue)
        _check_spec(spec, secrets)
        spec.settings.authority = spec.settings.authority or AUTHORITY_EDIT
        options.unattended, options.max_model_calls = not spec.ask, options.max_model_calls or limits.JOB_MODEL_CALLS
        options.approval_timeout_ms = limits.DURATION_MS_MAX

        # A name may be used again another night, and a branch may not.
        label = f"{job.name}-{job.job_id[:8]}" if spec.name else job.name
        job.session = f"job-{label}"
        if spec.HasField("cluster"):
            session = await self._complete_for_a_cluster(job, label, secrets)
        else:
            session, warnings = await _describe_engines(self._host, job, self._environment)
            await self._place(job, session.manifest.root, label, secrets)
            await self._try_sandbox(session)
            job.warnings.extend([*warnings, *await _describe_reviewer(self._host, job, self._environment)])
        await self._try_forge(job)
        session.manifest.root, session.job_id = job.place.root, job.job_id
        options.checkout = "" if spec.in_place else job.place.repository
        session.allowance.CopyFrom(spec.budgets.allowance)
        job.agent, job.resume_command = job.engines[0].agent, job.engines[0].resume_command
        job.progress.to_say.append(spec.prompt)
        job.progress.needs_brief = True
        return session

    async def _complete_for_a_cluster(self, job: Job, label: str, secrets: Secrets) -> Session:
        """Its repository is looked at here, and its engines on a node that could take it."""
        spec = job.spec
        root = (await self._host.describe_workspace(spec.settings.root)).root
        await self._place(job, root, label, secrets)
        key = tuple(each.SerializeToString() for each in [spec.cluster, spec.settings, *spec.fallbacks, spec.reviewer])
        if job.place.repository not in self._needs_lfs:
            workspace = self._host.workspace(job.place.repository, job.job_id, secrets.scrubbed_environment())
            self._needs_lfs[job.place.repository] = await fitting.needs_lfs(self._host, workspace, job.place)
        job.placement.needs_lfs = self._needs_lfs[job.place.repository]
        if key not in self._able_hosts:
            cluster = self._clusters.at(spec.cluster.address)
            self._able_hosts[key] = await fitting.first_able_host(cluster, job, self._environment)
        node = self._able_hosts[key]
        environment = node.environment_for(self._environment)
        session, warnings = await _describe_engines(node, job, environment, node.empty_folder)
        job.warnings.extend([*warnings, *await _describe_reviewer(node, job, environment, node.empty_folder)])
        job.warnings.extend(fitting.paths_of_this_machine(job, self._environment))
        session.manifest.root = root
        try:
            await self._try_sandbox(session)
        except EngineNotReady as error:
            job.warnings.append(f"A merge runs the check on this machine, in a sandbox. {error}")
        return session

    async def _try_sandbox(self, session: Session) -> None:
        key = (session.manifest.root, session.sandbox.SerializeToString())
        if key not in self._sandboxes_tried:
            await check_sandbox_starts(self._host, session.sandbox, session.manifest.root, self._environment)
            self._sandboxes_tried.add(key)

    async def _try_forge(self, job: Job) -> None:
        """A missing login should show in the evening, and not in the morning."""
        if not job.spec.pull_request:
            return
        key = (job.place.repository, job.place.target, job.place.base)
        if key not in self._forges_tried:
            workspace = self._host.workspace(job.place.repository, job.job_id, self._environment)
            request = CheckForgeRequest(workspace=workspace, job=job)
            self._forges_tried[key] = (await self._host.forges(lambda stub: stub.CheckForge(request))).warning
        job.warnings.extend(filter(None, [self._forges_tried[key]]))

    async def _place(self, job: Job, root: str, label: str, secrets: Secrets) -> None:
        spec = job.spec
        prefix = _branch_prefix(spec)
        key = (root, spec.base, spec.in_place, spec.check, tuple(spec.protect), tuple(spec.proof.tests), prefix)
        if key not in self._located:
            workspace = self._host.workspace(root, job.job_id, secrets.scrubbed_environment())
            request = LocatePlaceRequest(
                workspace=workspace, base=spec.base, in_place=spec.in_place, protect=spec.protect, check=spec.check
            )
            request.tests.extend(spec.proof.tests)
            request.worktrees, request.branch_prefix = self._host.folders.worktrees, prefix
            self._located[key] = await self._host.worktrees(lambda git: git.LocatePlace(request))
        found = self._located[key]
        in_place_at = root if spec.in_place else ""
        job.place.CopyFrom(
            self._host.place_for(found, label=label, branch=prefix + label, job_id=job.job_id, in_place_at=in_place_at)
        )
        if spec.protect and not found.place.repository:
            raise InvalidArgument("--protect needs Git to see what changed, and the root is not in a repository.")
        if not found.place.repository and (spec.proof.prove or spec.HasField("reviewer") or spec.candidate_group):
            raise InvalidArgument("--prove, --reviewer and --candidates need Git, and the root is not in a repository.")
        if spec.pull_request and not spec.check:
            job.warnings.append("--pr opens only work that passes a check, and there is none. `job pr` opens any.")
        elif spec.pull_request and spec.candidate_group:
            job.warnings.append("--pr does not choose among candidates. Open the one that you want with `job pr`.")
        elif spec.pull_request and spec.issue.is_confidential:
            job.warnings.append(f"Issue #{spec.issue.number} is confidential, so only `job pr` opens its pull request.")
        job.commit_style.CopyFrom(found.commit_style)
        job.warnings.extend(_warnings(found))
        if found.dirty:
            job.warnings.append(f"Your uncommitted changes in {found.place.repository} are not in the job's worktree.")

    def _predecessor(self, job: Job, name: str, submitted: dict[str, Job]) -> Job:
        try:
            earlier = submitted.get(name) or store.get(self._db.read, name)
        except NotFound:
            raise NotFound(
                f"Job {job.name} comes after {one_line(name)!r}, and there is no such job.", field="after"
            ) from None
        if earlier.place.branch and not job.place.branch and earlier.place.repository == job.place.repository:
            raise InvalidArgument(f"Job {job.name} is in place, so it cannot start from the branch of {earlier.name}.")
        if earlier.place.branch and earlier.place.repository == job.place.repository and job.spec.base:
            raise InvalidArgument(f"Job {job.name} starts from the branch of {earlier.name}, so it takes no base.")
        return earlier


async def check_change(
    host: Host, clusters: Clusters, job: Job, request: ResumeJobsRequest, environment: Environment
) -> Job:
    """Refuse what `run` would have refused. The result has `warnings`, and `engines` if the request changes them."""
    change, draft = request.change, Job(session=job.session, spec=requests.amended(job.spec, request.change))
    draft.spec.budgets.MergeFrom(request.budgets)
    secrets = _secrets(draft.spec, environment)
    if change.ListFields():
        _check_spec(draft.spec, secrets)
    settings = draft.spec.settings
    session_rules.check_sandbox(settings.sandbox, settings.engine)
    if not draft.spec.HasField("cluster"):
        await check_sandbox_starts(host, settings.sandbox, settings.root, environment)
    if change.protect.patterns or change.check:
        workspace = host.workspace(job.spec.settings.root, job.job_id, secrets.scrubbed_environment())
        locating = LocatePlaceRequest(workspace=workspace, in_place=True, check=change.check)
        locating.protect.extend(change.protect.patterns)
        draft.warnings.extend(_warnings(await host.worktrees(lambda git: git.LocatePlace(locating))))
    if not job.place.repository and (request.prove or draft.spec.proof.prove or draft.spec.HasField("reviewer")):
        raise InvalidArgument(f"Job {job.name} works outside Git, so it cannot be proven or reviewed.")
    root, allowance = "", request.budgets.allowance
    is_about_nodes = any(change.HasField(name) for name in ("settings", "fallbacks", "reviewer"))
    if draft.spec.HasField("cluster") and (is_about_nodes or change.sandbox.ListFields() or allowance.ListFields()):
        host = node = await fitting.first_able_host(clusters.at(draft.spec.cluster.address), draft, environment)
        environment, root = node.environment_for(environment), node.empty_folder
    if change.HasField("reviewer"):
        draft.warnings.extend(await _describe_reviewer(host, draft, environment, root))
    is_toggled = settings.sandbox.enabled != job.spec.settings.sandbox.enabled
    if change.HasField("settings") or change.HasField("fallbacks") or is_toggled:
        _, warnings = await _describe_engines(host, draft, environment, root)
        draft.warnings.extend(warnings)
    elif allowance.max_tokens or allowance.max_cost_microusd:
        await _describe_engines(host, draft, environment, root)
        del draft.engines[:]
    return draft


def _branch_prefix(spec: JobSpec) -> str:
    prefix = spec.branch_prefix if spec.HasField("branch_prefix") else "job"
    return f"{prefix}/" if prefix[-1:].isalnum() else prefix


def _warnings(found: LocatePlaceResponse) -> list[str]:
    mistyped = "--protect {} matches no tracked file. Patterns are as in .gitignore."
    return [*(mistyped.format(one_line(each)) for each in found.unmatched), *found.check_warnings]


async def session_for(host: Host, job: Job, engine: JobEngine, environment: Environment) -> Session:
    """The job's session as it would be made for that engine. It is not stored."""
    settings = _on_engine(job.spec, Fallback(engine=engine.engine, worker=engine.worker))
    settings.root = job.place.root
    session, _ = await new_session(host, OpenSessionRequest(name=job.session, settings=settings), environment)
    return session


async def _describe_engines(
    host: Host, job: Job, environment: Environment, root: str = ""
) -> tuple[Session, list[str]]:
    """Fills in `job.engines`. Returns a session for the first, and what any of them warns of.

    `root` stands in for the job's own, on a host that lacks that.
    """
    spec, allowance = job.spec, job.spec.budgets.allowance
    own = Fallback(engine=spec.settings.engine, worker=spec.settings.worker)
    if allowance.HasField("prices"):
        own.prices.CopyFrom(allowance.prices)
    sessions: list[Session] = []
    warnings: list[str] = []
    for choice in [own, *spec.fallbacks]:
        opening = OpenSessionRequest(name=job.session, settings=_on_engine(spec, choice))
        opening.settings.root = root or spec.settings.root
        session, described = await new_session(host, opening, environment, spec.options)
        _check_measurable(spec.budgets, described, has_prices=choice.HasField("prices"))
        engine = job.engines.add(engine=described.engine, worker=described.worker, agent=described.agent_name)
        engine.resume_command = described.resume_command
        engine.login_key, engine.key = session_rules.login_key(described), session_rules.engine_key(described)
        if choice.HasField("prices"):
            engine.prices.CopyFrom(choice.prices)
        sessions.append(session)
        warnings += described.warnings
    return sessions[0], warnings


async def _describe_reviewer(host: Host, job: Job, environment: Environment, root: str = "") -> Sequence[str]:
    """Fills in `job.reviewer`. Returns what it warns of."""
    if not job.spec.HasField("reviewer"):
        return []
    choice = job.spec.reviewer
    # A reviewer only reads, which an agent with its own tools cannot be held to.
    choice.engine.own_tools = False
    settings = SessionSettings(root=root or job.spec.settings.root, engine=choice.engine, worker=choice.worker)
    _, described = await new_session(host, OpenSessionRequest(name=job.session, settings=settings), environment)
    _check_measurable(job.spec.budgets, described, has_prices=choice.HasField("prices"))
    job.reviewer.CopyFrom(JobEngine(engine=described.engine, worker=described.worker, agent=described.agent_name))
    if choice.HasField("prices"):
        job.reviewer.prices.CopyFrom(choice.prices)
    return described.warnings


def _on_engine(spec: JobSpec, choice: Fallback) -> SessionSettings:
    settings = SessionSettings(
        root=spec.settings.root, authority=spec.settings.authority, sandbox=spec.settings.sandbox
    )
    settings.engine.CopyFrom(choice.engine)
    settings.worker.CopyFrom(choice.worker)
    settings.system_prompt = spec.settings.system_prompt
    settings.tools.extend(spec.settings.tools)
    return settings


def _secrets(spec: JobSpec, environment: Environment) -> Secrets:
    return Secrets(
        environment,
        spec.settings.worker.api_key_env,
        *(each.worker.api_key_env for each in [*spec.fallbacks, spec.reviewer]),
    )


def _check_measurable(budgets: Budgets, engine: DescribeEngineResponse, *, has_prices: bool) -> None:
    allowance = budgets.allowance
    if allowance.max_tokens and not engine.reports_tokens:
        raise InvalidArgument(
            f"--max-tokens cannot be enforced: {engine.agent_name} is not known to report tokens. Use --deadline."
        )
    if allowance.max_cost_microusd and not (engine.reports_cost or (engine.reports_tokens and has_prices)):
        table = f'[prices."{engine.engine.model or engine.agent_name}"]'
        way = (
            f"Give its prices in the config file under {table}, or use --max-tokens."
            if engine.reports_tokens
            else "Use --deadline."
        )
        raise InvalidArgument(
            f"--max-cost cannot be enforced: this engine reports no cost, and no list price is known. {way}"
        )


def _check_spec(spec: JobSpec, secrets: Secrets) -> None:
    session_rules.check_prompt(spec.prompt)
    check_allow_rules(spec.options.allow)
    if len(spec.prompt.encode()) > limits.JOB_PROMPT_BYTES:
        raise LimitExceeded(
            f"A job's prompt may be {limits.JOB_PROMPT_BYTES // limits.MIB} MiB at most.", field="prompt"
        )
    if secrets.occur_in(spec):
        raise InvalidArgument("A setting holds the value of a secret variable, and settings are stored.")
    if any("\0" in command or (command and not command.strip()) for command in (spec.check, spec.setup, spec.teardown)):
        raise InvalidArgument("The check, the set-up or the teardown is blank, or holds a null character.")
    if spec.check_timeout_ms > limits.OWN_COMMAND_MS_MAX:
        raise LimitExceeded("A check may take a day at most.", field="check_timeout_ms")
    if len(spec.fallbacks) > limits.JOB_FALLBACKS:
        raise LimitExceeded(f"A job may have {limits.JOB_FALLBACKS} fallbacks at most.", field="fallbacks")
    _check_proof_settings(spec)
    if spec.issue.is_from_outsider and not spec.settings.sandbox.enabled:
        raise InvalidArgument(
            f"Issue #{spec.issue.number} is by {one_line(spec.issue.author)}, who has no write access, so its job "
            "needs --sandbox.",
            field="sandbox",
        )
    if spec.in_place and spec.pull_request:
        raise InvalidArgument("--pr needs a branch, so it does not go with --in-place.")
    if spec.HasField("cluster"):
        fitting.check_spec(spec)
    if spec.in_place and (spec.base or spec.copy):
        raise InvalidArgument("--in-place works in the checkout as it is, so it takes no --base or --copy.")


def _check_proof_settings(spec: JobSpec) -> None:
    proof = spec.proof
    if proof.known_failures and not proof.junit:
        raise InvalidArgument("--known-failures needs --junit, to tell one test from another.", field="known_failures")
    for pattern in proof.junit:
        if not pattern.strip() or "\0" in pattern or pattern.startswith(("/", "~")):
            raise InvalidArgument(
                f"--junit {one_line(pattern)!r} must be a path from the job's root, such as reports/*.xml.",
                field="junit",
            )
    if spec.candidate_group and spec.in_place:
        raise InvalidArgument("--candidates needs a worktree for each, so it does not go with --in-place.")


def _note_rivals(jobs: Sequence[Job]) -> None:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.spec.candidate_group].append(job.job_id)
    for job in (each for each in jobs if each.spec.candidate_group):
        group = groups[job.spec.candidate_group]
        if len(group) > limits.JOB_CANDIDATES:
            raise LimitExceeded(f"A task may have {limits.JOB_CANDIDATES} candidates at most.", field="candidates")
        job.rivals.extend(each for each in group if each != job.job_id)


def _check_names_and_order(jobs: Sequence[Job]) -> None:
    for job in jobs:
        # It is also part of a branch's name.
        if not re.fullmatch(rf"\w[\w.-]{{0,{_NAME_CHARS - 1}}}", job.name) or ".." in job.name:
            raise InvalidArgument(
                f"{one_line(job.name)!r} cannot name a job. Use up to {_NAME_CHARS} letters, digits, '-', '_' and '.'."
            )
    name, uses = Counter(job.name for job in jobs).most_common(1)[0]
    if uses > 1:
        raise InvalidArgument(f"There is a duplicate name: {uses} jobs are named {name}.", field="name")
    try:
        graphlib.TopologicalSorter({job.name: job.spec.after for job in jobs}).prepare()
    except graphlib.CycleError as error:
        raise InvalidArgument(
            f"These jobs form a cycle: {' after '.join(reversed(error.args[1]))}.", field="after"
        ) from None
