"""SmolLM3-3B, greedily: logits for the allowed labels from one forward pass.

The linear layers run in int8, which is several times faster than bfloat16 on a CPU with VNNI and no AMX. Inputs and
weights are first turned by one Hadamard matrix: their product stays the same, and the outliers that would ruin the
rounding are spread out. All else is float32. Integer sums are exact, and attention always works on the same pieces of
a prompt, so an answer depends neither on its batch nor on what was cached.
"""

import json
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from threading import Lock

import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import rms_norm, scaled_dot_product_attention, silu

from benchmarks.search.real.routing import PREFIX, SUFFIX

NAME = "HuggingFaceTB/SmolLM3-3B"
BLOCK = 32
"""Prefixes share their keys and values in blocks of this many tokens."""
CACHED_BLOCKS = 1024
"""About 4.8 GB."""
BLOCKS_A_PASS = 16


def _hadamard(size: int) -> Tensor:
    return torch.ones(1, 1) if size == 1 else torch.kron(torch.tensor([[1.0, 1], [1, -1]]), _hadamard(size // 2))


_TURN = _hadamard(128) / 128**0.5


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers from -127 to 127, and each row's scale."""
    turned = (rows.float().reshape(-1, len(_TURN)) @ _TURN).view(rows.shape)
    scale = torch.maximum(turned.amax(1, keepdim=True), -turned.amin(1, keepdim=True)).clamp_min(1e-12) / 127
    return turned.div_(scale).round_(), scale


class _Linear:
    def __init__(self, *weights: Tensor) -> None:
        whole, scale = _rounded(torch.cat(weights))
        self._weight = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), [128, whole.shape[1]])
        self._scale, self._zero = scale.flatten(), torch.zeros(len(scale), dtype=torch.long)

    def __call__(self, rows: Tensor) -> Tensor:
        whole, scale = _rounded(rows)
        inputs = (whole.add_(128).to(torch.uint8), 1.0, 128, self._weight, self._scale, self._zero)
        return torch.ops.onednn.qlinear_pointwise(*inputs, None, 1.0, 0, torch.float32, "none", [], "").mul_(scale)


def _file(name: str) -> str:
    return hf_hub_download(NAME, name)


class _Layer:
    def __init__(self, files: dict[str, str], number: int) -> None:
        def weight(name: str) -> Tensor:
            return _weight(files, f"model.layers.{number}.{name}")

        self.attention_norm = weight("input_layernorm").float()
        self.project = _Linear(*(weight(f"self_attn.{part}_proj") for part in "qkv"))
        self.output = _Linear(weight("self_attn.o_proj"))
        self.mlp_norm = weight("post_attention_layernorm").float()
        self.widen = _Linear(weight("mlp.gate_proj"), weight("mlp.up_proj"))
        self.narrow = _Linear(weight("mlp.down_proj"))


def _weight(files: dict[str, str], name: str) -> Tensor:
    with safe_open(files[f"{name}.weight"], "pt") as file:
        return file.get_tensor(f"{name}.weight")


class Classifier:
    """Safe to call from several threads. Each call uses one core, so that a busy machine stalls no barrier."""

    def __init__(self) -> None:
        torch.set_num_threads(1)
        self._config = json.loads(Path(_file("config.json")).read_text())
        shards = json.loads(Path(_file("model.safetensors.index.json")).read_text())["weight_map"]
        paths = {shard: _file(shard) for shard in set(shards.values())}
        files = {name: paths[shard] for name, shard in shards.items()}
        self._tokenizer = Tokenizer.from_file(_file("tokenizer.json"))
        self._embedding, self._final_norm = _weight(files, "model.embed_tokens"), _weight(files, "model.norm").float()
        self._layers = [_Layer(files, number) for number in range(self._config["num_hidden_layers"])]
        self._blocks: OrderedDict[tuple[int, ...], Tensor] = OrderedDict()
        self._blocks_lock = Lock()
        self._prefix_locks: defaultdict[int, Lock] = defaultdict(Lock)

    def tokens(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def label_tokens(self, labels: Sequence[str]) -> list[int]:
        if long := [label for label in labels if len(self.tokens(label)) != 1]:
            raise ValueError(f"These labels are not one token each: {', '.join(long)}.")
        return [self.tokens(label)[0] for label in labels]

    @torch.inference_mode()
    def logits(self, system: str, messages: Sequence[str], labels: Sequence[str]) -> Tensor:
        """A row for each message, and a column for each label."""
        with self._prefix_locks[hash(system)]:
            past = self._prefix(tuple(self.tokens(PREFIX.format(system))))
        pieces = [self.tokens(SUFFIX.format(message)) for message in messages]
        hidden, _ = self._forward(pieces, past, consecutive=False)
        last = self._norm(hidden[[end - 1 for end in accumulate(map(len, pieces))]], self._final_norm)
        return (last[:, None] * self._embedding[self.label_tokens(labels)].float()).sum(-1)

    def _prefix(self, tokens: tuple[int, ...]) -> list[Tensor]:
        keys = [tokens[: start + BLOCK] for start in range(0, len(tokens), BLOCK)]
        past: list[Tensor] = []
        with self._blocks_lock:
            while len(past) < len(keys) and keys[len(past)] in self._blocks:
                past.append(self._blocks[keys[len(past)]])
        for first in range(len(past), len(keys), BLOCKS_A_PASS):
            pieces = [tokens[index * BLOCK :][:BLOCK] for index in range(first, len(keys))[:BLOCKS_A_PASS]]
            _, states = self._forward(pieces, past, consecutive=True)
            past += [block.clone() for block in torch.stack(states).split(BLOCK, dim=2)]
        with self._blocks_lock:
            for key, block in reversed(list(zip(keys, past, strict=True))):  # A prefix is dropped from its end.
                self._blocks[key] = block
                self._blocks.move_to_end(key)
            while len(self._blocks) > CACHED_BLOCKS:
                self._blocks.popitem(last=False)
        return past

    def _forward(
        self, pieces: Sequence[Sequence[int]], past: list[Tensor], *, consecutive: bool
    ) -> tuple[Tensor, list[Tensor]]:
        """Hidden states of the packed pieces, and each layer's keys and values (heads, tokens, width).

        Consecutive pieces continue one text. Otherwise each follows the past alone.
        """
        heads, shared = self._config["num_attention_heads"], self._config["num_key_value_heads"]
        width, known = self._config["hidden_size"] // heads, sum(block.shape[2] for block in past)
        edges = list(pairwise(accumulate(map(len, pieces), initial=0)))
        spans = [(0 if consecutive else start, start, end) for start, end in edges]
        masks = [
            torch.ones(end - start, known + end - seen, dtype=torch.bool).tril(known + start - seen)
            for seen, start, end in spans
        ]
        positions = torch.cat([torch.arange(start, end) + known - seen for seen, start, end in spans])
        angles = positions[:, None] * self._config["rope_theta"] ** (-torch.arange(0, width, 2) / width)
        cos, sin = angles.cos().repeat(1, 2), angles.sin().repeat(1, 2)

        hidden, states = self._embedding[[token for piece in pieces for token in piece]].float(), []
        for number, layer in enumerate(self._layers):
            projected = layer.project(self._norm(hidden, layer.attention_norm))
            projected = projected.view(len(hidden), -1, width).transpose(0, 1)
            if self._config["no_rope_layers"][number]:  # Despite the name, 1 marks a layer that has positions.
                low, high = projected[:-shared].chunk(2, -1)
                projected[:-shared] = projected[:-shared] * cos + torch.cat([-high, low], -1) * sin
            states.append(projected[heads:].contiguous())
            before, attended = [block[number] for block in past], []
            for (seen, start, end), mask in zip(spans, masks, strict=True):
                keys, values = torch.cat([*before, states[-1][:, seen:end]], 1)[None].chunk(2, 1)
                queries = projected[None, :heads, start:end]
                attended.append(scaled_dot_product_attention(queries, keys, values, mask, enable_gqa=True)[0])
            hidden += layer.output(torch.cat(attended, 1).transpose(0, 1).flatten(1))
            gate, up = layer.widen(self._norm(hidden, layer.mlp_norm)).chunk(2, -1)
            hidden += layer.narrow(silu(gate).mul_(up))
        return hidden, states

    def _norm(self, hidden: Tensor, weight: Tensor) -> Tensor:
        return rms_norm(hidden, weight.shape, weight, self._config["rms_norm_eps"])
