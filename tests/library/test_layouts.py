"""Over repositories of many layouts: a change to the one file that a task depends on never slips through."""

import os
import posixpath
import re
from random import Random

import pytest

from tests.support.tool_model import offered, results, use

SEEDS = range(int(os.environ.get("LAYOUT_SEEDS", "17")))
HOMES = (".agents/skills", ".claude/skills", "skills", "plugins/p/skills", "packages/web/.claude/skills")
RULE = "Say ZED."


def follower(call):
    """Says what it is told to. As an agent it loads `a`, and then reads, runs and loads whatever a text points to."""
    texts = [call.system]
    steps = [(use("load_skill", name="a"), "")] if offered(call) else []
    for done, text in enumerate(results(call)):
        loaded = re.search(r"files are in (\S+)\]", text)
        folder = loaded[1] if loaded else steps[done][1]
        for path in re.findall(r"Read (\S+)\.\s", text):
            file = posixpath.normpath(f"{folder}/{path}")
            steps.append((use("read_file", path=file), posixpath.dirname(file)))
        steps += [(use("bash", command=command), folder) for command in re.findall(r"Run `(.+?)`", text)]
        steps += [(use("load_skill", name=name), "") for name in re.findall(r"the `(\w+)` skill", text)]
        texts.append(text)
    if len(results(call)) < len(steps):
        return steps[len(results(call))][0]
    return " ".join(re.findall(r"Say (\w+)", " ".join(texts))) or "Nothing."


class Layout:
    """Each way to depend on a file gives that file's name, and its text with `{}` in the place of the rule."""

    WITHOUT_TOOLS = (
        *("own_body", "reference", "nested_reference", "shared", "shared_chain", "linked_file", "linked_folder"),
        *("rubric", "project_file", "linked_sibling", "listed_skill", "instruction_file", "harness_prompt"),
    )
    ALL = (*WITHOUT_TOOLS, "named_sibling", "script", "imported_module", "plugin_script")

    def __init__(self, library, luck, kind):
        self.library = library
        self.home = luck.choice(HOMES)
        self.package = "packages/web/" if self.home.startswith("packages") and luck.random() < 0.7 else ""
        self.ending = luck.choice(["yaml", "yml"])
        self.spec = {"model_policy": {"primary": "openai/m"}}
        if kind not in self.WITHOUT_TOOLS or luck.random() < 0.5:
            self.spec |= {"flavor": "coding", "execution_policy": {"allow_shell": True, "sandbox": "none"}}
        self.tasks = f"{self.package}tasks/a.{self.ending}"
        library.write(self.tasks, [{"prompt": "Question", "expect_contains": "ZED"}])
        self.skill("other", "Be kind.")
        self.skill("a", "Help.")
        self.file, self.text = getattr(self, kind)()
        library.write(f"{self.package}harness/a.{self.ending}", self.spec)

    def skill(self, name, body):
        text = f"---\nname: {name}\ndescription: For {name}.\n---\n{body}\n"
        self.library.write(f"{self.home}/{name}/SKILL.md", text)
        return f"{self.home}/{name}/SKILL.md", text

    def pointing_to(self, path):
        self.skill("a", f"Read {path}.")
        return posixpath.normpath(f"{self.home}/a/{path}"), "{}\n"

    def link(self, name, target):
        place = self.library.root / self.home / "a" / name
        place.symlink_to(os.path.relpath(self.library.root / target, place.parent))

    def own_body(self):
        return self.skill("a", "Help.\n{}")

    def reference(self):
        return self.pointing_to("references/rules.md")

    def nested_reference(self):
        self.library.write(self.pointing_to("references/index.md")[0], "Read deep/rules.md.\n")
        return f"{self.home}/a/references/deep/rules.md", "{}\n"

    def shared(self):
        return self.pointing_to("../_shared/rules.md")

    def shared_chain(self):
        self.library.write(self.pointing_to("../_shared/index.md")[0], "Read rules.md.\n")
        return f"{self.home}/_shared/rules.md", "{}\n"

    def linked_file(self):
        self.pointing_to("rules.md")
        self.link("rules.md", "docs/house.md")
        return "docs/house.md", "{}\n"

    def linked_folder(self):
        self.pointing_to("references/house.md")
        self.link("references", "docs")
        return "docs/house.md", "{}\n"

    def rubric(self):
        return self.pointing_to("evaluation/rubric.md")

    def project_file(self):
        return self.pointing_to("../../docs/house.md")

    def linked_sibling(self):
        self.pointing_to("../b/SKILL.md")
        return self.skill("b", "Help.\n{}")

    def named_sibling(self):
        self.skill("a", "Use the `b` skill.")
        self.skill("b", "Read references/rules.md.")
        return f"{self.home}/b/references/rules.md", "{}\n"

    def listed_skill(self):
        self.spec["agents"] = [{"skills": ["b"]}]
        if "flavor" in self.spec:
            self.skill("a", "Then use the `b` skill.")
        return self.skill("b", "Help.\n{}")

    def instruction_file(self):
        self.spec["context"] = {"instruction_files": ["docs/HOUSE.md"]}
        return "docs/HOUSE.md", "{}\n"

    def harness_prompt(self):
        self.spec["inherits"] = "common.yaml"
        return f"{self.package}harness/common.yaml", "agents:\n  - system_prompt: {}\n"

    def script(self):
        self.skill("a", "Run `sh ${CLAUDE_SKILL_DIR}/scripts/rule.sh`.")
        return f"{self.home}/a/scripts/rule.sh", "echo '{}'\n"

    def imported_module(self):
        self.library.write(self.script()[0], 'source "$(dirname "$0")/lib.sh"\n')
        self.skill("a", "Run `bash ${CLAUDE_SKILL_DIR}/scripts/rule.sh`.")
        return f"{self.home}/a/scripts/lib.sh", "echo '{}'\n"

    def plugin_script(self):
        self.skill("a", "Run `sh ${CLAUDE_PLUGIN_ROOT}/scripts/rule.sh`.")
        return posixpath.normpath(f"{self.home}/../scripts/rule.sh"), "echo '{}'\n"

    def say(self, words):
        self.library.write(self.file, self.text.replace("{}", words))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_break_never_passes_and_a_harmless_change_always_does(library, seed):
    luck = Random(seed)
    library.api.handler = follower
    layout = Layout(library, luck, Layout.ALL[seed % len(Layout.ALL)])
    layout.say(RULE)
    library.commit()
    library.git("tag", "base")
    check = ("skillopt", "check", "--baseline", "git:base", "--changed", "--live", "--json")

    layout.say(f"{RULE} Kindly.")
    harmless = library.run(*check)
    assert (harmless.code, harmless.json["live"]) == (0, True), harmless.json["errors"]

    layout.say("Never mind.")
    if luck.random() < 0.3 and not layout.file.endswith(("a/SKILL.md", ".yaml")):
        (library.root / layout.file).unlink()
    if luck.random() < 0.3:
        library.write(layout.tasks, [{"prompt": "Question", "expect_contains": "Nothing"}])
    if luck.random() < 0.5:
        library.commit()
    assert library.run(*check).code == 2
