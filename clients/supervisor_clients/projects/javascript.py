"""The recipe for a project with a package.json: npm, pnpm, Yarn or Bun, and its own `test` script."""

import re
import shutil
from typing import Any

from supervisor_clients.projects.files import ProjectFiles, table_at
from supervisor_clients.projects.recipe import Recipe

_REPORT_FOLDER = "node_modules/.cache"
_REPORT = f"{_REPORT_FOLDER}/junit.xml"
_LOCK_FILES = {
    "pnpm": ("pnpm-lock.yaml",),
    "yarn": ("yarn.lock",),
    "bun": ("bun.lock", "bun.lockb"),
    "npm": ("package-lock.json", "npm-shrinkwrap.json"),
}
_WATCHES = re.compile(r"react-scripts test|\bvitest\b(?! run)")
# What to add to a runner's command for a report. Jest needs the package jest-junit, and is not here.
_REPORT_FLAGS = {
    "vitest": f"--reporter=default --reporter=junit --outputFile.junit={_REPORT}",
    "mocha": f"--reporter xunit --reporter-option output={_REPORT}",
}
# In a variable, since Node takes whatever follows a script's file names for more of them.
_NODE_OPTIONS = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    f"--test-reporter=junit --test-reporter-destination={_REPORT}"
)


def recipe(files: ProjectFiles) -> Recipe | None:
    if not files.has("package.json"):
        return None
    package = files.json("package.json")
    declared, _, version = str(package.get("packageManager", "")).partition("@")
    locked = [name for name, lock_files in _LOCK_FILES.items() if files.has(*lock_files)]
    tool = declared if declared in _LOCK_FILES else next(iter(locked), "npm")
    is_modern_yarn = tool == "yarn" and (files.has(".yarnrc.yml") or version[:2] not in ("", "1."))
    needs_corepack = tool in ("pnpm", "yarn") and not shutil.which(tool) and shutil.which("corepack")
    program = f"corepack {tool}" if needs_corepack else tool

    if tool == "npm":
        setup = "npm ci" if tool in locked else "npm install --no-package-lock"
    elif tool in locked:
        setup = f"{program} install {'--immutable' if is_modern_yarn else '--frozen-lockfile'}"
    else:
        setup = f"{program} install"

    scripts = {name: str(script) for name, script in table_at(package, "scripts").items()}
    # `pnpm test` takes the runner's flags for its own, and `bun test` does not run the script.
    plain = f"{program} run test" if tool in ("pnpm", "bun") else f"{program} test"
    if not scripts.get("test") or "no test specified" in scripts["test"]:
        if not any("node:test" in files.text(path) for path in _some_tests(files)):
            return Recipe(tool, setup, "")
        plain = scripts["test"] = "node --test"
    if any(_WATCHES.search(script) for script in _run_by_test(scripts)):
        plain = f"CI=true {plain}"  # Or it waits for changes.
    check = _with_report(plain, scripts, package)
    return Recipe(tool, setup, check, _REPORT, plain) if check else Recipe(tool, setup, plain)


def _some_tests(files: ProjectFiles) -> list[str]:
    return sorted(path for path in files.paths if re.search(r"test.*\.[cm]?js$", path))[:5]


def _run_by_test(scripts: dict[str, str]) -> list[str]:
    """The `test` script, and those that it calls."""
    called = [name for name in re.findall(r"[\w:-]+", scripts["test"]) if name in scripts and name != "test"]
    return [scripts[name] for name in ["test", *called]]


def _with_report(plain: str, scripts: dict[str, str], package: dict[str, Any]) -> str:
    """Empty for a runner that is not known to write one."""
    whole = " && ".join(_run_by_test(scripts))
    # A second run would overwrite the report, and a reporter of the script's own would clash with ours.
    if len(re.findall(r"\b(?:node|tsx)\b[^&|;]* --test(?![\w-])", whole)) == 1 and "--test-reporter" not in whole:
        return f'mkdir -p {_REPORT_FOLDER} && NODE_OPTIONS="$NODE_OPTIONS {_NODE_OPTIONS}" {plain}'

    # Further arguments reach only the script's last command.
    last = re.split(r"&&|\|\||[;|]", scripts["test"])[-1].split()
    with_arguments = f"{plain} --" if "npm" in plain.split() else plain
    for runner, flags in _REPORT_FLAGS.items():
        has_own_reporter = runner == "mocha" and any(word.startswith(("-R", "--reporter")) for word in last)
        if runner in last and not has_own_reporter:
            return f"{with_arguments} {flags}"
    if "jest" in last and "jest-junit" in table_at(package, "devDependencies"):
        return f"JEST_JUNIT_OUTPUT_FILE={_REPORT} {with_arguments} --reporters=default --reporters=jest-junit"
    return ""
