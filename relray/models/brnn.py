"""The network of "Natural Language Guided Visual Relationship Detection" (Liao et al.).

Names and equation numbers are the paper's: step 1 is the subject, 2 the layout, 3 the object.

Everything here broadcasts. Subjects [n, 1, ...] and objects [1, n, ...] give all n x n pairs, and
whatever depends on one object alone is then computed once for it, not once for each pair.
"""

from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn

from relray.models.onednn import Linear

SPATIAL = 12
HIDDEN = 128


def soft_embedding(p: Tensor, W_word2vec: Tensor) -> Tensor:
    """Equation 4: class distributions [..., N] weigh the classes' word vectors [N, 300]."""
    return p @ W_word2vec


def spatial_vector(box1: Tensor, box3: Tensor) -> Tensor:
    """Equation 5: two normalised (centre x, centre y, width, height) boxes give s, [..., 12]."""
    box1, box3 = torch.broadcast_tensors(box1, box3)
    x1, y1, w1, h1 = box1.unbind(-1)
    x3, y3, w3, h3 = box3.unbind(-1)
    W = torch.maximum(x1 + w1 / 2, x3 + w3 / 2) - torch.minimum(x1 - w1 / 2, x3 - w3 / 2)
    H = torch.maximum(y1 + h1 / 2, y3 + h3 / 2) - torch.minimum(y1 - h1 / 2, y3 - h3 / 2)
    # The paper misprints the second offset as (x1 - x3) / H.
    relative = [(x1 - x3) / W, (y1 - y3) / H, torch.log(w1 / w3), torch.log(h1 / h3)]
    return torch.stack([x1, y1, w1, h1, *relative, x3, y3, w3, h3], dim=-1)


def joint_probability(p_subject: Tensor, p_predicate: Tensor, p_object: Tensor) -> Tensor:
    """Equation 7: p(Os) p(r | Os, Oo) p(Oo), from [...], [..., K] and [...]."""
    return p_subject[..., None] * p_predicate * p_object[..., None]


class Recurrence(nn.Module):
    """Equation 1: h[t] = ReLU(Wx x[t] + Wh h[t - 1] + b). On reversed steps it is equation 2.

    Each x[t] comes in parts, whose shapes may differ, and Wx in as many blocks of columns.
    """

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.W_x = nn.ModuleList(Linear(w, HIDDEN, bias=i == 0) for i, w in enumerate(widths))
        self.W_h = Linear(HIDDEN, HIDDEN, bias=False)

    def forward(self, steps: Sequence[Sequence[Tensor]]) -> list[Tensor]:
        h: list[Tensor] = []
        for x in steps:
            previous = [self.W_h(h[-1])] if h else []  # the state before the first step is zero
            h.append(_sum([*_products(self.W_x, x), *previous]).relu_())
        return h


class BRNN(nn.Module):
    spatial_mean: Tensor
    spatial_std: Tensor

    def __init__(self, dimensions: int, predicates: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.dimensions = dimensions  # of a word vector
        self.register_buffer("spatial_mean", torch.zeros(SPATIAL))
        self.register_buffer("spatial_std", torch.ones(SPATIAL))
        self.spatial_mlp = nn.Sequential(
            Linear(SPATIAL, HIDDEN), nn.ReLU(True), Linear(HIDDEN, dimensions), nn.ReLU(True)
        )
        self.forwards = nn.ModuleList([Recurrence(dimensions), Recurrence(HIDDEN, HIDDEN)])
        self.backwards = nn.ModuleList([Recurrence(dimensions), Recurrence(HIDDEN, HIDDEN)])
        self.W_y = nn.ModuleList(Linear(HIDDEN, predicates + 1, bias=i == 0) for i in range(6))
        self.dropout = nn.Dropout(dropout)

    def forward(self, x1: Tensor, s: Tensor, x3: Tensor) -> Tensor:
        """y, [..., K + 1]. Its softmax is p(r | Os, Oo), and the last class is "no relation"."""
        x2 = self.spatial_mlp((s - self.spatial_mean) / self.spatial_std)
        # Word vectors have unit length; this gives their entries unit variance.
        x1, x3 = (self.dropout(x) * x.shape[-1] ** 0.5 for x in (x1, x3))

        steps: list[Sequence[Tensor]] = [[x1], [x2], [x3]]
        for forward, backward in zip(self.forwards, self.backwards, strict=True):
            h_forward = forward(steps)  # equation 1
            h_backward = backward(steps[::-1])[::-1]  # equation 2
            steps = list(zip(h_forward, h_backward, strict=True))

        # Equation 6: each of the six states has its own matrix, and the first also holds b_y.
        return _sum(_products(self.W_y, map(self.dropout, h_forward + h_backward)))


def _products(matrices: nn.ModuleList, vectors: Iterable[Tensor]) -> list[Tensor]:
    return [W(x) for W, x in zip(matrices, vectors, strict=True)]


def _sum(terms: list[Tensor]) -> Tensor:
    return reduce(torch.add, terms)
