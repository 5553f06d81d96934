"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, show
from superqode_opt.views.collisions import triggers_view


def show_triggers(result: Any, as_json: bool) -> None:
    show(triggers_view(result), as_json=as_json)
    if as_json:
        print_json(result)
