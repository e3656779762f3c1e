import csv
import json

import networkx as nx
import pytest
from pycocotools.coco import COCO

from relray.datasets.visual_genome import read_visual_genome
from relray.storage.folder import open_folder
from tests.made_up import failure, result, write_output

ODD = '/photos/<a> & "b",\x01\r\n猫.jpg'
PHOTOS = [
    *(result(f"/photos/{number}.jpg") for number in range(6)),
    result(ODD, caption="=HYPERLINK(1)", metadata={"shop": "Zürich"}),
    result("/photos/sky.jpg", objects=[], relationships=[], caption=None),
]


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    location = write_output(tmp_path_factory.mktemp("out"), PHOTOS[:4])
    return write_output(location, [*PHOTOS[4:], failure("/photos/bad.jpg")])


def triplets(photo):
    return sorted((e["subject_id"], e["predicate"], e["object_id"]) for e in photo["relationships"])


def test_pycocotools_loads_the_boxes(out, cli, tmp_path):
    assert cli("export", out, tmp_path / "coco.json", "--format", "coco").code == 0
    coco = COCO(tmp_path / "coco.json")
    ids = {image["file_name"]: number for number, image in coco.imgs.items()}
    assert len(ids) == len(PHOTOS)
    for photo in PHOTOS:
        annotations = coco.loadAnns(coco.getAnnIds(ids[photo["uri"]]))
        for annotation, box in zip(annotations, photo["objects"], strict=True):
            xywh = [box["x1"], box["y1"], box["x2"] - box["x1"], box["y2"] - box["y1"]]
            assert annotation["bbox"] == pytest.approx(xywh, abs=0.01)
            assert coco.cats[annotation["category_id"]]["name"] == box["label"]


def test_relray_reads_its_visual_genome_export(out, cli, bucket):
    folder = open_folder(f"s3://{bucket}/vg")
    assert cli("export", out, folder.uri, "--format", "visual-genome").code == 0
    uris = [image["url"] for image in json.loads(folder.read("image_data.json"))]
    scenes = dict(zip(uris, read_visual_genome(folder).scenes, strict=True))
    assert len(scenes) == len(PHOTOS)
    for photo in PHOTOS:
        scene = scenes[photo["uri"]]
        assert scene.labels == [box["label"] for box in photo["objects"]]
        corners = [box[name] for box in photo["objects"] for name in ("x1", "y1", "x2", "y2")]
        assert scene.boxes.ravel().tolist() == pytest.approx(corners, abs=1)
        assert sorted(map(tuple, scene.relationships)) == triplets(photo)


def test_networkx_loads_the_graphs(out, cli, tmp_path):
    cli("export", out, tmp_path / "graphs.graphml", "--format", "graphml")
    graph = nx.read_graphml(tmp_path / "graphs.graphml")
    nodes = graph.nodes
    assert len(nodes) == sum(len(photo["objects"]) for photo in PHOTOS)
    assert ODD.replace("\x01", r"\x01") in dict(nodes(data="uri")).values()
    edges = [(nodes[s]["label"], p, nodes[o]["label"]) for s, o, p in graph.edges(data="predicate")]
    assert sorted(edges) == sorted(
        (edge["subject_label"], edge["predicate"], edge["object_label"])
        for photo in PHOTOS
        for edge in photo["relationships"]
    )


def test_text_stays_text_in_a_spreadsheet(out, cli, tmp_path):
    cli("export", out, tmp_path / "photos.csv", "--format", "csv")
    with (tmp_path / "photos.csv").open(newline="", encoding="utf-8") as file:
        rows = {row["uri"]: row for row in csv.DictReader(file)}
    assert len(rows) == len(PHOTOS)
    assert rows[ODD]["caption"] == "'=HYPERLINK(1)"
    assert rows[ODD]["metadata"] == '{"shop": "Zürich"}'
    assert rows[ODD]["objects"] == "; ".join(box["label"] for box in PHOTOS[6]["objects"])


@pytest.mark.parametrize(
    ("where", "uris"),
    [
        ("metadata['shop'] = 'Zürich'", [ODD]),
        ("image_id not in (select image_id from captions) -- none", ["/photos/sky.jpg"]),
        ("len(objects) > 99", []),
    ],
)
def test_where_selects_the_images(out, cli, tmp_path, where, uris):
    path = tmp_path / "some.json"
    outcome = cli("export", out, path, "--format", "coco", "--where", where, "--json")
    assert json.loads(outcome.out)["images"] == len(uris)
    assert [image["file_name"] for image in COCO(path).imgs.values()] == uris


def test_an_existing_file_is_replaced_only_on_request_and_only_by_a_whole_one(out, cli, tmp_path):
    path = tmp_path / "labels.json"
    path.write_text("mine")
    command = ("export", out, path, "--format", "coco")
    assert "--overwrite" in cli(*command).err
    assert "no_such_column" in cli(*command, "--overwrite", "--where", "no_such_column").err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    assert cli(*command, "--overwrite").code == 0
    assert len(COCO(path).imgs) == len(PHOTOS)
    assert "is a folder" in cli("export", out, tmp_path, "--format", "coco").err
