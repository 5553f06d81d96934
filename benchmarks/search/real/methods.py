"""Each method on one job. A result's `unseen` says which unseen tasks its skill passes."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks.search.plain_gepa import plain_gepa
from benchmarks.search.real.answer import write_whole
from benchmarks.search.real.routing import Case, Job

Result = dict[str, Any]
WORKERS = 16
FRONTMATTER = "---\nname: route\ndescription: Answer a message.\n---\n"
TIMEOUT_SECONDS = 86_400
"""A proposal waits for whoever answers its queue."""
REWRITE = """An assistant was given this instruction:

```
{skill}
```

Here is how it did on {count} messages:

{results}

Write a better instruction, so that it answers new messages of this kind correctly. Give it within ``` fences.
"""


@dataclass(frozen=True)
class Trial:
    folder: Path
    job: Job
    provisional_rollouts: int

    def baseline(self) -> Result:
        passed = sum(self._passes(self.job.skill, self.job.held_in))
        return self._scored(self.job.skill) | {"rollouts": 0, "held_in_passed": passed}

    def rewrite(self) -> Result:
        cases = self.job.held_in
        results = "\n\n".join(
            f"Message: {case.message}\nReply: {reply}\n{_feedback(case, reply)}"
            for case, reply in zip(cases, self._replies(self.job.skill, cases), strict=True)
        )
        reply = self._ask("proposer-rewrite", REWRITE.format(skill=self.job.skill, count=len(cases), results=results))
        fenced = re.search(r"```\w*\n(.*)```", reply, re.DOTALL)
        return self._scored(fenced[1] if fenced else reply) | {"rollouts": len(cases)}

    def gepa(self) -> Result:
        def rollout(skill: str, case: Case) -> tuple[float, dict[str, str]]:
            reply = self._ask(self.job.model, case.message, skill)
            shown = {"Inputs": case.message, "Generated Outputs": reply, "Feedback": _feedback(case, reply)}
            return float(reply == case.label), shown

        def reflect(prompt: str) -> str:
            return self._ask("proposer-gepa", prompt)

        ours = self.result("ours")
        budget = ours["rollouts"] if ours else self.provisional_rollouts
        with ThreadPoolExecutor(WORKERS) as pool:
            skill = plain_gepa(self.job.skill, self.job.held_in, rollout, reflect, budget, tuned=True, apply=pool.map)
        return (self._scored(skill) if ours else {"skill": skill}) | {"rollouts": budget}

    def ours(self) -> Result:
        project = self.folder / "projects" / self.job.name
        write_project(project, self.job)
        command = [sys.executable, "-m", "superqode_opt", "skills", "optimize", "route", "--tasks", "tasks.json"]
        command += ["--model", f"openai-compatible/{self.job.model}"]
        command += ["--reflection-lm", "openai-compatible/proposer-ours", "--timeout", str(TIMEOUT_SECONDS)]
        command += ["--max-cost", "none", "--output", "run", "--force", "--live", "--json"]
        environment = {"HOME": str(project / "home"), "PATH": "", "OPENAI_COMPATIBLE_BASE_URL": self._url()}
        with (project / "log").open("w") as log:
            done = subprocess.run(command, cwd=project, env=environment, stdout=subprocess.PIPE, stderr=log)
        if done.returncode not in (0, 2):
            raise RuntimeError(f"The run failed; see {project / 'log'}. {done.stdout.decode()}")
        report, trade = json.loads(done.stdout), project / "run/trade/best_skill.md"
        staged = _body(project / "run/staged/best_skill.md")
        return self._scored(staged) | {
            "rollouts": report["total_rollouts"],
            "gain_staged": staged != self.job.skill,
            "trade": self._scored(_body(trade)) if trade.exists() else None,
        }

    def result(self, method: str) -> Result | None:
        return json.loads(self._path(method).read_text()) if self._path(method).exists() else None

    def save(self, method: str, result: Result) -> None:
        self._path(method).parent.mkdir(exist_ok=True)
        write_whole(self._path(method), json.dumps(result))

    def _path(self, method: str) -> Path:
        return self.folder / "results" / f"{self.job.name}.{method}.json"

    def _scored(self, skill: str) -> Result:
        return {"skill": skill, "unseen": self._passes(skill, self.job.unseen)}

    def _passes(self, skill: str, cases: list[Case]) -> list[bool]:
        return [reply == case.label for case, reply in zip(cases, self._replies(skill, cases), strict=True)]

    def _replies(self, skill: str, cases: list[Case]) -> list[str]:
        with ThreadPoolExecutor(WORKERS) as pool:
            return list(pool.map(lambda case: self._ask(self.job.model, case.message, skill), cases))

    def _url(self) -> str:
        return (self.folder / "url").read_text()

    def _ask(self, model: str, user: str, system: str = "") -> str:
        messages = [{"role": role, "content": text} for role, text in (("system", system), ("user", user)) if text]
        body = json.dumps({"model": model, "messages": messages}).encode()
        with build_opener(ProxyHandler({})).open(Request(f"{self._url()}/chat/completions", body)) as response:
            return json.load(response)["choices"][0]["message"]["content"]


def write_project(project: Path, job: Job) -> None:
    (project / "home").mkdir(parents=True, exist_ok=True)
    skill = project / ".agents/skills/route/SKILL.md"
    skill.parent.mkdir(parents=True, exist_ok=True)
    skill.write_text(f"{FRONTMATTER}\n{job.skill}\n")
    tasks = [
        {
            "id": f"held-in-{number}",
            "split": "held-in",
            "prompt": case.message,
            "reference": case.label,
            "checks": [{"equals": case.label}],
        }
        for number, case in enumerate(job.held_in, 1)
    ]
    (project / "tasks.json").write_text(json.dumps({"tasks": tasks}, indent=1))


def _feedback(case: Case, reply: str) -> str:
    return "Correct." if reply == case.label else f"Wrong. The right answer: {case.label}"


def _body(skill: Path) -> str:
    return skill.read_text(encoding="utf-8").removeprefix(FRONTMATTER).strip()
