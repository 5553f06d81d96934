from superqode_opt.core.rollout import Rollout
from superqode_opt.tasks.grading import keyed_checks, outcome_of, run_checks
from superqode_opt.tasks.judge_check import Judged


def grade(task, attempt):
    """The outcome of a task whose statements all hold."""
    checks = keyed_checks(task)
    grades, faults = run_checks(checks, attempt)
    grades |= {each.key: each.check.ruled(True, "") for each in checks if isinstance(each.check, Judged)}
    return outcome_of(task, Rollout(attempt.transcript, attempt.changes, grades=grades, faults=faults), checks)
