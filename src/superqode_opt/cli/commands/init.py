"""`init`."""

from typing import Any, Literal

import click

from superqode_opt.cli import flags, groups


@groups.root.command()
@click.argument("skill")
@flags.together(
    flags.option("--model", metavar="MODEL", help="provider/model, such as openai/gpt-5-mini or ollama/qwen3.5:9b."),
    flags.option("--provider", metavar="NAME", help="The provider of a bare --model."),
    flags.option("--base-url", metavar="URL", help="The model's server, if it is not the provider's usual one."),
    flags.option(
        "--runtime",
        type=flags.one_of(Literal["builtin", "claude", "codex", "opencode", "pi"]),
        help="An agent CLI to run the skill in. It needs no key of its own.",
    ),
    flags.root,
    flags.as_json,
)
def init(as_json: bool, **given: Any) -> None:
    """Start here: write a harness and a starter task file for SKILL.

    SKILL is a name or a path. No model is called, and no file is overwritten.
    """
    from superqode_opt.cli.views.starting import show_init
    from superqode_opt.commands.starting.init import InitOptions, init

    show_init(init(InitOptions(**flags.given(given))), as_json)
