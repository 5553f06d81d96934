"""The steps of action.yml, on a real repository, with a model and GitHub's comments on loopback."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.review.project import SKILL, Project, follow_rules, results_in
from tests.support.docs import ROOT
from tests.support.fake_api import FakeApi, failure
from tests.support.github import ACTION, TOKEN, Comments, run_action

pytestmark = pytest.mark.skipif(sys.platform != "linux" or not shutil.which("git"), reason="needs Linux and git")
EXAMPLE = re.search(r"```yaml\n(name: .*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]
ACTIONLINT = shutil.which("actionlint") or shutil.which("actionlint", path=ROOT / ".venv/tools/bin")
BREAKING = SKILL + "- Say GREEN.\n"
HARMLESS = SKILL + "- Say RED.\n"


class PullRequest:
    def __init__(self, project, comments, temp):
        self.project = project
        self.comments = comments
        self.temp = temp
        (project.root / "harness").mkdir()
        spec = "model_policy: {primary: openai/m, config: {price: {input: 1, output: 4}}}"
        (project.root / "harness/notes.yaml").write_text(spec)
        (project.root / "tasks").mkdir()
        (project.root / "tasks/notes.yaml").write_text("- {id: greeting, prompt: hi, expect_contains: HELLO}")
        self.git("init")
        self.push(SKILL)
        self.git("update-ref", "refs/remotes/origin/main", "HEAD")
        self.base = self.git("rev-parse", "HEAD")
        # As in a job that has used the action before. test_installs.py has the first use.
        installed = temp / "superqode-opt/venv/bin/superqode-opt"
        installed.parent.mkdir(parents=True)
        installed.symlink_to(Path(sys.executable).with_name("superqode-opt"))

    def git(self, *words):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *words]
        return subprocess.check_output(command, cwd=self.project.root, text=True, stderr=subprocess.STDOUT).strip()

    def push(self, skill):
        self.project.skill.write_text(skill)
        self.git("add", ".")
        self.git("commit", "--allow-empty", "-m", "Change")

    def run(self, inputs=None, *, origin="acme/skills", event=None, **env):
        head = {"sha": self.git("rev-parse", "HEAD"), "repo": {"full_name": origin}}
        usual = {
            "GITHUB_EVENT_NAME": "pull_request",
            "GITHUB_BASE_REF": "main",
            "GITHUB_REPOSITORY": "acme/skills",
            "GITHUB_ACTOR": "someone",
            "GITHUB_WORKFLOW": "Skill gate",
            "GITHUB_JOB": "gate",
            "GITHUB_API_URL": self.comments.url,
            "RUNNER_ENVIRONMENT": "self-hosted",
            "OPENAI_BASE_URL": self.project.api.url,
            "OPENAI_API_KEY": "dummy-key",
        }
        event = event or {"pull_request": {"number": 7, "head": head}}
        return run_action(self.project.root, self.temp, inputs or {}, event, usual | env)


@pytest.fixture
def pull(tmp_path, cli):
    def model(call):
        return follow_rules(call) if "dummy-key" in str(call.headers) else failure(401)

    with FakeApi(model) as api, Comments() as comments:
        yield PullRequest(Project(tmp_path / "project", api, cli), comments, tmp_path / "runner")


def test_a_break_fails_and_its_one_comment_is_rewritten_by_the_next_push(pull):
    for _ in range(100):
        pull.comments.add("Looks fine.", {"login": "someone", "type": "User"})
    pull.push(BREAKING)
    job = pull.run()
    assert (job.code, job.outputs["exit-code"]) == (2, "2"), job.log
    assert "greeting" in job.summary and job.summary.rstrip() in pull.comments.all[100]["body"]
    assert [cases["greeting"] for cases in results_in(job.outputs["junit"]).values()] == ["failure"]
    assert "actions/cache/save@v5" in job.steps and "at most $10" in job.log

    forged = pull.comments.all[0]["body"] = pull.comments.all[100]["body"]
    pull.push(HARMLESS)
    job = pull.run()
    assert job.code == 0, job.log
    assert len(pull.comments.all) == 101 and pull.comments.all[0]["body"] == forged
    assert job.summary.rstrip() in pull.comments.all[100]["body"]
    assert pull.git("rev-parse", "HEAD") in pull.comments.all[100]["body"]
    assert pull.git("status", "--porcelain") == ""


def test_the_cached_folder_spares_a_second_run_its_rollouts(pull):
    pull.push(HARMLESS)
    assert pull.run().code == 0
    paid = len(pull.project.api.calls)
    (cached,) = {step["with"]["path"] for step in ACTION["runs"]["steps"] if "cache/" in step.get("uses", "")}
    folder = pull.project.root / cached.removeprefix("${{ inputs.working-directory }}/")
    folder.rename(pull.temp / "saved")
    pull.git("clean", "-fdx")
    shutil.copytree(pull.temp / "saved", folder)
    assert pull.run().code == 0
    (probe,) = pull.project.api.calls[paid:]  # It asks whether the provider has changed the model.
    assert paid > 0 and probe.prompt.startswith("Reply with the word OK")


def test_a_request_that_changes_no_skill_passes_with_no_key_setup_or_comment(pull):
    pull.push(SKILL)
    job = pull.run({"agent": "pi"}, GITHUB_ACTOR="dependabot[bot]", OPENAI_API_KEY="")
    assert job.code == 0, job.log
    assert not [step for step in job.steps if "sandbox" in step or "cache" in step or "node" in step]
    assert pull.comments.all == pull.project.api.calls == []


@pytest.mark.parametrize(
    ("origin", "actor", "note"),
    [("stranger/skills", "stranger", "from a fork"), ("acme/skills", "dependabot[bot]", "Dependabot gets none")],
)
def test_a_changed_skill_never_passes_for_want_of_a_key(pull, origin, actor, note):
    pull.push(BREAKING)
    pull.comments.writable = False
    job = pull.run(origin=origin, GITHUB_ACTOR=actor, OPENAI_API_KEY="")
    assert job.code == 1 and note in job.summary and "answered 401" in job.summary
    assert "::warning title=superqode-opt::No comment was posted" in job.log and "Traceback" not in job.log


def test_a_merge_queue_is_gated_against_its_base(pull):
    pull.push(BREAKING)
    job = pull.run(event={"merge_group": {"base_sha": pull.base}}, GITHUB_EVENT_NAME="merge_group", GITHUB_BASE_REF="")
    assert (job.code, pull.comments.all) == (2, [])


@pytest.mark.parametrize(
    ("inputs", "env", "message"),
    [
        ({}, {"GITHUB_EVENT_NAME": "pull_request_target"}, "does not run on pull_request_target"),
        ({}, {"GITHUB_BASE_REF": "unfetched"}, "fetch-depth: 0"),
        ({"max-cost": "ten"}, {}, "--max-cost"),
        ({"max-rollouts": "0"}, {}, "--max-rollouts"),
        ({"args": "--strict '"}, {}, "not quoted as in a shell"),
        ({"args": "--strikt"}, {}, "No such option"),
        ({"agent": "clod"}, {}, "There is no agent clod"),
    ],
)
def test_a_wrong_workflow_fails_with_its_cause_and_spends_nothing(pull, inputs, env, message):
    pull.push(BREAKING)
    job = pull.run(inputs, **env)
    assert job.code == 1 and message in job.log and "Traceback" not in job.log
    assert pull.project.api.calls == []


def test_a_hosted_runner_gets_the_sandbox_and_the_agent_and_no_installer_gets_a_secret(pull):
    """Stand-ins note what would be installed. Their bubblewrap cannot start, as on Ubuntu 24.04."""
    programs = pull.temp / "bin"
    programs.mkdir()
    for name in ("bash", "git"):
        (programs / name).symlink_to(shutil.which(name))
    noting = f'echo "${{0##*/}} $*" >> {pull.temp}/calls; export -p >> {pull.temp}/variables'
    for name, script in {"sudo": noting, "npm": noting, "bwrap": "exit 1"}.items():
        (programs / name).write_text(f"#!/bin/sh\n{script}\n")
        (programs / name).chmod(0o755)
    pull.push(HARMLESS)
    job = pull.run({"agent": "Claude"}, RUNNER_ENVIRONMENT="github-hosted", PATH=str(programs))
    assert job.code == 0, job.log
    _, packages, profile, agent = (pull.temp / "calls").read_text().splitlines()
    assert packages.startswith("sudo apt-get install") and packages.endswith(" socat ripgrep")
    assert profile.startswith("sudo apparmor_parser") and "userns," in Path(profile.split()[-1]).read_text()
    assert agent.split()[-1].startswith("@anthropic-ai/claude-code@")
    assert not re.search(f"dummy-key|{TOKEN}", (pull.temp / "variables").read_text())


def test_the_agents_have_the_versions_that_the_integration_tests_use():
    offered = re.findall(r'\("(\S+)", "([\d.]+)"\)', (ROOT / "action/steps.py").read_text())
    tested = re.search(r'packages="(.*)"', (ROOT / "scripts/install-integration.sh").read_text())[1]
    assert ["@".join(each) for each in offered] == tested.split()


def test_the_examples_cap_suits_the_examples_agent(pull):
    inputs = yaml.safe_load(EXAMPLE)["jobs"]["gate"]["steps"][-1]["with"]
    caps = [f"--{name}={value}" for name, value in inputs.items() if name.startswith("max-")]
    (pull.project.root / "harness/notes.yaml").write_text(f"runtime: {{backend: {inputs['agent']}}}")
    tasks = "".join(f"- {{prompt: note {number}, expect_contains: note}}\n" for number in range(7))
    (pull.project.root / "tasks/notes.yaml").write_text(tasks)
    pull.push(SKILL)
    pull.push(HARMLESS)
    planned = pull.project("skillopt", "check", "--baseline=git:HEAD^", "--changed", "--json", *caps)
    assert caps and planned.code == 0 and planned.json["plan"], planned.stderr


def test_the_example_always_reports_so_that_it_can_be_a_required_check():
    workflow = yaml.load(EXAMPLE, yaml.BaseLoader)
    assert workflow["on"] == ["pull_request", "merge_group"]
    assert "if" not in workflow["jobs"]["gate"]


@pytest.mark.integration
@pytest.mark.skipif(not ACTIONLINT, reason="needs actionlint, on PATH or in .venv/tools/bin")
def test_actionlint_accepts_the_example_and_the_steps(tmp_path):
    def lint(text):
        (tmp_path / ".github/workflows/gate.yml").write_text(text)
        return subprocess.run([ACTIONLINT], cwd=tmp_path, capture_output=True, text=True).stdout

    (tmp_path / ".git").mkdir()
    (tmp_path / ".github/workflows").mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path)
    assert lint(EXAMPLE) == ""
    with_our_inputs = re.sub(r"\S+/superqode-opt@\S+", "./", EXAMPLE)
    assert lint(with_our_inputs) == ""
    assert "max-cots" in lint(with_our_inputs.replace("max-cost", "max-cots"))

    # actionlint reads no action's steps, so they are given to it as those of a workflow.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = yaml.safe_dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})
    assert lint(steps) == ""
    assert "agnet" in lint(steps.replace("inputs.agent", "inputs.agnet"))
