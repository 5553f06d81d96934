"""The jobs that only print a text for another program to read."""

import click
from click.shell_completion import shell_complete

from superqode_opt.cli.groups import COMPLETION_VARIABLE, root
from superqode_opt.core.text import PROGRAM
from superqode_opt.jobs.options import CompletionOptions, NoOptions


def print_completion(options: CompletionOptions) -> None:
    shell_complete(root, {}, PROGRAM, COMPLETION_VARIABLE, f"{options.shell}_source")


def print_schema(options: NoOptions) -> None:
    from superqode_opt.jobs.starting.init import schema_text

    click.echo(schema_text(), nl=False)
