"""Writes the `everyday` set as a caption table, for `relray train` and `relray eval`.

python scripts/everyday_table.py DATA/everyday DATA/labels \
    DATA/coco/annotations/instances_train2017.json everyday.parquet
"""

import csv
import gzip
import json
from functools import cache
from pathlib import Path

import click
import pyarrow as pa
import pyarrow.parquet as pq


def read_tsv(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


@click.command()
@click.argument("everyday", type=Path)
@click.argument("labels", type=Path)
@click.argument("instances", type=Path)
@click.argument("table", type=Path)
def main(everyday: Path, labels: Path, instances: Path, table: Path) -> None:
    """Join EVERYDAY's captions and photos with the YOLO boxes in LABELS, named by INSTANCES."""
    categories = json.loads(instances.read_bytes())["categories"]
    classes = [category["name"] for category in sorted(categories, key=lambda entry: entry["id"])]
    photos = {row["coco_id"]: row for row in read_tsv(everyday / "photos.tsv.gz")}

    @cache
    def objects(coco_id: str) -> str:
        file = labels / f"{int(coco_id):012}.txt"  # absent when COCO marks no object
        boxes = []
        for line in file.read_text().splitlines() if file.exists() else []:
            index, x, y, width, height = map(float, line.split())
            corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            boxes.append([classes[int(index)], *(round(corner, 3) for corner in corners)])
        return json.dumps(boxes)

    rows = []
    for row in read_tsv(everyday / "captions.tsv.gz"):
        photo = photos.get(row["coco_id"], {"path": "", "split": "train"})
        boxes = objects(row["coco_id"])
        if photo["path"] or boxes != "[]":
            known = {"image": photo["path"], "split": photo["split"], "objects": boxes}
            rows.append({**known, "caption": row["caption"]})
    pq.write_table(pa.Table.from_pylist(rows), table, compression="zstd")


if __name__ == "__main__":
    main()
