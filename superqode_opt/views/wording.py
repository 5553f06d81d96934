"""The sentences that every view of a result shares."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from superqode_opt.core.text import dollars, duration, format_score, listing, plural, trim
from superqode_opt.gate.statistics import tasks_to_show
from superqode_opt.gate.trial import Verdict
from superqode_opt.runs.results import Interval, Totals
from superqode_opt.runs.rows import TaskChange, TaskRow
from superqode_opt.views import sizes
from superqode_opt.views.spending import cut_off, tokens_and_cost

if TYPE_CHECKING:
    from superqode_opt.gate.comparison import Preferred
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.search.ledger import LedgerEntry
    from superqode_opt.views.documents import CheckReport, EvalReport, VariantResult

_DIFF_LINES = 300
_DIFF_LINE_CHARACTERS = 1000

CHANGES: dict[TaskChange, str] = {
    "broken": "broken",
    "error": "not measured",
    "unsettled": "unsettled",
    "flaky": "flaky",
    "fragile": "fragile",
    "lower": "lower",
    "higher": "higher",
    "same": "same",
    "fixed": "fixed",
    "more_checks": "more checks pass",
    "example": "worked example",
    "still_failing": "still failing",
    "still_passing": "still passing",
}
"""What most concerns a reviewer comes first."""


def by_concern(rows: Sequence[TaskRow]) -> list[TaskRow]:
    order = list(CHANGES)
    return sorted(rows, key=lambda row: (order.index(row.change), row.split != "held-out"))


def turned_down(candidates: Sequence["LedgerEntry"]) -> list["LedgerEntry"]:
    """Those that the gate blocked come first, then those that broke a task."""
    found = (entry for entry in candidates if entry.fate in ("dropped", "rejected", "blocked"))
    return sorted(found, key=lambda entry: (entry.fate != "blocked", not entry.broke))


def percent(share: float) -> str:
    return format_score(share)


def score(run: "RunRecord", value: float | None) -> str:
    return format_score(value, run.scale)


def diff_excerpt(run: "RunRecord") -> str:
    """The diff. That of a whole rewrite has no bounds, so it is cut."""
    if run.scale == "share":
        return run.diff
    lines = run.diff.removesuffix("\n").split("\n") if run.diff else []
    shown = [trim(line, _DIFF_LINE_CHARACTERS) for line in lines[:_DIFF_LINES]]
    if len(lines) > len(shown):
        shown.append(f" ... and {plural(len(lines) - len(shown), 'more line')}, in report.json")
    return "".join(f"{line}\n" for line in shown)


def interval(bounds: Interval) -> str:
    return f"{bounds[0]:.0%} to {bounds[1]:.0%}"


def points(share: float) -> str:
    return f"{round(100 * share):+d}"


def gain(totals: Totals) -> str:
    low, high = totals.gain_interval
    return f"{points(totals.best_score - totals.baseline_score)} points ({points(low)} to {points(high)})"


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def preference(found: "Preferred") -> str:
    compared = plural(found.wins + found.losses + found.ties, "blind comparison")
    return f"In {compared}, the judge preferred the new version in {found.wins:,} and the old one in {found.losses:,}."


def checks(totals: Totals) -> str:
    """Empty where no task has several."""
    if totals.baseline_checks is None or totals.best_checks is None:
        return ""
    return f"{percent(totals.baseline_checks)} to {percent(totals.best_checks)}"


def _went(totals: Totals) -> str:
    tasks = f"went from {percent(totals.baseline_score)} to {percent(totals.best_score)} passed"
    return f"{tasks}, and their checks from {checks(totals)}" if checks(totals) else tasks


def named(totals: Sequence[Totals], task_ids: Sequence[str], limit: int = 8) -> str:
    """The tasks, grouped by the checks that they lost."""
    lost = {task_id: checks for each in totals for task_id, checks in each.lost_checks.items()}
    groups: dict[tuple[str, ...], list[str]] = {}
    for task_id in task_ids:
        groups.setdefault(lost.get(task_id, ()), []).append(task_id)
    texts = [
        listing(ids, limit) + (f" (lost {listing(checks, 4)})" if checks else "") for checks, ids in groups.items()
    ]
    return "; ".join(texts[:limit]) + ("; and more" if len(texts) > limit else "")


def more_tasks_needed(held_out: Totals | None) -> int | None:
    """About how many more held-out tasks would settle a gain, if they behaved as these did."""
    if held_out is None:
        return None
    net = held_out.best_score - held_out.baseline_score or (held_out.best_checks or 0) - (held_out.baseline_checks or 0)
    gained = max(net, len(held_out.fixed) / held_out.tasks)
    needed = tasks_to_show(gained, gained - net)
    return None if needed is None else max(1, needed - held_out.tasks)


def summary(
    verdict: Verdict,
    held_in: Totals | None,
    held_out: Totals | None,
    stop_reason: str = "",
    candidates: Sequence["LedgerEntry"] = (),
) -> str:
    """The verdict in one sentence."""
    splits = [totals for totals in (held_in, held_out) if totals]
    broken = [task_id for totals in splits for task_id in totals.broken]
    broke = f"broke {listing(broken)}" if broken else "broke none"
    if verdict == "unchanged":
        if blocked := next((entry for entry in candidates if entry.fate == "blocked"), None):
            return (
                f"No candidate passed the gate, so the baseline stays: the best was blocked because {blocked.reason}."
            )
        return f"Nothing beat the baseline{f'; the search stopped because {stop_reason}' if stop_reason else ''}."
    if verdict == "regressed":
        return f"The candidate {objection(splits)}.{_more_reruns(splits)}"
    if verdict == "improved" and held_out:
        return f"Held-out tasks {_went(held_out)} ({p_value(held_out.p_value)}), and the edit {broke}."
    known = "It"
    if held_in:
        known = f"Fixed {len(held_in.fixed):,} of {plural(held_in.baseline_failures, 'failing held-in task')}"
        known += f" (all held-in checks went from {checks(held_in)})" if checks(held_in) else ""
    return f"{known}{',' if held_in else ''} {broke}; {_what_is_unproven(held_in, held_out)}."


def check_summary(verdict: Verdict, held_in: Totals | None, held_out: Totals | None, *, gain_held: bool) -> str:
    if verdict == "unchanged":
        return "The candidate broke nothing, and did no better than the baseline."
    if verdict == "inconclusive" and held_in and not (gain_held or held_out or held_in.broken or held_in.unsettled):
        return f"The candidate broke nothing. Its tasks {_went(held_in)}, but that is not shown to be more than chance."
    return summary(verdict, held_in, held_out)


def standing(run: "RunRecord") -> str:
    """What a person is told before an adoption."""
    return f"Advice: {run.advice}. {run.advice_reason}" if run.advice else run.summary


def standing_of_trade(run: "RunRecord") -> str:
    traded = run.traded()
    harm = objection([totals for totals in (traded.held_in, traded.held_out) if totals])
    return f"{standing(run)}\nThis change {harm}."


def given_and_not_staged(candidates: Sequence["LedgerEntry"]) -> str:
    """The summary of a run that had one candidate and no search."""
    if blocked := next((entry for entry in candidates if entry.fate == "blocked"), None):
        broke = f", and broke {listing(blocked.broke)}" if blocked.objection == "no_gain" else ""
        return f"The gate blocked the candidate, so the baseline stays: {blocked.reason}{broke}."
    return "The candidate broke nothing, but it did not beat the baseline, so there is nothing to adopt."


def why_it_stopped(run: "RunRecord") -> str:
    if not run.searched:
        return ""
    stopped = f"The search stopped because {run.stop_reason}."
    failing = sum(row.split == "held-in" and row.after.status == "failed" for row in run.tasks)
    if failing and run.edits:  # The search may have seen them pass.
        return f"{stopped} In the samples after it, the change still fails {plural(failing, 'held-in task')}."
    return stopped


def _more_reruns(splits: Sequence[Totals]) -> str:
    unsure = any(totals.unsettled for totals in splits) and not any(totals.broken for totals in splits)
    return " If you gave --max-rollouts, raise it or leave it out for more re-runs." if unsure else ""


def objection(splits: Sequence[Totals]) -> str:
    if broken := [task_id for totals in splits for task_id in totals.broken]:
        if any(totals.lost_checks for totals in splits):
            return f"broke checks in {plural(len(broken), 'task')}: {named(splits, broken)}"
        return f"broke {plural(len(broken), 'task')} that the baseline solves: {listing(broken)}"
    if unsettled := [task_id for totals in splits for task_id in totals.unsettled]:
        return f"failed {listing(unsettled)}, and no re-runs were left to tell a break from noise"
    return "is significantly worse in total, though no single task is confirmed broken"


def _what_is_unproven(held_in: Totals | None, held_out: Totals | None) -> str:
    if held_out is None:
        share = held_in.best_score - held_in.baseline_score if held_in else 0.0
        needed = tasks_to_show(share, 0.0)
        return "untested on unseen tasks" + (f", and about {needed} held-out tasks could settle it" if needed else "")
    if held_out.errors:
        return f"held-out tasks could not be measured ({listing(held_out.errors)}), so nothing is proved"
    if held_out.unsettled:
        return f"no re-runs were left to tell whether it broke {listing(held_out.unsettled)}"
    scores = f"held-out tasks went from {percent(held_out.baseline_score)} to {percent(held_out.best_score)}"
    scores += f" and their checks from {checks(held_out)}" if checks(held_out) else ""
    if needed := more_tasks_needed(held_out):
        return f"{scores}, which may be chance ({p_value(held_out.p_value)}); about {needed} more would settle it"
    return f"{scores}, which shows no gain; it takes new held-out tasks that the baseline fails to show one"


def beside_scores(run: "RunRecord") -> list[str]:
    """What else was measured, and how."""
    tokens = [sizes.tokens(run)] if run.tokens_before and run.edits else []
    return [*tokens, *(change.summary for change in run.triggering)]


def never_loaded() -> str:
    return (
        "WARNING: the agent never loaded the skill, in any rollout, so these results say nothing about its "
        "instructions. Mend its description (`--target description`), or start each prompt with /NAME."
    )


def model_graded(judge: str | None, task_ids: Sequence[str]) -> str:
    return f"Model-graded by {judge}: {plural(len(task_ids), 'task')}."


def unmeasured_note(variant: "VariantResult") -> str:
    if not (measured := variant.passed + variant.failed):
        return f"{variant.harness} has no score, since every task ended in an error."
    return (
        f"{variant.harness}'s score leaves out {plural(variant.errors, 'task')} in error, "
        f"and is over the other {measured:,}."
    )


def spend(run: "RunRecord") -> str:
    spent = run.spend
    usage = spent.tasks + spent.proposer + spent.judge
    phases = ", ".join(f"{phase} {count:,}" for phase, count in spent.rollouts.items() if count)
    parts = [f"{plural(run.total_rollouts, 'rollout')}{f' ({phases})' if phases else ''}"]
    if spent.cached_rollouts:
        parts.append(f"{spent.cached_rollouts:,} more reused from earlier runs")
    parts.append(plural(spent.proposer.calls, "proposer call"))
    if spent.judge.calls:
        parts.append(plural(spent.judge.calls, "judge call"))
    parts += [tokens_and_cost(usage, spent.cost), duration(spent.seconds)]
    return ", ".join(parts) + "." + cut_off(spent.cut_off)


def spend_in_short(run: "RunRecord") -> str:
    spent = run.spend
    line = f"{plural(run.total_rollouts, 'rollout')} in {duration(spent.seconds)}, {dollars(spent.cost)}"
    if spent.cached_rollouts:
        line += f"; {spent.cached_rollouts:,} more reused from earlier runs"
    return f"{line}.{cut_off(spent.cut_off)}"


def eval_spend(report: "EvalReport") -> str:
    paid = tokens_and_cost(report.usage, report.usage.cost)
    rollouts = plural(report.total_rollouts, "rollout")
    if report.reruns:
        rollouts += f" ({plural(report.reruns, 're-run')})"
    return f"{rollouts}, {paid}, {duration(report.duration_seconds)}.{cut_off(report.cut_off)}"


def check_spend(report: "CheckReport") -> str:
    paid = tokens_and_cost(report.usage, report.usage.cost)
    if report.usage.cost and report.plan and report.plan.expected_cost is None:
        paid += " for the models that have a known price"
    return f"{plural(report.total_rollouts, 'rollout')}, {paid}.{cut_off(report.cut_off)}"


def variant_standing(variant: "VariantResult", *, allowed: bool) -> str:
    if variant.regressed and variant.comparison:
        ending = " That is allowed." if allowed else _more_reruns([variant.comparison])
        return f"{variant.harness} regressed: it {objection([variant.comparison])}.{ending}"
    if variant.status == "error":
        return f"{variant.harness} cannot pass the gate: some tasks could not be measured."
    return f"{variant.harness} passes the gate."
