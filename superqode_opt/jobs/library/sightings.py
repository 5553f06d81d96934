"""What the gates of one request saw between them. A shared file needs one witness, on whichever skill's tasks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from superqode_opt.core.outcome import Outcome
from superqode_opt.gate.trial import Trial
from superqode_opt.gate.witness import PITCH, Witness, telling_tasks
from superqode_opt.harness.sight import seen_in_the_prompt
from superqode_opt.jobs.library.base import HarnessChange
from superqode_opt.jobs.library.changes import Lineage
from superqode_opt.jobs.measuring import Match, Measurements
from superqode_opt.skill.links import linked_scripts, reachable_files
from superqode_opt.skill.skill import Skill
from superqode_opt.skill.snapshot import MAIN, is_code
from superqode_opt.tasks.workspace_checks import same_skill, wanted_by
from superqode_opt.views.documents import CheckReport


@dataclass(frozen=True, eq=False)
class Gate:
    """One row of a request's report."""

    report: CheckReport
    match: Match | None
    """None where nothing can run."""
    skill: Lineage | None = None
    """None for the trigger sets."""
    harness: HarnessChange | None = None


class Sightings:
    def __init__(self, gates: Sequence[Gate], measured: Measurements | None) -> None:
        self._seen_by: defaultdict[Path, set[Lineage]] = defaultdict(set)
        self._asked_for: set[str] = set()
        """The skills that some query of the trigger sets is for."""
        for gate in gates:
            if gate.match and measured:
                self._note(gate, measured.trials[gate.match])

    def credited(self, gate: Gate, own: Witness) -> Witness:
        """With what other skills' gates saw. The same skill on another model does not count: each must test it."""
        if gate.skill is None:
            return own
        skill = gate.skill.new
        seen = set(own.seen)
        for part in own.untested:
            if part == PITCH:
                is_seen = any(same_skill(skill.name, name) for name in self._asked_for)
            else:
                is_seen = bool(self._seen_by[skill.place_of(part)] - {gate.skill})
            if is_seen:
                seen.add(part)
        return replace(own, seen=frozenset(seen))

    def _note(self, gate: Gate, trial: Trial) -> None:
        telling = list(telling_tasks(trial.comparison, trial.question.tasks))
        if gate.skill is None:
            self._asked_for.update(filter(None, map(wanted_by, telling)))
            return
        places = [gate.skill.new.place_of(part) for part in trial.witness.seen - {PITCH}]
        outcomes = [outcome for task in telling for outcome in trial.comparison.candidate.samples.get(task.id, ())]
        for listed in gate.harness.listed if gate.harness else ():
            places += map(listed.new.place_of, _seen_of_a_listed_skill(listed.new, outcomes, trial.witness))
        for place in places:
            self._seen_by[place].add(gate.skill)


def _seen_of_a_listed_skill(skill: Skill, outcomes: Sequence[Outcome], witness: Witness) -> Iterator[str]:
    """A rollout watches only the skill under test, so for another its steps must tell."""
    if outcomes and not witness.has_tools:
        yield from seen_in_the_prompt(skill.snapshot).keys() - linked_scripts(skill.snapshot)
    for outcome in outcomes:
        if not any(same_skill(skill.name, name) for name in outcome.loaded):
            continue
        yield MAIN
        calls = "\n".join(line.partition(" -> ")[0] for line in outcome.trace.splitlines())
        for path, file in skill.files.items():
            if path.lstrip("./") in calls:
                yield path
                if is_code(path, file):
                    yield from reachable_files(skill.snapshot, path)
