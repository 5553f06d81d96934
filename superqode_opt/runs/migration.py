"""The one migration of report.json, made on reading. The file itself is left as it is."""

from pathlib import PurePath
from typing import Any

from superqode_opt.runs.record import SCHEMA_VERSION

_OUTDATED = "Out of date, because a person's ruling calls for more samples."
"""Version 2 had no key for this, and gave it as the advice's reason."""


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1 or 2. Keys that they lack and that have a default are left to it."""
    record: dict[str, Any] = stored | {"schema_version": SCHEMA_VERSION}
    record["outdated"] = stored.get("advice_reason") == _OUTDATED
    record["exit_code"] = 2 if stored["verdict"] == "regressed" else 0
    gate = record["metadata"]["heldout_gate"]
    gate["accepted"] = gate["passed"]
    for edit in record["edits"]:
        edit.setdefault("file", PurePath(stored["baseline_skill_path"]).name)

    blocked_gain = record.pop("blocked_gain")
    trade = stored.get("trade")
    if trade is None and not (stored.get("trade_skill_path") or record["outdated"]):
        trade = blocked_gain  # The first release kept only its totals, its diff and the command that stages it.
    if trade:
        record["trade"] = _with_its_own_figures(trade, stored)
    return record


def _with_its_own_figures(trade: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """An older trade borrowed these from what was staged."""
    figures = {
        "baseline_score": trade["held_in"]["baseline_score"],
        "best_score": trade["held_in"]["best_score"],
        "check": stored["check"],
    }
    if before := stored.get("tokens_before"):
        figures["tokens_before"] = before
        figures["tokens_after"] = before + sum(edit["tokens"] for edit in trade["edits"])
        figures["tokens_counted"] = stored["tokens_counted"]
    return trade | figures
