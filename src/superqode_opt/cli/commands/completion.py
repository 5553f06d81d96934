"""`completion`, and the answers that its scripts ask for."""

import os

import click

from superqode_opt.cli import groups
from superqode_opt.core.command_line import PROGRAM

_VARIABLE = "_SUPERQODE_OPT_COMPLETE"
"""click derives this name from the program's. A shell sets it to ask for completions."""

if _VARIABLE in os.environ:
    from superqode_opt.cli.shell_names import offer_names

    offer_names()


@groups.root.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that turns on tab completion.

    \b
    bash 4.4 or later, in ~/.bashrc:      eval "$(superqode-opt completion bash)"
    zsh, in ~/.zshrc after compinit:      eval "$(superqode-opt completion zsh)"
    fish, in ~/.config/fish/config.fish:  superqode-opt completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(groups.root, {}, PROGRAM, _VARIABLE, f"{shell}_source")
