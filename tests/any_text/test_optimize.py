import re
from pathlib import Path

import pytest

from tests.any_text.conftest import LAST_LINE
from tests.support.docs import assert_shown, run_page
from tests.support.fake_api import failure
from tests.tui.driver import driving

OF_A_GATE = re.compile(r"\d%|interval|held.(in|out)|fail|fixed|broke|break|passed|passing", re.IGNORECASE)


def test_the_page(bench):
    bench.propose(["Write an imperative commit subject that starts with the ticket."])
    assert_shown("docs/any-text.md", run_page("docs/any-text.md", bench.root))
    assert "ticket" in (bench.root / "best.txt").read_text()
    assert "ticket" in (bench.root / "looped.txt").read_text()
    assert (bench.root / "prompt.txt").read_text() == "Write a commit subject.\n"
    assert all(text in bench.api.calls[0].prompt for text in ("never mentions: ticket", "State every rule"))


@pytest.mark.parametrize(("cap", "sets"), [(2, False), (60, False), (10, True), (17, True), (41, True)])
def test_the_cap_counts_every_run(bench, cap, sets):
    run = bench.optimize("--max-calls", cap, "--json", *(bench.sets() if sets else ())).json
    assert cap - 4 * sets <= len(bench.calls) == run["total_rollouts"] <= cap
    assert run["best_score"] > run["baseline_score"] == -10


def test_the_valset_chooses_unseen(bench):
    bench.evaluate(
        f'echo "on $GEPA_EXAMPLE"; n=$({LAST_LINE})\n'
        'case "$GEPA_EXAMPLE" in *secret*) echo $((n == -8 ? 7 : 1));; *) echo $n;; esac'
    )
    bench.propose([-9, -8, -7])
    run = bench.optimize(*bench.sets(), "--json").json
    assert (run["best_candidate"], run["baseline_score"], run["best_score"]) == ("-8\n", 1, 7)
    assert [(each["name"], each["best"]["score"]) for each in run["scores"]] == [("dataset", -8), ("valset", 7)]
    prompts = "".join(call.prompt for call in bench.api.calls)
    assert 'on "a"' in prompts and "secret" not in prompts


def test_no_view_speaks_of_a_gate(bench):
    bench.propose([-20, 2500.5])
    ended = bench.optimize(*bench.sets())
    commands = ("skills runs", "skills review latest", "skills review latest --task val-1")
    commands += ("harness optimize-inspect latest", "harness optimize-ledger latest")
    views = [ended.stdout + ended.stderr, next(bench.root.rglob("report.md")).read_text()]
    for view in (*views, *(bench.cli(*command.split()).stdout for command in commands)):
        assert "2,500.5" in view and not OF_A_GATE.search(view), view


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo oops >&2; exit 3", "exited with code 3"),
        ("sleep 60", "timed out"),
        ("true", "printed no score"),
        ("echo NaN", "not a finite number"),
        ("head -c 100000000 /dev/zero | tr '\\0' x", "printed no score"),
    ],
)
def test_an_error_never_beats_a_negative_score(bench, script, said):
    bench.evaluate(f'if [ "$GEPA_ITERATION" = 1 ]; then {script}; else {LAST_LINE}; fi')
    run = bench.optimize("--max-calls", 3, "--timeout", 1 if "sleep" in script else 60, "--json").json
    assert (run["best_candidate"], run["best_score"]) == ("-8\n", -8)
    assert run["candidates"][1]["fate"] == "rejected" and said in run["candidates"][1]["reason"]
    assert said in bench.api.calls[1].prompt
    assert sum(file.stat().st_size for file in Path(run["output_dir"]).iterdir()) < 200_000


@pytest.mark.parametrize(("script", "best"), [(LAST_LINE, "-9\n"), ("exit 1", "no number\n")])
def test_a_seed_that_crashes_is_said_everywhere(bench, script, best):
    bench.seed.write_text("no number\n")
    bench.evaluate(script)
    ended = bench.optimize("--max-calls", 2, "--output", "best.txt")
    reports = [file.read_text() for file in bench.root.rglob("report.*")]
    for view in (ended.stdout, ended.stderr, bench.cli("skills", "review", "latest").stdout, *reports):
        assert "THE EVALUATOR FAILED ON THE SEED" in view
    assert (bench.root / "best.txt").read_text() == best


def test_an_example_that_always_crashes_does_not_hide_gains(bench):
    bench.evaluate(f'[ "$GEPA_EXAMPLE" != \'"a"\' ] && {LAST_LINE}')
    run = bench.optimize(*bench.sets()[:2], "--json").json
    assert run["scores"][0]["higher"] == 2 and run["scores"][0]["best"]["errors"] == 1


def test_texts_of_a_megabyte(bench):
    old, new = ("".join(f"{word} line {n}\n" for n in range(70_000)) for word in ("old", "new"))
    bench.seed.write_text(f"{old}1\n")
    bench.propose([f"{new}2"])
    ended = bench.optimize("--max-calls", 2, "--output", "best.txt")
    assert (bench.root / "best.txt").read_text() == f"{new}2\n" and len(ended.stdout) < 20_000


def test_with_no_seed_it_drafts_one(bench):
    run = bench.optimize("--objective", "Go high", "--max-calls", 1, "--output", "out/best.py", "--json", seed=()).json
    assert (bench.root / "out/best.py").read_text() == "-9\n" and bench.calls == ["1 "]
    assert "draft scored -9" in run["summary"] and not run["notes"]
    bench.evaluate("exit 1")
    ended = bench.optimize("--objective", "Go high", "--max-calls", 1, "--output", "out/best.py", seed=())
    assert ended.code == 1 and "No text got a score" in ended.stdout
    assert (bench.root / "out/best.py").read_text() == "-9\n"


def test_output_loses_no_text(bench):
    for _ in range(2):
        assert bench.optimize("--max-calls", 2, "--output", "best.txt").code == 0
    assert (bench.root / "best.txt").read_text() == "-8\n"
    assert [file.read_text() for file in bench.root.rglob("replaced/*")] == ["-9\n"]
    bench.optimize("--max-calls", 2, "--output", "seed.txt", "--force")
    assert bench.seed.read_text() == "-7\n"
    bench.cli("skills", "rollback", "seed.txt", "--yes")
    assert bench.seed.read_text() == "-10\n"


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ("--max-calls 1", "The least is 2."),
        ("--max-calls 9 --dataset train.json --valset val.jsonl", "The least is 10."),
        ("--output ./seed.txt", "is the seed"),
        ("--output train.json --dataset train.json --force", "is the --dataset"),
        ("--output seed.txt/best", "cannot be written"),
        ("--valset val.jsonl", "--dataset"),
        ("--reflection-lm none", "Name a model"),
        ("--evaluator ./absent", "no program"),
    ],
)
def test_bad_input_spends_nothing(bench, args, said):
    bench.sets()
    ended = bench.optimize(*args.split())
    assert ended.code == 1 and said in ended.stderr
    assert not (bench.calls or bench.api.calls or (bench.root / ".superqode").exists())


def test_a_resume_repeats_no_run_not_even_a_crash(bench):
    bench.seed.write_text("no number\n")
    bench.api.handler = lambda call: failure(401)
    stopped = bench.optimize("--max-calls", 3, "--output", "best.txt")
    assert stopped.code == 1
    bench.propose([1, 2])
    command = stopped.stderr.splitlines()[-1].split()[1:]
    for _ in range(2):
        assert bench.cli(*command).code == 0
    assert bench.calls == ["0 ", "1 ", "2 "] and (bench.root / "best.txt").read_text() == "2\n"


def test_a_killed_run_goes_on(bench, spawn):
    bench.evaluate(f'if [ "$GEPA_ITERATION" = 2 ] && [ -e pid ]; then kill -9 $(cat pid); rm pid; fi; {LAST_LINE}')
    process = spawn("optimize", "--seed", "seed.txt", "--evaluator", "sh score.sh", "--max-calls", 4, cwd=bench.root)
    (bench.root / "pid").write_text(str(process.pid))
    assert process.wait(60) == -9
    run = bench.cli("optimize", "--resume", "latest", "--json").json
    assert (run["best_score"], run["total_rollouts"], len(bench.api.calls)) == (-7, 4, 3)


async def test_it_is_a_colon_command(bench):
    bench.propose([2500.5])
    async with driving(bench.root, size=(160, 50)) as tui:
        await tui.enter("optimize --seed seed.txt --evaluator 'sh score.sh' --max-calls 2")
        await tui.sees("✓ done", "2,500.5")
    async with driving(bench.root, size=(160, 50)) as tui:
        await tui.sees("-10 → 2,500.5")
        await tui.press("enter")
        for sign in ("2,500.5 █", "score 2,500.5", "Evaluator  sh"):
            await tui.sees(sign)
            assert not OF_A_GATE.search(tui.screen), tui.screen
            await tui.press("right")


def test_an_inspection_carries_its_scale(bench):
    assert "  evaluator sh score.sh" in bench.optimize("--max-calls", 2).stdout
    assert bench.cli("harness", "optimize-inspect", "latest", "--json").json["scale"] == "open"
