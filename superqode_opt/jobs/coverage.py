"""`skills coverage`."""

import json
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import make_ignored_folder, shown_path, write_atomically
from superqode_opt.core.progress import Monitor
from superqode_opt.core.text import listing
from superqode_opt.experiment.journal import Phase
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import Design, PhaseClaim, first_pass, plan_work, price_of_a_proposal
from superqode_opt.harness.routing import assistant_model
from superqode_opt.jobs.measuring import open_experiment
from superqode_opt.jobs.optimize_skill import passages_of
from superqode_opt.jobs.options import CoverageOptions
from superqode_opt.jobs.pipeline import require_a_priced_proposer
from superqode_opt.jobs.project import Project, coverage_path, load_project
from superqode_opt.jobs.skills import read_skill, skills_dir_of
from superqode_opt.models.base import Model
from superqode_opt.models.connect import connect
from superqode_opt.runs.rows import passage_rows
from superqode_opt.search.engine import Scorer
from superqode_opt.search.shrinking.ablation import usual_budget
from superqode_opt.search.shrinking.coverage import Coverage, Editor
from superqode_opt.skill.passages import Outline
from superqode_opt.skill.skill import Shrinkable
from superqode_opt.tasks.task import require_checks
from superqode_opt.views import wording
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.page import render_page


def coverage(options: CoverageOptions, monitor: Monitor) -> CoverageReport:
    skill = read_skill(options.skill, options.root, skills_dir_of(options.harness))
    project = load_project(options, options.harness, skill, split=options.split)
    require_checks(project.task_file, project.tasks)
    skill = project.skill
    reader = assistant_model("--reflection-lm", options.reflection_lm, project.harness)
    if options.firm_cap is not None:
        require_a_priced_proposer(reader)
    outline = Outline(skill.snapshot)
    design = _design(project, outline, reader, options)
    monitor.planned(design.plan)
    count = project.harness.token_count
    report = CoverageReport(
        skill=skill.name, tokens=count.of(skill.snapshot), tokens_counted=count.method, plan=design.plan
    )
    if not options.live:
        return report

    (arm,) = design.arms
    with ExitStack() as stack:
        experiment = stack.enter_context(open_experiment(design, options, monitor))
        editor = None
        if reader:
            backend = stack.enter_context(closing(connect(reader, timeout=options.model_timeout, max_workers=1)))
            editor = Editor(MeteredModel(reader, backend, experiment))
        experiment.announce("measure")
        (card,) = experiment.measure([arm], project.tasks, pool="search")
        experiment.restate(design, every_task=True)
        if errors := card.with_status("error"):
            raise RolloutError(f"The skill cannot be measured on {listing(errors)}: {card.typical(errors[0]).reason}")
        experiment.announce("search")
        scorer = Scorer(experiment, arm, Shrinkable.of(skill, count), project.tasks, card)
        found = Coverage(outline, outline.files, scorer, project.tasks, editor)

    journal = experiment.journal
    notes = list(found.notes)
    if card.skill_never_loaded:
        notes.append(wording.NEVER_LOADED)
    passages = passage_rows(found.worths)
    statuses = {row.status for row in passages}
    path = coverage_path(skill, options.root)
    page = path.with_suffix(".html")
    report = replace(
        report,
        live=True,
        score=card.score,
        passages=passages,
        notes=tuple(notes),
        total_rollouts=journal.paid.total(),
        usage=journal.task_usage + journal.judge_usage + journal.proposer_usage,
        draft_command=project.command("tasks", "draft", untested=True) if "untested" in statuses else None,
        shrink_command=project.command("skills", "shrink") if "redundant" in statuses else None,
        page_path=shown_path(page),
    )
    make_ignored_folder(path.parent)
    write_atomically(page, render_page("coverage.html.j2", report=report))
    write_atomically(path, json.dumps(asdict(report), indent=2) + "\n")
    return report


def _design(project: Project, outline: Outline, reader: Model | None, options: CoverageOptions) -> Design:
    skill = project.skill
    searching = usual_budget(len(project.tasks), len(passages_of(skill, outline)))
    if options.max_metric_calls is not None:
        searching = options.max_metric_calls
    work = dict.fromkeys(project.arms(skill.snapshot), project.tasks)
    claims: dict[Phase, PhaseClaim] = {
        "baseline": first_pass(work, options),
        "search": PhaseClaim(wanted=searching, usual=searching // 2),
    }
    design = plan_work(f"the coverage of skill {skill.name}", work, claims, options)
    design = design.helped(price_of_a_proposal(reader, next(iter(work))))
    return design.showing(
        *skill.warnings, *project.task_file.warnings, proposer=str(reader or "none"), found_files=project.found_files
    )
