"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, show
from superqode_opt.jobs.starting.views import audit_view


def show_audit(result: Any, as_json: bool) -> None:
    show(audit_view(result), as_json=as_json)
    if as_json:
        print_json(result)
