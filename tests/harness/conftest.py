import json
import tempfile

import pytest

from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import parse_spec
from superqode_opt.skill.skill import load_skill
from superqode_opt.tasks.loading import load_tasks
from tests.support.fake_api import FakeApi


class Project:
    """A project with the skills `fix` and `rival`, and a mock model."""

    def __init__(self, root, api):
        self.root, self.api, self.built = root, api, []
        for name in ("fix", "rival"):
            self.write(f".agents/skills/{name}/SKILL.md", self.skill_text(f"live {name}", f"About {name}.", name))

    @staticmethod
    def skill_text(body="candidate", description="Fixes things.", name="fix"):
        return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        return self.root / name

    def spec(self, provider="openai", config=(), **keys):
        model = {"primary": "m", "config": {"provider": provider, "base_url": self.api.url, **dict(config)}}
        policy = {"sandbox": "none", "allow_write": True, "allow_shell": True}
        spec = {"flavor": "coding", "model_policy": model, "execution_policy": policy, **keys}
        return self.write("harness.yaml", json.dumps(spec))

    def harness(self, *, bounded=False, options=(), skill="fix", tasks=(), **keys):
        path = self.spec(**keys)
        spec, flags = parse_spec(path.read_text(), path), HarnessOptions(root=self.root, **dict(options))
        under_test = load_skill(self.root / ".agents/skills" / skill) if skill else None
        self.built.append(build_harness(spec, flags, skill=under_test, bounded=bounded, tasks=tasks))
        return self.built[-1]

    def task(self, *checks, others=(), **keys):
        tasks = [{"id": "t", "prompt": "Fix it.", "checks": checks, **keys}, *others]
        return load_tasks(self.write("tasks.json", json.dumps(tasks))).tasks[0]


@pytest.fixture
def coding(tmp_path, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with FakeApi() as api:
        project = Project(tmp_path / "project", api)
        yield project
        for harness in project.built:
            harness.close()
    assert list(scratch.glob("superqode-opt-*")) == []
