"""How high a search puts the image that each query describes."""

import numpy as np


def true_ranks(scores: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The rank, from 1, of image `truth[q]` in row q of `scores` [queries, images].

    Images with the same caption tie. Search lists those in the order of the table, and so do we.
    """
    own = np.take_along_axis(scores, truth[:, None], axis=1)
    earlier = np.arange(scores.shape[1]) < truth[:, None]
    return 1 + ((scores > own) | ((scores == own) & earlier)).sum(axis=1)


def rank_figures(ranks: np.ndarray) -> dict[str, float]:
    recalls = {f"R@{k}": 100 * float(np.mean(ranks <= k)) for k in (1, 5, 10)}
    return {**recalls, "mean_rank": float(ranks.mean()), "median_rank": float(np.median(ranks))}
