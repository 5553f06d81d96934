"""Asking before a live file is written, and saying what was done."""

import sys
from pathlib import Path

import click

from superqode_opt.cli.output import print_diff, print_json, prose, say, show
from superqode_opt.core.errors import InputError
from superqode_opt.core.text import printable
from superqode_opt.jobs.adopt import Confirm
from superqode_opt.jobs.views import adoption_view
from superqode_opt.runs.adoption import Adoption


def confirmer(yes: bool, as_json: bool) -> Confirm:
    def confirm(diff: str, question: str) -> bool:
        print_diff(diff, err=as_json)
        if yes:
            return True
        if not sys.stdin.isatty():
            raise InputError("There is no terminal to ask on, so nothing changed. Add --yes to go ahead.")
        say(err=True)
        *context, asked = question.split("\n")
        for line in context:
            prose(line, err=True)
        return click.confirm(printable(asked), err=True)

    return confirm


def show_adoption(
    adoption: Adoption, root: Path, as_json: bool, *, gate: str = "", edits: tuple[int, ...] = ()
) -> None:
    if gate:
        prose(gate, colour="green", err=as_json)
    if as_json:
        facts = {key: getattr(adoption, key) for key in ("name", "path", "run", "state")}
        print_json({"ok": True, **facts, "edits": edits or adoption.edits or None})
    else:
        show(adoption_view(adoption, root))
