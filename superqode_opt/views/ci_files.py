"""The files that `--junit`, `--summary` and `--page` name."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.skill.private import is_saved_result
from superqode_opt.views.blocks import NOTHING_RAN, Block, Heading, Quote
from superqode_opt.views.check import changes_view, checks_view
from superqode_opt.views.documents import ChangesReport, CheckReport, EvalReport
from superqode_opt.views.junit import (
    JunitCase,
    Suite,
    changes_suites,
    check_suites,
    eval_suites,
    render,
    stage_suite,
    unrun_suite,
)
from superqode_opt.views.markdown import COMMENT_CHARACTERS, markdown

if TYPE_CHECKING:
    from superqode_opt.runs.record import RunRecord
    from superqode_opt.runs.rows import TaskRow


@dataclass(frozen=True)
class CiFiles:
    command: str
    root: Path
    junit: Path | None
    summary: Path | None
    page: Path | None

    def write_checks(self, reports: Sequence[CheckReport]) -> None:
        results = [result for report in reports for result in report.results or [report]]
        self._write(check_suites(reports), checks_view(reports), _rows_of(results), reports[0].tasks_file)

    def write_changes(self, report: ChangesReport) -> None:
        self._write(changes_suites(report), changes_view(report), _rows_of(report.worst_first))

    def write_eval(self, report: EvalReport, rows: "Mapping[str, Sequence[TaskRow]]") -> None:
        """`rows` has each variant against the baseline or, where there is no variant, each harness against itself."""
        from superqode_opt.views.scorecards import eval_view

        is_compared = any(variant.comparison for variant in report.variants)
        titles = ("The baseline", "The variant") if is_compared else ("The result",)
        self._write(eval_suites(report), eval_view(report), rows, report.tasks_file, titles)

    def write_staged(self, run: "RunRecord", exit_code: int) -> None:
        from superqode_opt.runs.run_folder import shown_path
        from superqode_opt.views.run import report_view

        rows = {run.skill_name: run.advised().tasks}
        tasks_file = shown_path(self.root / run.metadata.tasks_file)
        self._write([stage_suite(run, exit_code)], report_view(run), rows, tasks_file)

    def write_unrun(self, subject: str) -> None:
        self._write([unrun_suite(subject)], [Heading(f"{subject}: within bounds"), NOTHING_RAN], {})

    def write_failure(self, message: str) -> None:
        suites = [Suite(self.command, [JunitCase(self.command, "error", message)])]
        self._write(suites, [Heading(f"{self.command}: error"), Quote("It stopped with this message:", message)], {})

    def _write(
        self,
        suites: Iterable[Suite],
        view: Iterable[Block],
        rows: "Mapping[str, Sequence[TaskRow]]",
        tasks_file: str = "",
        titles: Sequence[str] = ("Before", "After"),
    ) -> None:
        # In place, not by a rename: the path may be a pipe, or a file that CI has mounted.
        if self.junit:
            self.junit.write_bytes(render(self.command, suites))
        blocks = list(view) if self.summary or self.page else []
        if self.summary:
            self.summary.write_bytes(markdown(blocks, COMMENT_CHARACTERS).encode())
        if self.page:
            from superqode_opt.views.page import write_result_page
            from superqode_opt.views.work import Reviewing

            reviewing = Reviewing(titles, self.root, comment_on=[tasks_file] if tasks_file else [])
            write_result_page(self.page, self.command, blocks, rows, reviewing)


def _rows_of(results: Iterable[CheckReport]) -> "dict[str, Sequence[TaskRow]]":
    return {result.title: result.tasks for result in results if result.tasks}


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
