"""A small library of described scenes, with the shipped text models and no photos."""

import pytest

from relray.models import hub
from relray.models.folders import fingerprint, locate
from relray.models.word_vectors import unit_length
from relray.search.methods import Encoders
from relray.storage.folder import open_folder
from relray.tables.output import Output
from tests import made_up

SHIPPED_STAGES = {"embedder": "search", "glove": "glove", "text-encoder": "text-encoder"}
# name -> (caption, edges). The two dogs differ in nothing but an edge.
SCENES = {
    "beside": ("a dog and a couch in a room", ["dog,next to,couch"]),
    "dog": ("a dog and a couch in a room", ["dog,lying on,couch"]),
    "cyclist": ("a woman riding a bike down a street", ["person,ride,bicycle"]),
    "pizza": ("a pizza on a plate on a table", ["pizza,on,dining table"]),
    "rider": ("a man riding a horse in a field", ["person,ride,horse", "person,hold,umbrella"]),
    "surf": ("a surfer on a wave in the ocean", []),
}


def folder_of(stage):
    return (
        locate("shipped", SHIPPED_STAGES[stage]) if stage in SHIPPED_STAGES else locate(stage, "")
    )


def edge(triplet, score=0.8):
    names = dict(
        zip(("subject_label", "predicate", "object_label"), triplet.split(","), strict=True)
    )
    return {"subject_id": 0, "object_id": 1, "score": score, "predicate_score": score, **names}


def names(table):
    return [uri.removeprefix("/photos/").removesuffix(".jpg") for uri in table["uri"].to_pylist()]


@pytest.fixture(scope="session")
def scene():
    """A result row whose embedding is where the shipped heads put its caption."""
    joint = Encoders(folder_of).of("joint")

    def row(name, caption, edges=(), version="v1", **overrides):
        found = {
            "caption": caption,
            "embedding": unit_length(joint([caption]))[0],
            "relationships": [edge(triplet) for triplet in edges],
        }
        return made_up.result(f"/photos/{name}.jpg", version, **found | overrides)

    return row


@pytest.fixture(scope="session")
def write_library(scene):
    """Writes SCENES, in two runs, as an output that names the shipped models."""
    record = {
        stage: {
            "name": stage,
            "revision": hub.PINNED.get(stage),
            "fingerprint": fingerprint(folder_of(stage)),
        }
        for stage in (*SHIPPED_STAGES, hub.SENTENCE_ENCODER)
    }
    record["captioner"] = {"name": "made up", "revision": None, "fingerprint": "0"}

    def write(location, without=(), **overrides):
        rows = [scene(name, *described, **overrides) for name, described in SCENES.items()]
        kept = {stage: model for stage, model in record.items() if stage not in without}
        made_up.write_output(location, rows[:3], models=kept)
        made_up.write_output(location, rows[3:])
        for stage in SHIPPED_STAGES:
            stored = Output(location).models.child(record[stage]["fingerprint"])
            hub.copy_model(open_folder(folder_of(stage)), stored)
        return location

    return write


@pytest.fixture(scope="session")
def output(write_library, tmp_path_factory):
    return write_library(tmp_path_factory.mktemp("library") / "out")


@pytest.fixture(scope="session")
def library(output):
    import relray

    with relray.open(output) as opened:
        yield opened
