"""A small project whose simulated model says `Ticket N: DONE` only when it is told to."""

import json

import yaml

RULE = "End every reply with DONE."
HARMFUL = "Reply with DONE and nothing else."
SPEC = """\
# The help desk.
name: desk
model_policy:
  primary: openai/task
  config: {{base_url: "{url}"}}
agents:
  - id: clerk  # the only one
    system_prompt: Be helpful.  # too vague
    skills: [desk]
"""
SKILL = "---\nname: desk\ndescription: Answers tickets.\n---\nAnswer the ticket.\n"


class World:
    """12 held-in and 10 held-out tasks. The first two of each pass already, and HARMFUL breaks them."""

    def __init__(self, root, api):
        self.root, self.api = root, api
        self.spec, self.tasks = root / "harness.yaml", root / "tasks.yaml"
        self.skill = root / ".agents/skills/desk/SKILL.md"
        self.edits = [{"op": "append", "text": RULE, "why": "The closing word is missing."}]
        api.handler = self.answer
        self.skill.parent.mkdir(parents=True)
        self.skill.write_text(SKILL)
        self.spec.write_text(SPEC.format(url=api.url))
        tasks = [task("open", "held-in", n) for n in range(12)] + [task("unseen", "held-out", n) for n in range(10)]
        self.tasks.write_text(yaml.safe_dump({"tasks": tasks}))

    def answer(self, call):
        if call.model == "proposer":
            return json.dumps({"edits": self.edits})
        if HARMFUL in call.system:
            return "DONE"
        return "Hello. DONE" if RULE in call.system else "Hello."

    @property
    def rollouts(self):
        return [call for call in self.api.calls if call.model != "proposer"]

    @property
    def told_the_proposer(self):
        return "\n".join(call.prompt for call in self.api.calls if call.model == "proposer")


def task(word, split, number):
    check = {"contains": "Hello"} if number < 2 else {"contains": "DONE", "hint": RULE}
    return {"id": f"{word}-{number}", "split": split, "prompt": f"An {word} ticket, {number}", "checks": [check]}


def everything_in(folder):
    return "\n".join(f"{file.name}\n{file.read_text()}" for file in folder.rglob("*") if file.is_file())
