"""The workspace that a session's attempts get, with the confinement that its sandbox calls for."""

import posixpath

from supervisor_kernel.db.transaction import Reader
from supervisor_kernel.hosts.host import Host
from supervisor_kernel.sessions import store
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.common_pb2 import AUTHORITY_READ_ONLY
from supervisor_proto.v1.records_pb2 import Session
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_CHECK
from supervisor_proto.v1.tool_host_pb2 import Workspace


def workspace_of(
    db: Reader, host: Host, session: Session, attempt_id: str, secrets: Secrets, *, root: str = "", scratch: str = ""
) -> Workspace:
    """For its agent. `root` and `scratch` are those of a trial's checkout, to work in that and not in its own."""
    workspace = host.workspace(root or session.manifest.root, attempt_id, secrets.scrubbed_environment())
    owner = store.get_session(db, session.parent) if session.parent else session
    # A job is given its whole repository. Any other session may have been given a root in order to hide the rest.
    workspace.reads_repository = bool(owner.job_id)
    if not owner.sandbox.enabled:
        return workspace

    workspace.private_paths.extend(secrets.files_of_ray())
    confinement = workspace.confinement
    confinement.CopyFrom(host.confinement(owner.sandbox, attempt_id))
    confinement.proxy_variables.update(secrets.proxy_variables())
    confinement.is_read_only = session.manifest.authority == AUTHORITY_READ_ONLY
    if owner.job_id:
        confinement.scratch = scratch or host.scratch_for(owner.job_id)
        confinement.folder = posixpath.join(confinement.scratch, "sandbox")
    else:
        confinement.folder = sandbox_folder(host, owner)
    # A child works while its parent does, so it may not share the parent's home or Git directory.
    if session.parent:
        confinement.occupant = OCCUPANT_CHECK
    return workspace


def sandbox_folder(host: Host, session: Session) -> str:
    """Of a session that is no job's. A name can be used again once its session has been deleted."""
    return posixpath.join(host.folders.sandboxes, f"{session.name}-{session.created_ms}")
