"""The token counts and the cost that a server reports, in any of the three APIs' words."""

from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)

from superqode_opt.core.usage import Usage, estimate_tokens
from superqode_opt.models.base import Request


def _or_missing(missing: int | None) -> WrapValidator:
    """A figure that makes no sense is one that is missing, and spoils no reply."""

    def validated(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError:
            return missing

    return WrapValidator(validated)


_Count = Annotated[int, Field(ge=0, le=10**9), _or_missing(0)]
_Dollars = Annotated[float | None, Field(ge=0, le=10**4), _or_missing(None)]


def _at(*places: str, default: int | None = 0) -> Any:
    return Field(default, validation_alias=AliasChoices(*(AliasPath("usage", *place.split(".")) for place in places)))


class Counts(BaseModel):
    """Read from a whole response."""

    prompt: _Count = _at("prompt_tokens")
    input: _Count = _at("input_tokens")
    output: _Count = _at("completion_tokens", "output_tokens")
    total: _Count = _at("total_tokens")
    reasoning: _Count = _at("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    read: _Count = _at(
        "prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "prompt_cache_hit_tokens"
    )
    written: _Count = _at("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens")
    # Anthropic's two are beside its `input_tokens`, where the others are part of the input.
    read_beside: _Count = _at("cache_read_input_tokens")
    written_beside: _Count = _at("cache_creation_input_tokens")
    cost: _Dollars = _at("cost.total_cost", "cost", default=None)
    upstream_cost: _Dollars = _at("cost_details.upstream_inference_cost", default=None)
    own_key: Any = _at("is_byok")

    @property
    def billed(self) -> float | None:
        """Where the user brings a key of their own to OpenRouter, its `cost` is only its fee."""
        if self.own_key is not True:
            return self.cost
        if self.upstream_cost is None:
            return None
        return self.upstream_cost + (self.cost or 0.0)

    @property
    def all_input(self) -> int:
        return self.prompt or self.input + self.read_beside + self.written_beside

    @property
    def all_output(self) -> int:
        """xAI and Gemini leave reasoning out of the output's count, and bill it."""
        if self.all_input and self.total:
            return max(self.output, self.total - self.all_input)
        return self.output + self.reasoning if self.reasoning > self.output else self.output

    def usage(self, request: Request, written: str) -> Usage:
        """With an estimate for a count that is missing or zero, so that no call passes as free."""
        sent = self.all_input or estimate_tokens("\n".join(request.texts))
        read = min(sent, self.read or self.read_beside)
        return Usage(
            calls=1,
            input_tokens=sent,
            output_tokens=self.all_output or estimate_tokens(written),
            cost=self.billed,
            cached_tokens=read,
            cache_write_tokens=min(sent - read, self.written or self.written_beside),
            estimated_calls=0 if self.all_input and self.all_output else 1,
        )
