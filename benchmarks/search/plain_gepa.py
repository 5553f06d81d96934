"""The peer: gepa with its own prompt and loop, and an adapter that is serial unless it is given a pool's `map`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

Rollout = Callable[[str, Any], tuple[float, dict[str, str]]]
"""From a skill and a task to a score, and the feedback that the reflector is shown."""


class _Spent(BaseException):
    """gepa checks its budget only between iterations, so the adapter ends the run."""


@dataclass
class _Adapter:
    rollout: Rollout
    left: int
    apply: Callable[..., Any]
    state: Any = None
    propose_new_texts = None

    def evaluate(self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False) -> EvaluationBatch:
        affordable, self.left = batch[: self.left], self.left - len(batch)
        results = list(self.apply(partial(self.rollout, candidate["skill"]), affordable))
        if self.left < 0:
            raise _Spent
        feedback = [feedback for _, feedback in results]
        return EvaluationBatch(feedback, [score for score, _ in results], feedback)

    def make_reflective_dataset(self, candidate: object, batch: EvaluationBatch, components: object) -> dict[str, Any]:
        return {"skill": batch.trajectories}

    def on_iteration_start(self, event: dict[str, Any]) -> None:
        self.state = event["state"]

    def log(self, message: str) -> None:
        pass


def plain_gepa(
    skill: str,
    tasks: Sequence[Any],
    rollout: Rollout,
    reflect: Callable[[Any], str],
    budget: int,
    *,
    seed: int = 0,
    tuned: bool = False,
    apply: Callable[..., Any] = map,
) -> str:
    """The best candidate that was fully validated within the budget.

    Default splits the tasks evenly, with minibatches of 3. Tuned trains on three quarters, with minibatches of 6.
    """
    adapter, cut = _Adapter(rollout, budget, apply), len(tasks) * 3 // 4 if tuned else len(tasks) // 2
    try:
        gepa.optimize(
            seed_candidate={"skill": skill},
            trainset=list(tasks[:cut]),
            valset=list(tasks[cut:]),
            adapter=adapter,
            reflection_lm=reflect,
            reflection_minibatch_size=6 if tuned else 3,
            max_metric_calls=2 * budget,
            callbacks=[adapter],
            logger=adapter,
            seed=seed,
        )
    except _Spent:
        scores = adapter.state.program_full_scores_val_set if adapter.state else []
        return adapter.state.program_candidates[scores.index(max(scores))]["skill"] if scores else skill
    raise AssertionError("gepa stopped before its budget was spent")
