"""--where keeps the same rows in any format, sees one row at a time, and is never published."""

import json

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from builders import table, town, townsfolk
from saved import read

import crowdveil
from crowdveil import InputError

TABLE = pa.table(
    {
        "user": list("abcd"),
        "time": ["2024-05-13 08:00", "2024-05-13 09:00", "2024-05-13 10:00", "2024-05-14 08:00"],
        "lat": [45.0] * 4,
        "lon": [5.0] * 4,
        "speed": [9.0, 100.0, float("nan"), None],
        "Top Speed": [10, 20, 30, 40],
        "mode": ["bus", "it's", "", "7"],
        "ok": [True, False, None, True],
    }
)


def kept(traces, where, **options):
    return "".join(sorted(row[0] for row in read(traces, where=where, **options)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    pyarrow.csv.write_csv(TABLE, folder / "a.csv")
    pq.write_table(TABLE, folder / "a.parquet")
    (folder / "a.json").write_text(json.dumps(TABLE.to_pylist()))
    return folder


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("speed < 20", "a"),
        ("speed > 20 or speed is null and not ok", "b"),
        ('speed < "Top Speed"', "a"),
        ("mode in ('bus', 'it''s') and top_speed / 4 between 2.6 and 5 -- why", "b"),
        ("mode = 7 or mode is null", "cd"),
        ("ok and lower(mode) not like 'b%'", "d"),
        ("time >= '2024-05-13 09:00' and hour(time) < 10", "bd"),
        ("mode::int > 0 or coalesce(speed, 0) > 50 and user != 'c'", "bd"),
        ("case when ok then speed else 500 end > 200", "bc"),
    ],
)
def test_a_condition_means_the_same_in_text_and_in_typed_columns(where, expected, folder):
    assert kept(folder / "a.csv", where) == expected
    assert len(read(folder / "a.parquet", where=where)) == len(expected)


def test_the_curator_is_told_how_many_were_left_out(folder, caplog):
    caplog.set_level("INFO", "crowdveil")
    for name in ("a.csv", "a.parquet"):
        crowdveil.aggregate(folder / name, town(), where="speed < 20")
    assert caplog.text.count("no readable value for it: 3") == 2


def test_json_tables_positions_and_both_ends_of_a_trip(folder):
    assert kept(folder / "a.json", "speed < 20") == "a"
    assert len(read(TABLE, where="speed < 20")) == 1
    assert kept(folder / "a.csv", '"5" < 20', columns="person=1,time=2,lat=3,lon=4") == "a"
    trips = (
        "user,start_time,start_lat,start_lon,end_time,end_lat,end_lon\na,1,1,1,2,2,2\nb,1,1,1,2,9,2"
    )
    (folder / "trips.csv").write_text(trips)
    assert kept(folder / "trips.csv", "end_lat < 5") == "aa"


@pytest.mark.parametrize(
    "where",
    [
        "speed < (select 1)",
        "user in (select 'a')",
        "exists (from 'other.csv')",
        "speed < avg(speed)",
        "row_number() over () < 3",
        "random() < 0.5",
        "time < now()",
        "getvariable('x') = 1",
        "columns(*) is null",
        "speed < 1 limit 1",
        "true; select 2",
        "true union select 1",
        "true) or (true",
        "user = 1234567890123456789",
        "",
        "pace < 3",
    ],
)
def test_anything_else_is_refused(where):
    with pytest.raises(InputError, match="--where"):
        crowdveil.inspect(TABLE, where=where)


def test_no_row_chooses_the_part_of_a_date():
    """An unknown part is an error that stops the query, and quotes the row's value."""
    rows = TABLE.append_column("part", pa.array(["year", "year", "year", "timezone"]))
    with pytest.raises(InputError, match="--where cannot be used"):
        read(rows, where="date_part(trim(part), time::date) > 0")
    assert len(read(rows, where="extract(day from time) = 13")) == 3


@pytest.mark.slow
def test_it_is_not_kept_but_an_append_must_repeat_it(tmp_path):
    rows, where = table(townsfolk(30)), "lat < 45.0123 and person not in ('zebra')"
    terms = {"where": where, "ledger": tmp_path / "ledger", "output": tmp_path / "a"}
    crowdveil.budget_init(terms["ledger"], epsilon=1000)
    first = crowdveil.release(rows, town(end="2024-05-14"), epsilon=50, **terms)
    for file in [terms["ledger"], *terms["output"].iterdir()]:
        assert b"zebra" not in file.read_bytes()
        assert b"45.0123 " not in file.read_bytes()

    def append(where):
        area = {"end": "2024-05-15"}
        return crowdveil.release(rows, area, append=first, where=where, ledger=terms["ledger"])

    for other in (None, where.replace("23", "24"), "lat < 45.0123"):
        with pytest.raises(InputError, match="--where that it does not keep"):
            append(other)
    # Nobody can try ids against the manifest, and a list of those who opted out may grow.
    assert append("LAT<45.0123 AND person NOT IN ('zebra', 'yak')").table.num_rows == 48 * 6


@pytest.mark.parametrize(("column", "unit"), [("ride_id", "trip"), ("imei", "person")])
def test_no_id_can_be_tried_against_the_manifest(column, unit):
    rows = TABLE.append_column(column, pa.array(list("wxyz")))
    terms = {"epsilon": 1, "unit": unit, "max_steps": 1, "allow_empty": True}
    area = town(end="2024-05-14", every="1d")
    made = [crowdveil.release(rows, area, where=f"{column} != '{x}'", **terms) for x in "wx"]
    assert made[0].manifest["reading"] == made[1].manifest["reading"]
