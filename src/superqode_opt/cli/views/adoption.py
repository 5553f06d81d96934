"""Asking before a live file is written, and saying what was done."""

import shlex
import sys
from pathlib import Path

import click

from superqode_opt.cli.output import print_diff, print_json, prose, say
from superqode_opt.core.errors import InputError
from superqode_opt.staging.adoption import Adoption
from superqode_opt.staging.run_folder import shown_path
from superqode_opt.workflows.adopt import Confirm


def confirmer(yes: bool, as_json: bool) -> Confirm:
    def confirm(diff: str, question: str) -> bool:
        print_diff(diff, err=as_json)
        if yes:
            return True
        if not sys.stdin.isatty():
            raise InputError("There is no terminal to ask on, so nothing changed. Add --yes to go ahead.")
        say(err=True)
        for line in question.split("\n"):
            prose(line, err=True)
        return click.confirm("Go ahead?", err=True)

    return confirm


def show_adoption(adoption: Adoption, root: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(
            {"ok": True, "name": adoption.name, "path": adoption.path, "run": adoption.run, "state": adoption.state}
        )
    elif adoption.rolled_back:
        say(f"Rolled {shown_path(adoption.path)} back to what it was before {adoption.run}.")
    else:
        undo = ["superqode-opt", "skills", "rollback", adoption.name, *(["--root", str(root)] if root else [])]
        say(f"Adopted {adoption.run} into {shown_path(adoption.path)}. To undo that:")
        say(f"  {shlex.join(undo)}", bold=True)
