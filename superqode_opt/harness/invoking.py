"""Skills that a user calls by name, as in `/deploy to staging`."""

import re

from superqode_opt.skill.document import is_manual_only
from superqode_opt.tasks.task import Task
from superqode_opt.tasks.workspace_checks import SkillUsed, same_skill

_CALL = re.compile(r"\s*(?:/skill:|[/$])([\w.-]+)(?:\s+|\Z)")
_NO_WORDS = "Go ahead."


def invocation(task: Task, name: str, skill_text: str, *, manual_only: bool = False) -> str | None:
    """What the user writes after the skill's name, or None where loading it is left to the agent."""
    if (call := _CALL.match(task.prompt)) and same_skill(call[1], name):
        return task.prompt[call.end() :] or _NO_WORDS
    manual_only = manual_only or is_manual_only(skill_text)
    if not manual_only or only_asks_what_loads(task) or forbids_loading(task, name):
        return None
    return task.prompt


def only_asks_what_loads(task: Task) -> bool:
    return bool(task.checks) and all(isinstance(check, SkillUsed) for check in task.checks)


def forbids_loading(task: Task, name: str) -> bool:
    checks = (check for check in task.checks if isinstance(check, SkillUsed) and not check.expected)
    return any(same_skill(check.subject(name) or name, name) for check in checks)
