"""A request's parameters, checked as they are read. Those that no method reads are ignored."""

import re
from dataclasses import dataclass
from typing import Any

from supervisor_gateway.stdio.errors import Code, RpcError
from supervisor_proto.runtime import limits
from supervisor_proto.runtime.text import storable

_ID = re.compile(rf"\w[\w.-]{{0,{limits.NAME_CHARS - 1}}}")


@dataclass(frozen=True)
class Params:
    values: dict[str, Any]

    def id(self, key: str) -> str:
        if not (value := self.optional_id(key)):
            raise RpcError(Code.BAD_ID, f"{key} is missing.")
        return value

    def optional_id(self, key: str) -> str:
        if (value := self.values.get(key)) in (None, ""):
            return ""
        if not isinstance(value, str) or not _ID.fullmatch(value):
            raise RpcError(
                Code.BAD_ID, f"{key} must be a string of up to {limits.NAME_CHARS} letters, digits, '-', '_' and '.'."
            )
        return value

    def text(self, key: str) -> str:
        """Empty if it is left out."""
        if (value := self.values.get(key)) is None:
            return ""
        if not isinstance(value, str):
            raise RpcError(Code.INVALID_ARGUMENT, f"{key} must be a string.")
        return storable(value)

    def count(self, key: str) -> int | None:
        value = self.values.get(key)
        if value is not None and (type(value) is not int or value < 1):
            raise RpcError(Code.INVALID_ARGUMENT, f"{key} must be a whole number above zero.")
        return value
