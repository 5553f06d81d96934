"""OpenAI's Chat Completions API, which Ollama, LM Studio, vLLM and most gateways speak too."""

import os
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, NonNegativeInt

from superqode_opt.backends.base import Model, Request
from superqode_opt.backends.http_api import NO_KEY, HttpApi
from superqode_opt.backends.replies import strip_reasoning, usage_of, was_cut
from superqode_opt.backends.servers import require_url
from superqode_opt.core.errors import RolloutError
from superqode_opt.core.transcript import Transcript


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(part.text for part in self.content if part.type == "text")
        return self.content or self.refusal or ""


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt | None = None
    completion_tokens: NonNegativeInt | None = None


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class OpenAIChat(HttpApi):
    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        # Other servers may ignore the newer name without a word, which would lose the limit.
        names = ("max_tokens", "max_completion_tokens")
        at_openai = f".{urlsplit(require_url(model)).hostname}".endswith(".api.openai.com")
        super().__init__(model, names[::-1] if at_openai else names)
        import openai

        key = self._key.value if self._key else NO_KEY
        headers: dict[str, object] = {}
        if model.provider != "openai":
            headers = dict.fromkeys(_openai_account_headers(), openai.omit) | {"Authorization": f"Bearer {key}"}
        self._open(openai, openai.OpenAI, timeout, max_workers, api_key=key, admin_api_key="", default_headers=headers)

    def complete(self, request: Request) -> Transcript:
        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += [{"role": message.role, "content": message.content} for message in request.messages]
        completion = self._ask(
            "/chat/completions",
            {"model": self._model.name, "messages": messages},
            {"temperature": request.temperature, "reasoning_effort": request.reasoning},
            request.max_tokens,
            _Completion,
        )
        choice, counts = completion.choices[0], completion.usage or _Usage()
        if choice.finish_reason in ("content_filter", "error"):
            raise RolloutError(self._say("withheld its reply", choice.finish_reason))
        if counts.prompt_tokens and was_cut(request, counts.prompt_tokens):
            fix = "raise the server's context length (OLLAMA_CONTEXT_LENGTH for Ollama)"
            raise RolloutError(self._say(f"cut the prompt to {counts.prompt_tokens:,} tokens", fix))
        text = choice.message.text
        usage = usage_of(request, text, counts.prompt_tokens, counts.completion_tokens)
        return Transcript(strip_reasoning(text), usage, truncated=choice.finish_reason == "length")


def _openai_account_headers() -> list[str]:
    """The headers that the SDK fills from OPENAI_* variables, which are not for other providers' eyes."""
    custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
    return ["OpenAI-Organization", "OpenAI-Project", *(n for n in custom if n and n.lower() != "authorization")]
