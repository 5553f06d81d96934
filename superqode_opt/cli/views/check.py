"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, show
from superqode_opt.views.check import changes_view, checks_view


def show_changes(result: Any, as_json: bool) -> None:
    show(changes_view(result), as_json=as_json)
    if as_json:
        print_json(result)


def show_checks(reports: Any, as_json: bool) -> None:
    show(checks_view(reports), as_json=as_json)
    if as_json:
        errors = [f"{report.candidate_name}: {error}" for report in reports for error in report.errors]
        print_json({"ok": not errors, "errors": errors, "checks": reports} if reports[1:] else reports[0])
