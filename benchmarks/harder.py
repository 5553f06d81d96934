"""Everyday drafts beside harder ones on public skills, and whether the harder ones lead to an advised edit.

python -m benchmarks.harder run FOLDER --skills SAMPLES    serves the relay in FOLDER/relay, and runs every step
python -m benchmarks.harder table FOLDER                   prints what is known so far

The relay's models are drafter, agent, judge, proposer and reader. Whoever answers as one of them sees only its own
folder. The skills, and the steps that do not depend on each other, run side by side. A step that has ended is not run
again, and any other replays its stored replies.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import yaml

from benchmarks.relay.server import Relay
from superqode_opt.core.transcript import objects_with

SKILLS = ("dbt-labs--running-dbt-commands", "Yuan1z0825--nature-statistics", "posit-dev--authoring")
"""Their work is text, so a model without tools can do it."""
EVERYDAY = 10
FREE = {"input": 0, "output": 0}
SECOND_READING = """\
You maintain the agent skill below. Someone proposes to add these test tasks, and says that a model fails them though
it has the skill. For each, decide whether you would accept it: its checks demand only what your skill demands, the
prompt gives all that is needed, and a right answer in other words would pass. Use no tools.

<skill>
{skill}
</skill>

<tasks>
{tasks}
</tasks>

Reply with JSON only: {{"rulings": [{{"task": "its id", "reason": "one sentence", "fair": true}}]}}"""


def model(name: str) -> str:
    return f"openai-compatible/{name}"


@dataclass(frozen=True)
class Study:
    """Of one skill. Each step's JSON is kept in its folder, beside what it printed."""

    folder: Path
    relay: Relay

    def prepare(self, source: Path) -> None:
        for arm in ("everyday", "harder"):
            shutil.copytree(source, self.folder / arm / "skill", dirs_exist_ok=True)
            spec = {"flavor": "no_tool", "model_policy": {"primary": model("agent"), "config": {"price": FREE}}}
            (self.folder / arm / "harness.yaml").write_text(yaml.safe_dump(spec))

    def step(self, name: str, arm: str, *words: object) -> dict:
        result = self.folder / f"{name}.json"
        if not result.exists():
            command = [sys.executable, "-m", "superqode_opt", *map(str, words), "--timeout", "3600", "--live", "--json"]
            environment = {"PATH": os.defpath, "HOME": str(self.folder), "OPENAI_COMPATIBLE_BASE_URL": self.relay.url}
            with (self.folder / f"{name}.log").open("w") as log:
                ran = subprocess.run(
                    command, cwd=self.folder / arm, env=environment, stdout=subprocess.PIPE, stderr=log, check=False
                )
            print(f"{self.folder.name}: {name} exited {ran.returncode}", flush=True)
            if ran.returncode == 1:
                return {}
            result.write_bytes(ran.stdout)
        return json.loads(result.read_bytes())

    def everyday(self) -> None:
        if self.step("drafted", "everyday", *_DRAFT, "--count", EVERYDAY):
            files = ("--spec", "harness.yaml", "--skill", "./skill", "--tasks", "tasks.yaml")
            self.step("everyday", "everyday", "harness", "eval", *files, *_WIDE)

    def harder(self, tries: int, count: int) -> None:
        found = self.step("harder", "harder", *_DRAFT, "--harder", "--tries", tries, "--count", count, *_WIDE)
        if not found.get("added"):
            return
        with ThreadPoolExecutor() as pool:
            reading = pool.submit(self.second_reading)
            # Each further proposal takes several rounds of replies, so the search gets room for about two.
            calls = 4 * (len(found["added"]) - found["held_out"])
            files = ("./skill", "--harness", "harness.yaml", "--tasks", "tasks.yaml", "--output", "run", "--force")
            search = ("--reflection-lm", model("proposer"), "--max-metric-calls", calls)
            self.step("optimized", "harder", "skills", "optimize", *files, *search, *_WIDE)
            reading.result()

    def second_reading(self) -> None:
        """It sees neither the grounds nor the first reading."""
        project = self.folder / "harder"
        tasks = yaml.safe_load((project / "tasks.yaml").read_text())["tasks"]
        for task in tasks:
            del task["metadata"], task["tags"], task["split"]
            task["files"] = {name: (project / path).read_text() for name, path in task.get("files", {}).items()}
        skill = (project / "skill/SKILL.md").read_text()
        prompt = SECOND_READING.format(skill=skill, tasks=json.dumps(tasks, indent=1, ensure_ascii=False))
        reply = self.relay.complete({"model": "reader", "messages": [{"role": "user", "content": prompt}]})
        rulings = objects_with("fair", reply["choices"][0]["message"]["content"])
        (self.folder / "reading.json").write_text(json.dumps({"rulings": rulings}, indent=1))


_DRAFT = ("tasks", "draft", "./skill", "--harness", "harness.yaml", "--output", "tasks.yaml")
_DRAFT += ("--reflection-lm", model("drafter"))
_WIDE = ("--judge-lm", model("judge"), "--max-workers", 32)


def run(options: argparse.Namespace) -> None:
    finished = options.folder / "relay" / "finished"
    finished.parent.mkdir(parents=True, exist_ok=True)
    finished.unlink(missing_ok=True)
    with Relay(finished.parent) as relay, ThreadPoolExecutor(2 * len(options.names)) as pool:
        Thread(target=relay.serve_forever, daemon=True).start()
        steps = []
        for name in options.names:
            study = Study(options.folder / name, relay)
            study.prepare(options.skills / name)
            steps += [pool.submit(study.everyday), pool.submit(study.harder, options.tries, options.count)]
        for step in steps:
            step.result()
    finished.touch()


def row(folder: Path) -> list[str]:
    known = {path.stem: json.loads(path.read_bytes()) for path in folder.glob("*.json")}
    cells = dict.fromkeys(("everyday", "first", "kept", "fair", "advice", "held_in", "held_out"), "not run")
    if "everyday" in known:
        statuses = [task["status"] for task in known["everyday"]["variants"][0]["tasks"]]
        cells["everyday"] = f"{statuses.count('failed')} of {len(statuses) - statuses.count('error')}"
    if "harder" in known:
        fates = [each["fate"] for each in known["harder"]["tries"] if each["fate"] != "error"]
        cells["first"] = f"{len(fates) - fates.count('passed')} of {len(fates)}"
        cells["kept"] = str(fates.count("kept"))
    if "reading" in known:
        cells["fair"] = str(sum(each["fair"] is True for each in known["reading"]["rulings"]))
    if report := known.get("optimized"):
        cells["advice"] = report["advice"]
        for split in ("held_in", "held_out"):
            if totals := report.get(split):
                cells[split] = f"{totals['baseline_score']:.0%} to {totals['best_score']:.0%} of {totals['tasks']}"
    return [folder.name, *cells.values()]


def table(options: argparse.Namespace) -> None:
    headings = ["Skill", "Everyday drafts failed", "Harder drafts failed", "Kept", "Fair on a second reading"]
    headings += ["Advice", "Held-in passed", "Held-out passed"]
    for cells in (headings, ["---"] * len(headings), *(row(options.folder / name) for name in options.names)):
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["run", "table"])
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    parser.add_argument("--skills", type=Path, help="a folder that holds the skills' folders")
    parser.add_argument("--names", nargs="+", default=SKILLS)
    parser.add_argument("--tries", type=int, default=20, help="each ten of them take six rounds of replies")
    parser.add_argument("--count", type=int, default=8)
    options = parser.parse_args()
    if options.step == "run":
        if options.skills is None:
            parser.error("run needs --skills")
        run(options)
    table(options)


if __name__ == "__main__":
    main()
