"""`harness optimize-inspect` and `optimize-ledger`: one of our runs, or one that metaharness made by itself."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import MEGABYTE, read_text
from superqode_opt.core.text import Scale
from superqode_opt.jobs.options import RunReference
from superqode_opt.jobs.review import review
from superqode_opt.search.ledger import Fate, LedgerEntry, describe_change
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.snapshot import Snapshot

_FATES: dict[str, Fate] = {"baseline": "baseline", "keep": "accepted"}


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """Its fields are the keys of `--json`."""

    run: str
    path: str
    engine: str
    verdict: str | None
    """None where no gate has seen the run."""
    summary: str
    baseline_score: float | None
    best_score: float | None
    held_out_baseline_score: float | None = None
    held_out_best_score: float | None = None
    total_rollouts: int | None = None
    stop_reason: str | None = None
    best_path: str
    adopt_command: str | None = None
    advice: str | None = None
    advice_reason: str = ""
    scale: Scale = "share"
    fates: dict[str, int]
    candidates: tuple[LedgerEntry, ...]

    def document(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "candidates"}


@dataclass(frozen=True)
class CandidateList:
    of: Inspection

    def document(self) -> dict[str, object]:
        return {"run": self.of.run, "candidates": self.of.candidates}


class _Manifest(BaseModel):
    """metaharness's account of one candidate."""

    candidate_id: str
    parent_candidate_ids: list[str] = []
    objective: float | None = None
    valid: bool = False
    outcome: str = ""
    outcome_summary: str = ""


def ledger_of(named: RunReference) -> CandidateList:
    return CandidateList(inspect_run(named))


def inspect_run(named: RunReference) -> Inspection:
    if (Path(named.run) / "run_config.json").is_file():
        return _of_metaharness(Path(named.run).absolute())
    reviewed = review(named.run, root=named.root)
    record = reviewed.record
    return Inspection(
        run=record.name,
        path=record.output_dir,
        engine=record.engine,
        verdict=record.verdict,
        summary=record.summary,
        advice=record.advice,
        advice_reason=record.advice_reason,
        baseline_score=record.baseline_score,
        best_score=record.best_score,
        held_out_baseline_score=record.held_out.baseline_score if record.held_out else None,
        held_out_best_score=record.held_out.best_score if record.held_out else None,
        total_rollouts=record.total_rollouts,
        stop_reason=record.stop_reason,
        best_path=record.staged_skill_path,
        adopt_command=None if reviewed.adoption else record.adopt_command,
        scale=record.scale,
        fates=_fates(record.candidates),
        candidates=record.candidates,
    )


def _fates(entries: tuple[LedgerEntry, ...]) -> dict[str, int]:
    return dict(Counter(entry.fate for entry in entries if entry.fate != "baseline"))


def _of_metaharness(folder: Path) -> Inspection:
    places = [file.parent for file in sorted(folder.glob("candidates/*/manifest.json"))]
    if not places:
        raise InputError.at(folder, None, "holds no finished candidate.")
    numbers = {place.name: number for number, place in enumerate(places)}
    specs = [place / "workspace" / "harness.yaml" for place in places]
    texts = [Candidate(Snapshot(read_text(spec, MEGABYTE) if spec.is_file() else "")) for spec in specs]
    entries = []
    for number, place in enumerate(places):
        manifest = _read_manifest(place / "manifest.json")
        parents = tuple(numbers[name] for name in manifest.parent_candidate_ids if name in numbers)
        change = describe_change(texts[parents[0]], texts[number]) if parents else ""
        fate = _FATES.get(manifest.outcome, "rejected" if manifest.valid else "dropped")
        score = manifest.objective if manifest.objective is not None and math.isfinite(manifest.objective) else None
        entries.append(LedgerEntry(number, parents, change, fate, manifest.outcome_summary, score))
    best = next((entry for entry in reversed(entries) if entry.fate == "accepted"), entries[0])
    return Inspection(
        run=folder.name,
        path=str(folder),
        engine="metaharness",
        verdict=None,
        summary="These are metaharness's own scores, on held-in tasks. No gate or proof has seen them.",
        baseline_score=entries[0].score,
        best_score=best.score,
        best_path=str(specs[best.id]),
        fates=_fates(tuple(entries)),
        candidates=tuple(entries),
    )


def _read_manifest(file: Path) -> _Manifest:
    try:
        return _Manifest.model_validate_json(read_text(file, MEGABYTE))
    except ValidationError:
        raise InputError.at(file, None, "is damaged. Run metaharness again.") from None
