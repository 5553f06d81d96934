"""The optional extras, and how to install one that is missing."""

import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec
from typing import Literal

from superqode_opt.core.errors import InputError

Extra = Literal["dask", "embedded", "mcp", "metaharness"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "dask": ("distributed",),
    "embedded": ("torch", "transformers"),
    "mcp": ("mcp",),
    "metaharness": ("metaharness",),
}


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
