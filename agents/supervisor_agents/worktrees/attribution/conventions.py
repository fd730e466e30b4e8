"""Telling tests from code, by the ecosystems' conventions."""

import re

_TEST_PATH = re.compile(
    r"""
      (^|/) (tests? | specs? | testdata | e2e | test_?utils? | __(tests|mocks|fixtures|snapshots)__) /
    | ^testing/
    | (^|/) (test[_.-][^/]* | (tests? | testutils? | testhelpers?)\.\w+ | conftest\.py | pytest\.ini) $
    | ([_.-](tests?|spec|test-d) | [a-z]Tests?) \.\w+ $
    | \.snap$
    """,
    re.VERBOSE,
)


def is_test(path: str) -> bool:
    return bool(_TEST_PATH.search(path))
