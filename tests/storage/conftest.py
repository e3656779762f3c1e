"""Sources for tests: the same files in a folder or in a bucket."""

import pytest

from relray.storage.sources import open_source
from tests.s3_proxy import FaultyProxy


class Place:
    def __init__(self, uri, put, delete):
        self.uri, self.put, self.delete = uri, put, delete

    def fill(self, *names):
        """Each file holds its own name."""
        for name in names:
            self.put(name, name.encode())


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))
    root = tmp_path / "photos"
    root.mkdir()

    def put(name, data):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)

    return Place(str(root), put, lambda name: (root / name).unlink())


@pytest.fixture
def prefix(s3, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))
    return Place(
        f"s3://{bucket}/photos",
        lambda name, data: s3.put_object(Bucket=bucket, Key=f"photos/{name}", Body=data),
        lambda name: s3.delete_object(Bucket=bucket, Key=f"photos/{name}"),
    )


@pytest.fixture(params=["folder", "prefix"])
def place(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(s3_endpoint, monkeypatch):
    with FaultyProxy(s3_endpoint) as faulty:
        monkeypatch.setenv("AWS_ENDPOINT_URL", faulty.url)
        monkeypatch.setenv("RELRAY_S3_PATIENCE", "20")
        yield faulty


def listed(source, **options):
    """The rows of a listing by their names below `photos/`, having checked that none repeats."""
    source = open_source(source, **options) if isinstance(source, str) else source
    rows = [row for batch in source.batches() for row in batch.to_pylist()]
    by_name = {row["uri"].partition("/photos/")[2]: row for row in rows}
    assert len(by_name) == len(rows)
    return by_name
