"""The argument and the options that every `relray train` command shares."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import click

from relray.cli.app import json_option, print_json
from relray.training.options import DEVICES, PRECISIONS, TrainOptions

Command = Callable[..., Any]
_COUNT = click.IntRange(min=1)


def train_options(
    *, epochs: int, batch_size: int, learning_rate: float
) -> Callable[[Command], Command]:
    """Give a command OUTPUT and the shared options as `options`, and print what it returns."""
    parameters = [
        click.argument("output"),
        click.option("--init", metavar="shipped|PATH", help="Start from this model."),
        click.option("--epochs", type=_COUNT, default=epochs, help="Passes over the data."),
        click.option(
            "--batch-size", type=_COUNT, default=batch_size, help="Of all workers together."
        ),
        click.option(
            "--learning-rate",
            type=click.FloatRange(min=0, min_open=True),
            default=learning_rate,
            help="At its peak.",
        ),
        click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0),
        click.option("--workers", type=_COUNT, default=1, help="Each takes one GPU, or some CPUs."),
        click.option("--device", type=click.Choice(DEVICES), default="auto"),
        click.option("--precision", type=click.Choice(PRECISIONS), default="auto"),
        click.option("--address", metavar="HOST:PORT", help="A Ray cluster to train on."),
        json_option,
    ]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(as_json: bool, **values: Any) -> None:
            shared = {f.name: values.pop(f.name) for f in dataclasses.fields(TrainOptions)}
            summary = command(options=TrainOptions(**shared), **values)
            (print_json if as_json else _print_summary)(summary)

        return functools.reduce(lambda inner, add: add(inner), reversed(parameters), run)

    return decorate


def _print_summary(summary: dict[str, Any]) -> None:
    kept = f"{summary['output']} holds epoch {summary['best_epoch']} of {summary['epochs']}"
    figures = ", ".join(f"{name} {value:.4g}" for name, value in summary["best"].items())
    click.echo(f"{kept}: {figures}" if figures else kept)
