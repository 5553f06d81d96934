"""Prints a view, or its result as JSON."""

from typing import Any

import click

from superqode_opt.cli.output import print_json, show
from superqode_opt.jobs.review import review_view
from superqode_opt.runs.store import record_json
from superqode_opt.views.tasks import tasks_view


def show_tasks(result: Any, as_json: bool) -> None:
    show(tasks_view(result), as_json=as_json)
    if as_json:
        print_json({"tasks": result})


def show_review(review: Any, as_json: bool) -> None:
    show(review_view(review), as_json=as_json)
    if as_json:
        click.echo(record_json(review.record).encode())
