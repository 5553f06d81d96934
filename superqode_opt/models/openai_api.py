"""What OpenAI's two APIs share, and the choice between them."""

from urllib.parse import urlsplit

from superqode_opt.models.base import Model
from superqode_opt.models.http_api import NO_KEY, HttpApi, custom_header_names
from superqode_opt.models.servers import is_trusted, require_url


def at_openai(model: Model) -> bool:
    return f".{urlsplit(require_url(model)).hostname}".endswith(".api.openai.com")


class OpenAIApi(HttpApi):
    def __init__(self, model: Model, limit_names: tuple[str, ...], timeout: float, max_workers: int) -> None:
        super().__init__(model, limit_names)
        import openai

        key = self._key.value if self._key else NO_KEY
        headers: dict[str, object] = {}
        if model.provider != "openai" or not is_trusted(model):
            headers = dict.fromkeys(_account_headers(), openai.omit) | {"Authorization": f"Bearer {key}"}
        self._open(openai, openai.OpenAI, timeout, max_workers, api_key=key, admin_api_key="", default_headers=headers)


def openai_backend(model: Model, *, timeout: float, max_workers: int) -> OpenAIApi:
    """OpenAI's current models take tools only through Responses, which few other servers have."""
    from superqode_opt.models.openai_chat import OpenAIChat
    from superqode_opt.models.openai_responses import OpenAIResponses

    responses = model.api == "responses" if model.api else at_openai(model)
    return (OpenAIResponses if responses else OpenAIChat)(model, timeout=timeout, max_workers=max_workers)


def _account_headers() -> list[str]:
    """The headers that the SDK fills from OPENAI_* variables, which are not for other servers' eyes."""
    custom = custom_header_names("OPENAI_CUSTOM_HEADERS")
    return ["OpenAI-Organization", "OpenAI-Project", *(n for n in custom if n.lower() != "authorization")]
