"""Rounding a network's activations and weights to 8 bits, in a form that OpenVINO runs as int8.

A network marks the tensors that may be rounded with `Rounding`. `calibrate` measures their ranges
on sample photos, and `quantise` turns the marks into real rounding.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

Layer = nn.Conv2d | nn.Linear


class Rounding(nn.Module):
    """Marks the input of `readers`. It changes nothing until `quantise` gives it a range.

    With `balance`, loud channels are first turned down and the readers' weights turned up to
    match, so that a few outliers do not use up the 256 levels. That is only sound if nothing
    else reads the tensor. A `signed` range is as wide below zero as above.
    """

    def __init__(self, *readers: Layer, balance: bool = True, signed: bool = False) -> None:
        super().__init__()
        self.readers = readers  # a tuple, so they are not registered as submodules again
        self.balance, self.signed = balance, signed
        self.channel_axis = -1 if readers and isinstance(readers[0], nn.Linear) else 1
        self.gain: Tensor | None = None
        self.grid: tuple[float, int] | None = None  # (step, the level that stands for zero)

    def forward(self, x: Tensor) -> Tensor:
        if self.grid is None:
            return x
        if self.gain is not None:
            x = x * self.gain
        return torch.fake_quantize_per_tensor_affine(x, *self.grid, 0, 255)


def round_input(owners: Sequence[nn.Module], names: Sequence[str]) -> None:
    """Puts one mark before each owner's layers of these names, which all read the same tensor."""
    places = [(owner, name, getattr(owner, name)) for owner in owners for name in names]
    mark = Rounding(*(layer for _, _, layer in places))
    for owner, name, layer in places:
        setattr(owner, name, nn.Sequential(mark, layer))


class _RoundedWeight(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.steps = weight.flatten(1).abs().amax(1).clamp(min=1e-12) / 127  # one an output
        self.zeros = torch.zeros(len(weight), dtype=torch.int32)

        levels = weight.flatten(1) / self.steps[:, None]
        kernel = weight[0, 0].numel()
        groups = levels.view(-1, kernel) if kernel > 1 else levels
        weight.copy_(
            (_round_keeping_sums(groups).view_as(levels) * self.steps[:, None]).view_as(weight)
        )

    def forward(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(weight, self.steps, self.zeros, 0, -128, 127)


def _round_keeping_sums(rows: Tensor) -> Tensor:
    """Rounds the closest calls the other way, until each row's errors cancel.

    Neighbouring inputs are alike, so it is mostly the sum of their weights' errors that shows.
    """
    rounded = rows.round()
    shortfall = (rows - rounded).sum(-1, keepdim=True).round()
    closeness = ((rounded - rows) * shortfall.sign()).argsort(stable=True).argsort()
    return rounded + shortfall.sign() * (closeness < shortfall.abs())


def _marks(network: nn.Module) -> dict[str, Rounding]:
    return {name: mark for name, mark in network.named_modules() if isinstance(mark, Rounding)}


@torch.no_grad()
def calibrate(network: nn.Module, batches: Iterable[Tensor]) -> dict[str, Tensor]:
    """Each mark's gain for each channel, and the range of its tensor after that gain."""
    seen: dict[nn.Module, list[Tensor]] = defaultdict(list)

    def watch(mark: Rounding, inputs: tuple[Tensor]) -> None:
        by_channel = inputs[0].movedim(mark.channel_axis, 0).flatten(1)
        seen[mark].append(torch.stack([by_channel.amin(1), by_channel.amax(1)]))

    hooks = [mark.register_forward_pre_hook(watch) for mark in _marks(network).values()]
    for batch in batches:
        network(batch)
    for hook in hooks:
        hook.remove()

    ranges = {}
    for name, mark in _marks(network).items():
        extremes = torch.stack(seen[mark])  # [photos, low and high, channels]
        if mark.balance:
            loudness = extremes.abs().amax((0, 1))
            gain = loudness.clamp(min=loudness.mean() / 4).rsqrt()
            ranges[f"{name}.gain"] = gain
            extremes = extremes * gain
        # A typical photo's extremes, not the worst's: rare clipping costs less than coarse steps.
        low, high = extremes[:, 0].amin(1).mean(), extremes[:, 1].amax(1).mean()
        ranges[f"{name}.range"] = torch.stack([low.clamp(max=0), high])
    return ranges


@torch.no_grad()
def quantise(network: nn.Module, ranges: Mapping[str, Tensor]) -> None:
    """Make every mark round its tensor, and its readers round their weights."""
    for name, mark in _marks(network).items():
        low, high = ranges[f"{name}.range"].tolist()
        step = (high - low) / 255
        mark.grid = (max(-low, high) / 127, 128) if mark.signed else (step, round(-low / step))
        if mark.balance:
            gain = ranges[f"{name}.gain"]
            mark.gain = gain.view(1, -1, 1, 1) if mark.channel_axis == 1 else gain
        for reader in mark.readers:
            if mark.gain is not None:
                reader.weight.div_(mark.gain)
            parametrize.register_parametrization(reader, "weight", _RoundedWeight(reader.weight))
