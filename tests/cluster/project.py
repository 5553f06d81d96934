"""A project whose tasks pass only if each kind of file has reached the workspace, and nothing withheld has."""

import json

from tests.support.tool_model import results, use

LISTING = "find . -type f -o -type l | LC_ALL=C sort; cat notes.txt link.txt; ./tool.sh"
FILES = {
    ".agents/skills/style/SKILL.md": "---\nname: style\ndescription: House style.\n---\nBe brief.\n",
    ".agents/skills/style/reference.md": "reference",
    ".agents/skills/style/evals/evals.json": "SECRET answers",
    ".agents/skills/rival/SKILL.md": "---\nname: rival\ndescription: Another.\n---\nBe long.\n",
    ".agents/skills/rival/script.sh": "true",
    ".env": "KEY=SECRET",
    "notes.txt": "notes\n",
    "tool.sh": "#!/bin/sh\necho tool ran\n",
    "checks/verify.sh": "grep -q input answer.txt\n",
    "fixtures/in/input.txt": "input\n",
    "fixtures/unseen.txt": "input\n",
    "harness.yaml": """
flavor: coding
model_policy: {primary: openai/m}
execution_policy: {allow_write: true, allow_shell: true}
""",
}


def write_project(root, count):
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    (root / "tool.sh").chmod(0o755)
    (root / "link.txt").symlink_to("notes.txt")
    verify = {"command": "sh verify.sh", "files": {"verify.sh": "checks/verify.sh"}}
    tasks = [
        {"id": f"t{n}", "prompt": "skip" if n % 3 == 2 else f"copy {n}", "files": {"data": "fixtures/in"}}
        for n in range(count)
    ]
    tasks[0] |= {"checks": [{"skill_used": False}], "metadata": {"note": "SECRET"}}
    tasks[1] |= {"split": "held-out", "files": {"data/input.txt": "fixtures/unseen.txt"}}
    (root / "tasks.json").write_text(json.dumps({"checks": [verify, {"regex": "tool ran"}], "tasks": tasks}))
    flags = ["--spec", "harness.yaml", "--tasks", "tasks.json", "--skill", "style", "--working-dir", "."]
    return ["harness", "eval", *flags, "--live", "--json"]


def agent(call):
    """Replies with all that it finds in its workspace."""
    if found := results(call):
        return found[0]
    work = "" if call.prompt == "skip" else "cp data/input.txt answer.txt; "
    return use("bash", command=work + LISTING)


def scorecard(report):
    return report["variants"][0]["tasks"]
