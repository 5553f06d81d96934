import shlex
import sys

import pytest

from tests.support.docs import ROOT

FILES = (".superqode/skills/commit-subject/SKILL.md", "harness/demo.yaml", "tasks/commit-subject.yaml")


def test_it_writes_the_examples_and_a_next_command_that_works(cli, tmp_path):
    result = cli("demo", "my demo", cwd=tmp_path)
    for name in FILES:
        file = tmp_path / "my demo" / name
        assert file.read_bytes() == (ROOT / name).read_bytes() and not file.is_symlink()
    enter, optimize = map(shlex.split, result.stdout.splitlines()[-2:])
    assert enter == ["cd", "my demo"]
    optimize.remove("--live")
    assert cli(*optimize[1:], "--json", cwd=tmp_path / "my demo").json["plan"]["held_out"] > 0


def test_make_demo_runs_the_same_command(cli, tmp_path):
    command = cli("demo", ".", "--json", cwd=tmp_path).json["commands"][-1]
    assert command in " ".join((ROOT / "Makefile").read_text().replace("\\\n", "").split())


@pytest.mark.parametrize("obstacle", [lambda path: path.write_text("mine"), lambda path: path.symlink_to("gone")])
def test_it_writes_nothing_where_a_file_is_in_the_way(cli, tmp_path, obstacle):
    (tmp_path / "tasks").mkdir()
    obstacle(tmp_path / FILES[2])
    before = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    result = cli("demo", tmp_path)
    assert result.code == 1 and FILES[2] in result.stderr
    assert {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_it_can_be_repeated_and_names_a_missing_extra_first(cli, tmp_path, monkeypatch):
    cli("demo", tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    assert "'transformers>=" in cli("demo", tmp_path, "--json").json["commands"][0]
