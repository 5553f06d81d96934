import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from superqode_opt.core.errors import CancelledError, FatalError, InputError
from superqode_opt.core.outcome import CheckResult
from superqode_opt.harness.assembly import build_harness
from superqode_opt.harness.options import HarnessOptions
from superqode_opt.harness.spec.schema import parse_spec
from superqode_opt.skill.skill import load_skill
from superqode_opt.skill.snapshot import Snapshot
from superqode_opt.tasks.task import Task
from tests.support.fake_api import FakeApi, failure

AGENT = """
agents: [{system_prompt: "Be {{ kind }}.", skills: [review, style, style]}]
context: {instruction_files: [AGENTS.md], skills_dir: mine}
"""
OTHERS = "Be {{ kind }}.\n\nHouse\nrules.\n\nstyle, live"


@dataclass(frozen=True)
class SaysOk:
    kind = "ok"
    hint = None

    def run(self, attempt):
        return CheckResult(self.kind, attempt.transcript.reply == "ok", "not ok")


TASK = Task("t", "Hello {name}", (SaysOk(),))


@pytest.fixture
def api():
    with FakeApi() as server:
        yield server


@pytest.fixture
def build(tmp_path, api):
    for name in ("review", "style", "unlisted"):
        (tmp_path / "mine" / name).mkdir(parents=True)
        (tmp_path / "mine" / name / "SKILL.md").write_text(f"---\nname: {name}\n---\n{name}, live\n")
    (tmp_path / "AGENTS.md").write_bytes(b"\xef\xbb\xbfHouse\r\nrules.\r\n")
    built = []

    def make(rest=AGENT, *, skill="review", config="", policy="", bounded=False, **options):
        model = f"model_policy: {{primary: openai/m, {policy} config: {{base_url: '{api.url}', {config}}}}}\n"
        spec = parse_spec(model + rest, tmp_path / "h.yaml")
        under_test = load_skill(tmp_path / "mine" / skill) if skill else None
        built.append(build_harness(spec, HarnessOptions(root=tmp_path, **options), skill=under_test, bounded=bounded))
        return built[-1]

    yield make
    for harness in built:
        harness.close()


@pytest.mark.parametrize(
    ("skill", "text", "system"),
    [
        ("review", "---\nname: review\n---\n{% new %}\n", OTHERS + "\n\n{% new %}"),
        ("review", "", OTHERS),
        ("unlisted", "new", OTHERS.replace("style", "review, live\n\nstyle") + "\n\nnew"),
        (None, "ignored", OTHERS.replace("style", "review, live\n\nstyle")),
    ],
)
def test_the_system_message(build, api, skill, text, system):
    assert build(skill=skill).run(Snapshot(text), TASK).passed
    assert (api.calls[0].system, api.calls[0].prompt) == (system, "Hello {name}")


@pytest.mark.parametrize(
    "listing", ["agents: [{skills: [mine/review]}]", "context: {instruction_files: [mine/review/SKILL.md]}"]
)
def test_the_live_copy_never_shadows_the_candidate(build, api, listing):
    build(listing).run(Snapshot("new"), TASK)
    assert api.calls[0].system == "new"


def test_what_is_missing_or_unused_is_a_warning(build):
    rest = "agents: [{skills: [gone]}, {id: second}]\ncontext: {instruction_files: [GONE.md]}"
    harness = build(rest, sandbox="none")
    for warning, part in zip(harness.warnings, ["GONE.md", "gone", "first agent", "--sandbox"], strict=True):
        assert part in warning
    assert harness.blockers == ()


def test_sampling_settings_are_sent(build, api):
    build(policy="temperature: 0, reasoning: Low,", config="max_tokens: 77", bounded=True).run(Snapshot(""), TASK)
    body = api.calls[0].body
    assert (body["temperature"], body["reasoning_effort"]) == (0, "low")
    assert 77 in (body.get("max_tokens"), body.get("max_completion_tokens"))


def test_a_cost_cap_makes_the_ceiling_finite(build):
    price = "price: {input: 0, output: 1000000}"
    assert build().quote(Snapshot(""), TASK) is None
    assert build(config=price).quote(Snapshot(""), TASK).ceiling == math.inf
    assert build(config=price, bounded=True).quote(Snapshot(""), TASK).ceiling == 4096


def test_a_wrong_answer_an_error_and_a_bad_key_differ(build, api):
    harness = build()
    api.handler = lambda call: "no"
    assert harness.run(Snapshot(""), TASK).status == "failed"
    api.handler = lambda call: failure(400, "maximum context length exceeded", code="context_length_exceeded")
    assert harness.run(Snapshot(""), TASK).status == "error"
    api.handler = lambda call: failure(401)
    with pytest.raises(FatalError):
        harness.run(Snapshot(""), TASK)


def test_files_are_attached(build, api, tmp_path):
    folder = tmp_path / "fixture"
    folder.mkdir()
    (folder / "a.md").write_text("```\ncode\n```\n")
    (folder / "b.png").write_bytes(b"\x89PNG\0")
    (folder / ".env").write_text("hidden")
    (folder / "link").symlink_to(tmp_path / "AGENTS.md")
    task = Task("t", "Look.", files={"src": folder, "x.md": tmp_path / "AGENTS.md"})
    build().run(Snapshot(""), task)
    assert api.calls[0].prompt == (
        "Look.\n\nFile src/a.md:\n````\n```\ncode\n```\n````\n\n"
        "File src/b.png is not text, and is not shown.\n\nFile x.md:\n```\nHouse\nrules.\n```"
    )


@pytest.mark.parametrize(("name", "reason"), [("big", "over the limit"), ("gone", "cannot be read")])
def test_files_that_cannot_be_attached_cost_nothing(build, api, tmp_path, name, reason):
    (tmp_path / "big").write_text("x" * 1_000_001)
    outcome = build().run(Snapshot(""), Task("t", "Look.", files={"f": tmp_path / name}))
    assert (outcome.status, api.calls) == ("error", [])
    assert reason in outcome.reason


@pytest.mark.parametrize(
    ("rest", "named"),
    [("runtime: {backend: deepagents}", "deepagents"), ("workflow: {mode: router}", "router")],
)
def test_what_cannot_run_is_refused_on_opening(build, api, rest, named):
    harness = build(rest)
    assert harness.fingerprint
    with pytest.raises(InputError, match=f"{named}.*`command` runtime"):
        harness.open()
    assert api.calls == []


def test_a_plan_needs_no_model_and_no_key(tmp_path, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.delenv("ANTHROPIC_BASE_URL")
    spec = parse_spec("", tmp_path / "h.yaml")
    for model, message in ((None, "--model"), ("anthropic/m", "ANTHROPIC_API_KEY")):
        harness = build_harness(spec, HarnessOptions(model=model))
        assert harness.label == (model or "no model")
        with pytest.raises(InputError, match=message):
            harness.open()


def test_a_pickled_harness_connects_once_with_its_own_key(build, api, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    harness = build()
    harness.open()
    data = pickle.dumps(harness)
    assert b"dummy-openai-key" not in data
    monkeypatch.setenv("OPENAI_API_KEY", "worker-key")
    copy = pickle.loads(data)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: id(copy.runtime.connection.backend()), range(8)))) == 1
    assert copy.run(Snapshot(""), TASK).passed
    copy.close()
    assert api.calls[0].headers["authorization"] == "Bearer worker-key"
    assert copy.fingerprint == harness.fingerprint


def test_a_closed_harness_spends_nothing_until_it_is_opened(build, api):
    harness = build()
    harness.close()
    with pytest.raises(CancelledError):
        harness.run(Snapshot(""), TASK)
    harness.open()
    assert (harness.run(Snapshot(""), TASK).passed, len(api.calls)) == (True, 1)


def test_the_fingerprint_follows_what_can_change_an_outcome(build, tmp_path):
    original = build().fingerprint
    (tmp_path / "mine/review/SKILL.md").write_text("edited")
    assert build(AGENT + "name: other", max_workers=1, bounded=True).fingerprint == original
    changed = [build(model="n"), build(policy="temperature: 1,"), build(skill=None)]
    for file in ("AGENTS.md", "mine/style/SKILL.md"):
        (tmp_path / file).write_text("edited")
        changed.append(build())
    assert len({original, *(harness.fingerprint for harness in changed)}) == len(changed) + 1
