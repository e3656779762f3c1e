import io
import re
import signal
import subprocess
import sys
import urllib.request
from collections import Counter
from importlib.resources import files

import pytest
from PIL import Image

from relray.storage.uris import image_id
from relray.tables.runs import Run
from relray.tables.writer import open_writer
from tests import made_up
from tests.explorer.conftest import MARKUP, photo_row
from tests.pictures import encoded, scene, tarred


def counts(facets):
    return {",".join(row["terms"]): row["count"] for row in facets}


def test_browsing_and_exact_filters(client):
    assert client.names() == "abcd"
    assert client.names(offset=1, limit=2) == "bc"
    assert client.names(object=["person", "horse"]) == "ab"
    assert client.names(triplet="person,ride,horse") == "ba"  # the surest first
    assert client.names(triplet=["*,ride,*", "*,next to,horse"]) == "a"
    assert client.names(object=f"50%_{MARKUP}, odd") == "d"
    assert client.names(triplet=f"person,{MARKUP},50%_{MARKUP}, odd") == "d"
    assert client.names(object="per%") == client.names(object="_erson") == ""
    assert client.get("/api/search", object="person", limit=1)["total"] == 3


def test_facets_count_images_under_the_filters(client):
    assert counts(client.get("/api/facets", limit=2)["objects"]) == {"person": 3, "horse": 2}
    facets = client.get("/api/facets", triplet="*,next to,*", containing="HORSE")
    assert counts(facets["objects"]) == {"horse": 1}
    assert counts(facets["relationships"]) == {"person,next to,horse": 1, "person,ride,horse": 1}


@pytest.fixture
def live_run(tmp_path):
    """A run that holds the lock, and has yet to merge its parts."""
    with open_writer(tmp_path / "out", create=True) as writer, Run(writer, "/photos") as run:
        writer.remember({}, {})
        yield run


def test_counts_and_pages_agree_with_the_rows_during_a_run(serve, live_run, tmp_path):
    rows = [made_up.result(f"/photos/{number}.jpg") for number in range(90)]
    for start in range(0, 90, 30):
        live_run.commit(made_up.as_table(rows[start : start + 30]))
    client = serve(tmp_path / "out")
    labels = {row["uri"]: {thing["label"] for thing in row["objects"]} for row in rows}
    with_dog = {uri for uri in labels if "dog" in labels[uri]}
    expected = Counter(label for uri in with_dog for label in labels[uri])
    assert counts(client.get("/api/facets", object="dog")["objects"]) == expected
    for query, uris in [({}, set(labels)), ({"object": "dog"}, with_dog)]:
        pages = [client.get("/api/search", offset=n, limit=25, **query) for n in range(0, 100, 25)]
        assert sorted(row["uri"] for page in pages for row in page["results"]) == sorted(uris)


def test_more_like_this_takes_only_images_of_the_output(client, photos, rows):
    like = image_id(rows[0]["uri"])
    nearest = sorted(rows[1:4], key=lambda row: -row["embedding"] @ rows[0]["embedding"])
    assert client.names(like=like) == "".join(row["uri"].rpartition("/")[2][0] for row in nearest)
    assert client.names(like=like, object="horse") == "b"
    client.get("/api/search", 404, like=str(photos / "a.jpg"))


def test_a_scene_at_a_score(client, rows):
    path = f"/api/images/{image_id(rows[0]['uri'])}"
    whole, sure = client.get(path), client.get(path, min_score=0.8)
    assert [thing["name"] for thing in whole["objects"]] == ["person 1", "horse", "person 2"]
    assert [node["text"] for node in sure["graph"]["nodes"]] == ["person 1", "horse", "ride"]
    assert whole["image"]["caption"] == "a man rides a horse"
    assert client.get(path, min_score=1)["graph"]["nodes"] == []


def test_errors_by_kind(client, rows):
    example = {"uri": rows[4]["uri"], "message": "It is truncated."}
    kinds = [{"kind": "truncated", "count": 1, "examples": [example]}]
    assert client.get("/api/errors") == {"kinds": kinds}


def test_only_images_of_the_tables_are_served(client, photos, rows, output, cli):
    (photos / "private.jpg").write_bytes(encoded(scene(), "JPEG"))
    served = f"/api/images/{image_id(rows[0]['uri'])}/thumbnail"
    assert Image.open(io.BytesIO(client.request(served).body)).size == (533, 400)
    for uri in (str(photos / "private.jpg"), rows[4]["uri"]):
        client.get(f"/api/images/{image_id(uri)}/picture", 404)
    for path in ("/../server.py", "/api.py", f"/api/images/{photos}/private.jpg/picture"):
        client.get(path, 404)
    assert cli("forget", output, "--where", "uri like '%/a.jpg'").code == 0
    client.get(served, 404)


def test_a_file_that_has_changed_or_gone_is_flagged(client, photos, rows):
    path = f"/api/images/{image_id(rows[0]['uri'])}"
    assert client.get(f"{path}/file") == {"warning": None}
    (photos / "a.jpg").write_text("no longer a photo")
    assert "has changed" in client.get(f"{path}/file")["warning"]
    client.get(f"{path}/picture", 404)
    (photos / "a.jpg").unlink()
    assert "No such file" in client.get(f"{path}/file")["warning"]


def test_a_foreign_host_is_refused(serve, output):
    client = serve(output, ["Photos.example:8443"])
    for host in ("localhost:1", "[::1]:80", "127.0.0.1", "photos.example"):
        assert client.request("/", host=host).status == 200
    for host in ("other.example", "localhost.other.example", "other.example:1@localhost", ""):
        assert "--allowed-host" in client.get("/api/summary", 403, host=host)["error"]


def test_it_is_read_only(client, output):
    before = {path: path.stat().st_mtime_ns for path in output.rglob("*")}
    client.names(object="person")
    for method in ("POST", "PUT", "DELETE"):
        assert client.request("/api/search", method).status == 501
    assert {path: path.stat().st_mtime_ns for path in output.rglob("*")} == before


@pytest.mark.parametrize(
    "query",
    [{"limit": 201}, {"offset": -1}, {"offset": "nan"}, {"triplet": "a,b"}, {"q": "x" * 3000}],
)
def test_a_bad_request_gets_a_message(client, query):
    assert client.get("/api/search", 400, **query)["error"]


def test_it_follows_a_run_from_its_empty_start(serve, tmp_path, photos):
    client = serve(made_up.write_output(tmp_path / "out", []))
    assert client.names() == client.names(object="dog") == ""
    assert client.get("/api/facets") == {"objects": [], "relationships": []}
    for name in "xy":
        made_up.write_output(tmp_path / "out", [photo_row(photos, f"{name}.jpg")])
    assert sorted(client.names()) == ["x", "y"]
    assert client.get("/api/facets", object="dog") == {"objects": [], "relationships": []}


def test_an_output_and_tar_members_on_s3(serve, s3, bucket):
    s3.put_object(Bucket=bucket, Key="s.tar", Body=tarred([("a.png", encoded(scene()))]))
    row = made_up.result(f"s3://{bucket}/s.tar!/a.png")
    client = serve(made_up.write_output(f"s3://{bucket}/out", [row]))
    path = f"/api/images/{image_id(row['uri'])}"
    assert client.names() == "a"
    assert len(client.get(path)["objects"]) == len(row["objects"])
    assert Image.open(io.BytesIO(client.request(f"{path}/picture").body)).size == (48, 32)


def test_the_page_names_no_other_site():
    texts = [file.read_text() for file in (files("relray.explorer") / "page").iterdir()]
    assert set(re.findall(r"\w+://[^\"']+", "".join(texts))) == {"http://www.w3.org/2000/svg"}


def test_the_command_explains_what_stops_it(cli, client, output, tmp_path):
    taken = cli("explore", output, "--port", client.port)
    assert (taken.code, "choose another --port" in taken.err) == (1, True)
    assert "not a relray output" in cli("explore", tmp_path / "nothing").err


@pytest.mark.slow
def test_the_command_serves_on_loopback_until_interrupted(output):
    command = [sys.executable, "-m", "relray", "explore", output, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            assert b"<title>relray" in urllib.request.urlopen(url).read()
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
