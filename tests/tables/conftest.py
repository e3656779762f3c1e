import pytest

from relray.storage import s3_lease


@pytest.fixture(params=["local", "s3"])
def location(request, tmp_path):
    """Where to put an output. Its name would trip up a glob, a URL parser or an SQL string."""
    name = "day=1/it's [my] out*?#%20"
    if request.param == "local":
        return str(tmp_path / name)
    return f"s3://{request.getfixturevalue('bucket')}/{name}"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def no_waiting(monkeypatch):
    """On S3, a newcomer takes any holder of the lease for dead at once."""
    monkeypatch.setattr(s3_lease, "BEATS_TO_MISS", 0)
    monkeypatch.setattr(s3_lease, "HEARTBEAT_SECONDS", 3600)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))
