"""Files that change, and stores that fail."""

import pytest

from relray.errors import ImageError, RelrayError
from relray.storage import s3, versions
from relray.storage.error_kinds import PASSING
from relray.storage.fetch import fetch
from relray.storage.sources import open_source
from tests.storage.conftest import listed


def kind_of_failure(row):
    with pytest.raises(ImageError) as failure:
        fetch(row)
    return failure.value.kind


def test_only_the_listed_version_is_fetched(place):
    place.fill("a.jpg", "b.jpg")
    rows = listed(place.uri)
    place.put("a.jpg", b"another picture")
    place.delete("b.jpg")
    assert [kind_of_failure(row) for row in rows.values()] == ["changed", "deleted"]
    assert {"changed", "deleted"} <= PASSING
    assert fetch(listed(place.uri)["a.jpg"]) == b"another picture"


def test_too_many_bytes(place, monkeypatch):
    monkeypatch.setattr(versions, "MAX_BYTES", 4)
    place.fill("a.jpg")
    assert kind_of_failure(listed(place.uri)["a.jpg"]) == "too_large"


@pytest.mark.parametrize("fault", ["throttle", "reset", "lose", "cut", "stall"])
def test_passing_faults_are_outlasted(prefix, proxy, monkeypatch, fault):
    monkeypatch.setattr(s3, "LONGEST_SILENCE", 1)
    prefix.fill("a.jpg")
    proxy.inject(fault, match="list-type(?!.*max-keys=1&)", times=1)
    proxy.inject(fault, match="a.jpg", times=1)
    assert fetch(listed(prefix.uri)["a.jpg"]) == b"a.jpg"
    assert proxy.injected == 2


def test_a_store_that_is_away_for_a_while_is_waited_for(prefix, proxy):
    prefix.fill("a.jpg")
    row = listed(prefix.uri)["a.jpg"]
    proxy.away(seconds=1.5)
    assert fetch(row) == b"a.jpg"
    assert proxy.injected > 1


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("throttle", "throttled"), ("reset", "network"), ("cut", "network"), ("stall", "network")],
)
def test_retries_end(prefix, proxy, monkeypatch, fault, kind):
    prefix.fill("a.jpg")
    row = listed(prefix.uri)["a.jpg"]
    monkeypatch.setenv("RELRAY_S3_PATIENCE", "0.3")
    proxy.inject(fault)
    assert kind_of_failure(row) == kind
    assert 2 <= proxy.injected <= 5


def test_a_trickle_is_given_up_and_asked_for_again(prefix, proxy, monkeypatch):
    monkeypatch.setattr(s3, "LONGEST_SILENCE", 1)
    prefix.put("a.jpg", bytes(1000))
    proxy.inject("trickle", match="a.jpg", times=1)
    assert fetch(listed(prefix.uri)["a.jpg"]) == bytes(1000)
    assert sum("a.jpg" in request for request in proxy.requests) >= 2


@pytest.mark.parametrize(("fault", "kind"), [("deny", "denied"), ("archived", "archived")])
def test_a_refusal_is_not_retried(prefix, proxy, fault, kind):
    prefix.fill("a.jpg")
    proxy.inject(fault, match="a.jpg")
    assert (kind_of_failure(listed(prefix.uri)["a.jpg"]), proxy.injected) == (kind, 1)


def test_a_listing_that_fails_midway_is_an_error(prefix, proxy):
    prefix.fill("a.jpg")
    proxy.inject("deny", match="list-type(?!.*max-keys=1&)")
    with pytest.raises(RelrayError, match=r"Cannot list s3://.*AccessDenied"):
        listed(prefix.uri)


def test_a_missing_bucket_is_named(folder):
    folder.put("m.txt", b"s3://no-such-bucket/a.jpg")
    for source in ("s3://no-such-bucket/photos", f"{folder.uri}/m.txt"):
        with pytest.raises(RelrayError, match=r"s3://no-such-bucket.*NoSuchBucket"):
            open_source(source)


def test_wrong_credentials_fail_on_the_first_request(prefix, proxy):
    proxy.inject("bad-key")
    with pytest.raises(RelrayError, match="Check the AWS credentials"):
        open_source(f"{prefix.uri}/m.csv")
    assert len(proxy.requests) == 1


def test_an_absent_store_is_not_waited_for_at_the_start(prefix, proxy, monkeypatch):
    monkeypatch.setattr(s3, "FIRST_CONTACT", 0.2)
    proxy.away()
    with pytest.raises(RelrayError, match="AWS_ENDPOINT_URL"):
        open_source(prefix.uri)
    assert len(proxy.requests) <= 4


def test_a_manifest_needs_no_permission_to_list(prefix, proxy):
    prefix.fill("a.jpg")
    prefix.put("m.txt", b"a.jpg")
    proxy.inject("deny", match="list-type")
    assert fetch(listed(f"{prefix.uri}/m.txt")["a.jpg"]) == b"a.jpg"
