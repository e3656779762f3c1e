"""What an installed relray has, and how little it loads to start."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.build import build_wheel

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(ROOT)
        return zipfile.ZipFile(folder / build_wheel(str(folder)))


def test_the_wheel_has_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "relray").rglob("*") if path.is_file())
    wanted = {path.relative_to(ROOT).as_posix() for path in files if path.suffix != ".pyc"}
    assert "relray/py.typed" in wanted <= set(wheel.namelist())


def test_the_shipped_weights_fit_in_30_mb_and_hold_no_pickle(wheel):
    weights = [entry for entry in wheel.infolist() if entry.filename.startswith("relray/weights/")]
    assert 0 < sum(entry.file_size for entry in weights) < 30e6
    assert {Path(e.filename).suffix for e in weights} <= {".json", ".md", ".safetensors", ".txt"}


def test_help_imports_nothing_heavy():
    script = "import sys, relray.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"boto3", "duckdb", "numpy", "pyarrow", "ray", "torch"} & set(loaded)
