from itertools import pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from relray.models.beam_search import FUNCTION_WORDS, RESERVED_WORDS, BeamSearch, BeamSettings
from relray.models.caption_networks import Sight

WORDS = [*RESERVED_WORDS, "a", "on", "the", "man", "riding", "surfboard", "wave"]


class Chain:
    """A stand-in network: each image's features are its logits [last word, next word]."""

    def encode(self, sight):
        return (sight.features,)

    def decode(self, words, context, state):
        nothing = torch.zeros(1, len(words), 1)
        return context[0][range(len(words)), words[:, 0]][:, None], (nothing, nothing)

    def logits(self, output):
        return output


def search(logits, **settings):
    return BeamSearch(WORDS, BeamSettings(**settings))(Chain(), Sight(logits, None, None))


def chain(**followers):
    logits = torch.full((1, len(WORDS), len(WORDS)), -30.0)
    number = {"start": 0, "end": 0, **{word: n for n, word in enumerate(WORDS)}}
    for word, chances in followers.items():
        for follower, chance in chances.items():
            logits[0, number[word], number[follower]] = torch.tensor(chance).log()
    return logits


def test_finds_the_likelier_sentence_that_greedy_search_misses():
    logits = chain(
        start={"a": 0.6, "the": 0.4},
        a={"man": 0.55, "wave": 0.45},
        the={"surfboard": 1.0},
        **{word: {"end": 1.0} for word in ("man", "wave", "surfboard")},
    )
    assert search(logits, beams=1)[0][0] == "a man"
    assert search(logits, beams=2) == [("the surfboard", pytest.approx(0.4 ** (1 / 3)))]


def test_a_surfboard_is_not_on_a_surfboard():
    logits = chain(
        start={"a": 1.0},
        a={"surfboard": 0.7, "wave": 0.3},
        surfboard={"on": 0.99, "end": 0.01},
        on={"a": 1.0},
        wave={"end": 1.0},
    )
    assert search(logits, beams=1, repeat_penalty=0)[0][0] == "a surfboard on a wave"


@given(st.integers(0, 10_000), st.integers(1, 5), st.integers(2, 12), st.floats(0, 1.5))
def test_any_network_gives_whole_sentences_whatever_the_batch(seed, beams, max_words, exponent):
    generator = torch.Generator().manual_seed(seed)
    logits = 3 * torch.randn(4, len(WORDS), len(WORDS), generator=generator)
    logits[..., 0] -= torch.arange(4)[:, None] * 3  # some images are slow to end
    settings = {"beams": beams, "max_words": max_words, "length_exponent": exponent}
    together = search(logits, **settings)
    assert together == [search(alone[None], **settings)[0] for alone in logits]
    for caption, score in together:
        words = caption.split()
        assert 0 < len(words) <= max_words
        assert 0 < score <= 1
        assert "<unk>" not in words
        assert words[-1] not in FUNCTION_WORDS
        assert all(first != second for first, second in pairwise(words))
        pairs = [pair for pair in pairwise(words) if pair[1] not in FUNCTION_WORDS]
        triples = list(pairwise(pairwise(words)))
        assert (len(set(pairs)), len(set(triples))) == (len(pairs), len(triples))
