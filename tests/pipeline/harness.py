"""Sources to run on, runs in processes of their own, and what their tables should be."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from relray.errors import RelrayError
from relray.tables.output import Output
from tests.made_up import result
from tests.stand_in import png

ROOT = Path(__file__).parents[2]
PATIENCE = 600  # seconds. It only ends a test that would otherwise hang.


def numbered(count):
    return [f"{number:04}.png" for number in range(count)]


def fill_folder(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(names):
        (folder / name).write_bytes(png(number))
    return folder


def fill_bucket(s3, bucket, names):
    for number, name in enumerate(names):
        s3.put_object(Bucket=bucket, Key=f"in/{name}", Body=png(number))
    return f"s3://{bucket}/in"


def rows(output, query):
    return Output(output).read(lambda snapshot: snapshot.sql(query)).to_pylist()


def committed(output):
    try:
        return Output(output).snapshot(missing_ok=True).rows("images")
    except RelrayError:
        return 0


def errors(output):
    found = rows(output, "select parse_filename(uri) as name, kind from errors")
    assert len({row["name"] for row in found}) == len(found)
    return {row["name"]: row["kind"] for row in found}


def assert_undisturbed(output, names, failed=None):
    """Every table holds just what the stand-in finds in these images: exactly, and once."""
    failed = failed or {}
    expected = {
        name: result(name, str((number % 256, number // 256, 7)))
        for number, name in enumerate(names)
        if name not in failed
    }
    wanted = {
        "images": ("width", lambda _: [8]),
        "objects": ("label", lambda row: [found["label"] for found in row["objects"]]),
        "relationships": ("predicate", lambda row: [e["predicate"] for e in row["relationships"]]),
        "captions": ("caption", lambda row: [row["caption"]]),
        "embeddings": ("embedding[1]", lambda row: [float(row["embedding"].astype("f4")[0])]),
    }
    for table, (column, values) in wanted.items():
        found = rows(output, f"select parse_filename(uri) as name, {column} as value from {table}")
        assert sorted((row["name"], row["value"]) for row in found) == sorted(
            (name, value) for name, row in expected.items() for value in values(row)
        ), table
    assert errors(output) == failed


def wait_until(condition, *, unless=lambda: False):
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        assert not unless(), "it ended before that"
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.25)
    return outcome


class Command(subprocess.Popen):
    """`relray run` with the stand-in models, and a Ray of its own."""

    def until(self, condition):
        return wait_until(condition, unless=lambda: self.poll() is not None)

    def finish(self):
        self.out, self.err = self.communicate(timeout=PATIENCE)
        return self.returncode

    def survivors(self):
        """Every process that it started, and that still runs."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, ProcessLookupError):
                if os.getsid(process.pid) == self.pid and process.status() != "zombie":
                    found.append(process)
        return found


@contextmanager
def command(*arguments, **environment):
    running = Command(
        [sys.executable, "-m", "tests.stand_in", "run", *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )
    with running:
        try:
            yield running
        finally:
            for process in running.survivors():
                with suppress(psutil.Error):
                    process.kill()
