"""`relray train relations` and `relray eval relations`."""

from typing import Any

import click

from relray.cli.app import evaluate, json_option, print_json, train
from relray.cli.train_options import train_options
from relray.settings import SHIPPED, Settings
from relray.training.options import TrainOptions

_SHARE = click.FloatRange(0, 1, max_open=True)
vg150_option = click.option(
    "--vg150", metavar="LISTS", help="Filter Visual Genome by the VG150 lists in this folder."
)


@train.command("relations")
@click.argument("data", nargs=-1, required=True)
@click.option("--glove", default=SHIPPED, help="A glove model, or a published GloVe text file.")
@click.option(
    "--vectors",
    type=click.Choice(["frozen", "fine-tuned", "random"]),
    default="frozen",
    help="Keep the word vectors, train them on, or train new ones from noise.",
)
@vg150_option
@click.option(
    "--min-count", type=click.IntRange(min=1), default=1, help="Leave out rarer predicates."
)
@click.option(
    "--validate/--no-validate",
    default=True,
    help="Once the settings are chosen, --no-validate trains on the validation images too.",
)
@click.option("--leave-out", multiple=True, metavar="IMAGE", help="Do not use this image.")
@train_options(epochs=20, batch_size=512, learning_rate=2e-3)
def train_relations(
    data: tuple[str, ...],
    vg150: str | None,
    leave_out: tuple[str, ...],
    options: TrainOptions,
    **choices: Any,
) -> dict[str, Any]:
    """Train the BRNN on DATA: VRD or Visual Genome folders, and JSON Lines files."""
    from relray.datasets.scene_sets import read_scenes
    from relray.training import loop
    from relray.training.relations import RelationsRecipe, RelationsSettings

    if options.init and choices["glove"] != SHIPPED:
        raise click.UsageError("--init brings its own word vectors: leave out --glove.")
    sets = [read_scenes(location, vg150=vg150).without(leave_out) for location in data]
    return loop.train(RelationsRecipe(sets, RelationsSettings(**choices), options.init), options)


@evaluate.command("relations")
@click.argument("data")
@click.option("--relations", default=SHIPPED, metavar="shipped|PATH", help="The model to score.")
@click.option("--split", type=click.Choice(["test", "val"]), default="test")
@click.option(
    "--protocol",
    "protocols",
    type=click.Choice(["vrd", "vrd-all-pairs", "vg150"]),
    multiple=True,
    help="Repeatable.  [default: those usual for DATA]",
)
@click.option(
    "-k",
    "--k",
    "ks",
    type=click.IntRange(min=1),
    multiple=True,
    help="Predicates kept for each pair. Repeatable.  [default: 1, and all]",
)
@vg150_option
@click.option(
    "--training-data",
    metavar="DATA",
    help="What the baseline counts, and zero-shot triplets are not in.  [default: DATA's own]",
)
@click.option("--images", metavar="FOLDER", help="Also detect phrases and relationships in these.")
@click.option("--detector", default=Settings.detector, help="The detector for --images.")
@click.option("--joint", is_flag=True, help="Choose both labels with the predicate (equation 8).")
@click.option("--per-predicate", is_flag=True, help="Also print each predicate's recall at 5.")
@json_option
def evaluate_relations(
    data: str,
    relations: str,
    split: str,
    protocols: tuple[str, ...],
    ks: tuple[int, ...],
    vg150: str | None,
    training_data: str | None,
    images: str | None,
    detector: str,
    joint: bool,
    per_predicate: bool,
    as_json: bool,
) -> None:
    """Score a BRNN on DATA, beside the count baseline."""
    from relray.datasets.scene_sets import read_scenes
    from relray.evaluation.relations import RelationBenchmark
    from relray.models.relations import load_relations

    if joint and not images:
        raise click.UsageError("--joint chooses among a detector's labels: add --images.")
    scenes = read_scenes(data, vg150=vg150, unsplit="test" if split == "test" else "train")
    counted = read_scenes(training_data, vg150=vg150) if training_data else scenes
    training = counted.split("train", "val") if split == "test" else counted.split("train")
    benchmark = RelationBenchmark(load_relations(relations), scenes, scenes.split(split), training)
    report = benchmark.report(
        protocols=protocols or scenes.protocols,
        ks=ks or (1, len(scenes.predicates)),
        detections=_detect(benchmark.photos(images), detector) if images else None,
        joint=joint,
    )
    for note in report["notes"]:
        click.echo(note, err=True)
    if as_json:
        print_json({"split": split, **report})
    else:
        _print_report(report, per_predicate)


def _detect(uris: list[str], detector: str) -> list[Any]:
    from relray.evaluation.observations import Observer

    return Observer(detector=detector, detector_side=800).detections(uris)


def _print_report(report: dict[str, Any], per_predicate: bool) -> None:
    def line(names: str, *cells: object) -> None:
        click.echo(names + "".join(f"{cell:>13}" for cell in cells))

    click.echo("Each cell is the model's recall, then the count baseline's, in percent.")
    measures = list(report["figures"][0]["model"])
    names = "{task:13}{protocol:14}{k:>3} {triplets:10}{rows:>6}"
    line(names.format_map({name: name for name in report["figures"][0]}), *measures)
    for row in report["figures"]:
        cells = (f"{row['model'][m]:.1f} {row['count_baseline'][m]:5.1f}" for m in measures)
        line(names.format_map(row), *cells)
    if per_predicate:
        line(f"\n{'predicate':24}{'rows':>6}", "R@5")
        for row in report["recall_at_5"]:
            name = repr(row["predicate"])[1:-1]  # so that no control character reaches the terminal
            line(f"{name:24}{row['rows']:6}", f"{row['model']:.1f} {row['count_baseline']:5.1f}")
