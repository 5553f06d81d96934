"""superagentic-metaharness as an engine. It runs in this process, so each of its evaluations calls our scorer."""

import json
import math
import shutil
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from superqode_opt.core.errors import BudgetError, FatalError, InputError
from superqode_opt.core.files import read_text
from superqode_opt.core.outcome import Scorecard
from superqode_opt.core.plugins import require_extra
from superqode_opt.core.text import one_line, plural, safe_name, trim
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.extras.metaharness.project import EVIDENCE, SPEC, MetaProject
from superqode_opt.extras.options import OptimizeHarnessOptions
from superqode_opt.harness.spec.schema import MAX_SPEC_BYTES
from superqode_opt.models.base import Model, Price
from superqode_opt.models.prices import price_of, priced
from superqode_opt.search.engine import Finalist, Problem, SearchResult
from superqode_opt.search.leaks import LeakGuard

_PROGRAMS = {"codex": "codex", "gemini": "gemini", "omnigent": "omni", "fake": None}
_FEWEST_TASKS = 8
_SHOWN_FAILURES = 20


class _StopError(Exception):
    """metaharness has no way to end a search early."""


class MetaharnessEngine:
    def __init__(self, project: MetaProject) -> None:
        """Raises, before anything is spent, where the backend could not run."""
        backend = project.backend
        if backend not in _PROGRAMS:
            raise InputError(f"--backend {backend} is unknown. The backends are: gepa, {', '.join(_PROGRAMS)}.")
        require_extra("metaharness", f"--backend {backend}, without --export-only,")
        if (program := _PROGRAMS[backend]) and not shutil.which(program):
            raise InputError(f"--backend {backend} runs `{program}`, which is not on the PATH. Install it.")
        self.project = project
        self._price = _agent_price(project.options)
        cap = "No cost cap covers its own model calls, whose price is not known."
        if self._price or backend == "omnigent":
            cap = "Its cost counts towards --max-cost when each proposal ends, so one proposal can pass the cap."
        self.warning = f"{backend} proposes, through metaharness. {cap}"

    def search(self, problem: Problem) -> SearchResult:
        from metaharness.api import optimize_harness
        from metaharness.integrations.coding_tool.config import load_coding_tool_project
        from metaharness.integrations.coding_tool.runtime import make_backend

        folder = self.project.folder
        self.project.export()
        config = load_coding_tool_project(folder)
        bridge = _Bridge(problem, make_backend(self.project.backend, config), self._price)
        name = safe_name(self.project.options.run_name or f"{self.project.backend}-{datetime.now():%Y%m%d-%H%M%S}")
        # Agents look in parent folders, so they work outside the user's project, where the held-out tasks are.
        with TemporaryDirectory(prefix="superqode-opt-metaharness-") as scratch:
            run = Path(scratch, name)
            batch = max(config.proposal_batch_size, 2 if config.search_mode == "frontier" else 1)
            try:
                optimize_harness(
                    baseline=config.baseline_dir,
                    proposer=bridge,
                    evaluator=None,
                    domain_adapter=bridge,
                    run_dir=run,
                    budget=math.ceil(config.default_budget / batch),
                    objective=config.objective,
                    constraints=config.constraints,
                    trace_evidence_path=folder / EVIDENCE if self.project.artifact.guidance else None,
                    search_mode=config.search_mode,
                    proposal_batch_size=config.proposal_batch_size,
                    selection_policy=config.selection_policy,
                )
                stop_reason = bridge.at_the_cap
            except _StopError as stop:
                stop_reason = str(stop)
            except BudgetError:
                stop_reason = bridge.out_of_budget
            finally:
                if run.exists():
                    shutil.rmtree(config.runs_dir / name, ignore_errors=True)
                    shutil.copytree(run, config.runs_dir / name, symlinks=True)
        texts = [version.text for version in problem.scorer.best_versions()]
        return SearchResult([Finalist(problem.candidate(text, bridge.reasons[text])) for text in texts], stop_reason)


class _Bridge:
    """metaharness's proposer backend, around the real one, and its domain adapter."""

    def __init__(self, problem: Problem, backend: Any, price: Price | None) -> None:
        self._problem = problem
        self._backend = backend
        self._price = price
        self._guard = LeakGuard(problem.artifact.text, problem.tasks)
        self._task_ids = _affordable_sample(problem)
        self._parent = problem.artifact.text
        self._proposals = 0
        self._result: Any = None
        self.name = backend.name
        self.reasons: dict[str, str] = {}

    @property
    def at_the_cap(self) -> str:
        return f"metaharness made its {plural(self._proposals, 'proposal')} (--budget)"

    @property
    def out_of_budget(self) -> str:
        return f"the budget ran out after {plural(self._proposals, 'proposal')}"

    def prepare(self, request: Any) -> Any:
        if self._proposals >= self._problem.options.max_candidate_proposals:
            raise _StopError(self.at_the_cap)
        if self._problem.scorer.remaining < max(1, len(self._task_ids)) or not self._problem.memory.affords_another:
            raise _StopError(self.out_of_budget)
        return request

    def invoke(self, request: Any) -> Any:
        """Each proposal is journaled, so a resumed run does not pay the agent for it again."""
        from metaharness.models import ProposalResult

        file = request.workspace_dir / SPEC
        self._parent = _text_of(file)
        self._result = None
        proposal = json.loads(self._problem.memory.once(lambda: self._propose(request)).reply)
        self._proposals += 1
        text = proposal["text"]
        why = proposal["why"]
        file.unlink(missing_ok=True)
        file.write_bytes(text.encode())
        self.reasons.setdefault(text, why)
        if text == self._parent:
            self._problem.ledger.drop(self._problem.candidate(text), "", f"{self.name} changed nothing: {why}")
        return self._result or ProposalResult(applied=True, summary="Replayed from the journal.", final_text=why)

    def collect(self, execution: Any) -> Any:
        return execution

    def _propose(self, request: Any) -> Transcript:
        result = self._result = self._backend.collect(self._backend.invoke(self._backend.prepare(request)))
        if not result.applied and not result.metadata.get("timed_out"):
            # An agent that cannot answer must not look like one that has nothing to say.
            raise FatalError(f"The proposer ({self.name}) failed: {_last_words(result)}")
        text = _text_of(request.workspace_dir / SPEC) if result.applied else self._parent
        why = one_line((result.applied and result.final_text) or result.summary, 300)
        return Transcript(json.dumps({"text": text, "why": why}), _session_usage(result, self._price))

    def validate(self, workspace: Path) -> Any:
        from metaharness.models import ValidationResult

        problem = self._problem
        text = _text_of(workspace / SPEC)
        candidate = problem.candidate(text)
        leaks = (self._guard.leak(edit.text) for edit in candidate.edits)
        objection = " ".join(problem.artifact.violations(text)) or next(filter(None, leaks), "")
        if objection:
            problem.ledger.record(candidate, "dropped", objection, parents=[problem.candidate(self._parent)])
        return ValidationResult(ok=not objection, summary=objection or "Within bounds.")

    def evaluate_search(self, workspace: Path) -> Any:
        from metaharness.models import EvaluationResult

        text = _text_of(workspace / SPEC)
        card = self._problem.score(text, self._task_ids, parent=self._parent)
        score = sum(map(card.mean_score, card.samples)) / max(1, len(card.samples))
        results = {task_id: "pass" if card.status(task_id) == "passed" else "fail" for task_id in card.samples}
        return EvaluationResult(
            objective=score,
            metrics={"score": score, "context_chars": len(text)},
            summary=self._feedback(card),
            metadata={"task_results": results},
        )

    def evaluate_test(self, workspace: Path) -> None:
        """The held-out tasks are for our proof alone."""

    def _feedback(self, card: Scorecard) -> str:
        prompts = {task.id: task.prompt for task in self._problem.tasks}
        failed = [card.typical(task_id) for task_id in card.samples if card.status(task_id) != "passed"]
        parts = [f"{len(card.samples) - len(failed)} of {len(card.samples)} tasks pass."]
        for outcome in failed[:_SHOWN_FAILURES]:
            facts = {"Task": prompts[outcome.task_id], "Steps": outcome.trace, "Output": outcome.output}
            facts |= {"Why it failed": outcome.reason}
            parts.append("\n".join(f"{name}: {trim(text, 1000)}" for name, text in facts.items() if text))
        return "\n\n".join(parts)


def _agent_price(options: OptimizeHarnessOptions) -> Price | None:
    """Only omnigent states a cost, and only codex's tokens have a known price."""
    if options.backend == "fake" or options.oss or options.local_provider:
        return Price(0.0, 0.0)
    if options.backend == "codex" and options.model:
        return price_of(Model("openai", options.model, "https://api.openai.com/v1"))
    return None


def _session_usage(result: Any, price: Price | None) -> Usage:
    tokens = result.token_usage
    read = tokens.get("input_tokens", 0)
    cached = min(read, tokens.get("cached_input_tokens", 0))
    usage = Usage(1, read, tokens.get("output_tokens", 0), result.cost_usd, cached_tokens=cached)
    return priced(price, usage) if price else usage


def _affordable_sample(problem: Problem) -> list[str]:
    """All held-in tasks where every proposal can have them. Else a fixed share: failing and passing ones in turn."""
    remaining = problem.scorer.remaining
    baseline = problem.scorer.baseline
    size = max(remaining // max(1, problem.options.max_candidate_proposals), min(remaining, _FEWEST_TASKS))
    pairs = zip_longest(baseline.with_status("failed"), baseline.with_status("passed"))
    return [task_id for pair in pairs for task_id in pair if task_id is not None][:size]


def _text_of(file: Path) -> str:
    """Empty, and so out of bounds, where the agent left no plain text file."""
    try:
        return "" if file.is_symlink() else read_text(file, MAX_SPEC_BYTES)
    except InputError:
        return ""


def _last_words(result: Any) -> str:
    logs = (
        path.read_text(errors="replace").strip() for path in (result.raw_stdout_path, result.raw_stderr_path) if path
    )
    return " ".join([result.summary, *(one_line(log.splitlines()[-1], 300) for log in logs if log)])
