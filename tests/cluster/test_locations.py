import runpy
import sys

import pytest

from relray.cluster.locations import refuse_vanishing, why_unseen
from relray.errors import RelrayError
from tests.pipeline.harness import ROOT


def test_an_output_in_a_jobs_working_folder_is_refused(cli, tmp_path, monkeypatch):
    (working := tmp_path / "runtime_resources/working_dir_files/package").mkdir(parents=True)
    monkeypatch.chdir(working)
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    outcome = cli("run", "photos", "out")
    assert outcome.code == 1 and "would vanish with the job" in outcome.err
    refuse_vanishing("s3://bucket/out")
    refuse_vanishing(str(tmp_path / "out"))


def test_an_output_on_a_pods_own_disk_is_refused(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    refuse_vanishing("/out")  # not a submitted job
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", "{}")
    with pytest.raises(RelrayError, match="pod's own"):
        refuse_vanishing("/out")


def test_what_a_machine_cannot_see(tmp_path, bucket):
    assert "empty" in why_unseen(f"{tmp_path}/a.jpg")
    assert "No such file" in why_unseen(f"{tmp_path}/unmounted/a.jpg")
    assert why_unseen("s3://no-such-bucket/a.jpg")
    (tmp_path / "shard.tar").touch()
    assert why_unseen(f"{tmp_path}/shard.tar!/inner/a.jpg") is None
    assert why_unseen(f"s3://{bucket}/a.jpg") is None


@pytest.mark.parametrize(
    ("script", "command"), [("process", "run"), ("train", "train"), ("evaluate", "eval")]
)
def test_each_job_is_its_command(script, command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script, "--no-such-option"])
    with pytest.raises(SystemExit) as stop:
        runpy.run_path(ROOT / f"jobs/{script}.py", run_name="__main__")
    assert stop.value.code == 2
    assert f"Usage: relray {command} " in capsys.readouterr().err
