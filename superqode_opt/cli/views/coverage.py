"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, show
from superqode_opt.views.coverage import coverage_view


def show_coverage(result: Any, as_json: bool) -> None:
    show(coverage_view(result), as_json=as_json)
    if as_json:
        print_json(result)
