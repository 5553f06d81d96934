"""What a sandboxed command sees: the system's programs, the toolchains on PATH, and its workspace."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# The rest of /etc may hold credentials.
_SETTINGS = "alternatives ld.so.cache passwd group hosts localtime ssl/openssl.cnf java* python3*"
_NETWORK_SETTINGS = "resolv.conf nsswitch.conf ssl/certs ssl/cert.pem pki/tls/certs pki/ca-trust ca-certificates"
_TOOLCHAIN_PARTS = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")


def arguments(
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
        *_view(os.environ.get("PATH", os.defpath), (Path.home(), *private), network),
        *(word for path in also if path.exists() for word in _shown(path)),
        *("--bind" if writable else "--ro-bind", str(workspace), str(workspace)),
        *("--remount-ro", "/"),
    ]


@lru_cache(maxsize=64)
def _view(search_path: str, private: tuple[Path, ...], network: bool) -> tuple[str, ...]:
    private = tuple(path.resolve() for path in private)
    words: list[str] = []
    system = [path for path in map(Path, _SYSTEM) if path.exists()]
    for path in system:
        words += ["--symlink", str(path.readlink()), str(path)] if path.is_symlink() else _shown(path)
    for pattern in f"{_SETTINGS} {_NETWORK_SETTINGS if network else ''}".split():
        words += [word for path in Path("/etc").glob(pattern) if path.exists() for word in _shown(path)]
    # A project may lie in a system folder, such as /usr/src/app.
    masked = [path for path in private if path.exists() and any(folder in path.parents for folder in system)]
    for path in sorted(masked, reverse=True):
        words += ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    for path in dict.fromkeys(_toolchains(search_path, private[0])):
        in_sight = any(map(path.is_relative_to, system)) and not any(map(path.is_relative_to, masked))
        if not in_sight and not any(secret.is_relative_to(path.resolve()) for secret in private):
            words += _shown(path)
    return tuple(words)


def _shown(path: Path) -> list[str]:
    return ["--ro-bind", str(path), str(path)]


def _toolchains(search_path: str, home: Path) -> Iterator[Path]:
    """Installations on PATH, such as a virtual environment or a Node: their programs and libraries only."""
    folders = [Path(folder) for folder in search_path.split(os.pathsep) if folder.startswith("/")]
    for folder in (*folders, *(base for each in folders for base in _base_python(each))):
        if folder.name == "bin" and folder.parent != home and os.access(folder.parent / "lib", os.X_OK):
            yield from (path for part in _TOOLCHAIN_PARTS if (path := folder.parent / part).exists())


def _base_python(folder: Path) -> Iterator[Path]:
    """The `bin` folder that a virtual environment was made from."""
    with suppress(OSError):
        settings = (folder.parent / "pyvenv.cfg").read_text(errors="replace")
        yield from map(Path, re.findall(r"^home *= *(/.+)$", settings, re.MULTILINE))
        yield (folder / "python").resolve().parent
