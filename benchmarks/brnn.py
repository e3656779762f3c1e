"""The BRNN on all pairs of 100 objects, beside a plain `nn.RNN` on the same pairs."""

import argparse
import time
from collections.abc import Callable

import numpy as np
import torch

from relray import load_relations
from relray.models.brnn import HIDDEN
from relray.models.records import Detections
from relray.models.scene_graph import edges
from relray.settings import Settings

OBJECTS = 100
SIZE = (640, 480)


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
    model = load_relations()
    labels = model.words.words[100 : 100 + OBJECTS]
    corners = rng.uniform(size=(OBJECTS, 2, 2)) * SIZE
    boxes = np.sort(corners, axis=1).reshape(-1, 4).astype(np.float32)
    certain = np.eye(OBJECTS, dtype=np.float32)
    crowded = Detections(labels, certain, boxes, SIZE)
    usual = Detections(labels, certain[:8], boxes[:8], SIZE)
    threshold = Settings().min_edge_score

    # The plain side is given its inputs ready made, and stops before the output layer.
    plain = torch.nn.RNN(model.words.dimensions, HIDDEN, 2, "relu", bidirectional=True)
    steps = torch.randn(3, OBJECTS * (OBJECTS - 1), model.words.dimensions)

    times = median_milliseconds(
        {
            "nn.RNN": lambda: plain(steps),
            "predict": lambda: model.predict(labels, boxes, SIZE),
            "edges, 8 objects": lambda: edges(model, [usual], threshold),
            "edges, 100 objects, no threshold": lambda: edges(model, [crowded], 0),
        },
        arguments.repeats,
    )
    for name, milliseconds in times.items():
        print(f"{name:34}{milliseconds:8.1f} ms")
    print(f"predict is {times['nn.RNN'] / times['predict']:.1f} times as fast as nn.RNN")


if __name__ == "__main__":
    main()
