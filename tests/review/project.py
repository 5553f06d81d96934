"""A small project whose model follows a few rules word for word, so that each outcome is known."""

import json
import shlex
import sys
from xml.etree import ElementTree

SKILL = (
    "---\nname: notes\ndescription: Write notes.\n---\n\n# Notes\n\n- Be brief.\n- Be kind.\n- Be clear.\n- Be exact.\n"
)
MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}}[red]r[/]a|b```]]>&amp;"
HOSTILE = MARKUP + " {% raw %} \x1b[31mansi\x07"
HOSTILE_AS_SHOWN = HOSTILE.replace("\x1b", "\\x1b").replace("\x07", "\\x07")


def follow_rules(call):
    """Says each word that the skill asks for. Asked for GREEN and not for BLUE, it forgets HELLO."""
    words = [word for word in ("RED", "GREEN", "BLUE") if f"Say {word}" in call.system]
    forgets = "GREEN" in words and "BLUE" not in words
    return " ".join([*words, "" if forgets else "HELLO", call.prompt])


def editor_that_replaces(old, new):
    script = f"import sys; t = open(sys.argv[1]).read(); open(sys.argv[1], 'w').write(t.replace({old!r}, {new!r}))"
    return shlex.join([sys.executable, "-c", script])


class Project:
    def __init__(self, root, api, cli):
        self.root, self.api, self._cli = root, api, cli
        self.skill = root / ".agents/skills/notes/SKILL.md"
        self.skill.parent.mkdir(parents=True)
        self.skill.write_text(SKILL)
        self.write_spec("harness.yaml")
        self.write_tasks("RED", "GREEN", "BLUE")

    def write_spec(self, file, system_prompt="You write notes."):
        spec = {
            "name": file.removesuffix(".yaml"),
            "model_policy": {"primary": "m", "config": {"provider": "openai", "base_url": self.api.url}},
            "agents": [{"id": "main", "system_prompt": system_prompt, "skills": ["notes"]}],
        }
        (self.root / file).write_text(json.dumps(spec))

    def write_tasks(self, *words, suffix="", greeting_split="held-in"):
        """For each word, two held-in and two held-out tasks that the baseline fails; and one task that it solves."""
        mark = suffix and MARKUP  # A task file's ids hold no control characters.
        tasks = [
            {
                "id": f"{word.lower()}-{number}{mark}",
                "prompt": f"note {at}{number}{suffix}",
                "split": "held-in" if number < 2 else "held-out",
                "checks": [{"contains": word, "hint": f"Say {word}.{suffix}"}],
            }
            for at, word in enumerate(words)
            for number in range(4)
        ]
        tasks.append(
            {"id": f"greeting{mark}", "prompt": f"hi{suffix}", "split": greeting_split, "expect_contains": "HELLO"}
        )
        (self.root / "tasks.json").write_text(json.dumps({"tasks": tasks}))

    def __call__(self, *args, **options):
        return self._cli(*args, **{"cwd": self.root} | options)

    def optimize(self, *args):
        flags = ("--harness", "harness.yaml", "--tasks", "tasks.json", "--reflection-lm", "none", "--live", "--json")
        return self("skills", "optimize", "notes", *flags, *args).json

    def check(self, addition, *args):
        (self.root / "candidate.md").write_text(SKILL + addition)
        return self("skillopt", "check", "--baseline", "notes", "--candidate", "candidate.md", *args)

    def gate(self, addition, *args):
        return self.check(addition, "--harness", "harness.yaml", "--tasks", "tasks.json", "--live", *args)

    def evaluate(self, *args):
        return self("harness", "eval", "--spec", "harness.yaml", "--tasks", "tasks.json", *args)


def results_in(junit):
    """By suite and case: passed, failure, error or skipped."""
    return {
        suite.get("name"): {
            case.get("name"): next((child.tag for child in case if child.tag != "system-out"), "passed")
            for case in suite
        }
        for suite in ElementTree.parse(junit).getroot()
    }
