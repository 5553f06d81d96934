"""Shell commands on a model's work. In the sandbox they see the system, the toolchains on PATH and their workspace."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from superqode_opt.core.errors import InputError, RolloutError
from superqode_opt.core.policy import Policy
from superqode_opt.core.text import one_line
from superqode_opt.sandbox.process import ProcessResult, require_posix, run_process
from superqode_opt.sandbox.workspace import fresh_workspace

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc may hold credentials.
_SETTINGS = "alternatives ld.so.cache passwd group hosts localtime ssl/openssl.cnf java* python3*"
_NETWORK_SETTINGS = "resolv.conf nsswitch.conf ssl/certs ssl/cert.pem pki/tls/certs pki/ca-trust ca-certificates"
_TOOLCHAIN_PARTS = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")

MAX_COMMAND_BYTES = 100_000
_KEPT_OUTPUT_BYTES = 100_000
_PASSED_ON = ("PATH", "LANG", "LC_ALL", "TZ", "VIRTUAL_ENV")
GIT_IDENTITY = {
    "GIT_AUTHOR_NAME": "Developer",
    "GIT_AUTHOR_EMAIL": "developer@example.com",
    "GIT_COMMITTER_NAME": "Developer",
    "GIT_COMMITTER_EMAIL": "developer@example.com",
}
"""git makes no commit without one, and the user's own stays out of sight."""
OR_NONE = "or give --sandbox none to run a model's commands unconfined."
OR_AGENT_ALONE = "or give --sandbox agent to run the checks unconfined and keep any sandbox that the agent has."
# The command gets a shell of its own, since process 1 ignores signals. All that is left on stderr is the sandbox's.
_LAUNCH = 'exec 2>&1; "$0" -c "$1"; exit $?'


@dataclass(frozen=True, slots=True)
class Shell:
    workspace: Path
    policy: Policy
    private: tuple[Path, ...] = ()
    """Besides the home folder, what a sandboxed command must never see."""

    def for_checks(self) -> "Shell":
        return replace(self, policy=self.policy.for_checks())

    def run(self, command: str, timeout: float) -> ProcessResult:
        """`stdout` holds both streams, with the workspace's path as `.`. Raises RolloutError if it cannot start."""
        args = ["/bin/sh", "-c", _LAUNCH, _bash(), command]
        env = self._variables()
        try:
            result = run_process(
                [*self._sandbox(), *args], cwd=self.workspace, env=env, timeout=timeout, max_output=_KEPT_OUTPUT_BYTES
            )
        except OSError as error:
            raise RolloutError(f"The shell did not start ({error.strerror}).") from None
        if result.code and result.stderr and not result.timed_out:
            raise RolloutError(f"The sandbox did not start ({one_line(result.stderr, 200)}). Repair it, {OR_NONE}")
        return replace(result, stdout=result.stdout.replace(str(self.workspace), "."))

    def write_launcher(self, folder: Path) -> Path:
        """A program that stands in for bash, and confines it. It is for an agent that has no sandbox of its own."""
        variables = [f"{name}={value}" for name, value in self._variables().items()]
        confined = shlex.join(["/usr/bin/env", "-i", *variables, *self._sandbox()])
        launcher = folder / "bash"
        launcher.write_text(f'#!/bin/sh\nexec {confined} {_bash()} "$@"\n', encoding="utf-8")
        launcher.chmod(0o700)
        return launcher

    def _variables(self) -> dict[str, str]:
        variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        scratch = "/tmp" if self.policy.sandboxed else str(self.workspace.parent)
        # Python would take a cached module for a file that was edited within the same second.
        return variables | GIT_IDENTITY | {"HOME": scratch, "TMPDIR": scratch, "PYTHONDONTWRITEBYTECODE": "1"}

    def _sandbox(self) -> list[str]:
        if not self.policy.sandboxed:
            return []
        if not (program := shutil.which("bwrap")):
            raise RolloutError(f"There is no sandbox. Install bubblewrap (Linux: apt install bubblewrap), {OR_NONE}")
        writable = self.policy.allow_write
        network = self.policy.allow_network
        return [program, *sandbox_arguments(self.workspace, self.private, writable=writable, network=network)]


def _bash() -> str:
    return shutil.which("bash", path=os.defpath) or "/bin/sh"


def sandbox_problem(policy: Policy, parent: Path, *, advice: str = OR_NONE) -> str | None:
    """Why commands cannot run under this policy. It tries one: containers often forbid what bubblewrap needs."""
    try:
        require_posix()
        if policy.sandboxed:
            with fresh_workspace(parent) as workspace:
                Shell(workspace, policy).run("true", timeout=30)
    except (InputError, RolloutError) as error:
        return str(error).replace(OR_NONE, advice)
    return None


def sandbox_arguments(
    workspace: Path, private: Sequence[Path], *, writable: bool, network: bool, also: Sequence[Path] = ()
) -> list[str]:
    """For `bwrap`. The `private` paths stay out of sight even where they lie in a folder that is shown.

    `also` is what a program of ours needs to read.
    """
    return [
        # As process 1, the command takes all its children with it before bwrap returns.
        *("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"),
        *(["--share-net"] if network else []),
        *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"),
        *_view(os.environ.get("PATH", os.defpath), Path.home(), tuple(private), network),
        *(word for path in also if path.exists() for word in _shown(path)),
        *("--bind" if writable else "--ro-bind", str(workspace), str(workspace)),
        *("--remount-ro", "/"),
    ]


@lru_cache(maxsize=64)
def _view(search_path: str, home: Path, private: tuple[Path, ...], network: bool) -> tuple[str, ...]:
    """It is worked out once for each PATH and home folder."""
    words: list[str] = []
    system = [path for path in map(Path, _SYSTEM) if path.exists()]
    for path in system:
        words += ["--symlink", str(path.readlink()), str(path)] if path.is_symlink() else _shown(path)
    for pattern in f"{_SETTINGS} {_NETWORK_SETTINGS if network else ''}".split():
        words += [word for path in Path("/etc").glob(pattern) if path.exists() for word in _shown(path)]
    # A project may lie in a system folder, such as /usr/src/app.
    hidden = (path.resolve() for path in (home, *private) if path.exists())
    masked = [path for path in hidden if any(folder in path.parents for folder in system)]
    for path in sorted(masked, reverse=True):
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    for path in toolchains(private):
        if not any(map(path.is_relative_to, system)) or any(map(path.is_relative_to, masked)):
            words += _shown(path)
    return tuple(words)


def _shown(path: Path) -> list[str]:
    return ["--ro-bind", str(path), str(path)]


def toolchains(private: Sequence[Path]) -> list[Path]:
    """The programs and libraries of the installations on PATH, such as a virtual environment or a Node."""
    home = Path.home().resolve()
    secrets = [home, *(path.resolve() for path in private)]
    folders = [Path(folder) for folder in os.get_exec_path() if folder.startswith("/")]
    found = []
    for folder in (*folders, *(base for each in folders for base in _base_python(each))):
        if folder.name == "bin" and folder.parent != home and os.access(folder.parent / "lib", os.X_OK):
            found += [folder.parent / part for part in _TOOLCHAIN_PARTS if (folder.parent / part).exists()]
    return [path for path in dict.fromkeys(found) if not any(each.is_relative_to(path.resolve()) for each in secrets)]


def _base_python(folder: Path) -> Iterator[Path]:
    """The `bin` folder that a virtual environment was made from."""
    with suppress(OSError):
        settings = (folder.parent / "pyvenv.cfg").read_text(errors="replace")
        yield from map(Path, re.findall(r"^home *= *(/.+)$", settings, re.MULTILINE))
        yield (folder / "python").resolve().parent
