"""JUnit XML. Under a gate, only what the gate objects to is a failure, so a CI page agrees with the exit code."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from superqode_opt.core.text import one_line, printable
from superqode_opt.views.documents import ChangesReport, CheckReport, EvalReport, TaskResult, VariantResult

if TYPE_CHECKING:
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.runs.rows import TaskRow

Result = Literal["passed", "failure", "error", "skipped"]
_NOT_LIVE = "Nothing ran: --live was not given."
_EXCUSES = {"flaky": "Flaky", "fragile": "Fragile"}
_OBJECTIONS = {"broken": "Broken", "unsettled": "No re-runs were left to tell a break from noise"}


@dataclass(frozen=True)
class JunitCase:
    name: str
    result: Result = "passed"
    message: str = ""
    output: str = ""


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[JunitCase]


def check_suites(reports: Iterable[CheckReport]) -> Iterator[Suite]:
    for report in reports:
        if report.results:
            yield from (Suite(each.title, _check_cases(each)) for each in report.results)
        else:
            yield Suite(report.candidate_name, _check_cases(report))


def changes_suites(report: ChangesReport) -> Iterator[Suite]:
    for each in report.results:
        cases = _check_cases(each)[each.trigger_sets :]  # Those have no bounds.
        if each.skill in report.without_tasks and each.ok and not (each.trigger_sets or each.untested):
            cases.append(JunitCase("gate", "skipped", "The skill has no tasks."))
        yield Suite(each.title, cases)
    for name in report.deleted:
        yield Suite(name, [JunitCase("gate", "skipped", "The skill was deleted.")])
    for loss in report.weakened:
        result: Result = "failure" if report.strict else "skipped"
        yield Suite(f"the {loss.file} of {loss.skill}", [JunitCase("not weakened", result, loss.summary)])


def _check_cases(report: CheckReport) -> list[JunitCase]:
    if report.errors and not (report.live or report.verdict):
        return [JunitCase("bounds", "failure", "\n".join(report.errors), report.diff)]
    cases = [JunitCase("bounds", output="\n".join(report.exceeded))]
    if report.live:
        refused = report.verdict == "regressed"
        cases.append(JunitCase("gate", _result(refused, failed=not report.ok), report.summary))
        cases += [_row_case(row, refused=refused) for row in report.tasks]
    elif report.plan or report.model:
        cases.append(JunitCase("gate", "skipped", _NOT_LIVE))
    for untested in report.untested:
        is_the_cause = report.verdict == "not checked" and not report.ok
        cases.append(
            JunitCase(f"tested: {', '.join(untested.files)}", "error" if is_the_cause else "skipped", untested.summary)
        )
    return cases


def stage_suite(run: "RunRecord", exit_code: int) -> Suite:
    refused = exit_code == 2
    cases = [JunitCase("bounds"), JunitCase("gate", _result(refused, failed=bool(exit_code)), run.summary)]
    if run.edits:
        cases += [_row_case(row, refused=refused) for row in run.tasks]
    else:  # The rows are the baseline's own, so only the ledger knows what the candidate broke.
        broken = (task_id for entry in run.candidates for task_id in entry.broke)
        cases += [JunitCase(task_id, "failure" if refused else "skipped", _OBJECTIONS["broken"]) for task_id in broken]
    return Suite(run.skill_name, cases)


def _result(refused: bool, *, failed: bool) -> Result:
    if refused:
        return "failure"
    return "error" if failed else "passed"


def unrun_suite(name: str) -> Suite:
    return Suite(name, [JunitCase("bounds"), JunitCase("gate", "skipped", _NOT_LIVE)])


def _row_case(row: "TaskRow", *, refused: bool) -> JunitCase:
    side = row.before if row.before.status == "error" else row.after
    task = TaskResult(row.id, row.split, side.status, reason=side.reason, output=side.output)
    return _gated_case(task, row.change, refused=refused)


def eval_suites(report: EvalReport) -> Iterator[Suite]:
    for variant in report.variants:
        if report.live and any(each.comparison for each in report.variants):
            yield Suite(variant.harness, list(_variant_cases(variant, allowed=report.allow_regressions)))
        else:
            yield Suite(variant.harness, [_scored_case(task) for task in variant.tasks])


def _scored_case(task: TaskResult) -> JunitCase:
    if task.status == "passed":
        return JunitCase(task.id)
    return JunitCase(
        task.id, "failure" if task.status == "failed" else task.status, task.reason or _NOT_LIVE, task.output
    )


def _variant_cases(variant: VariantResult, *, allowed: bool) -> Iterator[JunitCase]:
    from superqode_opt.views import wording

    refused = variant.regressed and not allowed
    changes = dict.fromkeys(variant.flaky, "flaky")
    if totals := variant.comparison:
        yield JunitCase(
            "gate",
            _result(refused, failed=bool(totals.errors)),
            wording.variant_standing(variant, allowed=allowed),
        )
        for change, task_ids in {
            "fragile": totals.fragile,
            "unsettled": totals.unsettled,
            "broken": totals.broken,
            "error": totals.errors,
        }.items():
            changes |= dict.fromkeys(task_ids, change)
    for task in variant.tasks:
        yield _gated_case(task, changes.get(task.id, ""), refused=refused)


def _gated_case(task: TaskResult, change: str, *, refused: bool) -> JunitCase:
    if "error" in (change, task.status):
        reason = task.reason if task.status == "error" else "The baseline or a re-run could not be measured."
        return JunitCase(task.id, "error", reason, task.output)
    if task.status == "passed":
        return JunitCase(task.id)
    if change in _OBJECTIONS and refused:
        return JunitCase(task.id, "failure", f"{_OBJECTIONS[change]}: {task.reason}", task.output)
    excuse = "Allowed to break" if change in _OBJECTIONS else _EXCUSES.get(change, "The baseline fails it")
    return JunitCase(task.id, "skipped", f"{excuse}: {task.reason}", task.output)


def render(name: str, suites: Iterable[Suite]) -> bytes:
    listed = list(suites)
    top = Element("testsuites", _counts([case for suite in listed for case in suite.cases]), name=name)
    for suite in listed:
        parent = SubElement(top, "testsuite", _counts(suite.cases), name=printable(suite.name))
        for case in suite.cases:
            element = SubElement(parent, "testcase", classname=printable(suite.name), name=printable(case.name))
            if case.result != "passed":
                detail = SubElement(element, case.result, message=printable(one_line(case.message, 300)))
                detail.text = printable(case.message)
            if output := case.output or (case.message if case.result == "passed" else ""):
                SubElement(element, "system-out").text = printable(output)
    indent(top)
    document: bytes = tostring(top, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _counts(cases: Sequence[JunitCase]) -> dict[str, str]:
    results = Counter(case.result for case in cases)
    counts = {"tests": len(cases), "failures": results["failure"], "errors": results["error"]}
    return {key: str(count) for key, count in (counts | {"skipped": results["skipped"]}).items()}
