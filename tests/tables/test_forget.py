import io
import json
import tarfile

import pyarrow.parquet as pq
import pytest

from relray.cache import cache_root
from relray.storage.sources import open_source
from relray.tables.output import Output
from tests.made_up import failure, result
from tests.tables.views import expected, files_of, run, seen_by_relray

SECRET = [
    result("/photos/it's/secret-1.jpg", width=7),
    result("/photos/it's/deep/secret-2.jpg", width=7),
    failure("/photos/it's/secret-3.jpg"),
]
KEPT = [result("/photos/it's-old/a.jpg"), result("/photos/b.jpg"), failure("/photos/c.jpg")]


def decoded(location):
    """All the text in all the files, Parquet statistics included."""
    texts = []
    for name, data in files_of(location).items():
        if name.endswith(".parquet"):
            file = pq.ParquetFile(io.BytesIO(data))
            data = f"{file.read().to_pylist()} {file.metadata.to_dict()}".encode()
        texts.append(name + data.decode(errors="replace"))
    return "\n".join(texts)


@pytest.mark.parametrize(
    ("location", "way"),
    [("local", "--prefix"), ("local", "--manifest"), ("local", "--where"), ("s3", "--prefix")],
    indirect=["location"],
)
def test_forgotten_images_leave_no_trace_and_do_not_come_back(location, way, cli, tmp_path):
    run(location, SECRET[:1], source=SECRET[0]["uri"])
    run(location, SECRET + KEPT)
    cache = Output(location).cache
    (cache / "index").mkdir(parents=True)
    manifest = tmp_path / "requests.csv"
    manifest.write_text("\n".join(["URI", *(row["uri"] for row in SECRET)]))
    choice = {
        "--prefix": "/photos/it's",
        "--manifest": manifest,
        "--where": "width = 7 or uri like '%-3.jpg'",
    }[way]

    assert cli("forget", location, way, choice, "--dry-run").out == "Would forget 3 images\n"
    assert "secret" in decoded(location) and cache.exists()
    assert json.loads(cli("forget", location, way, choice, "--json").out)["forgotten"] == 3
    assert not cache.exists()

    again = [row | {"version": "v2"} for row in SECRET] + KEPT
    assert +run(location, again, retry_failed=True).counts == {
        "forgotten": 3,
        "skipped": 2,
        "retried": 1,
    }
    assert seen_by_relray(location) == expected(KEPT)
    assert "secret" not in decoded(location)


def test_a_manifest_also_keeps_out_images_that_no_run_has_met(out, cli, tmp_path):
    run(out, KEPT)
    (tmp_path / "list.txt").write_text(SECRET[0]["uri"])
    assert cli("forget", out, "--manifest", tmp_path / "list.txt").out == "Forgot 0 images\n"
    assert run(out, SECRET[:1]).counts["forgotten"] == 1


def test_an_archive_is_forgotten_with_its_members_and_their_cached_names(out, cli, tmp_path):
    shard = tmp_path / "shard.tar"
    with tarfile.open(shard, "w") as archive:
        archive.addfile(tarfile.TarInfo("secret.jpg"))
    [member] = next(open_source(shard).batches()).to_pylist()
    run(out, [result(member["uri"], member["version"]), *KEPT], source=str(shard))
    assert "secret" in decoded(cache_root())
    assert cli("forget", out, "--prefix", shard).out == "Forgot 1 images\n"
    assert "secret" not in decoded(cache_root()) + decoded(out)


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], 2),
        (["--prefix", "/photos", "--where", "true"], 2),
        (["--prefix", ""], 1),
        (["--where", ""], 1),
        (["--where", "no_such_column"], 1),
        (["--manifest", "/no/such/list.csv"], 1),
    ],
)
def test_an_unclear_choice_forgets_nothing(out, cli, arguments, code):
    run(out, KEPT)
    assert cli("forget", out, *arguments).code == code
    assert seen_by_relray(out) == expected(KEPT)
