"""Three output-format suites for a real small model. Two are built from public data, which is not in this repository.

vite-commits/commits.jsonl: commit subjects of github.com/vitejs/vite (MIT), with `type`, `subject` and `pr`.
banking77/sample.csv: customer messages of BANKING77 (Casanueva et al. 2020, PolyAI, CC BY 4.0), with `text`.
"""

import csv
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

PROJECT = Path(__file__).parents[2]
_SIDE = 40


def demo(folder: Path, data: Path) -> None:
    shutil.copy(PROJECT / ".superqode/skills/commit-subject/SKILL.md", folder)
    shutil.copy(PROJECT / "tasks/commit-subject.yaml", folder / "tasks.yaml")


def vite(folder: Path, data: Path) -> None:
    rows = map(json.loads, (data / "vite-commits/commits.jsonl").read_text().splitlines())
    cases = {
        row["subject"]: (
            f"PR {row['pr']}, type {row['type']}: {row['subject']}",
            f"{row['type']}: {row['subject']} (#{row['pr']})",
        )
        for row in rows
    }
    checks = [
        {"regex": r"\A[a-z]+: ", "hint": "Start with the type in lower case, then a colon, then the summary as given."},
        {"regex": r"\(#\d+\)\Z", "hint": "End with the PR number in round brackets, as (#number)."},
        {"regex": r"\A[^\n]+\Z", "hint": "Reply with that one line and nothing else."},
    ]
    _write(folder, "changelog-line", "Write the changelog line for the pull request.", checks, cases.values())


def banking(folder: Path, data: Path) -> None:
    with (data / "banking77/sample.csv").open(newline="") as file:
        texts = [row["text"].strip() for row in csv.DictReader(file)]
    cases = [
        (f"Customer {number}: {text}", json.dumps({"customer": number, "message": text}, ensure_ascii=False))
        for number, text in zip(Random(0).sample(range(1000, 9999), len(texts)), texts, strict=True)
        if len(text) <= 120
    ]
    checks = [
        {"regex": r"\A\{.*\}\Z", "hint": "Reply with one line of JSON and nothing else. Do not answer the customer."},
        {"regex": r'"customer": \d+, "message": "', "hint": 'Use the keys "customer" (the number) and "message".'},
    ]
    _write(folder, "support-log", "Write the support log entry for the customer's message.", checks, cases)


def _write(folder: Path, name: str, job: str, checks: list[dict[str, str]], cases: Iterable[tuple[str, str]]) -> None:
    body = f"# {name}\n\n{job}\n\n- Keep it short and clear.\n- Follow the team's usual style.\n"
    (folder / "SKILL.md").write_text(f"---\nname: {name}\ndescription: {job}\n---\n\n{body}")
    tasks = [
        {
            "id": f"{name}-{number}",
            "split": "held-in" if number < _SIDE else "held-out",
            "prompt": prompt,
            "reference": answer,
            "checks": [{"equals": answer}],
        }
        for number, (prompt, answer) in enumerate(Random(0).sample(list(cases), 2 * _SIDE))
    ]
    (folder / "tasks.yaml").write_text(json.dumps({"checks": checks, "tasks": tasks}, indent=1, ensure_ascii=False))


SUITES: dict[str, Callable[[Path, Path], None]] = {"demo": demo, "vite": vite, "banking": banking}
