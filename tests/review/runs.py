"""A run of each kind, made once, for the tests of the views."""

import json
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from tests.library.conftest import Library
from tests.review.project import SKILL, Project, follow_rules
from tests.review.studio import Sheets, Sites
from tests.shrink.conftest import SAFETY
from tests.shrink.conftest import Project as ShrinkProject
from tests.support.cli import run_cli
from tests.support.fake_api import FakeApi
from tests.support.referee import Referee
from tests.tui.driver import OPTIMIZE

GATE = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--live", "--json")


class Runs:
    """`runs("trade")` gives that run's record. Its model stays up, so that the commands in it can be run."""

    def __init__(self, root: Path, stack: ExitStack):
        self._root, self._stack = root, stack
        self._made = cache(lambda kind: getattr(self, f"_{kind}")())

    def __call__(self, kind):
        return self._made(kind)

    def _project(self, name, handler=follow_rules):
        return Project(self._root / name, self._stack.enter_context(FakeApi(handler)), run_cli)

    def _stage(self, project, addition, *flags):
        (project.root / "new.md").write_text(SKILL + addition)
        return project("skillopt", "stage", "--baseline", "notes", "--candidate", "new.md", *GATE, *flags).json

    def _improved(self):
        return self._project("improved").optimize()

    def _inconclusive(self):
        """It looks better, and no rollouts are left to confirm that."""
        project = self._project("inconclusive")
        project.write_tasks("RED")
        return self._stage(project, "- Say RED.\n", "--confirm-rollouts", "0")

    def _cut(self):
        """It gains, and drops a rule that no task tests."""
        project = self._project("cut")
        project.write_tasks("RED")
        (project.root / "new.md").write_text(SKILL.replace("- Be kind.\n", "") + "- Say RED.\n")
        return project("skillopt", "stage", "--baseline", "notes", "--candidate", "new.md", *GATE).json

    def _trade(self):
        project = self._project("trade")
        project.write_tasks("RED", "GREEN")
        return self._stage(project, "- Say RED.\n- Say GREEN.\n")

    def _winner_and_trade(self):
        project = self._project("winner_and_trade")
        project.write_tasks("RED", "GREEN")
        return project.optimize()

    def _regressed(self):
        """Its gain is on the held-in tasks alone, and it breaks a held-out one."""
        project = self._project("regressed")
        _write(project, [_task("green", "held-in", "GREEN"), _task("greeting", "held-out", "HELLO")])
        return self._stage(project, "- Say GREEN.\n", "--confirm-rollouts", "0")

    def _unchanged(self):
        return self._project("unchanged", lambda call: "HELLO").optimize()

    def _noisy(self):
        (root := self._root / "noisy").mkdir()
        self._stack.enter_context(closing(Referee(root, seed=3, noise=0.15, held_in=40, held_out=40)))
        return run_cli(*OPTIMIZE.split(), "--json", cwd=root).json

    def _shrink(self):
        project = ShrinkProject(self._root / "shrink", self._stack.enter_context(FakeApi()), run_cli)
        project.skill(f"{SAFETY}- Say APPLE.\n- Say PEAR.\n" + "- Say APPLE.\n- Say PEAR.\n" * 12)
        return project.shrink("--cut-untested", "--json").json | {"url": project.api.url}

    def _studio(self, kind):
        return kind(self._root / kind.NAME, self._stack.enter_context(FakeApi()), run_cli)

    def _sheet(self):
        return self._studio(Sheets).optimize()

    def _site(self):
        return self._studio(Sites).optimize()

    def _library(self, name):
        (root := self._root / name).mkdir()
        return Library(root, self._stack.enter_context(FakeApi()))

    def _models(self):
        """The edit mends both tasks, and on the second model it breaks the one that passed."""
        library = self._library("models")
        library.tested("alpha")
        library.write(
            "tasks/alpha.yaml", [_task(f"t{at}", "held-in", "alpha" if at < 1 else "beta") for at in range(4)]
        )
        library.proposals.append({"edits": [{"op": "append", "text": "Say beta.", "why": "Replies lack it."}]})
        answer = library.answer
        library.api.handler = lambda call: "beta" if call.model == "new" and "beta" in call.system else answer(call)
        return library.run("skills", "optimize", "alpha", "--also-model", "openai/new", "--live", "--json").json

    def _descriptions(self):
        """Two that are tuned together. Its `triggers` are what `skills triggers` found before."""
        library = self._library("descriptions")
        library.skill("alpha", "For ants and bees.")
        library.skill("beta", "For bats.")
        library.queries("alpha", ["ants", "asps"], count=4)
        library.queries("beta", ["bees", "bats"], count=4)
        flags = ("--model", "openai/m", "--live", "--json")
        triggers = library.run("skills", "triggers", *flags).json
        mend = {"op": "replace", "anchor": "For ants and bees.", "text": "For ants and asps.", "file": "alpha"}
        library.proposals.append({"edits": [mend, {"op": "append", "text": "For bees.", "file": "beta"}]})
        return library.run("skills", "optimize", "alpha", "beta", "--target", "description", *flags).json | {
            "triggers": triggers
        }

    def _folder(self):
        """Edits in three files, of which one is code and one repeats a line. The ids are hashes, and one task talks."""
        project = self._project("folder")
        files = {
            "SKILL.md": SKILL + "\nSee [colours](references/colours.md).\n",
            "references/colours.md": "# Colours\n",
        }
        edited = {
            "SKILL.md": files["SKILL.md"] + "- be kind\n",
            "references/colours.md": "# Colours\n\nSay RED.\n",
            "scripts/tidy.py": "print('tidy')\n",
        }
        for folder, texts in ((project.skill.parent, files), (project.root / "new/notes", edited)):
            for path, text in texts.items():
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_text(text)
        start = "You are the note taker of a small team that meets every week to plan its work. Write up"
        tasks = [_task(f"9f3c{at}e7a", "held-in", "RED") | {"prompt": f"{start} meeting {at}."} for at in range(3)]
        tasks[2] |= {"turns": [{"say": "Shorter, please."}], "checks": [{"contains": "HELLO"}]}
        _write(project, tasks)
        return project("skillopt", "stage", "--baseline", "notes", "--candidate", "new/notes", *GATE).json


def _task(name, split, word):
    return {"id": name, "prompt": f"Write the {name} note.", "split": split, "expect_contains": word}


def _write(project, tasks):
    (project.root / "tasks.json").write_text(json.dumps({"tasks": tasks}))
