"""What tasks need of a harness, checked before anything is spent."""

import os
from collections.abc import Callable, Iterator, Sequence

from superqode_opt.core.text import listing
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.schema import Spec
from superqode_opt.harness.workspaces import Workspaces
from superqode_opt.sandbox.shell import sandbox_problem
from superqode_opt.tasks.task import Check, Task
from superqode_opt.tasks.workspace_checks import WORKSPACE_CHECKS, Command, SkillUsed, ToolUsed


def default_spec_for(tasks: Sequence[Task], spec: Spec, options: HarnessOptions) -> tuple[Spec, tuple[str, ...]]:
    """With no spec file, tasks that check an agent's work get the built-in agent. The note says so."""
    if spec.model_fields_set or (options.runtime or "builtin").strip().lower() != "builtin":
        return spec, ()
    checks = [check for task in tasks for check in task.checks if isinstance(check, WORKSPACE_CHECKS)]
    if not checks:
        return spec, ()
    shell = any(isinstance(check, Command | ToolUsed) for check in checks)
    agent = Spec.model_validate({"flavor": "coding", "execution_policy": {"allow_write": True, "allow_shell": shell}})
    tools = "file tools and a shell" if shell else "file tools"
    return agent, (f"The tasks check an agent's work, so the built-in agent runs them, with {tools}.",)


def unmet_needs(tasks: Sequence[Task], name: str, kind: str, workspaces: Workspaces | None) -> Iterator[str]:
    """`name` and `kind` are the harness's and its runtime's."""

    def having(test: Callable[[Check], bool]) -> str:
        return listing([task.id for task in tasks if any(map(test, task.checks))])

    sources = dict.fromkeys(source for task in tasks for source in task.sources)
    if missing := [str(source) for source in sources if not os.path.exists(source)]:  # noqa: PTH110 (never raises)
        yield f"Missing input files: {listing(missing)}. Paths under `files` count from the task file."
    if workspaces is None:
        if ids := having(lambda check: isinstance(check, WORKSPACE_CHECKS)):
            yield (
                f"Harness {name} is no_tool, and these tasks check an agent's work: {ids}. "
                "Put `flavor: coding` in the spec, or give --runtime."
            )
        return
    owners = {source: task for task in tasks for source in task.files.values()}
    if forbidden := [str(source) for source, task in owners.items() if workspaces.forbids(source, task)]:
        yield f"A workspace may not hold the task file, evals, a run or the live skill. Take out: {listing(forbidden)}."
    if kind == "command" and (ids := having(lambda check: isinstance(check, ToolUsed | SkillUsed))):
        yield f"The command runtime reports no tools or skills, which these tasks check: {ids}. Use another runtime."
    if not workspaces.under_test and (ids := having(lambda c: isinstance(c, SkillUsed) and not c.subject(None))):
        yield f"These tasks ask whether the skill under test is loaded, and there is none: {ids}. Give --skill."
    if having(lambda check: isinstance(check, Command)) and (
        problem := sandbox_problem(workspaces.policy, workspaces.parent)
    ):
        yield problem
