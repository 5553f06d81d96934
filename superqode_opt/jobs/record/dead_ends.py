"""What else is worth running, after a search that found nothing to advise."""

from superqode_opt.core.command_line import command_line
from superqode_opt.jobs.layout import harness_flags, name_or_path
from superqode_opt.runs.record import NextJob, RunRecord
from superqode_opt.runs.run import Run
from superqode_opt.skill.description import Description
from superqode_opt.skill.skill import Skill


def next_jobs(run: Run, record: RunRecord) -> tuple[NextJob, ...]:
    """The one that fits best comes first. Each has this run's harness, tasks and models, and only prints its plan."""
    skill = run.job.artifact
    if not isinstance(skill, Skill) or isinstance(skill, Description) or not (skill.path and record.searched):
        return ()
    if record.skill_never_loaded:  # Its description comes first, which the warning says.
        return ()
    options = run.options
    name = name_or_path(skill, options.root)
    flags = harness_flags(getattr(options, "harness", None), options) | {"tasks": options.tasks}
    # Drafting and saving need a model that writes, so a run that had none passes none on.
    writer = options.reflection_lm if run.job.proposer else None
    drafting = flags | {"reflection_lm": writer, "user_lm": None}
    objective = run.job.objective
    was_a_shrink = not (objective.seeks_gain or objective.saves)

    jobs = []
    if not objective.saves and record.spend.tasks.cost:
        command = command_line("skills", "optimize", name, goal="cost", reflection_lm=writer, **flags)
        jobs.append(NextJob("cost", command))
    if not was_a_shrink:
        command = command_line("skills", "shrink", name, reflection_lm=options.reflection_lm, **flags)
        jobs.append(NextJob("shrink", command))
    harder = NextJob("harder", command_line("tasks", "draft", name, harder=True, **drafting))
    solves_every_task = all(row.before.pass_rate > 0 for row in record.tasks)
    if solves_every_task:
        jobs.insert(0 if objective.seeks_gain else len(jobs), harder)
    return tuple(jobs)
