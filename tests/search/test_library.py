import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import relray
from relray import RelrayError
from relray.search import METHODS
from relray.tables.output import Output
from tests import made_up
from tests.search.conftest import SCENES, names


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_scene_described_in_other_words(library, method):
    for query, wanted in [("a person surfing big waves", "surf"), ("cheese pizza", "pizza")]:
        found = library.search(query, top=3, method=method)
        assert names(found)[0] == wanted
        assert found["score"].to_pylist() == sorted(found["score"].to_pylist(), reverse=True)
        assert found["caption"][0].as_py() == SCENES[wanted][0]


@pytest.mark.parametrize("method", METHODS)
def test_case_and_punctuation_do_not_matter(library, method):
    plain = library.search("a man horse", method=method)
    assert library.search("  A MAN'S   Horse!!", method=method) == plain


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("query", ["xqzvw", "the qwrtzp of a zzkx", "?!"])
def test_a_query_with_no_known_word_is_refused(library, method, query):
    with pytest.raises(RelrayError, match="No word"):
        library.search(query, method=method)


def test_unknown_words_beside_known_ones_are_pointed_out(library):
    assert library.find("pizza xqzvw").notes == ["Unknown words: xqzvw"]
    assert library.find("giraffe").notes == []  # which the transformer reads in three pieces


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "empty"),
        ({"text": "  "}, "empty"),
        ({"text": "dog " * 1000}, "3,999"),
        ({"text": "dog", "method": "best"}, "no method"),
        ({"text": "dog", "top": 0}, "at least 1"),
        ({"triplets": "person,ride"}, "no triplet"),
        ({"where": "colour = 1"}, "colour"),
        ({"where": "true; drop view images"}, "syntax|Parser"),
        ({"like": "/photos/pizza.jpg", "method": "glove"}, "only captions"),
    ],
)
def test_bad_queries_get_one_line(library, query, message):
    with pytest.raises(RelrayError, match=message) as caught:
        library.search(**query)
    assert "\n" not in str(caught.value)


def test_auto_prefers_the_image_that_has_the_edge(library):
    assert names(library.search("A dog on a sofa", 2, "joint")) == ["beside", "dog"]
    found = library.search("A dog on a sofa", 2)
    assert names(found) == ["dog", "beside"]
    assert found["edges"].to_pylist() == [["dog lying on couch"], []]


@pytest.mark.parametrize(
    ("triplets", "wanted"),
    [
        (["person,ride,horse"], ["rider"]),
        (["Women, RIDING, bikes"], ["cyclist"]),
        ([("*", "riding on", "*")], ["cyclist", "rider"]),
        (["puppy,,sofa"], ["beside", "dog"]),
        (["*,*on,*"], ["dog", "pizza"]),
        (["person,ride,*", "*,holds,*"], ["rider"]),
        (["dog,ride,horse"], []),
    ],
)
def test_triplets(library, triplets, wanted):
    assert sorted(names(library.search(triplets=triplets))) == wanted


def test_a_triplet_says_what_it_matched(library):
    found = library.find(triplets="man,riding,*")
    assert found.notes == ["Edges that match: person, ride, *"]
    assert sorted(found.table["edges"].to_pylist()) == [
        ["person ride bicycle"],
        ["person ride horse"],
    ]


@pytest.mark.parametrize(("term", "near"), [("hrose", "horse"), ("pasta", "pizza")])
def test_a_name_that_no_edge_has_gets_near_ones(library, term, near):
    with pytest.raises(RelrayError, match=f"like '{term}': try {near}"):
        library.search(triplets=f"*,*,{term}")


def test_text_triplets_and_where_combine(library):
    riding = {"triplets": "person,ride,*"}
    assert names(library.search("a bicycle", **riding)) == ["cyclist", "rider"]
    assert names(library.search("a bicycle", where="caption like '%field'", **riding)) == ["rider"]
    held = "width = 640 and images.uri in (select uri from relationships where predicate = 'hold')"
    assert names(library.search(where=held)) == ["rider"]
    assert names(library.search("pizza", where="width > 640")) == []


def test_like_an_image_of_the_output_leaves_that_one_out(library):
    found = library.search(like="/photos/dog.jpg")
    assert names(found)[0] == "beside" and len(found) == len(SCENES) - 1
    assert found["score"][0].as_py() == pytest.approx(1, abs=0.01)
    identity = library.sql("select image_id from images where uri = '/photos/dog.jpg'")
    assert library.search(like=identity["image_id"][0].as_py()) == found
    assert "pizza" in names(library.search("pizza", 2, like="/photos/dog.jpg"))


def test_threads_share_a_library(library):
    queries = ["pizza", "a horse", "waves", "a bike"] * 3
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(library.search, queries)) == [library.search(q) for q in queries]


def test_results_follow_later_runs_and_old_indexes_go(write_library, scene, tmp_path):
    output = Output(write_library(tmp_path / "out"))
    with relray.open(output.uri) as library:
        assert names(library.search("pizza", 1)) == ["pizza"]
        changed = scene("pizza", "a cat asleep", ["cat,on,bed"], "v2"), scene("new", "a hot pizza")
        made_up.write_output(output.uri, changed)
        assert names(library.search("pizza", 1)) == ["new"]
        assert names(library.search(triplets="*,on,*")) == ["pizza"]
        assert len(library.search("pizza", top=10**12)) == len(SCENES) + 1
        indexed = {folder.name for folder in output.cache.glob("*/*")}
        assert indexed == {part.name for part in output.snapshot().parts}
        shutil.rmtree(output.cache)
        assert names(library.search("pizza", 1, "glove")) == ["new"]


def test_s3_is_searched_without_a_write(write_library, library, s3, bucket):
    location = write_library(f"s3://{bucket}/out")
    before = s3.list_objects_v2(Bucket=bucket)["Contents"]
    with relray.open(location) as remote:
        query = {"text": "a horse", "triplets": "*,ride,*", "where": "height = 480"}
        assert remote.search(**query) == library.search(**query)
    assert s3.list_objects_v2(Bucket=bucket)["Contents"] == before


def test_methods_follow_the_tasks(write_library, tmp_path):
    with relray.open(write_library(tmp_path / "a", ["embedder"], embedding=None)) as captions:
        assert names(captions.search("pizza", 1)) == ["pizza"]
        with pytest.raises(RelrayError, match="use auto or caption"):
            captions.search("pizza", method="joint")
        with pytest.raises(RelrayError, match="no embeddings"):
            captions.search(like="/photos/dog.jpg")
    bare = write_library(tmp_path / "b", ["captioner"], caption_score=None, relationships=[])
    with relray.open(bare) as embeddings:
        assert embeddings.methods == ("auto", "joint")
        assert names(embeddings.search("a pizza on a table", 1)) == ["pizza"]
        with pytest.raises(RelrayError, match="no edges at all"):
            embeddings.search(triplets="person,*,*")


def test_an_output_of_errors_alone_has_no_results(tmp_path):
    with relray.open(made_up.write_output(tmp_path, [made_up.failure("/a.jpg")])) as library:
        assert len(library.search("pizza")) == 0


def test_what_is_no_output_is_refused_at_once(tmp_path):
    with pytest.raises(RelrayError, match="not a relray output"):
        relray.open(tmp_path)


def test_a_warm_search_imports_neither_torch_nor_ray(library, output):
    for method in METHODS:
        library.search("pizza", method=method)
    script = (
        "import sys, relray; library = relray.open(sys.argv[1])\n"
        "for method in library.methods: library.search('pizza', method=method, triplets='*,on,*')\n"
        "print({'torch', 'ray', 'transformers'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script, output], text=True) == "set()\n"
