"""The proposer's model, under the run's journal and cost caps."""

import math
from collections import Counter

from superqode_opt.backends.base import Backend, Message, Model, Request
from superqode_opt.backends.prices import quote
from superqode_opt.core.errors import BudgetError, FatalError, RolloutError, UnavailableError
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.evaluation.evaluator import Evaluator
from superqode_opt.evaluation.journal import ProposalEntry

_OUTPUT_LIMIT_UNDER_A_CAP = 8192


class AdvisorBudgetError(BudgetError):
    """The next proposal could pass a cost cap."""


class Advisor:
    def __init__(self, model: Model, backend: Backend, evaluator: Evaluator, max_cost: float | None = None) -> None:
        self._model, self._backend, self._evaluator, self._max_cost = model, backend, evaluator, max_cost
        self._asked: Counter[str] = Counter()

    def ask(self, prompt: str) -> Transcript:
        """The same prompt asked again is a new sample; a resumed run gets the same samples in the same order."""
        journal, name = self._evaluator.journal, digest(prompt)
        key = f"{name}-{self._asked[name]}"
        self._asked[name] += 1
        if key not in journal.proposals:
            journal.add(ProposalEntry(key, self._complete(self._request(prompt))))
        transcript = journal.proposals[key]
        self._evaluator.budget.cost += transcript.usage.cost or 0.0
        return transcript

    def _request(self, prompt: str) -> Request:
        messages = (Message("user", prompt),)
        own_left = math.inf
        if self._max_cost is not None:
            own_left = self._max_cost - (self._evaluator.journal.proposer_usage.cost or 0.0)
        money_left = min(own_left, self._evaluator.money_left())
        if money_left == math.inf:
            return Request("", messages)
        request = Request("", messages, max_tokens=_OUTPUT_LIMIT_UNDER_A_CAP)
        price = quote(self._model, request)
        if price is None or price.ceiling > money_left:
            flag = "--max-reflection-cost" if money_left == own_left else "--max-cost"
            raise AdvisorBudgetError(f"The next proposal could cost more than is left of {flag}.")
        return request

    def _complete(self, request: Request) -> Transcript:
        try:
            return self._backend.complete(request)
        except (RolloutError, UnavailableError, FatalError) as error:
            # A proposer that cannot answer must not look like one that has nothing to say.
            raise FatalError(f"The proposer ({self._model}) failed: {error}") from error
