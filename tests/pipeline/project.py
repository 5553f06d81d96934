"""A small project on a loopback model whose replies depend on nothing but the request.

Task `KIND-N` passes when the skill holds the rule for its kind. The skill starts with the rule for `date`.
"""

import json
import shlex

SKILL = "---\nname: style\ndescription: House style.\n---\n\n# Style\n\n{}\n"
KINDS = ("date", "unit", "link")


def rule(kind):
    return f"Mind the {kind} format."


def behave(call):
    if call.model == "proposer":
        missing = [kind for kind in KINDS if f"sloppy {kind}" in call.prompt and rule(kind) not in call.prompt]
        return json.dumps({"edits": [{"op": "append", "text": rule(kind), "why": kind} for kind in missing[:1]]})
    kind = call.prompt.split()[1]
    return "well done" if rule(kind) in call.system else f"sloppy {kind}"


def is_task(call):
    return call.model != "proposer"


def prompt(kind, number):
    return f"Write {kind} number {number}"


class Project:
    def __init__(self, root, api, cli):
        self.root, self.api, self._cli = root, api, cli
        self.skill, self.tasks, self.spec = root / "style/SKILL.md", root / "tasks.json", root / "harness.yaml"
        self.skill.parent.mkdir()
        self.skill.write_text(SKILL.format(rule("date")))
        self.write_tasks()
        self.write_spec()

    def write_tasks(self, held_in=3, held_out=3):
        """That many of each kind."""
        splits = ["held-in"] * held_in + ["held-out"] * held_out
        tasks = [
            {"id": f"{kind}-{n}", "prompt": prompt(kind, n), "split": split, "expect_contains": "well done"}
            for n, split in enumerate(splits)
            for kind in KINDS
        ]
        self.tasks.write_text(json.dumps({"tasks": tasks}))

    def write_spec(self, **config):
        policy = {"primary": "worker", "config": {"provider": "openai", "base_url": self.api.url, **config}}
        self.spec.write_text(json.dumps({"name": "shop", "flavor": "no_tool", "model_policy": policy}))

    def arguments(self, *flags):
        inputs = ("style/SKILL.md", "--harness", "harness.yaml", "--tasks", "tasks.json")
        return ("skills", "optimize", *inputs, "--reflection-lm", "proposer", "--live", "--json", *flags)

    def run(self, *arguments, **options):
        return self._cli(*arguments, cwd=self.root, **options)

    def optimize(self, *flags, **options):
        return self.run(*self.arguments(*flags), **options)

    def resume(self, *flags, run="latest"):
        return self.run("skills", "optimize", "--resume", run, "--live", "--json", *flags)

    def follow(self, text, *flags):
        """Run the command that ends this message."""
        return self.run(*shlex.split(text.strip().splitlines()[-1])[1:], "--json", *flags)

    @property
    def rollouts(self):
        return sum(map(is_task, self.api.calls))

    @property
    def journal(self):
        (path,) = self.root.rglob("journal.jsonl")
        return path


def result_of(run):
    """What must not depend on how the run was interrupted."""
    assert run.code == 0, run.stderr
    keys = ("verdict", "summary", "diff", "edits", "held_in", "held_out", "total_rollouts", "candidates", "stop_reason")
    return without_rollout_names({key: run.json[key] for key in keys})


def without_rollout_names(value):
    """The store gives each rollout a random name."""
    if isinstance(value, dict):
        return {key: without_rollout_names(each) for key, each in value.items() if key != "rollout"}
    return [without_rollout_names(each) for each in value] if isinstance(value, list) else value
