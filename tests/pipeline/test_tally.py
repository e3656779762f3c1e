from itertools import count

import pyarrow as pa
import pytest

from relray.errors import RelrayError
from relray.pipeline.chunk import Chunk
from relray.pipeline.progress import progress_line
from relray.pipeline.tally import Tally


def add(tally, good=0, bad=0, attempts=0, kind="denied", **chunk):
    listed = pa.table({"attempts": [attempts] * (good + bad)})
    kinds = pa.array([None] * good + [kind] * bad, pa.string())
    tally.add(Chunk(0, **chunk), listed, pa.table({"error_kind": kinds}))


def test_failures_stop_a_run_once_hundreds_are_tried():
    tally = Tally()
    add(tally, good=100, bad=100, seconds={"decode": 1})
    tally.check_failures(0.05)
    add(tally, good=100)
    tally.check_failures(0.5)
    with pytest.raises(RelrayError, match=r"100 of the first 300 images failed \(100 denied\)"):
        tally.check_failures(0.05)


def test_a_store_that_stays_away_stops_a_run_sooner():
    tally = Tally()
    add(tally, bad=20, kind="network")
    add(tally, good=1, seconds={"decode": 1})
    add(tally, bad=20, kind="network")
    tally.check_failures(0.05)
    add(tally, bad=4, kind="throttled")
    with pytest.raises(RelrayError, match="24 images in a row"):
        tally.check_failures(0.05)


def test_retries_do_not_count_towards_stopping():
    tally = Tally()
    add(tally, good=380, bad=20, seconds={"decode": 1})
    add(tally, bad=1000, attempts=1)
    tally.check_failures(0.05)
    assert tally.summary()["failures"] == {"denied": 1020}


@pytest.mark.parametrize(
    ("seconds", "idle", "driver", "bottleneck"),
    [
        ({"decode": 0.1, "detector": 0.7, "captioner": 0.2}, (0.9, 0.01), {}, "detector"),
        ({"fetch": 0.1, "decode": 0.8, "detector": 2}, (0.01, 3), {}, "decode"),
        ({"fetch": 0.8, "decode": 0.1, "detector": 0.2}, (0.01, 0.8), {}, "fetch"),
        ({"decode": 0.1, "detector": 0.2}, (0.9, 0.8), {"list": 8}, "list"),
        ({"decode": 0.1, "detector": 0.2}, (0.9, 0.8), {"commit": 8}, "commit"),
    ],
)
def test_the_bottleneck_is_the_stage_that_others_wait_for(
    monkeypatch, seconds, idle, driver, bottleneck
):
    tally = Tally()
    idle = dict(zip(("decoder", "model worker"), idle, strict=True))
    with monkeypatch.context() as patch:
        patch.setattr("relray.pipeline.tally.monotonic", count(100).__next__)
        for _ in range(10):
            add(tally, good=4, seconds=seconds, idle=idle)
    for step, spent in driver.items():
        tally.spend(step, spent)
    assert tally.summary()["bottleneck"] == bottleneck
    assert tally.rate == pytest.approx(40 / (9 + sum(seconds.values())))


def test_progress_says_the_rate_and_the_time_left():
    line = progress_line(1000, 3, 9000, 9000, 2.0)
    assert line == "1,000 of 9,000 images, 3 failed, 2.0 a second, 1:06:40 left"
    assert progress_line(0, 0, 50_000, None, 0) == "0 of 50,000+ images"
