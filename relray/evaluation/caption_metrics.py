"""BLEU and CIDEr, in points. A sentence is a list of words; each image has several references."""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

from nltk.translate.bleu_score import corpus_bleu
from nltk.util import ngrams

Sentence = Sequence[str]
ORDERS = (1, 2, 3, 4)
LENGTH_SIGMA = 6  # CIDEr-D's tolerance for a difference in length, in words


def bleu(captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> list[float]:
    """Corpus BLEU-1 to BLEU-4."""
    weights = [(1 / order,) * order for order in ORDERS]
    with warnings.catch_warnings(action="ignore"):  # nltk warns whenever a score is 0
        return [100 * score for score in corpus_bleu(references, captions, weights)]


def mean_image_bleu(
    captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]
) -> list[float]:
    """BLEU-1 to BLEU-4 as the paper takes them: of each image alone, then averaged."""
    scores = [bleu([caption], [truth]) for caption, truth in zip(captions, references, strict=True)]
    return [fmean(column) for column in zip(*scores, strict=True)]


def cider(captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]]) -> float:
    """CIDEr-D, which COCO's evaluation reports as CIDEr. N-grams are weighted on `references`."""
    return 1000 * fmean(_mean_similarity(captions, references, order) for order in ORDERS)


def _mean_similarity(
    captions: Sequence[Sentence], references: Sequence[Sequence[Sentence]], order: int
) -> float:
    images_with = Counter(
        gram for truth in references for gram in {g for line in truth for g in ngrams(line, order)}
    )

    def tf_idf(sentence: Sentence) -> dict[tuple[str, ...], float]:
        return {
            gram: count * math.log(len(references) / max(images_with[gram], 1))
            for gram, count in Counter(ngrams(sentence, order)).items()
        }

    def similarity(caption: Sentence, reference: Sentence) -> float:
        said, true = tf_idf(caption), tf_idf(reference)
        clipped = sum(min(said[gram], true[gram]) * true[gram] for gram in said if gram in true)
        norms = math.hypot(*said.values()) * math.hypot(*true.values())
        length_penalty = math.exp(-((len(caption) - len(reference)) ** 2) / (2 * LENGTH_SIGMA**2))
        return clipped / norms * length_penalty if norms else 0.0

    return fmean(
        fmean(similarity(caption, reference) for reference in truth)
        for caption, truth in zip(captions, references, strict=True)
    )
