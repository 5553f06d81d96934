"""Prints a view, or its result as JSON."""

from typing import Any

from superqode_opt.cli.output import print_json, say, show
from superqode_opt.jobs.starting.views import added_view, draft_plan_view, drafted_view, init_view
from superqode_opt.views.blocks import Action


def show_init(result: Any, as_json: bool) -> None:
    show(init_view(result), as_json=as_json)
    if as_json:
        print_json(result)


def show_drafted(result: Any, as_json: bool) -> None:
    show(drafted_view(result), as_json=as_json)
    if as_json:
        print_json(result)


def show_next(lead: str, command: str) -> None:
    show([Action(lead.rstrip(":"), command)])


def show_tasks(result: Any) -> None:
    show(added_view(result))


def show_draft_plan(plan: Any, as_json: bool) -> None:
    show(draft_plan_view(plan), err=as_json)
    if as_json and not plan.options.live:
        calls = {"expected_calls": plan.expected_calls, "most_calls": plan.most_calls}
        shown = {"count": plan.options.count, "output": plan.output, "model": str(plan.model), **calls}
        print_json({"live": False, "status": "skipped", "plan": shown})


def show_drafting(count: int, plan: Any) -> None:
    say(f"drafting: {count} of {plan.options.count} so far", err=True)
