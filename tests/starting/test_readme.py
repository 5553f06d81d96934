"""A new user's way through the four jobs, with the README's commands alone."""

import json
import re
import subprocess
from itertools import count

import pytest

from tests.starting.pupil import RULE, THINGS, VERBS, Pupil
from tests.support.docs import run_page
from tests.support.fake_api import FakeApi
from tests.support.tool_model import offered, results, use

REPEATED = "Keep the subject short enough to read at a glance in a list of commits."
SKILLS = {
    "my-skill": ("Writes the subject of a commit.", f"{REPEATED}\n\n{REPEATED}\n\nWrite the commit subject."),
    "release-notes": ("Writes release notes. Use for a Ticket or a Release.", "List what changed."),
}


class Model:
    """The pupil, who as an agent loads the first skill whose description has the query's first word."""

    def __init__(self):
        self.pupil, self.numbers = Pupil(), count()

    def __call__(self, call):
        if offered(call):
            word = call.messages[1]["content"].split()[0]
            fitting = re.findall(rf"^- (\S+): .*{word}", call.system, re.MULTILINE)
            return use("load_skill", name=fitting[0]) if fitting and not results(call) else "Done."
        if asked := re.match(r"Write (\d+) test queries", call.prompt):
            word = "Release" if "List what changed." in call.prompt else "Ticket"
            return json.dumps({"tasks": [self.query(word) for _ in range(int(asked[1]))]})
        if "the description of the agent skill" in call.prompt:
            return json.dumps({"edits": [{"op": "append", "text": "Use for a Ticket.", "why": "It was missed."}]})
        return self.pupil(call)

    def query(self, word):
        n = next(self.numbers)
        wanted = n % 3 > 0
        return {
            "prompt": f"{word if wanted else 'Essay'} {n}: {VERBS[n % 7]} {THINGS[n % 9]}",
            "should_trigger": wanted,
        }


def test_the_four_jobs(tmp_path, monkeypatch):
    def commit():
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        for args in (("add", "-A"), (*identity, "commit", "-qm", "Change")):
            subprocess.run(["git", *args], cwd=tmp_path, check=True)

    def job(section):
        return run_page("README.md", tmp_path, section=section).stdout

    for name, (description, body) in SKILLS.items():
        file = tmp_path / ".agents/skills" / name / "SKILL.md"
        file.parent.mkdir(parents=True)
        file.write_text(f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n")
    skill = tmp_path / ".agents/skills/my-skill/SKILL.md"
    subprocess.run(["git", "init", "-qb", "main"], cwd=tmp_path, check=True)
    commit()

    with FakeApi(Model()) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)

        assert "Advice: adopt" in job("Improve a skill")
        improved = skill.read_text()
        assert RULE in improved

        assert "passed" in job("Gate a pull request")
        commit()
        skill.write_text(improved.replace(RULE, "Leave the ticket number out."))
        with pytest.raises(AssertionError, match="exited 2"):
            job("Gate a pull request")
        skill.write_text(improved)

        assert "Advice: adopt" in job("Shrink a skill")
        assert RULE in skill.read_text()
        assert skill.read_text().count(REPEATED) == 1

        assert re.search(r"my-skill.*release-notes", job("Look after a library"))
        assert re.search(r"^description: .*Use for a Ticket", skill.read_text(), re.MULTILINE)
