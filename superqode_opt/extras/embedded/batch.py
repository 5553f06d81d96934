"""A loaded model, which generates the replies of several jobs together.

All jobs lie in one row, with no padding, and a mask shows each token only its own job's columns of the key-value
cache. So a shared prefix is computed and stored once, and a job can join or leave between any two steps.
"""

import inspect
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError
from transformers import DynamicCache, DynamicLayer

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.extras.embedded.job import GenerationJob
from superqode_opt.models.base import strip_reasoning

DEFAULT_MAX_TOKENS = 1_024
_MOST_JOBS = 16
_MOST_UNSHARED_TOKENS = 4_096
_MOST_TOKENS_A_STEP = 512
_MOST_DEAD_COLUMNS = 64
_MOST_PROMPTS = 6
_MOST_TOKENS = 8_192

States = list[tuple[Any, Any]]
"""Each layer's keys and values, with tokens along the third dimension."""


@dataclass(frozen=True, slots=True)
class ChatModel:
    network: Any
    tokenizer: Any
    stop_tokens: frozenset[int]
    context_length: int

    @classmethod
    def load(cls, folder: Path, dtype: Any = None) -> "ChatModel":
        if not (folder / "config.json").is_file():
            raise FatalError(f"{folder} has no config.json. Name a folder that holds a transformers model.")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise FatalError("it has no chat template. Choose an instruction-tuned model.")
        network = transformers.AutoModelForCausalLM.from_pretrained(
            folder, dtype=dtype or _fastest_dtype(), use_safetensors=True, trust_remote_code=False
        )
        listed = network.generation_config.eos_token_id
        stops = {*(listed if isinstance(listed, list) else [listed]), tokenizer.eos_token_id} - {None}
        context = getattr(network.config.get_text_config(), "max_position_embeddings", tokenizer.model_max_length)
        return cls(network, tokenizer, frozenset(stops), context)

    def prepare(self, job: GenerationJob) -> None:
        request = job.request
        messages = [{"role": "system", "content": request.system}] if request.system else []
        messages += [{"role": message.role, "content": message.content} for message in request.messages]
        try:
            text = self.tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
            text.encode()
        except (TemplateError, UnicodeEncodeError) as error:
            raise RolloutError(f"The embedded model cannot take this prompt: {error}") from None
        tokens = self.tokenizer.encode(text, add_special_tokens=False)
        if len(tokens) >= self.context_length:
            raise RolloutError(
                f"The prompt has {len(tokens):,} tokens, and the model's context holds {self.context_length:,}. "
                "Shorten it, or choose another model."
            )
        job.tokens = tokens
        job.prompt_length = len(tokens)
        job.limit = min(request.max_tokens or DEFAULT_MAX_TOKENS, self.context_length - len(tokens))

    def finished(self, job: GenerationJob) -> Transcript | None:
        reply = job.reply
        stopped = bool(reply) and reply[-1] in self.stop_tokens
        if not stopped and len(reply) < job.limit:
            return None
        text = self.tokenizer.decode(reply[:-1] if stopped else reply, skip_special_tokens=True)
        return Transcript(strip_reasoning(text), Usage(1, job.prompt_length, len(reply)), truncated=not stopped)


def _fastest_dtype() -> Any:
    # Elsewhere bf16 is emulated. On Apple silicon it is float32 that reaches the matrix unit, through Accelerate.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def decoder_for(model: ChatModel) -> "Decoder":
    network = model.network
    layers = DynamicCache(config=network.config).layers
    # Sliding windows, recurrent layers and biases by distance all depend on where a token lies in the row.
    packable = network.is_backend_compatible() and all(type(layer) is DynamicLayer for layer in layers)
    return Packed(network) if packable else OneAtATime(network)


@dataclass(eq=False)
class _Lane:
    job: GenerationJob
    unshared: int
    columns: list[int] = field(default_factory=list)
    """Where the cache holds each of the job's tokens that has been read."""


class Packed:
    def __init__(self, network: Any) -> None:
        self._network = network
        self._cache = DynamicCache(config=network.config)
        self._lanes: list[_Lane] = []
        self._prefixes = Prefixes()

    def has_room(self) -> bool:
        sizes = sorted(lane.unshared for lane in self._lanes if not lane.job.ended)
        return len(sizes) < _MOST_JOBS and sum(sizes[:-1]) < _MOST_UNSHARED_TOKENS

    def add(self, job: GenerationJob) -> None:
        shared = max((common_length(job.tokens, lane.job.tokens) for lane in self._lanes), default=0)
        self._lanes.append(_Lane(job, len(job.tokens) - shared))

    def step(self) -> None:
        """Read more of each prompt, or add one token to each reply. Jobs that have ended are dropped."""
        with torch.inference_mode():
            self._drop_ended()
            for lane in self._lanes:
                if not lane.columns:
                    self._share(lane)
                    self._restore(lane)
            if reads := self._schedule():
                self._forward(reads)

    def _drop_ended(self) -> None:
        self._lanes = [lane for lane in self._lanes if not lane.job.ended]
        live = sorted({column for lane in self._lanes for column in lane.columns})
        if self._cache.get_seq_length() - len(live) <= _MOST_DEAD_COLUMNS:
            return
        states = self._states(live)
        self._cache = DynamicCache(config=self._network.config)
        self._append(states)
        moved = {column: place for place, column in enumerate(live)}
        for lane in self._lanes:
            lane.columns = [moved[column] for column in lane.columns]

    def _share(self, lane: _Lane) -> None:
        """Take over the columns of the running job that has read the most of this prompt."""
        wanted = lane.job.tokens[:-1]  # The last token is always read, for its logits.
        for other in self._lanes:
            length = min(len(other.columns), common_length(wanted, other.job.tokens))
            if length > len(lane.columns):
                lane.columns = other.columns[:length]

    def _restore(self, lane: _Lane) -> None:
        if states := self._prefixes.beyond(lane.job.tokens[:-1], len(lane.columns)):
            width = self._cache.get_seq_length()
            self._append(states)
            lane.columns += range(width, self._cache.get_seq_length())

    def _schedule(self) -> list[tuple[_Lane, range]]:
        """Give columns to the tokens that this step reads, and return their positions."""
        width = self._cache.get_seq_length()
        most_width = width + _MOST_TOKENS_A_STEP
        reads = []
        for lane in self._lanes:
            if not lane.job.reply:
                self._share(lane)
            start = len(lane.columns)
            if count := min(len(lane.job.tokens) - start, most_width - width):
                lane.columns += range(width, width + count)
                width += count
                reads.append((lane, range(start, start + count)))
        return reads

    def _forward(self, reads: list[tuple[_Lane, range]]) -> None:
        width = self._cache.get_seq_length()
        logits = self._network(
            input_ids=torch.tensor([[lane.job.tokens[at] for lane, span in reads for at in span]]),
            position_ids=torch.tensor([[at for _, span in reads for at in span]]),
            attention_mask=self._mask(reads, width),
            use_cache=True,
            logits_to_keep=torch.tensor([len(span) for _, span in reads]).cumsum(0) - 1,
            **{_cache_name(self._network): self._cache},
        ).logits[0]
        for (lane, span), scores in zip(reads, logits, strict=True):
            job = lane.job
            if span.stop < len(job.tokens):
                continue
            if not job.reply and self._prefixes.lacks(job.request.system):
                self._prefixes.keep(job.request.system, job.tokens, self._states(lane.columns))
            job.tokens.append(_choose(scores, job.request.temperature))

    def _mask(self, reads: list[tuple[_Lane, range]], width: int) -> Any:
        rows = sum(len(span) for _, span in reads)
        seen = torch.zeros(rows, width + rows, dtype=torch.bool)
        row = 0
        for lane, span in reads:
            causal = torch.ones(len(span), span.stop, dtype=torch.bool).tril(span.start)
            seen[row : row + len(span), torch.tensor(lane.columns[: span.stop])] = causal
            row += len(span)
        dtype = self._network.dtype
        return torch.zeros(seen.shape, dtype=dtype).masked_fill(~seen, torch.finfo(dtype).min)[None, None]

    def _states(self, columns: list[int]) -> States:
        index = torch.tensor(columns, dtype=torch.long)
        return [
            (layer.keys.index_select(2, index), layer.values.index_select(2, index)) for layer in self._cache.layers
        ]

    def _append(self, states: States) -> None:
        for number, (keys, values) in enumerate(states):
            self._cache.update(keys, values, number)


class OneAtATime:
    """For the architectures that cannot be packed."""

    def __init__(self, network: Any) -> None:
        self._network = network
        self._job: GenerationJob | None = None
        self._cache: Any = None

    def has_room(self) -> bool:
        return self._job is None or self._job.ended

    def add(self, job: GenerationJob) -> None:
        self._job = job
        self._cache = None

    def step(self) -> None:
        job = self._job
        if job is None or job.ended:
            return
        unread = torch.tensor([job.reply[-1:] or job.tokens])
        name = _cache_name(self._network)
        with torch.inference_mode():
            output = self._network(input_ids=unread, use_cache=True, logits_to_keep=1, **{name: self._cache})
            self._cache = output[name]
            job.tokens.append(_choose(output.logits[0, -1], job.request.temperature))


Decoder = Packed | OneAtATime


def _cache_name(network: Any) -> str:
    """The argument was renamed during transformers 5."""
    return "cache" if "cache" in inspect.signature(network.forward).parameters else "past_key_values"


def _choose(scores: Any, temperature: float | None) -> int:
    if not temperature:
        return int(scores.argmax())
    return int(torch.multinomial(torch.softmax(scores.float() / temperature, dim=-1), 1))


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differences, min(len(first), len(second)))


class Prefixes:
    """One prompt for each system prompt; the least recently used goes first."""

    def __init__(self) -> None:
        self._kept: OrderedDict[str, tuple[tuple[int, ...], States]] = OrderedDict()

    def lacks(self, system: str) -> bool:
        return system not in self._kept

    def keep(self, system: str, tokens: Sequence[int], states: States) -> None:
        self._kept[system] = (tuple(tokens), states)
        while len(self._kept) > 1 and (len(self._kept) > _MOST_PROMPTS or self._size() > _MOST_TOKENS):
            self._kept.popitem(last=False)

    def beyond(self, tokens: Sequence[int], start: int) -> States | None:
        """The states of as many of the tokens from `start` on as any kept prompt has."""
        matches = ((common_length(tokens, kept), system) for system, (kept, _) in self._kept.items())
        length, system = max(matches, default=(0, ""))
        if length <= start:
            return None
        self._kept.move_to_end(system)
        return [(keys[:, :, start:length], values[:, :, start:length]) for keys, values in self._kept[system][1]]

    def _size(self) -> int:
        return sum(len(tokens) for tokens, _ in self._kept.values())
