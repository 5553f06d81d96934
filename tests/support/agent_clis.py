"""The real agent CLIs that scripts/install-integration.sh installs, where they can reach nothing but a mock.

@pytest.mark.integration
@loopback_only
def test_something():
    with AgentMock(handler) as mock:
        use_agent("codex", mock)  # now on PATH, and set up in the test's own home
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.isolation import is_isolated, isolated

REPOSITORY = Path(__file__).parents[2]
INSTALLED = REPOSITORY / ".venv" / "agents"
KEY = "dummy-key-of-the-mock"
MODELS = {"claude": "claude-sonnet-4-5", "codex": "gpt-5.5", "opencode": "mock/model", "pi": "mock/model"}
"""A name that each agent takes."""


def loopback_only(test):
    """Runs the test in a pytest of its own, under `isolated`. Its fixtures are set up on both sides."""

    @functools.wraps(test)
    def run(*args, **fixtures):
        if sys.platform != "linux" or not (INSTALLED / "node_modules/.bin").is_dir():
            pytest.skip("needs Linux and the agent CLIs: run scripts/install-integration.sh")
        if is_isolated():
            return test(*args, **fixtures)
        return run_this_test_isolated()

    return run


def run_this_test_isolated():
    node = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
    command = isolated(sys.executable, "-m", "pytest", "-q", "-m", "", "-p", "no:cacheprovider", node)
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}  # None is used, and each is slow to load.
    inner = subprocess.run(command, cwd=REPOSITORY, env=environment, capture_output=True, text=True, timeout=600)
    if inner.returncode or "1 passed" not in inner.stdout:
        pytest.fail(inner.stdout + inner.stderr, pytrace=False)


def other_processes():
    """The command lines of whatever is alive here, but for the test itself."""
    assert is_isolated()
    ours = {1, os.getpid()}
    files = [file for file in Path("/proc").glob("[0-9]*/cmdline") if int(file.parent.name) not in ours]
    return [line for file in files if (line := _command_line(file))]


def _command_line(file):
    try:
        return file.read_text().replace("\0", " ")
    except OSError:
        return ""


def use_agent(name, mock, *, plugins=False, stock=False):
    """Puts the agents on PATH and points this one at the mock, as its user would, in the test's home.

    A `stock` Codex keeps its default model, and hides skills' descriptions.
    """
    assert is_isolated(), "A real agent runs only in a test that is marked @loopback_only."
    folders = [str(INSTALLED / "node_modules/.bin"), str(INSTALLED / "node/bin")]
    os.environ["PATH"] = os.pathsep.join(dict.fromkeys(folders + os.environ["PATH"].split(os.pathsep)))
    if name == "codex":
        _codex(Path.home(), mock.url, stock)
    else:
        _SETUPS[name](Path.home(), mock.url)
    if plugins and name == "codex":
        settings = Path.home() / ".codex/config.toml"
        settings.write_text(settings.read_text().replace("plugins = false\n", ""))


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude(home, url):
    os.environ.update(ANTHROPIC_BASE_URL=url.removesuffix("/v1"), ANTHROPIC_API_KEY=KEY)
    os.environ.update(CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC="1", CLAUDE_CODE_MAX_RETRIES="1")


def _codex(home, url, stock=False):
    os.environ["MOCK_API_KEY"] = KEY
    provider = f'name = "mock"\nbase_url = "{url}"\nenv_key = "MOCK_API_KEY"\nwire_api = "responses"\n'
    retries = "request_max_retries = 0\nstream_max_retries = 1\n"
    quiet = "[analytics]\nenabled = false\n[features]\nplugins = false\n"
    top = f'model = "{MODELS["codex"]}"\nmodel_provider = "mock"\n'
    if not stock:
        quiet += "omit_skill_descriptions = false\n"
    else:
        top = 'model_provider = "mock"\n'
    _write(home / ".codex/config.toml", f"{top}{quiet}[model_providers.mock]\n{provider}{retries}")


def _opencode(home, url):
    os.environ.update(MOCK_API_KEY=KEY, OPENCODE_DISABLE_MODELS_FETCH="1", npm_config_offline="true")
    options = {"baseURL": url, "apiKey": "{env:MOCK_API_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": {}}}
    _write(home / ".config/opencode/opencode.json", {"provider": {"mock": provider}, "model": MODELS["opencode"]})


def _pi(home, url):
    os.environ.update(MOCK_API_KEY=KEY, PI_OFFLINE="1")
    provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "$MOCK_API_KEY", "models": [{"id": "model"}]}
    _write(home / ".pi/agent/models.json", {"providers": {"mock": provider}})
    settings = {"defaultProvider": "mock", "defaultModel": "model", "retry": {"maxRetries": 1, "baseDelayMs": 10}}
    _write(home / ".pi/agent/settings.json", settings)


_SETUPS = {"claude": _claude, "opencode": _opencode, "pi": _pi}
