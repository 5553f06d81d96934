"""The same job for each runner, set up as its own documentation has it, with its cache and telemetry off.

Each sends a system prompt and a ticket, checks that the reply holds the ticket's code, and writes its results.
"""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

PEERS = Path(__file__).parents[2] / ".venv" / "peers"
OURS = str(Path(sys.executable).with_name("superqode-opt"))
WORKERS = 32
SYSTEM = "You answer tickets."

_INSPECT_TASK = f"""
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, system_message

@task
def tickets():
    return Task(json_dataset("tickets.jsonl"), solver=[system_message("{SYSTEM}"), generate()], scorer=includes())
"""


@dataclass(frozen=True)
class Setup:
    command: Sequence[str]
    passed: Callable[[str], int]
    """From what it printed, or its files: how many tasks it says passed."""
    environment: Mapping[str, str] = field(default_factory=dict)


def tickets(count: int) -> list[tuple[str, str]]:
    """Each prompt, and the text that its reply must hold."""
    return [(f"Ticket VT-{n:05}: the export fails on an empty row.", f"VT-{n:05}") for n in range(count)]


def write_project(folder: Path, count: int, url: str) -> list[str]:
    """The files that superqode and superqode-opt both read, and their flags."""
    policy = f"model_policy: {{primary: echo, config: {{provider: openai-compatible, base_url: '{url}'}}}}"
    spec = f"version: 1\nname: echo\nflavor: no_tool\n{policy}\nagents: [{{id: main, system_prompt: {SYSTEM}}}]\n"
    (folder / "harness.yaml").write_text(spec)
    tasks = (f'  - id: {code}\n    prompt: "{text}"\n    expect_contains: [{code}]\n' for text, code in tickets(count))
    (folder / "tasks.yaml").write_text("tasks:\n" + "".join(tasks))
    return ["harness", "eval", "--spec", "harness.yaml", "--tasks", "tasks.yaml", "--live", "--json"]


def passed_in_report(printed: str) -> int:
    return int(json.loads(printed[printed.index("{") :])["variants"][0]["passed"])


def ours(folder: Path, count: int, url: str) -> Setup:
    return Setup([OURS, *write_project(folder, count, url), "--max-workers", str(WORKERS)], passed_in_report)


def superqode(folder: Path, count: int, url: str) -> Setup:
    """It has no setting for concurrency."""
    command = [str(PEERS / "superqode/bin/superqode"), *write_project(folder, count, url)]
    command += ["--provider", "openai-compatible", "--model", "echo"]
    server = {"OPENAI_COMPATIBLE_BASE_URL": url, "OPENAI_COMPATIBLE_API_KEY": "dummy"}
    return Setup(command, passed_in_report, server | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})


def promptfoo(folder: Path, count: int, url: str) -> Setup:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "{{ticket}}"}]
    (folder / "prompt.json").write_text(json.dumps(messages))
    config = {
        "prompts": ["file://prompt.json"],
        "providers": [{"id": "openai:chat:echo", "config": {"apiBaseUrl": url, "apiKey": "dummy"}}],
        "tests": [{"vars": {"ticket": t}, "assert": [{"type": "contains", "value": c}]} for t, c in tickets(count)],
    }
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    command = [str(PEERS / "node/bin/node"), str(PEERS / "promptfoo/node_modules/.bin/promptfoo"), "eval"]
    command += ["-j", str(WORKERS), "--no-cache", "--no-write", "--no-table", "--no-progress-bar", "--no-share"]
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")

    def passed(printed: str) -> int:
        return int(json.loads((folder / "results.json").read_text())["results"]["stats"]["successes"])

    return Setup([*command, "-o", "results.json"], passed, {f"PROMPTFOO_DISABLE_{name}": "1" for name in off})


def inspect_ai(folder: Path, count: int, url: str) -> Setup:
    samples = (json.dumps({"input": text, "target": code}) + "\n" for text, code in tickets(count))
    (folder / "tickets.jsonl").write_text("".join(samples))
    (folder / "tickets.py").write_text(_INSPECT_TASK)
    command = [str(PEERS / "inspect_ai/bin/inspect"), "eval", "tickets.py", "--model", "openai-api/local/echo"]
    command += ["--max-connections", str(WORKERS), "--display", "none", "--no-log-realtime", "--log-format", "json"]

    def passed(printed: str) -> int:
        results = json.loads(next((folder / "logs").glob("*.json")).read_text())["results"]
        return round(float(results["scores"][0]["metrics"]["accuracy"]["value"] * results["completed_samples"]))

    return Setup(command, passed, {"LOCAL_BASE_URL": url, "LOCAL_API_KEY": "dummy"})


PEER_SETUPS = {"promptfoo": promptfoo, "inspect-ai": inspect_ai, "superqode": superqode}
