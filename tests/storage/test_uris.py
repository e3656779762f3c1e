import os

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relray.errors import RelrayError
from relray.storage.uris import absolute, image_id, local_path, printable, split_s3


@pytest.mark.parametrize(
    ("location", "base", "uri"),
    [
        ("a/../b c%20#?.jpg", "/data", "/data/b c%20#?.jpg"),
        ("file:///data/b%20c.jpg", None, "/data/b c.jpg"),
        ("S3A://bucket/a//b.jpg", None, "s3://bucket/a//b.jpg"),
        ("../a.jpg", "s3://bucket/lists", "s3://bucket/a.jpg"),
        ("/data/a.jpg", "s3://bucket/lists", "/data/a.jpg"),
    ],
)
def test_absolute(location, base, uri):
    assert absolute(location, base) == uri


@pytest.mark.parametrize("location", ["", "s3://", "ftp://127.0.0.1/a.jpg"])
def test_other_locations_are_refused(location):
    with pytest.raises(RelrayError, match="s3://"):
        absolute(location)


@given(st.text())
def test_a_key_is_taken_as_it_is(key):
    assert split_s3(absolute(f"s3://bucket/{key}")) == ("bucket", key)


def test_sql_computes_the_same_id():
    uri = "s3://bucket/猫.jpg"
    assert duckdb.execute("select left(sha256(?), 32)", [uri]).fetchall() == [(image_id(uri),)]


@given(st.binary(min_size=1).filter(lambda name: not set(name) & set(b"\0/\\")))
def test_any_file_name_has_a_valid_uri_that_leads_back_to_it(name):
    path = os.fsdecode(b"/nowhere/x" + name)
    assert str(local_path(printable(path).encode().decode())) == path
