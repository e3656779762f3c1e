"""Time and peak memory of the commands that need no model, on outputs of several sizes.

    python -m benchmarks.table_commands [--images 250000 --images 1000000] [--export coco]

Each is a whole command in a new process, imports included, on made-up results with 4 objects,
2 edges and 256 dimensions an image. `compact` starts from a part for every 10,000 images.
"""

import os
import tempfile
from pathlib import Path

import click

from benchmarks.measure import measure

NIGHT = 10_000
QUERIES = {
    "triplet counts": (
        "select subject_label, predicate, object_label, count(*) from relationships group by all"
    ),
    "a join": (
        "select count(distinct uri) from objects join captions using (uri) "
        "where label = 'dog' and caption like '%horse%'"
    ),
    "one scene graph": "from scene_graphs where uri = 's3://photos/00000/000000007.jpg'",
    "ten scene graphs": "from scene_graphs limit 10",
    "every scene graph": "select max(len(objects)) from scene_graphs",
}


def fill(output: Path, images: int) -> None:
    """Small parts, as many short runs leave them. Commits would merge them on the way."""
    from relray.tables import rewrite
    from tests.made_up import many_results, write_output

    rewrite.SMALL = 0
    starts = range(0, images, NIGHT)
    write_output(output, (many_results(start, min(NIGHT, images - start)) for start in starts))


def relray(*arguments: object) -> None:
    from relray.cli import app

    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    app.main([str(argument) for argument in arguments], standalone_mode=False)


@click.command(help=__doc__)
@click.option("--images", multiple=True, type=int, default=[250_000, 1_000_000])
@click.option("--export", "formats", multiple=True, default=["coco"])
def main(images: tuple[int, ...], formats: tuple[str, ...]) -> None:
    for count in images:
        with tempfile.TemporaryDirectory() as scratch:
            output = Path(scratch, "output")
            measure(fill, output, count)
            commands = {name: [name, output] for name in ("compact", "status", "verify")}
            commands |= {f"sql, {name}": ["sql", output, sql] for name, sql in QUERIES.items()}
            for name in formats:
                commands[f"export, {name}"] = [
                    "export",
                    output,
                    f"{output}.{name}",
                    "--format",
                    name,
                ]
            for name, arguments in commands.items():
                print(f"{count:>10,}  {name:<26} {measure(relray, *arguments)}", flush=True)


if __name__ == "__main__":
    main()
