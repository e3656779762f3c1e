import json

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from relray.errors import RelrayError
from relray.storage import s3_lease
from relray.storage.folder import open_folder
from relray.tables.output import Output
from relray.tables.runs import Run
from relray.tables.state import STATE
from relray.tables.writer import open_writer
from tests.made_up import as_table, result, write_output
from tests.tables.views import expected, files_of, run, seen_by_glob, seen_by_relray

A, B = result("/photos/a.jpg"), result("/photos/b.jpg")


def test_settings_and_models_are_kept(location):
    write_output(location, [A], settings={"tasks": ["objects"]}, models={"detector": {}})
    assert Output(location).stored() == {
        "settings": {"tasks": ["objects"]},
        "models": {"detector": {}},
    }


def test_someone_elses_folder_is_refused_untouched(location):
    open_folder(location).write("images/cat.jpg", b"mine")
    with pytest.raises(RelrayError, match=r"did not write, such as 'images/cat\.jpg'"):
        run(location, [A])
    assert files_of(location) == {"images/cat.jpg": b"mine"}


def test_a_file_is_refused_as_an_output(out):
    out.write_text("mine")
    with pytest.raises(RelrayError, match="Cannot write to"):
        run(out, [A])
    assert out.read_text() == "mine"


@pytest.mark.parametrize("command", ["status", "verify", "compact"])
def test_commands_make_no_output_of_a_wrong_name(out, cli, command):
    outcome = cli(command, out)
    assert outcome.code == 1 and "is not a relray output" in outcome.err
    assert not out.exists()


@pytest.mark.parametrize(
    ("state", "message"), [(b'{"format": 2}', "upgrade relray"), (b'{"form', "is damaged")]
)
def test_a_newer_or_damaged_state_is_refused_untouched(out, state, message):
    run(out, [A])
    (out / STATE).write_bytes(state)
    files = files_of(out)
    for attempt in (lambda: run(out, [B]), lambda: seen_by_relray(out)):
        with pytest.raises(RelrayError, match=message):
            attempt()
    assert files_of(out) == files


def test_a_second_writer_is_refused_until_the_first_has_ended(location, monkeypatch):
    monkeypatch.setattr(s3_lease, "HEARTBEAT_SECONDS", 0.2)
    monkeypatch.setattr(s3_lease, "BEATS_TO_MISS", 100)
    with open_writer(location, create=True), pytest.raises(RelrayError, match="is writing to"):
        run(location, [A])
    run(location, [B])
    assert seen_by_relray(location) == expected([B])


def test_on_s3_a_dead_writer_is_waited_out(bucket, monkeypatch):
    monkeypatch.setattr(s3_lease, "HEARTBEAT_SECONDS", 0.05)
    folder, said = open_folder(write_output(f"s3://{bucket}/out", [A])), []
    held = json.loads(folder.read(STATE)) | {"lease": {"holder": "dead", "beat": 7}}
    folder.write(STATE, json.dumps(held).encode())
    with open_writer(folder.uri, notify=said.append):
        assert len(said) == 1 and "waiting" in said[0]
    assert "lease" not in json.loads(folder.read(STATE))


@pytest.mark.usefixtures("no_waiting")
def test_on_s3_a_deposed_writer_commits_nothing(bucket):
    location = f"s3://{bucket}/out"
    with (
        pytest.raises(RelrayError, match="took over"),
        open_writer(location, create=True) as writer,
        Run(writer, "/photos") as slow,
    ):
        run(location, [A])
        slow.commit(as_table([A, B]))
    assert seen_by_relray(location) == seen_by_glob(files_of(location)) == expected([A])


def test_on_s3_a_commit_survives_the_loss_of_every_answer(bucket, monkeypatch):
    """The client sends such a request again, and the store refuses the second."""
    call, writes = BaseClient._make_api_call, []

    def twice(client, operation, arguments):
        if "IfMatch" in arguments or "IfNoneMatch" in arguments:
            writes.append(arguments["Body"])
            if writes.count(arguments["Body"]) == 1:
                call(client, operation, arguments)
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", twice)
    run(f"s3://{bucket}/out", [A])
    assert len(writes) > len(set(writes))
    assert seen_by_relray(f"s3://{bucket}/out") == expected([A])


def test_a_read_only_output_on_s3_can_be_read_but_not_written(bucket, cli, monkeypatch, tmp_path):
    location, call = write_output(f"s3://{bucket}/out", [A, B]), BaseClient._make_api_call

    def read_only(client, operation, arguments):
        if operation not in ("GetObject", "HeadObject", "ListObjectsV2"):
            answer = {
                "Error": {"Code": "AccessDenied"},
                "ResponseMetadata": {"HTTPStatusCode": 403},
            }
            raise ClientError(answer, operation)
        return call(client, operation, arguments)

    monkeypatch.setattr(BaseClient, "_make_api_call", read_only)
    assert cli("sql", location, "select count(*) n from images", "--format=csv").out == "n\n2\n"
    assert cli("status", location).code == cli("verify", location).code == 0
    assert cli("export", location, tmp_path / "out.json", "--format=coco").code == 0
    refused = cli("compact", location)
    assert refused.code == 1 and "Cannot write" in refused.err


@pytest.mark.parametrize("reader", ["sql", "parts"])
def test_a_read_begins_again_when_a_writer_takes_its_files(location, reader):
    run(location, [A, B])
    output, snapshots = Output(location), []

    def versions(snapshot):
        snapshots.append(snapshot)
        if len(snapshots) == 1:
            snapshot.sql("from images")
            run(location, [result(A["uri"], "v2")])
        if reader == "sql":
            return sorted(snapshot.sql("from images")["version"].to_pylist())
        parts = (snapshot.read_part(part, "images") for part in snapshot.parts)
        return sorted(version for rows in parts for version in rows["version"].to_pylist())

    assert output.read(versions) == ["v1", "v2"]
    assert output.snapshot() is snapshots[1]
