"""Rows that give a place by its id."""

import json
from functools import partial

import geopandas
import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely

import crowdveil
from crowdveil import InputError

DAY = {"start": "2024-05-13", "end": "2024-05-14", "tz": "UTC"}
TOWERS = "id,name,lat,lon\n7,Kai,45.001,5.001\n007,Twin,45.001,5.001\nb,Höhe,45.015,5.025\n"
CALLS = [("ann", "08:10", "7"), ("bo", "08:20", " 7.0"), ("cy", "08:30", "007")]
CALLS += [("di", "09:00", "b"), ("ed", "09:00", "gone"), ("flo", "09:00", "")]
RIDES = """rider,left,came,from,to
ann,2024-05-13 08:50,2024-05-13 09:10,7,b
bo,2024-05-13 08:10,2024-05-13 08:20,7,007
cy,2024-05-13 08:10,2024-05-13 08:20,gone,b
di,2024-05-13 08:10,2024-05-13 08:20,b,lost
"""
TRIP = "person=rider,time=left,origin=from,destination=to"


@pytest.fixture
def towers(tmp_path):
    (tmp_path / "towers.csv").write_text(TOWERS, encoding="utf-8")
    return tmp_path / "towers.csv"


@pytest.fixture
def rides(tmp_path):
    (tmp_path / "rides.csv").write_text(RIDES)
    return tmp_path / "rides.csv"


def calls(rows=CALLS, day=13):
    people, times, places = zip(*rows, strict=True)
    times = [f"2024-05-{day} {time}" for time in times]
    return pa.table({"user": people, "time": times, "tower": places})


def counted(traces, columns="place=tower", count="people", **area):
    area = crowdveil.Area(**{**DAY, "every": "1d", **area})
    table = crowdveil.aggregate(traces, area, columns=columns, count=count).table
    return {
        (row["cell"], row["time"].hour): row["count"] for row in table.to_pylist() if row["count"]
    }


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl", "json", "xlsx", "txt"])
def test_each_place_is_a_cell_and_others_are_reported(ending, towers, tmp_path, caplog):
    frame, file = calls().to_pandas(), tmp_path / f"calls.{ending}"
    {
        "csv": lambda: frame.to_csv(file, index=False),
        "txt": lambda: frame.to_csv(file, index=False, header=False, sep="\t"),
        "parquet": lambda: frame.to_parquet(file),
        "jsonl": lambda: frame.to_json(file, orient="records", lines=True),
        "json": lambda: frame.to_json(file),
        "xlsx": lambda: frame.to_excel(file, index=False),
    }[ending]()
    columns = "person=1,time=2,place=3" if ending == "txt" else "place=tower"
    assert counted(file, columns, lookup=towers) == {("7", 0): 2, ("007", 0): 1, ("b", 0): 1}
    assert "they occur: 1. Among them: 'gone'" in caplog.text


def test_a_grid_counts_places_where_they_lie_and_a_box_leaves_some_out(towers):
    assert counted(calls(), lookup=towers, grid="0.01deg") == {(0, 0): 3, (5, 0): 1}
    assert counted(calls(), lookup=towers, bbox="5.02,45,6,46") == {("b", 0): 1}
    assert counted(calls(), lookup=towers, bbox="-1,-90,6,90", grid="360deg") == {(0, 0): 4}


def test_without_a_lookup_the_ids_are_the_zones_even_where_they_overlap(tmp_path, towers):
    shapes = [shapely.box(5, 45, 5.1, 45.1), shapely.box(5.01, 45.01, 5.02, 45.02)]
    zones = tmp_path / "zones.gpkg"
    geopandas.GeoDataFrame({"id": ["b", "7"]}, geometry=shapes, crs=4326).to_file(zones)
    assert counted(calls(), grid=zones) == {("7", 0): 2, ("b", 0): 1}
    assert counted(calls(), grid=zones, lookup=towers) == {("b", 0): 4}


def test_a_trip_counts_at_each_end_that_is_listed(rides, towers, caplog):
    def hourly(count, columns=TRIP + ",end=came"):
        return counted(rides, columns, count, lookup=towers, every="1h")

    area = crowdveil.Area(lookup=towers, **DAY)
    made = crowdveil.flows(
        rides, area, no_privacy=True, columns="person=1,time=2,origin=4,destination=5"
    )
    assert made.table["destination"].to_pylist() == ["007", "b"]
    assert "they occur: 2. Among them: 'gone', 'lost'" in caplog.text
    assert hourly("departures") == {("7", 8): 2, ("b", 8): 1}
    assert hourly("arrivals") == {("b", 9): 1, ("007", 8): 1, ("b", 8): 1}
    assert hourly("arrivals", "person=1,time=2,origin=4,destination=5") == {
        ("b", 8): 2,
        ("007", 8): 1,
    }
    assert hourly("people") == {("7", 8): 1, ("b", 9): 1, ("007", 8): 1, ("b", 8): 2}
    assert hourly("people", TRIP) == {("7", 8): 2, ("b", 8): 1}


def test_a_stay_at_an_unlisted_place_parts_two_trips(towers):
    day = [("7", 8), ("gone", 10), ("b", 12), ("7", 14), ("b", 16)]
    rows = calls([("ann", f"{hour}:00", place) for place, hour in day])
    area = crowdveil.Area(lookup=towers, **DAY)
    made = crowdveil.flows(rows, area, no_privacy=True, columns="place=tower")
    assert [(row["origin"], row["destination"]) for row in made.table.to_pylist()] == [("b", "7")]


def test_lookups_as_people_save_them(tmp_path, towers):
    expected = counted(calls(), lookup=towers, grid="0.01deg", bbox="5,45,5.03,45.02")
    table = pandas.read_csv(towers, dtype={"id": str})
    points = geopandas.points_from_xy(table.lon, table.lat, crs=4326).to_crs(32631)
    geopandas.GeoDataFrame(table[["id"]], geometry=points).to_file(tmp_path / "a.gpkg")
    table.add_prefix("stop_").to_excel(tmp_path / "b.xlsx", startrow=2, index=False)
    table.assign(lon=points.x, lat=points.y).to_parquet(tmp_path / "c.parquet")
    odd = table.set_axis(["Nº", "Ort", "B", "L"], axis=1)
    odd.to_csv(tmp_path / "d.csv", sep=";", decimal=",", encoding="latin-1", index=False)
    for name, options in {
        "a.gpkg": {},
        "b.xlsx": {},
        "c.parquet": {"zone_crs": 32631},
        "d.csv": {"lookup_columns": "id=Nº,lat=B,lon=L", "lookup_encoding": "latin-1"},
    }.items():
        area = {"lookup": tmp_path / name, "grid": "0.01deg", "bbox": "5,45,5.03,45.02", **options}
        assert counted(calls(), **area) == expected, name


def test_places_on_both_sides_of_the_antimeridian(towers):
    towers.write_text("id,lat,lon\n7,-17,179.99\nb,-17,-179.99\n")
    assert crowdveil.Area(lookup=towers, grid="1km", **DAY).cells == 3
    assert counted(calls(), lookup=towers) == {("7", 0): 2, ("b", 0): 1}


@pytest.mark.parametrize(
    ("lookup", "columns", "message"),
    [
        (TOWERS + "7,Moved,45,5\n", "place=tower", "'7' at two spots"),
        (TOWERS + "8,Hill, north,45,5\n", "place=tower", "more values"),
        ("key,lat,lon\n7,45,5\n", "place=tower", "--lookup-columns id="),
        ("id,lat,lon\n7,-103,20\n", "place=tower", "Exchange them"),
        ("id,lat,lon\nx,45,5\n", "place=tower", "has the same ids"),
        (TOWERS, None, "place=NAME"),
        (TOWERS, "origin=tower", "not understood"),
        (TOWERS, "place=tower,lat=y", "not understood"),
        (None, "place=tower", "--lookup"),
    ],
)
def test_refusals(lookup, columns, message, towers):
    towers.write_text(lookup or "", encoding="utf-8")
    area = {"lookup": towers} if lookup else {"grid": "1km", "bbox": "5,45,6,46"}
    with pytest.raises(InputError, match=message):
        counted(calls(), columns, **area)


@pytest.mark.slow
@pytest.mark.parametrize("grid", [None, "1km"])
def test_a_release_carries_its_list_and_a_ledger_knows_it_by_content(grid, towers, tmp_path):
    def crowd(day):
        places = ["7", "007", "b", "secret"]
        return calls([(f"p{n}", "08:00", places[n % 4]) for n in range(400)], day)

    def release(output, lookup):
        area = crowdveil.Area(lookup=lookup, grid=grid, every="1d", **DAY)
        options = {"columns": "place=tower", "ledger": ledger, "name": "May"}
        return crowdveil.release(
            tmp_path / "calls.parquet", area, epsilon=5, output=tmp_path / output, **options
        )

    pq.write_table(crowd(13), tmp_path / "calls.parquet")
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=40)
    first = release("a", towers)
    moved = towers.rename(tmp_path / "moved.csv")
    assert release("b", moved).table == first.table
    moved.write_text(TOWERS.replace("007", "8"), encoding="utf-8")
    release("c", moved)
    assert len(crowdveil.budget_show(ledger).charges) == 2
    for file in (tmp_path / "a").iterdir():
        assert b"secret" not in file.read_bytes()
        assert b"towers" not in file.read_bytes()
    more = partial(crowdveil.release, crowd(14), append=tmp_path / "a", ledger=ledger)
    with pytest.raises(InputError, match="not the list of places"):
        more({"end": "2024-05-15", "lookup": moved})
    both = more({"end": "2024-05-15"})
    assert sum(both.table["count"].to_pylist()) == pytest.approx(600, abs=40)
    if grid is None:
        cells = json.loads((tmp_path / "a/cells.geojson").read_text())["features"]
        assert cells[2]["properties"] == {"cell": "b", "name": "Höhe"}
        assert cells[2]["geometry"] == {"type": "Point", "coordinates": [5.025, 45.015]}


def test_the_command_line_and_its_file_of_options(rides, towers, tmp_path, run):
    towers.write_text(TOWERS, encoding="latin-1")
    config = tmp_path / "job.toml"
    config.write_text(f'lookup = "towers.csv"\nencoding = "latin-1"\ncolumns = "{TRIP}"\n')
    assert "not in the list" in run("inspect", rides, "--config", config).out
    period = [f"--{name}={value}" for name, value in DAY.items()]
    ran = run("aggregate", rides, "--config", config, *period, "-o", tmp_path / "out.parquet")
    assert ran.status == 0, ran.err
    assert sum(pq.read_table(tmp_path / "out.parquet")["count"].to_pylist()) == 3
