"""The review shows the work: steps, files, and each check with its reason."""

import shutil
from pathlib import Path

import pytest

from superqode_opt.skill.private import holds_evals, is_saved_result
from tests.review.studio import Sheets, Sites, workbook
from tests.support.fake_api import FakeApi


@pytest.fixture
def api():
    with FakeApi() as server:
        yield server


def test_a_spreadsheet_skill_goes_from_init_to_an_adopted_edit(api, cli, tmp_path):
    studio = Sheets(tmp_path, api, cli)
    record = studio.optimize()
    assert record["advice"] == "adopt"

    shown = studio("skills", "review", "latest", "--task", record["tasks"][0]["id"]).stdout
    assert f"Check 1: {studio.STATEMENT}\nBefore: failed. The judge: The file lacks it.\nAfter: passed." in shown
    differences = shown.partition("Where the two differ:")[2].partition("Checks")[0].splitlines()
    assert [line[0] for line in differences if "Total" in line] == ["-", "+"]
    assert any(line.startswith("+") and "=SUM(B1:B2)" in line for line in differences)
    assert "After: 2 tool calls" in shown and "skills overrule" in shown and "skills comment" in shown
    beside = Path(record["output_dir"], "report.files")
    sheets = {path.read_bytes() for path in beside.glob("*-expenses.xlsx")}
    assert sheets == {workbook("<v>1500</v>"), workbook("<f>SUM(B1:B2)</f><v>1500</v>")}

    assert studio("skills", "adopt", "latest", "--yes").code == 0
    assert studio.skill.read_text().rstrip().endswith(studio.RULE)

    shutil.rmtree(tmp_path / ".superqode/cache-v1")
    shown = studio("skills", "review", "latest", "--task", record["tasks"][0]["id"]).stdout
    assert "no longer kept" in shown and "After: passed. The judge: The file has it." in shown


def test_a_page_and_the_files_beside_it_are_results_that_no_workspace_gets(api, cli, tmp_path):
    studio = Sites(tmp_path, api, cli)
    evaluate = ("harness", "eval", "--skill", "site", *studio.flags, "--page")
    assert studio(*evaluate, "seen.html").code == 0
    assert is_saved_result(str(tmp_path / "seen.html"), (tmp_path / "seen.html").stat())
    assert holds_evals(tmp_path / "seen.files")
    assert [path.suffixes for path in (tmp_path / "seen.files").glob("[0-9a-f]*")] == [[".html", ".txt"]]

    (tmp_path / "mine.html").write_text("<p>Mine</p>")
    assert "would be replaced" in studio(*evaluate, "mine.html").stderr
