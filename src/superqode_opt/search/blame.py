"""Whether a failure is real, and which edit caused it."""

from collections.abc import Sequence

from superqode_opt.artifacts.snapshot import Snapshot
from superqode_opt.core.outcome import Outcome
from superqode_opt.search.scorer import Scorer


def persistent(scorer: Scorer, text: Snapshot, failures: Sequence[Outcome], times: int) -> list[Outcome]:
    """Each task's latest outcome, after re-running it until it passes or has failed `times` times."""
    latest = {outcome.task_id: scorer.samples(text, outcome.task_id)[-1] for outcome in failures}
    while True:
        doubted = [
            (text, task_id)
            for task_id, outcome in latest.items()
            if not outcome.passed and len(scorer.samples(text, task_id)) < times
        ][: scorer.remaining]
        if not doubted:
            return list(latest.values())
        latest |= {outcome.task_id: outcome for outcome in scorer.run(doubted, fresh=True)}


def cures(scorer: Scorer, task_id: str, versions: Sequence[Snapshot]) -> int | None:
    """The index of the first version that passes the task. The likeliest runs alone, then the rest together."""
    for start, stop in ((0, 1), (1, len(versions))):
        pairs = scorer.affordable((text, task_id) for text in versions[start:stop] if scorer.admits(text))
        for (text, _), outcome in zip(pairs, scorer.run(pairs), strict=True):
            if outcome.passed:
                return versions.index(text)
    return None
