"""A small recipe with every trait that makes several workers differ from one."""

import os
import signal
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.nn import functional

from relray.errors import RelrayError
from relray.training import ranks
from relray.training.options import TrainOptions
from relray.training.recipe import Recipe, fingerprint

EXAMPLES = 90
STEPS = 9  # in an epoch


def options(output, **changes):
    defaults = {"epochs": 4, "batch_size": 10, "learning_rate": 0.05, "precision": "fp32"}
    return TrainOptions(output=str(output), **{**defaults, "device": "cpu", **changes})


def drop_unreadable(rows):
    """Two rows in three are unreadable, so a worker's whole share often is."""
    return rows, rows % 3 == 0


class Toy(Recipe):
    """Regression. At step `fails_at`, the last worker calls `fail`, once if there is a `marker`."""

    max_gradient_norm = 5.0

    def __init__(self, *, dropout=0.0, fails_at=None, fail=None, marker=None, data_seed=0):
        self.x = np.random.default_rng(data_seed).normal(size=(EXAMPLES, 4)).astype(np.float32)
        self.y = self.x @ np.float32([1, -2, 0.5, 0])
        self.settings = {"dropout": dropout, "data": fingerprint(self.x)}
        self.fails_at, self.fail, self.marker, self.steps = fails_at, fail, marker, 0

    def build(self):
        dropout = nn.Dropout(self.settings["dropout"])
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), dropout, nn.Linear(8, 1), nn.Flatten(0))
        model.unused = nn.Parameter(torch.ones(2))
        return model

    def examples(self, rng):
        return rng.permutation(EXAMPLES)

    def load(self, rows):
        self.steps += 1
        is_due = self.steps == self.fails_at and ranks.rank() == ranks.world_size() - 1
        if is_due and not (self.marker and Path(self.marker).exists()):
            if self.marker:
                Path(self.marker).touch()
            self.fail()
        if self.reader:
            rows, readable = rows
            rows = rows[readable]
        return {"x": self.x[rows], "y": self.y[rows]}

    def loss(self, model, batch):
        return functional.mse_loss(model(batch["x"]), batch["y"]), len(batch["y"])

    def validate(self, model):
        device = model.unused.device
        batch = {"x": torch.tensor(self.x).to(device), "y": torch.tensor(self.y).to(device)}
        return {"loss": self.loss(model, batch)[0].item()}

    def save(self, model, folder):
        safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")


class Patchy(Toy):
    reader = staticmethod(drop_unreadable)


class Contrastive(Toy):
    def loss(self, model, batch):
        guesses, truths = model(batch["x"]), batch["y"]
        if model.training:
            guesses, truths = ranks.gather(guesses), ranks.gather(truths)
        similarity = -((guesses[:, None] - truths) ** 2)
        diagonal = torch.arange(len(truths), device=truths.device)
        return functional.cross_entropy(similarity, diagonal), len(truths)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def refuse():
    raise RelrayError("Bad data: fix it.")


def losses(summary):
    return [entry[name] for entry in summary["history"] for name in ("train_loss", "loss")]
