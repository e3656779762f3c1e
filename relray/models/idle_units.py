"""Leaving out the hidden units of a feed-forward layer that no photo makes fire.

A third of DETR's are such. Units that are merely rare must stay: dropping those with just
0.2% of the output's energy costs a point of AP.
"""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

BLOCK = 64  # units, which a CPU computes together


class HiddenUnits(nn.Identity):
    """Marks the ReLUs that `writer` feeds and `reader` reads."""

    def __init__(self, writer: nn.Linear, reader: nn.Linear) -> None:
        super().__init__()
        self.layers = writer, reader  # a tuple, so they are not registered as submodules again


def _marks(network: nn.Module) -> dict[str, HiddenUnits]:
    return {name: mark for name, mark in network.named_modules() if isinstance(mark, HiddenUnits)}


@torch.no_grad()
def survey(network: nn.Module, batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """For each mark, which units ever fire. The photos should show every class."""
    marks = _marks(network)
    fires = {m: torch.zeros(m.layers[0].out_features, dtype=torch.bool) for m in marks.values()}

    def watch(mark: HiddenUnits, inputs: tuple[Tensor]) -> None:
        fires[mark] |= inputs[0].flatten(0, -2).any(0)

    hooks = [mark.register_forward_pre_hook(watch) for mark in marks.values()]
    for batch in batches if marks else ():
        network(batch)
    for hook in hooks:
        hook.remove()
    return {f"{name}.fires": fires[mark] for name, mark in marks.items()}


@torch.no_grad()
def prune(network: nn.Module, surveyed: Mapping[str, Tensor]) -> None:
    for name, mark in _marks(network).items():
        (writer, reader), fires = mark.layers, surveyed[f"{name}.fires"]
        blocks = -(-int(fires.sum()) // BLOCK)
        kept = fires.argsort(descending=True, stable=True)[: blocks * BLOCK]
        writer.weight.data, writer.bias.data = writer.weight[kept], writer.bias[kept]
        reader.weight.data = reader.weight[:, kept]
