"""Completion in a real bash, and the answers that zsh and fish are given."""

import os
import shlex
import subprocess

import pytest

from superqode_opt.runs.run_folder import RUNS


@pytest.fixture
def project(tmp_path):
    for folder, name in {"review": "review", "odd": "re$(date)"}.items():
        (tmp_path / "project/.agents/skills" / folder).mkdir(parents=True)
        (tmp_path / "project/.agents/skills" / folder / "SKILL.md").write_text(f"---\nname: {name}\n---\nBody.\n")
    (tmp_path / "project" / RUNS / "review-1").mkdir(parents=True)
    (tmp_path / "project" / RUNS / "review-1/journal.jsonl").write_text('{"journal_version": 1}\n')
    return tmp_path / "project"


def test_bash(project):
    if subprocess.run(["bash", "-c", "((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 404))"]).returncode:
        pytest.skip("needs bash 4.4")
    expected = {
        "skills opt": "optimize",
        "skills optimize --max-wor": "--max-workers",
        "harness eval --split held": "held-in held-out",
        "skills optimize re": "review",
        "skills adopt ''": "latest review-1",
    }
    script = """
        eval "$(superqode-opt completion bash)"
        read -r _ _ _ _ completer _ < <(complete -p superqode-opt)
        tab() { COMP_WORDS=(superqode-opt "$@") COMP_CWORD=$# COMPREPLY=(); $completer superqode-opt; }
    """
    script += "".join(f'tab {line}; echo "${{COMPREPLY[*]}}"\n' for line in expected)
    assert subprocess.check_output(["bash", "-c", script], cwd=project, text=True).splitlines() == [*expected.values()]


@pytest.mark.parametrize(
    ("shell", "words", "current", "answer"),
    [
        ("zsh", "skills rollback --root project rev", "5", ["plain", "review"]),
        ("fish", "skills optimize --root project --resume rev", "rev", ["plain", "review-1"]),
        ("zsh", "skills optimize ./pro", "3", ["file", "./pro"]),
    ],
)
def test_other_shells(cli, project, shell, words, current, answer):
    assert f"_SUPERQODE_OPT_COMPLETE={shell}_complete" in cli("completion", shell).stdout
    asking = {"_SUPERQODE_OPT_COMPLETE": f"{shell}_complete", "COMP_CWORD": current}
    env = os.environ | asking | {"COMP_WORDS": shlex.join(["superqode-opt", *words.split()])}
    said = subprocess.check_output(["superqode-opt"], cwd=project.parent, env=env, text=True)
    assert said.replace(",", " ").split()[:2] == answer
