"""`skills shrink`: the pipeline, with fewer tokens as its objective."""

from collections.abc import Iterator
from dataclasses import replace

from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Monitor, Plan
from superqode_opt.core.text import listing
from superqode_opt.gate.loss import fewest_tasks
from superqode_opt.gate.objective import fewer_tokens
from superqode_opt.gate.statistics import ENOUGH_HELD_OUT
from superqode_opt.harness.harness import Harness
from superqode_opt.jobs.optimize_skill import skill_job, with_room_for_a_bound
from superqode_opt.jobs.options import ShrinkOptions
from superqode_opt.jobs.pipeline import run_pipeline
from superqode_opt.runs.record import RunRecord
from superqode_opt.search.shrinking.ablation import usual_budget
from superqode_opt.search.shrinking.engine import Shrinker
from superqode_opt.skill.passages import Outline, Passage
from superqode_opt.skill.skill import Shrinkable, Skill

COMMAND = ("skills", "shrink")
MAX_PASSAGES = 5000


def shrink_skill(given: ShrinkOptions, monitor: Monitor) -> RunRecord | Plan:
    job, options = skill_job(COMMAND, given, lambda options: Shrinker(options.cut_untested))
    assert isinstance(job.artifact, Skill)
    assert isinstance(job.runner, Harness)
    count = job.runner.token_count
    tasks = len(job.tasks.tasks)
    skill = Shrinkable.of(job.artifact, count)
    outline = Outline(job.artifact.snapshot)
    models = 1 + len(job.also_on)
    usual = usual_budget(models * len(job.tasks.in_split("held-in")), len(passages_of(skill, outline)))
    job = replace(
        job,
        artifact=skill,
        objective=fewer_tokens(options.margin, or_a_gain=False),
        token_count=count,
        warnings=(*job.warnings, *_limits(skill, outline, tasks, options.margin)),
    )
    searching = usual if options.max_metric_calls is None else options.max_metric_calls
    options = with_room_for_a_bound(options, job, options.margin)
    return run_pipeline(job, replace(options, max_metric_calls=searching), monitor)


def _limits(skill: Shrinkable, outline: Outline, tasks: int, points: float) -> Iterator[str]:
    if ENOUGH_HELD_OUT <= tasks < (fewest := fewest_tasks(points / 100)):
        yield f"It takes {fewest:,} tasks to show a loss under {points:g} points, so the best advice is `measure`."
    if locked := [path for path in outline.files[1:] if skill.flag_to_edit(path)]:
        yield f"Only --edit lets {listing(locked)} be shortened too."
    if not skill.count.with_linked_files and skill.flag_to_edit("references/new.md"):
        yield "To let rarely needed sections move into references, add --edit 'references/*.md'."


def passages_of(skill: Skill, outline: Outline) -> tuple[Passage, ...]:
    """Refuses a skill with none that could go, or with too many."""
    if all(each.protected for each in outline.passages):
        problem = "has no text outside its frontmatter and keep blocks, so there is nothing to leave out."
        raise InputError.at(skill.path or skill.name, None, problem)
    if len(outline.passages) > MAX_PASSAGES:
        problem = f"has {len(outline.passages):,} passages, and the limit is {MAX_PASSAGES:,}. Split the skill."
        raise InputError.at(skill.path or skill.name, None, problem)
    return outline.passages
