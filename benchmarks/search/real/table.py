"""The Markdown table of every run that has been scored, and each method's means."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

from benchmarks.search.real.methods import Result, Trial

_HEAD = """| Run | Method | Held-in rollouts | Unseen passed | Solved ones lost | Bytes | Outcome |
| --- | --- | --: | --: | --: | --: | --- |"""


def _rows(trial: Trial) -> Iterator[tuple[str, Result, str]]:
    baseline, ours, gepa, rewrite = map(trial.result, ("baseline", "ours", "gepa", "rewrite"))
    if not baseline:
        return
    yield "baseline", baseline, ""
    if ours:
        outcome = "a gain passed the gate" if ours["gain_staged"] else "no gain passed the gate"
        yield "ours, as staged", ours, outcome
        yield "ours, taking any trade", ours | (ours["trade"] or {}), "a trade" if ours["trade"] else "no trade offered"
    if gepa and "unseen" in gepa:
        equal = ours and ours["rollouts"] == gepa["rollouts"]
        yield "tuned GEPA", gepa, "" if equal else "not at equal rollouts: run it again"
    if rewrite:
        yield "one rewrite", rewrite, ""


def table(trials: list[Trial]) -> str:
    lines, figures = [_HEAD], defaultdict(list)
    for trial in trials:
        rows = list(_rows(trial))
        for method, result, outcome in rows:
            solved = rows[0][1]["unseen"]
            lost = sum(before and not after for before, after in zip(solved, result["unseen"], strict=True))
            rollouts, passed = result["rollouts"], sum(result["unseen"])
            size = len(result["skill"].encode())
            figures[method].append((rollouts, passed, lost, size))
            lines.append(f"| {trial.job.name} | {method} | {rollouts} | {passed} | {lost} | {size} | {outcome} |")
    for method, runs in figures.items():
        rollouts, passed, lost, size = map(fmean, zip(*runs, strict=True))
        lines.append(f"| mean of {len(runs)} | {method} | {rollouts:.0f} | {passed:.1f} | {lost:.1f} | {size:.0f} | |")
    return "\n".join(lines)
