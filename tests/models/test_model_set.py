"""An output keeps its models, and a closed network gets them from a mirror."""

import shutil

import pytest

from relray.errors import RelrayError
from relray.models import hub
from relray.models.folders import SHIPPED_FOLDER, fingerprint
from relray.models.model_set import ModelSet, check_unchanged
from relray.settings import Settings
from relray.storage.folder import open_folder
from tests.models.tiny import tiny_hub_detector


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_an_output_keeps_its_models_when_their_folders_change(tmp_path, cache):
    own = shutil.copytree(SHIPPED_FOLDER / "relations", tmp_path / "relations")
    detector = tiny_hub_detector(tmp_path / "detector", "Detr", ["dog", "qzxv"])
    settings = Settings(
        tasks=("objects", "relationships"), detector=str(detector), relations=str(own)
    )
    first, stored = ModelSet.resolve(settings), open_folder(tmp_path / "stored")
    first.store(stored)
    assert first.labels_without_vectors() == ["qzxv"]

    (own / "words.txt").write_text("retrained")
    shutil.rmtree(detector)
    shutil.rmtree(cache)
    later = ModelSet.restore(settings, first.record, stored)
    assert fingerprint(later.folders["relations"]) == fingerprint(SHIPPED_FOLDER / "relations")
    with pytest.raises(RelrayError, match="not the relations model that this output was made with"):
        check_unchanged(first.record, {"relations": str(own)})

    shutil.rmtree(cache)
    stored.child(first.record["relations"]["fingerprint"]).write("words.txt", b"damaged")
    with pytest.raises(RelrayError, match="does not hold the files"):
        ModelSet.restore(settings, first.record, stored)


def test_a_mirror_on_s3_stands_in_for_the_hub(report, tmp_path, bucket, monkeypatch):
    snapshot = tiny_hub_detector(tmp_path / "c0ffee", "Detr", ["dog"])
    mirror, settings = (
        f"s3://{bucket}/models",
        Settings(tasks=("objects",), detector="our/detector"),
    )
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: snapshot)
    assert report("models", "pull", mirror, "our/detector") == {"our/detector": "c0ffee"}

    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("hub"))
    models = ModelSet.resolve(settings, mirror)
    assert models.record["detector"]["revision"] == "c0ffee"
    assert fingerprint(models.folders["detector"]) == fingerprint(snapshot)
    with pytest.raises(RelrayError, match="relray models pull"):
        hub.download("our/other", mirror=mirror)
