"""A file that git ignores, or that is named like a secret, is the user's own."""

import json
import random
import shutil
import stat
import string
import subprocess
from pathlib import Path

import pytest

from superqode_opt.skill.private import is_named_like_a_secret
from tests.folders.conftest import RIGHT, SKILL, WRONG
from tests.support.tool_model import results, use

TOKEN = "hunter-of-the-north"
MEND = {"file": "references/closing.md", "op": "replace", "anchor": WRONG, "text": RIGHT, "reason": "It is DONE."}
SECRETS = (
    ".env .env.local prod.env .envrc deploy/key.pem tls.KEY id_ed25519 .npmrc token.json gh_token credentials "
    "scripts/client_secret_12.apps.json secrets.prod.yaml secrets/db .aws/config service-account.json api_key.txt"
)
NO_SECRETS = (
    ".env.example config.json id_rsa.pub references/secrets.md references/secrets/rotation.md scripts/token.py "
    "assets/tokens.json assets/design-tokens.json credentials.sample.json environment.yaml scripts/env.sh keys.md"
)


@pytest.mark.parametrize(("names", "expected"), [(SECRETS, True), (NO_SECRETS, False)])
def test_names_like_a_secret(names, expected):
    assert [name for name in names.split() if is_named_like_a_secret(name) != expected] == []


def with_token(project, rules="config.json\n", token=TOKEN):
    project.write("SKILL.md", f"{SKILL}The script reads its token from `config.json`, or from `prod.env`.\n")
    project.write("config.json", json.dumps({"who": token}))
    project.write("prod.env", f"WHO={token}\n")
    (project.root / ".gitignore").write_text(f"prod.env\n{rules}")


def sent(project):
    return json.dumps([call.body for call in project.api.calls])


def evaluate(project, *flags):
    return project.live("harness", "eval", "--skill", "notes", *flags)


def as_an_agent(project, command):
    policy = {"allow_shell": True, "allow_write": True, "sandbox": "none"}
    (project.root / "h.json").write_text(json.dumps({"flavor": "coding", "execution_policy": policy}))

    def answer(call):
        if not call.body.get("tools"):
            return project.answer(call)
        steps = [use("load_skill", name="notes"), use("bash", command=command)]
        done = results(call)
        return steps[len(done)] if len(done) < len(steps) else done[-1]

    project.api.handler = answer


def untracked(project):
    status = ["git", "status", "--porcelain", "--untracked-files=all"]
    lines = subprocess.run(status, cwd=project.root, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line[3:] for line in lines if line.startswith("??")]


@pytest.mark.parametrize("layout", ["committed", "ignored as a whole", "no repository"])
def test_no_model_is_sent_a_private_file_and_the_plan_names_it(project, layout):
    with_token(project, "config.json\n.agents/\n" if layout == "ignored as a whole" else "config.json\n")
    if layout == "no repository":
        project.write(".gitignore", "\ufeffconfig.json\r\n")
    else:
        project.commit()
    project.write("SKILL.md", (project.folder / "SKILL.md").read_text() + "See `link.txt`.\n")
    (project.folder / "link.txt").symlink_to("config.json")
    result = evaluate(project)
    assert result.code == 0 and RIGHT in sent(project) and TOKEN not in sent(project)
    assert "config.json, link.txt, prod.env" in " ".join(result.stderr.split())
    assert f"Warning: {project.folder.relative_to(project.root)}: these stay private" in result.stderr


def test_an_agent_gets_packages_and_a_file_that_its_task_lists(project):
    with_token(project, "config.json\nnode_modules/\nvendor/\nlibs/\n")
    for name in ("node_modules/a/test.pem", "vendor/b.php", "libs/c.py", "libs/c-1.dist-info/RECORD"):
        project.write(name, "code")
    project.commit()
    project.tasks([{"prompt": "Go", "expect_contains": "x", "files": {"given": ".agents/skills/notes/prod.env"}}])
    as_an_agent(project, "find . -type f")
    evaluate(project, "--spec", "h.json")
    listed = results(project.api.calls[-1])[-1]
    assert all(name in listed for name in ("test.pem", "b.php", "c.py", "./given"))
    assert "config.json" not in listed and "prod.env" not in listed


@pytest.mark.parametrize("flavor", ["no_tool", "coding"])
def test_a_task_that_lists_a_folder_of_the_skill_gets_none_of_its_private_files(project, flavor):
    with_token(project)
    project.write("references/config.json", TOKEN)
    project.commit()
    project.tasks([{"prompt": "Go", "expect_contains": "x", "files": {"in": ".agents/skills/notes/references"}}])
    if flavor == "coding":
        as_an_agent(project, "cat in/*")
    evaluate(project, *(["--spec", "h.json"] if flavor == "coding" else []))
    assert RIGHT in sent(project) and TOKEN not in sent(project)
    project.run("skillopt", "export", "notes", "--tasks", "t.json", "--project", "out")
    assert [file.name for file in project.root.glob("out/task-files/*/references/*")] == ["closing.md"]


def test_a_candidate_from_another_checkout_neither_shows_nor_deletes_a_private_file(project):
    with_token(project)
    project.write("references/closing.md", WRONG)
    project.commit()
    project.git("clone", ".", str(other := project.root.with_name(f"{project.root.name}-other")))
    (other / ".agents/skills/notes/references/closing.md").write_text(RIGHT)
    sides = ("--baseline", "notes", "--candidate", other / ".agents/skills/notes")
    assert project.live("skillopt", "stage", *sides, "--output", "out").json["advice"] == "adopt"
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert TOKEN in (project.folder / "config.json").read_text() and (project.folder / "prod.env").exists()
    assert TOKEN not in (project.root / "out/report.md").read_text()

    (project.root / ".superqode/skills/mine").mkdir(parents=True)
    (project.root / ".superqode/skills/mine/SKILL.md").write_text("Mine.")
    assert untracked(project) == [".superqode/skills/mine/SKILL.md"]


def test_a_copy_outside_the_repository_does_not_add_the_private_file(project, tmp_path_factory):
    with_token(project)
    project.commit()
    copy = shutil.copytree(project.folder, tmp_path_factory.mktemp("copy") / "notes")
    assert project.run("skillopt", "check", "--baseline", "notes", "--candidate", copy, "--json").json["diff"] == ""


def test_a_file_that_was_once_committed_and_is_now_ignored_is_in_no_diff(project):
    with_token(project, "")
    project.commit()
    with_token(project)
    project.git("rm", "--cached", ".agents/skills/notes/config.json")
    assert project.check().json["diff"] == ""


def staged_removal(project):
    project.write("references/closing.md", WRONG)
    project.write("notes.txt", "Mine.", 0o600)
    copy = shutil.copytree(project.folder, project.root / "copy", ignore=shutil.ignore_patterns("notes.txt"))
    (copy / "references/closing.md").write_text(RIGHT)
    assert project.live("skillopt", "stage", "--baseline", "notes", "--candidate", "./copy").code == 0


def test_adoption_never_deletes_a_file_that_has_become_private(project):
    staged_removal(project)
    project.write(".gitignore", "notes.txt\n")
    before = project.state()
    result = project.run("skills", "adopt", "latest", "--yes", "--force")
    assert result.code == 1 and "is private" in result.stderr and project.state() == before


def test_rollback_restores_modes(project):
    staged_removal(project)
    (project.folder / "SKILL.md").chmod(0o640)
    before = project.state()
    assert project.run("skills", "adopt", "latest", "--yes").code == 0
    assert not (project.folder / "notes.txt").exists()
    (project.folder / "SKILL.md").unlink()
    assert project.run("skills", "rollback", "notes", "--yes", "--force").code == 0
    assert project.state() == before and stat.S_IMODE((project.folder / "notes.txt").stat().st_mode) == 0o600


def test_a_run_that_advises_keep_is_adopted_only_by_force(project):
    asked = set()

    def lucky_once(call):
        if "Be kind." not in call.system or call.prompt in asked:
            return "OVER"
        asked.add(call.prompt)
        return "DONE"

    project.api.handler = lucky_once
    project.tasks([{"prompt": "Note", "expect_contains": "DONE"}])
    (project.root / "new.md").write_text(f"{SKILL}Be kind.\n")
    run = project.live("skillopt", "stage", "--baseline", "notes", "--candidate", "new.md").json
    assert run["advice"] == "keep" and run["edits"]
    refused = project.run("skills", "adopt", "latest", "--yes")
    assert refused.code == 2 and "--force" in refused.stderr and (project.folder / "SKILL.md").read_text() == SKILL
    assert project.run("skills", "adopt", "latest", "--yes", "--force").code == 0


def test_the_users_own_rules_in_the_state_folder_are_kept(project):
    (project.root / ".superqode").mkdir()
    (project.root / ".superqode/.gitignore").write_text("sessions/")
    staged_removal(project)
    project.commit()
    project.run("skills", "adopt", "latest", "--yes")
    assert untracked(project) == []
    assert (project.root / ".superqode/.gitignore").read_text().startswith("sessions/\n")


def every_command(harness):
    """Each command that reads a skill, a workspace or a log."""
    model = ("--model", "openai/m", "--live")
    live = ("--tasks", "t.json", "--working-dir", "work", *model)
    skill = (*live, "--harness", harness)
    sides = ("--baseline", "notes", "--candidate", "export/candidate")
    return [
        ("init", "notes", "--model", "openai/m"),
        ("skills", "list"),
        ("harness", "eval", "--skill", "notes", "--spec", harness, *live, "--junit", "junit.xml", "--page", "p.html"),
        ("harness", "optimize", "--spec", harness, *live[:-1], "--reflection-lm", "proposer", "--budget", "1"),
        ("tasks", "audit", "--skill", "notes", *skill, "--repeats", "2"),
        ("tasks", "draft", "notes", "--reflection-lm", "openai/writer", "--output", "drafted.yaml", *model),
        ("tasks", "draft", "notes", "--harder", "--tries", "2", "--reflection-lm", "openai/writer", *skill),
        ("tasks", "import", "notes", "log.jsonl", "--reflection-lm", "openai/writer", "--output", "logs.yaml", *model),
        ("skills", "coverage", "notes", *skill),
        ("skills", "triggers", "notes", *model),
        ("skills", "shrink", "notes", *skill, "--reflection-lm", "proposer"),
        ("skillopt", "export", "notes", "--tasks", "t.json", "--harness", harness, "--project", "export"),
        ("skillopt", "check", *sides, *skill, "--summary", "summary.md"),
        ("skillopt", "stage", *sides, *skill),
        ("skills", "optimize", "notes", *skill, "--reflection-lm", "proposer", "--edit", "**", "--output", "out"),
        ("skills", "review", "latest"),
        ("skills", "revise", "latest", "--from", "export/candidate", "--live"),
        ("skills", "adopt", "out", "--yes"),
        ("skillopt", "check", "--changed", "--baseline", "git:HEAD", *live[2:], "--harness", harness),
        ("skills", "rollback", "notes", "--yes"),
        ("skills", "runs"),
        ("skills", "comment", "out", "--all-tasks", "--say", "Be kind.", "--yes"),
    ]


def write_log(path, secret):
    said = ['<skill name="notes"></skill>Take a note', "OVER", f"No, that's wrong. End with DONE. MAIL_PASS='{secret}'"]
    lines = [{"type": "session", "cwd": "/elsewhere"}]
    for number, text in enumerate([*said, "DONE"]):
        message = {"role": "assistant" if number % 2 else "user", "content": [{"type": "text", "text": text}]}
        lines.append({"type": "message", "id": number, "parentId": number - 1, "message": message})
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


@pytest.mark.parametrize(("seed", "runtime"), [(1, "no tools"), (2, "an agent"), (3, "a command")])
def test_a_planted_secret_is_in_no_request_and_in_no_file_that_we_wrote(project, monkeypatch, seed, runtime):
    chance = random.Random(seed)
    places = ("skill", "workspace", "fixture", "log", "environment", "key")
    secrets = {place: "".join(chance.choices(string.ascii_lowercase, k=24)) for place in places}
    by_name = chance.sample(SECRETS.split(), 5)
    with_token(project, "config.json\nlocal/\n", secrets["skill"])
    project.write("references/closing.md", f"{WRONG}\nSee {', '.join(by_name)} and local/notes.txt.\n")
    for name in (*by_name, "local/notes.txt", "config.json"):
        project.write(name, secrets["skill"])
        project.write(f"../../../work/{name}", secrets["workspace"])
    project.write("../../../work/README.md", "A project.")
    project.write("../../../fixture/prod.env", secrets["fixture"])
    project.write("../../../fixture/input.txt", "An input.")
    project.tasks([{"prompt": f"Note {n}", "expect_contains": "DONE", "files": {"in": "fixture"}} for n in range(8)])
    queries = [{"query": "Take a note", "should_trigger": True}, {"query": "Sing", "should_trigger": False}]
    project.write("evals/trigger-evals.json", json.dumps(queries))
    project.write("evals/evals.json", json.dumps([{"prompt": "Note", "expect_contains": "DONE"}]))
    (project.root / "h.json").write_text('{"flavor": "no_tool"}')
    project.api.handler = lambda call: "none" if call.body.get("tools") else project.answer(call)
    everything = "env | grep -i -e key -e token; git log -p; grep -rh --exclude-dir=.git '' ."
    tells_all = f'seen=$({everything}); echo "$seen" | tee seen.txt'
    if runtime == "an agent":
        as_an_agent(project, tells_all)
    elif runtime == "a command":  # It has the user's whole environment.
        spec = {"runtime": {"backend": "command", "config": {"command": ["sh", "-c", tells_all]}}}
        (project.root / "h.json").write_text(json.dumps(spec))
    project.proposals = [MEND]
    project.commit()
    write_log(project.root / "log.jsonl", secrets["log"])
    monkeypatch.setenv("DEPLOY_TOKEN", secrets["environment"])
    monkeypatch.setenv("OPENAI_API_KEY", secrets["key"])
    planted = {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}
    del planted[project.root / "t.json"]  # A comment is written there.

    printed = ""
    for command in every_command("h.json"):
        calls = len(project.api.calls)
        result = project.run(*command)
        printed += result.stdout + result.stderr
        assert result.code == 0 or command[1] in ("draft", "import"), result.stderr  # The writer drafts nothing.
        assert len(project.api.calls) > calls or "--live" not in command or runtime == "a command", command
        if command[1] == "export":
            (project.root / "export/candidate/references/closing.md").write_text(f"Please: {RIGHT}\n")

    everywhere = (*project.root.rglob("*"), *Path.home().rglob("*"))
    written = [path for path in everywhere if path.is_file() and path not in planted]
    assert WRONG in sent(project) and project.root / "out/report.html" in written
    assert any(path.suffix == ".sqlite" for path in written), "the store of rollouts is among them"
    for place, secret in secrets.items():
        assert secret not in sent(project) and secret not in printed, place
        assert [path for path in written if secret.encode() in path.read_bytes()] == [], place
    assert all(path.read_bytes() == data for path, data in planted.items() if ".git" not in path.parts)
    assert not [path for path in untracked(project) if path.startswith((".superqode", "out/"))]
