"""A candidate's edits, each with the evidence that held on fresh samples."""

from collections.abc import Iterator

from superqode_opt.core.usage import estimate_tokens
from superqode_opt.gate.comparison import Comparison
from superqode_opt.jobs.proving import Proof
from superqode_opt.runs.optimization import Optimization
from superqode_opt.runs.record import (
    EditRecord,
)
from superqode_opt.runs.results import Fresh, Trial
from superqode_opt.search.leaks import LeakGuard
from superqode_opt.skill.candidate import Candidate
from superqode_opt.skill.lines import split_lines
from superqode_opt.skill.snapshot import MAIN, is_code

_TRIALS_OF_AN_EDIT = 6


def edit_records(job: Optimization, candidate: Candidate, proof: Proof | None) -> Iterator[EditRecord]:
    guard = LeakGuard(candidate.baseline.all_text, job.tasks.in_split("held-in"))
    for number, edit in enumerate(candidate.edits, start=1):
        lines = split_lines(candidate.baseline.text_of(edit.file))
        removed, gain = "".join(lines[edit.start : edit.end]), proof.evidence.get(edit) if proof else None
        gains = Comparison(gain.baseline, gain.candidate).gains if gain else {}
        held = gain is not None and gain.standing == "shown"
        fixes = tuple(task_id for task_id in gains if held and gains[task_id] > 0)
        clearest = sorted(fixes, key=lambda task_id: -gains[task_id])[:_TRIALS_OF_AN_EDIT]
        yield EditRecord(
            number=number,
            start=edit.start,
            end=edit.end,
            removed=removed,
            text=edit.text,
            why=edit.why,
            origin=edit.origin,
            example_of=edit.example_of,
            fixes=fixes,
            trials=tuple(Trial.of(gain, task_id) for task_id in clearest) if gain else (),
            tested=len(gains),
            fresh=Fresh.of(gain),
            tokens=estimate_tokens(edit.text) - estimate_tokens(removed),
            expected_phrases=guard.expected_phrases(edit.text),
            file=edit.file or job.artifact.file_name,
            beside=edit.file != MAIN,
            whole=edit.whole,
            removes_file=edit.removes_file,
            code=is_code(edit.file, candidate.snapshot.file(edit.file) or candidate.baseline.file(edit.file)),
        )
