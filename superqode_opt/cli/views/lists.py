"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, show
from superqode_opt.jobs.views import runs_view, skills_view


def show_skills(result: Any, as_json: bool) -> None:
    show(skills_view(result), as_json=as_json)
    if as_json:
        print_json({"skills": result})


def show_runs(result: Any, as_json: bool) -> None:
    show(runs_view(result), as_json=as_json)
    if as_json:
        print_json({"runs": result})
