import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from relray.errors import RelrayError
from relray.storage.s3_folder import S3Folder
from relray.tables.output import Output
from relray.tables.parquet import DamagedFileError
from relray.tables.runs import Run
from relray.tables.writer import open_writer
from tests.made_up import as_table, failure, result, write_output
from tests.tables.views import expected, files_of, run, seen_by_glob, seen_by_relray

PHOTOS = [result(f"/photos/{number}.jpg") for number in range(8)]


def edit(change):
    return lambda path: pq.write_table(change(pq.read_table(path)), path)


def fill(column, value):
    def change(rows):
        field = rows.schema.field(column)
        values = pa.array([value] * len(rows), field.type)
        return rows.set_column(rows.schema.get_field_index(column), field, values)

    return edit(change)


def flip_a_bit(path):
    column = pq.read_metadata(path).row_group(0).column(3)
    data = bytearray(path.read_bytes())
    data[column.data_page_offset + column.total_compressed_size - 9] ^= 1
    path.write_bytes(data)


DAMAGE = [
    ("objects", lambda path: path.unlink(), "is missing"),
    ("images", lambda path: path.write_bytes(path.read_bytes()[:-20]), "is corrupt"),
    ("embeddings", flip_a_bit, "is corrupt"),
    ("captions", edit(lambda rows: rows.slice(1)), "has 4 rows, where 5 were written"),
    ("captions", edit(lambda rows: rows.take([0, 0, 2, 3, 4])), "has a row twice"),
    ("captions", edit(lambda rows: rows.drop_columns("score")), "schema"),
    ("objects", fill("uri", "/elsewhere.jpg"), "rows of an image that images lacks"),
    ("images", fill("image_id", "nonsense"), "not the hash of its uri"),
    ("relationships", fill("subject_id", 99), "subject_id that is no object"),
]


@pytest.mark.parametrize(("table", "damage", "message"), DAMAGE)
def test_damage_is_found_and_a_run_mends_it_after_repair(out, cli, table, damage, message):
    run(out, PHOTOS[:5])
    run(out, PHOTOS)
    assert cli("verify", out).out == "OK: 8 images and 0 errors\n"
    damage(out / Output(out).snapshot().parts[0].file(table))
    outcome = cli("verify", out, "--json")
    assert outcome.code == 1 and message in str(json.loads(outcome.out)["problems"])
    assert cli("verify", out, "--repair").code == 0
    assert +run(out, PHOTOS).counts == {"new": 5, "skipped": 3}
    assert seen_by_glob(files_of(out)) == expected(PHOTOS)


def test_a_stray_file_is_reported_but_neither_read_nor_deleted(out, cli):
    run(out, PHOTOS)
    stray = out / "objects" / "copy.parquet"
    shutil.copy(out / Output(out).snapshot().parts[0].file("objects"), stray)
    outcome = cli("verify", out, "--repair")
    assert outcome.code == 1 and "copy.parquet is no part of this output" in outcome.out
    assert stray.exists() and seen_by_relray(out) == expected(PHOTOS)


def test_an_image_in_both_images_and_errors_is_found(out, cli):
    with open_writer(out, create=True) as writer, Run(writer, "/photos") as careless:
        careless.commit(as_table([PHOTOS[0], failure(PHOTOS[0]["uri"])]))
    assert "1 images are in more than one part" in cli("verify", out).out


def test_a_store_out_of_reach_is_not_taken_for_damage(bucket, monkeypatch):
    snapshot = Output(write_output(f"s3://{bucket}/out", PHOTOS)).snapshot()
    groups = snapshot.row_groups(snapshot.parts[0], "images")
    read, requests = S3Folder.read_tagged, []

    def footer_only(*arguments, **options):
        requests.append(options)
        if len(requests) > 1:
            raise RelrayError("The store is away.")
        return read(*arguments, **options)

    monkeypatch.setattr(S3Folder, "read_tagged", footer_only)
    with pytest.raises(RelrayError, match="away") as caught:
        next(groups)
    assert not isinstance(caught.value, DamagedFileError)
