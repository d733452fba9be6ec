"""A real local Spark gives the counts that DuckDB gives. One session serves the whole file."""

import json
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pyspark
import pytest
from builders import grids, journey, table, town, town_options, town_zones, townsfolk
from exact_sums import exact_sums
from fleet_builders import buses, taxis
from saved import EXPECTED, ROWS, counts, saver, text

import crowdveil
from crowdveil import InputError
from crowdveil.engine.spark.session import spark_session
from crowdveil.kernel import Source
from crowdveil.model.area import unpack
from crowdveil.read.options import ReadOptions

pytestmark = pytest.mark.slow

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


def on_both(command, *arguments, may_be_zero=(), **options):
    """The names of the sums, once each is found to be the same on Spark as on DuckDB."""
    (local, expected), (remote, found) = (
        exact_sums(command, *arguments, engine=engine, **options) for engine in ("duckdb", "spark")
    )
    assert found == expected
    assert all(np.any(found[name]) for name in found.keys() - set(may_be_zero))
    assert repr(remote) == repr(local)
    return set(found)


def test_every_sum_of_a_release_of_people_is_the_same(spark, mixed):
    terms = {"epsilon": 2, "unit": "person-day", "max_steps": 9, "allow_empty": True}
    names = on_both(crowdveil.release, mixed, town(), **terms)
    assert names >= {"sizes", "totals", "lengths", "habits", "counts"}


def test_weighted_events_that_are_appended_are_the_same(spark, mixed):
    first = crowdveil.release(mixed, town(end="2024-05-14"), epsilon=200, count="events")
    names = on_both(
        crowdveil.release,
        mixed,
        {"end": "2024-05-15"},
        append=first,
        allow_empty=True,
        may_be_zero=("dropped", "losses"),
    )
    assert names >= {"sizes", "piles", "counts"}


def test_a_sensors_readings_are_the_same(spark, mixed):
    prior = {"prior": table(townsfolk(6, range(-96, 0))), "prior_is_public": True, "rmse": 0.3}
    assert "sensor" in on_both(crowdveil.release, mixed, town(), mechanism="pamdrm-agg", **prior)


def test_the_sums_of_fleets_are_the_same(spark, save):
    line, area = "{person},{time:%FT%TZ},{lat},{lon},{mode}", town(every="6h", end="2024-05-14")
    rows = taxis(8) + buses(6) + [row | {"mode": "bus"} for row in taxis(2, seed=2)]
    for part in range(2):
        file = save(text("person,time,lat,lon,mode", line, rows[part::2]), f"in/{part}.csv")
    terms = {"epsilon": 100, "allow_empty": True, "max_steps": 4}
    names = on_both(crowdveil.correlate, file.parent, area, split="mode=taxi,bus", **terms)
    assert names == {"sizes", "counts", "lengths", "stays"}
    assert on_both(crowdveil.entropy, file.parent, area, form="visits", **terms) == {"entropy"}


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
    area = {"every": "1d", "tz": "UTC"}
    assert len(on_both(crowdveil.release, mixed, area, epsilon=1e4, max_steps=9)) > 5


def test_identical_rows_in_different_tasks_are_different_trips(spark, save, tmp_path):
    ends = "start_time,start_lat,start_lon,end_time,end_lat,end_lon\n"
    for name in "abc":
        save(ends + "1715558400,45.005,5.005,1715558460,45.005,5.015\n" * 2, f"in/{name}.csv")
    with Source(tmp_path / "in", ReadOptions({}, trips=True), "spark") as source:
        assert source.locate(*unpack(town())).counts()[0].tolist() == [0, 6, 0, 0, 0, 0]
        assert source.fixes.protects == "@row"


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
    with Source(file := save(text()), ReadOptions({}), "spark") as source:
        presence = source.locate(*unpack(town()))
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


def test_places_by_id(spark, save, caplog):
    rows = "".join(f"p{n},2024-05-13 08:00,{n % 3}\n" for n in range(30))
    files = [save("user,time,stop\n" + rows.replace("p", name), f"{name}.csv") for name in "ab"]
    area = town(grid=None, lookup=save("id,lat,lon\n0,45.01,5.01\n1,45.01,5.01\n", "stops.csv"))
    made = crowdveil.aggregate(files, area, columns="place=stop", engine="spark")
    assert made.to_numpy().sum(axis=0).tolist() == [20, 20]
    assert "they occur: 20. Among them: '2'" in caplog.text


@pytest.mark.parametrize(
    "options", [{"unit": "person-day", "stay": "30m"}, {"commutes": True}], ids=["stays", "homes"]
)
def test_trips_are_derived_from_fixes_that_lie_in_several_files(spark, save, options):
    rows = [row | {"kind": "ab"[number % 3 > 0]} for number, row in enumerate(townsfolk(20))]
    files = [save("", f"{half}.parquet") for half in (0, 1)]
    for half, file in enumerate(files):
        pq.write_table(table(rows[half::2]), file)
    local, remote = (
        crowdveil.flows(files, town(), no_privacy=True, by="kind=a", engine=engine, **options)
        for engine in ("duckdb", "spark")
    )
    assert local.total().count > 15
    assert remote.table == local.table


def test_a_table_of_trips(spark):
    rows = table([journey(n % 5, n % 47, n % 7, n % 47 + 1.5, n % 4) for n in range(200)])
    local, remote = (
        crowdveil.aggregate(traces, town(), count="arrivals", unit="person-day").to_numpy()
        for traces in (rows, spark.createDataFrame(rows))
    )
    assert local.sum() > 150
    assert (remote == local).all()


def test_a_large_file_behind_a_url_does_not_pass_through_java(spark, connect_port, save, tmp_path):
    from pyspark.sql.connect.session import SparkSession

    save(text(line="{person},{unix},{lat},{lon}") + "\n" * (17 << 20), "in/large.csv")
    spark.conf.set("fs.viewfs.mounttable.store.link./fixes", f"file://{tmp_path}/in")
    assert counts("viewfs://store/fixes/large.csv", engine="spark", where="lat > 0") == EXPECTED
    remote = SparkSession(f"sc://127.0.0.1:{connect_port}").createDataFrame(table(ROWS[:1]))
    assert counts([remote, f"file://{tmp_path}/in"]) == EXPECTED


def test_the_package_for_s3_is_named(spark):
    spark.conf.set("fs.s3a.endpoint", "http://127.0.0.1:1")
    if any(Path(pyspark.__file__).with_name("jars").glob("hadoop-aws*")):
        pytest.skip("it is installed")
    with pytest.raises(InputError, match=r"hadoop-aws:3\.\d"):
        counts("s3a://bucket/fixes", engine="spark")
