"""The settings of the side jobs. They stand apart from the work, so that `--help` imports none of it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from superqode_opt.core.settings import REQUIRED, like, setting
from superqode_opt.harness.options import AGENT_ROLLOUT_TIMEOUT, EVALUATOR_TIMEOUT, MODEL_CALL_TIMEOUT, HarnessOptions
from superqode_opt.runs.options import PipelineOptions
from superqode_opt.skill.options import BoundsOptions

OWN_BACKEND = "gepa"
Role = Literal["planner", "implementer", "reviewer", "utility"]


@dataclass(frozen=True, kw_only=True)
class TuiOptions:
    root: Path = setting(Path(), "The project's folder; commands run there.", path="folder")


@dataclass(frozen=True, kw_only=True)
class BridgeOptions:
    """The settings that only metaharness has."""

    project_dir: Path | None = setting(
        None, "Where the metaharness project is written.", path="new folder", section="metaharness"
    )
    hosted: bool = setting(False, "codex: use a hosted model.", section="metaharness")
    oss: bool = setting(False, "codex: use a local model.", section="metaharness")
    local_provider: Literal["ollama", "lmstudio"] | None = setting(
        None, "codex: the local server.", section="metaharness"
    )
    proposal_timeout: float | None = setting(
        None, "For one proposal.", metavar="SECONDS", above=0, section="metaharness"
    )
    search_mode: Literal["hill-climb", "frontier"] = setting("hill-climb", "How it searches.", section="metaharness")
    proposal_batch_size: int = setting(1, "Proposals from each parent.", least=1, section="metaharness")
    selection_policy: Literal["single", "pareto"] = setting("single", "The next parent.", section="metaharness")


@dataclass(frozen=True, kw_only=True)
class OptimizeHarnessOptions(PipelineOptions, BoundsOptions, BridgeOptions):
    spec: Path | None = setting(None, "The harness spec to improve.")
    tasks: Path | None = like(PipelineOptions, "tasks", shown=None)
    backend: str = setting(OWN_BACKEND, "Or metaharness's codex, gemini or omnigent.", metavar="NAME")
    budget: int | None = setting(None, "Cap on proposals.", shown="50, or 3 with metaharness", least=0, section="Caps")
    objective: str | None = setting(None, "What to aim for, in your words.")
    eval_result: tuple[Path, ...] = setting((), "Output of `harness eval --json`, as evidence.")
    trace_evidence: Path | None = setting(None, "Notes on earlier failures, as evidence.")
    run_name: str | None = setting(None, "The run's name.", metavar="NAME", section="Run")
    export_only: bool = setting(False, "Write the metaharness project and stop.", section="metaharness")
    dry_run: bool = setting(False, "Check the inputs and print the plan. Call no model.")
    apply: bool = setting(False, "Adopt the winner if it passes the gate. `skills rollback` undoes that.")
    live: bool = like(PipelineOptions, "live", hidden=True)
    """The resume commands that a run prints end in --live, as they do for every optimizer."""

    @property
    def bridged(self) -> bool:
        return self.backend != OWN_BACKEND or self.export_only

    @property
    def names_a_destination(self) -> bool:
        return bool(self.output or self.project_dir)


@dataclass(frozen=True, kw_only=True)
class ScoreOptions:
    project: Path = setting(REQUIRED, argument=True, path="folder")
    number: int = setting(REQUIRED, argument=True, least=1)


@dataclass(frozen=True, kw_only=True)
class OptimizeTextOptions(PipelineOptions):
    TAKES = ("max_cost", "resume", "root")

    seed_file: Path | None = setting(None, "The text to start from. Without it, one is drafted.", flags=("--seed",))
    objective: str = setting("", "What a better text does.")
    background: str = setting("", "Context and constraints for the proposer.")
    evaluator: str | None = setting(
        None, "A shell command that prints $GEPA_CANDIDATE_FILE's score.", metavar="COMMAND"
    )
    output_file: Path | None = setting(None, "Gets the best text.", flags=("--output",))
    force: bool = setting(False, "Let --output be the seed. That is an adoption, and can be rolled back.")
    dataset: Path | None = setting(None, "Examples to score on: a JSON list or JSON Lines.")
    valset: Path | None = setting(None, "Examples that choose the winner. The proposer never sees them.")
    reflection_lm: str | None = setting(
        None, "The proposer's model.", metavar="MODEL", shown="SUPERQODE_MODEL, else claude"
    )
    max_calls: int | None = setting(
        None, "Cap on all evaluator runs.", shown="10 an example, at least 20", least=0, section="Caps"
    )
    timeout: float | None = like(HarnessOptions, "timeout", help="For one evaluator run.", shown=EVALUATOR_TIMEOUT)
    max_workers: int = like(HarnessOptions, "max_workers", default=1, help="Evaluator runs at once.")
    """Evaluators often time the candidate, or share files."""
    live: bool = True

    @property
    def names_a_destination(self) -> bool:
        return self.output_file is not None

    @property
    def model_timeout(self) -> float:
        """`--timeout` is the evaluator's, and a whole rewrite can take minutes."""
        return AGENT_ROLLOUT_TIMEOUT


@dataclass(frozen=True, kw_only=True)
class StateOptions:
    state: Path = setting(REQUIRED, "The loop's JSON state file.")


@dataclass(frozen=True, kw_only=True)
class LoopEvalOptions(StateOptions):
    evaluator: str = setting(REQUIRED, "Prints a score for the file in $1.", metavar="COMMAND")
    candidate_id: int | None = setting(None, "Which to score.", shown="the newest with no score", least=0)
    timeout: float = setting(EVALUATOR_TIMEOUT, "For one evaluator run.", metavar="SECONDS", above=0)
    max_workers: int = setting(1, "Examples at once.", least=1)


@dataclass(frozen=True, kw_only=True)
class StatusOptions(StateOptions):
    """A rule that is left out stays as the loop was started."""

    target: float | None = setting(None, "Advise stopping at this score.", metavar="SCORE")
    max_iterations: int | None = setting(None, "Advise stopping after N candidates besides the seed.", least=0)
    min_gain: float | None = setting(None, "Stop after 3 smaller gains.", metavar="GAIN", shown=0.01, above=0)

    @property
    def stop_rules(self) -> dict[str, Any]:
        rules = {"target": self.target, "max_iterations": self.max_iterations, "min_gain": self.min_gain}
        return {name: value for name, value in rules.items() if value is not None}


@dataclass(frozen=True, kw_only=True)
class StartOptions(StatusOptions):
    seed: Path = setting(REQUIRED, "The text to start from.")
    objective: str = setting(REQUIRED, "What a better text would do.")
    dataset: Path | None = setting(None, "Examples to score one by one: a JSON list or JSON Lines.")
    force: bool = setting(False, "Replace an existing state file.")


@dataclass(frozen=True, kw_only=True)
class MutateOptions(StateOptions):
    candidate: Path = setting(REQUIRED, "A file with the whole new text.")
    parent: int | None = setting(None, "The candidate that it came from.", shown="the next parent", least=0)
    why: str = setting("", "The reason for the edit, kept with the candidate.")


@dataclass(frozen=True, kw_only=True)
class TracesOptions(StateOptions):
    last: int | None = setting(None, "Only the newest N candidates.", shown="all", least=1)
    candidate_id: int | None = setting(None, "Only this candidate.", least=0)


@dataclass(frozen=True, kw_only=True)
class LoopExportOptions(StateOptions):
    output: Path | None = setting(None, "The file to write.", shown="stdout")
    candidate_id: int | None = setting(None, "Which to write.", shown="the best", least=0)
    force: bool = setting(False, "Let --output be the seed's own file.")


@dataclass(frozen=True, kw_only=True)
class InstallOptions:
    folder: Path = setting(Path(".agents/skills"), "A folder of skills.", path="new folder", flags=("--dir",))
    force: bool = setting(False, "Replace a copy that differs.")


@dataclass(frozen=True, kw_only=True)
class LocalOptions:
    endpoint: str | None = setting(None, "An OpenAI-compatible server.", metavar="URL", shown="the usual local ports")
    model: tuple[str, ...] = setting((), "A model to measure.", metavar="NAME", shown="all")
    role: tuple[Role, ...] = setting((), "A role.", shown="all")
    tasks: Path | None = setting(None, "Your own tasks, tagged by role.", shown="built-in probes")
    max_tokens: int | None = setting(None, "The limit of one reply.", shown="the server's", least=1)
    api_key: str | None = setting(None, "The server's key. It is never written to a file.", metavar="KEY", secret=True)
    timeout: float | None = setting(None, "For one model call.", metavar="SECONDS", shown=MODEL_CALL_TIMEOUT, above=0)
    generate: Path | None = setting(None, "Write a new harness that gives each role its best model.")
    name: str | None = setting(None, "The generated harness's name.", metavar="NAME", shown="the file's")
