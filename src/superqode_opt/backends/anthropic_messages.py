"""Anthropic's Messages API."""

from pydantic import BaseModel, NonNegativeInt

from superqode_opt.backends.base import Model, Request
from superqode_opt.backends.http_api import NO_KEY, HttpApi
from superqode_opt.backends.replies import strip_reasoning, usage_of
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Transcript

DEFAULT_MAX_TOKENS = 8_192
"""The API requires a limit."""


class _Block(BaseModel):
    type: str
    text: str = ""


class _Usage(BaseModel):
    input_tokens: NonNegativeInt | None = None
    cache_creation_input_tokens: NonNegativeInt | None = None
    cache_read_input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None

    @property
    def all_input_tokens(self) -> int | None:
        if self.input_tokens is None:
            return None
        return self.input_tokens + (self.cache_creation_input_tokens or 0) + (self.cache_read_input_tokens or 0)


class _Message(BaseModel):
    content: list[_Block]
    stop_reason: str | None = None
    usage: _Usage | None = None


class AnthropicMessages(HttpApi):
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        super().__init__(model, ("max_tokens",))
        import anthropic

        kind = "auth_token" if self._key and self._key.variable == "ANTHROPIC_AUTH_TOKEN" else "api_key"
        credential = {kind: self._key.value if self._key else NO_KEY}
        self._open(anthropic, anthropic.Anthropic, timeout, max_workers, **credential)

    def complete(self, request: Request) -> Transcript:
        messages = [{"role": message.role, "content": message.content} for message in request.messages]
        system = {"system": request.system} if request.system else {}
        effort = {"effort": request.reasoning} if request.reasoning else None
        reply = self._ask(
            "/v1/messages",
            {"model": self._model.name, "messages": messages, **system},
            {"temperature": request.temperature, "output_config": effort},
            DEFAULT_MAX_TOKENS if request.max_tokens is None else request.max_tokens,
            _Message,
        )
        if reply.stop_reason == "refusal":
            raise RolloutError(self._say("withheld its reply", reply.stop_reason))
        text = "".join(block.text for block in reply.content if block.type == "text")
        counts = reply.usage or _Usage()
        return Transcript(
            strip_reasoning(text),
            usage_of(request, text, counts.all_input_tokens, counts.output_tokens),
            truncated=reply.stop_reason in ("max_tokens", "model_context_window_exceeded"),
        )
