"""The benchmark of harder drafts, from start to end, with scripted replies through the file relay."""

import json
import re
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor

from benchmarks import harder
from benchmarks.relay import batches
from tests.starting.test_harder import RULES, task


def reply_to(model, system, prompt):
    if model == "drafter":
        pushy = "hard but fair" in prompt
        tasks = [task(f"t{n}", pushy=pushy, rule=n % 4) for n in range(4 if pushy else 10)]
        return json.dumps({"tasks": tasks}) if pushy else re.sub(r'"ground": "[^"]*", ', "", json.dumps(tasks))
    if model == "proposer":
        return json.dumps({"edits": [{"op": "append", "text": "Hold firm.", "why": "It gives in."}]})
    if model == "agent":
        return "no" if "PUSH" in prompt and "Hold firm" not in system else "NAMED"
    names = re.findall(r'(?m)^ +"(?:task|id)": "(.*)"', prompt)
    return json.dumps({"rulings": [{"task": name, "fair": name != "t0" or model == "judge"} for name in names]})


def test_the_benchmark_runs_through_the_relay(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "QUIET_SECONDS", 0)
    (tmp_path / "skills/a").mkdir(parents=True)
    (tmp_path / "skills/a/SKILL.md").write_text("---\nname: a\ndescription: Subjects.\n---\n" + "\n\n".join(RULES))
    relay = tmp_path / "out/relay"
    with ThreadPoolExecutor() as pool:
        options = Namespace(folder=relay.parent, skills=tmp_path / "skills", names=["a"], tries=4, count=8)
        running = pool.submit(harder.run, options)
        while not running.done():
            _, *parts = re.split(r"(?m)^=== prompt (\S+) ===\n", batch := batches.take(relay, 50, 0.5))
            for name, prompt in zip(parts[::2], parts[1::2], strict=True):
                model = next(relay.glob(f"*/{name}.prompt")).parents[1]
                reply = reply_to(model.name, batch.partition("=== prompt")[0], prompt)
                assert batches.give(model, f"=== reply {name} ===\n{reply}") == "Saved 1 replies."
        running.result()
    assert harder.row(relay.parent / "a")[1:6] == ["0 of 10", "4 of 4", "4", "3", "adopt"]
    assert len(list((relay / "agent").iterdir())) == 2
