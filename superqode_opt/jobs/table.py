"""Every command, declared once. The command line, the Python API and the TUI's colon commands are made from this table.

A job's parts are named as an entry point names them, and are imported on use. So `--help` is quick, no job loads
another, and the core never imports `extras`.
"""

from dataclasses import dataclass
from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from superqode_opt.core.progress import Monitor


@dataclass(frozen=True)
class Job:
    name: str
    summary: str
    options: str
    """A class whose settings are the job's flags and keywords."""
    work: str
    """A function from the options, and a `monitor` if it has that parameter, to the result.

    The command exits with the result's `exit_code`, or with 0 if it has none.
    """
    view: str | None = None
    """A function from the result to blocks, or to a text that is printed as it is.

    `--json` prints `result.document()`, or else the fields of the result. A job with no view has no `--json`.
    """
    details: str = ""
    """The rest of the command's help."""
    asks: bool = False
    """It calls `monitor.confirm`, so it has `--yes`."""
    hidden: bool = False

    def run(self, options: object, monitor: "Monitor") -> Any:
        work = load(self.work)
        if "monitor" in signature(work).parameters:
            return work(options, monitor)
        return work(options)


def load(part: str) -> Any:
    """What `module:name` refers to in this package."""
    module, name = part.split(":")
    return getattr(import_module(f"superqode_opt.{module}"), name)


GROUPS = {
    "skills": "Optimize a skill, review the result, adopt it.",
    "tasks": "Draft tasks for a skill, import them from logs, and audit a task file.",
    "skillopt": "Check or stage a skill edit made by hand or by another tool.",
    "harness": "Measure, compare and optimize harness specs.",
    "local": "Choose among the models of a local server.",
    "loop": "Improve a text with a coding agent as the proposer.",
}
HEADINGS = {
    "Improve a skill": (
        "init",
        "tasks draft",
        "tasks import",
        "skills optimize",
        "skills review",
        "skills revise",
        "skills comment",
        "skills adopt",
    ),
    "Gate a pull request": ("skillopt check", "skillopt stage"),
    "Shrink a skill": ("skills coverage", "skills shrink"),
    "Look after a library": ("skills triggers", "skills list", "harness eval", "tasks audit"),
    "Less often": ("demo", "completion", "tui", "harness optimize", "optimize", "loop init", "local optimize"),
}
"""The program's own help lists these, by what the user is there to do. A group's help lists all that it holds."""

_PRINTOUT = "extras.printout:printout_view"
_RUN = "RUN is a run's folder, its name, or latest."
_ANY_RUN = "RUN is a run's folder, its name or latest, or the folder of a metaharness run."

_JOBS = (
    Job(
        "init",
        "Start here: write a harness and a starter task file.",
        options="jobs.options:InitOptions",
        work="jobs.starting.init:init",
        view="jobs.starting.init:init_view",
        details="SKILL is a name or a path. No model is called, and no file is overwritten.",
    ),
    Job(
        "tasks draft",
        "Have a model draft tasks, for you to read.",
        options="jobs.options:DraftOptions",
        work="jobs.starting.draft:draft_tasks",
        view="jobs.starting.draft:drafted_view",
        details="Invalid, weak and duplicate drafts are dropped. What the file already holds stays as it is. "
        "With --harder, each draft is run, and only fair ones that the skill fails are added.",
    ),
    Job(
        "tasks import",
        "Make tasks of the times that you corrected your agent.",
        options="jobs.options:ImportOptions",
        work="extras.logs.job:import_tasks",
        view="extras.logs.job:imported_view",
        details="It reads this project's logs of Claude Code, Codex, OpenCode and pi, or each LOG, which is a file or "
        "a folder. Without --live it shows what it would send to the model.",
    ),
    Job(
        "skills optimize",
        "Search for small edits, prove them, and stage the winner.",
        options="jobs.options:OptimizeSkillOptions",
        work="jobs.optimize_skill:optimize_skill",
        view="views.run:run_view",
        details="SKILL is a name or a path. The live file is never written: `skills adopt` does that. "
        "With --target description, MORE skills' descriptions are tuned together with it.",
    ),
    Job(
        "skills review",
        "Show a run's result, and each edit with its evidence.",
        options="jobs.options:ReviewOptions",
        work="jobs.review:review_run",
        view="jobs.review:review_view",
        details=_RUN,
    ),
    Job(
        "skills revise",
        "Reword the staged change, and gate your version.",
        options="jobs.options:ReviseOptions",
        work="jobs.stage_skill:revise_run",
        view="views.run:run_view",
        details=f"{_RUN} Without --from, it opens $EDITOR. Your version is staged as a new run, which has RUN's "
        "settings, reuses its samples of the baseline, and keeps the reason for each edit. "
        "Exits as `skillopt stage` does.",
    ),
    Job(
        "skills comment",
        "Turn your remark on the work into a check of that task.",
        options="jobs.options:CommentOptions",
        work="jobs.comment:comment",
        view="jobs.comment:comment_view",
        details="RUN is a run's folder, its name, latest, or a task file. The remark is added to the task file as a "
        "judge check, which the agent under test never sees. No model is called.",
        asks=True,
    ),
    Job(
        "skills overrule",
        "Put your ruling on one judge check in the place of the judge's.",
        options="jobs.options:OverruleOptions",
        work="jobs.overrule:overrule",
        view="views.run:run_view",
        details=f"{_RUN} Its result is worked out again, and no model is called.",
    ),
    Job(
        "skills adopt",
        "Write the staged edits to the skill. `skills rollback` undoes it.",
        options="jobs.options:AdoptOptions",
        work="jobs.adopt:adopt_run",
        view="jobs.adopt:adoption_view",
        details=f"{_RUN} Exits 2 if the run regressed or the gate refuses the subset.",
        asks=True,
    ),
    Job(
        "skills rollback",
        "Undo a skill's last adoption.",
        options="jobs.options:RollbackOptions",
        work="jobs.adopt:roll_back_skill",
        view="jobs.adopt:adoption_view",
        asks=True,
    ),
    Job(
        "skillopt check",
        "Fail if an edit breaks a task that the skill solved before.",
        options="jobs.options:CheckOptions",
        work="jobs.check:check_skills",
        view="jobs.check:checked_view",
        details="It checks the candidate's bounds and, with --tasks and --live, gates it. FILES are more candidates, "
        "as a commit hook passes them. Exits 1 if one is out of bounds, and 2 if it breaks a task.",
    ),
    Job(
        "skillopt stage",
        "Prove and stage an edit made by hand or by another tool.",
        options="jobs.options:StageOptions",
        work="jobs.stage_skill:stage_skill",
        view="views.run:run_view",
        details="It is staged whole or not at all. Exits 1 if it is out of bounds, and 2 if the gate blocks it.",
    ),
    Job(
        "skillopt export",
        "Write a workspace in which another optimizer, or a coding agent, can improve a skill.",
        options="jobs.options:ExportOptions",
        work="jobs.export_skill:export_skill",
        view="jobs.export_skill:export_view",
        details="It holds the skill, the held-in tasks, the bounds and the commands to score a candidate.",
    ),
    Job(
        "skills coverage",
        "Show which passages the tasks need, and which they never test.",
        options="jobs.options:CoverageOptions",
        work="jobs.coverage:coverage",
        view="views.coverage:coverage_view",
    ),
    Job(
        "skills shrink",
        "Make a skill shorter, with proof that the tasks lose nothing.",
        options="jobs.options:ShrinkOptions",
        work="jobs.optimize_skill:shrink_skill",
        view="views.run:run_view",
        details="It cuts what is redundant, says the rest in fewer words, and stages the result. "
        "A passage that no task bears on keeps its meaning.",
    ),
    Job(
        "skills triggers",
        "Show which skills take each other's requests.",
        options="jobs.options:TriggersOptions",
        work="jobs.library.triggers:triggers",
        view="views.collisions:triggers_view",
        details="With all of them installed, it runs the trigger set of each SKILL, or of all, and drafts one for a "
        "skill that has none. Without --live it gives the size of each description, and the names that are taken "
        "twice.",
    ),
    Job(
        "skills list",
        "List the project's skills. `skills runs` lists the runs.",
        options="jobs.options:ListOptions",
        work="jobs.review:skill_list",
        view="jobs.review:skills_view",
    ),
    Job(
        "skills runs",
        "List the runs, the latest first.",
        options="harness.options:RootOptions",
        work="jobs.review:run_list",
        view="jobs.review:runs_view",
    ),
    Job(
        "harness eval",
        "Score a skill or a harness on tasks.",
        options="jobs.options:EvalOptions",
        work="jobs.evaluate:evaluate",
        view="views.evaluation:eval_view",
        details="Variants are gated. Exits 2 if one breaks a task that the baseline solves, "
        "and 1 if a task could not be measured.",
    ),
    Job(
        "tasks audit",
        "Find weak, unfair, duplicate and flaky tasks.",
        options="jobs.options:AuditOptions",
        work="jobs.starting.audit:audit",
        view="jobs.starting.audit:audit_view",
        details="Without --live it calls no model and runs no command. Exits 1 only if a task could not be measured.",
    ),
    Job(
        "tasks schema",
        "Print the JSON Schema of a task file, for an editor.",
        options="jobs.options:NoOptions",
        work="jobs.starting.init:print_schema",
    ),
    Job(
        "demo",
        "Write an example project that needs no key.",
        options="jobs.options:DemoOptions",
        work="jobs.starting.init:write_demo",
        view="jobs.starting.init:demo_view",
        details="DIR gets a skill, its tasks and a harness for a small local model. No file is overwritten.",
    ),
    Job(
        "completion",
        "Print the script that turns on tab completion.",
        options="jobs.options:CompletionOptions",
        work="cli.output:print_completion",
        details="\b\n"
        'bash 4.4 or later, in ~/.bashrc:      eval "$(superqode-opt completion bash)"\n'
        'zsh, in ~/.zshrc after compinit:      eval "$(superqode-opt completion zsh)"\n'
        "fish, in ~/.config/fish/config.fish:  superqode-opt completion fish | source",
    ),
    Job(
        "tui",
        "Run, review and adopt on one screen.",
        options="extras.options:TuiOptions",
        work="extras.tui.app:run_tui",
        details="It takes any command after a colon, as in `:skills optimize review --harness harness.yaml`.",
    ),
    Job(
        "harness optimize",
        "Improve a harness spec, and stage the winner.",
        options="extras.options:OptimizeHarnessOptions",
        work="extras.metaharness.job:optimize_harness",
        view=_PRINTOUT,
        details="It calls the model unless --dry-run is given. With a metaharness --backend, --model is that agent's.",
    ),
    Job(
        "harness optimize-inspect",
        "Summarise an optimization.",
        options="jobs.options:RunReference",
        work="extras.metaharness.inspection:inspect_run",
        view=_PRINTOUT,
        details=_ANY_RUN,
    ),
    Job(
        "harness optimize-ledger",
        "List each candidate with its parent, change, score and fate.",
        options="jobs.options:RunReference",
        work="extras.metaharness.inspection:list_candidates",
        view=_PRINTOUT,
        details=_ANY_RUN,
    ),
    Job(
        "harness optimize-score",
        "Run one task of an exported project on ./harness.yaml. metaharness calls this, and reads the exit code.",
        options="extras.options:ScoreOptions",
        work="extras.metaharness.project:score_task",
        view=_PRINTOUT,
        hidden=True,
    ),
    Job(
        "optimize",
        "Improve any text against an evaluator script.",
        options="extras.options:OptimizeTextOptions",
        work="extras.text:optimize_text",
        view=_PRINTOUT,
        details="It starts at once: there is no --live. Higher scores are better, on any scale.",
    ),
    Job(
        "loop init",
        "Start a loop in which a coding agent proposes the edits.",
        options="extras.options:StartOptions",
        work="extras.loop.steps:init",
        view=_PRINTOUT,
    ),
    Job(
        "loop eval",
        "Score a candidate, and keep its diagnostics.",
        options="extras.options:LoopEvalOptions",
        work="extras.loop.steps:evaluate",
        view=_PRINTOUT,
        details="An evaluator that crashes, hangs or prints no number is recorded as an error, which never wins.",
    ),
    Job(
        "loop mutate",
        "Add a candidate.",
        options="extras.options:MutateOptions",
        work="extras.loop.steps:mutate",
        view=_PRINTOUT,
    ),
    Job(
        "loop status",
        "Show the scores, the next parent and whether to stop.",
        options="extras.options:StatusOptions",
        work="extras.loop.steps:status",
        view=_PRINTOUT,
    ),
    Job(
        "loop traces",
        "Show candidates with the evaluator's diagnostics.",
        options="extras.options:TracesOptions",
        work="extras.loop.steps:traces",
        view=_PRINTOUT,
    ),
    Job(
        "loop export",
        "Write the best candidate, byte for byte.",
        options="extras.options:LoopExportOptions",
        work="extras.loop.steps:export",
        view=_PRINTOUT,
    ),
    Job(
        "loop install-skill",
        "Install the skill that teaches an agent this loop.",
        options="extras.options:InstallOptions",
        work="extras.loop.steps:install_skill",
        view=_PRINTOUT,
        details="Claude Code reads only .claude/skills: give it as --dir.",
    ),
    Job(
        "local optimize",
        "Rank a local server's models for each role.",
        options="extras.options:LocalOptions",
        work="extras.local:optimize_local",
        view=_PRINTOUT,
        details="By score, and then speed. A model that cannot chat is skipped. "
        "Exits 1 if a role is left with no model.",
    ),
)

JOBS = {job.name: job for job in _JOBS}
