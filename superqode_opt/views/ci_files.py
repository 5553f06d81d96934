"""The files that `--junit` and `--summary` name."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from superqode_opt.core.errors import InputError, SuperqodeOptError
from superqode_opt.skill.answer_keys import is_saved_result
from superqode_opt.views.blocks import NOTHING_RAN, Block, Heading, Quote
from superqode_opt.views.check import changes_view, checks_view
from superqode_opt.views.documents import ChangesReport, CheckReport, EvalReport
from superqode_opt.views.junit import (
    Case,
    Suite,
    changes_suites,
    check_suites,
    eval_suites,
    render,
    stage_suite,
    unrun_suite,
)
from superqode_opt.views.markdown import COMMENT_CHARACTERS, markdown
from superqode_opt.views.scorecards import eval_view

if TYPE_CHECKING:
    from superqode_opt.runs.record import RunRecord


@dataclass(frozen=True)
class CiFiles:
    command: str
    junit: Path | None
    summary: Path | None

    def write_checks(self, reports: Sequence[CheckReport]) -> None:
        self._write(check_suites(reports), checks_view(reports))

    def write_changes(self, report: ChangesReport) -> None:
        self._write(changes_suites(report), changes_view(report))

    def write_eval(self, report: EvalReport) -> None:
        self._write(eval_suites(report), eval_view(report))

    def write_staged(self, run: "RunRecord", exit_code: int) -> None:
        from superqode_opt.views.run import report_view

        self._write([stage_suite(run, exit_code)], report_view(run))

    def write_unrun(self, subject: str) -> None:
        self._write([unrun_suite(subject)], [Heading(f"{subject}: within bounds"), NOTHING_RAN])

    def write_failure(self, message: str) -> None:
        suites = [Suite(self.command, [Case(self.command, "error", message)])]
        self._write(suites, [Heading(f"{self.command}: error"), Quote("It stopped with this message:", message)])

    def _write(self, suites: Iterable[Suite], blocks: Iterable[Block]) -> None:
        # In place, not by a rename: the path may be a pipe, or a file that CI has mounted.
        if self.junit:
            self.junit.write_bytes(render(self.command, suites))
        if self.summary:
            self.summary.write_bytes(markdown(blocks, COMMENT_CHARACTERS).encode())


@contextmanager
def ci_files(command: str, junit_file: Path | None, summary: Path | None) -> Iterator[CiFiles]:
    """Finds a bad path before anything is spent, and leaves no earlier result standing after a failure."""
    if junit_file and summary and junit_file.resolve() == summary.resolve():
        raise InputError.at(summary, None, "is given as both --junit and --summary. Give two files.")
    for path in filter(None, (junit_file, summary)):
        if _may_be_an_input(path):
            problem = "holds something other than an earlier result, and would be replaced. Give another path."
            raise InputError.at(path, None, problem)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.open("ab").close()
        except OSError as error:
            raise InputError.at(path, None, f"cannot be written ({error.strerror}). Give another path.") from None
    files = CiFiles(command, junit_file, summary)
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
