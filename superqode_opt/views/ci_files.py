"""The files that `--junit`, `--summary` and `--page` name.

Under a gate, only what the gate objects to is a JUnit failure, so that a CI page agrees with the exit code.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.core.text import one_line, printable
from superqode_opt.skill.private import is_saved_result
from superqode_opt.views.blocks import NOTHING_RAN, Block, Heading, Quote
from superqode_opt.views.check import ChangesReport, CheckReport, changes_view, checks_view
from superqode_opt.views.markdown import COMMENT_CHARACTERS, markdown

if TYPE_CHECKING:
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.runs.rows import Side, TaskRow
    from superqode_opt.views.evaluation import EvalReport, TaskResult, VariantResult

_NOT_LIVE = "Nothing ran: --live was not given."
_EXCUSES = {"flaky": "Flaky", "fragile": "Fragile"}
_OBJECTIONS = {"broken": "Broken", "unsettled": "No re-runs were left to tell a break from noise"}


class _Case(NamedTuple):
    name: str
    result: Literal["passed", "failure", "error", "skipped"] = "passed"
    message: str = ""
    output: str = ""


_Suite = tuple[str, Sequence[_Case]]
_Rows = Mapping[str, Sequence["TaskRow"]]


@dataclass(frozen=True)
class CiFiles:
    command: str
    root: Path
    junit: Path | None
    summary: Path | None
    page: Path | None

    def write_checks(self, reports: Sequence[CheckReport]) -> None:
        suites: list[_Suite] = []
        rows = {}
        for report in reports:
            for result in report.results or [report]:
                suites.append((result.title if report.results else report.candidate_name, _check_cases(result)))
                rows[result.title] = result.tasks
        self._write(suites, checks_view(reports), rows, reports[0].tasks_file)

    def write_changes(self, report: ChangesReport) -> None:
        rows = {result.title: result.tasks for result in report.worst_first if result.tasks}
        self._write(_changes_suites(report), changes_view(report), rows)

    def write_eval(self, report: "EvalReport", rows: _Rows) -> None:
        """`rows` has each variant against the baseline or, where there is no variant, each harness against itself."""
        from superqode_opt.views.evaluation import eval_view

        titles = ("The baseline", "The variant") if report.is_gated else ("The result",)
        suites = ((variant.harness, _variant_cases(report, variant)) for variant in report.variants)
        self._write(suites, eval_view(report), rows, report.tasks_file, titles)

    def write_staged(self, run: "RunRecord") -> None:
        from superqode_opt.core.files import shown_path
        from superqode_opt.views.run import report_view

        rows = run.advised().tasks
        cases = [_Case("bounds"), *_gate_cases(run.exit_code, run.summary, rows)]
        tasks_file = shown_path(self.root / run.metadata.tasks_file)
        self._write([(run.skill_name, cases)], report_view(run), {run.skill_name: rows}, tasks_file)

    def write_unrun(self, subject: str) -> None:
        cases = [_Case("bounds"), _Case("gate", "skipped", _NOT_LIVE)]
        self._write([(subject, cases)], [Heading(f"{subject}: within bounds"), NOTHING_RAN], {})

    def write_failure(self, message: str) -> None:
        view: list[Block] = [Heading(f"{self.command}: error"), Quote("It stopped with this message:", message)]
        self._write([(self.command, [_Case(self.command, "error", message)])], view, {})

    def _write(
        self,
        suites: Iterable[_Suite],
        view: Iterable[Block],
        rows: _Rows,
        tasks_file: str = "",
        titles: Sequence[str] = ("Before", "After"),
    ) -> None:
        # In place, not by a rename: the path may be a pipe, or a file that CI has mounted.
        if self.junit:
            self.junit.write_bytes(_junit(self.command, suites))
        blocks = list(view) if self.summary or self.page else []
        if self.summary:
            self.summary.write_bytes(markdown(blocks, COMMENT_CHARACTERS).encode())
        if self.page:
            from superqode_opt.views.page import write_result_page
            from superqode_opt.views.work import Reviewing

            reviewing = Reviewing(titles, self.root, comment_on=[tasks_file] if tasks_file else [])
            write_result_page(self.page, self.command, blocks, rows, reviewing)


@contextmanager
def ci_files(command: str, root: Path, *paths: Path | None) -> Iterator[CiFiles]:
    """Finds a bad path before anything is spent, and leaves no earlier result standing after a failure.

    `paths` are those of `--junit`, `--summary` and `--page`.
    """
    given = [path for path in paths if path]
    if len({path.resolve() for path in given}) < len(given):
        raise InputError("One file is given to two of --junit, --summary and --page. Give each its own.")
    for path in given:
        if _may_be_an_input(path):
            problem = "holds something other than an earlier result, and would be replaced. Give another path."
            raise InputError.at(path, None, problem)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            raise InputError.at(path, None, f"cannot be written ({error.strerror}). Give another path.") from None
    files = CiFiles(command, root, *paths)
    try:
        yield files
    except (SuperqodeOptError, OSError, KeyboardInterrupt) as error:
        files.write_failure(str(error) or "Stopped.")
        raise


def _may_be_an_input(path: Path) -> bool:
    """Told by content, since which files a command reads is known only once it has got that far."""
    if not os.path.isfile(path) or str(path) == os.environ.get("GITHUB_STEP_SUMMARY"):  # noqa: PTH113 (never raises)
        return False
    status = path.stat()
    if not status.st_size or is_saved_result(str(path.resolve()), status):
        return False
    with path.open("rb") as file:
        return b"<testsuite" not in file.read(400)


def _changes_suites(report: ChangesReport) -> Iterator[_Suite]:
    for result in report.results:
        cases = _check_cases(result)
        if result.trigger_sets:
            del cases[0]  # Those have no bounds.
        elif result.skill in report.without_tasks and result.ok and not result.untested:
            cases.append(_Case("gate", "skipped", "The skill has no tasks."))
        yield result.title, cases
    for name in report.deleted:
        yield name, [_Case("gate", "skipped", "The skill was deleted.")]
    for loss in report.weakened:
        case = _Case("not weakened", "failure" if report.strict else "skipped", loss.summary)
        yield f"the {loss.file} of {loss.skill}", [case]


def _check_cases(report: CheckReport) -> list[_Case]:
    if report.errors and not (report.live or report.verdict):
        return [_Case("bounds", "failure", "\n".join(report.errors), report.diff)]
    cases = [_Case("bounds", output="\n".join(report.exceeded))]
    if report.live:
        cases += _gate_cases(report.exit_code, report.summary, report.tasks)
    elif report.plan or report.model:
        cases.append(_Case("gate", "skipped", _NOT_LIVE))
    is_the_cause = report.verdict == "not checked" and not report.ok
    for untested in report.untested:
        name = f"tested: {', '.join(untested.files)}"
        cases.append(_Case(name, "error" if is_the_cause else "skipped", untested.summary))
    return cases


def _gate_cases(exit_code: int, summary: str, rows: Sequence["TaskRow"] = ()) -> list[_Case]:
    cases = [_Case("gate", ("passed", "error", "failure")[exit_code], summary)]
    for row in rows:
        side = row.before if row.before.status == "error" else row.after
        cases.append(_gated_case(row.id, side, row.change, refused=exit_code == 2))
    return cases


def _variant_cases(report: "EvalReport", variant: "VariantResult") -> list[_Case]:
    if not report.is_gated:
        return [_scored_case(task) for task in variant.tasks]
    cases = []
    refused = variant.regressed and not report.allow_regressions
    changes = dict.fromkeys(variant.flaky, "flaky")
    if totals := variant.comparison:
        exit_code = 2 if refused else int(bool(totals.errors))
        cases = _gate_cases(exit_code, variant.standing(allowed=report.allow_regressions))
        changes |= dict.fromkeys(totals.fragile, "fragile")
        changes |= dict.fromkeys(totals.unsettled, "unsettled")
        changes |= dict.fromkeys(totals.broken, "broken")
        changes |= dict.fromkeys(totals.errors, "error")
    return cases + [_gated_case(task.id, task, changes.get(task.id, ""), refused=refused) for task in variant.tasks]


def _scored_case(task: "TaskResult") -> _Case:
    if task.status == "passed":
        return _Case(task.id)
    return _Case(task.id, "failure" if task.status == "failed" else task.status, task.reason or _NOT_LIVE, task.output)


def _gated_case(task_id: str, side: "Side | TaskResult", change: str, *, refused: bool) -> _Case:
    if side.status == "error":
        return _Case(task_id, "error", side.reason, side.output)
    if change == "error":
        return _Case(task_id, "error", "The baseline or a re-run could not be measured.", side.output)
    if side.status == "passed":
        return _Case(task_id)
    if change in _OBJECTIONS and refused:
        return _Case(task_id, "failure", f"{_OBJECTIONS[change]}: {side.reason}", side.output)
    excuse = "Allowed to break" if change in _OBJECTIONS else _EXCUSES.get(change, "The baseline fails it")
    return _Case(task_id, "skipped", f"{excuse}: {side.reason}", side.output)


def _junit(command: str, suites: Iterable[_Suite]) -> bytes:
    top = Element("testsuites", name=command)
    every_case: list[_Case] = []
    for name, cases in suites:
        every_case += cases
        suite = SubElement(top, "testsuite", _counts(cases), name=printable(name))
        for case in cases:
            element = SubElement(suite, "testcase", classname=printable(name), name=printable(case.name))
            output = case.output
            if case.result == "passed":
                output = output or case.message
            else:
                detail = SubElement(element, case.result, message=printable(one_line(case.message, 300)))
                detail.text = printable(case.message)
            if output:
                SubElement(element, "system-out").text = printable(output)
    top.attrib |= _counts(every_case)
    indent(top)
    document: bytes = tostring(top, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _counts(cases: Sequence[_Case]) -> dict[str, str]:
    results = Counter(case.result for case in cases)
    return {
        "tests": str(len(cases)),
        "failures": str(results["failure"]),
        "errors": str(results["error"]),
        "skipped": str(results["skipped"]),
    }
