"""gRPC options that every channel and server of ours needs."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from google.protobuf.message import Message

from supervisor_proto.runtime import limits

M = TypeVar("M", bound=Message)

VERSION_HEADER = "supervisor-version"

_BOTH_ENDS: list[tuple[str, int | str]] = [
    ("grpc.max_receive_message_length", limits.GRPC_MESSAGE_BYTES),
    # A local socket's bandwidth needs no measuring, so the window is fixed and no pings are sent.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", limits.BATCH_BYTES),
    ("grpc.enable_channelz", 0),
]
SERVER_OPTIONS: list[tuple[str, int | str]] = [
    *_BOTH_ENDS,
    ("grpc.so_reuseport", 0),
]
CHANNEL_OPTIONS: list[tuple[str, int | str]] = [
    *_BOTH_ENDS,
    ("grpc.enable_http_proxy", 0),
    # Some servers reject the percent-encoded socket path that would be sent instead.
    ("grpc.default_authority", "localhost"),
    # A new channel to a restarted server must not inherit the old one's backoff.
    ("grpc.use_local_subchannel_pool", 1),
    # Whether a call may be sent twice is ours to decide.
    ("grpc.enable_retries", 0),
]


def batched(messages: Iterable[M]) -> Iterator[list[M]]:
    """Group messages into lists of about `limits.BATCH_BYTES`, so that no history is too long to send."""
    batch: list[M] = []
    size = 0
    for message in messages:
        if batch and size + message.ByteSize() > limits.BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += message.ByteSize()
    if batch:
        yield batch
