"""Other engines read the raw files, with no relray code, and get the declared rows and types."""

import sys
from datetime import datetime

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from relray.tables import parquet
from relray.tables.output import Output
from relray.tables.schemas import TABLES
from tests.made_up import failure, many_results, result, write_output


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """One with several parts in every table, and one with no rows."""
    full = tmp_path_factory.mktemp("full")
    dated = result("/a/猫 #1.jpg", taken_at=datetime(2019, 3, 31, 2, 30), metadata={"shop": "7"})
    write_output(full, [dated, result("/a/2.jpg"), failure("/a/3.jpg")])
    write_output(full, [*(result(f"/b/{n}.jpg") for n in range(5)), failure("/b/bad.jpg")])
    return full, write_output(tmp_path_factory.mktemp("empty"), [])


def plain(kind):
    """A type, less what each engine chooses for itself: offsets' width and inner fields' names."""
    if pa.types.is_map(kind):
        return pa.map_(plain(kind.key_type), plain(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(plain(kind.value_type))
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def check(read, outputs):
    for output in outputs:
        snapshot = Output(output).snapshot()
        for table, schema in TABLES.items():
            rows = read(output / table)
            assert [(f.name, plain(f.type)) for f in rows.schema] == [
                (f.name, plain(f.type)) for f in schema
            ]
            written = [
                row for p in snapshot.parts for row in snapshot.read_part(p, table).to_pylist()
            ]
            assert sorted(rows.to_pylist(), key=str) == sorted(written, key=str)
            assert bool(written) == (output == outputs[0])


def test_duckdb(outputs):
    check(lambda folder: duckdb.sql(f"from '{folder}/*.parquet'").to_arrow_table(), outputs)


def test_pandas(outputs):
    check(lambda folder: pa.table(pd.read_parquet(folder, dtype_backend="pyarrow")), outputs)


def test_polars(outputs):
    check(lambda folder: pl.read_parquet(folder / "*.parquet").to_arrow(), outputs)


@pytest.mark.slow
def test_ray_data(outputs):
    from relray.cluster.session import connect

    with connect():
        import ray

        def read(folder):
            rows = ray.data.read_parquet(str(folder))
            batches = list(rows.iter_batches(batch_format="pyarrow"))
            return pa.concat_tables(batches) if batches else rows.schema().base_schema.empty_table()

        check(read, outputs)


@pytest.mark.slow
def test_spark(outputs, tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("SPARK_LOCAL_HOSTNAME", "localhost")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.warehouse.dir": str(tmp_path),
    }
    with SparkSession.builder.master("local[1]").config(map=settings).getOrCreate() as spark:
        check(lambda folder: spark.read.parquet(str(folder)).toArrow(), outputs)


def test_statistics_let_a_filter_on_uri_skip_row_groups(out, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 10_000)
    rows = many_results(0, 600, dimensions=8)
    write_output(out, [rows.slice(0, 300)[::-1], rows.slice(300)[::-1]])
    wanted = ds.field("uri") == rows["uri"][100]
    for table in ("images", "objects", "relationships", "captions", "embeddings"):
        [file] = (out / table).glob("part-*")
        [fragment] = ds.dataset(file).get_fragments()
        assert fragment.num_row_groups >= 5
        assert len(fragment.split_by_row_group(wanted)) <= 2
        assert pq.read_metadata(file).row_group(0).column(0).compression == "ZSTD"
