import numpy as np
import pytest

from relray.errors import RelrayError
from relray.models.word_vectors import WordVectors


def test_a_phrase_is_the_mean_of_its_known_words():
    table = WordVectors(["hot", "dog"], np.eye(2))
    assert table.embed(["Hot_Dog", "hot qzxv"]) == pytest.approx(np.array([[0.5**0.5] * 2, [1, 0]]))
    assert table.unknown(["hot qzxv", "qzxv", "?"]) == ["qzxv", "?"]


def test_the_shipped_vectors_put_like_near_like():
    dog, puppy, pizza = WordVectors.load().embed(["dog", "puppy", "pizza"])
    assert dog @ puppy > dog @ pizza + 0.2


def test_a_published_file_loads(public_data):
    table = WordVectors.load(public_data / "glove/glove.6B.50d.head.txt")
    monday, friday, oil = table.embed(["monday", "friday", "oil"])
    assert table.dimensions == 50 and monday @ friday > 0.9 > monday @ oil


def test_a_file_from_windows_is_the_same_and_a_ragged_one_is_refused(tmp_path):
    text, file = "dog 1 0\ncat 0 1\nfox 1 1\n", tmp_path / "vectors.txt"
    file.write_text(text)
    clean = WordVectors.load(file)
    file.write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    assert WordVectors.load(file).words == clean.words == ["dog", "cat", "fox"]
    file.write_text(text + "owl 1\n")
    with pytest.raises(RelrayError, match="not a GloVe text file"):
        WordVectors.load(file)
