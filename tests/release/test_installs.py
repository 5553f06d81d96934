"""Each way to install, into a new environment, and used from another folder."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import ROOT, as_repository
from tests.support.github import run_action

pytestmark = pytest.mark.integration

# Read before the fixtures clear the environment: an installer needs the user's index, proxy and cache.
INSTALLER_SETTINGS = {
    name: value
    for name, value in os.environ.items()
    if name == "HOME" or name.startswith(("PIP_", "UV_", "XDG_")) or name.lower().endswith("_proxy")
}
INSTALLER_SETTINGS["PIP_COMPILE"] = "0"  # Compiling every module of the SDKs takes longer than installing them.
OPEN_THE_TUI = """
import asyncio
from superqode_opt.extras.tui.app import Tui

async def main():
    async with Tui().run_test() as pilot:
        await pilot.pause()

asyncio.run(main())
"""


def run(*command, cwd=None, env=None):
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def with_wheel(repository, home):
    """It is built from the source archive, as for a release."""
    run("uv", "build", "--python", sys.executable, repository, env=INSTALLER_SETTINGS)
    (wheel,) = (repository / "dist").glob("*.whl")
    run("uv", "venv", "--python", sys.executable, home / "venv")
    run("uv", "pip", "install", "--python", home / "venv", wheel, env=INSTALLER_SETTINGS)
    return home / "venv/bin"


def with_uvx(repository, home):
    uvx = ("uvx", "--python", sys.executable, "--from", f"git+{repository.as_uri()}")
    assert "version" in run(*uvx, "superqode-opt", "--version", env=INSTALLER_SETTINGS)
    python = run(*uvx, "python", "-I", "-c", "import sys; print(sys.executable)", env=INSTALLER_SETTINGS)
    return Path(python.strip()).parent


def with_pipx(repository, home):
    places = {name: str(home / name) for name in ("PIPX_HOME", "PIPX_BIN_DIR", "PIPX_MAN_DIR")}
    run("pipx", "install", f"git+{repository.as_uri()}", env=INSTALLER_SETTINGS | places)
    return (home / "PIPX_BIN_DIR/superqode-opt").resolve().parent


def with_the_action(repository, home):
    """It uses pip, on a folder. Here the checkout is the repository too, and a push to it changes no skill."""
    head = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    push = {"ref": "refs/heads/main", "before": head, "repository": {"default_branch": "main"}}
    env = {"GITHUB_ACTION_PATH": repository, "GITHUB_EVENT_NAME": "push", **INSTALLER_SETTINGS}
    job = run_action(repository, home, {}, push, env)
    assert (job.code, job.outputs["exit-code"]) == (0, "0"), job.log
    return home / "superqode-opt/venv/bin"


def installed_by(install, tmp_path_factory):
    """The folder of its programs. It holds each file of the package, and the repository is gone."""
    home = tmp_path_factory.mktemp("install")
    repository = as_repository(home / "repository")
    programs = install(repository, home)
    (installed,) = programs.parent.glob("lib/*/site-packages/superqode_opt")
    package = repository / "superqode_opt"
    for file in filter(Path.is_file, package.rglob("*")):
        assert (installed / file.relative_to(package)).read_bytes() == file.read_bytes()
    shutil.rmtree(repository)
    return programs


@pytest.mark.parametrize("install", [with_pipx, with_uvx, with_the_action])
def test_an_install_is_whole_and_starts(install, tmp_path, tmp_path_factory):
    programs = installed_by(install, tmp_path_factory)
    assert "version" in run(programs / "superqode-opt", "--version", cwd=tmp_path)


def test_the_wheel_does_the_main_job_from_another_folder(referee, tmp_path_factory):
    world = referee(seed=2, held_in=30, held_out=30)
    programs = installed_by(with_wheel, tmp_path_factory)

    def program(*arguments):
        return run(programs / "superqode-opt", *arguments, cwd=world.root)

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
    run(programs / "python", "-c", OPEN_THE_TUI, cwd=world.root)
