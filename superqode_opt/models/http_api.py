"""One exchange with a model server through an official SDK. Both SDKs have the same shape."""

import json
import logging
import socket
import ssl
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import from_json

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.secrets import hide_credentials, hide_keys
from superqode_opt.core.text import one_line, printable
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage, estimate_tokens
from superqode_opt.models.base import Model, Request
from superqode_opt.models.clients import client_for, login_failure
from superqode_opt.models.failures import Refusal, TransientError, error_inside
from superqode_opt.models.providers import endpoint, how_to_trust, is_loopback, is_trusted, require_url, server_key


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


logger = logging.getLogger(__name__)

# The parameters that a request can do without, and the words by which a refusal names each.
_OPTIONAL = {
    "temperature": ("temperature",),
    "reasoning_effort": ("reasoning", "think"),
    "reasoning": ("reasoning.effort", "'reasoning'"),
    "output_config": ("output_config", "effort"),
    "thinking": ("thinking.type", "adaptive", "support thinking", "thinking: "),
}
# The user did not ask for these, so they go without a warning.
_HINTS = {
    "cache_control": ("cache_control", "caching"),
    "include": ("include", "encrypted content"),
    "prompt_cache_breakpoint": ("breakpoint",),
    "prompt_cache_key": ("prompt_cache_key",),
}
_DROPPABLE = _HINTS | _OPTIONAL


class Parameters:
    """Learns from refusals. The output limit may change its name, but is never dropped."""

    def __init__(self, model: Model, limit_names: Sequence[str]) -> None:
        self._model = model
        self._limit_names = tuple(limit_names)
        self._dropped: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def accepted(self, optional: Mapping[str, object], limit: int | None) -> dict[str, object]:
        wanted = {**optional, self._limit_names[0]: limit}
        return {name: value for name, value in wanted.items() if value is not None and name not in self._dropped}

    def adapt(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        """Whether `accepted` now gives something other than what was sent and refused."""
        with self._lock:
            return self._drop(sent, refusal) or self._rename_limit(sent, refusal)

    def _drop(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        name = next((name for name, words in _DROPPABLE.items() if name in sent and refusal.blames(*words)), None)
        if name is not None and name not in self._dropped:
            self._dropped |= {name}
            if name not in _HINTS:
                logger.warning("%s refuses %s, so requests go without it.", self._model, name)
        return name is not None

    def _rename_limit(self, sent: Mapping[str, object], refusal: Refusal) -> bool:
        name = next((name for name in sent if name not in _DROPPABLE and refusal.blames(name)), None)
        if name == self._limit_names[0] and len(self._limit_names) > 1:
            self._limit_names = self._limit_names[1:]
            logger.warning("%s refuses %s, so the limit is sent as %s.", self._model, name, self._limit_names[0])
        return name is not None and name != self._limit_names[0]


Json = dict[str, Any]


class _RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class _LateError(Exception):
    pass


class HttpApi(ABC):
    """The base of the HTTP backends. A subclass words one API's requests, and reads its replies."""

    path: str

    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        self._model = model
        self._timeout = timeout
        self._url = require_url(model)
        self._key = server_key(model)
        self._parameters = Parameters(model, self._limit_names())
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._sockets_lock = threading.Lock()
        self._closed = False
        self._this_call = threading.local()
        client = client_for(model)
        self._sdk = client.sdk
        self._token = client.token
        http_client = self._http_client(max_workers)
        self._client = client.make(timeout=timeout, max_retries=0, http_client=http_client, **client.options)

    def complete(self, request: Request) -> Transcript:
        while True:
            sent = self._parameters.accepted(self._optional(request), self._limit(request))
            body = self._body(request, sent)
            if self._model.service_tier and self._model.provider != "bedrock":  # That one takes it as a header.
                body["service_tier"] = self._model.service_tier
            try:
                return self._parse(request, self._post(body))
            except _RefusedError as refused:
                refusal = refused.refusal
            if self._parameters.adapt(sent, refusal):
                continue
            message = self._say(f"answered {refusal.status}", refusal.message)
            if refusal.status in (401, 403) and not is_trusted(self._model):
                raise FatalError(f"{message.rstrip('.')}. {how_to_trust(self._model)}")
            if "v1/responses" in refusal.message and self.path == "/chat/completions":
                raise FatalError(f"{message} Set `api: responses` under model_policy.config in the harness spec.")
            # A limit that the model does not take fails every request, and may not be left out.
            raise FatalError(message) if refusal.blames(*sent, "service_tier") else refusal.error(message)

    @abstractmethod
    def _limit_names(self) -> tuple[str, ...]:
        """What the limit on a reply may be called, the likeliest name first."""

    @abstractmethod
    def _optional(self, request: Request) -> Json:
        """The parameters that are left out if the server refuses them. None is one that is not wanted."""

    @abstractmethod
    def _body(self, request: Request, parameters: Json) -> Json: ...

    @abstractmethod
    def _read(self, request: Request, data: Json, counts: Counts) -> Transcript:
        """Raises ValidationError where `data` is no reply."""

    def _limit(self, request: Request) -> int | None:
        return request.max_tokens

    def close(self) -> None:
        with self._sockets_lock:
            self._closed = True
            for connection in self._sockets:  # Closing a socket does not wake the thread that reads it; this does.
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._client.close()

    def _http_client(self, max_workers: int) -> Any:
        sdk = self._sdk
        limits = type(sdk.DEFAULT_CONNECTION_LIMITS)(max_connections=None, max_keepalive_connections=max_workers)
        plain_loopback = self._url.startswith("http:") and is_loopback(self._url)
        return sdk.DefaultHttpxClient(
            limits=limits,
            follow_redirects=False,  # A redirect would carry the key and the prompt to another host.
            trust_env=not plain_loopback,  # No proxy for loopback.
            # Loading the certificates is slow. Where there is no TLS, a context that trusts no one will do.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain_loopback else True,
            event_hooks={"request": [lambda request: request.extensions.update(trace=self._watch)]},
        )

    def _post(self, body: Json) -> bytes:
        options = {"headers": {"Authorization": f"Bearer {self._token()}"}} if self._token else {}
        self._this_call.deadline = time.monotonic() + self._timeout
        # The SDKs' plain `post` skips their typed methods' imports and their walk over every request and reply.
        try:
            reply: bytes = self._client.post(self.path, body=body, cast_to=bytes, options=options)
        except self._sdk.APIStatusError as error:
            raise _RefusedError(Refusal.read(error.status_code, error.response.text, error.response.headers)) from None
        except (self._sdk.APIConnectionError, _LateError) as error:
            if isinstance(error, self._sdk.APITimeoutError) or self._seconds_left() <= 0:
                message = self._say(f"gave no answer in {self._timeout:g} s", "raise --timeout if it is only slow")
                raise TransientError(message, timed_out=True) from None
            raise TransientError(self._say("could not be reached", str(error.__cause__ or error))) from None
        except UnicodeEncodeError:
            raise RolloutError("The prompt holds a lone surrogate, which is not text. Remove it.") from None
        except FatalError:
            raise
        except Exception as error:
            if self._closed:
                raise TransientError(self._say("was not asked", "the connection is closed")) from None
            if self._model.provider == "bedrock" and self._key is None:  # Its client logs in as it signs a request.
                raise login_failure(error, "Run `aws sso login`, or set AWS_PROFILE.") from None
            raise
        return reply

    def _parse(self, request: Request, reply: bytes) -> Transcript:
        data = _json_object(reply)
        counts = Counts.model_validate(data)
        if error := error_inside(data):
            refusal = Refusal.read(200, json.dumps(error), {})
            if not (counts.all_input or counts.all_output or _has_output(data)):
                raise _RefusedError(refusal)
            # This call was billed, and a retry here would spend past what a cost cap set aside for it.
            message = self._say("failed during its reply", refusal.message)
            kind = FatalError if isinstance(refusal.error(message), FatalError) else RolloutError
            raise kind(message, counts.usage(request, ""))
        with suppress(ValidationError):
            transcript = self._read(request, data, counts)
            return replace(transcript, model=_text(data, "model"), service_tier=_text(data, "service_tier"))
        refusal = Refusal.read(200, reply.decode(errors="replace"), {})
        if refusal.status != 200:
            raise _RefusedError(refusal)
        failure = refusal.error(self._say("sent something other than a model's reply", refusal.message))
        failure.usage = counts.usage(request, "")
        raise failure

    def _unfinished(self, ending: str | None, usage: Usage) -> RolloutError:
        return RolloutError(self._say("did not finish its reply", ending or "it is empty, with no reason given"), usage)

    def _say(self, what: str, detail: str) -> str:
        for secret in (self._key and self._key.value, urlsplit(self._url).password):
            if secret and len(secret) >= 6:  # Anything shorter is a placeholder, and may be part of a word.
                detail = hide_keys(detail, [secret])
        detail = hide_credentials(detail)
        return f"{self._model} at {endpoint(self._model)} {what}: {printable(one_line(detail, 500)) or '(no text)'}"

    def _seconds_left(self) -> float:
        deadline: float | None = getattr(self._this_call, "deadline", None)
        return self._timeout if deadline is None else deadline - time.monotonic()

    def _watch(self, event: str, details: Mapping[str, Any]) -> None:
        """Lets `close` and the deadline end the reads of a new connection. The SDKs' timeout restarts at each byte."""
        if not event.endswith(("connect_tcp.complete", "start_tls.complete")):
            return
        stream = details["return_value"]
        with self._sockets_lock:
            self._sockets.add(stream.get_extra_info("socket"))
        read = stream.read

        def read_in_time(max_bytes: int, timeout: float | None = None) -> Any:
            if (left := self._seconds_left()) <= 0:
                raise _LateError
            return read(max_bytes, left)

        stream.read = read_in_time


def _json_object(reply: bytes) -> Json:
    """Empty where the reply is not one."""
    try:
        data = from_json(reply)
    except ValueError:
        try:  # A reply cut inside a character is still a reply. That becomes `?`.
            text = json.dumps(json.loads(reply.decode(errors="replace")), ensure_ascii=False)
            data = from_json(text.encode(errors="replace"))
        except (ValueError, RecursionError):
            return {}
    return data if isinstance(data, dict) else {}


def _text(data: Json, key: str) -> str:
    value = data.get(key)
    return value if isinstance(value, str) else ""


def _has_output(data: Json) -> bool:
    return any(data.get(key) for key in ("choices", "output", "content"))
