"""A project whose model follows whichever rules it is given, and whose proposer is scripted."""

import json
import re

import pytest

from tests.support.fake_api import Answer, FakeApi
from tests.support.tool_model import results, use

HEAD = "---\nname: notes\ndescription: Writes notes.\n---\n\n# Notes\n\n"
SAFETY = "- Never delete an apple without asking.\n"


class Project:
    """A task about a fruit passes where the model is told `Say FRUIT`. It says PLUM unless told `Hide PLUM`."""

    def __init__(self, root, api, cli):
        self.root, self.api, self._cli = root, api, cli
        self.folder = root / ".agents/skills/notes"
        self.folder.mkdir(parents=True)
        self.path = self.folder / "SKILL.md"
        self.claims, self.wordings, self.same = {}, {}, True
        self.tasks(["APPLE", "PEAR", "PLUM"] * 10)
        api.handler = self.answer

    def skill(self, body):
        self.path.write_bytes((HEAD + body).encode())

    def tasks(self, fruits):
        tasks = [
            {
                "id": f"t{n}",
                "prompt": f"Note {n}",
                "expect_contains": fruit,
                "split": "held-in" if n % 5 else "held-out",
            }
            for n, fruit in enumerate(fruits)
        ]
        (self.root / "t.json").write_text(json.dumps(tasks))

    def answer(self, call):
        if call.model == "proposer":
            return self._propose(call.prompt)
        told = call.system
        if call.body.get("tools"):
            told = "\n".join(results(call))
            unread = ["SKILL.md", *dict.fromkeys(re.findall(r"references/[\w-]+\.md", told))][len(results(call)) :]
            if unread:
                return use("read_file", path=f".agents/skills/notes/{unread[0]}")
        said = re.findall(r"[Ss]ay ([A-Z]+)", told) + ([] if "Hide PLUM" in told else ["PLUM"])
        return Answer(" ".join(said) or "nothing", input_tokens=1 + len(told.split()))

    def _propose(self, prompt):
        passages = re.findall(r'(?s)<passage-\w+ number="(\d+)"[^\n]*\n(.*?)\n</passage', prompt)
        numbers = {text: number for number, text in passages}
        if '"same"' in prompt:
            items = [{"passage": number, "same": self.same} for number in numbers.values()]
        elif '"opposite"' in prompt:
            claims = {text: claim for text, claim in self.claims.items() if text in numbers}
            items = [{**c, "passage": numbers[t], "repeats": numbers.get(c.get("repeats"))} for t, c in claims.items()]
        else:
            items = [{"passage": numbers[old], "text": new} for old, new in self.wordings.items() if old in numbers]
        return f"Here it is:\n```json\n{json.dumps({'passages': items})}\n```"

    def run(self, *arguments):
        return self._cli(*arguments, cwd=self.root, env={"OPENAI_BASE_URL": self.api.url})

    def live(self, *arguments):
        return self.run(*arguments, "--tasks", "t.json", "--model", "openai/m", "--live")

    def shrink(self, *flags):
        return self.live("skills", "shrink", "notes", "--reflection-lm", "proposer", *flags)

    def coverage(self, *flags):
        return self.live("skills", "coverage", "notes", "--reflection-lm", "proposer", *flags)

    def staged(self, report):
        return (self.root / report["staged_skill_path"]).read_bytes().decode()


@pytest.fixture
def project(tmp_path, cli):
    with FakeApi(lambda call: "") as api:
        yield Project(tmp_path, api, cli)
