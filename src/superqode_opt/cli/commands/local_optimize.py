"""`local optimize`."""

from typing import Any, Literal

from superqode_opt.cli import flags, groups

_Role = Literal["planner", "implementer", "reviewer", "utility"]


@groups.root.group()
def local() -> None:
    """Choose among the models of a local server."""


@local.command()
@flags.together(
    flags.option("--endpoint", metavar="URL", default="the usual local ports", help="An OpenAI-compatible server."),
    flags.option("--model", metavar="NAME", multiple=True, default="all", help="A model to measure. Repeatable."),
    flags.option("--role", type=flags.one_of(_Role), multiple=True, default="all", help="A role. Repeatable."),
    flags.option("--tasks", type=flags.FILE, default="built-in probes", help="Your own tasks, tagged by role."),
    flags.option("--max-tokens", type=flags.POSITIVE, default=1024, help="The limit of one reply."),
    flags.option("--timeout", type=flags.AMOUNT, metavar="SECONDS", default=120, help="For one model call."),
    flags.option("--api-key", metavar="KEY", help="The server's key. It is never written to a file."),
    flags.option("--generate", type=flags.FILE, help="Write a new harness that gives each role its best model."),
    flags.option("--name", metavar="NAME", default="the file's", help="The generated harness's name."),
    flags.as_json,
)
def optimize(as_json: bool, **given: Any) -> int:
    """Rank a server's models for each role, by score and then speed.

    A model that cannot chat is skipped. Exits 1 if a role is left with no model.
    """
    from superqode_opt.cli.views.local import show_local
    from superqode_opt.cli.watching import watching
    from superqode_opt.integrations.local.measure import LocalOptions, optimize_local

    with watching(as_json) as monitor:
        report = optimize_local(LocalOptions(**flags.given(given)), monitor)
    show_local(report, as_json)
    return 1 if report.errors else 0
