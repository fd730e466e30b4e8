"""The table that `init` proposes for a project: what is saved already, then what was typed, then what is found."""

from pathlib import Path
from typing import Any

from supervisor_clients.projects import detection
from supervisor_clients.projects.files import ProjectFiles
from supervisor_clients.settings import job_flags
from supervisor_clients.settings.config_file import Config, Flags
from supervisor_clients.settings.engine_flags import engine_of, overlaid
from supervisor_clients.settings.known_agents import installed_agents
from supervisor_clients.settings.projects import OF_THE_CHECK, over_project
from supervisor_clients.settings.toml_file import as_keys
from supervisor_proto.v1.jobs_pb2 import JobSpec

# What `init` turns on in a project that does not say otherwise. A new, better default goes here.
TURNED_ON = {"sandbox": True, "prove": True, "squash": True}


class Proposal:
    def __init__(self, config: Config, start: Path, top: Path, *, is_exact: bool) -> None:
        """The project is at `start` if `is_exact`. Otherwise that is only where the person stands."""
        self.config = config
        self.folder = start if is_exact else config.project_folder(str(start)) or _likeliest_folder(start, top)
        self.saved = job_flags.projects_in(config).get(self.folder, {})
        self.flags = dict(self.saved)
        self.recipes = detection.recipes(ProjectFiles(self.folder))
        self.agents = installed_agents(self.folder)

    def change(self, typed: Flags) -> None:
        """As flags would. Another engine or another check drops the keys that went with the old one."""
        typed = {name: value for name, value in typed.items() if value not in (None, ())}
        profile = self.config.profile(typed.get("profile"))
        # The table's own keys would beat the profile that it names.
        kept = {name: value for name, value in overlaid(self.flags, profile).items() if name not in profile}
        old_check = kept.get("check", "")
        check = typed.get("check", old_check)
        if check != old_check and not any(report in check for report in kept.get("junit", ())):
            kept = {name: value for name, value in kept.items() if name not in OF_THE_CHECK}
            if report := detection.report_named_in(check):
                kept["junit"] = (report,)
        self.flags = overlaid(kept, typed)
        for name, value in typed.items():
            if isinstance(value, tuple):
                self.flags[name] = tuple(filter(None, value))
        if self.flags.get("junit") == ():
            self.flags = {name: value for name, value in self.flags.items() if name not in OF_THE_CHECK}

    def fill_in(self) -> None:
        if not engine_of(self._with_defaults()) and self.agents:
            self.flags["agent"] = max(self.agents, key=self.agents.__getitem__)
        if self.recipes:
            recipe = self.recipes[0]
            # Beside a saved check, a missing set-up was the person's choice. A typed one may have no use for ours.
            is_of_use = not recipe.activation or ".venv" in self.flags.get("check", recipe.activation)
            if recipe.setup and is_of_use and "check" not in self.saved:
                self.flags.setdefault("setup", recipe.setup)
            if recipe.check and "check" not in self.flags:
                self.flags["check"] = recipe.check
                self.flags |= {"junit": (recipe.junit,)} if recipe.junit else {}
        self.flags |= {name: value for name, value in TURNED_ON.items() if name not in self.flags}

    def do_without_report(self) -> bool:
        """Go back to the project's own check, if the one that is proposed only adds a report to it."""
        recipe = next((each for each in self.recipes if each.check == self.flags.get("check")), None)
        if not recipe or not recipe.plain_check:
            return False
        self.change({"check": recipe.plain_check})
        return True

    def in_force(self, name: str) -> Any:
        return self._with_defaults().get(name)

    def specs(self) -> list[JobSpec]:
        """What `run` would send from the project's folder, once this is saved."""
        given = {"prompt": "Try the project's settings.", "root": str(self.folder), "name": "", "after": ()}
        return job_flags.specs_without_project(over_project(self.config, self.folder, self.flags, given))

    def changes(self) -> tuple[dict[str, Any], set[str]]:
        """The keys to write, and those to remove."""
        old, new = as_keys(self.saved, job_flags.FLAGS), as_keys(self.flags, job_flags.FLAGS)
        return {key: value for key, value in new.items() if old.get(key) != value}, old.keys() - new.keys()

    def _with_defaults(self) -> Flags:
        return overlaid(self.config.defaults, self.config.with_profile(self.flags))


def _likeliest_folder(start: Path, top: Path) -> Path:
    """The top, unless it has no tests of its own and a folder on the way down to `start` has."""
    downwards = [each for each in reversed([start, *start.parents]) if each.is_relative_to(top)]
    with_tests = (each for each in downwards if any(one.check for one in detection.recipes(ProjectFiles(each))))
    return next(with_tests, top)
