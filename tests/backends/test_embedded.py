from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch", reason="needs the embedded extra")
transformers = pytest.importorskip("transformers", reason="needs the embedded extra")

from superqode_opt.core.errors import CancelledError, FatalError, RolloutError, UnavailableError  # noqa: E402
from superqode_opt.extras.embedded import batch  # noqa: E402
from superqode_opt.extras.embedded.backend import locate  # noqa: E402
from superqode_opt.extras.embedded.batch import ChatModel  # noqa: E402
from superqode_opt.extras.embedded.job import GenerationJob  # noqa: E402
from superqode_opt.models.base import Message, Model, Request  # noqa: E402
from superqode_opt.models.connect import connect  # noqa: E402

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
SKILL = "You answer questions about geography. Reply with one short sentence, and name the place first."


def ask(prompt, system=SKILL, max_tokens=6):
    return Request(system, (Message("user", prompt),), max_tokens=max_tokens)


@pytest.fixture(scope="module")
def model():
    # In bf16, rounding depends on the batch's shape and can flip a near tie.
    return ChatModel.load(locate(NAME), torch.float32)


@pytest.fixture(scope="module")
def tiny_folder(model, tmp_path_factory):
    """A model with random weights and a sliding window, which cannot be packed."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "max_position_embeddings": 4096}
    config = transformers.MistralConfig(
        vocab_size=len(model.tokenizer), num_attention_heads=2, num_key_value_heads=1, sliding_window=8, **sizes
    )
    folder = tmp_path_factory.mktemp("tiny")
    transformers.MistralForCausalLM(config).save_pretrained(folder)
    model.tokenizer.save_pretrained(folder)
    return folder


def decode(model, decoder, requests):
    """Adds one job at each step, so that jobs join while others are midway."""
    waiting, jobs = list(requests), []
    while waiting or not all(job.ended for job in jobs):
        if waiting and decoder.has_room():
            jobs.append(GenerationJob(waiting.pop(0), timeout=600))
            model.prepare(jobs[-1])
            decoder.add(jobs[-1])
        decoder.step()
        for job in jobs:
            if transcript := model.finished(job):
                job.end(transcript)
    return jobs


def generate(model, job):
    prompt = torch.tensor([job.tokens[: job.prompt_length]])
    output = model.network.generate(
        prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=job.limit, do_sample=False
    )
    return output[0, job.prompt_length :].tolist()


def test_batched_and_cached_replies_equal_plain_generation(model, monkeypatch):
    monkeypatch.setattr(batch, "_MOST_TOKENS_A_STEP", 20)
    monkeypatch.setattr(batch, "_MOST_DEAD_COLUMNS", 4)
    decoder = batch.decoder_for(model)
    first = [ask("Capital of France?"), ask("Which river is the longest?", max_tokens=3), ask("Capital of France?")]
    second = [ask("Where is Lima?"), ask("Where is Oslo?", SKILL + " Shout."), ask("Hi", "")]
    jobs = decode(model, decoder, first) + decode(model, decoder, second)
    assert isinstance(decoder, batch.Packed)
    assert [job.reply for job in jobs] == [generate(model, job) for job in jobs]


def test_a_later_batch_does_not_read_the_skill_again(model):
    decoder = batch.decoder_for(model)
    decode(model, decoder, [ask("Capital of France?", max_tokens=1)])
    decode(model, decoder, [ask("Hi " * 70, "Another skill.", max_tokens=1)])
    read = []
    with model.network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: read.extend(ids[0][0].tolist())):
        decode(model, decoder, [ask("Where is Lima?", max_tokens=1)])
    assert model.tokenizer.decode(read).startswith("Where is Lima?")


def test_other_architectures_equal_plain_generation(tiny_folder):
    tiny = ChatModel.load(tiny_folder, torch.float32)
    jobs = decode(tiny, batch.decoder_for(tiny), [ask("One"), ask("Two")])
    assert [job.reply for job in jobs] == [generate(tiny, job) for job in jobs]


def test_concurrent_calls_on_the_real_model(capfd):
    backend = connect(Model("embedded", NAME), timeout=600, max_workers=3)
    requests = [ask(f"What is the capital of {land}?", max_tokens=9) for land in ("France", "Japan")]
    with closing(backend), ThreadPoolExecutor(3) as pool:
        france, japan, cut = pool.map(backend.complete, [*requests, ask("Describe Asia.", max_tokens=2)])
        with pytest.raises(RolloutError, match="context holds 8,192"):
            backend.complete(ask("word " * 9000))
    assert "Paris" in france.reply and "Tokyo" in japan.reply
    assert (cut.truncated, cut.usage.calls, cut.usage.output_tokens, cut.usage.cost) == (True, 1, 2, 0)
    assert capfd.readouterr().out == ""


def test_greedy_unless_a_temperature_is_given(tiny_folder):
    backend = connect(Model("embedded", str(tiny_folder)), timeout=600, max_workers=1)
    assert len({backend.complete(ask("Hi")).reply for _ in range(2)}) == 1
    assert len({backend.complete(replace(ask("Hi"), temperature=1.0)).reply for _ in range(2)}) == 2


def test_close_ends_only_its_own_calls(tiny_folder):
    closed, other = (connect(Model("embedded", str(tiny_folder)), timeout=600, max_workers=1) for _ in range(2))
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(closed.complete, ask("Hi", max_tokens=4000))
        with pytest.raises(TimeoutError):
            call.result(0.1)
        closed.close()
        assert isinstance(call.exception(10), CancelledError)
    assert other.complete(ask("Hi")).usage.output_tokens == 6


def test_timeout(tiny_folder):
    with pytest.raises(UnavailableError, match="--timeout"):
        connect(Model("embedded", str(tiny_folder)), timeout=1e-6, max_workers=1).complete(ask("Hi"))


@pytest.mark.parametrize(("name", "cause"), [("{}", "no config.json"), ("{}/gone", "not a folder"), ("a b", "a b")])
def test_an_unknown_model_is_fatal(tmp_path, name, cause):
    with pytest.raises(FatalError, match=cause):
        connect(Model("embedded", name.format(tmp_path)), timeout=1, max_workers=1).complete(ask("Hi"))
