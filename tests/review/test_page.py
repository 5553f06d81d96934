"""The report page in real Chromium."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from superqode_opt.sandbox.viewing import viewers
from tests.review.project import HOSTILE, HOSTILE_AS_SHOWN, MARKUP, SKILL, editor_that_replaces
from tests.review.runs import Runs

pytestmark = pytest.mark.integration
CHROMIUM = shutil.which("chromium")
REASON = "#advice > h2 + p"
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright")
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    with ExitStack() as stack:
        yield Runs(tmp_path_factory.mktemp("runs"), stack)


@pytest.fixture
def visit(browser):
    """Opens a run's page. The test fails on any console message, dialog or request but the page's own."""
    context, trouble = browser.new_context(viewport=DESKTOP), []
    context.set_default_timeout(10_000)

    def open_page(record, file=None):
        url, page = (file or Path(record["output_dir"]) / "report.html").as_uri(), context.new_page()
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happening: trouble.append(str(happening)))
        page.on("request", lambda request: request.url == url or trouble.append(request.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert trouble == []


def ids(page):
    return page.locator(".task .id").all_text_contents()


def counts(page):
    """On each filter's button, by its value."""
    return {
        each.get_attribute("value"): int(each.inner_text().split()[-1])
        for each in page.locator("#changes button").all()
    }


def follow(page, link):
    page.locator(link).first.click()
    page.wait_for_selector("dialog[open]")
    return page.locator("dialog")


def replies(task):
    """Of each side, in the task's first row of columns."""
    return task.locator(".sides").first.locator("pre").all_inner_texts()


def unfolded(page):
    page.click("#details > summary")
    return page


def copy_of(record, tmp_path):
    """The run's project, for a test that changes it. Its spec still names the run's model."""
    root = Path(record["metadata"]["root"])
    copy = shutil.copytree(root, tmp_path / "copy")
    return copy, record | {"output_dir": str(copy / Path(record["output_dir"]).relative_to(root))}


def with_page_of(record, cli, root):
    folder = Path(record["output_dir"])
    (folder / "report.json").write_text(json.dumps(record))
    (folder / "report.html").unlink(missing_ok=True)
    assert cli("skills", "review", folder, "--open", cwd=root, env={"BROWSER": "true"}).code == 0
    return record


@pytest.mark.parametrize(
    ("kind", "advice", "effect"),
    [
        ("improved", "adopt", "spends nothing"),
        ("inconclusive", "measure", "calls the model"),
        ("trade", "trade", "spends nothing"),
        ("regressed", "keep", None),
        ("unchanged", "keep", "spends nothing"),
        ("shrink", "adopt", "spends nothing"),
        ("folder", "adopt", "spends nothing"),
    ],
)
def test_the_advice_and_its_command_are_on_the_first_screen(runs, visit, kind, advice, effect):
    record = runs(kind)
    page = visit(record)
    assert advice in page.inner_text("#advice h2")
    assert record["verdict"] not in page.inner_text("main").replace("files are unchanged", "")
    assert page.inner_text(REASON).startswith(record["advice_reason"][:14])
    if effect:
        assert page.text_content("#advised code") == record["advice_command"]
        assert effect in page.inner_text("#advised")
    else:
        assert not page.locator("#advice .command:visible").count()
    for size in (DESKTOP, PHONE):
        page.set_viewport_size(size)
        box = page.locator("#advised code" if effect else REASON).bounding_box()
        assert box["y"] + box["height"] < size["height"]
        page.evaluate("document.querySelectorAll('details').forEach((each) => (each.open = true))")
        page.wait_for_selector(".task .outputs")
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]


def test_a_trade_sets_its_gain_beside_its_loss_and_its_command_takes_it(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("trade"), tmp_path)
    page = visit(record)
    assert "It does better on 8 tasks" in page.inner_text("#cautions")
    assert re.search(r"old version passed (\d+) of \1 and the new one passed 0 of", page.inner_text("#cautions"))
    assert page.inner_text("#advice").count("greeting") == 1
    assert page.locator(".edit .pill").all_inner_texts() == ["does harm"]
    task = follow(page, "#cautions li a")
    assert task.locator("#opened-title").inner_text().startswith("hi")
    task.get_by_text("The re-runs").click()
    assert [title.split()[-1] for title in task.locator(".more h3").all_inner_texts()] == ["passed", "failed"]
    assert cli(*shlex.split(page.text_content("#advised code"))[1:], "--yes", cwd=root).code == 0
    assert (root / record["live_path"]).read_text() == SKILL + "- Say RED.\n- Say GREEN.\n"


def test_a_blocked_gain_beside_the_winner_links_to_its_own_outputs(runs, visit):
    record = runs("winner_and_trade")
    page = visit(record)
    assert page.text_content("#advised code") == record["adopt_command"]
    assert page.text_content("#other code") == record["trade"]["command"]
    assert "GREEN" in page.inner_text("#other .compared") and "GREEN" not in page.inner_text("#change .changed")
    assert "It broke “hi”" in page.text_content(".lineage") and not page.locator(".lineage a").count()
    assert "With the other change: failed" in follow(page, "#other li a").inner_text()


def test_the_command_for_measuring_more_settles_the_run(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("inconclusive"), tmp_path)
    page = visit(record)
    assert cli(*shlex.split(page.text_content("#advised code"))[1:], cwd=root).code == 0
    page.reload()
    assert "adopt" in page.inner_text("#advice h2")


def test_ticks_survive_a_reload_and_give_a_command_that_says_it_spends(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("improved"), tmp_path)
    (red,) = (edit["number"] for edit in record["edits"] if "RED" in edit["text"])
    page = visit(record)
    page.focus(f"#edit-{red} input")
    page.keyboard.press("Space")
    page.reload()
    command = page.text_content("#advised code")
    assert not page.is_checked(f"#edit-{red} input") and command == page.text_content("#adopt code")
    assert "This spends about 14 rollouts" in page.inner_text("#advice")
    adopted = cli(*shlex.split(command)[1:], "--yes", cwd=root)
    assert 7 <= int(re.search(r"passed the subset in (\d+) rollouts", adopted.stdout)[1]) <= 2 * 14
    assert set(re.findall("RED|GREEN|BLUE", (root / record["live_path"]).read_text())) == {"GREEN", "BLUE"}
    assert visit(runs("folder")).locator("input[name=edit]:not(:checked)").count() == 0
    page.check(f"#edit-{red} input")
    assert page.text_content("#advised code") == record["adopt_command"]


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_evidence_links_to_the_outputs_without_and_with_that_edit(runs, visit, size):
    record = runs("improved")
    (red,) = (edit["number"] for edit in record["edits"] if "RED" in edit["text"])
    page = visit(record)
    page.set_viewport_size(size)
    assert page.locator(f"#edit-{red} .trial pre").all_inner_texts() == [
        "GREEN BLUE HELLO note 00",
        "RED GREEN BLUE HELLO note 00",
    ]
    page.fill("#search", "nothing like it")
    for _ in range(2):  # A link works again once it is closed, and whatever the list shows.
        task = follow(page, f"#edit-{red} a:text('note 01')")
        assert replies(task) == ["GREEN BLUE HELLO note 01", "RED GREEN BLUE HELLO note 01"]
        page.keyboard.press("Escape")
        page.wait_for_function("() => !location.hash")


def test_a_folder_shows_each_file_marks_code_and_tells_weak_edits_apart(runs, visit):
    page = visit(runs("folder"))
    paths = page.locator("#change .file > :first-child").all_inner_texts()
    assert [path.split("notes/")[1] for path in paths] == ["SKILL.md", "references/colours.md", "scripts/tidy.py"]
    assert page.locator(".code .file .pill").all_inner_texts() == ["new", "code: read it before you adopt"]
    assert page.locator(".edit .pill").all_inner_texts() == ["no effect shown", "proved", "no effect shown"]
    assert page.inner_text("#edit-1 .caution") == "It repeats line 9."
    names = page.locator("#edit-2 a").all_inner_texts()
    assert sorted(name.rpartition("Write up ")[2] for name in names) == ["meeting 0.", "meeting 1.", "meeting 2."]
    talk = follow(page, "#edit-2 a:text('meeting 2')")
    assert talk.locator(".quote h3").all_inner_texts() == ["User", "Reply 1", "User", "Reply 2"] * 2
    assert "Check 2: contains" in talk.inner_text()


def test_a_shrink_shows_its_saving_its_loss_and_what_no_task_vouches_for(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("shrink"), tmp_path)
    page = unfolded(visit(record))
    assert "Never delete an apple" in page.inner_text("#cautions")
    assert f"saves about {record['tokens_before'] - record['tokens_after']} tokens" in page.inner_text(REASON)
    assert f"at most {100 * record['loss']['at_most']:.1f}" in page.inner_text(REASON)
    assert page.locator(".edit .pill").all_inner_texts() == ["changes untested text", "redundant"]
    assert page.locator(".passage:visible").count() < 8 < page.locator(".passage").count()
    assert all(replies(follow(page, ".needed a")))
    page.keyboard.press("Escape")
    page.uncheck("#edit-1 input")
    words = shlex.split(page.text_content("#advised code"))[1:]
    adopted = cli(*words, "--yes", cwd=root, env={"OPENAI_BASE_URL": record["url"]})
    assert (root / record["live_path"]).read_text().endswith("asking.\n- Say APPLE.\n- Say PEAR.\n"), adopted.stderr


def test_each_model_has_its_line_and_a_break_names_its_model(runs, visit):
    page = unfolded(visit(runs("models")))
    assert "On openai/old, held-in tasks went from 25% to 100%." in page.inner_text("#cautions")
    assert "On openai/new, held-in tasks went from 25% to 75%." in page.inner_text("#cautions")
    assert "On openai/new: Write the t0 note." in page.inner_text("#cautions li")
    assert re.match(r"#1 blocked · 88%.*\s+it broke", page.inner_text("#candidate-1"))
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_collisions_lead_to_descriptions_that_are_tuned_together(runs, visit):
    record = runs("descriptions")
    matrix = visit(record, Path(record["metadata"]["root"], record["triggers"]["page"]))
    assert matrix.text_content(".advice code") == record["triggers"]["next_command"]
    assert matrix.inner_text("details summary") == "beta was wanted and alpha loaded, 4 times"
    matrix.set_viewport_size(PHONE)
    assert matrix.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page = visit(record)
    assert page.locator("#change .file").all_inner_texts() == [
        f".agents/skills/{name}/SKILL.md" for name in ("alpha", "beta")
    ]
    assert page.inner_text("#edit-2 a").startswith("bees")


def test_the_counts_add_up_on_a_noisy_run(runs, visit):
    record = runs("noisy")
    page = unfolded(visit(record))
    assert "put down to chance" in page.inner_text("#result")
    assert record["held_in"]["flaky"] or record["held_out"]["flaky"]
    for split in ("held-out", "held-in"):
        rows = [row for row in record["tasks"] if row["split"] == split]
        up = sum(
            row["after"]["pass_rate"] > row["before"]["pass_rate"] or row["change"] == "more_checks" for row in rows
        )
        worse = {row["id"] for row in rows if row["after"]["pass_rate"] < row["before"]["pass_rate"]}
        down = len(worse)
        page.select_option("#split", split)
        page.locator("button[value=worse]").dispatch_event("click")
        assert set(ids(page)) == worse
        assert counts(page).items() >= {"": 40, "better": up, "worse": down}.items()
    assert "the change still fails" in page.inner_text("#result")


def test_the_plot_labels_each_mark_and_keeps_estimates_apart(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("noisy"), tmp_path)
    scored = [entry for entry in record["candidates"] if entry["score"] is not None]
    leader = next(entry for entry in scored if entry["estimated"])
    leader["score"], record["best_score"] = 0.99, 0.62
    next(entry for entry in scored if entry["fate"] == "staged")["score"] = 0.62
    page = unfolded(visit(with_page_of(record, cli, root)))
    labels = {
        mark.locator("b").inner_text(): mark.locator("text").text_content() for mark in page.locator(".mark").all()
    }
    assert labels == {f"#{each['id']}": "~" * each["estimated"] + f"{each['score']:.0%}" for each in scored}
    assert page.locator(".mark.estimate").count() == sum(entry["estimated"] for entry in scored)
    assert page.text_content(".mark.staged text") == "62%"
    page.click(f".mark[href='#candidate-{leader['id']}']")
    assert page.is_visible(f"#candidate-{leader['id']}") and "about 99%" in page.inner_text(
        f"#candidate-{leader['id']}"
    )


def test_search_takes_words_in_any_order_and_says_what_the_filters_hide(runs, visit):
    page = visit(runs("trade"))
    page.fill("#search", "03  NOTE")
    assert ids(page) == ["red-3"] and counts(page) == {"": 1, "better": 1, "worse": 0, "broken": 0}
    page.fill("#search", '"03 note"')
    assert page.inner_text("#count") == "No task matches."
    page.fill("#search", "")
    page.click("button[value=worse]")
    page.fill("#search", '"note 03"')
    assert (ids(page), page.inner_text("#count")) == ([], "The filters hide 1 that the search found.")
    page.click("#unfilter")
    page.focus(".task summary")
    page.keyboard.press("Enter")
    assert page.inner_text(".task .sides pre") == "HELLO note 03"


def test_a_record_of_the_first_release_still_leads_to_a_decision(visit, cli, tmp_path):
    root = shutil.copytree(Path(__file__).parents[1] / "compatibility/0.1.0", tmp_path / "old")
    stored = next(root.glob(".superqode/*/*/report.json"))
    record = json.loads(stored.read_text()) | {"output_dir": str(stored.parent)}
    page = visit(with_page_of(record, cli, root))
    assert (
        page.text_content("#advised code") == record["adopt_command"] and page.inner_text(REASON) == record["summary"]
    )
    assert "proved" not in page.locator(".edit .pill").all_inner_texts()
    assert all(replies(follow(page, ".edit a")))


def test_markup_stays_text_and_fits_a_phone_in_both_schemes(project, visit):
    project.write_tasks("RED", suffix=HOSTILE)
    page = visit(project.optimize())
    page.click(".task summary")
    assert MARKUP in page.text_content(".task .id") and MARKUP[:40] in page.text_content(".evidence a")
    for selector in (".outputs > .quote pre", ".outputs .sides pre", "ins", ".delta .ins", ".trial pre"):
        assert HOSTILE_AS_SHOWN in page.text_content(selector), selector
    assert MARKUP[:40] in follow(page, ".evidence a").locator("#opened-title").inner_text()
    assert page.locator("img").count() == 0
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_2000_tasks_are_drawn_on_demand(runs, visit, cli, tmp_path):
    root, record = copy_of(runs("improved"), tmp_path)
    record["tasks"] = [record["tasks"][0] | {"id": f"task-{number}", "prompt": "word " * 400} for number in range(2000)]
    page = visit(with_page_of(record, cli, root))
    assert page.inner_text("#count") == "10 of 2,000."
    assert page.locator("*").count() < 1000
    page.click("#more")
    assert len(ids(page)) == 110
    page.fill("#search", "task-1999")
    assert ids(page) == ["task-1999"]


def test_an_agents_page_is_shown_and_can_run_no_script_and_make_no_request(runs, browser):
    record = runs("site")
    folder = Path(record["output_dir"])
    page, answered = browser.new_page(), []
    page.on("response", lambda response: answered.append(response.url))
    page.goto((folder / "report.html").as_uri())
    page.click(".task summary")
    before, after = (page.frame_locator(f"iframe >> nth={at}") for at in range(2))
    assert after.locator("h1").inner_text() == "Fresh bread" and not before.locator("h1").count()
    assert after.locator("h1").evaluate("(heading) => getComputedStyle(heading).color") == "rgb(160, 80, 0)"
    after.get_by_text("Map").click()
    assert after.locator("#note").inner_text() == "Open daily. Map"
    assert not after.locator("link, iframe, [href]").count()
    assert page.locator(".compared ins mark").all_inner_texts() == ["h1>Fresh bread</h1"]
    assert page.locator("img[alt='dot.png'], img[alt='logo.svg']").evaluate_all(
        "(all) => all.map((each) => each.naturalWidth)"
    ) == [1, 1, 40, 40]
    assert page.locator("img[alt^='index.html']").count() == 2 * ("Chromium" in viewers())
    assert "write_file" in page.inner_text(".outputs")
    assert "Before: failed. The judge: The file lacks it." in page.inner_text(".outputs")
    assert "After: passed. The judge: The file has it." in page.inner_text(".outputs")

    with page.expect_popup() as opened:
        page.get_by_text("Open menu.html.txt").first.click()
    assert opened.value.inner_text("body").rstrip().endswith("<script>alert(1)</script>")
    assert answered == [(folder / "report.html").as_uri()]
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.context.close()


REMARK = 'It\'s "plain"; $(touch pwned) `x`'


def commands_on(page):
    """With everything unfolded, and a remark typed into each box of the first task."""
    page.click(".task summary")
    page.wait_for_selector(".task .outputs")
    page.evaluate("document.querySelectorAll('details:not(.task)').forEach((each) => (each.open = true))")
    for box in page.locator(".task textarea").all():
        box.fill(REMARK)
    commands = page.locator(".command code:visible").all_inner_texts()
    if page.locator("input[name=edit]").count():
        page.locator("input[name=edit]").first.uncheck()
        commands.append(page.inner_text("#adopt code"))
    with page.expect_download() as saved:
        page.click("#save")
    return list(dict.fromkeys(commands)), saved.value.path()


def run_each(page, root, cli, tmp_path):
    """Each in its own copy of the project, split into words by a real shell. Gives the commands' names."""
    commands, feedback = commands_on(page)
    for number, command in enumerate(commands):
        copy = shutil.copytree(root, tmp_path / f"copy-{number}")
        shutil.copy(feedback, copy / "feedback.json")
        split = subprocess.run(["sh", "-c", f"printf '%s\\0' {command}"], cwd=copy, capture_output=True, text=True)
        words = split.stdout.split("\0")[1:-1]
        asks = ["--yes"] if words[1] in ("adopt", "comment") else []
        result = cli(*words, *asks, cwd=copy, env={"EDITOR": editor_that_replaces("---\n\n", "---\n\nBe calm.\n")})
        wants_samples = words[1] == "overrule" and "The ruling is stored" in result.stderr
        assert result.code == 0 or wants_samples, f"{command}\n{result.stdout}\n{result.stderr}"
        assert not (copy / "pwned").exists()
        if words[1] == "comment":
            assert "$(touch pwned)" in result.stdout
    return {" ".join(command.split()[1:3]) for command in commands}


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("improved", {"skills adopt", "skills revise"}),
        ("inconclusive", {"skillopt stage"}),
        ("winner_and_trade", {"skills adopt"}),
        ("regressed", {"skills revise"}),
        ("unchanged", {"skills review", "skills shrink"}),
        ("cut", {"tasks draft"}),
        ("sheet", {"skills overrule"}),
    ],
)
def test_every_command_that_a_page_gives_runs(runs, visit, cli, tmp_path, kind, expected):
    record = runs(kind)
    assert run_each(visit(record), record["metadata"]["root"], cli, tmp_path) >= {"skills comment", *expected}


@pytest.mark.parametrize("command", ["eval", "check"])
def test_eval_and_check_write_the_same_page(project, visit, cli, tmp_path, command):
    if command == "eval":
        project.evaluate("--live", "--page", "out/page.html")
    else:
        project.gate("- Say GREEN.\n", "--page", "out/page.html")
    page = visit(None, project.root / "out/page.html")
    if command == "check":
        assert replies(follow(page, "#advice li a")) == ["HELLO hi", "GREEN  hi"]
        page.keyboard.press("Escape")
    assert counts(page)[""] == 13
    assert run_each(page, project.root, cli, tmp_path) == {"skills comment"}
    assert 'failed. expected to contain "' in page.inner_text(".outputs")


def test_long_replies_that_differ_late_are_told_apart(project, visit):
    answer = project.api.handler
    project.api.handler = lambda call: "Dear all, " * 900 + answer(call) + " and so on" * 300
    project.write_tasks("RED")
    page = visit(project.optimize())
    without, with_it = page.locator(".trial pre").all_inner_texts()
    assert "RED" in with_it and "RED" not in without
    assert follow(page, ".evidence a").locator("ins mark").inner_text().strip() == "RED"
