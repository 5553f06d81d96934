"""`skills coverage`."""

import json
from contextlib import ExitStack, closing
from dataclasses import asdict, replace

from superqode_opt.core.command_line import command_line
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.files import write_atomically
from superqode_opt.core.progress import Monitor
from superqode_opt.core.state import make_ignored_folder
from superqode_opt.core.text import listing
from superqode_opt.experiment.arm import Arm
from superqode_opt.experiment.metered_model import MeteredModel
from superqode_opt.experiment.plan import design_exploration
from superqode_opt.harness.assistants import assistant_model
from superqode_opt.harness.spec.loading import load_spec
from superqode_opt.jobs.inputs import choose_files, read_harness, without_answers
from superqode_opt.jobs.layout import coverage_path, harness_flags, name_or_path
from superqode_opt.jobs.options import CoverageOptions
from superqode_opt.jobs.pipeline import require_a_priced_proposer
from superqode_opt.jobs.running import open_experiment
from superqode_opt.jobs.shrink_skill import passages_of
from superqode_opt.jobs.skills import read_skill
from superqode_opt.models.connect import connect
from superqode_opt.runs.passages import passage_rows
from superqode_opt.runs.run_folder import shown_path
from superqode_opt.search.scorer import Scorer
from superqode_opt.search.shrinking.ablation import usual_budget
from superqode_opt.search.shrinking.coverage import Coverage
from superqode_opt.search.shrinking.editor import Editor
from superqode_opt.skill.passages import Outline
from superqode_opt.skill.shrinkable import Shrinkable
from superqode_opt.tasks.usable import require_checks, tasks_in
from superqode_opt.views import wording
from superqode_opt.views.coverage import CoverageReport
from superqode_opt.views.page import render_coverage


def coverage(options: CoverageOptions, monitor: Monitor) -> CoverageReport:
    skill = read_skill(options.skill, options.root, load_spec(options.harness).context.skills_dir)
    files = choose_files(options.harness, options, skill)
    file = files.read_tasks()
    tasks = tasks_in(file, options.split)
    require_checks(file, tasks)
    (skill,) = without_answers(file, skill)
    harness = read_harness(files.spec, options, skill, tasks)
    reader = assistant_model("--reflection-lm", options.reflection_lm, harness)
    if options.max_cost is not None:
        require_a_priced_proposer(reader)
    arm, count, outline = Arm(harness, skill.snapshot), harness.token_count, Outline(skill.snapshot)
    usual = usual_budget(len(tasks), len(passages_of(skill, outline)))
    wanted = usual if options.max_metric_calls is None else options.max_metric_calls
    design = design_exploration(f"the coverage of skill {skill.name}", harness.label, arm, tasks, options, wanted)
    warnings = (*skill.warnings, *file.warnings, *design.plan.warnings)
    plan = replace(design.plan, proposer=str(reader or "none"), found_files=files.found, warnings=warnings)
    monitor.planned(plan)
    report = CoverageReport(skill=skill.name, tokens=count.of(skill.snapshot), tokens_counted=count.method, plan=plan)
    if not options.live:
        return report

    with ExitStack() as stack:
        experiment, editor = stack.enter_context(open_experiment(design, options, monitor)), None
        if reader:
            backend = stack.enter_context(closing(connect(reader, timeout=options.model_timeout, max_workers=1)))
            editor = Editor(MeteredModel(reader, backend, experiment))
        experiment.announce("measure")
        (card,) = experiment.measure([arm], tasks, pool="search")
        if errors := card.with_status("error"):
            raise RolloutError(f"The skill cannot be measured on {listing(errors)}: {card.typical(errors[0]).reason}")
        experiment.announce("search")
        scorer = Scorer(experiment, arm, Shrinkable.of(skill, count), tasks, card)
        found = Coverage(outline, outline.files, scorer, tasks, editor)

    journal, rows, stored = experiment.journal, passage_rows(found.worths), coverage_path(skill, options.root)
    statuses, name = {row.status for row in rows}, name_or_path(skill, options.root)
    flags = {"tasks": file.path, **harness_flags(files.spec_path, options), "live": True}
    report = replace(
        report,
        live=True,
        score=card.score,
        passages=rows,
        notes=(*found.notes, *([wording.never_loaded()] if card.skill_never_loaded else [])),
        total_rollouts=journal.paid.total(),
        usage=journal.task_usage + journal.judge_usage + journal.proposer_usage,
        page_path=shown_path(stored.with_suffix(".html")),
        draft_command=command_line("tasks", "draft", name, untested=True, **flags) if "untested" in statuses else None,
        shrink_command=command_line("skills", "shrink", name, **flags) if "redundant" in statuses else None,
    )
    make_ignored_folder(stored.parent)
    write_atomically(stored.with_suffix(".html"), render_coverage(report))
    write_atomically(stored, json.dumps(asdict(report), indent=2) + "\n")
    return report
