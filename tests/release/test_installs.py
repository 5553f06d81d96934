"""A wheel and a git URL, each installed into a new environment and used from another folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT

pytestmark = pytest.mark.integration

# Read before the fixtures clear the environment: pip needs the user's index, proxy and cache.
PIP_SETTINGS = {
    name: value
    for name, value in os.environ.items()
    if name == "HOME" or name.startswith(("PIP_", "XDG_")) or name.lower().endswith("_proxy")
}
OPEN_THE_TUI = """
import asyncio
from superqode_opt.cli.groups import root
from superqode_opt.extras.tui.app import Tui

async def main():
    async with Tui(root).run_test() as pilot:
        await pilot.pause()

asyncio.run(main())
"""


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, "--quiet", env=PIP_SETTINGS)


@pytest.fixture
def repository(tmp_path):
    """The working tree, as a commit of a new repository."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name, follow_symlinks=False)
    for command in (["init"], ["add", "--all"], ["commit", "--message=Snapshot"]):
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *command, cwd=copy)
    return copy


def wheel(repository):
    pip("wheel", "--no-deps", "--wheel-dir", repository / "dist", repository)
    (file,) = (repository / "dist").glob("*.whl")
    return file


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_does_the_main_job_from_another_folder(source, repository, referee, tmp_path):
    venv, world = tmp_path / "venv", referee(held_in=30, held_out=30)
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip("--python", venv / "bin/python", "install", "--no-compile", source(repository))

    (installed,) = venv.glob("lib/*/site-packages/superqode_opt")
    package = repository / "superqode_opt"
    for file in filter(Path.is_file, package.rglob("*")):
        assert (installed / file.relative_to(package)).read_bytes() == file.read_bytes()
    shutil.rmtree(repository)

    def program(*arguments):
        return run(venv / "bin/superqode-opt", *arguments, cwd=world.root)

    inputs = ("--harness", "harness.yaml", "--tasks", "eval-tasks.yaml", "--reflection-lm", "reflector")
    record = json.loads(program("skills", "optimize", "house-style", *inputs, "--live", "--json"))
    assert record["verdict"] == "improved"
    assert "house-style" in Path(record["output_dir"], "report.html").read_text()
    before = world.truth(world.skill_path.read_text()).score
    program("skills", "adopt", "latest", "--yes")
    assert world.truth(world.skill_path.read_text()).score > before

    program("loop", "install-skill")
    assert (world.root / ".agents/skills/superqode-opt/SKILL.md").is_file()
    assert "torch>=" in program("demo", "demo"), "the base install must not hold torch"
    assert (world.root / "demo/harness/demo.yaml").read_bytes() == (ROOT / "harness/demo.yaml").read_bytes()
    run(venv / "bin/python", "-c", OPEN_THE_TUI, cwd=world.root)
