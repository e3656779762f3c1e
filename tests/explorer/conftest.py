"""A small output whose photos exist, and an explorer on it."""

import http.client
import json
import threading
from contextlib import ExitStack
from urllib.parse import urlencode

import pytest

import relray
from relray.explorer.server import Explorer
from relray.storage.entries import look_up
from tests import made_up
from tests.pictures import encoded, scene

MARKUP = '<b id="x">\'&amp;'
WITH_EMBEDDINGS = {"embedder": {"name": "made up", "revision": None, "fingerprint": "0"}}


def thing(number, label, score):
    box = {"x1": 200 * number + 20, "y1": 100, "x2": 200 * number + 180, "y2": 400}
    classes = {"top_labels": [label], "top_scores": [score]}
    return {"object_id": number, "label": label, "score": score, **box, **classes}


def edge(subject, predicate, target, score):
    ends = {"subject_id": subject["object_id"], "object_id": target["object_id"]}
    labels = {"subject_label": subject["label"], "object_label": target["label"]}
    return {**ends, **labels, "predicate": predicate, "score": score, "predicate_score": score}


def photo_row(folder, name, objects=(), edges=(), **overrides):
    (folder / name).write_bytes(encoded(scene(640, 480, seed=len(name)), "JPEG"))
    entry = look_up(str(folder / name))
    found = {"objects": list(objects), "relationships": list(edges)}
    return made_up.result(entry.uri, entry.version, **found, **overrides)


@pytest.fixture(autouse=True)
def own_cache(request, tmp_path, monkeypatch):
    if "write_library" not in request.fixturenames:  # that one wants its exported text model
        monkeypatch.setenv("RELRAY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def rows(photos):
    man, horse, woman = thing(0, "person", 0.99), thing(1, "horse", 0.9), thing(2, "person", 0.75)
    odd = thing(1, f"50%_{MARKUP}, odd", 0.8)
    riding = [edge(man, "ride", horse, 0.8), edge(woman, "next to", horse, 0.4)]
    return [
        photo_row(photos, "a.jpg", [man, horse, woman], riding, caption="a man rides a horse"),
        photo_row(photos, "b.jpg", [man, horse], [edge(man, "ride", horse, 0.85)]),
        photo_row(photos, "c.jpg"),
        photo_row(
            photos,
            f"d {MARKUP}.jpg",
            [man, odd],
            [edge(man, MARKUP, odd, 0.5)],
            caption=MARKUP,
            metadata={MARKUP: MARKUP},
        ),
        made_up.failure(f"{photos}/e {MARKUP}.jpg", "truncated"),
    ]


@pytest.fixture
def output(rows, tmp_path):
    return made_up.write_output(tmp_path / "out", rows, models=WITH_EMBEDDINGS)


class Client:
    def __init__(self, explorer):
        self.url, self.port = explorer.url, explorer.server_address[1]

    def request(self, path, method="GET", host=None, **query):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        headers = {} if host is None else {"Host": host}
        connection.request(method, f"{path}?{urlencode(query, doseq=True)}", headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def get(self, path, status=200, **query):
        response = self.request(path, **query)
        assert response.status == status, response.body
        return json.loads(response.body)

    def names(self, **query):
        """The first letter of each result's file name."""
        results = self.get("/api/search", **query)["results"]
        return "".join(row["uri"].rpartition("/")[2][0] for row in results)


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(location, allowed_hosts=()):
            library = stack.enter_context(relray.open(location))
            explorer = stack.enter_context(Explorer(library, "127.0.0.1", 0, allowed_hosts))
            threading.Thread(target=explorer.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(explorer.shutdown)
            return Client(explorer)

        yield start


@pytest.fixture
def client(serve, output):
    return serve(output)
