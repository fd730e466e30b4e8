"""Whether a file is code, a test, or something that configures or runs the tests."""

import enum
import re
from collections.abc import Collection, Sequence

from supervisor_agents.proof.manifests import is_manifest
from supervisor_agents.worktrees.attribution.conventions import is_test
from supervisor_agents.worktrees.patterns import patterns

_CONFIGURATION = re.compile(
    r"""(^|/)(
        conftest\.py | \.?pytest\.(ini|toml) | tox\.(ini|toml) | noxfile\.py | \.coveragerc | \.?mypy\.ini
      | \.?ruff\.toml | \.flake8 | \.?pylintrc | pyrightconfig\.json | \.pre-commit-config\.yaml
      | (site|user)customize\.py | [^/]+\.pth | [^/]+\.(dist|egg)-info/entry_points\.txt
      | (jest|vitest|vite|ava|karma|playwright|cypress|babel|eslint|wdio)[.-](\w+\.)?(config|conf|setup|workspace)\.\w+
      | setupTests\.\w+ | \.(mocha|nyc|c8|tap|babel|eslint|npm|yarn|swc|prettier)(rc|ignore)(\.\w+)?
      | mocha\.opts | jasmine\.json | tsconfig[^/]*\.json | biome\.jsonc? | node_modules/.*
      | \.cargo/config(\.toml)? | nextest\.toml | rust-toolchain(\.toml)? | \.?clippy\.toml
      | go\.work | \.golangci\.\w+ | \.rspec | Rakefile | phpunit\.xml(\.dist)?
      | (GNUm|[Mm])akefile | [^/]+\.mk | \.?[Jj]ustfile | Taskfile\.ya?ml
      | \.github/workflows/[^/]+ | \.gitlab-ci\.yml
    )$""",
    re.VERBOSE,
)
# In the folder where the check runs, these would be imported in place of the test runner.
_SHADOWS_RUNNER = re.compile(r"(src/)?(_?pytest|unittest|pluggy|doctest|nose2?)(\.py$|/)")
_DOCUMENT = re.compile(r"\.(md|rst|adoc)$|(^|/)(docs?/.*\.txt|LICEN[CS]E[^/]*|CHANGE[^/]*|README[^/]*|AUTHORS)$")
_LOCK_FILE = re.compile(r"\.lock$|-lock\.(json|yaml)$|(^|/)(go\.sum|\.git\w+|\.github/.*)$")


class Role(enum.Enum):
    CODE = enum.auto()
    TEST = enum.auto()
    CONFIGURATION = enum.auto()
    # Part code and part configuration.
    MANIFEST = enum.auto()


class Roles:
    def __init__(self, corrections: Sequence[str], prefix: str, scripts: Collection[str], runs_doctests: bool) -> None:
        """`prefix` is the job's root, from the top of the repository. `scripts` are those that the check runs."""
        self._corrections, self._prefix = patterns(corrections), prefix
        self._scripts, self._runs_doctests = scripts, runs_doctests

    def of(self, path: str, *, is_new: bool) -> Role:
        from_root = path.removeprefix(self._prefix)
        for spelling in (from_root, path):
            is_named_a_test = self._corrections.check_file(spelling).include
            if is_named_a_test is not None:
                return Role.TEST if is_named_a_test else Role.CODE
        if _CONFIGURATION.search(path) or (is_new and _SHADOWS_RUNNER.match(from_root)):
            return Role.CONFIGURATION
        # The job's root may itself be in a folder named like tests.
        if is_test(from_root) or (self._runs_doctests and is_document(path)):
            return Role.TEST
        if path in self._scripts:
            return Role.CONFIGURATION
        return Role.MANIFEST if is_manifest(path) else Role.CODE


def is_document(path: str) -> bool:
    return bool(_DOCUMENT.search(path))


def is_testable(path: str) -> bool:
    return not is_document(path) and not _LOCK_FILE.search(path)
