"""A training run's folder: the best model so far at the top, and the run itself in `_training`."""

import json
import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch

from relray.errors import RelrayError
from relray.storage.folder import Folder, open_folder
from relray.storage.lease import acquire
from relray.training import checkpoint
from relray.training.options import TrainOptions
from relray.training.progress import say
from relray.training.recipe import Recipe

FORMAT = 1
RUN = "_training"
RECORD = f"{RUN}/run.json"
CHECKPOINT = f"{RUN}/checkpoint.safetensors"
LEASE = f"{RUN}/lease.json"
History = list[dict[str, float]]  # one entry for each finished epoch


class TrainingOutput:
    def __init__(self, folder: Folder, recipe: Recipe) -> None:
        self.folder, self.recipe, self.uri = folder, recipe, folder.uri

    @classmethod
    @contextmanager
    def claim(cls, recipe: Recipe, options: TrainOptions) -> Iterator[Self]:
        """On the driver: start a run in an empty folder, or take up the same run again."""
        output = cls(open_folder(options.output), recipe)
        is_ours = output.folder.exists(RECORD)
        if not (is_ours or all(name.startswith(f"{RUN}/") for name in output.folder.names())):
            raise RelrayError(f"{output.uri} already holds other files: name a new OUTPUT.")
        settings = {"recipe": type(recipe).__name__, **options.settings, **recipe.settings}
        lease = acquire(output.folder, LEASE, {}, say)
        try:
            output._adopt(json.loads(json.dumps(settings)))
            yield output
        finally:
            lease.release()

    @classmethod
    def join(cls, uri: str, recipe: Recipe) -> Self:
        """On a worker: the folder that the driver has claimed."""
        folder = open_folder(uri)
        if not folder.exists(RECORD):
            raise RelrayError(
                f"A worker on another node cannot see {uri}: "
                "train into an s3:// prefix, or a folder that every node has mounted."
            )
        return cls(folder, recipe)

    @property
    def finished(self) -> bool:
        return self._record()["finished"]

    def summary(self) -> dict[str, Any]:
        history = self._record()["history"]
        best = self._best(history) if history else {}
        return {
            "output": self.uri,
            "epochs": len(history),
            "best_epoch": best.get("epoch"),
            "best": {k: v for k, v in best.items() if k not in ("epoch", "train_loss", "seconds")},
            "history": history,
        }

    def restore(self, model: torch.nn.Module, optimizer: torch.optim.Optimizer) -> History:
        """Load the last finished epoch, if there is one."""
        if self.folder.exists(CHECKPOINT):
            return checkpoint.restore(self.folder.read(CHECKPOINT), model, optimizer)
        return self._record()["history"] if self.finished else []

    def commit(
        self, model: torch.nn.Module, optimizer: torch.optim.Optimizer, history: History
    ) -> None:
        """Keep the epoch that ends `history`. It is done again unless its checkpoint lands."""
        if self._best(history) is history[-1]:
            with tempfile.TemporaryDirectory() as local:
                self.recipe.save(model, Path(local))
                self.folder.upload(Path(local))
        self._write_curves(history[-1])
        self.folder.write(CHECKPOINT, checkpoint.dump(model, optimizer, history))
        self._write_record({**self._record(), "history": history})

    def finish(self, history: History) -> None:
        self._write_record({**self._record(), "history": history, "finished": True})
        self.folder.delete(CHECKPOINT)

    def _adopt(self, settings: dict[str, Any]) -> None:
        """Settings may change only until the first epoch is kept."""
        if not (self.folder.exists(CHECKPOINT) or (self.folder.exists(RECORD) and self.finished)):
            self._write_record(
                {"format": FORMAT, "settings": settings, "history": [], "finished": False}
            )
        before = self._record()["settings"]
        changes = [
            f"{name} was {before.get(name)!r:.60}, is {settings.get(name)!r:.60}"
            for name in {**before, **settings}
            if before.get(name) != settings.get(name)
        ]
        if changes:
            raise RelrayError(
                f"{self.uri} was trained with other settings ({'; '.join(changes)}): "
                "repeat them to resume, or name a new OUTPUT."
            )

    def _best(self, history: History) -> dict[str, float]:
        direction, name = self.recipe.best_by
        scored = [entry for entry in history if not math.isnan(entry.get(name, math.nan))]
        choose = {"min": min, "max": max}[direction]
        return choose(reversed(scored), key=lambda entry: entry[name], default=history[-1])

    def _record(self) -> dict[str, Any]:
        record = json.loads(self.folder.read(RECORD))
        if record["format"] > FORMAT:
            raise RelrayError(f"{self.uri} was written by a newer relray: upgrade to resume it.")
        return record

    def _write_record(self, record: dict[str, Any]) -> None:
        self.folder.write(RECORD, json.dumps(record, indent=1).encode())

    def _write_curves(self, entry: dict[str, float]) -> None:
        """A TensorBoard file for each epoch, because S3 cannot append."""
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

        event = Event(wall_time=time.time(), step=int(entry["epoch"]))
        for name, value in entry.items():
            if name != "epoch":
                event.summary.value.add(tag=name, simple_value=value)
        with self.folder.create(f"{RUN}/curves/events.out.tfevents.{event.step:06}") as path:
            writer = RecordWriter(str(path))
            writer.write(event.SerializeToString())
            writer.close()
