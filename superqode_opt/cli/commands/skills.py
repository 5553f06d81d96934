"""`skills`."""

import shlex
from dataclasses import replace
from pathlib import Path

from superqode_opt.cli import groups
from superqode_opt.cli.output import NOTHING_RAN
from superqode_opt.cli.watching import watched, watching
from superqode_opt.core.settings import setting
from superqode_opt.jobs.options import (
    AdoptOptions,
    CoverageOptions,
    OptimizeSkillOptions,
    OverruleOptions,
    ReviseOptions,
    RollbackOptions,
    RunReference,
    ShrinkOptions,
    TriggersOptions,
)

skills = groups.group("skills", "Optimize a skill, review the result, adopt it.")


@skills.command()
def optimize(options: OptimizeSkillOptions, as_json: bool) -> int:
    """Search for small edits to SKILL, gate and prove them, and stage the winner.

    SKILL is a name or a path. The live file is never written: `skills adopt` does that.
    With --target description, MORE skills' descriptions are tuned together with it.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.jobs.optimize_skill import optimize_skill

    return show_run(watched(optimize_skill, options, as_json), as_json)


@skills.command()
def shrink(options: ShrinkOptions, as_json: bool) -> int:
    """Make SKILL shorter, prove that the tasks lose nothing, and stage the result.

    It cuts what is redundant and says the rest in fewer words. A passage that no task bears on keeps its meaning.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.jobs.shrink_skill import shrink_skill

    return show_run(watched(shrink_skill, options, as_json), as_json)


@skills.command()
def coverage(options: CoverageOptions, as_json: bool) -> None:
    """Map each passage of SKILL as needed, redundant or untested."""
    from superqode_opt.cli.views.coverage import show_coverage
    from superqode_opt.jobs.coverage import coverage

    show_coverage(watched(coverage, options, as_json), as_json)


@skills.command()
def review(
    named: RunReference,
    as_json: bool,
    task: tuple[str, ...] = setting((), "Show this task's outputs, before and after.", metavar="ID"),
    in_browser: bool = setting(False, "Open the report page in a browser.", flags=("--open",)),
) -> None:
    """Show RUN's verdict, and each edit with its evidence.

    RUN is a run's folder, its name, or latest.
    """
    from superqode_opt.cli.views.review import show_review, show_tasks
    from superqode_opt.jobs.review import open_page, review, tasks_named

    found = review(named.run, root=named.root)
    if in_browser:
        with watching(as_json):
            open_page(found)
    if task:
        show_tasks(tasks_named(found.record, task), as_json)
    else:
        show_review(found, as_json)


@skills.command()
def revise(options: ReviseOptions, as_json: bool) -> int:
    """Reword RUN's change in $EDITOR, then gate your version and stage it as a new run.

    RUN is a run's folder, its name, or latest. The new run has RUN's settings, reuses its samples of the baseline,
    and keeps the reason for each edit. Exits as `skillopt stage` does.
    """
    from superqode_opt.cli.views.run import show_run, show_unrun
    from superqode_opt.core.progress import Plan
    from superqode_opt.jobs.revise import open_editor, revise, write_draft
    from superqode_opt.jobs.stage_skill import exit_code

    advice = NOTHING_RAN
    if options.candidate is None:
        draft, files = write_draft(options)
        open_editor(files)
        options = replace(options, candidate=draft)
        advice = f"Nothing ran, and your draft is kept. To gate it, add:\n  --from {shlex.quote(str(draft))} --live"
    result = watched(revise, options, as_json)
    if isinstance(result, Plan):
        show_unrun(result, as_json, advice)
        return 0
    show_run(result, as_json)
    return exit_code(result)


@skills.command()
def overrule(options: OverruleOptions, as_json: bool) -> int:
    """Put your ruling on one judge check of TASK in the place of the judge's, and work RUN's verdict out again.

    RUN is a run's folder, its name, or latest. No model is called.
    """
    from superqode_opt.cli.views.run import show_run
    from superqode_opt.jobs.overrule import overrule

    return show_run(overrule(options), as_json)


@skills.command()
def adopt(options: AdoptOptions, yes: bool, as_json: bool) -> None:
    """Write RUN's staged text, or some of its edits, to the live file.

    RUN is a run's folder, its name, or latest. Exits 2 if the run regressed or the gate refuses the subset.
    """
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.jobs.adopt import adopt, edit_numbers, history_root

    gate_results: list[str] = []
    with watching(as_json) as monitor:
        adoption = adopt(**vars(options), confirm=confirmer(yes, as_json), monitor=monitor, gated=gate_results.append)
    taken = adoption.edits or edit_numbers(options.run, root=options.root, allow_regressions=options.allow_regressions)
    show_adoption(
        adoption, history_root(options.run, root=options.root), as_json, gate="".join(gate_results), edits=taken
    )


@skills.command()
def rollback(options: RollbackOptions, yes: bool, as_json: bool) -> None:
    """Undo SKILL's last adoption."""
    from superqode_opt.cli.views.adoption import confirmer, show_adoption
    from superqode_opt.jobs.adopt import rollback

    show_adoption(rollback(**vars(options), confirm=confirmer(yes, as_json)), options.root, as_json)


@skills.command()
def triggers(options: TriggersOptions, as_json: bool) -> int:
    """Show which skills take each other's queries, with all of them installed.

    It runs the trigger set of each SKILL, or of all, and drafts one for a skill that has none.
    Without --live it gives the size of each description, and the names that are taken twice.
    """
    from superqode_opt.cli.views.triggers import show_triggers
    from superqode_opt.jobs.library.triggers import triggers

    report = watched(triggers, options, as_json)
    show_triggers(report, as_json)
    return report.exit_code


@skills.command("list")
def list_(
    root: Path, as_json: bool, harness: Path | None = setting(None, "A spec whose skills_dir is searched too.")
) -> None:
    """List the skills that can be named."""
    from superqode_opt.cli.views.lists import show_skills
    from superqode_opt.jobs import listing

    show_skills(listing.skills(root, harness), as_json)


@skills.command()
def runs(root: Path, as_json: bool) -> None:
    """List the runs, the latest first."""
    from superqode_opt.cli.views.lists import show_runs
    from superqode_opt.jobs import listing

    show_runs(listing.runs(root), as_json)
