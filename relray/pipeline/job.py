"""`relray.run`: one run from start to end. Ray and the models are only touched if there is work."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from relray.cluster.locations import refuse_vanishing
from relray.errors import RelrayError
from relray.models.model_set import ModelSet, check_unchanged
from relray.pipeline.backlog import Backlog
from relray.pipeline.choices import settings_for, split_options
from relray.pipeline.options import RunOptions
from relray.pipeline.progress import ask, say
from relray.settings import Settings
from relray.storage.sources import Source, open_source
from relray.tables.output import Output
from relray.tables.plan import Plan
from relray.tables.runs import Run
from relray.tables.writer import Writer, open_writer, refuse_foreign

Location = str | os.PathLike[str]

LARGE_SHARE = 0.1  # of a source's images: pruning more than this needs a yes
_NOTHING_DONE = {"processed": 0, "failed": 0, "images_per_second": 0.0}


def run(source: Location, output: Location, **options: Any) -> dict[str, Any]:
    """Process the images of `source` that the tables in `output` lack, and return a summary.

    The options are those of `relray run`, with underscores: `run("in", "out", limit=100)`.
    The summary has `listed`, `processed`, `skipped`, `failed`, `ignored`, `seconds` and
    `images_per_second`. A failure of the whole run raises `RelrayError`, and keeps the work done.
    """
    began = time.monotonic()
    how, asked = split_options(options)
    refuse_vanishing(os.fspath(output))
    images = open_source(source, include=how.include, exclude=how.exclude)
    if how.dry_run:
        return _count(images, Output(output), how, asked) | {"seconds": _since(began)}

    with open_writer(output, create=True, notify=say) as writer:
        settings = _settings(writer.output, asked)
        with Run(writer, images.uri, retry_failed=how.retry_failed, details=_NOTHING_DONE) as this:
            backlog = Backlog(_to_do(images, this.plan, how.limit))
            try:
                with closing(backlog):
                    if backlog.first_uri():
                        _process(backlog, writer, this, settings, how)
                if how.prune:
                    this.details["pruned"] = _prune(images, this, how.yes)
            finally:
                this.details |= _counts(images, this.plan, backlog.found)
                this.details["seconds"] = _since(began)
    return this.details | {"seconds": _since(began)}


def _process(
    backlog: Backlog, writer: Writer, this: Run, settings: Settings, how: RunOptions
) -> None:
    if stored := writer.output.stored():
        models = ModelSet.restore(settings, stored["models"], writer.output.models, how.models)
    else:
        models = ModelSet.resolve(settings, how.models)
    if unknown := models.labels_without_vectors():
        say(
            f"No word vector for {', '.join(map(repr, unknown))}, so only their boxes decide their "
            "relationships: use commoner words, or fine-tune with `relray train relations --init`."
        )

    def commit(results: pa.Table) -> None:
        # Only now, so that a first run whose models never loaded can be tried with others.
        if writer.output.stored() is None:
            models.store(writer.output.models)
            writer.remember(asdict(settings), dict(models.record))
        this.commit(results)

    from relray.pipeline.process import process  # imports Ray, which takes seconds

    process(backlog, models, how, commit, this.details)


def _settings(output: Output, asked: dict[str, Any]) -> Settings:
    stored = output.stored()
    settings = settings_for(output.uri, stored, asked)
    if stored:
        check_unchanged(stored["models"], asked)
    return settings


def _to_do(images: Source, plan: Plan, limit: int | None) -> Iterator[pa.Table]:
    for listing in images.batches():
        selected = plan.select(listing)[:limit]
        yield selected
        if limit is not None and not (limit := limit - len(selected)):
            return


def _counts(images: Source, plan: Plan, to_do: int) -> dict[str, int]:
    skipped = plan.counts["skipped"] + plan.counts["forgotten"]
    return {"listed": skipped + to_do, "skipped": skipped, "ignored": images.ignored}


def _count(
    images: Source, output: Output, how: RunOptions, asked: dict[str, Any]
) -> dict[str, Any]:
    """A dry run. It takes no lock and writes nothing."""
    if not output.state(missing_ok=True).parts and output.stored() is None:
        refuse_foreign(output.folder)
    _settings(output, asked)
    plan = Plan(output.snapshot(missing_ok=True), images.uri, retry_failed=how.retry_failed)
    to_do = sum(map(len, _to_do(images, plan, how.limit)))
    return {
        **_NOTHING_DONE,
        **_counts(images, plan, to_do),
        **{reason: plan.counts[reason] for reason in ("new", "changed", "retried")},
        "to_process": to_do,
        "to_prune": len(plan.departed()) if how.prune and images.complete else 0,
    }


def _prune(images: Source, this: Run, yes: bool) -> int:
    if not images.complete:
        raise RelrayError(
            f"Nothing was pruned, because part of {images.uri} could not be listed: "
            "the errors table says which. Put that right and run again."
        )
    departed, held = this.plan.departed(), this.plan.held
    warning = f"--prune would drop {len(departed):,} of the {held:,} images from {images.uri}."
    if len(departed) > LARGE_SHARE * held and not (yes or ask(f"{warning} Drop them?")):
        raise RelrayError(f"{warning} Nothing was dropped: add --yes if they are really gone.")
    return this.prune(departed)


def _since(began: float) -> float:
    return round(time.monotonic() - began, 2)
