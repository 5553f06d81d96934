"""`harness optimize-inspect` and `optimize-ledger`: one of our runs, or one that metaharness made by itself."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text, shown_path
from superqode_opt.core.text import format_score
from superqode_opt.extras.printout import Printout
from superqode_opt.jobs.options import RunReference
from superqode_opt.runs.store import FinishedRun
from superqode_opt.search.ledger import Fate, LedgerEntry, describe_change
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.views.blocks import Block, Diff, Fields, Heading, Text, tone_of

_FATES: dict[str, Fate] = {"baseline": "baseline", "keep": "accepted"}
_OF_THE_RECORD = (
    *("engine", "verdict", "summary", "advice", "advice_reason", "baseline_score", "best_score"),
    *("total_rollouts", "stop_reason", "adopt_command", "scale"),
)


class _Manifest(BaseModel):
    """metaharness's account of one candidate."""

    candidate_id: str
    parent_candidate_ids: list[str] = []
    objective: float | None = None
    valid: bool = False
    outcome: str = ""
    outcome_summary: str = ""


def inspect_run(named: RunReference) -> Printout:
    run, entries = _read_run(named)
    run["fates"] = dict(Counter(entry.fate for entry in entries if entry.fate != "baseline"))
    rows = {
        "engine": run["engine"],
        "score" if run["scale"] == "open" else "held-in": _change(run, "baseline_score", "best_score"),
        "held-out": _change(run, "held_out_baseline_score", "held_out_best_score"),
        "candidates": ", ".join(f"{count} {fate}" for fate, count in run["fates"].items()) or "none",
        "rollouts": run["total_rollouts"],
        "stopped": run["stop_reason"],
        "best": shown_path(Path(run["best_path"])),
        "adopt": run["adopt_command"],
    }
    shown: list[Block] = [
        Text(run["advice"] and f"{run['advice']}. {run['advice_reason']}", label="Advice"),
        Heading(f"{run['run']}: {run['verdict'] or 'not gated'}", tone_of(run["verdict"])),
        Text(run["summary"]),
        Fields([(label, str(value)) for label, value in rows.items() if value is not None]),
    ]
    return Printout(shown, run)


def _change(run: dict[str, Any], before: str, after: str) -> str | None:
    if run.get(before) is None or run.get(after) is None:
        return None
    return f"{format_score(run[before], run['scale'])} to {format_score(run[after], run['scale'])}"


def list_candidates(named: RunReference) -> Printout:
    run, entries = _read_run(named)
    shown: list[Block] = []
    for entry in entries:
        score = "not scored" if entry.score is None else format_score(entry.score, run["scale"])
        heading = f"#{entry.id} {entry.fate}, {score}"
        if entry.parents:
            heading += ", from " + " and ".join(f"#{parent}" for parent in entry.parents)
        shown += [Heading(heading), Text(entry.reason), Diff(entry.change)]
    return Printout(shown, {"run": run["run"], "candidates": entries})


def _read_run(named: RunReference) -> tuple[dict[str, Any], Sequence[LedgerEntry]]:
    """The keys of `--json`, and the candidates."""
    if (Path(named.run) / "run_config.json").is_file():
        return _read_their_run(Path(named.run).absolute())
    reviewed = FinishedRun.find(named.root, named.run)
    record = reviewed.record
    run: dict[str, Any] = {"run": record.name, "path": record.output_dir, "best_path": record.staged_skill_path}
    run |= {key: getattr(record, key) for key in _OF_THE_RECORD}
    run["held_out_baseline_score"] = record.held_out and record.held_out.baseline_score
    run["held_out_best_score"] = record.held_out and record.held_out.best_score
    if reviewed.adoption:
        run["adopt_command"] = None
    return run, record.candidates


def _read_their_run(folder: Path) -> tuple[dict[str, Any], Sequence[LedgerEntry]]:
    manifests = sorted(folder.glob("candidates/*/manifest.json"))
    if not manifests:
        raise InputError.at(folder, None, "holds no finished candidate.")
    numbers = {file.parent.name: number for number, file in enumerate(manifests)}
    specs = [file.parent / "workspace" / "harness.yaml" for file in manifests]
    texts = [Candidate(Snapshot(read_text(spec, MEGABYTE) if spec.is_file() else "")) for spec in specs]
    entries = []
    for number, file in enumerate(manifests):
        try:
            manifest = _Manifest.model_validate_json(read_text(file, MEGABYTE))
        except ValidationError:
            raise InputError.at(file, None, "is damaged. Run metaharness again.") from None
        parents = tuple(numbers[name] for name in manifest.parent_candidate_ids if name in numbers)
        change = describe_change(texts[parents[0]], texts[number]) if parents else ""
        fate = _FATES.get(manifest.outcome, "rejected" if manifest.valid else "dropped")
        score = manifest.objective if math.isfinite(manifest.objective or 0) else None
        entries.append(LedgerEntry(number, parents, change, fate, manifest.outcome_summary, score))
    best = next((entry for entry in reversed(entries) if entry.fate == "accepted"), entries[0])
    run = {
        "run": folder.name,
        "path": str(folder),
        "best_path": str(specs[best.id]),
        "engine": "metaharness",
        "summary": "These are metaharness's own scores, on held-in tasks. No gate or proof has seen them.",
        "baseline_score": entries[0].score,
        "best_score": best.score,
        "scale": "share",
    }
    return dict.fromkeys(_OF_THE_RECORD) | run, entries
