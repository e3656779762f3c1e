"""`relray run`."""

import time
from collections.abc import Callable
from typing import Any

import click

from relray.cli.app import app, json_option, models_option, print_json
from relray.models.runtime import PRECISIONS
from relray.pipeline.options import DEVICES, RunOptions
from relray.settings import PRESETS, Settings

_COUNT, _SHARE = click.IntRange(min=1), click.FloatRange(0, 1)
_MODEL = "shipped|PATH|HUB_ID"


def _option(flag: str, text: str, **details: Any) -> Callable[[Any], Any]:
    """It is None unless given, so that a preset or the output can decide."""
    name = flag.removeprefix("--").replace("-", "_")
    if default := getattr(Settings, name, None) or getattr(RunOptions, name, None):
        text += f"  [default: {','.join(default) if isinstance(default, tuple) else default}]"
    return click.option(flag, help=text, **details)


@app.command()
@click.argument("source")
@click.argument("output")
@_option("--include", "Only paths that match. Repeatable.", metavar="GLOB", multiple=True)
@_option("--exclude", "No paths that match. Repeatable.", metavar="GLOB", multiple=True)
@_option("--limit", "A trial: process this many images at most.", type=_COUNT)
@_option("--dry-run", "Count what would be done, and change nothing.", is_flag=True)
@_option("--retry-failed", "Try every image in the errors table again.", is_flag=True)
@_option("--prune", "Drop the images that have left this source.", is_flag=True)
@_option("--yes", "Prune a large share without asking.", is_flag=True)
@_option("--max-failed-share", "Stop when more first attempts than this fail.", type=_SHARE)
@_option("--preset", "fast: smaller detector input. exact: fp32.", type=click.Choice(PRESETS))
@_option("--tasks", "The tables to fill.", metavar="TASK,...")
@_option("--detector", "The object detector.", metavar="PATH|HUB_ID")
@_option("--detector-side", "The shorter side it sees. Another detector has its own.", type=int)
@_option("--labels", "What an open-vocabulary detector looks for.", metavar="LABEL,...")
@_option("--boxes", "Your own boxes, in place of a detector.", metavar="COCO_JSON")
@_option("--relations", "The relationship model.", metavar="shipped|PATH")
@_option("--captioner", "The caption model.", metavar=_MODEL)
@_option("--embedder", "The model that embeds images for search.", metavar=_MODEL)
@_option("--min-object-score", "Keep detections from this score up; 0 keeps all.", type=_SHARE)
@_option("--min-edge-score", "Keep relationships from this score up.", type=_SHARE)
@_option("--min-place-score", "The same for 'behind' and the like, of sure objects.", type=_SHARE)
@_option("--device", "auto: GPUs, if any.", type=click.Choice(DEVICES), envvar="RELRAY_DEVICE")
@_option("--precision", "auto: the hardware's fastest.", type=click.Choice(PRECISIONS))
@models_option
@_option("--address", "A Ray cluster to join. Also RAY_ADDRESS.", metavar="HOST:PORT|auto")
@_option("--workers", "Model workers, if not as many as fit.", type=_COUNT)
@_option("--gpu-share", "How much of a GPU each takes.", type=click.FloatRange(0.01, 1))
@_option("--batch-size", "Images that the models take at once, if not up to 16.", type=_COUNT)
@_option("--decoders", "Processes that fetch and decode, if not as many as needed.", type=_COUNT)
@_option("--wait", "Give up after this many seconds without a result.", type=_COUNT)
@json_option
def run(source: str, output: str, as_json: bool, **options: Any) -> None:
    """Turn the images of SOURCE into tables in OUTPUT. The same command again resumes.

    SOURCE is a folder, an s3:// prefix, a manifest or tar shards. OUTPUT is a folder or an s3://
    prefix. It keeps the settings of its first run (--tasks to --min-place-score): later runs
    inherit them.
    """
    began = time.monotonic()
    from relray.pipeline import job

    summary = job.run(source, output, **options)
    summary["seconds"] = round(time.monotonic() - began, 2)
    if as_json:
        print_json(summary)
    else:
        click.echo(_forecast(summary) if options["dry_run"] else describe_run(summary))


def describe_run(summary: dict[str, Any]) -> str:
    lines = [
        "{listed:,} images listed: {processed:,} processed, {skipped:,} skipped, {failed:,} failed,"
        " in {seconds:,.1f} s.".format_map(summary)
    ]
    if summary["ignored"]:
        lines.append(f"{summary['ignored']:,} other files ignored.")
    if summary["failed"]:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in summary["failures"].items())
        lines.append(f"Failed: {kinds}. The errors table has each.")
    if summary["processed"]:
        lines.append(
            "{images_per_second:,.1f} images a second on {device} in {precision}."
            " The slowest stage: {bottleneck}.".format_map(summary)
        )
    if "pruned" in summary:
        lines.append(f"{summary['pruned']:,} images pruned.")
    return "\n".join(lines)


def _forecast(summary: dict[str, Any]) -> str:
    return (
        "Would process {to_process:,} images (of {new:,} new, {changed:,} changed and {retried:,}"
        " to retry), skip {skipped:,}, prune {to_prune:,} and ignore {ignored:,} other files."
    ).format_map(summary)
