"""What `init` and `tasks draft` print."""

from typing import TYPE_CHECKING

from superqode_opt.cli.output import NOTHING_RAN, print_json, print_rows, prose, say, warn
from superqode_opt.core.text import dollars, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.views.spending import tokens_and_cost

if TYPE_CHECKING:
    from superqode_opt.extras.logs.job import ImportReport
    from superqode_opt.jobs.starting.draft import Drafted
    from superqode_opt.jobs.starting.draft_plan import DraftPlan
    from superqode_opt.jobs.starting.init import Initialized

_LISTED_DROPS = 15


def show_next(lead: str, command: str) -> None:
    say()
    prose(lead)
    say(f"  {command}", bold=True)


def spent(work: str, usage: Usage) -> str:
    return f"Spent: {work}, {tokens_and_cost(usage, usage.cost)}."


def show_init(result: "Initialized", as_json: bool) -> None:
    for path in () if as_json else (*result.written, *result.kept):
        say(f"Wrote {path}" if path in result.written else f"Kept {path}, which was there already")
    for warning in result.warnings:
        warn(warning)
    if as_json:
        print_json(result)
    else:
        show_next(f"Next, write tasks in {result.tasks}, or have the model draft 30:", result.next_command)
        prose("If the skill gets something wrong today, add --focus 'what a good answer looks like'.")
        if result.evals_command:
            show_next("The skill has evals of its own, which work as tasks too. To audit them:", result.evals_command)


def show_draft_plan(plan: "DraftPlan", as_json: bool) -> None:
    options = plan.options
    what = f"{options.count} trigger queries" if options.triggers else plural(options.count, "task")
    say(f"Plan for drafting {what} for skill {plan.skill.name}", bold=True, err=as_json)
    cap = "" if options.max_cost is None else f", for at most {dollars(options.max_cost)}"
    rows: dict[str, object] = {"using": plan.spec_path} if plan.spec_path and not options.harness else {}
    rows |= {
        "output": f"{plan.output} ({'added to' if plan.output.exists() else 'new'})",
        "model": plan.model,
        "calls": f"about {plan.expected_calls}, at most {plan.most_calls}{cap}",
    }
    print_rows(rows.items(), err=as_json)
    for warning in plan.warnings:
        warn(warning)
    if not options.live:
        say(NOTHING_RAN, err=as_json)
    if as_json and not options.live:
        calls = {"expected_calls": plan.expected_calls, "most_calls": plan.most_calls}
        shown = {"count": options.count, "output": plan.output, "model": str(plan.model), **calls}
        print_json({"live": False, "status": "skipped", "plan": shown})


def show_drafting(count: int, plan: "DraftPlan") -> None:
    say(f"drafting: {count} of {plan.options.count} so far", err=True)


def show_drafted(result: "Drafted", as_json: bool) -> None:
    if as_json:
        print_json(result)
    else:
        show_tasks(result)
        if 0 < len(result.added) < result.asked:
            warn(f"That is {result.asked - len(result.added)} short. Run the command again to add more.")
    for error in result.errors:
        say(f"Error: {error}", err=True)
    if result.next_command and not as_json:
        lead = "A model wrote these tasks, and the skill will be bent to fit them. Read them, then audit them:"
        show_next(lead, result.next_command)


def show_tasks(result: "Drafted | ImportReport") -> None:
    if result.dropped:
        say(f"\nDropped {plural(len(result.dropped), 'draft')}:", bold=True)
        lines = dict.fromkeys(
            (each.kind, f'"{one_line(each.prompt, 50)}": {each.reason}' if each.prompt else each.reason)
            for each in result.dropped
        )
        for kind, text in list(lines)[:_LISTED_DROPS]:
            prose(text, indent=f"  {kind:<10}")
        if len(lines) > _LISTED_DROPS:
            say(f"  ... and {len(lines) - _LISTED_DROPS} more. --json lists them all.")
    added, held_out = len(result.added), result.held_out
    say()
    if added:
        say(f"Added {plural(added, 'task')} to {result.output}: {added - held_out} held-in, {held_out} held-out.")
    say(spent(plural(result.usage.calls, "call"), result.usage))
