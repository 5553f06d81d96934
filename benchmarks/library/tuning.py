"""Ten vague descriptions on a real model: tuned together, tuned one by one, and scored on unseen queries.

python -m benchmarks.library.tuning STATE DATA

STATE is the folder of `benchmarks.search.real.server`, whose queue `library` must be answered. DATA holds
clinc-domains/sample.csv: requests of CLINC150 (Larson et al. 2019, Clinc, CC BY 3.0).
"""

import argparse
import csv
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.request import Request, urlopen

SKILLS = {
    "auto_and_commute": ("auto", "Helps with getting around."),
    "banking": ("bank", "Helps with money."),
    "small_talk": ("chat", "Answers questions."),
    "credit_cards": ("credit", "Helps with accounts and payments."),
    "kitchen_and_dining": ("food", "Helps with meals and shopping."),
    "home": ("home", "Helps with daily life."),
    "meta": ("meta", "Handles general requests."),
    "travel": ("travel", "Helps with trips and places."),
    "utility": ("utility", "Does useful things."),
    "work": ("work", "Helps with tasks and schedules."),
}
NAMES = [name for name, _ in SKILLS.values()]
HELD_IN, UNSEEN = 4, 10
"""Queries of each skill."""
SEARCH_ROLLOUTS = 150
"""For the ten together, and shared equally among the ten alone."""


class Adapter(ThreadingHTTPServer):
    """The model cannot call tools. It is shown the agent's list of skills, and its choice becomes a `load_skill`."""

    def __init__(self, url: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.asked = url, set[tuple[str, str]]()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        if not request.get("tools"):
            return self._ask(request["model"], request["messages"])
        system, query = (message["content"] for message in request["messages"][:2])
        listed = "\n".join(re.findall(r"^- \w+: .*$", system, re.MULTILINE))
        self.asked.add((listed, query))
        messages = [
            {"role": "system", "content": f"Pick the skill for the request.\n\n{listed}\n\nReply with its name only."},
            {"role": "user", "content": f'Pick the skill for: "{query}"'},
        ]
        name = self._ask("-".join(("labels", *NAMES)), messages)["content"]
        function = {"name": "load_skill", "arguments": json.dumps({"name": name})}
        return {"role": "assistant", "tool_calls": [{"id": "1", "type": "function", "function": function}]}

    def _ask(self, model: str, messages: list[dict[str, str]]) -> dict[str, Any]:
        body = json.dumps({"model": model, "messages": messages}).encode()
        with urlopen(Request(f"{self.url}/chat/completions", body)) as response:
            message: dict[str, Any] = json.load(response)["choices"][0]["message"]
        return message


class _Handler(BaseHTTPRequestHandler):
    server: Adapter

    def do_POST(self) -> None:
        message = self.server.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        body = json.dumps({"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def write_library(root: Path, rows: list[dict[str, str]], queries: slice) -> None:
    """A body lists its domain's intents, as a real skill says what it does. An agent chooses without seeing it."""
    shutil.rmtree(root, ignore_errors=True)
    for domain, (name, description) in SKILLS.items():
        own, folder = [row for row in rows if row["domain"] == domain], root / ".agents" / "skills" / name
        jobs = ", ".join(sorted({row["intent"].replace("_", " ") for row in own}))
        (folder / "evals").mkdir(parents=True)
        (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {description}\n---\nHandle: {jobs}.\n")
        cases = [{"query": row["text"], "should_trigger": True} for row in own[queries]]
        (folder / "evals" / "trigger-evals.json").write_text(json.dumps(cases))


class Trial:
    def __init__(self, folder: Path, rows: list[dict[str, str]], port: int) -> None:
        self._folder, self._rows = folder, rows
        url = f"http://127.0.0.1:{port}/v1"
        self._environment = {"HOME": str(folder / "home"), "PATH": os.defpath, "OPENAI_COMPATIBLE_BASE_URL": url}

    def _run(self, root: Path, *words: str) -> dict[str, Any]:
        flags = ("--model", "openai-compatible/smollm3", "--timeout", "1500", "--live", "--json")
        command = [sys.executable, "-m", "superqode_opt", *words, *flags]
        done = subprocess.run(command, cwd=root, env=self._environment, capture_output=True, text=True, check=False)
        if done.returncode == 1:
            raise SystemExit(done.stderr)
        (root / "result.json").write_text(done.stdout)
        result: dict[str, Any] = json.loads(done.stdout)
        return result

    def tune(self, names: list[str]) -> dict[str, Any]:
        root, share = self._folder / f"tune-{'-'.join(names)}", SEARCH_ROLLOUTS * len(names) // len(NAMES)
        write_library(root, self._rows, slice(HELD_IN))
        caps = ("--max-metric-calls", str(share), "--max-candidate-proposals", "6" if names[1:] else "2")
        flags = ("--target", "description", "--reflection-lm", "openai-compatible/proposer-library")
        run = self._run(root, "skills", "optimize", *names, *flags, *caps, "--confirm-rollouts", "0")
        counts = (
            f"{len(run['edits'])} edits staged, {'a' if run['trade'] else 'no'} trade, {run['total_rollouts']} rollouts"
        )
        print(f"tuned {', '.join(names)}: {counts}. {run['summary']}", flush=True)
        return run | {"names": names}

    def score(self, label: str, runs: list[dict[str, Any]], *, trades: bool = False) -> None:
        root = self._folder / f"score-{label.replace(' ', '-')}"
        write_library(root, self._rows, slice(HELD_IN, HELD_IN + UNSEEN))
        for run in runs:
            main = Path(run["trade_skill_path"] if trades and run["trade"] else run["staged_skill_path"])
            for name in run["names"]:
                staged = main if name == run["names"][0] else main.parent / name / "SKILL.md"
                if staged.exists():
                    shutil.copy(staged, root / ".agents" / "skills" / name / "SKILL.md")
        report = self._run(root, "skills", "triggers")
        worst = ", ".join(
            f"{each['wanted']} to {each['loaded']} {each['rollouts']}" for each in report["collisions"][:4]
        )
        wrong = report["total_rollouts"] - report["right"]
        print(
            f"{label}: {wrong} wrong of {report['total_rollouts']}, {report['description_tokens']} tokens; {worst}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with (options.data / "clinc-domains" / "sample.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    with Adapter((options.state / "url").read_text().strip()) as adapter, ThreadPoolExecutor(4) as pool:
        Thread(target=adapter.serve_forever, daemon=True).start()
        trial = Trial(options.state.resolve() / "library-projects", rows, adapter.server_port)
        trial.score("vague", [])
        together, *alone = pool.map(trial.tune, [NAMES, *([name] for name in NAMES)])
        for label, runs in (("together", [together]), ("alone", alone)):
            trial.score(label, runs)
            if any(run["trade"] for run in runs):
                trial.score(f"{label} with trades", runs, trades=True)
        print(f"The model answered {len(adapter.asked)} different prompts.")
        adapter.shutdown()


if __name__ == "__main__":
    main()
