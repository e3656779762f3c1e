import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

from relray.tables import rewrite
from relray.tables.output import Output
from tests.made_up import failure, many_results, result, write_output

PHOTOS = [
    *(result(f"/photos/{number}.jpg") for number in range(4)),
    result("/photos/sky.jpg", objects=[], relationships=[], caption=None),
]


def test_scene_graphs_has_one_row_for_each_image(location, cli):
    write_output(location, [*PHOTOS, failure("/photos/bad.jpg")])
    rows = json.loads(cli("sql", location, "from scene_graphs order by uri;", "--json").out)
    for row, photo in zip(rows, PHOTOS, strict=True):
        assert (row["uri"], row["caption"]) == (photo["uri"], photo["caption"])
        assert [box["label"] for box in row["objects"]] == [b["label"] for b in photo["objects"]]
        assert len(row["relationships"]) == len(photo["relationships"])


@pytest.mark.parametrize(
    ("query", "parts", "rows"),
    [
        ("from scene_graphs limit 0", 1, 0),
        ("SELECT uri, objects FROM scene_graphs LIMIT 4;", 1, 4),
        ("select * from scene_graphs limit 5", 2, 5),
        ("from scene_graphs limit 99", 3, 12),
        ("from scene_graphs", 3, 12),
        ("select count(*) from scene_graphs limit 1", 3, 1),
        ("select distinct width from scene_graphs limit 1", 3, 1),
        ("from scene_graphs order by uri desc limit 1", 3, 1),
        ("from scene_graphs limit 2 offset 9", 3, 2),
        ("from scene_graphs limit 50%", 3, 6),
    ],
)
def test_only_a_peek_reads_fewer_parts(out, monkeypatch, query, parts, rows):
    monkeypatch.setattr(rewrite, "SMALL", 0)
    write_output(out, (many_results(start, 4) for start in (0, 4, 8)))
    snapshot = Output(out).snapshot()
    assert len(snapshot.enough_for(query).parts) == parts
    assert snapshot.sql(query).num_rows == rows


def test_an_output_with_no_rows_has_every_table(out):
    snapshot = Output(write_output(out, [])).snapshot()
    assert snapshot.sql("from scene_graphs, embeddings, errors").num_rows == 0


def test_a_table_shows_names_whole_and_as_text(out, cli):
    write_output(out, [result(f"/{'long/' * 40}[red]\x1b[2J.jpg")])
    shown = cli("sql", out, "select uri from images").out
    assert "long/" * 40 + "[red]" in shown and "\x1b" not in shown


def test_csv_keeps_text_as_text_and_numbers_as_numbers(out, cli):
    query = """select '=1+1' "a ""b", -2 as n, '@x' as c, 'x=1' as d, ['=y'] as e, null as f"""
    written = cli("sql", write_output(out, []), query, "--format", "csv").out
    assert written == """"a ""b",n,c,d,e,f\n'=1+1,-2,'@x,x=1,"[""=y""]",\n"""


def test_the_name_of_the_file_gives_its_format(out, cli, tmp_path):
    write_output(out, PHOTOS)
    path = tmp_path / "it's.parquet"
    assert cli("sql", out, "select uri from images", "-o", path).code == 0
    assert pq.read_table(path)["uri"].to_pylist() == [photo["uri"] for photo in PHOTOS]
    assert "--overwrite" in cli("sql", out, "select 1", "-o", path).err
    assert cli("sql", out, "select 1", "-o", tmp_path / "result.xlsx").code == 2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select lable from objects", "label"),
        ("selec 1", "syntax error"),
        ("select uri::int from images", "Could not convert"),
        ("", "no result"),
    ],
)
def test_a_bad_query_gets_one_line(out, cli, query, message):
    outcome = cli("sql", write_output(out, PHOTOS), query)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (1, "", 1)
    assert message in outcome.err


def test_status_reports_counts_errors_models_and_runs(out, cli):
    failures = [failure(f"/{n}", kind) for n, kind in enumerate(["empty", "denied", "denied"])]
    models = {"detector": {"name": "some/detector", "revision": "1", "fingerprint": "abc"}}
    settings = {"tasks": ["objects", "captions"]}
    write_output(out, PHOTOS + failures, source="/a\x1b[2J", settings=settings, models=models)
    report = json.loads(cli("status", out, "--json").out)
    assert (report["tables"]["images"], report["tables"]["captions"]) == (5, 4)
    assert report["errors_by_kind"] == {"denied": 2, "empty": 1}
    assert (report["models"], report["settings"], len(report["runs"])) == (models, settings, 1)
    text = " ".join(cli("status", out).out.split())
    for words in ("images 5", "denied 2", "objects, captions", "some/detector", r"/a\x1b[2J"):
        assert words in text


def test_the_table_commands_load_neither_ray_nor_torch(out):
    write_output(out, PHOTOS)
    script = """
import sys
from relray.cli import app
out = sys.argv[1]
for command in (
    ["sql", out, "from images"], ["status", out], ["verify", out], ["compact", out],
    ["export", out, out + ".csv", "--format=csv"], ["forget", out, "--prefix=/photos"],
):
    app.main(command, standalone_mode=False)
assert not {"ray", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, out], check=True, capture_output=True)
