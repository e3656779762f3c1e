"""Recall of (subject, predicate, object) triplets, as each published protocol counts it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from relray.models.boxes import enclosing, iou

CUTS = (50, 100)  # the K of R@K
MIN_IOU = 0.5
MISSED = np.iinfo(np.int32).max


@dataclass(frozen=True, kw_only=True)
class Protocol:
    all_pairs: bool  # with true boxes: every ordered pair competes, or one for each annotated row
    one_to_one: bool  # a prediction is used up by the truth that it hits
    per_image: bool  # recall is the mean over images, not over rows


PROTOCOLS = {
    "vrd": Protocol(all_pairs=False, one_to_one=True, per_image=False),  # Lu et al.'s code
    "vrd-all-pairs": Protocol(all_pairs=True, one_to_one=True, per_image=False),
    "vg150": Protocol(all_pairs=True, one_to_one=False, per_image=True),  # Scene-Graph-Benchmark
}


class Triplets(NamedTuple):
    """One image's truths, or its predictions, best first."""

    names: np.ndarray  # [m, 3] int: subject class, predicate, object class
    boxes: np.ndarray  # [m, 2, 4] xyxy: the subject's and the object's


def overlaps(predicted: Triplets, true: Triplets, *, phrase: bool = False) -> np.ndarray:
    """[predictions, truths]: the lesser IoU of the two ends, or 0 where that is no match.

    A phrase is judged by its union box instead.
    """
    result = np.zeros((len(predicted.names), len(true.names)))
    rows, columns = (predicted.names[:, None] == true.names).all(axis=-1).nonzero()
    a, b = predicted.boxes[rows], true.boxes[columns]
    if phrase:
        result[rows, columns] = iou(enclosing(a[:, 0], a[:, 1]), enclosing(b[:, 0], b[:, 1]))
    else:
        result[rows, columns] = iou(a, b).min(axis=-1)
    return np.where(result >= MIN_IOU, result, 0)


def hit_ranks(overlap: np.ndarray, protocol: Protocol) -> np.ndarray:
    """For each truth, the rank (from 0) of the prediction that hits it, or `MISSED`."""
    ranks = np.full(overlap.shape[1], MISSED)
    for rank in np.flatnonzero(overlap.any(axis=1)):
        open_truths = overlap[rank] * (ranks == MISSED)
        if open_truths.any():
            ranks[open_truths.argmax() if protocol.one_to_one else open_truths > 0] = rank
    return ranks


def recalls(
    ranks: Sequence[np.ndarray], predicates: Sequence[np.ndarray], protocol: Protocol
) -> dict[str, float]:
    """R@K, and its mean over the predicates that occur, in percent. Both lists are by image."""
    image = np.repeat(np.arange(len(ranks)), [len(own) for own in ranks])
    rank, predicate = np.concatenate(ranks), np.concatenate(predicates)

    def recall(cut: int, rows: np.ndarray) -> float:
        weights = 1 / np.bincount(image[rows])[image[rows]] if protocol.per_image else None
        return 100 * float(np.average(rank[rows] < cut, weights=weights))

    each = [predicate == value for value in np.unique(predicate)]
    return {
        **{f"R@{cut}": recall(cut, np.arange(len(rank))) for cut in CUTS},
        **{f"mR@{cut}": float(np.mean([recall(cut, rows) for rows in each])) for cut in CUTS},
    }
