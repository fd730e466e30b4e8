"""What a case may say. It names no program, address or authority, so a corpus from anywhere has no effects."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from supervisor_clients.contracts.pins import Files
from supervisor_proto.runtime.errors import InvalidArgument

_Step = Annotated[dict[Literal["expect", "reply", "send"], dict[str, Any]], Field(min_length=1, max_length=1)]


class Run(BaseModel):
    """One start of an agent's program, for `supervisor_agents.scripted.replay`."""

    model_config = ConfigDict(extra="forbid")

    args: list[str] = []
    steps: list[_Step]


class Case(BaseModel):
    model_config = ConfigDict(extra="forbid")

    about: str
    prompt: str = Field(pattern=r"\S")
    engine: Literal["hosted", "codex", "acp"] = "hosted"
    # For the hosted engine: the scripted model's replies.
    model: list[dict[str, Any]] = []
    # For the others.
    agent: list[Run] = []
    # Interrupt the turn once the agent has said this.
    interrupt_after: str = ""


def parse_cases(files: Files) -> dict[str, Case]:
    cases = {}
    for path, content in files.items():
        if not path.startswith("cases/"):
            continue
        name = path.removeprefix("cases/")
        if "/" in name or not name.lower().endswith(".json"):
            raise InvalidArgument(f"{path} is not a case. Keep only files named NAME.json in cases/.")
        try:
            cases[name[: -len(".json")]] = Case.model_validate_json(content.decode("utf-8-sig"))
        except UnicodeDecodeError:
            raise InvalidArgument(f"{path} is not UTF-8. Save it as that.") from None
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"]))
            raise InvalidArgument(f"{path} is not a case. {where and where + ': '}{first['msg']}.") from None
    if not cases:
        raise InvalidArgument("The corpus has no cases, so it could prove nothing. Add a cases/NAME.json.")
    return cases
