"""agent-supervisor job shell"""

import os
import shutil
import sys
import tempfile

import click

from supervisor_clients.display.output import say
from supervisor_clients.settings.options import TEXT, connect, has_terminal, state_option
from supervisor_proto.runtime.system.environment import own_environment
from supervisor_proto.v1.jobs_pb2 import GetJobWorkspaceRequest


@click.command("shell", epilog="Example: agent-supervisor job shell fix-login -- git status")
@click.argument("job", type=TEXT)
@click.argument("program", nargs=-1)
@state_option
def command(job: str, program: tuple[str, ...]) -> None:
    """Open a shell in the job's sandbox, to see what its agent saw.

    With a PROGRAM after --, run that in place of the shell. What you change in the worktree becomes part of the job's
    work when it is next resumed.
    """
    request = GetJobWorkspaceRequest(job=job, environment=own_environment())
    workspace = connect().jobs.GetJobWorkspace(request).workspace
    if not workspace.HasField("confinement"):
        say("This job has no sandbox, so this is an ordinary shell in its worktree.", err=True, fg="yellow")
    elif has_terminal() and not program:
        say(f"You are in the job's sandbox, in {workspace.root}. Leave it with `exit`.", err=True, dim=True)
    shell = shutil.which(os.environ.get("SHELL") or "bash") or "/bin/sh"
    # The launcher is in a package that a client may not import. The workspace is too private for a command line.
    with tempfile.TemporaryFile() as file:
        file.write(workspace.SerializeToString())
        file.seek(0)
        os.set_inheritable(file.fileno(), True)
        launcher = [sys.executable, "-P", "-m", "supervisor_agents.launch", str(file.fileno())]
        os.execv(sys.executable, [*launcher, *(program or [shell])])
