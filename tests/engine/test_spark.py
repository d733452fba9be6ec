"""A real local Spark gives the counts that DuckDB gives. One session serves the whole file."""

import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet as pq
import pytest
from builders import grids, table, town, town_options, town_zones
from crowdveil.model.counted import Counted
from crowdveil.traces.event_capping import SampledEvents
from crowdveil.traces.presence import find_presence
from saved import EXPECTED, ROWS, counts, saver, text

import crowdveil
from crowdveil import InputError
from crowdveil.engine.choice import open_on_engine
from crowdveil.engine.spark.session import spark_session
from crowdveil.kernel.bounds import Units
from crowdveil.kernel.outline import Outline
from crowdveil.model.area import unpack
from crowdveil.model.pooling import Pooling
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions

pytestmark = pytest.mark.xdist_group("spark")

# Each person's fixes are in every file, and so are those of one step.
TWICE = [*ROWS, *({**row, "lon": row["lon"] + 0.01} for row in ROWS[::3])]


@pytest.fixture(scope="module")
def connect_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def spark(connect_port):
    """The session that a user would get, which also serves Spark Connect."""
    java = [
        "-XX:TieredStopAtLevel=1",  # Starts sooner.
        "-Dspark.plugins=org.apache.spark.sql.connect.SparkConnectPlugin",
        "-Dspark.connect.grpc.binding.address=127.0.0.1",
        f"-Dspark.connect.grpc.binding.port={connect_port}",
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", " ".join(java))
        with spark_session(None) as session:
            yield session


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path)


@pytest.fixture
def mixed(save, tmp_path):
    pq.write_table(table(TWICE[::2]), save("", "may days/a.parquet"), row_group_size=40)
    save(text(rows=TWICE[1::4]) + "x,soon,45,5\nx\n", "may days/b.csv")
    save(json.dumps(TWICE[3::4], default=str), "may days/c.json")
    save("Traces.", "may days/README")
    return tmp_path / "may days"


def test_a_session_started_here_listens_on_loopback_only(spark):
    assert spark.conf.get("spark.driver.bindAddress") == "127.0.0.1"
    assert spark.sparkContext.uiWebUrl is None


@pytest.mark.parametrize("counted", Counted)
def test_every_sum_that_a_mechanism_measures_is_the_same(counted, spark, mixed, monkeypatch):
    grid, period = unpack(town())
    pooling, limits = Pooling.of(period, Unit.PERSON_DAY), np.array([2, 6, 100])

    def sums(engine):
        with open_on_engine(engine, mixed, ReadOptions({}), period.zone) as fixes:
            presence, rows = find_presence(fixes, grid, period, counted)
            units = Units(presence, pooling)
            if counted is Counted.EVENTS:
                found = [SampledEvents(presence, pooling, 5, key=9).within(6).counts()]
            else:
                kept = units.capped(5, key=9)
                found = [units.sizes(24), kept.counts(), kept.steps_by_norm(limits)]
                found.append(kept.habits(4, 8))
            assert all(part.any() for part in found)
            return rows, [part.tolist() for part in (presence.counts(), *found)]

    expected = sums("duckdb")
    assert sums("spark") == expected
    monkeypatch.setattr("crowdveil.engine.local_store.SHARD_ROWS", 40)  # as for large traces
    assert sums("duckdb") == expected


def test_a_dataframe_in_hexagons(spark):
    frame = spark.createDataFrame(table(TWICE).rename_columns(["User.Id", "time", "y", "x"]))
    area = town(grid="h3:8", tz="Asia/Tokyo")
    assert counts(frame.repartition(3), area) == counts(table(TWICE), area)


def test_a_release_over_spark_connect(spark, connect_port):
    from pyspark.sql.connect.session import SparkSession

    frame = SparkSession(f"sc://127.0.0.1:{connect_port}").createDataFrame(table(ROWS))
    release = crowdveil.release(frame, town(), epsilon=1e5, max_steps=48, engine="spark")
    assert grids(release, "noisy")[0].tolist() == EXPECTED


def test_a_query_counts_each_person_once_whatever_the_shards(spark, mixed):
    terms = {"relative_error": 0.5, "epsilon": 1e6}
    answers = [crowdveil.query(mixed, town(), engine=name, **terms) for name in ("duckdb", "spark")]
    assert [found.answer for found in answers] == [6, 6]


def test_the_votes_for_an_area_are_the_same(spark, mixed):
    def votes(engine):
        with open_on_engine(engine, mixed, ReadOptions({}), unpack(town())[1].zone) as fixes:
            outline = Outline(fixes, None, None, None)
            return outline.longitudes("middle", np.arange(18_500_000, 18_504_000, 500)).tolist()

    assert sum(expected := votes("duckdb")) == 6
    assert votes("spark") == expected


def test_identical_rows_in_different_tasks_are_different_trips(spark, save, tmp_path):
    ends = "start_time,start_lat,start_lon,end_time,end_lat,end_lon\n"
    for name in "abc":
        save(ends + "1715558400,45.005,5.005,1715558460,45.005,5.015\n" * 2, f"in/{name}.csv")
    grid, period = unpack(town())
    with open_on_engine(
        "spark", tmp_path / "in", ReadOptions({}, trips=True), period.zone
    ) as fixes:
        assert find_presence(fixes, grid, period)[0].counts()[0].tolist() == [0, 6, 0, 0, 0, 0]
        assert fixes.protects == "@row"


def test_a_url_in_zones(spark, mixed, tmp_path):
    area = town(grid=town_zones(tmp_path / "zones.geojson", "abc"), bbox=None)
    assert counts(f"file://{mixed}", area, engine="spark") == counts(mixed, area)


def test_a_file_is_read_once_however_it_is_named(spark, save):
    file = save(text(), "in/a b%20c.csv")
    save("", "empty/a.csv")
    named = [file, f"file://{file.parent}", f"file://{file.parents[1]}"]
    for traces in (named, named[1:]):
        assert counts(traces, engine="spark", count="events") == counts(file, count="events")
    terms = {"epsilon": 1e6, "relative_error": 0.5, "engine": "spark"}
    assert crowdveil.query(f"file://{file.parents[1]}/empty/a.csv", town(), **terms).answer == 0


def test_one_tasks_dates_settle_anothers_from_the_command_line(spark, save, tmp_path, run):
    line = "{person},{time:%m/%d/%Y %H:%M},{lat},{lon}"
    early = [{**row, "time": row["time"].replace(day=row["time"].day - 10)} for row in ROWS]
    save(text(line=line, rows=early), "in/early.csv")
    save(text(line=line), "late/late.csv")
    shutil.make_archive(tmp_path / "in" / "late", "zip", tmp_path / "late")
    area = town_options(start="2024-05-03", end="2024-05-05")
    for engine in ("duckdb", "spark"):
        ran = run(
            "aggregate",
            tmp_path / "in",
            *area,
            "--engine",
            engine,
            "-o",
            tmp_path / f"{engine}.csv",
        )
        assert ran.status == 0
        assert "dates with the month first" in ran.err
    assert (tmp_path / "spark.csv").read_text() == (tmp_path / "duckdb.csv").read_text()
    assert counts(tmp_path / "in", town(start="2024-05-03", end="2024-05-05")) == EXPECTED


def test_refusals_on_executors_reach_the_user_as_they_are(spark, save):
    with pytest.raises(InputError, match="no person column"):
        counts(save(text("trip,time,lat,lon")), engine="spark")
    with pytest.raises(InputError, match="look swapped"):
        counts(save(text("user,time,lon,lat")), engine="spark")
    with pytest.raises(InputError, match="createDataFrame"):
        counts(table(ROWS), engine="spark")


def test_no_part_of_a_folder_is_left_out(spark, save, tmp_path):
    save(text(rows=ROWS[:50]), "in/a.csv")
    save(text(rows=ROWS[50:]), "in/_part2/b.csv")
    save("", "in/_SUCCESS")
    with pytest.raises(InputError, match=r"_part2/b\.csv, which may be traces"):
        counts(f"file://{tmp_path}/in", engine="spark")
    save(text("person,time,lon,lat", rows=ROWS[:3]), "in/c.csv")
    with pytest.raises(InputError, match=r"c\.csv, 3 rows .* swapped"):
        counts(tmp_path / "in", engine="spark")


def test_a_share_that_fails_when_it_is_read_again_stops_the_run(spark, save):
    file, (grid, period) = save(text()), unpack(town())
    with open_on_engine("spark", file, ReadOptions({}), period.zone) as fixes:
        presence, _ = find_presence(fixes, grid, period)
        spark.catalog.clearCache()  # as when an executor is lost
        file.unlink()
        with pytest.raises(Exception, match="could not be read a second time"):
            presence.counts()


def test_another_threads_session_is_used_and_left_running(spark):
    def borrow():
        with spark_session(None) as session:
            return session.sparkContext

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(borrow).result() is spark.sparkContext
    assert spark.range(2).count() == 2


def test_without_spark_the_message_says_how_to_get_it(save, monkeypatch):
    with pytest.raises(InputError, match="duckdb or spark"):
        counts(save(text()), engine="flink")
    with pytest.raises(InputError, match="only --engine spark"):
        counts("file:///traces")
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(InputError, match=r"pip install '\.\[spark\]'"):
        counts(save(text()), engine="spark")
