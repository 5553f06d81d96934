"""Engines, backends and checks that other packages provide."""

import sys
from functools import cache
from importlib.metadata import entry_points
from typing import Any, Literal

from superqode_opt.core.errors import InputError

Seam = Literal["engines", "backends", "checks"]


def plugin_names(seam: Seam) -> list[str]:
    return sorted(_names(seam, *sys.path))


@cache
def _names(seam: Seam, *_search_path: str) -> set[str]:
    """Each look reads every installed package's metadata, and a library has a task file for each skill."""
    return entry_points(group=f"superqode_opt.{seam}").names


def load_plugin(seam: Seam, name: str) -> Any:
    """What the entry point of that name refers to, or None where there is none."""
    for entry in entry_points(group=f"superqode_opt.{seam}", name=name):
        try:
            return entry.load()
        except Exception as error:
            raise InputError(f"The plug-in {name} ({entry.value}) failed to load: {error}") from error
    return None
