"""A long routing skill, shrunk on the server of `benchmarks.search.real`, then scored on tasks that the run never had.

python -m benchmarks.shrink.real URL DATA FOLDER [flags of `skills shrink`]

Whoever answers the server's queue `library` is the proposer.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.search.real.routing import Case, load_jobs

SKILL = Path(__file__).with_name("routing-skill.md")
HELD_IN, HELD_OUT, UNSEEN = 30, 40, 80


def write_tasks(path: Path, **splits: list[Case]) -> None:
    tasks = [
        {"id": f"{split}-{number}", "prompt": case.message, "expect_contains": case.label, "split": split}
        for split, cases in splits.items()
        for number, case in enumerate(cases)
    ]
    path.write_text(json.dumps(tasks), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    options, flags = parser.parse_known_args()
    job, folder = load_jobs(options.data, HELD_IN, 100)[0], options.folder
    unseen = load_jobs(options.data, HELD_IN, UNSEEN)[1].unseen
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "skill.md").write_bytes(SKILL.read_bytes())
    write_tasks(folder / "tasks.json", held_in=job.held_in, held_out=job.unseen[:HELD_OUT])
    write_tasks(folder / "unseen.json", held_in=unseen)

    def run(*words: str) -> Any:
        command = [sys.executable, "-m", "superqode_opt", *words, "--model", f"openai-compatible/{job.model}"]
        environment = {"HOME": str(folder.absolute() / "home"), "PATH": "", "OPENAI_COMPATIBLE_BASE_URL": options.url}
        command += ["--max-workers", "16", "--timeout", "1800", "--live", "--json"]
        return json.loads(subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE).stdout)

    proposer = ("--reflection-lm", "openai-compatible/proposer-library")
    report = run("skills", "shrink", "skill.md", "--tasks", "tasks.json", *proposer, *flags)
    print(f"{report['advice']}: {report['advice_reason']}\n{report['summary']}\n{report['total_rollouts']} rollouts")
    for name, skill in (("original", "skill.md"), ("shrunk", report["staged_skill_path"])):
        scored = run("harness", "eval", "--skill", skill, "--tasks", "unseen.json")
        print(f"{name}: {scored['variants'][0]['score']:.1%} of {len(unseen)} unseen tasks")


if __name__ == "__main__":
    main()
