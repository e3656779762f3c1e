import pytest

from tests.stand_in import StandIn


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr("relray.pipeline.job.ModelSet", StandIn)


@pytest.fixture
def diary(tmp_path, monkeypatch):
    """The folder in which the stand-in's workers say what and where they are."""
    (folder := tmp_path / "diary").mkdir()
    monkeypatch.setenv("STAND_IN_DIARY", str(folder))
    return folder
