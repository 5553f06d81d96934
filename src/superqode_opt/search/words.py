"""Which tasks an edit is likely to touch, going by the rare words that they share.

This only decides where rollouts are spent first. Every claim about an edit comes from the rollouts.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

# Scripts written without spaces count each character as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")


def words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def stems(text: str) -> list[str]:
    return [word.removesuffix("s") for word in words(text)]


class WordIndex:
    def __init__(self, documents: Mapping[str, str]) -> None:
        self._stems = {name: frozenset(stems(text)) for name, text in documents.items()}
        counts = Counter(stem for found in self._stems.values() for stem in found)
        self._weights = {stem: math.log(len(documents) / count) for stem, count in counts.items()}

    def affinity(self, text: str, names: Iterable[str], *, besides: Iterable[str] = ()) -> dict[str, float]:
        """For each named document, closest first, the weight of the words that it shares with the text.

        Words that the documents in `besides` have are left out.
        """
        explained = frozenset().union(*(self._stems[name] for name in besides))
        query = Counter(stem for stem in stems(text) if stem in self._weights and stem not in explained)
        found = {
            name: sum(self._weights[stem] * count for stem, count in query.items() if stem in self._stems[name])
            for name in names
        }
        return dict(sorted(found.items(), key=lambda item: -item[1]))
