from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.models.word_vectors import WordVectors
from relray.training.cooccurrence import count_neighbours

WORDS = ["dog", "cat", "bus"]


@given(st.lists(st.lists(st.sampled_from([*WORDS, "rare"]), max_size=8), max_size=5))
def test_neighbours_count_by_their_distance_within_a_line(lines):
    expected = Counter()
    for line in lines:
        known = [WORDS.index(word) for word in line if word in WORDS]
        for i, left in enumerate(known):
            for j, right in enumerate(known):
                if 0 < abs(i - j) <= 3:
                    expected[left * 3 + right] += 1 / abs(i - j)
    block = pa.table({"text": pa.array(map(" ".join, lines), pa.string())})
    counted = count_neighbours(block, WORDS, 3).to_pydict()
    assert dict(zip(counted["key"], counted["count"], strict=True)) == pytest.approx(expected)


@pytest.mark.slow
def test_words_that_keep_the_same_company_end_up_near(report, tmp_path):
    rng = np.random.default_rng(0)
    topics = [("dog cat", "furry sleeps purrs pet"), ("bus car", "road drives wheel fast")]
    lines = [
        " ".join([rng.choice(names.split()), *rng.choice(company.split(), 3)])
        for names, company in topics * 300
    ]
    (tmp_path / "corpus.txt").write_text("\n".join(lines))
    options = ("--dimensions", 8, "--epochs", 4, "--batch-size", 4)
    report("train", "glove", tmp_path / "corpus.txt", tmp_path / "glove", *options)
    dog, cat, bus = WordVectors.load(tmp_path / "glove").embed(WORDS)
    assert dog @ cat > dog @ bus + 0.3
