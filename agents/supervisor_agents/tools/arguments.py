"""The tools as the model sees them. Each class gives one tool's description, schema and validation."""

import json
from typing import Annotated, ClassVar

from pydantic import BaseModel, Field, ValidationError

from supervisor_agents.files.allowed import ToolError
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.records.job_status import OWN_TOOLS
from supervisor_proto.v1.common_pb2 import ToolKind, ToolSpec

FilePath = Annotated[str, Field(min_length=1, description="Relative to the workspace root.")]
Folder = Annotated[str | None, Field(description="Relative to the workspace root. Default: the root.")]


class Arguments(BaseModel):
    kind: ClassVar[ToolKind.ValueType] = ToolKind.TOOL_KIND_READ


class ReadFile(Arguments):
    """Read a text file. Long output is cut, with a note that says how to read on."""

    path: FilePath
    offset: int | None = Field(None, ge=0, description="The first line to read, counting from 1.")
    limit: int | None = Field(None, ge=1, description="How many lines to read.")


class ListFiles(Arguments):
    """List the files under a folder, at every depth, leaving out what Git ignores."""

    path: Folder = None


class SearchFiles(Arguments):
    """Find the lines that match a regular expression, leaving out what Git ignores. Gives path:line:text."""

    pattern: str = Field(min_length=1, max_length=10_000)
    path: Folder = None
    limit: int | None = Field(None, ge=1, description=f"The most matches to give. Default: {limits.SEARCH_MATCHES}.")


class WriteFile(Arguments):
    """Create a file, or replace all of its content."""

    kind = ToolKind.TOOL_KIND_WRITE
    path: FilePath
    content: str


class EditFile(Arguments):
    """Replace one piece of a file."""

    kind = ToolKind.TOOL_KIND_WRITE
    path: FilePath
    old_text: str = Field(min_length=1, description="Must occur exactly once in the file.")
    new_text: str


class DeleteFile(Arguments):
    """Delete one file, or an empty folder. A symbolic link is deleted itself, never its target."""

    kind = ToolKind.TOOL_KIND_WRITE
    path: FilePath


class MoveFile(Arguments):
    """Move or rename one file. It never overwrites. A symbolic link is moved itself, never its target."""

    kind = ToolKind.TOOL_KIND_WRITE
    path: FilePath
    destination: str = Field(min_length=1, description="The file's whole new path. Missing folders are made.")


class Terminal(Arguments):
    """Run a shell command in the workspace root, with no input. What it leaves running ends with the turn."""

    kind = ToolKind.TOOL_KIND_COMMAND
    command: str = Field(min_length=1, pattern=r"^[^\x00]*$")
    timeout: float | None = Field(
        None, gt=0, le=limits.COMMAND_SECONDS_MAX, description=f"In seconds. Default: {limits.COMMAND_SECONDS}."
    )


class OwnCommand(Terminal):
    """A check or a set-up, which the supervisor runs by itself. No model is offered it."""

    timeout: float | None = Field(gt=0, le=limits.OWN_COMMAND_MS_MAX / 1000)


TOOLS: dict[str, type[Arguments]] = {
    "read_file": ReadFile,
    "list_files": ListFiles,
    "search_files": SearchFiles,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "delete_file": DeleteFile,
    "move_file": MoveFile,
    "terminal": Terminal,
}


def parse(tool: str, arguments: str) -> Arguments:
    if not (shape := OwnCommand if tool in OWN_TOOLS else TOOLS.get(tool)):
        raise ToolError(f"Unknown tool {tool!r}.")
    try:
        return shape.model_validate_json(arguments.strip() or "{}")
    except ValidationError as error:
        faults = [": ".join([*map(str, fault["loc"]), fault["msg"]]) for fault in error.errors()]
        raise ToolError(f"Invalid arguments for {tool}. {'; '.join(faults)}.") from None


def specs() -> list[ToolSpec]:
    return [
        ToolSpec(name=name, description=tool.__doc__ or "", arguments_schema=_plain_schema(tool), kind=tool.kind)
        for name, tool in TOOLS.items()
    ]


def _plain_schema(tool: type[Arguments]) -> str:
    """Types and descriptions only, because many model servers reject `anyOf` and the rarer keywords."""
    schema = tool.model_json_schema()
    properties = {
        name: {"type": field.get("anyOf", [field])[0]["type"]}
        | {key: field[key] for key in field.keys() & {"description"}}
        for name, field in schema["properties"].items()
    }
    return json.dumps({"type": "object", "properties": properties, "required": schema.get("required", [])})
