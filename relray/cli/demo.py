"""`relray demo`."""

import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import click

from relray.cli.app import app, json_option, print_json
from relray.cli.run import describe_run
from relray.cli.search import print_results
from relray.errors import RelrayError

# Those of scikit-image's samples that are photos, and in the public domain or CC0.
PHOTOS = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg")
QUERY = "a hot drink"


@app.command()
@click.argument("folder", default="relray-demo", type=click.Path(file_okay=False, path_type=Path))
@json_option
def demo(folder: Path, as_json: bool) -> None:
    """Run the real job on five sample photos, into FOLDER (./relray-demo), and search them."""
    import relray

    photos, output = folder / "photos", folder / "tables"
    _copy_samples(photos)
    summary = relray.run(photos, output)
    with relray.open(output) as tables:
        found = tables.find(QUERY, top=3)
        edges = tables.sql("select uri, subject_label, predicate, object_label from relationships")
    if as_json:
        print_json({"run": summary, "edges": edges.to_pylist(), "search": found.table.to_pylist()})
        return
    click.echo(f"{describe_run(summary)}\n\nRelationships:")
    for uri, *triplet in zip(*edges.to_pydict().values(), strict=True):
        click.echo(f"{Path(uri).name}  {', '.join(triplet)}")
    click.echo(f"\nSearching for {QUERY!r}:")
    print_results(found)
    click.echo(f"\nTo see it all: relray explore {shlex.quote(str(output))}")


def _copy_samples(photos: Path) -> None:
    package = find_spec("skimage")
    if package is None or package.origin is None:
        raise RelrayError("The sample photos come with scikit-image: pip install 'relray[demo]'.")
    photos.mkdir(parents=True, exist_ok=True)
    for name in PHOTOS:
        if not (photos / name).exists():
            shutil.copyfile(Path(package.origin).parent / "data" / name, photos / name)
