"""The plan, warnings and progress of a command while it runs."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, TextIO, TypeVar

from superqode_opt.cli import link
from superqode_opt.cli.output import print_rows, say, warn
from superqode_opt.core.progress import Monitor, Plan, Progress
from superqode_opt.core.text import dollars, listing, one_line

if TYPE_CHECKING:
    from superqode_opt.cli.progress_bar import ProgressBar

Options = TypeVar("Options")
Result = TypeVar("Result")


def watched(work: Callable[[Options, Monitor], Result], options: Options, as_json: bool) -> Result:
    with watching(as_json) as monitor:
        return work(options, monitor)


@contextmanager
def watching(as_json: bool) -> Iterator[Monitor]:
    with closing(_TerminalMonitor(plan_to_stderr=as_json)) as monitor:
        logger, handler = logging.getLogger("superqode_opt"), _Warnings(monitor)
        logger.addHandler(handler)
        try:
            yield monitor
        finally:
            logger.removeHandler(handler)


class _TerminalMonitor(Monitor):
    """A bar on a terminal or in the TUI; elsewhere, a line at each change of phase."""

    def __init__(self, *, plan_to_stderr: bool) -> None:
        self._plan_to_stderr = plan_to_stderr
        self._bar: ProgressBar | None = None
        self._phase = ""
        self._on_terminal = can_draw_on(sys.stderr)

    def planned(self, plan: Plan) -> None:
        self.close()
        say(f"Plan for {plan.subject}", bold=True, err=self._plan_to_stderr)
        print_rows(plan_rows(plan), err=self._plan_to_stderr)
        for warning in plan.warnings:
            warn(warning)

    def progressed(self, progress: Progress) -> None:
        if link.is_attached():
            link.send(progress)
        elif self._on_terminal:
            from superqode_opt.cli.progress_bar import ProgressBar

            self._bar = self._bar or ProgressBar()
            self._bar.show(progress)
        elif progress.phase != self._phase:
            self._phase = progress.phase
            say(f"{progress.phase}: {progress.spent:,} of at most {progress.budget:,} rollouts spent", err=True)

    def warned(self, text: str) -> None:
        with self._bar.lifted() if self._bar else nullcontext():
            warn(text)

    def close(self) -> None:
        if self._bar:
            self._bar.close()
            self._bar = None


class _Warnings(logging.Handler):
    def __init__(self, monitor: _TerminalMonitor) -> None:
        super().__init__(logging.WARNING)
        self._monitor = monitor

    def emit(self, record: logging.LogRecord) -> None:
        self._monitor.warned(record.getMessage())


def can_draw_on(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")


def plan_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    return _open_scale_rows(plan) if plan.scale == "open" else _task_rows(plan)


def _open_scale_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    valset = f", and {plan.valset:,} in the valset to choose the winner" if plan.valset else ""
    yield "examples", f"{plan.held_in:,}{valset}"
    yield "evaluator", one_line(plan.model, 200)
    yield "proposer", str(plan.proposer)
    yield "rollouts", f"at most {plan.most_rollouts:,} evaluator runs ({plan.search_rollouts:,} for the search)"


def _task_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    if plan.found_files:
        yield "using", listing(plan.found_files)
    yield "tasks", f"{plan.held_in:,} held-in, {plan.held_out:,} held-out"
    yield "model", plan.model
    if plan.proposer:
        yield "proposer", plan.proposer
    search = "" if not plan.search_rollouts else f" ({plan.search_rollouts:,} for the search)"
    yield "rollouts", f"about {plan.expected_rollouts:,}, at most {plan.most_rollouts:,}{search}"
    if plan.confirm_rollouts:
        yield "confirm", f"up to {plan.confirm_rollouts:,} of those, until the result is settled"
    yield "judge", f"{plan.judge}, at most {plan.judge_calls:,} calls" if plan.judge_calls else "no calls"
    cap = "" if plan.max_cost is None else f", at most {dollars(plan.max_cost)}"
    known = "none" if plan.expected_cost == 0 else f"about {dollars(plan.expected_cost)} for the rollouts"
    yield "cost", ("price unknown" if plan.expected_cost is None else known) + cap
