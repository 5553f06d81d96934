"""One exchange with a model server through an official SDK. Both SDKs have the same shape."""

import json
import logging
import socket
import ssl
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from operator import getitem
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

from superqode_opt.core.errors import CallError, FatalError, RolloutError
from superqode_opt.core.secrets import hide_credentials, hide_keys
from superqode_opt.core.text import one_line, printable
from superqode_opt.core.transcript import Attachment, Transcript
from superqode_opt.core.usage import Usage, estimate_tokens
from superqode_opt.models.base import Message, Model, Request, Tool, strip_reasoning
from superqode_opt.models.clients import client_for, login_failure
from superqode_opt.models.failures import Refusal, TransientError
from superqode_opt.models.providers import endpoint, how_to_trust, is_loopback, is_trusted, require_url, server_key

Json = dict[str, Any]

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


class UnusableReplyError(Exception):
    """A reply that was paid for and may not be graded. It holds what the server did, and the detail."""


class HttpApi(ABC):
    """The base of the HTTP backends. A subclass words one API's requests, and reads its replies."""

    path: str
    text_type = "text"

    def __init__(self, model: Model, *, timeout: float, max_workers: int) -> None:
        self._model = model
        self._timeout = timeout
        self._url = require_url(model)
        self._key = server_key(model)
        self._limit_names = self._names_of_the_limit()
        self._dropped: set[str] = set()
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._closed = False
        self._this_call = threading.local()
        client = client_for(model)
        self._sdk = sdk = client.sdk
        self._token = client.token
        plain_loopback = self._url.startswith("http:") and is_loopback(self._url)
        http_client = sdk.DefaultHttpxClient(
            limits=type(sdk.DEFAULT_CONNECTION_LIMITS)(max_connections=None, max_keepalive_connections=max_workers),
            follow_redirects=False,  # A redirect would carry the key and the prompt to another host.
            trust_env=not plain_loopback,  # No proxy for loopback.
            # Loading the certificates is slow. Where there is no TLS, a context that trusts no one will do.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain_loopback else True,
            event_hooks={"request": [lambda request: request.extensions.update(trace=self._watch)]},
        )
        self._client = client.make(timeout=timeout, max_retries=0, http_client=http_client, **client.options)

    @abstractmethod
    def _names_of_the_limit(self) -> list[str]:
        """What the limit on a reply may be called, the likeliest name first."""

    def _limit(self, request: Request) -> int | None:
        return request.max_tokens

    @abstractmethod
    def _optional(self, request: Request) -> Json:
        """The parameters that are left out if the server refuses them. None is one that is not wanted."""

    @abstractmethod
    def _body(self, request: Request, parameters: Json) -> Json: ...

    @abstractmethod
    def _tool(self, tool: Tool) -> Json: ...

    @abstractmethod
    def _attachment(self, file: Attachment) -> Json: ...

    @abstractmethod
    def _message(self, message: Message) -> list[Json]: ...

    @abstractmethod
    def _read(self, request: Request, data: Json, prompt_tokens: int) -> Transcript:
        """Raises a LookupError, a TypeError or an AttributeError where `data` is no reply."""

    def _messages(self, request: Request) -> list[Json]:
        sent = []
        for message in request.messages:
            if message.attachments:
                text = {"type": self.text_type, "text": message.content}
                sent.append({"role": "user", "content": [*map(self._attachment, message.attachments), text]})
            else:
                sent += self._message(message)
        return sent

    def complete(self, request: Request) -> Transcript:
        while True:
            wanted = {**self._optional(request), self._limit_names[0]: self._limit(request)}
            sent = {name: value for name, value in wanted.items() if value is not None and name not in self._dropped}
            body = {"model": self._model.name, **self._body(request, sent)}
            if request.tools:
                body["tools"] = list(map(self._tool, request.tools))
            if self._model.service_tier and self._model.provider != "bedrock":  # That one takes it as a header.
                body["service_tier"] = self._model.service_tier
            answer = self._post(request, body)
            if isinstance(answer, Transcript):
                return answer
            if not self._adapt(sent, answer):
                raise self._error(sent, answer)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for connection in self._sockets:  # Closing a socket does not wake the thread that reads it; this does.
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._client.close()

    def _adapt(self, sent: Json, refusal: Refusal) -> bool:
        """Learn from a refusal, and say whether the next request differs. The limit is renamed, and never dropped."""
        with self._lock:
            for name, words in (_HINTS | _OPTIONAL).items():
                if name in sent and refusal.blames(*words):
                    if name in _OPTIONAL and name not in self._dropped:
                        logger.warning("%s refuses %s, so requests go without it.", self._model, name)
                    self._dropped.add(name)
                    return True
            limit = next((name for name in self._names_of_the_limit() if name in sent and refusal.blames(name)), None)
            if limit == self._limit_names[0] and len(self._limit_names) > 1:
                self._limit_names = self._limit_names[1:]
                logger.warning("%s refuses %s, so the limit is sent as %s.", self._model, limit, self._limit_names[0])
            return limit not in (None, self._limit_names[0])

    def _error(self, sent: Json, refusal: Refusal) -> CallError:
        message = self._say(f"answered {refusal.status}", refusal.message)
        if refusal.status in (401, 403) and not is_trusted(self._model):
            return FatalError(f"{message.rstrip('.')}. {how_to_trust(self._model)}")
        if "v1/responses" in refusal.message and self.path == "/chat/completions":
            return FatalError(f"{message} Set `api: responses` under model_policy.config in the harness spec.")
        if refusal.blames(*sent, "service_tier"):  # It would fail every request, and may not be left out.
            return FatalError(message)
        return refusal.error(message)

    def _post(self, request: Request, body: Json) -> Transcript | Refusal:
        options = {"headers": {"Authorization": f"Bearer {self._token()}"}} if self._token else {}
        self._this_call.deadline = time.monotonic() + self._timeout
        # The SDKs' plain `post` skips their typed methods' imports and their walk over every request and reply.
        try:
            reply: bytes = self._client.post(self.path, body=body, cast_to=bytes, options=options)
        except self._sdk.APIStatusError as error:
            return Refusal.read(error.status_code, error.response.text, error.response.headers)
        except (self._sdk.APIConnectionError, TimeoutError) as error:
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
        return self._parse(request, reply)

    def _parse(self, request: Request, reply: bytes) -> Transcript | Refusal:
        data = _json_object(reply)
        counted = _counts(data.get("usage"))
        if inner := _at(data, "error") or _at(data, "choices", 0, "error"):
            refusal = Refusal.read(200, json.dumps(inner), {})
            has_output = any(data.get(key) for key in ("choices", "output", "content"))
            if not (counted.input_tokens or counted.output_tokens or has_output):
                return refusal
            # This call was billed, and a retry here would spend past what a cost cap set aside for it.
            message = self._say("failed during its reply", refusal.message)
            kind = FatalError if isinstance(refusal.error(message), FatalError) else RolloutError
            raise kind(message, _with_estimates(counted, request))
        try:
            read = self._read(request, data, counted.input_tokens)
        except UnusableReplyError as error:
            raise RolloutError(self._say(*error.args), _with_estimates(counted, request)) from None
        except (LookupError, TypeError, AttributeError):
            refusal = Refusal.read(200, reply.decode(errors="replace"), {})
            if refusal.status != 200:
                return refusal
            failure = refusal.error(self._say("sent something other than a model's reply", refusal.message))
            failure.usage = _with_estimates(counted, request)
            raise failure from None
        return replace(
            read,
            reply=strip_reasoning(read.reply),
            usage=_with_estimates(counted, request, read.reply + "".join(call.arguments for call in read.tool_calls)),
            echo=read.echo if request.tools else "",
            model=str(data.get("model") or ""),
            service_tier=str(data.get("service_tier") or ""),
        )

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
        with self._lock:
            self._sockets.add(stream.get_extra_info("socket"))
        read = stream.read

        def read_in_time(max_bytes: int, timeout: float | None = None) -> Any:
            if (left := self._seconds_left()) <= 0:
                raise TimeoutError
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


def _at(data: Any, *steps: str | int) -> Any:
    try:
        return reduce(getitem, steps, data)
    except (LookupError, TypeError):
        return None


def _figure(value: Any, most: float) -> float | None:
    """A figure that makes no sense is one that is missing, and spoils no reply."""
    if value is not None:
        with suppress(TypeError, ValueError, OverflowError):
            if 0 <= float(value) <= most:
                return float(value)
    return None


def _counts(usage: Any) -> Usage:
    """The tokens and the cost that a server reports, in any of the three APIs' words. A missing count is 0."""

    def count(*places: str) -> int:
        return int(max(_figure(_at(usage, *place.split(".")), 10**9) or 0 for place in places))

    # Anthropic's two are beside its `input_tokens`, where the others are part of the input.
    read = count("cache_read_input_tokens")
    written = count("cache_creation_input_tokens")
    sent = count("prompt_tokens") or count("input_tokens") + read + written
    read = count("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens") or read
    read = min(sent, read or count("prompt_cache_hit_tokens"))
    written = count("prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens") or written
    # xAI and Gemini leave reasoning out of the output's count, and bill it.
    output = count("completion_tokens", "output_tokens")
    reasoning = count("completion_tokens_details.reasoning_tokens", "output_tokens_details.reasoning_tokens")
    if sent and (total := count("total_tokens")):
        output = max(output, total - sent)
    elif reasoning > output:
        output += reasoning
    cost = _figure(_at(usage, "cost", "total_cost") or _at(usage, "cost"), 10**4)
    if _at(usage, "is_byok") is True:  # With a key of the user's own, OpenRouter's `cost` is only its fee.
        upstream = _figure(_at(usage, "cost_details", "upstream_inference_cost"), 10**4)
        cost = None if upstream is None else upstream + (cost or 0.0)
    return Usage(1, sent, output, cost, read, min(sent - read, written))


def _with_estimates(counted: Usage, request: Request, written: str = "") -> Usage:
    """No call may pass as free for want of a count."""
    if counted.input_tokens and counted.output_tokens:
        return counted
    sent = counted.input_tokens or estimate_tokens("\n".join(request.texts))
    output = counted.output_tokens or estimate_tokens(written)
    return replace(counted, input_tokens=sent, output_tokens=output, estimated_calls=1)
