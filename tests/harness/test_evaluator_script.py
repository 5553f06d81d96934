import json
import threading
import time

import pytest

from superqode_opt.core.errors import CancelledError, InputError
from superqode_opt.core.outcome import Outcome, merit
from superqode_opt.harness.scoring_script import KEPT_DIAGNOSTICS, EvaluatorScript
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.loading import SINGLE_TASK, load_examples


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, text="text", task=SINGLE_TASK, **options):
    runner = EvaluatorScript(command, **options)
    runner.open()
    return runner.run(Snapshot(text), task)


@pytest.mark.parametrize(
    ("printed", "score", "reason"),
    [
        ("0.85", 0.85, ""),
        ("slow\nwordy\n-12\n\n", -12, "slow\nwordy"),
        ("\ufeffslow\r\n 1e3 \r\n", 1000, "slow"),
        ('{"score": 0.5, "diagnostics": {"Hint": "sieve", "n": [1]}}', 0.5, "Hint: sieve\nn: [1]"),
        ('building\n{\n  "score": "2",\n  "feedback": "é"\n}\n', 2, "feedback: é\nbuilding"),
        ('{"score": 9}\n3', 3, '{"score": 9}'),
        ('{"score": 1, "diagnostics": "\\ud800"}', 1, "\\ud800"),
    ],
)
def test_reads_a_score_and_its_diagnostics(printed, score, reason):
    assert run('cat "$1"', printed) == Outcome("task", "failed", score, reason)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("echo 5; echo broke >&2; exit 3", "exited with code 3.\nbroke"),
        ("kill -9 $$", "signal 9"),
        ("true", "printed no score"),
        ("echo 3 tests failed", "printed no score"),
        ("echo 1_0", "printed no score"),
        ("echo NaN", "not a finite number"),
        ("echo -inf", "not a finite number"),
        ("echo 1e999", "not a finite number"),
        ("""echo '{"score": NaN}'""", "not a finite number"),
        ("""echo '{"score": true}'""", "printed no score"),
        ("""echo '{"score": null}'""", "printed no score"),
        ("head -c 100000 /dev/zero | tr '\\0' '['", "printed no score"),
    ],
)
def test_no_score_is_an_error(command, said):
    outcome = run(command)
    assert (outcome.status, outcome.score) == ("error", 0)
    assert said in outcome.reason


def test_a_hang_is_an_error_even_after_a_score():
    outcome = run("echo 1; echo waiting >&2; sleep 60", timeout=0.5)
    assert (outcome.status, outcome.score) == ("error", 0)
    assert "timed out after 0.5 s.\nwaiting" in outcome.reason


def test_the_score_after_100_mb_is_read():
    outcome = run("echo first; yes noise | head -c 100000000; echo; echo 7")
    assert outcome.score == 7
    assert outcome.reason.startswith("first") and len(outcome.reason) < KEPT_DIAGNOSTICS + 100


def test_an_error_loses_to_any_score():
    assert merit([run("echo -1e308")] * 2) > merit([run("exit 1"), run("echo 100")])


def test_text_and_file_name_stay_out_of_the_command(tmp_path):
    text, name = "\ufeff$(touch a) `touch b`'\"; touch c\r\né", "$(touch d) it's.py"
    command = 'cp "$GEPA_CANDIDATE_FILE" file; printf %s "$GEPA_CANDIDATE" > variable; echo "$1"; echo 1'
    assert run(command, text, file_name=name).reason == name
    assert {path.name: path.read_bytes().decode() for path in tmp_path.iterdir()} == {"file": text, "variable": text}


@pytest.mark.parametrize("text", ["x" * 1_000_000, "a\0b"], ids=["1 MB", "NUL"])
def test_a_text_that_no_variable_can_hold_comes_as_a_file_alone(text, monkeypatch):
    monkeypatch.setenv("GEPA_CANDIDATE", "inherited")
    outcome = run('echo "${GEPA_CANDIDATE-unset}"; wc -c < "$GEPA_CANDIDATE_FILE"', text)
    assert (outcome.reason, outcome.score) == ("unset", len(text))


def test_iterations_number_the_candidates():
    runner = EvaluatorScript("echo $GEPA_ITERATION")
    assert [runner.run(Snapshot(text), SINGLE_TASK).score for text in "abac"] == [0, 1, 0, 2]


@pytest.mark.parametrize(
    "command", ["my score.sh", "'./my score.sh'", "A='x;y' sh 'my score.sh'", 'sh "my score.sh" "$1" | cat']
)
def test_a_script_gets_the_path_once(command, tmp_path):
    (tmp_path / "my score.sh").write_text('#!/bin/sh\ncat "$1"; echo; echo $#')
    (tmp_path / "my score.sh").chmod(0o755)
    assert run(command, append_path=True) == Outcome("task", "failed", 1, "text")


@pytest.mark.parametrize(
    ("command", "said"), [(" ", "empty"), ("./gone.sh", "no program"), ("plain.py", "executable"), ("sh 'a", "quote")]
)
def test_a_mistyped_command_is_refused(command, said, tmp_path):
    (tmp_path / "plain.py").write_text("print(1)")
    with pytest.raises(InputError, match=said):
        run(command)


def test_keys_are_kept_out_of_diagnostics():
    reason = run('echo "sent $OPENAI_API_KEY" >&2; exit 1').reason
    assert "sent [" in reason and "dummy" not in reason


def test_closing_ends_a_running_script(tmp_path):
    runner = EvaluatorScript("touch started; sleep 60")

    def close_once_started():
        while not (tmp_path / "started").exists():
            time.sleep(0.01)
        runner.close()

    threading.Thread(target=close_once_started, daemon=True).start()
    with pytest.raises(CancelledError):
        runner.run(Snapshot(), SINGLE_TASK)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", '[{"n": 1, "ok": true}, "é\u2028", [2.5]]'),
        ("a.JSON", '\ufeff[\r\n{"n": 1, "ok": true},\r\n"é\u2028", [2.5]]\r\n'),
        ("a.jsonl", '\ufeff{"n": 1, "ok": true}\r\n\r\n"é\u2028"\r\n[2.5]'),
        ("a.json", '{"n": 1, "ok": true}\n"é\u2028"\n[2.5]\n'),
    ],
)
def test_examples_reach_the_script_with_their_types(name, text, tmp_path):
    (tmp_path / name).write_bytes(text.encode())
    seen = [run('printf "%s\\n1" "$GEPA_EXAMPLE"', task=task).reason for task in load_examples(tmp_path / name)]
    assert list(map(json.loads, seen)) == [{"n": 1, "ok": True}, "é\u2028", [2.5]]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[]", "no examples"),
        ("1\n{oops}", "line 2"),
        ('{\n"a": 1}', "one JSON object"),
        ("[1e999]", "example 1: holds an infinite"),
        (f'[1, "{"x" * 100_000}"]', "example 2: is over the limit"),
    ],
    ids=range(5),
)
def test_a_bad_dataset_names_the_place(text, said, tmp_path):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(InputError, match=said):
        load_examples(tmp_path / "a.json")
