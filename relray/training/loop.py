"""Runs a recipe on Ray Train, and starts again from the checkpoint when a worker is lost."""

import signal
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import ray
import ray.train
import torch
from ray.train.torch import TorchTrainer, get_device
from ray.train.v2._internal.callbacks import DatasetsCallback
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

from relray.cluster.locations import refuse_vanishing
from relray.cluster.session import connect, is_private
from relray.errors import RelrayError
from relray.training import progress
from relray.training.backend import NoTorchSetUp
from relray.training.epochs import Worker
from relray.training.options import TrainOptions
from relray.training.output import TrainingOutput
from relray.training.placement import Placement, place
from relray.training.process_group import join_process_group
from relray.training.ranks import PeerLostError
from relray.training.recipe import Recipe
from relray.training.stream import stream

ATTEMPTS = 4  # in a row, without finishing an epoch
PATIENCE_MINUTES = 30  # for a cluster to grow: Ray Train tries to place the workers once a minute


def train(recipe: Recipe, options: TrainOptions) -> dict[str, Any]:
    """Train into `options.output`, or resume there, and return the run's summary."""
    refuse_vanishing(options.output)
    with TrainingOutput.claim(recipe, options) as output:
        if not output.finished:
            with connect(options.address), progress.relayed() as say:
                placement = place(options)
                work = partial(_work, ray.put(recipe), options, output.uri, placement.threads, say)
                _until_finished(work, placement, output)
        return output.summary()


def _work(
    recipe_ref: Any, options: TrainOptions, uri: str, threads: int, say: Callable[[str], None]
) -> None:
    progress.send_to(say)
    torch.set_num_threads(threads)
    device = get_device()
    join_process_group(device)
    recipe = ray.get(recipe_ref)
    Worker(recipe, options, device, stream).run(TrainingOutput.join(uri, recipe))


def _until_finished(work: Callable[[], None], placement: Placement, output: TrainingOutput) -> None:
    """Ray's own retries would also repeat bad input and bugs, and never forget an old loss."""
    failures_at: list[int] = []
    while True:
        try:
            return _run_workers(work, placement)
        except ray.train.ControllerError as error:
            raise RelrayError(
                f"Ray could not start {placement}: {str(error.controller_failure).split('. ')[0]}. "
                "Free or add nodes, or lower --workers."
            ) from error
        except ray.train.WorkerGroupError as error:
            for cause in error.worker_failures.values():
                if not isinstance(cause, WorkerHealthCheckFailedError | PeerLostError):
                    raise cause from error
            failures_at.append(output.summary()["epochs"])
            if failures_at.count(failures_at[-1]) == ATTEMPTS:
                raise RelrayError(
                    f"A worker died {ATTEMPTS} times in epoch {failures_at[-1] + 1}, most likely "
                    "out of memory: use larger nodes, more --workers or a smaller --batch-size."
                ) from error
            progress.say("A worker was lost. Resuming from the checkpoint.")


def _run_workers(work: Callable[[], None], placement: Placement) -> None:
    with ExitStack() as stack:
        trainer = _Trainer(
            lambda: work(),
            torch_config=NoTorchSetUp(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=placement.workers,
                use_gpu=placement.on_gpu,
                resources_per_worker=placement.resources,
            ),
            run_config=ray.train.RunConfig(
                # Only Ray's own bookkeeping goes here. Checkpoints go to the output.
                storage_path=stack.enter_context(tempfile.TemporaryDirectory()),
                failure_config=ray.train.FailureConfig(controller_failure_limit=PATIENCE_MINUTES),
            ),
        )
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            trainer.fit()
        except SystemExit:  # Ray's handler of Ctrl-C stops the workers, then exits with 0
            raise KeyboardInterrupt from None


class _Trainer(TorchTrainer):
    """Starts fewer idle actors: whenever one wakes, all of a CPU worker's threads wait."""

    def _create_default_callbacks(self) -> list[Any]:
        # `stream` makes its own datasets, and a private Ray ends with its driver.
        unused = (DatasetsCallback, *[PlacementGroupCleanerCallback] * is_private())
        return [c for c in super()._create_default_callbacks() if not isinstance(c, unused)]
