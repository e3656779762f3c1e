"""The BRNN on all pairs of 100 objects, beside a plain `nn.RNN` on the same pairs."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from relray import load_relations
from relray.models.brnn import HIDDEN, SPATIAL, spatial_vector
from relray.models.records import Detections
from relray.models.scene_graph import edges
from relray.settings import Settings

OBJECTS = 100
SIZE = (640, 480)


class PlainBrnn(nn.Module):
    """The same network as one would first write it: each pair is a sequence for `nn.RNN`."""

    def __init__(self, dimensions: int, predicates: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(
            nn.Linear(SPATIAL, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, dimensions), nn.ReLU()
        )
        self.rnn = nn.RNN(dimensions, HIDDEN, 2, "relu", bidirectional=True)
        self.output = nn.Linear(6 * HIDDEN, predicates + 1)

    def forward(self, x: Tensor, layout: Tensor) -> Tensor:
        s, o = (1 - torch.eye(len(x))).nonzero().T
        between = self.mlp(spatial_vector(layout[s], layout[o]))
        states, _ = self.rnn(torch.stack([x[s], between, x[o]]))
        return self.output(states.transpose(0, 1).flatten(1)).softmax(-1)


def median_milliseconds(works: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The works take turns, so that a slow spell of the machine falls on all of them."""
    seconds: dict[str, list[float]] = {name: [] for name in works}
    for _ in range(1 + repeats):
        for name, work in works.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: 1000 * float(np.median(times[1:])) for name, times in seconds.items()}


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    rng = np.random.default_rng(0)
    model, exact = load_relations(), load_relations(precision="fp32")
    labels = model.words.words[100 : 100 + OBJECTS]
    corners = rng.uniform(size=(OBJECTS, 2, 2)) * SIZE
    boxes = np.sort(corners, axis=1).reshape(-1, 4).astype(np.float32)
    certain = np.eye(OBJECTS, dtype=np.float32)
    crowded = Detections(labels, certain, boxes, SIZE)
    usual = Detections(labels, certain[:8], boxes[:8], SIZE)
    thresholds = Settings.min_edge_score, Settings.min_place_score

    plain = PlainBrnn(model.words.dimensions, len(model.predicates))
    x, layout = torch.randn(OBJECTS, model.words.dimensions), torch.rand(OBJECTS, 4)
    steps = torch.randn(3, OBJECTS * (OBJECTS - 1), model.words.dimensions)

    times = median_milliseconds(
        {
            "the model on nn.RNN": lambda: plain(x, layout),
            "its nn.RNN alone": lambda: plain.rnn(steps),
            "predict": lambda: model.predict(labels, boxes, SIZE),
            "predict, in fp32": lambda: exact.predict(labels, boxes, SIZE),
            "edges, 8 objects": lambda: edges(model, [usual], *thresholds),
            "edges, 100 objects, no threshold": lambda: edges(model, [crowded], 0),
        },
        arguments.repeats,
    )
    for name, milliseconds in times.items():
        print(f"{name:34}{milliseconds:8.1f} ms")
    for name in list(times)[:2]:
        print(f"predict is {times[name] / times['predict']:.1f} times as fast as {name}")


if __name__ == "__main__":
    main()
