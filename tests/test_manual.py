"""The manual's commands and Python run, in its order, on real photos with the real models.

tables.md has a test of its own. A command with a `$VARIABLE` needs a large data set, so it is
only parsed. Training runs for one epoch, and without Ray.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

import relray
from relray.cli import app
from relray.training.epochs import fit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RIDERS = "000000214753.jpg"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    text = "\n".join(blocks(page, "sh")).replace("\\\n", "")
    lines = re.sub(r"\$(FLICKR|EVERYDAY)", "--data $FILE $IMAGES", text).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("relray ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for arguments in commands(page):
        command, rest = app, list(arguments)
        while isinstance(command, click.Group):
            command = command.commands[rest.pop(0)]
        command.make_context("relray", rest)
    text = page.read_text(encoding="utf-8")
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = (page.parent / path if path else page).read_text(encoding="utf-8")
        titles = re.findall(r"^#+ (.*)", target.lower(), re.MULTILINE)
        assert heading in ["", *(re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles)]


@pytest.fixture
def workspace(tmp_path, monkeypatch, public_data, s3):
    """The files that the manual's examples name."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("relray.training.loop.train", fit)
    monkeypatch.setattr("relray.explorer.server.Explorer.serve_forever", lambda _: None)
    coco = json.loads((public_data / "coco/annotations/instances_val2017.json").read_bytes())
    coco["images"] = [i for n, i in enumerate(coco["images"]) if n < 2 or i["file_name"] == RIDERS]
    ids = {image["id"] for image in coco["images"]}
    coco["annotations"] = [row for row in coco["annotations"] if row["image_id"] in ids]
    Path("photos").mkdir()
    for name in ("photos", "tables"):
        s3.create_bucket(Bucket=name)
    for image, name in zip(coco["images"], ("example.jpg", "b.jpg", "c.jpg"), strict=True):
        shutil.copy(public_data / "coco/val2017" / image["file_name"], f"photos/{name}")
        s3.upload_file(f"photos/{name}", "photos", f"2026/{name}")
        image["file_name"] = name
    Path("boxes.json").write_text(json.dumps(coco))
    rows = [f"{i['file_name']},a photo with the number {n}\n" for n, i in enumerate(coco["images"])]
    Path("captions.csv").write_text("image,caption\n" + "".join(rows))
    Path("corpus.txt").write_text("a crane lifts a pallet\n" * 10)
    [record] = blocks(ROOT / "docs/training.md", "json")
    splits = [json.loads(record) | {"split": split} for split in ("train", "test")]
    Path("labels.jsonl").write_text("\n".join(map(json.dumps, splits)))


@pytest.mark.slow
@pytest.mark.usefixtures("workspace")
def test_the_examples_run(cli):
    for page in (page for page in PAGES if page.name != "tables.md"):
        for arguments in commands(page):
            if "$" not in "".join(arguments):
                outcome = cli(*arguments, *["--epochs", 1] * (arguments[0] == "train"))
                assert outcome.code == 0, (arguments, outcome.err)
        for code in blocks(page, "python"):
            exec(code, {"relray": relray})
