"""Repositories as their owners lay them out. No command is given a path."""

import json
import subprocess

import pytest

from superqode_opt.tasks.loading import load_tasks
from tests.starting.pupil import RULE, subject_task
from tests.starting.test_readme import Model
from tests.support.fake_api import FakeApi

LAYOUTS = {
    "a top-level folder": ("skills", "skills/subject/evals", "template/SKILL.md"),
    "evals in another tree": ("skills", "testing/subject/evals", "testing/boundaries/fixtures/subject/SKILL.md"),
    "plugins in a monorepo": ("plugins/git/skills", "tests/git/subject", "eng/tests/sample/SKILL.md"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_jobs_find_the_skill_and_its_evals(cli, tmp_path, monkeypatch, layout):
    skills, evals, decoy = LAYOUTS[layout]
    skill = f"{skills}/subject/SKILL.md"
    cases = [{"prompt": subject_task(n)["prompt"], "checks": [{"contains": f"[VT-{100 + n}]"}]} for n in range(5)]
    files = {
        skill: "---\nname: subject\ndescription: For a Ticket.\n---\nWrite the commit subject.\n",
        f"{skills}/notes/SKILL.md": "---\nname: notes\ndescription: For a Release.\n---\nList what changed.\n",
        decoy: "---\nname: subject\ndescription: A sample.\n---\nNothing.\n",
        f"{evals}/evals.json": json.dumps({"evals": cases}),
        f"{evals}/trigger-eval.json": json.dumps([{"query": "Ticket 1", "should_trigger": True}]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    def commit():
        who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        for words in (("init", "-qb", "main"), ("add", "-A"), (*who, "commit", "-qm", "Change")):
            subprocess.run(["git", *words], cwd=tmp_path, check=True, capture_output=True)

    def run(line, code=0):
        result = cli(*line.split(), "--json", cwd=tmp_path)
        assert result.code == code, result.stdout + result.stderr
        return result.json

    commit()
    with FakeApi(Model()) as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        run("init subject --model openai/m")
        assert run("skills optimize subject --live")["advice"] == "adopt"
        run("skills adopt latest --yes")
        assert RULE in (tmp_path / skill).read_text()
        run("skillopt check --baseline git:main --changed --live")
        assert run("skills triggers --count 0 --live")["right"] == 1

        assert run("tasks draft subject --count 3 --live")["copied_from"].endswith(f"{evals}/evals.json")
        assert len(load_tasks(tmp_path / "tasks/subject.yaml").tasks) == 8, "the new file must not hide the evals"
        assert run("skillopt check --baseline git:main --changed --live")["weakened"] == []

        commit()
        (tmp_path / skill).write_text(files[skill])
        run("skillopt check --baseline git:main --changed --live", code=2)
