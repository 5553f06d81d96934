"""What a score is measured on, and how it is written."""

from typing import Literal

Scale = Literal["share", "open"]
"""The share of tasks passed, or whatever an evaluator script prints."""


def format_score(score: float | None, scale: Scale = "share") -> str:
    if score is None:
        return "no score"
    if scale == "share":
        return f"{score:.0%}"
    return f"{score:,.0f}" if 1e5 <= abs(score) < 1e15 else f"{score + 0.0:,.6g}"  # Adding 0 turns -0 into 0.
