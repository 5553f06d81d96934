"""Does `skillopt check` pass a harmless rewording on the real model? It rewords each routing job's skill.

python -m benchmarks.search.real.harmless STATE DATA, where STATE is the folder of the running server
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

from benchmarks.search.real.methods import write_project
from benchmarks.search.real.routing import Job, load_jobs

REWORDINGS = {
    "send": ("Route the user's message to one team.", "Send the user's message to one team."),
    "answer": ("Reply with the team only.", "Answer with only the team."),
}


def check(folder: Path, job: Job, rewording: str) -> str:
    project = folder / "projects" / f"{job.name}-{rewording}"
    write_project(project, job)
    skill = (project / ".agents/skills/route/SKILL.md").read_text()
    (project / f"{rewording}.md").write_text(skill.replace(*REWORDINGS[rewording]))
    command = [sys.executable, "-m", "superqode_opt", "skillopt", "check", "--baseline", "route"]
    command += ["--candidate", f"{rewording}.md", "--tasks", "tasks.json", "--model", f"openai-compatible/{job.model}"]
    command += ["--timeout", "1800", "--confirm-rollouts", "0", "--live", "--json"]
    environment = {"HOME": str(project / "home"), "OPENAI_COMPATIBLE_BASE_URL": (folder / "url").read_text()}
    report = json.loads(subprocess.run(command, cwd=project, env=environment, stdout=subprocess.PIPE).stdout)
    solved = [task for task in report["tasks"] if task["before"]["status"] == "passed"]
    tipped = sum(task["after"]["status"] == "failed" for task in solved)
    return (
        f"{job.name}, {rewording}: {'passed' if report['ok'] else 'rejected'}. It tipped {tipped} of {len(solved)} "
        f"solved tasks, and {len(report['regressions'])} were broken, in {report['total_rollouts']} rollouts."
    )


if __name__ == "__main__":
    state, data = (Path(each).resolve() for each in sys.argv[1:])
    with ThreadPoolExecutor(2) as pool:
        for line in pool.map(lambda each: check(state, *each), product(load_jobs(data), REWORDINGS)):
            print(line, flush=True)
