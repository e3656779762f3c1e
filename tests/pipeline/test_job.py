"""What a run decides around the graph. The graph is replaced by a loop: see test_process.py."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import fields

import pytest

import relray
from relray.cli.run import run as run_command
from relray.errors import ImageError, RelrayError
from relray.imaging.decode import decode
from relray.models.runtime import Runtime
from relray.pipeline.options import RunOptions
from relray.settings import Settings
from relray.storage.fetch import fetch
from relray.tables.output import Output
from relray.tables.writer import open_writer
from tests.made_up import as_table, failure
from tests.pipeline.harness import assert_undisturbed, committed, fill_folder, numbered, rows
from tests.stand_in import png

NAMES = numbered(20)


@pytest.fixture(autouse=True)
def loaded(monkeypatch, stand_in):
    """The settings and the options of each run that got as far as loading models."""
    loads = []

    def process(backlog, models, options, commit, record):
        analyzer = models.load(Runtime())
        loads.append((models.settings, options))
        record.update(device="cpu", precision="fp32", bottleneck="detector", failures={})
        while backlog.first_uri():
            results = []
            for row in backlog.take(1000, 2**30).to_pylist():
                try:
                    [found] = analyzer([models.prepare(row["uri"], decode(fetch(row)))])
                    results.append(row | found | {"width": 8})
                    record["processed"] += 1
                except ImageError as error:
                    results.append(failure(row["uri"], error.kind, row["version"]))
                    record["failed"] += 1
            commit(as_table(results))

    monkeypatch.setattr("relray.pipeline.process.process", process)
    return loads


@pytest.fixture
def photos(tmp_path):
    return fill_folder(tmp_path / "photos", NAMES)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def counts(summary):
    return [summary[key] for key in ("listed", "processed", "skipped", "failed", "ignored")]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_json_summary_follows_the_contract(cli, photos, out):
    (photos / "notes.txt").write_text("not an image")
    (photos / "empty.jpg").touch()
    outcome = cli("run", photos, out, "--json")
    summary = json.loads(outcome.out)
    assert (outcome.code, counts(summary)) == (0, [21, 20, 0, 1, 1])
    assert summary["seconds"] > 0 and "images_per_second" in summary
    assert counts(Output(out).runs()[-1]) == counts(summary)


def test_only_new_and_changed_images_are_processed(photos, out):
    relray.run(photos, out)
    (photos / "0020.png").write_bytes(png(20))
    os.utime(photos / NAMES[3], (1, 1))
    assert counts(relray.run(photos, out)) == [21, 2, 19, 0, 0]
    assert_undisturbed(out, numbered(21))


def test_with_nothing_to_do_neither_ray_nor_torch_is_imported(photos, out):
    relray.run(photos, out)
    code = (
        "import relray, sys; summary = relray.run(*sys.argv[1:], device='cuda');"
        "print(summary['skipped'], 'ray' in sys.modules, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, photos, out], text=True)
    assert printed.split() == ["20", "False", "False"]


def test_a_lasting_failure_is_only_retried_on_request(photos, out):
    (photos / "bad.jpg").write_bytes(b"not a picture")
    assert relray.run(photos, out)["failed"] == 1
    assert relray.run(photos, out)["failed"] == 0
    assert relray.run(photos, out, retry_failed=True)["failed"] == 1
    assert rows(out, "select attempts from errors") == [{"attempts": 2}]


def test_a_limit_is_a_trial_that_later_runs_build_on(photos, out):
    assert counts(relray.run(photos, out, limit=7)) == [7, 7, 0, 0, 0]
    assert relray.run(photos, out, limit=7)["processed"] == 7
    assert relray.run(photos, out)["processed"] == 6
    assert_undisturbed(out, NAMES)


def test_a_dry_run_counts_and_changes_nothing(cli, photos, out, loaded):
    assert relray.run(photos, out, dry_run=True)["to_process"] == 20
    assert not out.exists() and not loaded
    relray.run(photos, out, exclude="000[01].png")
    os.utime(photos / NAMES[3], (1, 1))
    (photos / NAMES[4]).unlink()
    before = files(out)
    said = cli("run", photos, out, "--dry-run", "--prune").out
    assert "process 3 images (of 2 new, 1 changed and 0 to retry), skip 16, prune 1" in said
    assert files(out) == before


def test_prune_drops_what_left_this_source_and_no_other(tmp_path, photos, out):
    relray.run(photos, out)
    relray.run(fill_folder(tmp_path / "others", ["other.png"]), out)
    (photos / NAMES[0]).unlink()
    relray.run(photos, out)
    assert committed(out) == 21
    assert relray.run(photos, out, prune=True)["pruned"] == 1
    assert committed(out) == 20


def test_pruning_a_large_share_needs_a_yes(cli, photos, out, monkeypatch):
    relray.run(photos, out)
    for name in NAMES[:5]:
        (photos / name).unlink()
    refused = cli("run", photos, out, "--prune")
    assert refused.code == 1 and "5 of the 20" in refused.err and "--yes" in refused.err
    assert committed(out) == 20
    assert "5 images pruned" in cli("run", photos, out, "--prune", "--yes").out
    for name in NAMES[5:10]:
        (photos / name).unlink()
    monkeypatch.setattr("relray.pipeline.job.ask", lambda question: True)
    assert relray.run(photos, out, prune=True)["pruned"] == 5


def test_a_source_that_is_gone_prunes_nothing(photos, out):
    relray.run(photos, out)
    shutil.rmtree(photos)
    photos.mkdir()
    with pytest.raises(RelrayError, match="empty"):
        relray.run(photos, out, prune=True, yes=True)
    assert committed(out) == 20


def test_settings_are_inherited_and_others_refused(cli, photos, out, loaded):
    cli("run", photos, out, "--limit", 1, "--preset", "fast", "--tasks", "captions, objects")
    cli("run", photos, out, "--limit", 1, "--precision", "fp32")
    cli("run", photos, out, "--limit", 1, "--tasks", "objects,captions")
    first, second, third = (settings for settings, _ in loaded)
    assert first == second == third != Settings()
    before = files(out / "images")
    refused = cli("run", photos, out, "--preset", "default", "--min-object-score", 0)
    assert refused.code == 1 and refused.err.count("\n") == 1
    assert "--min-object-score is 0.9 there, not 0.0" in refused.err
    assert "--detector-side is" in refused.err and "new OUTPUT" in refused.err
    assert files(out / "images") == before


def test_given_options_win_over_a_preset(photos, out, loaded):
    relray.run(photos, out, limit=1, preset="exact")
    relray.run(photos, out, limit=1, preset="exact", precision="bf16")
    assert [options.precision for _, options in loaded] == ["fp32", "bf16"]


def test_thresholds_follow_the_detector_unless_given(photos, out, loaded):
    relray.run(photos, out, detector="our/detector", min_edge_score=0.1)
    settings = Output(out).stored()["settings"]
    assert (settings["min_object_score"], settings["min_edge_score"]) == (0.5, 0.1)


def test_a_model_folder_is_stored_by_its_absolute_path(photos, out, tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    monkeypatch.chdir(tmp_path)
    relray.run(photos, out, relations="mine/")
    assert Output(out).stored()["settings"]["relations"] == str(tmp_path / "mine")


def test_an_output_whose_models_never_loaded_takes_others(photos, out):
    with pytest.raises(RelrayError, match="has no weights"):
        relray.run(photos, out, detector="no/weights")
    assert relray.run(photos, out)["processed"] == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limt": 3}, "no option 'limt'"),
        ({"limit": 0}, "at least 1"),
        ({"preset": "quick"}, "default, fast, exact"),
        ({"tasks": "faces"}, "tasks must be"),
        ({"device": "tpu"}, "auto, cpu, cuda"),
        ({"device": "cuda", "precision": "int8"}, "int8 is for CPUs"),
        ({"max_failed_share": 5}, "from 0 to 1"),
        ({"prune": True, "limit": 5}, "whole listing"),
        ({"prune": True, "include": "*.png"}, "whole listing"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(photos, out, options, message):
    with pytest.raises(RelrayError, match=message):
        relray.run(photos, out, **options)
    assert not out.exists()


def test_bad_places_fail_in_one_line_before_models_load(cli, tmp_path, photos, out, bucket, loaded):
    (tmp_path / "empty").mkdir()
    before = files(photos)
    for source, output, *more in [
        (tmp_path / "nowhere", out),
        (tmp_path / "empty", out),
        ("s3://no-such-bucket/in", out),
        (f"s3://{bucket}/in", out),
        (photos, photos),
        (photos, photos, "--dry-run"),
        (photos, photos / NAMES[0] / "out"),
    ]:
        outcome = cli("run", source, output, *more)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1), outcome
    assert not loaded and not out.exists() and files(photos) == before


def test_a_second_writer_is_refused(cli, photos, out, loaded):
    with open_writer(out, create=True):
        assert cli("run", photos, out).code == 1
    assert not loaded


def test_every_setting_and_option_is_on_the_command_line():
    flags = {parameter.name for parameter in run_command.params}
    named = {field.name for field in (*fields(Settings), *fields(RunOptions))}
    assert flags == named | {"source", "output", "preset", "as_json"}
