"""The seams at which other packages plug in, through the entry-point group `superqode_opt.SEAM`.

Our own extras use the same seams, so the core imports none of them. Some need packages that are optional.
"""

import shlex
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points, requires
from importlib.util import find_spec
from typing import Any, Literal

from superqode_opt.core.errors import InputError

Seam = Literal["engines", "backends", "checks", "formats", "executors"]

_OUR_EXTRAS: dict[Seam, dict[str, str]] = {
    "backends": {"embedded": "superqode_opt.extras.embedded.backend:EmbeddedBackend"},
    "formats": {"other tools": "superqode_opt.extras.importers:read_foreign"},
    "executors": {"dask": "superqode_opt.extras.dask.executor:dask_executor"},
}
"""They are listed here, and not in the package's metadata, so that using one needs no scan of what is installed."""

Extra = Literal["azure", "bedrock", "dask", "embedded", "mcp", "metaharness", "vertex"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "azure": ("azure", "azure.identity"),
    "bedrock": ("boto3",),
    "dask": ("distributed",),
    "embedded": ("torch", "transformers"),
    "mcp": ("mcp",),
    "metaharness": ("metaharness",),
    "vertex": ("google", "google.auth", "requests"),
}


def plugin_names(seam: Seam) -> list[str]:
    return sorted({*_OUR_EXTRAS.get(seam, ()), *_installed_names(seam, *sys.path)})


@cache
def _installed_names(seam: Seam, *_search_path: str) -> set[str]:
    """Each look reads every installed package's metadata, and a library has a task file for each skill."""
    return entry_points(group=f"superqode_opt.{seam}").names


def load_plugin(seam: Seam, name: str) -> Any:
    """What the entry point of that name refers to, or None where there is none."""
    if ours := _OUR_EXTRAS.get(seam, {}).get(name):
        return EntryPoint(name, ours, seam).load()
    for entry in entry_points(group=f"superqode_opt.{seam}", name=name):
        try:
            return entry.load()
        except Exception as error:
            raise InputError(f"The plug-in {name} ({entry.value}) failed to load: {error}") from error
    return None


def has_extra(extra: Extra) -> bool:
    return all(map(find_spec, _MODULES[extra]))


def require_extra(extra: Extra, needed_by: str) -> None:
    if not has_extra(extra):
        raise InputError(f"{needed_by} needs the `{extra}` extra. Install it:\n  {install_command(extra)}")


def install_command(extra: Extra) -> str:
    """It names the extra's own packages and this Python, so it is right for a wheel, a git URL and a checkout."""
    requirements = (line.partition(";") for line in requires("superqode-opt") or ())
    packages = [package.strip() for package, _, marker in requirements if f"'{extra}'" in marker]
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *packages])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])  # uv's environments have no pip.
