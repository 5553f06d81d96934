"""One exchange with a model server through an official SDK. Both SDKs have the same shape."""

import json
import socket
import ssl
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from superqode_opt.backends.base import Model
from superqode_opt.backends.failures import Refusal
from superqode_opt.backends.models import endpoint
from superqode_opt.backends.parameters import Parameters
from superqode_opt.backends.retry import TransientError
from superqode_opt.backends.servers import is_loopback, require_url, server_key
from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.text import one_line, printable

Shape = TypeVar("Shape", bound=BaseModel)

NO_KEY = "none"
"""Sent where a server needs no key. Given nothing, an SDK would look for credentials of its own."""


class _RefusedError(Exception):
    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class HttpApi:
    """The base of the HTTP backends. A subclass calls `_open` with its SDK, then `_ask` for each request."""

    def __init__(self, model: Model, limit_names: tuple[str, ...]) -> None:
        self._model = model
        self._url = require_url(model)
        self._key = server_key(model)
        self._parameters = Parameters(model, limit_names)
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self._sockets_lock = threading.Lock()
        self._closed = False

    def close(self) -> None:
        with self._sockets_lock:
            self._closed = True
            for connection in self._sockets:  # Closing a socket does not wake the thread that reads it; this does.
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._client.close()

    def _open(self, sdk: Any, client_class: Any, timeout: float, max_workers: int, **options: object) -> None:
        limits = type(sdk.DEFAULT_CONNECTION_LIMITS)(max_connections=None, max_keepalive_connections=max_workers)
        plain_loopback = self._url.startswith("http:") and is_loopback(self._url)
        http_client = sdk.DefaultHttpxClient(
            limits=limits,
            follow_redirects=False,  # A redirect would carry the key and the prompt to another host.
            trust_env=not plain_loopback,  # No proxy for loopback.
            # Loading the certificates is slow. Where there is no TLS, a context that trusts no one will do.
            verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain_loopback else True,
            event_hooks={"request": [lambda request: request.extensions.update(trace=self._note_socket)]},
        )
        self._sdk = sdk
        self._timeout = timeout
        self._client = client_class(
            base_url=self._url, timeout=timeout, max_retries=0, http_client=http_client, **options
        )

    def _ask(
        self,
        path: str,
        body: Mapping[str, object],
        optional: Mapping[str, object],
        limit: int | None,
        shape: type[Shape],
    ) -> Shape:
        while True:
            sent = self._parameters.accepted(optional, limit)
            try:
                return self._parse(self._post(path, {**body, **sent}), shape)
            except _RefusedError as refused:
                refusal = refused.refusal
            if not self._parameters.adapt(sent, refusal):
                message = self._say(f"answered {refusal.status}", refusal.message)
                # A limit that the model does not take fails every request, and may not be left out.
                raise FatalError(message) if refusal.blames(*sent) else refusal.error(message)

    def _post(self, path: str, body: Mapping[str, object]) -> bytes:
        # The SDKs' plain `post` skips their typed methods' imports and their walk over every request and reply.
        try:
            reply: bytes = self._client.post(path, body=body, cast_to=bytes)
        except self._sdk.APIStatusError as error:
            raise _RefusedError(Refusal.read(error.status_code, error.response.text, error.response.headers)) from None
        except self._sdk.APITimeoutError:
            message = self._say(f"gave no answer in {self._timeout:g} s", "raise --timeout if it is only slow")
            raise TransientError(message, timed_out=True) from None
        except self._sdk.APIConnectionError as error:
            raise TransientError(self._say("could not be reached", str(error.__cause__ or error))) from None
        except UnicodeEncodeError:
            raise RolloutError("The prompt holds a lone surrogate, which is not text. Remove it.") from None
        except RuntimeError:
            if not self._closed:
                raise
            raise TransientError(self._say("was not asked", "the connection is closed")) from None
        return reply

    def _parse(self, reply: bytes, shape: type[Shape]) -> Shape:
        with suppress(ValidationError):
            return shape.model_validate_json(reply)
        text = reply.decode(errors="replace")
        with suppress(ValueError, RecursionError):  # A reply cut inside a character is still a reply. That becomes `?`.
            return shape.model_validate_json(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))
        refusal = Refusal.read(200, text, {})
        if refusal.status != 200:
            raise _RefusedError(refusal)
        raise refusal.error(self._say("sent something other than a model's reply", refusal.message))

    def _say(self, what: str, detail: str) -> str:
        for secret in (self._key and self._key.value, urlsplit(self._url).password):
            if secret and len(secret) >= 6:  # Anything shorter is a placeholder, and may be part of a word.
                detail = detail.replace(secret, "[key]")
        return f"{self._model} at {endpoint(self._model)} {what}: {printable(one_line(detail, 500)) or '(no text)'}"

    def _note_socket(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            with self._sockets_lock:
                self._sockets.add(details["return_value"].get_extra_info("socket"))
