"""`format_1/` is an output of made-up rows, as the first release wrote it. Never write it again."""

import shutil
from pathlib import Path

import pytest

from relray.tables.output import Output
from relray.tables.verify import verify
from tests.made_up import failure, result
from tests.tables.views import files_of, run, seen_by_glob, seen_by_relray


@pytest.fixture
def out(tmp_path):
    """It has a.jpg and b.jpg; slow.jpg failed, gone.jpg is forgotten, and the run that added
    b.jpg was killed just after its commit."""
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "out")


def test_it_is_read(out):
    output = Output(out)
    graphs = output.snapshot().sql("select uri, len(objects) n from scene_graphs order by uri")
    assert graphs.to_pydict() == {"uri": ["/photos/a.jpg", "/photos/b.jpg"], "n": [8, 6]}
    assert output.stored()["settings"] == {"min_object_score": 0.7}
    assert [record["outcome"] for record in output.runs()] == ["finished", "unfinished"]
    assert verify(output) == []


def test_a_run_goes_on_from_it(out):
    listing = [result(f"/photos/{name}.jpg") for name in ("b", "c", "slow", "gone")]
    plan = run(out, [failure("/photos/a.jpg", version="v2"), *listing])
    assert plan.counts == {"changed": 1, "skipped": 1, "new": 1, "retried": 1, "forgotten": 1}
    assert seen_by_glob(files_of(out)) == seen_by_relray(out)
    assert verify(Output(out)) == []
