"""python -m benchmarks.judge prepare|score FOLDER

`prepare` runs `harness eval` of this tree and of the earlier release on the same 30 pieces of work, and saves what each
sends its judge. Each gets a folder with a prompt NAME.txt for each piece, and its pictures as NAME-1.png and so on. A
model writes its reply to NAME.reply. Give each folder to a reader of its own, and show neither of them key.json.
`score` then counts the faults found. The agent is scripted, and the judge is whoever writes the replies.
"""

import argparse
import base64
import json
import os
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random, SystemRandom
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.judge.work import JOBS, Work
from superqode_opt.core.transcript import values_under

EARLIER = "e78e836"
REPOSITORY = Path(__file__).parents[2]
_TICKET = re.compile(r"\(Ticket (\d+)\.\)")


def pieces() -> list[tuple[str, bool, Work]]:
    return [
        (job.__name__, faulty, job(Random(f"{job.__name__} {faulty}"), faulty)) for job in JOBS for faulty in (0, 1)
    ]


class Models(ThreadingHTTPServer):
    """Plays the agent, and keeps the requests that are meant for the judge."""

    def __init__(self, works: dict[str, Work]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.works = works
        self.asked: dict[str, list[Any]] = {}

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        messages = request["messages"]
        (ticket,) = set(_TICKET.findall(json.dumps(messages)))
        if not request.get("tools"):
            self.asked[ticket] = messages
            return {"content": '{"rulings": [{"statement": 1, "holds": true}]}'}
        steps = self.works[ticket].steps
        results = [message["content"] for message in messages if message["role"] == "tool"]
        if any("Traceback" in result for result in results):
            raise RuntimeError(results)
        if len(results) == len(steps):
            return {"content": "It is done, as you asked."}
        name, arguments = steps[len(results)]
        function = {"name": name, "arguments": json.dumps(arguments)}
        return {"content": "", "tool_calls": [{"id": f"c{len(results)}", "type": "function", "function": function}]}


class _Handler(BaseHTTPRequestHandler):
    server: Models

    def do_POST(self) -> None:
        message = self.server.answer(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def judge_requests(source: Path, works: dict[str, Work], tools: Path) -> dict[str, list[Any]]:
    """By ticket. `source` is the folder that holds the package."""
    with Models(works) as server, TemporaryDirectory() as name:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        root = Path(name)
        tasks = []
        for ticket, work in works.items():
            (root / ticket).mkdir()
            for path, text in work.inputs.items():
                (root / ticket / path).write_text(text)
            files = {path: f"{ticket}/{path}" for path in work.inputs}
            prompt = f"{work.prompt} (Ticket {ticket}.)"
            tasks.append({"id": ticket, "prompt": prompt, "files": files, "checks": [{"judge": work.statement}]})
        config = {"base_url": f"http://127.0.0.1:{server.server_port}/v1", "api": "chat", "inputs": ["image"]}
        spec = {
            "flavor": "coding",
            "model_policy": {"primary": "openai-compatible/model", "config": config},
            "execution_policy": {"sandbox": "none", "allow_read": True, "allow_write": True, "allow_shell": True},
        }
        (root / "tasks.json").write_text(json.dumps(tasks))
        (root / "spec.json").write_text(json.dumps(spec))
        command = [sys.executable, "-m", "superqode_opt", "harness", "eval", "--spec", "spec.json"]
        command += ["--tasks", "tasks.json", "--live", "--max-workers", "2"]
        variables = {"PATH": f"{tools}:{os.defpath}", "HOME": name, "PYTHONPATH": str(source)}
        subprocess.run(command, cwd=root, env=variables, check=True, stdout=subprocess.DEVNULL)
        server.shutdown()
        return server.asked


def write_prompt(path: Path, messages: list[Any]) -> None:
    system, user = (message["content"] for message in messages)
    if isinstance(user, str):
        user = [{"type": "text", "text": user}]
    lines = ["# System message", system, "# User message"]
    pictures = [part["image_url"]["url"] for part in user if part["type"] == "image_url"]
    for number, url in enumerate(pictures, start=1):
        picture = path.with_name(f"{path.stem}-{number}.png")
        picture.write_bytes(base64.b64decode(url.partition(",")[2]))
        lines.append(f"[Attached picture {number} is the file {picture.name}]")
    lines += [part["text"] for part in user if part["type"] == "text"]
    path.write_text("\n\n".join(lines) + "\n")


def prepare(folder: Path, tools: Path) -> None:
    luck = SystemRandom()
    tickets = map(str, luck.sample(range(1_000, 10_000), 2 * len(JOBS)))
    made = dict(zip(tickets, pieces(), strict=True))
    shutil.rmtree(folder, ignore_errors=True)
    key = {}
    with TemporaryDirectory() as earlier:
        archive = subprocess.check_output(["git", "archive", EARLIER, "src"], cwd=REPOSITORY)
        subprocess.run(["tar", "-x", "-C", earlier], input=archive, check=True)
        sources = {EARLIER: Path(earlier, "src"), "this tree": REPOSITORY}
        for label, (release, source) in zip(luck.sample(["north", "south"], 2), sources.items(), strict=True):
            requests = judge_requests(source, {ticket: work for ticket, (_, _, work) in made.items()}, tools)
            (folder / label).mkdir(parents=True)
            for ticket in sorted(made):
                write_prompt(folder / label / f"{ticket}.txt", requests[ticket])
            key[label] = release
    faults = {ticket: {"job": job, "faulty": bool(faulty)} for ticket, (job, faulty, _) in made.items()}
    (folder / "key.json").write_text(json.dumps({"folders": key, "pieces": faults}, indent=2))
    print(f"The prompts are in {folder / 'north'} and {folder / 'south'}.")


def ruling_in(reply: Path) -> str:
    if not reply.exists():
        return "no reply"
    for rulings, _ in values_under("rulings", reply.read_text()):
        holds = str(rulings[0]["holds"]).lower()
        return {"true": "passed", "false": "failed"}.get(holds, "cannot tell")
    return "no reply"


def score(folder: Path) -> None:
    key = json.loads((folder / "key.json").read_text())
    for label, release in key["folders"].items():
        print(f"With what {release} sends:")
        for faulty, name in ((True, "with a fault"), (False, "sound")):
            jobs = {ticket: piece["job"] for ticket, piece in key["pieces"].items() if piece["faulty"] == faulty}
            rulings = {job: ruling_in(folder / label / f"{ticket}.reply") for ticket, job in jobs.items()}
            counts = ", ".join(f"{count} {ruling}" for ruling, count in Counter(rulings.values()).most_common())
            print(f"  {len(jobs)} {name}: {counts}")
            right = "failed" if faulty else "passed"
            for job, ruling in rulings.items():
                if ruling != right:
                    print(f"    {job}: {ruling}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "score"])
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--tools", type=Path, default=Path(), help="the bin folder of a Python that can write documents"
    )
    options = parser.parse_args()
    if options.step == "prepare":
        prepare(options.folder, options.tools.absolute())
    else:
        score(options.folder)


if __name__ == "__main__":
    main()
