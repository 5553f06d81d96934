import json
import re
import subprocess

import pytest

from tests.support.cli import run_cli
from tests.support.fake_api import FakeApi
from tests.support.tool_model import offered, results, use


def chosen(system, query):
    """The first skill whose description has the query's first word."""
    listed = re.findall(r"^- (\S+): (.*)$", system, re.MULTILINE)
    return next((name for name, description in listed if query.split()[0] in description), None)


class Library:
    """A git repository of skills. Its model obeys `Say WORD.` in a skill, and as an agent picks one by `chosen`."""

    def __init__(self, root, api):
        self.root, self.api = root, api
        self.api.handler = self.answer
        self.proposals = []
        self.git("init", "-q")

    def answer(self, call):
        if offered(call):
            name = chosen(call.system, call.messages[1]["content"])
            return use("load_skill", name=name) if name and not results(call) else "done"
        if not call.system:
            return json.dumps(self.proposals.pop(0) if self.proposals else {"edits": []})
        if f"Confuse {call.model}" in call.system:
            return "Huh?"
        return " ".join(re.findall(r"Say (\w+)", call.system)) or "Nothing."

    def git(self, *args):
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
        return subprocess.run(["git", *identity, *args], cwd=self.root, check=True, capture_output=True).stdout

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def skill(self, name, description=None, body="Follow references/rules.md."):
        text = f"---\nname: {name}\ndescription: {description or f'For {name}.'}\n---\n{body}\n"
        return self.write(f".agents/skills/{name}/SKILL.md", text)

    def rules(self, name, text):
        self.write(f".agents/skills/{name}/references/rules.md", text)

    def harness(self, name, **sections):
        self.write(f"harness/{name}.yaml", {"flavor": "no_tool", "model_policy": {"primary": "openai/old"}, **sections})

    def tested(self, *names, count=3):
        """Every skill's tasks have the same ids."""
        for name in names:
            self.skill(name)
            self.rules(name, f"Say {name}.\n")
            self.harness(name)
            tasks = [{"id": f"t{n}", "prompt": f"Question {n}", "expect_contains": name} for n in range(count)]
            self.write(f"tasks/{name}.yaml", tasks)

    def queries(self, name, wanted, unwanted=(), count=2):
        sides = {**dict.fromkeys(wanted, True), **dict.fromkeys(unwanted, False)}
        cases = [{"query": f"{word} {n}", "should_trigger": side} for word, side in sides.items() for n in range(count)]
        self.write(f".agents/skills/{name}/evals/trigger-evals.json", cases)

    def run(self, *args):
        return run_cli(*args, cwd=self.root, env={"OPENAI_BASE_URL": self.api.url})

    def changed(self, *args):
        return self.run("skillopt", "check", "--baseline", "git:HEAD", "--changed", *args)


@pytest.fixture
def library(tmp_path):
    with FakeApi() as api:
        yield Library(tmp_path, api)
