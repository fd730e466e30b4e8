"""What each act is sent. An unknown key is refused: a mistyped `commit` must not turn the guard off."""

from typing import Annotated, TypeVar

from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from supervisor_proto.runtime import limits
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line

Commit = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{7,64}$")]
# Short text that may become an argument of a command.
Word = Annotated[str, Field(max_length=limits.HTTP_BODY_BYTES // 4, pattern=r"^[^\x00]*$")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Act(_Strict):
    request_id: Annotated[str, Field(pattern=r"^[A-Za-z0-9-]{8,50}$")] | None = None


class JobAct(Act):
    commit: Commit | None = None


class Reply(JobAct):
    text: str


class Answer(JobAct):
    approval_id: Word


class Merge(JobAct):
    force: bool = False
    # Left out, these are as the job has them.
    squash: bool | None = None
    message: Word | None = None


class PullRequest(JobAct):
    draft: bool = False


class MergeProven(Act):
    # The commit of each job that was on screen, by its id. No other job is merged.
    commits: dict[str, Commit] | None = None
    squash: bool | None = None


class Settings(_Strict):
    """Each is a flag of `job resume`."""

    check: Word | None = None
    setup: Word | None = None
    check_timeout: Word | None = None
    agent: Word | None = None
    profile: Word | None = None
    model: Word | None = None
    reviewer: Word | None = None
    authority: Word | None = None
    allow: list[Word] = []
    max_attempts: Word | int | None = None
    max_tokens: Word | int | None = None
    max_cost: Word | float | None = None
    deadline: Word | None = None


class Resume(JobAct):
    settings: Settings = Settings()
    # The `flag` of each of the job's refusals that is to be lifted.
    lift: list[Word] = []


class NewJob(Act):
    project: Word
    prompt: str
    name: Word | None = None


B = TypeVar("B", bound=Act)


async def read_body(request: web.Request, shape: type[B]) -> B:
    try:
        text = await request.clone(client_max_size=limits.HTTP_ACT_BYTES).read()
    except web.HTTPRequestEntityTooLarge:
        raise InvalidArgument(f"The body is over the limit of {limits.HTTP_ACT_BYTES // limits.MIB} MiB.") from None
    try:
        return shape.model_validate_json(text.strip() or b"{}")
    except ValidationError as error:
        fault = error.errors()[0]
        place = f"`{one_line('.'.join(map(str, fault['loc'])))}`" if fault["loc"] else "The body"
        raise InvalidArgument(f"{place}: {fault['msg']}. /openapi.json says what this route takes.") from None
