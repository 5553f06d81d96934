from superqode_opt.tasks.grading import grade_all_but_statements


def grade(task, attempt):
    """The outcome of a task that has no judge check."""
    return grade_all_but_statements(task, attempt).outcome
