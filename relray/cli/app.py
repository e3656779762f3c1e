"""The command groups, and what every command shares."""

import json
from typing import Any

import click


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="relray")
def app() -> None:
    """Turn a bucket of photos into scene-graph and caption tables."""


@app.group()
def train() -> None:
    """Train or fine-tune a model on Ray Train."""


@app.group("eval")
def evaluate() -> None:
    """Score a model on a labelled data set."""


json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_json(result: Any) -> None:
    click.echo(json.dumps(result, default=str))
