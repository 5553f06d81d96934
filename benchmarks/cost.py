"""`skills optimize --goal cost` on a skill that leaves the built-in agent to find its way among ten files.

python -m benchmarks.cost FOLDER    serves the relay in FOLDER/relay, and runs the optimization in FOLDER/project

The relay's models are agent and proposer. Whoever answers as one of them sees only its own folder. Tokens are the
relay's estimates, at $5 and $25 a million. Run it again to go on: the relay replays its stored replies.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from random import Random
from threading import Thread

import yaml

from benchmarks.relay.server import Relay

SKILL = """\
---
name: shipping-quote
description: Quotes the price of shipping a parcel. Use for any question about what a shipment costs.
---

Work out the price from the company's files in the working folder, with the tariff that is in force and any surcharge.
Give the total in euros, with two decimals.
"""
COUNTRIES = ("Austria", "Belgium", "Denmark", "Estonia", "Finland", "Greece", "Ireland", "Latvia", "Poland", "Spain")
IN_FORCE = 6
SURCHARGE = 2.5


def write_project(project: Path) -> None:
    """Only one of the tariffs is in force, and only the notices say which."""
    rng = Random(0)
    files = project / "files"
    files.mkdir(parents=True, exist_ok=True)
    tariffs = [{country: (rng.randint(4, 9), rng.randint(1, 4)) for country in COUNTRIES} for _ in range(8)]
    for number, tariff in enumerate(tariffs):
        rows = [f"{country},{base},{per_kg}\n" for country, (base, per_kg) in tariff.items()]
        (files / f"tariff-{'abcdefgh'[number]}.csv").write_text("country,base_eur,eur_per_kg\n" + "".join(rows))
    (files / "README.md").write_text(
        "A price is the base plus the rate for each kilogram. Changes are in notices.md.\n"
    )
    notices = [f"- Notice {number}: the depot closes early on day {number} of the month." for number in range(1, 29)]
    notices[11] = f"- Notice 12: tariff {'ABCDEFGH'[IN_FORCE]} replaces all others. Tariff H is a draft."
    notices[22] = f"- Notice 23: a fuel surcharge of {SURCHARGE:.2f} euros applies to each parcel."
    (files / "notices.md").write_text("\n".join(notices) + "\n")

    tasks = []
    for kilograms, country in enumerate(COUNTRIES[:7], start=2):
        base, per_kg = tariffs[IN_FORCE][country]
        prompt = f"What does it cost to ship a parcel of {kilograms} kg to {country}?"
        total = f"{base + per_kg * kilograms + SURCHARGE:.2f}"
        tasks.append({"prompt": prompt, "split": "held-in", "files": {".": "files"}, "expect_contains": total})
    (project / "tasks.yaml").write_text(yaml.safe_dump({"tasks": tasks}))
    policy = {"primary": "openai-compatible/agent", "config": {"price": {"input": 5, "output": 25}}}
    spec = {"flavor": "coding", "model_policy": policy, "execution_policy": {"allow_read": True}}
    (project / "harness.yaml").write_text(yaml.safe_dump(spec))
    (project / "skill").mkdir(exist_ok=True)
    (project / "skill/SKILL.md").write_text(SKILL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    folder = parser.parse_args().folder
    project = folder / "project"
    write_project(project)
    command = [sys.executable, "-m", "superqode_opt", "skills", "optimize", "./skill", "--goal", "cost"]
    command += ["--harness", "harness.yaml", "--tasks", "tasks.yaml", "--output", "run", "--force"]
    command += ["--reflection-lm", "openai-compatible/proposer", "--max-metric-calls", "21"]
    command += ["--max-workers", "32", "--timeout", "3600", "--live", "--json"]
    finished = folder / "relay" / "finished"
    finished.parent.mkdir(exist_ok=True)
    finished.unlink(missing_ok=True)
    with Relay(finished.parent) as relay:
        Thread(target=relay.serve_forever, daemon=True).start()
        environment = {"PATH": os.defpath, "HOME": str(folder), "OPENAI_COMPATIBLE_BASE_URL": relay.url}
        ran = subprocess.run(command, cwd=project, env=environment, stdout=subprocess.PIPE, check=False)
    finished.touch()
    report = json.loads(ran.stdout)
    for key in ("error", "advice", "advice_reason", "diff", "total_rollouts"):
        if key in report:
            print(f"{key}: {report[key]}")
    return ran.returncode


if __name__ == "__main__":
    raise SystemExit(main())
