"""A loaded model with its tokenizer: requests to tokens, and tokens to transcripts."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from superqode_opt.core.errors import FatalError, RolloutError
from superqode_opt.core.transcript import Transcript
from superqode_opt.core.usage import Usage
from superqode_opt.extras.embedded.job import GenerationJob
from superqode_opt.models.base import strip_reasoning

DEFAULT_MAX_TOKENS = 1_024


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
