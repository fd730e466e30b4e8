"""The flags that send a job to a cluster."""

import re
from typing import Any

import click

from supervisor_clients.settings.config_file import Flags
from supervisor_clients.settings.engine_flags import flag, switch
from supervisor_proto.runtime.errors import InvalidArgument
from supervisor_proto.runtime.text import one_line
from supervisor_proto.v1.cluster_pb2 import ClusterSpec

# In place of an address, to turn off what a file turns on.
LOCAL = "local"


class _Size(click.ParamType[int]):
    """In bytes."""

    name = "size"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        found = re.fullmatch(r"(\d{1,16}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", str(value).strip().lower(), re.ASCII)
        size = round(float(found[1]) * 1024 ** " kmgt".index(found[2] or " ")) if found else 0
        # A bare 4 was surely not meant as bytes.
        if not 2**20 <= size < 2**53:
            self.fail(f"{one_line(str(value), 40)!r} is not an amount of memory. Write it like 4G or 512M.", param, ctx)
        return size


ADDRESS = flag("--cluster", "ADDRESS", "Run on this Ray cluster: ray://HEAD:10001, or on one of its nodes HEAD:6379.")
PRIVATE_NETWORK = switch("--private-network", "Send keys to other machines even without Ray's token and TLS.")
FLAGS = [
    ADDRESS,
    flag("--cpus", "N", "Reserved for the job on its node. Default: 1.", type=click.FloatRange(0.001, 100_000)),
    flag("--memory", "SIZE", "Reserved for the job on its node, such as 4G.", type=_Size()),
    flag("--node-label", "K=V", "Run only on a node that has this label. Repeatable.", multiple=True),
    switch("--resume-lost", "If its node is lost, go on from the last commit without asking. It needs --sandbox."),
    PRIVATE_NETWORK,
]


def spec_from(flags: Flags) -> ClusterSpec | None:
    address = flags.get("cluster")
    if address is None:
        for each in FLAGS:
            if flags.get(str(each.name)):
                raise InvalidArgument(f"{each.opts[0]} is for a job on a cluster. Add --cluster ADDRESS.")
    if address in (None, "", LOCAL):
        return None
    spec = ClusterSpec(address=address, cpus=flags.get("cpus") or 0, memory_bytes=flags.get("memory") or 0)
    spec.resume_lost, spec.is_private_network = bool(flags.get("resume_lost")), bool(flags.get("private_network"))
    for label in filter(None, flags.get("node_label") or ()):
        key, _, value = label.partition("=")
        if spec.labels.setdefault(key, value) != value:
            raise InvalidArgument(f"--node-label gives {one_line(key)} two values, and a node has one. Keep one.")
    return spec
