"""A project for superagentic-metaharness: the spec, the held-in tasks, and the commands that score a candidate."""

import shlex
import sys
from contextlib import closing
from dataclasses import dataclass, fields
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from superqode_opt.core.errors import InputError
from superqode_opt.core.files import make_ignored_folder, read_text
from superqode_opt.core.outcome import Outcome
from superqode_opt.core.text import safe_name
from superqode_opt.extras.metaharness.options import OWN_BACKEND, OptimizeHarnessOptions
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.artifact import SpecArtifact, SpecRunner, load_spec_artifact
from superqode_opt.harness.spec.schema import MAX_SPEC_BYTES
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.skill.options import Bounds
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks import exporting
from superqode_opt.tasks.loading import load_tasks
from superqode_opt.tasks.task import TaskFile, require_checks, tasks_in

SPEC = "harness.yaml"
EVIDENCE = "evidence.md"
_PROJECTS = Path(".superqode/metaharness")


@dataclass(frozen=True)
class ExportedProject:
    """Its fields are the keys of `--json`."""

    project_dir: str
    exported: bool
    held_in: int
    withheld: int
    run_command: str


@dataclass(frozen=True)
class _Scoring:
    """What a candidate is checked against and run with, when metaharness runs the project by itself."""

    spec: Path
    options: HarnessOptions
    bounds: Bounds


@dataclass(frozen=True)
class Bridge:
    folder: Path
    artifact: SpecArtifact
    tasks: TaskFile
    options: OptimizeHarnessOptions

    @classmethod
    def of(cls, artifact: SpecArtifact, tasks: TaskFile, options: OptimizeHarnessOptions) -> "Bridge":
        """Raises where it could not be written."""
        require_checks(tasks, tasks_in(tasks, "held-in"))
        folder = (options.project_dir or options.root / _PROJECTS / safe_name(artifact.name)).absolute()
        ours = bool(options.resume) or not (options.project_dir or options.export_only)
        inputs = [artifact.path, tasks.path]
        exporting.check_export_folder(folder, "--project-dir", force=options.force or ours, inputs=inputs)
        return cls(folder, artifact, tasks, options)

    @property
    def backend(self) -> str:
        return "codex" if self.options.backend == OWN_BACKEND else self.options.backend

    def described(self, *, exported: bool = False) -> ExportedProject:
        words = ["metaharness", "run", shown_path(self.folder), "--backend", self.backend]
        if self.artifact.guidance:
            words += ["--trace-evidence", shown_path(self.folder / EVIDENCE)]
        held_out = len(self.tasks.in_split("held-out"))
        return ExportedProject(
            str(self.folder), exported, len(self.tasks.tasks) - held_out, held_out, shlex.join(words)
        )

    def export(self) -> ExportedProject:
        with exporting.exporting(self.folder, {"kind": "harness", "scoring": self._scoring()}) as draft:
            (draft / "baseline").mkdir()
            (draft / "baseline" / SPEC).write_bytes(self.artifact.text.encode())
            exporting.export_held_in(self.tasks, draft, self.folder)
            exporting.write_json(draft / "metaharness.json", self._config())
            exporting.write_json(draft / "tasks.json", self._commands())
            if self.artifact.guidance:
                (draft / EVIDENCE).write_text(self.artifact.guidance + "\n", encoding="utf-8")
        if self.options.project_dir is None:
            make_ignored_folder(self.folder.parent)
        return self.described(exported=True)

    def _config(self) -> dict[str, object]:
        options = self.options
        agent = {
            "model": options.model,
            "use_oss": options.oss,
            "local_provider": options.local_provider,
            "proposal_timeout_seconds": options.proposal_timeout,
        }
        return {
            "objective": options.objective or f"Edit {SPEC}, a harness spec, so that more of the tasks pass.",
            # No `allowed_write_paths`: codex reports absolute paths, which metaharness takes to be out of scope.
            "constraints": [f"Edit only {SPEC}.", *self.artifact.rules, "Never copy a task's id or wording."],
            "required_files": [SPEC],
            "backends": {self.backend: {key: value for key, value in agent.items() if value}},
            "default_budget": options.proposals,
            "search_mode": options.search_mode,
            "proposal_batch_size": options.proposal_batch_size,
            "selection_policy": options.selection_policy,
        }

    def _commands(self) -> list[dict[str, str]]:
        """metaharness scores by exit codes, so each task is a command. Its login shell may have another PATH."""
        score = [sys.executable, "-m", "superqode_opt", "harness", "optimize-score", str(self.folder)]
        return [
            {"id": task.id, "type": "command", "command": shlex.join([*score, str(number)])}
            for number, task in enumerate(self.tasks.in_split("held-in"), start=1)
        ]

    def _scoring(self) -> object:
        surfaces = self.artifact.surfaces
        values = {field.name: getattr(surfaces.options, field.name) for field in fields(HarnessOptions)}
        values |= {name: value.absolute() for name, value in values.items() if isinstance(value, Path)}
        scoring = _Scoring(self.artifact.path.absolute(), HarnessOptions(**values), self.artifact.bounds)
        return TypeAdapter(_Scoring).dump_python(scoring, mode="json")


def score_exported(folder: Path, number: int, candidate: Path) -> Outcome:
    """One rollout of the project's task `number`, counted from 1, unless the candidate is out of bounds."""
    try:
        scoring = TypeAdapter(_Scoring).validate_python((exporting.read_manifest(folder) or {}).get("scoring"))
    except ValidationError:
        raise InputError.at(folder, None, "is not a project that `harness optimize` exported.") from None
    # The project does not say where the held-out tasks lie, so no file of the root is safe to add.
    artifact = load_spec_artifact(scoring.spec, scoring.options, scoring.bounds, (scoring.options.root,))
    if artifact.text != read_text(folder / "baseline" / SPEC, MAX_SPEC_BYTES):
        raise InputError.at(scoring.spec, None, "has changed since the export. Export it again, with --force.")
    text, tasks = read_text(candidate, MAX_SPEC_BYTES), load_tasks(folder / exporting.TASKS).tasks
    if violations := artifact.violations(text):
        raise InputError(" ".join(violations))
    if number > len(tasks):
        raise InputError.at(folder, None, f"has no task {number}.")
    with closing(SpecRunner(artifact.path, artifact.text, scoring.options, tasks=tasks)) as runner:
        runner.open()
        return runner.run(Snapshot(text), tasks[number - 1])
