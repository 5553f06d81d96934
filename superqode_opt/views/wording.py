"""The sentences that several views share. A commit hook imports this, so it loads nothing heavy."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import TYPE_CHECKING

from superqode_opt.core.text import dollars, duration, listing, one_line, plural
from superqode_opt.core.usage import Usage
from superqode_opt.gate.statistics import tasks_to_show
from superqode_opt.skill.skill import SKILL_FILE
from superqode_opt.views.blocks import Text

if TYPE_CHECKING:
    from superqode_opt.core.progress import Plan
    from superqode_opt.gate.comparison import Comparison
    from superqode_opt.gate.trial import Verdict
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.runs.results import Interval, Totals
    from superqode_opt.search.ledger import LedgerEntry
    from superqode_opt.skill.links import TokenCount
    from superqode_opt.skill.passages import Passage
    from superqode_opt.views.check import CheckReport

NEVER_LOADED = (
    "WARNING: the agent never loaded the skill, in any rollout, so these results say nothing about its "
    "instructions. Mend its description (`--target description`), or start each prompt with /NAME."
)


def points(share: float) -> str:
    return f"{round(100 * share):+d}"


def interval(bounds: "Interval") -> str:
    return f"{bounds[0]:.0%} to {bounds[1]:.0%}"


def interval_in_points(bounds: "Interval") -> str:
    return f"{points(bounds[0])} to {points(bounds[1])}"


def gain(totals: "Totals") -> str:
    return f"{points(totals.best_score - totals.baseline_score)} points ({interval_in_points(totals.gain_interval)})"


def checks(totals: "Totals") -> str:
    """The share of single checks that passed, before and after. It is empty where no task has several."""
    if totals.baseline_checks is None or totals.best_checks is None:
        return ""
    return f"{totals.baseline_checks:.0%} to {totals.best_checks:.0%}"


def summary(
    verdict: "Verdict",
    held_in: "Totals | None",
    held_out: "Totals | None",
    stop_reason: str = "",
    candidates: Sequence["LedgerEntry"] = (),
) -> str:
    """The verdict with the figures behind it, for a script or a log. A person is shown the advice."""
    if verdict == "unchanged":
        return _why_unchanged(stop_reason, candidates)
    splits = list(filter(None, (held_in, held_out)))
    if verdict == "regressed":
        return f"The candidate {objection(splits)}."

    broken = [task_id for totals in splits for task_id in totals.broken]
    sentences = [f"The candidate broke {listing(broken) or 'nothing'}."]
    if held_in:
        sentences.append(f"Held-in tasks {_went(held_in)}.")
    if held_out is None:
        sentences.append("It is untested on new tasks.")
    else:
        p_value = "p < 0.001" if held_out.p_value < 0.001 else f"p = {held_out.p_value:.3f}"
        sentences.append(f"Held-out tasks {_went(held_out)} ({p_value}).")
    if errors := [task_id for totals in splits for task_id in totals.errors]:
        sentences.append(f"Some could not be measured ({listing(errors)}), so nothing is proved.")
    elif verdict != "improved" and (needed := more_tasks_needed(held_out)):
        sentences.append(f"That may be chance, and about {needed} more would settle it.")
    return " ".join(sentences)


def _why_unchanged(stop_reason: str, candidates: Sequence["LedgerEntry"]) -> str:
    for entry in candidates:
        if entry.fate == "blocked":
            return f"No candidate passed the gate, so the baseline stays: the best was blocked because {entry.reason}."
    if stop_reason:
        return f"Nothing beat the baseline; the search stopped because {stop_reason}."
    return "The candidate broke nothing, and did no better than the baseline."


def _went(totals: "Totals") -> str:
    tasks = f"went from {totals.baseline_score:.0%} to {totals.best_score:.0%} passed"
    if checks(totals):
        return f"{tasks}, and their checks from {checks(totals)}"
    return tasks


def objection(splits: Sequence["Totals"]) -> str:
    """What the gate holds against a candidate, as words that follow "it"."""
    broken = []
    for totals in splits:
        for task_id in totals.broken:
            lost = listing(totals.lost_checks.get(task_id, ()), 4)
            broken.append(f"{task_id} (lost {lost})" if lost else task_id)
    if broken:
        return f"broke {plural(len(broken), 'task')}: {listing(broken)}"
    if unsettled := [task_id for totals in splits for task_id in totals.unsettled]:
        return (
            f"failed {listing(unsettled)}, and no re-runs were left to tell a break from noise. "
            "If you gave --max-rollouts, raise it or leave it out"
        )
    return "is significantly worse in total, though no single task is confirmed broken"


def more_tasks_needed(held_out: "Totals | None") -> int | None:
    """About how many more held-out tasks would settle a gain, if they behaved as these did."""
    if held_out is None:
        return None
    in_checks = (held_out.best_checks or 0) - (held_out.baseline_checks or 0)
    net = held_out.best_score - held_out.baseline_score or in_checks
    gained = max(net, len(held_out.fixed) / held_out.tasks)
    needed = tasks_to_show(gained, gained - net)
    return None if needed is None else max(1, needed - held_out.tasks)


def standing(run: "RunRecord") -> str:
    """What a person is told before an adoption."""
    return f"Advice: {run.advice}. {run.advice_reason}" if run.advice else run.summary


def standing_of_trade(run: "RunRecord") -> str:
    traded = run.traded()
    harm = objection(list(filter(None, (traded.held_in, traded.held_out))))
    return f"{standing(run)}\nThis change {harm}."


def graded_by(judge: str | None) -> Text:
    return Text(f"The judge checks are model-graded, by {judge}." if judge else "", tone="quiet")


def not_measured(reasons: Mapping[str, str]) -> Text:
    """Tasks that ended in an error, with the reason of the first."""
    if not reasons:
        return Text("")
    first = one_line(next(iter(reasons.values())), 400)
    return Text(f"{listing(list(reasons))}: {first}", "not measured", "bad")


def spent(
    work: str,
    usage: Usage,
    plan: "Plan | None" = None,
    *,
    partly_priced: bool = False,
    seconds: float | None = None,
    reused: int = 0,
    cut_off: int = 0,
) -> Text:
    """`work` counts the rollouts or the calls."""
    line = f"{work}, {plural(usage.input_tokens + usage.output_tokens, 'token')}"
    if usage.cached_tokens:
        line += f" ({usage.cached_tokens:,} from the prompt cache)"
    line += f", {dollars(usage.cost)}"
    if usage.cost and (partly_priced or (plan and plan.expected_cost is None)):
        line += " for the calls that have a known price"
    if usage.cost is not None and usage.cache_saving > 0:
        line += f" (caching saved {dollars(usage.cache_saving)})"
    if seconds is not None:
        line += f", {duration(seconds)}"
    if reused:
        line += f"; {reused:,} more reused from earlier runs"
    if cut_off:
        replies = "1 reply was" if cut_off == 1 else f"{cut_off:,} replies were"
        line += f". {replies} graded though cut off by max_tokens"
    return Text(f"{line}.", "Spent")


def tokens(result: "RunRecord | CheckReport") -> Text:
    if result.tokens_before == result.tokens_after:
        return Text("")
    return Text(f"about {result.tokens_before:,} before and {result.tokens_after:,} after.", "Tokens on each use")


def saving(result: "RunRecord | CheckReport") -> str:
    before = result.tokens_before or 1
    after = result.tokens_after or 0
    return f"It saves about {plural(before - after, 'token')} on each use ({1 - after / before:.0%})."


def counted(count: "TokenCount", comparison: "Comparison | None" = None) -> str:
    """How tokens are estimated and, where a rollout is one call that the server counts, what the server says."""
    method = f"They are counted from {count.method}."
    if comparison is None:
        return method
    changes = []
    for task_id, samples in comparison.candidate.samples.items():
        old = comparison.baseline.samples[task_id][0].usage
        new = samples[0].usage
        if all(each.calls == 1 and each.input_tokens and not each.estimated_calls for each in (old, new)):
            changes.append(new.input_tokens - old.input_tokens)
    if any(changes):
        return f"{method} The model's own count of its input changed by {median(changes):+,.0f}."
    return method


def nothing_to_cut(run: "RunRecord") -> str:
    line = f"Nothing could be cut from its {run.tokens_before:,} tokens that is worth a proof."
    if untested := sum(row.status == "untested" for row in run.passages):
        line += f" It has {plural(untested, 'untested passage')}."
    return line


def dropped_untested(passages: Sequence["Passage"], main: str = SKILL_FILE) -> tuple[str, ...]:
    """A warning, if there are any."""
    if not passages:
        return ()
    named = [f'"{one_line(each.text, 80)}" ({each.file or main}:{each.start + 1})' for each in passages]
    dropped = f"The change drops {plural(len(named), 'passage')} that no task's check states"
    return (f"{dropped}, so what is lost may go unnoticed: {listing(named, 5)}.",)
