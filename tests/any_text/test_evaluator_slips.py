import pytest


def loop_eval(bench, line):
    bench.evaluate('cat "${1:-/dev/null}" | grep . || echo 0')
    bench.cli("loop", "init", "--state", "l.json", "--seed", "seed.txt", "--objective", "x")
    ended = bench.cli("loop", "eval", "--state", "l.json", "--evaluator", line)
    return bench.cli("loop", "status", "--state", "l.json", "--json").json["best_score"], ended.stderr


@pytest.mark.parametrize(
    "line", ["sh score.sh 2>/dev/null", "cd . && sh score.sh", "sh score.sh 2>&1 | tail -1", "sh 'score.sh'; true"]
)
def test_the_path_reaches_the_script_in_a_longer_line(bench, line):
    score, said = loop_eval(bench, line)
    assert score == -10 and "$1" not in said


@pytest.mark.parametrize("line", ["(sh score.sh)", "sh score.sh && sh score.sh"])
def test_a_path_that_cannot_be_placed_is_warned_of(bench, line):
    assert 'Write "$1"' in loop_eval(bench, line)[1]


@pytest.mark.parametrize(("last", "score"), [("Score: 0.85", 0.85), ("final_score=-2", -2), ("errors: 3", None)])
def test_a_labelled_score_is_read(bench, last, score):
    assert loop_eval(bench, f"echo {last}")[0] == score


def test_optimize_warns_of_a_script_that_waits_for_an_argument(bench):
    bench.evaluate('echo "${1:-0}"')
    assert 'Write "$1"' in bench.optimize("--max-calls", 2).stderr


def test_optimize_fails_when_every_evaluator_run_does(bench):
    bench.evaluate("echo no such module >&2; exit 3")
    ended = bench.optimize("--max-calls", 2)
    assert ended.code == 1 and "no such module" in ended.stderr.split("Error: ")[-1]
    assert "raise --max-calls" not in " ".join(ended.stdout.lower().split())
