"""The real graph, with the stand-in models. These tests share one Ray."""

import os
import threading

import pytest
import ray

import relray
from relray.cluster.session import connect
from relray.errors import RelrayError
from relray.tables.output import Output
from tests.pipeline.harness import (
    assert_undisturbed,
    committed,
    fill_bucket,
    fill_folder,
    numbered,
    rows,
    wait_until,
)
from tests.stand_in import read_diary

pytestmark = pytest.mark.usefixtures("shared_ray", "stand_in")


@pytest.fixture(scope="module")
def shared_ray():
    with connect(num_cpus=2):
        yield


def test_bucket_to_bucket(cli, s3, bucket, diary, monkeypatch):
    monkeypatch.setenv("STAND_IN_SECONDS", "0.1")
    names = [*numbered(40), "raises.png"]
    source, output = fill_bucket(s3, bucket, names), f"s3://{bucket}/out"
    s3.put_object(Bucket=bucket, Key="in/bad.jpg", Body=b"not a picture")
    outcome = cli("run", source, output)

    assert outcome.code == 0
    assert "42 images listed: 40 processed, 0 skipped, 2 failed" in outcome.out
    assert all("of 42 images" in line for line in outcome.err.splitlines()[1:])
    assert_undisturbed(output, names, {"raises.png": "model", "bad.jpg": "undecodable"})
    assert rows(output, "select distinct height, format from images") == [
        {"height": 6, "format": "PNG"}
    ]
    record = Output(output).runs()[-1]
    assert (record["device"], record["precision"], record["workers"]) == ("cpu", "fp32", 2)
    assert record["stage_seconds"].keys() >= {"fetch", "decode", "detector", "commit"}
    assert record["images_per_second"] > 0 and record["bottleneck"] in record["stage_seconds"]
    assert [decoder["torch"] for decoder in read_diary(diary, "decoder")] == [False]
    wait_until(lambda: ray.available_resources().get("CPU") == 2)  # the caller's Ray is free again


def test_an_image_that_kills_its_worker_is_blamed_alone(tmp_path, diary):
    names = numbered(24)
    names[2:2], names[14:14] = ["0001-kills-once.png"], ["0012-kills-model.png"]
    relray.run(fill_folder(tmp_path / "in", names), tmp_path / "out", workers=1, batch_size=4)
    assert (diary / "0001-kills-once.png").exists()
    assert_undisturbed(tmp_path / "out", names, {"0012-kills-model.png": "crashed"})


def test_too_many_failures_stop_the_run_and_the_next_gets_further(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    fill_folder(source, numbered(1500))
    for name in numbered(1500)[::2]:
        (source / name).write_bytes(b"not a picture")
    with pytest.raises(RelrayError, match=r"of the first \d+ images failed \(\d+ undecodable"):
        relray.run(source, output, workers=1)
    kept = committed(output)
    assert 0 < kept < 750
    assert Output(output).runs()[-1]["processed"] == kept
    assert relray.run(source, output, workers=1, max_failed_share=1)["processed"] == 750 - kept


def test_models_that_cannot_load_fail_in_one_line(cli, tmp_path):
    source = fill_folder(tmp_path / "in", numbered(1))
    outcome = cli("run", source, tmp_path / "out", "--detector", "no/weights")
    assert outcome.code == 1
    assert outcome.err.endswith("\nrelray: no/weights has no weights: name another detector.\n")


def test_a_gpu_that_this_machine_lacks_is_refused(tmp_path):
    with pytest.raises(RelrayError, match=r"999 model worker\(s\) x 1 GPU"):
        source = fill_folder(tmp_path / "in", numbered(1))
        relray.run(source, tmp_path / "out", device="cuda", workers=999)


def test_waiting_for_busy_cpus_has_a_reason_and_an_end(tmp_path):
    source = fill_folder(tmp_path / "in", numbered(1))
    hog = ray.remote(num_cpus=2)(type("Hog", (), {"pid": lambda _: os.getpid()})).remote()
    ray.get(hog.pid.remote())
    try:
        with pytest.raises(RelrayError, match=r"Gave up after \d+ s .* other jobs to free 1 CPU"):
            relray.run(source, tmp_path / "out", wait=1)
    finally:
        ray.kill(hog)
    wait_until(lambda: not {"collect", "list"} & {t.name for t in threading.enumerate()})
