"""agent-supervisor protos"""

from pathlib import Path

import click

import supervisor_proto
from supervisor_clients.display.output import print_json, say
from supervisor_clients.settings.options import result_options


@click.command("protos", epilog='Example: ls "$(agent-supervisor protos)"/supervisor_proto/v1/*.proto')
@result_options
def command(as_json: bool) -> None:
    """Print the folder of the .proto files, for a client in another language.

    It is the include path to give protoc or a proto loader. The files are under supervisor_proto/v1/ in it.
    """
    package = Path(supervisor_proto.__file__).parent
    if as_json:
        files = sorted(str(path.relative_to(package.parent)) for path in package.rglob("*.proto"))
        print_json({"folder": str(package.parent), "files": files})
    else:
        say(str(package.parent))
