"""A short run of the demo project on the real SmolLM2-360M-Instruct."""

import shutil
from pathlib import Path

import pytest
import yaml

PROJECT = Path(__file__).parents[2]


def test_hints_and_references_teach_a_real_model_a_format(cli, tmp_path):
    pytest.importorskip("transformers", reason="needs the embedded extra")
    shutil.copytree(PROJECT / ".superqode/skills", tmp_path / ".superqode/skills")
    file = yaml.safe_load((PROJECT / "tasks/commit-subject.yaml").read_text())
    file["tasks"] = file["tasks"][:8] + file["tasks"][-6:]
    (tmp_path / "tasks.yaml").write_text(yaml.safe_dump(file))
    flags = ("--harness", PROJECT / "harness/demo.yaml", "--tasks", "tasks.yaml", "--reflection-lm", "none")
    flags += ("--max-metric-calls", "24", "--timeout", "900", "--live", "--json")
    record = cli("skills", "optimize", "commit-subject", *flags, cwd=tmp_path).json
    assert record["held_out"]["best_score"] - record["held_out"]["baseline_score"] >= 0.5
    assert {edit["origin"] for edit in record["edits"]} <= {"hint", "example"}
