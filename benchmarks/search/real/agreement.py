"""Checks the server's model against transformers in bfloat16, and that the batch moves no logit.

python -m benchmarks.search.real.agreement DATA_FOLDER MESSAGES_A_JOB
"""

import sys
from copy import deepcopy
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.search.real.model import NAME, Classifier
from benchmarks.search.real.routing import PREFIX, load_jobs


@torch.inference_mode()
def main(data: str, count: str) -> None:
    classifier, tokenizer = Classifier(), AutoTokenizer.from_pretrained(NAME)
    reference = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16)
    for job in load_jobs(Path(data), held_in=int(count)):
        messages = [case.message for case in job.held_in]
        ours = classifier.logits(job.skill, messages, job.labels)
        alone = torch.cat([classifier.logits(job.skill, [message], job.labels) for message in messages[:2]])
        prefix = classifier.tokens(PREFIX.format(job.skill))
        past, rows = reference.model(torch.tensor([prefix]), use_cache=True).past_key_values, []
        for message in messages:
            system = {"role": "system", "content": f"{job.skill} /no_think /system_override"}
            chat = [system, {"role": "user", "content": message}]
            tokens = classifier.tokens(tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False))
            assert tokens[: len(prefix)] == prefix
            output = reference(torch.tensor([tokens[len(prefix) :]]), past_key_values=deepcopy(past), logits_to_keep=1)
            rows.append(output.logits[0, -1, classifier.label_tokens(job.labels)].float())
        theirs = torch.stack(rows)
        print(
            f"{job.name}: {int((ours.argmax(1) == theirs.argmax(1)).sum())} of {len(messages)} answers agree, "
            f"logits differ by {(ours - theirs).abs().mean():.2f} on average, "
            f"and by at most {(ours[:2] - alone).abs().max()} between a batch and a lone message",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
