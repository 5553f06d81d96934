"""An engine that adds the hint of each failed check to the skill, and keeps those that help."""

from collections import defaultdict

from superqode_opt.engines import OutOfBoundsError, Problem


class HintsEngine:
    def search(self, problem: Problem) -> list[str]:
        baseline = problem.scorer.baseline
        failures: dict[str, list[str]] = defaultdict(list)
        for task in problem.tasks:
            for check in baseline.typical(task.id).checks:
                if check.hint and not check.passed:
                    failures[check.hint].append(task.id)

        texts = [problem.artifact.text]
        for hint, task_ids in failures.items():
            text = f"{texts[-1].rstrip()}\n- {hint}\n"
            try:
                # At the cap this raises BudgetError, and the best texts so far go on to the gate.
                scorecard = problem.score(text, task_ids, parent=texts[-1])
            except OutOfBoundsError:
                continue
            if scorecard.with_status("passed"):
                texts.append(text)

        # Best first. It never looks for tasks that a hint breaks: the gate does.
        return texts[:0:-1]
