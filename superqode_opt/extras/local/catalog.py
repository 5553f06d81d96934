"""Finding a local OpenAI-compatible server, and the models that it offers."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

from pydantic import BaseModel

from superqode_opt.core.errors import FatalError, InputError, UnavailableError
from superqode_opt.models.apis import OpenAIChat
from superqode_opt.models.base import Model
from superqode_opt.models.clients import NO_KEY
from superqode_opt.models.failures import Refusal
from superqode_opt.models.providers import endpoint, require_url

PROVIDER = "openai-compatible"
KEY_VARIABLE = "OPENAI_COMPATIBLE_API_KEY"
URL_VARIABLE = "OPENAI_COMPATIBLE_BASE_URL"
_VLLM_AND_LLAMA_CPP = ("http://127.0.0.1:8000/v1", "http://127.0.0.1:8080/v1")
_LISTING_SECONDS = 20.0


@contextmanager
def using_server(url: str, key: str | None) -> Iterator[None]:
    """Backends take a key, and the server that may have it, from the environment alone. So no record holds a key."""
    if key and not (key.isascii() and key.strip().isprintable()):
        raise InputError("--api-key holds a character that no key has. Copy the key again.")
    before = {name: os.environ.get(name) for name in (URL_VARIABLE, KEY_VARIABLE)}
    os.environ[URL_VARIABLE] = url
    os.environ[KEY_VARIABLE] = key or before[KEY_VARIABLE] or NO_KEY
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


def named_url(given: str | None) -> str | None:
    """The base URL from `--endpoint`, else from the provider's variable. A bare host and port is enough."""
    text = (given or os.environ.get(URL_VARIABLE, "")).strip()
    if not text:
        return None
    try:
        url = require_url(Model(PROVIDER, "", text if "://" in text else f"http://{text}"))
    except InputError:
        raise InputError("--endpoint is not an HTTP URL. Write it like http://127.0.0.1:8000/v1.") from None
    parts = urlsplit(url)
    return parts._replace(path=parts.path or "/v1").geturl()


def usual_urls() -> list[str]:
    return [require_url(Model("ollama", "")), require_url(Model("lmstudio", "")), *_VLLM_AND_LLAMA_CPP]


def shown_url(url: str) -> str:
    return endpoint(Model(PROVIDER, "", url)) or ""


def list_models(url: str, key: str | None) -> list[str]:
    model = Model(PROVIDER, "models", url)
    with using_server(url, key), closing(_Catalog(model, timeout=_LISTING_SECONDS, max_workers=1)) as catalog:
        return catalog.names()


class _Entry(BaseModel):
    id: str


class _Listing(BaseModel):
    data: list[_Entry] | None
    """Ollama sends null where it has no model."""


class _Catalog(OpenAIChat):
    def names(self) -> list[str]:
        try:
            listing = _Listing.model_validate_json(self._client.models.with_raw_response.list().content)
        except self._sdk.APIStatusError as error:
            said = self._say(f"answered {error.status_code}", Refusal.read(0, error.response.text, {}).message)
            fix = "Check --api-key." if error.status_code in (401, 403) else "Check --endpoint, or name each --model."
            raise FatalError(f"{said}. {fix}") from None
        except self._sdk.APIConnectionError as error:
            said = self._say("could not be reached", str(error.__cause__ or error))
            raise UnavailableError(f"{said}. Start the server, or check --endpoint.") from None
        except ValueError:
            raise FatalError(self._say("sent no list of models", "check --endpoint, which often ends in /v1")) from None
        return list(dict.fromkeys(entry.id for entry in listing.data or () if entry.id.strip()))

    def _say(self, what: str, detail: str) -> str:
        return "The server" + super()._say(what, detail).removeprefix(str(self._model))
