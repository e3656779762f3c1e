"""A crash at every step of every write.

The files are copied before each change that a write makes to them. That copy is what `kill -9`
would leave, with no `finally` block run.
"""

import errno
import os
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest
from botocore.client import BaseClient

from relray.errors import RelrayError
from relray.storage.folder import open_folder
from relray.tables.forget import Choice, forget
from relray.tables.output import Output
from relray.tables.rewrite import merge
from relray.tables.state import STATE
from relray.tables.verify import verify
from relray.tables.writer import open_writer
from tests.made_up import failure, result
from tests.tables.views import expected, files_of, of_image, run, seen_by_glob, seen_by_relray

A, B, C, D = (result(f"/photos/{name}.jpg") for name in "abcd")
THROTTLED = failure("/photos/e.jpg", "throttled")
BEFORE = [A, B, C, THROTTLED]
CHANGED = [result(A["uri"], "v2"), failure(B["uri"], version="v2"), C, D, result(THROTTLED["uri"])]


def compact(location):
    with open_writer(location) as writer:
        merge(writer, loose_only=False)


def forget_two(location):
    with open_writer(location) as writer:
        forget(writer, Choice(uris=[A["uri"], THROTTLED["uri"]]))


# The runs that come first, the write, and each state that it commits, the last being its result.
slow, matrix = pytest.mark.slow, pytest.mark.matrix  # on S3, each write takes a minute
WRITES = {
    "create": ([], lambda at: run(at, [A, B], batch=1), [[A], [A, B]]),
    "replace": ([BEFORE], lambda at: run(at, CHANGED), [CHANGED]),
    "prune": ([BEFORE], lambda at: run(at, [B, C], prune=True), [[B, C]]),
    "forget": ([BEFORE], forget_two, [[B, C]]),
    "compact": ([[A], [A, B], BEFORE], compact, [BEFORE]),
}


@contextmanager
def before_each_change(location, action):
    busy = False

    def watched(function, is_change):
        def call(*arguments, **options):
            nonlocal busy
            if not busy and is_change(*arguments):
                busy = True
                try:
                    action()
                finally:
                    busy = False
            return function(*arguments, **options)

        return call

    def is_ours(path, *_):
        return str(path).startswith(location) and os.path.lexists(path)

    def is_write(_client, operation, *_):
        return operation in ("PutObject", "CopyObject", "DeleteObject")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", watched(os.replace, is_ours))
        patch.setattr(os, "unlink", watched(os.unlink, is_ours))
        patch.setattr(BaseClient, "_make_api_call", watched(BaseClient._make_api_call, is_write))
        yield


def check_outside_view(files, states):
    """Guarantee 2: an image in `images` has all its rows, once, and is not also in `errors`."""
    visible = seen_by_glob(files)
    for uri, _ in visible["images"]:
        assert of_image(visible, uri) in [of_image(state, uri) for state in states]
    uris = [uri for uri, _ in (visible["images"] + visible["errors"]).elements()]
    assert len(uris) == len(set(uris))


def check_tidy(location, state):
    files = files_of(location)
    assert seen_by_glob(files) == state
    assert not [name for name in files if "staging" in name or name.endswith(".partial")]


@pytest.mark.usefixtures("no_waiting")
@pytest.mark.parametrize(
    ("location", "name"),
    [
        *(("local", name) for name in WRITES),
        *(pytest.param("s3", name, marks=slow if name == "replace" else matrix) for name in WRITES),
    ],
    indirect=["location"],
)
def test_a_crash_at_every_step(location, name):
    runs, write, commits = WRITES[name]
    for results in runs:
        run(location, results)
    states = [expected(results) for results in (runs[-1] if runs else [], *commits)]
    crashes = []

    def look():
        files = files_of(location)
        committed = seen_by_relray(location) if STATE in files else states[0]
        assert committed in states
        if STATE in files:
            check_outside_view(files, states)
        crashes.append((files, committed))

    with before_each_change(location, look):
        write(location)
    check_tidy(location, states[-1])
    assert verify(Output(location)) == []
    assert len(crashes) > 10
    assert all(state in [committed for _, committed in crashes] for state in states)

    for step, (files, committed) in enumerate(crashes):
        crashed = open_folder(f"{location}-{step}")
        for file, data in files.items():
            crashed.write(file, data)
        with open_writer(crashed.uri, create=True):
            pass
        check_tidy(crashed.uri, committed)
        write(crashed.uri)
        check_tidy(crashed.uri, states[-1])


def test_a_full_disk_at_every_step(tmp_path):
    def fail_from(step):
        nonlocal steps
        steps += 1
        if steps > step:
            raise OSError(errno.ENOSPC, "No space left on device")

    def filling(function, step):
        return lambda *arguments, **options: fail_from(step) or function(*arguments, **options)

    states = [expected(BEFORE), expected(CHANGED)]
    for step in range(100):
        location, steps = str(tmp_path / str(step)), 0
        run(location, BEFORE)
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in ((os, "replace"), (pq.ParquetWriter, "write_table")):
                patch.setattr(owner, name, filling(getattr(owner, name), step))
            try:
                run(location, CHANGED)
                break
            except RelrayError as error:
                assert "No space left on device" in str(error)
        files = files_of(location)
        check_outside_view(files, states)
        assert not [name for name in files if name.endswith(".partial")]
        assert seen_by_relray(location) in states
        run(location, CHANGED)
        check_tidy(location, states[-1])
    assert 20 < step < 99
