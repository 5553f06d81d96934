"""Each command's flags, under the names that the command line and the Python API share."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from superqode_opt.core.settings import REQUIRED, like, setting
from superqode_opt.experiment.options import ClusterOptions, GateOptions, RunOptions, SpendingOptions, SplitChoice
from superqode_opt.harness.options import AgentOptions, HarnessOptions, ModelOptions, RootOptions
from superqode_opt.runs.options import OUTSIDE, OutputOptions, PipelineOptions
from superqode_opt.search.options import SearchOptions
from superqode_opt.skill.options import BoundsOptions

USUAL_MARGIN = 5.0
USUAL_TRIES = 40


def _split_named(text: str) -> str:
    """Takes every spelling that a task file does."""
    from superqode_opt.tasks.schema import parse_split

    return parse_split(text)


@dataclass(frozen=True, kw_only=True)
class OptimizeSkillOptions(PipelineOptions, BoundsOptions):
    skill: str | None = setting(None, argument=True)
    more_skills: tuple[str, ...] = setting((), argument=True, metavar="[MORE]...")
    harness: Path | None = setting(None, "The harness spec. --model alone may be enough.", shown="the one from init")
    target: Literal["body", "description"] = setting(
        "body", "What to edit. A description is measured on a trigger set."
    )
    goal: Literal["score", "cost", "time"] = setting(
        "score", "What to improve: the checks passed, or a whole rollout's cost or time with no check lost."
    )
    cut_untested: bool = setting(False, "With --goal cost or time, advise even a cut that no task tests.")
    edit: tuple[str, ...] = setting((), "Files of the skill that may be edited beside SKILL.md.", metavar="GLOB")
    also_model: tuple[str, ...] = setting(
        (), "Another model, or an agent CLI, on which the gate must pass too.", metavar="MODEL", section="Model"
    )
    search_model: str | None = setting(
        None,
        "A cheaper model to search on. The gate and the proof use the harness's.",
        metavar="MODEL",
        section="Model",
    )


@dataclass(frozen=True, kw_only=True)
class ShrinkOptions(OptimizeSkillOptions):
    TAKES = (
        *("skill", "harness", "edit", "also_model", "search_model", "cache_evaluation", "reflection_lm"),
        *("max_reflection_cost", RunOptions, OutputOptions),
    )

    margin: float = setting(
        USUAL_MARGIN,
        "The loss must be shown to be under this; on under 20 tasks, measured to be.",
        metavar="POINTS",
        least=0.1,
        most=50,
    )
    cut_untested: bool = setting(False, "Also cut the passages that no task bears on.")
    max_metric_calls: int | None = like(SearchOptions, "max_metric_calls", shown="by the tasks and the passages")
    confirm_rollouts: int | None = like(
        RunOptions, "confirm_rollouts", help="Cap on the rollouts that bound the loss.", shown="by --margin"
    )
    engine: str = "shrink"


@dataclass(frozen=True, kw_only=True)
class CiOptions:
    junit: Path | None = setting(None, "Write the result as JUnit XML.", section="CI")
    summary: Path | None = setting(None, "Write the result as Markdown, such as to $GITHUB_STEP_SUMMARY.", section="CI")
    page: Path | None = setting(None, "Write the result as a web page, with the work on each task.", section="CI")


@dataclass(frozen=True, kw_only=True)
class EvalOptions(RunOptions, CiOptions):
    spec: tuple[Path, ...] = setting(
        (), "A harness spec; the first is the baseline.", shown="the one from init for --skill"
    )
    variant: tuple[Path, ...] = setting((), "A spec to gate against the baseline.")
    skill: str | None = setting(None, "A skill to give the model, listed in the spec or not.", metavar="SKILL")
    without_skill: bool = setting(False, "Also run without --skill, and report its lift. Not a gate.")
    regrade: bool = setting(False, "Grade the latest stored rollouts again, and run only the tasks that have none.")
    split: SplitChoice = setting("all", "Which tasks to run.", spelling=_split_named)
    also_model: tuple[str, ...] = like(OptimizeSkillOptions, "also_model")
    cache_evaluation: bool = like(PipelineOptions, "cache_evaluation", section="Caps")


@dataclass(frozen=True, kw_only=True)
class CoverageOptions(RunOptions):
    TAKES = ("tasks", SpendingOptions, ClusterOptions, HarnessOptions)

    skill: str = setting(REQUIRED, argument=True)
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    split: SplitChoice = like(EvalOptions, "split")
    reflection_lm: str | None = like(
        SearchOptions, "reflection_lm", help="The model that suggests which passages are redundant, or none."
    )
    max_metric_calls: int | None = like(ShrinkOptions, "max_metric_calls")


@dataclass(frozen=True, kw_only=True)
class CheckOptions(RunOptions, BoundsOptions, CiOptions):
    baseline: str = setting(REQUIRED, "A name, a path, or git:REF for the candidate at that commit.", metavar="SKILL")
    candidate: str = setting("", "The edited skill.", metavar="SKILL")
    files: tuple[str, ...] = setting((), argument=True, keyword=False)
    changed: bool = setting(
        False, "Gate every skill that differs from git:REF, each on its own tasks and harness.", keyword=False
    )
    strict: bool = setting(False, "With git:REF, fail on every bound, its flag given or not, and on weakened tasks.")
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    split: SplitChoice = like(EvalOptions, "split")
    also_model: tuple[str, ...] = like(OptimizeSkillOptions, "also_model")
    cut_untested: bool = like(ShrinkOptions, "cut_untested", help="Advise even a cut that no task tests.")
    allow_untested: bool = setting(False, "Let a change through that no rollout tested; it is still named.")
    accept_task_changes: bool = setting(False, "With --changed, run only today's tasks and settings, not the base's.")
    cache_evaluation: bool = like(PipelineOptions, "cache_evaluation", section="Caps")


@dataclass(frozen=True, kw_only=True)
class TriggersOptions(RunOptions):
    TAKES = (SpendingOptions, ClusterOptions, AgentOptions)

    skills: tuple[str, ...] = setting((), argument=True, metavar="[SKILL]...")
    harness: Path | None = like(OptimizeSkillOptions, "harness", shown="the first from init")
    count: int = setting(10, "Queries to draft for each skill that has none.", least=0, most=1000)
    reflection_lm: str | None = like(SearchOptions, "reflection_lm", help="The model or agent that drafts.")
    output: Path | None = setting(None, "The page to write.", shown=".superqode/triggers.html, with --live")
    cache_evaluation: bool = like(CheckOptions, "cache_evaluation")


@dataclass(frozen=True, kw_only=True)
class StageOptions(PipelineOptions, BoundsOptions, CiOptions):
    TAKES = (RunOptions, OutputOptions, BoundsOptions, CiOptions)

    baseline: str | None = like(CheckOptions, "baseline", default=None)
    candidate: str | None = like(CheckOptions, "candidate", default=None)
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    split: SplitChoice = like(EvalOptions, "split")
    margin: float = like(ShrinkOptions, "margin", help="A shorter candidate is advised if its loss is under this.")
    cut_untested: bool = like(CheckOptions, "cut_untested")
    engine: str = OUTSIDE
    max_metric_calls: int | None = 0
    """With no rollouts to search with, nothing can be pruned or repaired: the candidate stands or falls whole."""


@dataclass(frozen=True, kw_only=True)
class ExportOptions(RootOptions, BoundsOptions):
    skill: str = setting(REQUIRED, argument=True)
    project: Path = setting(REQUIRED, "The workspace to write.", path="new folder")
    tasks: Path | None = like(RunOptions, "tasks")
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    live_eval: bool = setting(False, "Put --live in the workspace's commands, so that they call the model.")
    force: bool = setting(False, "Replace an earlier export in --project, its candidate too.")


@dataclass(frozen=True, kw_only=True)
class InitOptions(RootOptions):
    skill: str = setting(REQUIRED, argument=True)
    model: str | None = setting(
        None, "provider/model, such as openai/gpt-5-mini or ollama/qwen3.5:9b.", metavar="MODEL"
    )
    provider: str | None = setting(None, "The provider of a bare --model.", metavar="NAME")
    runtime: Literal["builtin", "claude", "codex", "opencode", "pi"] | None = setting(
        None, "An agent CLI to run the skill in. It needs no key of its own."
    )
    base_url: str | None = setting(None, "The model's server, if it is not the provider's usual one.", metavar="URL")
    new: bool = setting(False, "Start a skill that does not exist yet, named SKILL.")
    description: str | None = setting(None, "With --new: what the skill does, and when to use it.")


@dataclass(frozen=True, kw_only=True)
class DraftOptions(RunOptions):
    TAKES: ClassVar[tuple[object, ...]] = ("live", "max_cost", "max_rollouts", "judge_lm", AgentOptions)

    skill: str = setting(REQUIRED, argument=True)
    count: int | None = setting(None, "How many tasks to add.", least=1, most=1000, shown="30, or 8 with --harder")
    harder: bool = setting(False, "Run each draft, and keep only the fair ones that the skill fails twice.")
    tries: int | None = setting(None, "With --harder, the most drafts to run.", least=1, most=1000, shown=USUAL_TRIES)
    focus: str | None = setting(None, "What to test, such as a rule that the skill does not state yet.")
    untested: bool = setting(False, "Draft tasks for the passages that `skills coverage` found untested.")
    triggers: bool = setting(False, "Draft queries that should load the skill, and near misses that should not.")
    tasks: Path | None = like(
        RunOptions, "tasks", help="Existing tasks, not to be repeated.", shown="the skill's evals"
    )
    output: Path | None = setting(None, "The file to create or add to.", shown="a YAML --tasks, or tasks/SKILL.yaml")
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    reflection_lm: str | None = like(SearchOptions, "reflection_lm", help="The model or agent that drafts.")
    timeout: float | None = like(HarnessOptions, "timeout", help="For one model call.", shown=600)

    @property
    def most_tries(self) -> int:
        return self.tries or USUAL_TRIES


@dataclass(frozen=True, kw_only=True)
class ImportOptions(DraftOptions):
    TAKES = ("live", "max_cost", ModelOptions, "tasks", "output", "harness", "reflection_lm", "timeout")

    skill: str = setting(REQUIRED, argument=True)
    logs: tuple[str, ...] = setting((), argument=True, metavar="[LOG]...")
    agent: Literal["claude", "codex", "opencode", "pi"] | None = setting(
        None, "Read only this agent's logs.", flags=("--from", "--agent")
    )
    count: int = setting(30, "The most moments to draft tasks from.", least=1, most=1000)


@dataclass(frozen=True, kw_only=True)
class AuditOptions(RunOptions):
    TAKES = ("tasks", "confirm_rollouts", SpendingOptions, HarnessOptions)

    named: str | None = setting(None, argument=True, metavar="[SKILL]")
    skill: str | None = setting(None, "The skill that the tasks test.", metavar="SKILL", shown="the harness's only one")
    harness: Path | None = like(OptimizeSkillOptions, "harness")
    live: bool = setting(False, "Also run each task, with the skill and without.")
    repeats: int = setting(3, "Samples of each task, on each side.", least=1)


@dataclass(frozen=True, kw_only=True)
class RunReference(RootOptions):
    run: str = setting(REQUIRED, argument=True)


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(RunReference):
    task: tuple[str, ...] = setting((), "Show the work on this task, before and after.", metavar="ID")
    details: bool = setting(False, "Also show every score, the search, the spend and other ways to go on.")
    in_browser: bool = setting(False, "Open the report page in a browser.", flags=("--open",))


@dataclass(frozen=True, kw_only=True)
class AdoptOptions(RunReference):
    edits: tuple[int, ...] | None = setting(None, "Adopt only these, as `skills review` numbers them.", metavar="1,3")
    live: bool = setting(False, "Call the model, to gate the subset that --edits names.")
    allow_regressions: bool = setting(False, "Take the run's trade: a net gain that breaks the tasks it names.")
    force: bool = setting(False, "Even if the run regressed, a file has changed, or the subset is not gated.")


@dataclass(frozen=True, kw_only=True)
class ReviseOptions(PipelineOptions, BoundsOptions):
    """A setting that is left out keeps the value that the run had."""

    TAKES = (
        *("live", "max_rollouts", "max_cost", "max_workers", "timeout", "output", "force"),
        *(GateOptions, RootOptions, BoundsOptions),
    )

    run: str = like(RunReference, "run")
    candidate: Path | None = setting(
        None,
        "Your version: a SKILL.md or a skill's folder.",
        flags=("--from", "--candidate"),
        path="file or folder",
        shown="$EDITOR",
    )


@dataclass(frozen=True, kw_only=True)
class OverruleOptions(RootOptions):
    run: str = like(RunReference, "run")
    task: str = setting(REQUIRED, argument=True)
    check: int | None = setting(None, "Its place among the task's checks.", shown="the only judge check", least=1)
    side: Literal["baseline", "candidate"] = setting(REQUIRED, "Whose answer you rule on.")
    passed: bool = setting(False, "The statement holds.", flags=("--pass",))
    failed: bool = setting(False, "The statement does not hold.", flags=("--fail",))
    why: str = setting(REQUIRED, "Your reason, for the report.")


@dataclass(frozen=True, kw_only=True)
class CommentOptions(RootOptions):
    run: str = like(RunReference, "run")
    task: str | None = setting(None, argument=True)
    say: str | None = setting(None, "Your remark: what the work should do, or what is wrong with it.", metavar="TEXT")
    all_tasks: bool = setting(False, "Make it a check of every task.")
    feedback: Path | None = setting(
        None, "The feedback.json of a review page or of skill-creator.", flags=("--from", "--feedback")
    )


@dataclass(frozen=True, kw_only=True)
class RollbackOptions(RootOptions):
    skill: str = setting(REQUIRED, argument=True)
    force: bool = setting(False, "Even if the live file has changed since it was adopted.")


@dataclass(frozen=True, kw_only=True)
class ListOptions(RootOptions):
    harness: Path | None = setting(None, "A spec whose skills_dir is searched too.")


@dataclass(frozen=True, kw_only=True)
class DemoOptions:
    folder: Path = setting(REQUIRED, argument=True, metavar="DIR", path="new folder")


@dataclass(frozen=True, kw_only=True)
class CompletionOptions:
    shell: Literal["bash", "zsh", "fish"] = setting(REQUIRED, argument=True, metavar="{bash|zsh|fish}")


@dataclass(frozen=True)
class NoOptions:
    pass
