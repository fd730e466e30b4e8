"""Telling tests from code, by the ecosystems' conventions."""

import re

_TEST_PATH = re.compile(
    r"(^|/)(tests?|specs?|__tests__|testdata|e2e)/|(^|/)(test[_.-][^/]*|tests?\.\w+|conftest\.py|pytest\.ini)$"
    r"|[_.-](tests?|spec)\.\w+$|[a-z]Tests?\.\w+$"
)


def is_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))
