"""Making a copied fixture ready for work: its git repository, and the task's `setup`."""

import os
import shutil
import subprocess
import threading
import uuid
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.secrets import last_words
from superqode_opt.core.text import one_line
from superqode_opt.sandbox.shell import GIT_IDENTITY, Shell
from superqode_opt.sandbox.workspace import fresh_workspace, remove, walk
from superqode_opt.tasks.task import SetupStep

_GIT_VARIABLES = {
    **GIT_IDENTITY,
    "GIT_CONFIG_GLOBAL": os.devnull,  # The user's hooks, filters and signing keys have no part in it.
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_DATE": "2000-01-01T00:00:00Z",  # So that the commit has the same id in every rollout.
    "GIT_COMMITTER_DATE": "2000-01-01T00:00:00Z",
}
_MOST_RELOCATED_BYTES = 1_000_000


def start_repository(folder: Path, skills_folder: str) -> None:
    """Commit what the folder holds as the only commit of a new repository. It never shows the installed skills."""
    git = shutil.which("git")
    if git is None:
        return

    def run(*arguments: str) -> None:
        done = subprocess.run([git, *arguments], cwd=folder, env=_GIT_VARIABLES, capture_output=True, check=False)
        if done.returncode:
            complaint = one_line(done.stderr.decode(errors="replace"), 200)
            raise RolloutError(f"The workspace could not be made a git repository ({complaint}).")

    run("init", "--quiet", "--template=")
    run("symbolic-ref", "HEAD", "refs/heads/main")
    (folder / ".git/info").mkdir(exist_ok=True)
    (folder / ".git/info/exclude").write_text(f"/{skills_folder}/\nnode_modules/\n")
    with (folder / ".git/config").open("a") as config:  # An agent CLI's shell has none of our variables.
        config.write(f"[user]\nname = {GIT_IDENTITY['GIT_AUTHOR_NAME']}\nemail = {GIT_IDENTITY['GIT_AUTHOR_EMAIL']}\n")
        config.write("[gc]\nauto = 0\n[maintenance]\nauto = false\n")
    run("add", "--all")
    run("commit", "--quiet", "--allow-empty", "--message", "Initial commit")
    run("read-tree", "HEAD")  # Forgets sizes and times, by which a file that replaces another could pass for it.


def run_setup(steps: Sequence[SetupStep], shell: Shell) -> None:
    """A failure is an error, and never the agent's fault."""
    for step in steps:
        policy = replace(shell.policy.for_checks(), allow_network=step.network)
        ran = replace(shell, policy=policy).run(step.command, step.timeout)
        name = f"The setup `{one_line(step.command, 80)}`"
        if ran.timed_out:
            raise RolloutError(f"{name} did not finish in {step.timeout:g} s. Raise its `timeout`.")
        if ran.code:
            output = last_words(ran.stdout)
            offline = policy.sandboxed and not step.network
            advice = " If it downloads anything, give it `network: true`." if offline else ""
            raise RolloutError(f"{name} exited {ran.code}: {output}{advice}")


class _Prepared:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._naming_it: list[str] | None = None
        """The files and links that hold the folder's own path, as a virtual environment's scripts do."""
        self._error = ""

    def copy_into(self, workspace: Path, prepare: Callable[[Path], None]) -> None:
        with self._lock:
            if self._naming_it is None and not self._error:
                remove(self._folder)  # A try that was stopped may have left something.
                self._folder.mkdir()
                try:
                    prepare(self._folder)
                    self._naming_it = _naming(self._folder)
                except RolloutError as error:
                    self._error = str(error)
        if self._naming_it is None:
            raise RolloutError(self._error)
        shutil.copytree(self._folder, workspace, symlinks=True, dirs_exist_ok=True, copy_function=_copy_plain_file)
        for name in self._naming_it:
            _relocate(workspace / name, self._folder, workspace)


class PreparedFixtures:
    """Each distinct fixture is set up once, and each of its rollouts gets a copy. Any thread may ask."""

    def __init__(self) -> None:
        self._fixtures: dict[Hashable, _Prepared] = {}
        self._lock = threading.Lock()
        self._users = 0
        self._holder: Path | None = None
        """All lie in this one locked folder, so that they take one open file."""
        self._cleanup = ExitStack()

    def copy_into(self, workspace: Path, key: Hashable, prepare: Callable[[Path], None]) -> None:
        """`prepare` fills an empty workspace. It is called for the first copy of this key, and a failure is kept."""
        with self._lock:
            self._holder = self._holder or self._cleanup.enter_context(fresh_workspace(workspace.parent.parent)).parent
            folder = self._holder / uuid.uuid4().hex[: len(workspace.name)]  # Its path is as long as a workspace's.
            fixture = self._fixtures.setdefault(key, _Prepared(folder))
            self._users += 1
        try:
            fixture.copy_into(workspace, prepare)
        finally:
            with self._lock:
                self._users -= 1

    def discard(self) -> None:
        with self._lock:
            if not self._users:
                self._fixtures.clear()
                self._holder = None
                self._cleanup.close()


PREPARED = PreparedFixtures()
"""Shared by the harnesses of a command, so that a second model pays for no second setup."""


def _copy_plain_file(source: str, target: str) -> None:
    """A setup may leave a socket or a pipe behind."""
    if Path(source).is_file():
        shutil.copy2(source, target)


def _naming(folder: Path) -> list[str]:
    names = []
    for name, entry in walk(folder):
        if entry.is_symlink():
            content = os.fsencode(Path(entry.path).readlink())
        elif entry.is_file() and entry.stat().st_size <= _MOST_RELOCATED_BYTES:
            content = Path(entry.path).read_bytes()
        else:
            continue
        if os.fsencode(folder) in content:
            names.append(name)
    return names


def _relocate(place: Path, old: Path, new: Path) -> None:
    """All workspaces' paths have the same length, so this keeps a binary file whole too."""
    if place.is_symlink():
        target = str(place.readlink()).replace(str(old), str(new))
        place.unlink()
        place.symlink_to(target)
        return
    content = place.read_bytes().replace(os.fsencode(old), os.fsencode(new))
    mode = place.stat().st_mode
    place.unlink()
    place.write_bytes(content)
    place.chmod(mode)
