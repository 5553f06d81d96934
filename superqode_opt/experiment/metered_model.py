"""The proposer's model, under the run's journal and cost caps."""

import logging
import math
from collections import Counter

from superqode_opt.core.errors import BudgetError, FatalError, RolloutError, UnavailableError
from superqode_opt.core.files import digest
from superqode_opt.core.transcript import Transcript
from superqode_opt.experiment.experiment import Experiment
from superqode_opt.experiment.journal import ProposalEntry
from superqode_opt.models.base import Backend, Message, Model, Request, thinks
from superqode_opt.models.prices import quote

_THINKING_LIMIT = 16_384
_OUTPUT_LIMITS_UNDER_A_CAP: tuple[int, ...] = (8_192, 4_096, 2_048, 1_024)
_TOLERATED_REFUSALS = 2
"""In a row. One prompt that a filter refuses should not end a run that could never be resumed past it."""

_log = logging.getLogger(__name__)


class ModelBudgetError(BudgetError):
    """The next proposal could pass a cost cap."""


class MeteredModel:
    def __init__(
        self,
        model: Model,
        backend: Backend,
        experiment: Experiment,
        max_cost: float | None = None,
        *,
        role: str = "proposer",
    ) -> None:
        """`role` is what messages call the model."""
        self._model = model
        self._backend = backend
        self._experiment = experiment
        self._max_cost = max_cost
        self._role = role
        self._asked: Counter[str] = Counter()
        self._refusals = 0

    def ask(self, prompt: str) -> Transcript:
        """The same prompt asked again is a new sample; a resumed run gets the same samples in the same order."""
        journal = self._experiment.journal
        name = digest(prompt)
        key = f"{name}-{self._asked[name]}"
        self._asked[name] += 1
        if key not in journal.proposals:
            slot = digest(str(self._model), key)
            reply = self._experiment.keeper.reply(slot, lambda: self._complete(self._request(prompt)))
            journal.add(ProposalEntry(key, reply))
        transcript = journal.proposals[key]
        self._experiment.budget.pay_for_a_proposal(transcript.usage.cost)
        return transcript

    def _request(self, prompt: str) -> Request:
        """With the highest output limit that the caps can pay for."""
        messages = (Message("user", prompt),)
        own_left = math.inf
        if self._max_cost is not None:
            own_left = self._max_cost - (self._experiment.journal.proposer_usage.cost or 0.0)
        spare = min(own_left, self._experiment.budget.spare_money)
        purse = self._experiment.purse
        next_call = f"the next call to the {self._role}"
        if spare == math.inf:
            request = Request("", messages)
            price = quote(self._model, request)
            purse.require(price.expected if price else 0.0, next_call)
            return request
        limits = _OUTPUT_LIMITS_UNDER_A_CAP
        if thinks(self._model):
            limits = (_THINKING_LIMIT, *limits)
        for limit in limits:
            request = Request("", messages, max_tokens=limit)
            if (price := quote(self._model, request)) and price.ceiling <= max(0.0, spare):
                purse.require(price.ceiling if purse.is_firm else price.expected, next_call)
                return request
        flag = "--max-reflection-cost" if spare == own_left else "--max-cost"
        raise ModelBudgetError(f"The next call to the {self._role} could cost more than is left of {flag}.")

    def _complete(self, request: Request) -> Transcript:
        try:
            transcript = self._backend.complete(request)
        except (RolloutError, UnavailableError, FatalError) as error:
            self._refusals += 1
            if isinstance(error, RolloutError) and self._refusals <= _TOLERATED_REFUSALS:
                _log.warning("A call to the %s was skipped: %s", self._role, error)
                return Transcript("", error.usage)
            # A proposer that cannot answer must not look like one that has nothing to say.
            raise FatalError(f"The {self._role} ({self._model}) failed: {error}") from error
        self._refusals = 0
        return transcript
