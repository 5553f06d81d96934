"""The time and memory that planning takes with 500 skills, each with a harness, 10 tasks and 20 queries, and
that a live `skills triggers` takes as the library grows, against a mock.

python -m benchmarks.library.planning
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.fake_api import FakeApi

SKILLS = 500
CHANGED = ("skillopt", "check", "--baseline", "git:HEAD", "--changed", "--also-model", "openai/gpt-5")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def write_library(root: Path, skills: int = SKILLS, queries_each: int = 20) -> None:
    for number in range(skills):
        name = f"skill-{number:03}"
        folder, description = root / ".agents" / "skills" / name, f"Handles topic{number}. " + "It has details. " * 12
        _write(folder / "SKILL.md", f"---\nname: {name}\ndescription: {description}\n---\n" + "A rule.\n" * 200)
        _write(folder / "references" / "rules.md", "Another rule.\n" * 200)
        queries = [{"query": f"topic{number} request {n}", "should_trigger": n < 10} for n in range(queries_each)]
        _write(folder / "evals" / "trigger-evals.json", json.dumps(queries))
        tasks = "".join(f"- {{id: t{n}, prompt: Question {n}, expect_contains: answer}}\n" for n in range(10))
        _write(root / "tasks" / f"{name}.yaml", tasks)
        _write(root / "harness" / f"{name}.yaml", "flavor: no_tool\nmodel_policy: {primary: openai/gpt-5-mini}\n")
    identity = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid")
    for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Add the skills")):
        subprocess.run(["git", *identity, *words], cwd=root, check=True)


def measure(label: str, root: Path, *words: str, **variables: str) -> None:
    started = time.monotonic()
    environment = {"HOME": str(root / ".git"), "PATH": os.defpath, **variables}
    command = [sys.executable, "-m", "superqode_opt", *words, "--json"]
    child = subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{label} failed.")
    seconds, cpu = time.monotonic() - started, used.ru_utime + used.ru_stime
    print(f"{label}: {seconds:.1f} s, {cpu:.1f} CPU s, {used.ru_maxrss / 1024:.0f} MB", flush=True)


def measure_live_triggers(skills: int) -> None:
    with TemporaryDirectory() as temporary, FakeApi(lambda call: "No skill fits.") as api:
        write_library(Path(temporary), skills, queries_each=2)
        label = f"skills triggers --live, {skills} skills of 2 queries"
        words = ("skills", "triggers", "--model", "openai/mock", "--live")
        measure(label, Path(temporary), *words, OPENAI_BASE_URL=api.url, OPENAI_API_KEY="dummy")


def main() -> None:
    for skills in (20, 200, 400):
        measure_live_triggers(skills)
    with TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_library(root)
        measure("skills triggers", root, "skills", "triggers")
        files = sorted(root.glob(".agents/skills/*/SKILL.md"))
        for file in files[:5]:
            _write(file, file.read_text(encoding="utf-8") + "A new rule.\n")
        measure("--changed, 5 bodies", root, *CHANGED)
        _write(files[0], files[0].read_text(encoding="utf-8").replace("Handles", "Deals with"))
        measure("--changed, 5 bodies and a description", root, *CHANGED)
        subprocess.run(["git", "checkout", "-q", "."], cwd=root, check=True)
        for file in files:
            _write(file, file.read_text(encoding="utf-8") + "A new rule.\n")
        measure(f"--changed, all {SKILLS} bodies", root, *CHANGED)


if __name__ == "__main__":
    main()
