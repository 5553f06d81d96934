"""The seams at which other packages plug in, through the entry-point group `superqode_opt.SEAM`.

Our own extras use the same seams, so the core imports none of them.
"""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from superqode_opt.core.errors import InputError

Seam = Literal["engines", "backends", "checks", "formats", "executors"]

_OUR_EXTRAS: dict[Seam, dict[str, str]] = {
    "backends": {"embedded": "superqode_opt.extras.embedded.backend:EmbeddedBackend"},
    "formats": {"other tools": "superqode_opt.extras.importers:read_foreign"},
    "executors": {"dask": "superqode_opt.extras.dask.executor:dask_executor"},
}
"""They are listed here, and not in the package's metadata, so that using one needs no scan of what is installed."""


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
