"""Texts as rows of word numbers, for the networks that learn a vector for each word."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from relray.models.words import tokenize

MAX_WORDS = 32  # of a text; later ones are left out


def commonest_words(texts: Iterable[str], limit: int) -> list[str]:
    """Up to `limit` words. One that occurs once is left out, as nothing can be learnt of it."""
    counts = Counter(word for text in texts for word in tokenize(text))
    return [word for word, count in counts.most_common(limit) if count > 1]


class WordIds:
    """Numbers words from 1, skips those that it does not know, and pads with 0."""

    def __init__(self, words: Sequence[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(words, 1)}

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """int32 [texts, the longest text's words], at least one wide."""
        ids = np.zeros((len(texts), MAX_WORDS), np.int32)
        for row, text in zip(ids, texts, strict=True):
            known = [self.numbers[word] for word in tokenize(text) if word in self.numbers]
            row[: len(known)] = known[:MAX_WORDS]
        return trimmed(ids)


def trimmed(ids: np.ndarray) -> np.ndarray:
    """`ids` without the columns that are all padding."""
    return np.ascontiguousarray(ids[:, : max(1, ids.any(axis=0).sum())])
