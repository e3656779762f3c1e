import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.datasets.captions import CaptionedImage, KnownObject
from relray.evaluation.caption_metrics import bleu, cider, mean_image_bleu
from relray.evaluation.captions import invented_objects, score_captions

SENTENCES = st.lists(st.sampled_from("abcdef"), max_size=8)


def test_known_scores_are_reproduced(public_data):
    truth, said = (
        json.loads((public_data / "caption_metrics" / name).read_bytes())
        for name in ("gts.json", "res.json")
    )
    images = [CaptionedImage(name, tuple(lines)) for name, lines in truth.items()]
    references = [[line.split() for line in image.captions] for image in images]
    captions = [said[name][0].split() for name in truth]
    known = [57.9400, 40.4391, 27.8536, 19.0829]
    assert bleu(captions, references) == pytest.approx(known, abs=1e-4)
    assert cider(captions, references) == pytest.approx(59.9791, abs=1e-4)


def test_perfect_captions_score_the_most_whatever_their_case_and_punctuation():
    lines = ["one dog runs far away", "two cats sleep at home"]
    scores = score_captions(lines, [CaptionedImage("", (f"{line.title()}.",)) for line in lines])
    assert (scores["bleu_4"], scores["cider"]) == pytest.approx((100, 1000))
    assert scores["invented_objects"] is None


def test_corpus_bleu_pools_words_where_the_mean_of_images_does_not():
    captions, references = [list("abcd"), list("xy")], [[list("abcd")], [list("ab")]]
    assert bleu(captions, references)[0] == pytest.approx(100 * 4 / 6)
    assert mean_image_bleu(captions, references) == pytest.approx([50] * 4)


@given(st.lists(st.tuples(SENTENCES, st.lists(SENTENCES, min_size=1, max_size=3)), min_size=1))
def test_cider_is_bounded_and_ignores_order(pairs):
    score = cider(*zip(*pairs, strict=True))
    assert 0 <= score <= 1000 + 1e-9
    assert score == pytest.approx(cider(*zip(*reversed(pairs), strict=True)))


@pytest.mark.parametrize(
    ("caption", "invents"),
    [
        ("two women eat a hot dog", False),
        ("a man with a puppy", True),
        ("a man in an orange shirt", False),
        ("a man with oranges", True),
        ("a man on a couch", False),  # no box, but a reference names it
    ],
)
def test_invented_objects(caption, invents):
    def image(text, *labels):
        return CaptionedImage(
            "", (text,), objects=tuple(KnownObject(x, 0, 0, 1, 1) for x in labels)
        )

    images = [
        image("Lunch on the sofa.", "person", "hot dog"),
        image("A room.", "dog", "orange", "couch"),
        CaptionedImage("", ("Nobody marked this one.",)),
    ]
    assert invented_objects([caption, "a dog", "a dog"], images) == 50 * invents
