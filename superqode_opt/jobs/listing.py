"""`skills list` and `skills runs`."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from superqode_opt.core.errors import InputError
from superqode_opt.core.text import Scale, format_score
from superqode_opt.harness.options import RootOptions
from superqode_opt.harness.spec.schema import load_spec
from superqode_opt.jobs.options import ListOptions
from superqode_opt.runs.adoption import adoptions
from superqode_opt.runs.resuming import header_of
from superqode_opt.runs.run_folder import RunFolder, all_runs, shown_path
from superqode_opt.runs.store import read_record
from superqode_opt.skill.discovery import list_skills


@dataclass(frozen=True)
class SkillRow:
    name: str
    path: str
    description: str


@dataclass(frozen=True)
class RunRow:
    name: str
    path: str
    created: datetime
    verdict: str
    """Or `unfinished`, or `unreadable`."""
    skill_name: str = ""
    baseline_score: float | None = None
    best_score: float | None = None
    """Held-out where the run has them, else held-in. On an open scale, those that chose the winner."""
    scored_on: str | None = None
    edits: int = 0
    adopted: bool = False
    scale: Scale = "share"
    advice: str | None = None

    def scores(self, joiner: str) -> str:
        """Before and after, and what they were measured on."""
        if self.scored_on is None:
            return ""
        shown = [format_score(score, self.scale) for score in (self.baseline_score, self.best_score)]
        return f"{joiner.join(shown[self.baseline_score is None :])} {self.scored_on}"


@dataclass(frozen=True)
class SkillList:
    skills: list[SkillRow]


@dataclass(frozen=True)
class RunList:
    runs: list[RunRow]


def skill_list(options: ListOptions) -> SkillList:
    return SkillList(skills(options.root, options.harness))


def run_list(options: RootOptions) -> RunList:
    return RunList(runs(options.root))


def skills(root: Path, harness: Path | None = None) -> list[SkillRow]:
    found = list_skills(root, load_spec(harness).context.skills_dir)
    return [SkillRow(skill.name, shown_path(skill.path or root), skill.description) for skill in found]


def runs(root: Path) -> list[RunRow]:
    history = adoptions(root)
    rows = map(_run_row, all_runs(root))
    return [replace(row, adopted=any(each.stands_for(row.name, row.created) for each in history)) for row in rows]


def _run_row(folder: RunFolder) -> RunRow:
    row = RunRow(folder.path.name, str(folder.path), datetime.fromtimestamp(folder.last_active, UTC), "unreadable")
    with suppress(InputError):
        if not folder.record.exists():
            header = header_of(folder)
            return replace(row, created=header.created, verdict="unfinished", skill_name=header.name)
        record = read_record(folder)
        row = replace(row, created=record.created, verdict=record.verdict, advice=record.advice)
        record = record.advised() if record.advice == "trade" else record
        row = replace(row, skill_name=record.skill_name, edits=len(record.edits))
        if totals := record.held_out or record.held_in:
            split = "held-out" if record.held_out else "held-in"
            return replace(row, baseline_score=totals.baseline_score, best_score=totals.best_score, scored_on=split)
        for chose in record.scores[-1:]:
            before, after = chose.baseline.score, chose.best.score
            return replace(row, baseline_score=before, best_score=after, scored_on=chose.name, scale="open")
    return row
