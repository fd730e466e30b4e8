"""Working out one sandbox: its files, its variables and its hosts. It makes the folders that these need."""

import os
import pwd
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from supervisor_agents.files.allowed import is_credential
from supervisor_agents.git import submodules
from supervisor_agents.git.runner import REPOSITORY_VARIABLES, Git
from supervisor_agents.sandbox import git_settings, packages, programs
from supervisor_agents.sandbox.folders import Folders, name_for
from supervisor_agents.sandbox.forge_logins import forge_logins
from supervisor_agents.sandbox.hosts import Hosts
from supervisor_agents.sandbox.needs import Needs
from supervisor_agents.sandbox.private_git import StandIn
from supervisor_agents.sandbox.view import Kind, View
from supervisor_proto.runtime.errors import BadRoot, InvalidArgument
from supervisor_proto.runtime.system.environment import attempt_variables, variables_of
from supervisor_proto.runtime.system.paths import notify_folder
from supervisor_proto.runtime.system.secrets import Secrets
from supervisor_proto.v1.sandbox_pb2 import OCCUPANT_SET_UP
from supervisor_proto.v1.tool_host_pb2 import Workspace

# Where our own files are, inside.
OURS = Path("/run/agent-supervisor")
# People's files, other machines' disks, and the sockets of running services.
_NOT_THE_SYSTEM = ("/home", "/root", "/Users", "/mnt", "/media", "/Volumes", "/run", "/var/run")
_TEMPORARY = ("/tmp", "/var/tmp")
# Root can read these.
_SECRETS_OF_THE_SYSTEM = (
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/ssh",
    "/etc/ssl/private",
    "/etc/gitconfig",
)
_BASE_FOLDERS = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME")
_LEADS_OUTSIDE = re.compile(
    r"SSH_\w+|GPG_\w+|DBUS_\w+|(WAYLAND_)?DISPLAY|XDG_RUNTIME_DIR|DOCKER_HOST|TMUX|GIT_(CONFIG|SSH|ASKPASS)\w*"
    r"|AGENT_SUPERVISOR_STATE|AGENT_SWITCHBOARD_ROOT|TE?MP|(?i:(\w+_)?(https?|all|no|ftp)_proxy|npm_config_proxy)"
)


class Plan:
    def __init__(self, workspace: Workspace, needs: Needs) -> None:
        self._workspace, self._confinement, self._needs = workspace, workspace.confinement, needs
        self.folders = folders = Folders(workspace)
        self._given = variables_of(workspace.environment)
        self._private = [Path(os.fsdecode(path)) for path in workspace.private_paths]
        self._home = folders.named_home
        self.view = View()
        # The sandbox's copy of each login, by the user's file.
        self.logins: dict[Path, Path] = {}
        # The user's checkout, of which a job's worktree is a copy.
        self._checkout = folders.top
        self.stand_ins: list[StandIn] = []
        self._git_folders: list[Path] = []
        self._check_root()
        settings = packages.settings(self._given, self._home)
        found = [*packages.REGISTRIES, *packages.mirrors(self._given, settings), *needs.hosts]
        self.hosts = Hosts(self._confinement.sandbox.hosts, found, needs.quiet_hosts, self._confinement.guarded_ips)

        self._hide_what_is_not_the_system()
        self.view.own_folders.add(folders.home / ".cache")
        self._add_worktree()
        self._add_home()
        self._add_programs(packages.local_paths(settings))
        for path, text in settings.items():
            # Each mount slows the start, and most of the system's files hold nothing to hide.
            if not (self.view.is_visible(path.resolve()) and packages.is_whole(path, text)):
                self._put(path, text)
        self._add_commit_hooks()
        self._add_agents_own()
        if not folders.is_jobs_worktree:
            self._protect_project_settings()
        self._add_allowances()
        for path in [*forge_logins(self._given, self._home), notify_folder(self._given)]:
            self.view.hide(path)
        self._hide_what_is_ours()
        if self._checkout != folders.top:
            self._mirror_worktree(Path())
        self.variables = self._variables()

    def is_hidden(self, path: Path) -> bool:
        """Whether a path that exists outside is missing inside, and a flag could show it."""
        is_own = path in (self.folders.home, *map(Path, _TEMPORARY))
        return not (is_own or self.view.is_visible(path) or self.view.has_mount_in(path) or self._is_ours(path))

    def needed_to_use(self, path: Path) -> Path:
        """What to show for a hidden path. A program, such as a virtualenv's Python, needs its whole installation."""
        installation = programs.installation_of(path.parent, self._home)
        return path if installation == path.parent else installation

    @property
    def trusted_path(self) -> str:
        """PATH, for finding a program that is to run outside. It lacks the folders that the sandbox can write in."""
        return os.pathsep.join(
            str(each) for each in programs.folders_on_path(self._given) if not self._is_writable(each)
        )

    def _is_writable(self, path: Path) -> bool:
        holders = [self.view.holder_of(each) for each in (path, path.resolve())]
        is_jobs = any(path.is_relative_to(each) for each in [self.folders.top, *self._private])
        return is_jobs or any(each and each.kind is Kind.WRITE and each.source == each.path for each in holders)

    def _check_root(self) -> None:
        top = self.folders.top
        if self.folders.home.is_relative_to(top):
            raise BadRoot(f"A sandbox in {top} would confine nothing, since your home is there. Choose another --root.")

    def _hide_what_is_not_the_system(self) -> None:
        homes = [self.folders.home]
        with suppress(KeyError):
            homes.append(Path(pwd.getpwuid(os.getuid()).pw_dir))
        for folder in [*map(Path, _NOT_THE_SYSTEM), *homes, *map(Path, _SECRETS_OF_THE_SYSTEM)]:
            if folder != Path("/"):
                self.view.hide(folder)
        named = [self._given.get(name, "") for name in ("TMPDIR", *_BASE_FOLDERS)]
        for folder in [Path(each).resolve() for each in [*_TEMPORARY, *named] if os.path.isabs(each)]:
            is_in_home = folder.is_relative_to(self.folders.home)
            if folder.is_dir() and not is_in_home and folder != Path("/"):
                self.view.add(Kind.WRITE, folder, _made(self.folders.temporary / name_for(folder)))

    def _add_worktree(self) -> None:
        folders, view = self.folders, self.view
        if folders.is_jobs_worktree:
            view.add(Kind.HIDDEN, folders.worktrees)
        view.add(Kind.READ if self._confinement.is_read_only else Kind.WRITE, folders.top)
        self._git_settings = git_settings.read(folders.git or Git(self._workspace, Path("/")))
        if folders.git:
            self._add_git(folders.git, self._git_settings)
            for _, inner, _ in submodules.with_users_clones(folders.git, None):
                self._add_git(inner, git_settings.read(inner))
        for checkout in self._users_checkouts() if folders.is_jobs_worktree else []:
            if checkout.is_dir() and not folders.home.is_relative_to(checkout):
                view.add(Kind.HIDDEN, checkout)
                self._checkout = checkout
        self._put(OURS / "gitconfig", git_settings.of_the_user(self._git_settings))

    def _users_checkouts(self) -> Iterator[Path]:
        """The repository's main one, and then the one that the job came from, which may be a linked worktree."""
        if self._git_folders and self._git_folders[0].name == ".git":
            yield self._git_folders[0].parent
        yield Path(self._confinement.scratch or os.devnull, "checkout").resolve()

    def _add_git(self, git: Git, settings: git_settings.Settings) -> None:
        stand_in, view = StandIn(self.folders, git.folder), self.view
        history, inside = OURS / "history" / stand_in.path.name, OURS / "git" / stand_in.path.name
        _, common = stand_in.lend(git, settings, history / "objects")
        self.stand_ins.append(stand_in)
        self._git_folders.append(common)
        # Git LFS looks for its files beside the objects that a repository borrows.
        for name in ("objects", "lfs/objects"):
            if (common / name).is_dir():
                view.add(Kind.READ, history / name, (common / name).resolve())
        with suppress(FileNotFoundError):
            for borrowed in (common / "objects" / "info" / "alternates").read_text().splitlines():
                view.show(common / "objects" / borrowed)
        # Either way .git is a mount, which cannot be replaced.
        if (git.folder / ".git").is_dir():
            view.add(Kind.WRITE, git.folder / ".git", stand_in.path)
        else:
            view.add(Kind.WRITE, inside, stand_in.path)
            self._put(git.folder / ".git", f"gitdir: {inside}\n", Kind.READ)

    def _add_home(self) -> None:
        """Only the user's own code writes the shared cache, and only a set-up writes what a check will see."""
        folders, confinement = self.folders, self._confinement
        home, shared = self.view.follow(self._home), folders.cache_of(self._checkout)
        _made(shared / ".cache")
        if not folders.set_up_home.exists():
            packages.link_users_python_packages(self._home, _made(folders.set_up_home))
        if confinement.runs_users_code:
            self.view.add(Kind.WRITE, home, folders.set_up_home)
            self.view.add(Kind.WRITE, home / ".cache", shared / ".cache")
        elif confinement.occupant == OCCUPANT_SET_UP:
            self.view.add(Kind.LAYERED, home, folders.set_up_home, [shared])
        else:
            self.view.add(Kind.LAYERED, home, folders.own / "home", [shared, folders.set_up_home])

    def _add_programs(self, more: list[Path]) -> None:
        config_home = Path(self._given.get("XDG_CONFIG_HOME") or self._home / ".config")
        paths = [*programs.paths_for(self._given, self._home), *self._virtualenvs(), *more]
        # Our own Python runs the process that holds the sandbox open.
        for program in [*self._needs.programs, Path(sys.executable).resolve()]:
            paths += programs.paths_for_program(program, self._home)
        paths += [Path(sys.base_prefix), *git_settings.files_named(self._git_settings, config_home, self._home)]
        for path in sorted(set(paths), key=lambda path: len(path.parts)):
            self._show_installed(path)
        # pyenv and its like rewrite their shims after each install, and fail if they cannot.
        for folder in programs.folders_on_path(self._given):
            if folder.name == "shims" and self.view.is_visible(folder.resolve()):
                self._add_scratch_copy(folder)
        for name in ("credentials", "credentials.toml"):
            self.view.hide(packages.cargo_home(self._given, self._home) / name)

    def _virtualenvs(self) -> Iterator[Path]:
        """Mounts the job's own, and yields what they are laid over."""
        scratch = Path(self._confinement.scratch or os.devnull)
        self.view.show(scratch / "python")
        for original in scratch.glob("original-of-venv-*"):
            venv = scratch / original.name.removeprefix("original-of-")
            self.view.add(Kind.READ if self._confinement.is_read_only else Kind.WRITE, venv)
            yield from programs.paths_for({"PATH": str(original.readlink() / "bin")}, self._home)

    def _add_commit_hooks(self) -> None:
        """The folder is there only while a merge runs them."""
        folder = Path(self._confinement.scratch or os.devnull, "hooks")
        if folder.is_dir() and not self.folders.is_agents:
            self.view.add(Kind.WRITE, folder)

    def _show_installed(self, path: Path) -> None:
        real = Path(os.path.realpath(path))
        if not os.path.exists(real) or (self.view.is_visible(real) and path == real):
            return
        is_too_much = any(each.is_relative_to(real) for each in (self.folders.home, self._checkout, Path("/tmp")))
        if is_too_much or self._is_ours(real):
            return
        was_hidden = not self.view.is_visible(real)
        self.view.show(path)
        if was_hidden and real.is_dir():
            with suppress(OSError):
                for entry in real.iterdir():
                    if entry.name != ".git" and entry.suffix != ".pem" and is_credential(entry):
                        self.view.hide(entry)
            self.view.hide(real / "etc" / "npmrc")

    def _add_agents_own(self) -> None:
        needs, own_folders = self._needs, {}
        for folder in needs.own_folders:
            own_folders[folder] = _made(self.folders.own / "folders" / name_for(folder))
            self.view.add(Kind.WRITE, self.view.follow(folder), own_folders[folder])
        for folder in needs.scratch_copies:
            self._add_scratch_copy(folder)
        for path in [*needs.read, *needs.read_without_links]:
            self.view.show(path)
        for path in [*needs.read, *needs.scratch_copies]:
            self._show_linked_settings(path)
        for path, text in needs.files.items():
            self._put(path, text)
        self.logins = {login: own_folders[login.parent] / login.name for login in needs.logins}

    def _show_linked_settings(self, folder: Path) -> None:
        """A manager of dotfiles leaves a link in the place of each file or folder."""
        for entry in [*folder.glob("*"), *folder.glob("*/*")]:
            if entry.is_symlink() and not is_credential(Path(os.path.realpath(entry))):
                self._show_installed(entry.parent.resolve() / entry.readlink())

    def _protect_project_settings(self) -> None:
        """A hook put there would run when the user next starts the agent by hand, and Git may not even show it."""
        for folder in {self.folders.top, Path(self._workspace.root)}:
            for name in self._needs.project_settings:
                path = folder / name
                if str(path) in self._confinement.sandbox.write or path.is_symlink():
                    continue
                if name.endswith("/") and not path.exists() and not self._confinement.is_read_only:
                    (_made(self.folders.placeholders) / name_for(path)).symlink_to(path)
                    path.mkdir()
                self.view.add(Kind.READ, path)

    def _add_allowances(self) -> None:
        sandbox = self._confinement.sandbox
        for kind, flag, paths in [(Kind.READ, "read", sandbox.read), (Kind.WRITE, "write", sandbox.write)]:
            for path in paths:
                real = self.view.follow(Path(path))
                if fault := self._fault_in_allowance(Path(path), real):
                    raise InvalidArgument(f"--sandbox-{flag} {path} {fault}", field="sandbox")
                if not real.is_relative_to(self.folders.top):
                    self.view.add(kind, real)

    def _fault_in_allowance(self, given: Path, real: Path) -> str:
        if not given.is_absolute():
            return "is not an absolute path."
        if not os.path.exists(real):
            return "does not exist. Make it first."
        if real in (self.folders.home, Path("/")):
            return "would open too much. Name the folders in it that the job needs."
        return "belongs to the supervisor, and cannot be opened." if self._is_ours(real) else ""

    def _hide_what_is_ours(self) -> None:
        """Last, since a folder that has been shown may hold these."""
        for path in [*self._private, self.folders.worktrees, *self._git_folders]:
            self.view.hide(path)
        # Beside the state file are the logs of lanes.
        for parent in {path.parent for path in self._private}:
            for log in parent.glob("agents.jsonl*"):
                self.view.hide(log)
        # A socket can be used even on a read-only mount.
        sandbox = self._confinement.sandbox
        allowed = [self.folders.top, *(Path(each).resolve() for each in [*sandbox.read, *sandbox.write])]
        for path in _bound_sockets():
            if self.view.is_visible(path) and path.is_socket() and not any(map(path.is_relative_to, allowed)):
                self.view.hide(path)

    def _mirror_worktree(self, inside: Path) -> None:
        """An editable install names folders of the user's checkout, and Python skips them if they do not exist."""
        if self.view.is_visible(self._checkout / inside):
            return
        for entry in (self.folders.top / inside).iterdir():
            there = self._checkout / inside / entry.name
            if not entry.is_dir() or entry.is_symlink():
                continue
            if self.view.has_mount_in(there):
                self._mirror_worktree(inside / entry.name)
            else:
                self.view.add(Kind.LINK, there, entry)

    def _variables(self) -> dict[str, str]:
        workspace = self._workspace
        given = attempt_variables(workspace.environment, workspace.attempt_id, workspace.root)
        secret = self._given.keys() - Secrets(workspace.environment).scrubbed_environment().variables.keys()
        kept = {
            name: value
            for name, value in given.items()
            if name not in REPOSITORY_VARIABLES and not _LEADS_OUTSIDE.fullmatch(name)
            if name not in secret or any(fnmatchcase(name, pattern) for pattern in self._needs.keys)
        }
        ours = {"HOME": str(self._home), "TMPDIR": "/tmp", "GIT_CONFIG_SYSTEM": str(OURS / "gitconfig")}
        return packages.variables_for(kept, self._home) | ours

    def _add_scratch_copy(self, folder: Path) -> None:
        if folder.is_dir():
            real = self.view.follow(folder)
            self.view.add(Kind.LAYERED, real, self.folders.temporary / name_for(real), [real])

    def _put(self, path: Path, text: str, kind: Kind = Kind.WRITE) -> None:
        """A file with this text, in place of any that is there."""
        path = self.view.follow(path) if path.name != ".git" else path
        source = _made(self.folders.temporary / "files") / name_for(path)
        source.unlink(missing_ok=True)
        source.write_text(text, errors="surrogateescape")
        self.view.add(kind, path, source)

    def _is_ours(self, path: Path) -> bool:
        ours = [*self._private, self.folders.worktrees, *self._git_folders]
        return any(path.is_relative_to(each) for each in ours) and not path.is_relative_to(self.folders.top)


def proxy_variables(port: int) -> Mapping[str, str]:
    """Programs differ in which case they read. Node and Yarn have variables of their own."""
    address = f"http://127.0.0.1:{port}"
    variables = {"http_proxy": address, "https_proxy": address, "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0"}
    variables |= {name.upper(): value for name, value in variables.items()}
    return variables | {"NODE_USE_ENV_PROXY": "1", "YARN_HTTP_PROXY": address, "YARN_HTTPS_PROXY": address}


def _bound_sockets() -> set[Path]:
    try:
        table = Path("/proc/net/unix").read_text(errors="surrogateescape")
    except OSError:
        return set()
    return set(map(Path, re.findall(r" (/.*)", table)))


def _made(folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    return folder
