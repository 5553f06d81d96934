"""Four routing jobs: two data sets, each with two splits that share no row. The data is not in this repository.

clinc-domains/sample.csv: requests of CLINC150 (Larson et al. 2019, Clinc, CC BY 3.0), with `text` and `domain`.
banking77/sample.csv: messages of BANKING77 (Casanueva et al. 2020, PolyAI, CC BY 4.0), with `text` and `category`.

One more job has free-text answers. vite-commits/commits.jsonl: commit subjects of github.com/vitejs/vite (MIT).
"""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from random import Random

HELD_IN = 50
UNSEEN = 100
PROMPT = 'Classify the topic: "{}"'
"""Given the bare message, the model starts to answer it, and its logits for the labels mean little."""
# SmolLM3's own template under `/no_think /system_override`, which leaves out the date and the other metadata.
PREFIX = "<|im_start|>system\n{}<|im_end|>\n<|im_start|>user\n"
SUFFIX = "{}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"

# Each class gets a name of one token, so that a reply is one forward pass.
_CLINC = {
    "auto_and_commute": "auto",
    "banking": "bank",
    "small_talk": "chat",
    "credit_cards": "credit",
    "kitchen_and_dining": "food",
    "home": "home",
    "meta": "meta",
    "travel": "travel",
    "utility": "utility",
    "work": "work",
}
_BANKING = {
    "automatic_top_up": "automatic",
    "balance_not_updated_after_bank_transfer": "balance",
    "getting_spare_card": "cards",
    "supported_cards_and_currencies": "currency",
    "topping_up_by_card": "deposit",
    "transaction_charged_twice": "duplicate",
    "exchange_via_app": "exchange",
    "extra_charge_on_statement": "extra",
    "declined_transfer": "failed",
    "card_payment_fee_charged": "fee",
    "verify_my_identity": "identity",
    "pin_blocked": "locked",
    "transfer_not_received_by_recipient": "missing",
    "pending_card_payment": "pending",
    "get_physical_card": "pin",
    "card_payment_wrong_exchange_rate": "rate",
    "beneficiary_not_allowed": "recipient",
    "request_refund": "refund",
    "pending_transfer": "transfer",
    "card_payment_not_recognised": "unknown",
}
_DATA_SETS = {"clinc-domains": ("domain", _CLINC), "banking77": ("category", _BANKING)}


@dataclass(frozen=True)
class Case:
    message: str
    label: str


@dataclass(frozen=True)
class Job:
    name: str
    labels: tuple[str, ...]
    held_in: list[Case]
    unseen: list[Case]

    @property
    def skill(self) -> str:
        return f"Route the user's message to one team.\n\nTeams: {', '.join(self.labels)}.\n\nReply with the team only."

    @property
    def model(self) -> str:
        return "-".join(("labels", *self.labels))


@dataclass(frozen=True)
class WritingJob(Job):
    """The answer is a whole line. Its form can be learned, and its type must be judged."""

    @property
    def skill(self) -> str:
        return "Write the commit message for the change, as a conventional commit.\n\nReply with one line only."

    @property
    def model(self) -> str:
        return "line"


def load_writing_job(data: Path, held_in: int = HELD_IN, unseen: int = UNSEEN) -> Job:
    rows = map(json.loads, (data / "vite-commits/commits.jsonl").read_text(encoding="utf-8").splitlines())
    types = {row["subject"]: row["type"] for row in rows if len(row["subject"]) <= 60}
    chosen = Random(0).sample(list(types), HELD_IN + UNSEEN)
    cases = [Case(f"Change: {subject}", f"{types[subject]}: {subject}") for subject in chosen]
    return WritingJob("vite-commits", (), cases[:held_in], cases[HELD_IN:][:unseen])


def load_jobs(data: Path, held_in: int = HELD_IN, unseen: int = UNSEEN) -> list[Job]:
    jobs = []
    for name, (column, labels) in _DATA_SETS.items():
        with (data / name / "sample.csv").open(newline="", encoding="utf-8") as file:
            cases = [Case(PROMPT.format(row["text"].strip()), labels[row[column]]) for row in csv.DictReader(file)]
        for split in (1, 2):
            rows = cases[(split - 1) * (HELD_IN + UNSEEN) :]
            jobs.append(Job(f"{name}-{split}", tuple(labels.values()), rows[:held_in], rows[HELD_IN:][:unseen]))
    return jobs
