"""Running a job on a terminal: its plan, warnings, questions and progress, and then its result."""

import logging
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any, TextIO

import click

from superqode_opt.cli import link
from superqode_opt.cli.output import print_diff, print_json, print_rows, prose, say, show, warn
from superqode_opt.core.errors import InputError
from superqode_opt.core.progress import Monitor, Plan, Progress
from superqode_opt.core.text import dollars, duration, listing, one_line, printable
from superqode_opt.jobs.table import Job, load

if TYPE_CHECKING:
    import rich.progress

_WORTH_A_WAIT = 10
"""Seconds. A plan does not mention less."""


def run_and_show(job: Job, options: object, *, as_json: bool, yes: bool) -> int:
    """Gives the exit code."""
    if job.view is None:
        return _exit_code(job.run(options, Monitor()))
    with closing(_TerminalMonitor(as_json=as_json, yes=yes)) as monitor, _warning_to(monitor):
        result = job.run(options, monitor)
    shown = load(job.view)(result)
    if not isinstance(shown, str):
        if monitor.phase and not as_json:  # Sets the result apart from the plan and the progress.
            say()
        show(shown, as_json=as_json)
    elif not as_json:
        _print_exactly(shown)
    if as_json:
        _print_document(result)
    return _exit_code(result)


def _exit_code(result: object) -> int:
    return getattr(result, "exit_code", 0)


def _print_document(result: Any) -> None:
    """A result's fields, unless it makes a document of its own. That may be JSON text already."""
    document = result
    if hasattr(result, "document"):
        document = result.document()
    if isinstance(document, str):
        click.echo(document.encode())
    else:
        print_json(document)


def _print_exactly(text: str) -> None:
    """A pipe or a file gets every byte, and a terminal gets no control character."""
    if sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        say(text)
    else:
        click.echo(text.encode(), nl=False)


@contextmanager
def _warning_to(monitor: "_TerminalMonitor") -> Iterator[None]:
    logger = logging.getLogger("superqode_opt")
    handler = _Warnings(monitor)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class _TerminalMonitor(Monitor):
    """A bar on a terminal or in the TUI; elsewhere, a line at each change of phase."""

    def __init__(self, *, as_json: bool, yes: bool) -> None:
        self._plan_to_stderr = as_json
        self._yes = yes
        self._bar: rich.progress.Progress | None = None
        self._lock = threading.Lock()
        self.phase = ""
        self._on_terminal = can_draw_on(sys.stderr)

    def previewed(self, blocks: Iterable[Any]) -> None:
        show(blocks, err=self._plan_to_stderr)

    def noted(self, text: str) -> None:
        say(text, err=True)

    def confirm(self, diff: str, question: str) -> bool:
        print_diff(diff, err=self._plan_to_stderr)
        if self._yes:
            return True
        if not sys.stdin.isatty():
            raise InputError("There is no terminal to ask on, so nothing changed. Add --yes to go ahead.")
        return self._ask(question)

    def allows(self, question: str) -> bool:
        if link.is_attached() or not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        self.close()
        try:
            return self._ask(question)
        except click.Abort:  # The run then stops as it does for a no, with the command that goes on.
            return False

    def _ask(self, question: str) -> bool:
        say(err=True)
        *context, asked = question.split("\n")
        for line in context:
            prose(line, err=True)
        return click.confirm(printable(asked), err=True)

    def planned(self, plan: Plan) -> None:
        self.close()
        say(f"Plan for {plan.subject}", bold=True, err=self._plan_to_stderr)
        print_rows(plan_rows(plan), err=self._plan_to_stderr)
        for warning in plan.warnings:
            warn(warning)

    def replanned(self, plan: Plan) -> None:
        from superqode_opt.experiment.plan import with_a_proof

        figures = [f"{plan.expected_rollouts:,} rollouts"]
        if plan.expected_cost:
            figures.append(dollars(plan.expected_cost))
        if (plan.expected_seconds or 0) >= _WORTH_A_WAIT:
            figures.append(duration(plan.expected_seconds or 0))
        if len(figures) == 1:
            return
        text = (
            f"Going by its first rollouts, the whole run should take about {', '.join(figures[:-1])} and {figures[-1]}."
        )
        if plan.max_cost is not None and (plan.expected_cost or 0.0) > plan.max_cost:
            text += f" That is past its cap of {dollars(plan.max_cost)}."
        elif (more := with_a_proof(plan)) > plan.expected_rollouts:
            text += f" With a gain or a break to prove, it can take {plan.price_of(more)}."
        with self._without_the_bar():
            prose(text, err=True)

    def progressed(self, progress: Progress) -> None:
        is_new_phase = progress.phase != self.phase
        self.phase = progress.phase
        if link.is_attached():
            link.send(progress)
        elif self._on_terminal:
            self._bar = self._bar or _started_bar(progress)
            self._bar.update(self._bar.task_ids[0], completed=progress.spent, total=progress.budget, now=progress)
        elif is_new_phase and progress.budget:
            say(f"{progress.activity}: {progress.spent:,} of at most {progress.budget:,} rollouts spent", err=True)

    def warned(self, text: str) -> None:
        with self._without_the_bar():
            warn(text)

    def close(self) -> None:
        with self._lock:
            if self._bar:
                self._bar.stop()
            self._bar = None

    @contextmanager
    def _without_the_bar(self) -> Iterator[None]:
        """It is off the screen while something is printed, from any thread."""
        with self._lock:
            bar = self._bar
            if bar:
                bar.stop()
            yield
            if bar:
                bar.start()


def _started_bar(first: Progress) -> "rich.progress.Progress":
    import rich.console
    import rich.progress

    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.fields[now].activity}", markup=False),
        rich.progress.BarColumn(10),
        rich.progress.TextColumn("{task.fields[now].figures}", markup=False),
        console=rich.console.Console(stderr=True, color_system=None if os.environ.get("NO_COLOR") else "auto"),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,  # Rich would send it to stderr.
    )
    bar.add_task("", now=first)
    bar.start()
    return bar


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
    examples = f"{plan.held_in:,}"
    if plan.valset:
        examples += f", and {plan.valset:,} of --valset to choose the winner"
    yield "examples", examples
    yield "evaluator", one_line(plan.model, 200)
    yield "proposer", f"{plan.proposer}, which writes each version"
    yield "rollouts", f"at most {plan.most_rollouts:,}; each is one run of the evaluator"


def _task_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    """Each term is explained where it first appears."""
    if plan.found_files:
        yield "using", listing(plan.found_files)
    tasks = f"{plan.held_in + plan.held_out:,}"
    if plan.held_out:
        tasks += f", with {plan.held_out:,} held out (no edit is based on those)"
    yield "tasks", tasks
    yield "model", f"{plan.model}, which does the tasks"
    if plan.search_model:
        yield "search on", f"{plan.search_model}, which does them while edits are tried"
    if plan.proposer not in (None, "none"):
        yield "proposer", f"{plan.proposer}, which suggests what to change"
    if plan.judge_calls:
        yield "judge", f"{plan.judge}, which grades the work"
    for server in plan.servers:
        yield "sends to", server
    rollouts = f"{plan.most_rollouts:,}"
    if plan.expected_rollouts != plan.most_rollouts:
        rollouts = f"about {plan.expected_rollouts:,}, at most {rollouts}"
    yield "rollouts", f"{rollouts}; each is one try of one task"
    if (plan.expected_seconds or 0) >= _WORTH_A_WAIT:
        yield "time", f"about {duration(plan.expected_seconds or 0)}"
    yield "cost", _cost_of(plan)


def _cost_of(plan: Plan) -> str:
    if plan.expected_cost == 0:
        return "none"
    cost = "price unknown"
    if plan.expected_cost is not None:
        basis = "going by earlier rollouts" if plan.measured else "as a first guess"
        cost = f"about {dollars(plan.expected_cost)} {basis}"
    if plan.max_cost is None:
        return f"{cost}, with no cap"
    if not plan.has_default_cap:
        return f"{cost}, at most {dollars(plan.max_cost)}"
    if plan.expected_cost is None:
        return f"{cost}; it stops if the provider's own bills reach {dollars(plan.max_cost)}"
    return f"{cost}; capped at {dollars(plan.max_cost)}, which --max-cost changes"
