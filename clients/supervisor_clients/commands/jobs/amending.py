"""The flags of `job resume`, as a change to one job's settings."""

from supervisor_clients.settings import engine_flags, job_flags
from supervisor_clients.settings.config_file import Flags, load_config
from supervisor_clients.settings.engine_flags import choice_from, overlaid
from supervisor_proto.runtime.words import word
from supervisor_proto.v1.common_pb2 import Authority, PermissionPolicy, TurnOptions
from supervisor_proto.v1.jobs_pb2 import Job, ResumeJobsRequest, SpecChange
from supervisor_proto.v1.sessions_pb2 import SessionSettings

_OF_THE_ENGINE = [each for each in engine_flags.FLAGS if each.name not in ("root", "approval_timeout", "allow")]
_OF_EACH_TURN = {"idle_timeout", "lease", "max_model_calls", "repo_settings"}
FLAGS = [
    engine_flags.flag("--allow", "WORDS", "Let it run these commands too. Repeatable.", multiple=True),
    engine_flags.flag("--if-at", "COMMIT", "Refuse if the job has moved from this commit."),
    *job_flags.AMENDABLE,
    *job_flags.BUDGETS,
    *_OF_THE_ENGINE,
]


def request_for(job: Job, flags: Flags) -> ResumeJobsRequest:
    change = SpecChange(check=flags["check"], setup=flags["setup"], check_timeout_ms=flags["check_timeout"])
    # An empty one clears the list.
    if flags["protect"]:
        change.protect.CopyFrom(SpecChange.Patterns(patterns=filter(None, flags["protect"])))

    typed = {str(each.name): flags[str(each.name)] for each in _OF_THE_ENGINE}
    typed = overlaid(load_config(engine_flags.SETTINGS).profile(typed.pop("profile")), typed)
    if sandbox := engine_flags.sandbox_from(typed):
        change.sandbox.CopyFrom(sandbox)
    if typed.get("sandbox") not in (None, job.spec.settings.sandbox.enabled):
        # Above all, the authority that went with a sandbox must not outlast it.
        typed.setdefault("authority", "full" if typed["sandbox"] else "edit")
    typed = {name: value for name, value in typed.items() if name not in ("sandbox", *engine_flags.SANDBOX_ALLOWANCES)}
    engine = overlaid(_flags_of(job.spec.settings), typed)
    # A corrected address is for the same server, so unlike in the config file it keeps its key.
    if "base_url" in typed and "provider" not in typed and job.spec.settings.worker.api_key_env:
        engine.setdefault("api_key_env", job.spec.settings.worker.api_key_env)
    settings = job.spec.settings
    if typed.keys() - _OF_EACH_TURN:
        settings = choice_from(engine, "edit").settings
        change.MergeFrom(SpecChange(settings=settings, prices=job_flags.prices_for(settings)))
    if typed.keys() & _OF_EACH_TURN:
        options = TurnOptions(idle_timeout_ms=typed.get("idle_timeout", 0), lease_ms=typed.get("lease", 0))
        options.max_model_calls = typed.get("max_model_calls", 0)
        options.repo_settings = typed.get("repo_settings", False)
        change.options.CopyFrom(options)
    if flags["fallback"]:
        change.fallbacks.CopyFrom(SpecChange.Fallbacks(fallbacks=job_flags.fallbacks_from(flags["fallback"], engine)))
    if flags["reviewer"] is not None:
        change.reviewer.SetInParent()
    if flags["reviewer"]:
        change.reviewer.CopyFrom(job_flags.other_engine(flags["reviewer"], "--reviewer", engine))
    amend_proof(change, job, flags)
    budgets = job_flags.budgets_from(flags, settings)
    return ResumeJobsRequest(
        job=job.job_id, commit=flags["if_at"], allow=flags["allow"], budgets=budgets, change=change
    )


def amend_proof(change: SpecChange, job: Job, flags: Flags) -> None:
    settings = job_flags.proof_settings_from(flags, job.spec.proof)
    if settings != job.spec.proof:
        change.proof.SetInParent()
        change.proof.CopyFrom(settings)


def _flags_of(settings: SessionSettings) -> Flags:
    """The flags that would give these settings."""
    engine, worker = settings.engine, settings.worker
    flags = {
        "agent": worker.agent,
        "engine": engine.kind,
        "engine_address": engine.address,
        "provider": engine.provider,
        "base_url": engine.base_url,
        "api_key_env": worker.api_key_env,
        "model": engine.model,
        "reasoning": engine.reasoning,
        "codex_native": engine.own_tools,
        f"{engine.kind}_command": worker.command,
        "acp_arg": tuple(worker.args),
        "acp_permissions": word(PermissionPolicy, worker.permissions),
        "authority": word(Authority, settings.authority),
        "system_prompt": settings.system_prompt,
        "tools": ",".join(settings.tools),
    }
    return {name: value for name, value in flags.items() if value}
