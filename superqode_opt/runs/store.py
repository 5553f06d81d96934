"""Reading a run's record back. An older one is migrated as it is read, and its file is left as it is."""

from pathlib import Path, PurePath
from typing import Any

from superqode_opt.core.errors import InputError
from superqode_opt.core.fitting import read_versioned
from superqode_opt.core.text import command_line
from superqode_opt.runs.record import SCHEMA_VERSION, RunRecord
from superqode_opt.runs.run_folder import RUNS, RunFolder, resume_words, shown_path


def read_record(folder: RunFolder) -> RunRecord:
    if not folder.record.exists():
        raise InputError.at(folder.path, None, f"did not finish. {_remedy(folder, 'To go on')}")
    remedy = _remedy(folder, "To write it anew")
    record: RunRecord = read_versioned(
        folder.record, RunRecord, SCHEMA_VERSION, remedy, key="schema_version", migrate=_migrated
    )
    return record


def _remedy(folder: RunFolder, purpose: str) -> str:
    command = folder.header.get("command")
    if not isinstance(command, list):
        return "It has no journal to resume from. Start a new run."
    return f"{purpose}:\n  {command_line(*resume_words(tuple(map(str, command)), [shown_path(folder.path)]))}"


def project_of(folder: RunFolder, record: RunRecord, root: Path) -> Path:
    """Where the run's live file belongs now: the project may have been moved or copied since."""
    place = folder.path.resolve()
    first_root = Path(record.metadata.root)
    if place.parent == (root / RUNS).resolve():
        return root
    if place.parent.parts[-len(RUNS.parts) :] == RUNS.parts:
        return place.parents[len(RUNS.parts)]
    here = place.is_relative_to(root.resolve()) and (root / (record.live_path or "")).exists()
    return root if here or not first_root.is_dir() else first_root


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """From version 1 or 2. Keys that they lack and that have a default are left to it."""
    record: dict[str, Any] = stored | {"schema_version": SCHEMA_VERSION}
    reason = stored.get("advice_reason")  # Version 2 had no key for this fact.
    record["outdated"] = reason == "Out of date, because a person's ruling calls for more samples."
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
