"""`local`."""

from superqode_opt.cli import groups
from superqode_opt.cli.watching import watched
from superqode_opt.extras.local.options import LocalOptions

local = groups.group("local", "Choose among the models of a local server.")


@local.command()
def optimize(options: LocalOptions, as_json: bool) -> int:
    """Rank a server's models for each role, by score and then speed.

    A model that cannot chat is skipped. Exits 1 if a role is left with no model.
    """
    from superqode_opt.extras.local.measure import optimize_local
    from superqode_opt.extras.local.view import show_local

    report = watched(optimize_local, options, as_json)
    show_local(report, as_json)
    return 1 if report.errors else 0
