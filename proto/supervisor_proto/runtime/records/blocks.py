"""What a sandbox refused, in words."""

import shlex
from collections.abc import Iterable

from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.sandbox_pb2 import BLOCK_KIND_HOST, BLOCK_KIND_READ, BLOCK_KIND_WRITE, Block, Sandbox

_ACTS = {BLOCK_KIND_HOST: "connect to", BLOCK_KIND_WRITE: "write", BLOCK_KIND_READ: "read"}
_FLAGS = {BLOCK_KIND_HOST: "--sandbox-host", BLOCK_KIND_WRITE: "--sandbox-write", BLOCK_KIND_READ: "--sandbox-read"}


def act_of(block: Block) -> str:
    return f"{_ACTS[block.kind]} {one_line(block.target, 300)}"


def flag_for(block: Block) -> str:
    return f"{_FLAGS[block.kind]} {shlex.quote(one_line(block.allow, 300))}"


def flags_given(sandbox: Sandbox) -> set[str]:
    """What it allows, as `flag_for` would word each."""
    allowed = {BLOCK_KIND_HOST: sandbox.hosts, BLOCK_KIND_WRITE: sandbox.write, BLOCK_KIND_READ: sandbox.read}
    return {flag_for(Block(kind=kind, allow=each)) for kind, values in allowed.items() for each in values}


def describe_blocks(blocks: Iterable[Block]) -> str:
    return " ".join(f"The sandbox refused to {act_of(each)}, which {flag_for(each)} would allow." for each in blocks)
