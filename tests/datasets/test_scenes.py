import json

import pytest

from relray.datasets.scene_sets import read_scenes
from relray.errors import RelrayError

RECORD = {
    "image": "a.jpg",
    "width": 64,
    "height": 48,
    "objects": [{"label": "crane", "box": [0, 0, 30, 40]}, {"label": "box", "box": [9, 5, 20, 15]}],
    "relationships": [{"subject": 0, "predicate": "lift", "object": 1}],
}


def test_json_lines_as_windows_saves_them(tmp_path):
    lines = [json.dumps(RECORD), "", json.dumps(RECORD | {"split": "test", "unrelated": []})]
    (tmp_path / "a.jsonl").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    first, second = read_scenes(str(tmp_path / "a.jsonl")).scenes
    assert (first.triples, first.split, second.split) == (
        [("crane", "lift", "box")],
        "train",
        "test",
    )
    assert (first.unrelated_pairs().tolist(), second.unrelated_pairs().tolist()) == ([[1, 0]], [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"relationships": [{"subject": 0, "predicate": "lift", "object": 2}]}, "positions"),
        ({"relationships": [{"subject": 0, "object": 1}]}, "lacks the key 'predicate'"),
        ({"objects": [{"label": "crane", "box": [9, 9, 1, 1]}] * 2}, "x1 <= x2"),
        ({"split": "holdout"}, "split must be"),
    ],
)
def test_a_bad_record_is_named(tmp_path, change, message):
    (tmp_path / "a.jsonl").write_text(f"{json.dumps(RECORD)}\n{json.dumps(RECORD | change)}\n")
    with pytest.raises(RelrayError, match=f"ecord 2 of .*{message}"):
        read_scenes(str(tmp_path / "a.jsonl"))


def test_vrd_keeps_every_row_and_validates_on_training_images(public_data):
    vrd = read_scenes(str(public_data / "vrd"))
    assert (len(vrd.classes), len(vrd.predicates), len(vrd.split("train", "val"))) == (
        100,
        70,
        4000,
    )
    assert 300 < len(vrd.split("val")) < 500
    assert sum(len(scene.relationships) for scene in vrd.split("test")) == 7638


def test_visual_genome_raw_and_as_vg150(public_data):
    folder = public_data / "visual_genome"
    raw, vg150 = read_scenes(str(folder)), read_scenes(str(folder), vg150=str(folder / "vg150"))
    assert len(raw.scenes) == 100 and all(name == name.lower() for name in raw.predicates)
    assert (len(vg150.classes), len(vg150.predicates)) == (150, 50)
    triples = [triple for scene in vg150.scenes for triple in scene.triples]
    assert triples and all(
        p in vg150.predicates and {s, o} <= {*vg150.classes} for s, p, o in triples
    )
