"""Real faults, in real runs. For the whole matrix, add `-m 'slow or matrix'`."""

import json
import os
import random
import signal
import time

import pytest

from tests.pipeline.harness import (
    assert_undisturbed,
    command,
    committed,
    fill_bucket,
    fill_folder,
    numbered,
    wait_until,
)
from tests.s3_proxy import FaultyProxy
from tests.stand_in import read_diary

NAMES = numbered(120)
slow, matrix = pytest.mark.slow, pytest.mark.matrix


@pytest.fixture
def on_disk(tmp_path):
    return fill_folder(tmp_path / "in", NAMES), tmp_path / "out"


@pytest.fixture
def on_s3(s3, bucket):
    return fill_bucket(s3, bucket, NAMES), f"s3://{bucket}/out"


@pytest.fixture
def proxy(s3_endpoint):
    with FaultyProxy(s3_endpoint) as proxy:
        yield proxy


def finish(cli, source, output, failed=None, names=NAMES, **environment):
    """Runs to the end, and checks that the tables are those of an undisturbed run."""
    with command(source, output, "--json", "--workers", 1, **environment) as run:
        assert run.finish() == 0, run.err
    assert_undisturbed(output, names, failed)
    assert cli("verify", output).code == 0
    return json.loads(run.out)


@slow
@pytest.mark.parametrize("place", ["on_disk", "on_s3"])
def test_kill_9_of_the_driver(cli, request, place):
    source, output = request.getfixturevalue(place)
    with command(source, output, "--workers", 1, STAND_IN_SECONDS=0.5) as run:
        kept = run.until(lambda: committed(output))
        run.kill()
        wait_until(lambda: not run.survivors())
    assert kept <= finish(cli, source, output)["skipped"] < len(NAMES)


@matrix
@pytest.mark.parametrize("place", ["on_disk", "on_s3"])
def test_kill_9_at_random_moments(cli, request, place):
    source, output = request.getfixturevalue(place)
    moments = random.Random(place)
    for during_start in (False, True, False):
        before = committed(output)
        # It commits without a pause, so that a kill is likely to fall inside a write.
        slowly = {"STAND_IN_SECONDS": 0.4, "STAND_IN_COMMIT_SECONDS": 0}
        with command(source, output, "--workers", 1, **slowly) as run:
            if not during_start:
                run.until(lambda: committed(output) > before)  # noqa: B023
            time.sleep(moments.uniform(0, 4))
            run.kill()
            assert run.wait() == -signal.SIGKILL
        assert committed(output) >= before
    assert finish(cli, source, output)["skipped"] > 0


@pytest.mark.parametrize(
    "interrupt",
    [
        pytest.param(lambda pid: os.killpg(pid, signal.SIGINT), id="ctrl-c", marks=slow),
        pytest.param(lambda pid: os.kill(pid, signal.SIGTERM), id="sigterm", marks=matrix),
    ],
)
def test_an_interrupted_run_keeps_its_work_and_leaves_no_process(cli, on_disk, interrupt):
    source, output = on_disk
    with command(source, output, "--workers", 1, STAND_IN_SECONDS=0.5) as run:
        kept = run.until(lambda: committed(output))
        interrupt(run.pid)
        assert run.finish() == 130
        assert "Traceback" not in run.err
        wait_until(lambda: not run.survivors())
    assert kept <= committed(output) < len(NAMES)
    assert json.loads(cli("status", output, "--json").out)["runs"][-1]["outcome"] == "interrupted"


@matrix
def test_workers_killed_mid_batch(on_disk, diary):
    source, output = on_disk
    with command(source, output, "--json", STAND_IN_SECONDS=0.2) as run:
        run.until(lambda: committed(output))
        for role in ("model", "decoder"):
            os.kill(read_diary(diary, role)[0]["pid"], signal.SIGKILL)
        assert run.finish() == 0, run.err
    assert json.loads(run.out)["processed"] == len(NAMES)  # and Ray wrote nothing to stdout
    assert_undisturbed(output, NAMES)


@matrix
def test_an_image_that_kills_its_decoder(cli, tmp_path):
    names = [*NAMES[:60], "0059-kills-decoder.png", *NAMES[60:]]
    source = fill_folder(tmp_path / "in", names)
    finish(cli, source, tmp_path / "out", {"0059-kills-decoder.png": "crashed"}, names)


@matrix
def test_a_store_that_throttles_resets_and_stalls(cli, on_s3, proxy):
    proxy.inject("stall", match="GET .*0050.png", times=1)
    for fault in ("throttle", "reset", "lose"):
        proxy.inject(fault, share=0.08)
    proxy.inject("cut", match="GET .*png", share=0.08)
    finish(cli, *on_s3, AWS_ENDPOINT_URL=proxy.url)
    assert proxy.injected > 20


@matrix
def test_a_store_that_is_away_for_a_while(on_s3, proxy):
    source, output = on_s3
    with command(source, output, AWS_ENDPOINT_URL=proxy.url, STAND_IN_SECONDS=0.2) as run:
        run.until(lambda: committed(output))
        proxy.away(seconds=10)
        assert run.finish() == 0, run.err
    assert proxy.injected
    assert_undisturbed(output, NAMES)


@matrix
def test_a_store_that_stays_away_ends_the_run_and_the_next_completes_it(cli, on_s3, proxy):
    source, output = on_s3
    hasty = {"AWS_ENDPOINT_URL": proxy.url, "RELRAY_S3_PATIENCE": 2, "STAND_IN_SECONDS": 0.5}
    with command(source, output, "--workers", 1, **hasty) as run:
        run.until(lambda: committed(output))
        proxy.away()
        assert run.finish() == 1
    assert run.err.splitlines()[-1].startswith("relray: ") and "Traceback" not in run.err
    finish(cli, source, output)


@matrix
def test_objects_that_stall_or_are_denied_are_retried_by_the_next_run(cli, on_s3, proxy):
    proxy.inject("stall", match="GET .*0050.png")
    proxy.inject("deny", match="GET .*0060.png")
    failed = {"0050.png": "network", "0060.png": "denied"}
    finish(cli, *on_s3, failed, AWS_ENDPOINT_URL=proxy.url, RELRAY_S3_PATIENCE=5)
    assert finish(cli, *on_s3)["processed"] == 2


def test_wrong_credentials_fail_before_models_load(cli, bucket, proxy, tmp_path, monkeypatch):
    proxy.inject("bad-key")
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    for places in [
        (f"s3://{bucket}/in", tmp_path / "out"),
        (fill_folder(tmp_path / "in", NAMES[:1]), f"s3://{bucket}/out"),
    ]:
        outcome = cli("run", *places)
        assert outcome.code == 1 and outcome.err.count("\n") == 1 and "credentials" in outcome.err
