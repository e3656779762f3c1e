import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relray.storage.uris import image_id
from relray.tables import rewrite
from relray.tables.keys import find, keys_of
from relray.tables.output import Output
from relray.tables.plan import MAX_ATTEMPTS, Plan
from relray.tables.runs import Run
from relray.tables.verify import verify
from relray.tables.writer import open_writer
from tests.made_up import as_table, failure, result
from tests.tables.views import expected, files_of, run, seen_by_glob, seen_by_relray

PHOTOS = [result(f"/photos/{number}.jpg") for number in range(10)]


def table_files(location):
    return {name for name in files_of(location) if not name.startswith("_relray")}


def sizes(location):
    return sorted(part.rows["images"] for part in Output(location).snapshot().parts_with("images"))


def test_a_second_run_does_only_what_is_new_or_changed(location):
    run(location, PHOTOS[:5])
    now = [result(PHOTOS[0]["uri"], "v2"), *PHOTOS[1:7]]
    assert +run(location, now).counts == {"new": 2, "changed": 1, "skipped": 4}
    assert seen_by_relray(location) == expected(now)
    files = table_files(location)
    assert +run(location, now).counts == {"skipped": 7}
    assert table_files(location) == files


def test_rows_say_which_image_run_and_source_they_belong_to(out):
    run(out, [result("/photos/a.jpg", metadata={"shop": "7"}, caption=None, embedding=None)])
    output = Output(out)
    [image] = output.snapshot().sql("from images").to_pylist()
    [record] = output.runs()
    assert (image["image_id"], image["source"]) == (image_id("/photos/a.jpg"), "/photos")
    assert (image["run_id"], image["metadata"]) == (record["run_id"], [("shop", "7")])
    assert record["outcome"] == "finished"
    assert len(output.snapshot().sql("from captions")) == output.snapshot().rows("embeddings") == 0


def test_only_the_parts_concerned_are_rewritten(out):
    for count in (3, 6):
        run(out, [*PHOTOS[:count], failure("/photos/slow.jpg", "network")])
    first, second = Output(out).snapshot().parts_with("images")
    run(out, [result(PHOTOS[0]["uri"], "v2"), *PHOTOS[1:6], result("/photos/slow.jpg")])
    parts = Output(out).snapshot().parts
    assert second in parts and first not in parts


def test_passing_failures_are_retried_a_few_times_and_lasting_ones_on_request(out):
    failing = [failure("/photos/a.jpg", "throttled"), failure("/photos/b.jpg", "undecodable")]

    def attempts():
        return Output(out).snapshot().sql("from errors order by uri")["attempts"].to_pylist()

    retried = [run(out, failing).counts["retried"] for _ in range(MAX_ATTEMPTS + 1)]
    assert retried == [0, *[1] * (MAX_ATTEMPTS - 1), 0]
    assert attempts() == [MAX_ATTEMPTS, 1]
    plan = Plan(Output(out).snapshot(), "/photos", retry_failed=True)
    assert plan.select(as_table(failing))["attempts"].to_pylist() == [MAX_ATTEMPTS, 1]
    run(out, failing, retry_failed=True)
    assert attempts() == [MAX_ATTEMPTS + 1, 2]
    run(out, [failure("/photos/a.jpg", "throttled", "v2")])
    assert attempts() == [1, 2]


def test_an_image_that_cannot_be_looked_at_keeps_its_rows(out):
    run(out, PHOTOS[:1])
    unseen = [failure(photo["uri"], "missing", version="") for photo in PHOTOS[:2]]
    assert +run(out, unseen).counts == {"skipped": 1, "new": 1}
    assert seen_by_relray(out) == expected([PHOTOS[0], unseen[1]])


def test_prune_leaves_other_sources_alone(out):
    other = [result("/other/a.jpg")]
    run(out, other, "/other")
    run(out, [*PHOTOS[:3], failure("/photos/bad.jpg")])
    plan = run(out, PHOTOS[1:4], prune=True)
    assert (plan.held, len(plan.departed())) == (4, 2)
    assert seen_by_relray(out) == expected(other + PHOTOS[1:4])


def test_a_run_merges_its_own_parts_and_compact_the_rest(out, cli, monkeypatch):
    monkeypatch.setattr(rewrite, "PART_IMAGES", 7)
    run(out, PHOTOS[:1])
    run(out, PHOTOS, batch=1)
    assert sizes(out) == [1, 2, 7]
    assert cli("compact", out, "--json").out == '{"parts_before": 3, "parts_after": 2}\n'
    assert sizes(out) == [3, 7]
    assert seen_by_glob(files_of(out)) == expected(PHOTOS)


def test_the_next_run_merges_what_an_interrupted_one_left(out):
    with (
        pytest.raises(KeyboardInterrupt),
        open_writer(out, create=True) as writer,
        Run(writer, "/photos") as interrupted,
    ):
        for photo in PHOTOS[:3]:
            interrupted.commit(as_table([photo]))
        raise KeyboardInterrupt
    assert run(out, PHOTOS).counts["skipped"] == 3
    assert sizes(out) == [10]
    assert [record["outcome"] for record in Output(out).runs()] == ["interrupted", "finished"]


def test_planning_for_an_output_that_does_not_exist_creates_nothing(out):
    plan = Plan(Output(out).snapshot(missing_ok=True), "/photos")
    assert len(plan.select(as_table(PHOTOS))) == 10
    assert not out.exists()


def test_keys_that_differ_only_in_zero_bytes_are_told_apart():
    among = keys_of(["00" * 16, "01" + "00" * 15, "01" + "00" * 14 + "01"])
    found, places = find(keys_of(["01" + "00" * 15, "0001" + "00" * 14, "ff" * 16]), among)
    assert (found.tolist(), places.tolist()) == ([True, False, False], [1])


_listings = st.dictionaries(st.integers(0, 11), st.sampled_from(["v1", "v2", "broken"]), min_size=1)


@settings(max_examples=8)
@given(st.lists(st.tuples(_listings, st.booleans(), st.integers(1, 4)), min_size=2, max_size=4))
def test_after_any_runs_the_tables_hold_the_latest_of_each_image_once(nights):
    latest = {}
    with tempfile.TemporaryDirectory() as out, pytest.MonkeyPatch.context() as patch:
        patch.setattr(rewrite, "PART_IMAGES", 5)
        for listing, prune, batch in nights:
            rows = {
                number: (failure if version == "broken" else result)(f"/{number}", version=version)
                for number, version in listing.items()
            }
            run(out, rows.values(), prune=prune, batch=batch)
            latest = rows if prune else latest | rows
            assert seen_by_glob(files_of(out)) == expected(latest.values())
        assert verify(Output(out)) == []
