"""A project whose skill is a folder, with a reference and a script."""

import json
import subprocess

import pytest

from tests.support.fake_api import FakeApi
from tests.support.tool_model import results, use

SKILL = "---\nname: notes\ndescription: Writes notes.\n---\n\nFollow [the closing rules](references/closing.md).\n"
RIGHT, WRONG = "End with DONE.", "End with OVER."
SCRIPT = "#!/bin/sh\necho $(($1 + $2))\n"


class Project:
    def __init__(self, root, api, cli):
        self.root, self.api, self._cli = root, api, cli
        self.folder = root / ".agents/skills/notes"
        self.proposals = []
        self.write("SKILL.md", SKILL)
        self.write("references/closing.md", f"# Closing\r\n{RIGHT}\r\n")
        self.tasks([{"prompt": f"Note {n}", "expect_contains": "DONE"} for n in range(12)])
        api.handler = self.answer

    def answer(self, call):
        """A model without tools repeats its instructions. An agent runs the skill's script on the prompt's numbers."""
        if call.model == "proposer":
            return json.dumps({"edits": self.proposals})
        if not call.body.get("tools"):
            return call.system
        numbers = next(message["content"] for message in call.messages if message["role"] == "user").split(":")[1]
        done = results(call)
        if done:
            return f"={done[0].split()[0]}="
        return use("bash", command=f".agents/skills/notes/scripts/sum.sh{numbers}")

    def write(self, name, content, mode=None):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        if mode:
            path.chmod(mode)

    def tasks(self, tasks, name="t.json"):
        splits = [{"id": f"t{n}", "split": "held-out" if n % 2 else "held-in"} for n in range(len(tasks))]
        (self.root / name).write_text(json.dumps([task | split for task, split in zip(tasks, splits, strict=True)]))

    def with_script(self, script, sandbox=None, sums=None):
        self.write("scripts/sum.sh", script, 0o755)
        sums = sums or [(n, n + 3) for n in range(1, 13)]
        self.tasks([{"prompt": f"Add: {a} {b}", "expect_contains": f"={a + b}="} for a, b in sums])
        policy = {"allow_shell": True, "sandbox": sandbox}
        (self.root / "h.json").write_text(json.dumps({"flavor": "coding", "execution_policy": policy}))

    def run(self, *arguments):
        return self._cli(*arguments, cwd=self.root, env={"OPENAI_BASE_URL": self.api.url})

    def live(self, *arguments):
        return self.run(*arguments, "--tasks", "t.json", "--model", "openai/m", "--live", "--json")

    def optimize(self, *flags):
        return self.live("skills", "optimize", "notes", "--reflection-lm", "proposer", *flags)

    def check(self, *flags):
        return self.live("skillopt", "check", "--baseline", "git:HEAD", "--candidate", "notes", *flags)

    def git(self, *words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *who, *words], cwd=self.root, check=True, capture_output=True)

    def commit(self):
        for words in (["init"], ["add", "."], ["commit", "-m", "skill"]):
            self.git(*words)

    def state(self, folder=None):
        folder = folder or self.folder
        paths = sorted(folder.rglob("*"))
        return {str(p.relative_to(folder)): (p.is_file() and p.read_bytes(), p.stat().st_mode) for p in paths}

    def prompts(self, model):
        return [f"{call.system}\n{call.prompt}" for call in self.api.calls if call.model == model]


@pytest.fixture
def project(tmp_path, cli):
    with FakeApi(lambda call: "") as api:
        yield Project(tmp_path, api, cli)
