"""Ray Data fetches and decodes a worker's batches ahead of its steps."""

import math
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import ray

READERS = 4  # tasks at once, for each worker
BATCHES_PER_TASK = 8


def stream(read: Callable[[np.ndarray], Any], shares: list[np.ndarray]) -> Iterator[Any]:
    """`map(read, shares)`, in the cluster. Every worker gets all its steps, in order."""
    context = ray.data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = False
    shared = ray.put((read, shares))

    def read_steps(steps: dict[str, np.ndarray]) -> pa.Table:
        read, shares = ray.get(shared)
        batches = [pickle.dumps(read(shares[step]), protocol=5) for step in steps["item"]]
        return pa.table({"batch": pa.array(batches, pa.large_binary())})

    tasks = math.ceil(len(shares) / BATCHES_PER_TASK)
    # The workers may hold every CPU, so nothing here may wait for one. `range` and `from_arrow` do.
    steps = ray.data.from_items(list(range(len(shares))), override_num_blocks=tasks)
    batches = steps.map_batches(
        read_steps,
        batch_size=None,
        compute=ray.data.TaskPoolStrategy(size=READERS),
        num_cpus=0,
    )
    return (pickle.loads(row["batch"]) for row in batches.iter_rows())
