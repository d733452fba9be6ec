"""Points, times and tracks as other programs write them."""

import gzip
import json
import shutil
import sqlite3
import subprocess
import sys
import zipfile

import geopandas
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from builders import town
from saved import EXPECTED, ROWS, counts, read, saver, text

from crowdveil import InputError
from crowdveil.model.coordinate_systems import checked_crs

MOMENT = 1_714_962_600 * 10**6  # 02:30 UTC on 6 May 2024
POINT = shapely.Point(16.25, 48.5)


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path)


def positions(traces, **options):
    return sorted((row[2:] for row in read(traces, **options)), key=str)


def with_points(points):
    return pa.table(
        {"user": list("abcdefghij")[: len(points)], "t": [1] * len(points), "geom": points}
    )


def test_points_in_one_column(save):
    extended = shapely.to_wkb(shapely.set_srid(POINT, 4326), hex=True, include_srid=True)
    good = [POINT.wkt, "SRID=4326;POINT Z(16.25 48.5 3)", "\\x" + POINT.wkb.hex(), extended]
    good += ["MULTIPOINT ((16.25 48.5))"]
    bad = ["POINT EMPTY", "LINESTRING (1 1, 2 2)", "01zz", "MULTIPOINT (1 1, 2 2)", None]
    lines = [f'{n},1,"{point or ""}"' for n, point in enumerate(good + bad)]
    for traces in with_points(good + bad), save("\n".join(["user,time,WKT", *lines])):
        assert positions(traces) == [(48.5, 16.25)] * 5 + [(None, None)] * 5
    assert positions(with_points([POINT.wkb, b"junk"])) == [(48.5, 16.25), (None, None)]


def test_points_that_state_another_system_need_it_given():
    points = with_points(["SRID=32633;POINT (500000 0)"])
    with pytest.raises(InputError, match="--crs"):
        counts(points)
    assert positions(points, crs=checked_crs(32633, "")) == [pytest.approx((0, 15))]


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.fgb", "a.zip", "a.parquet"])
def test_layers_of_points(name, tmp_path):
    rows = {"person": [r["person"] for r in ROWS], "time": [r["time"].isoformat() for r in ROWS]}
    points = geopandas.points_from_xy(*([r[x] for r in ROWS] for x in ("lon", "lat")), crs=4326)
    frame, folder = geopandas.GeoDataFrame(rows, geometry=points.to_crs(32631)), tmp_path / "in"
    folder.mkdir()
    if name == "a.parquet":  # Parquet's own type, without GeoParquet's metadata
        pq.write_table(pa.table(rows | {"shape": _geometry(frame, "srid:32631")}), folder / name)
        assert "Geometry" in str(pq.read_metadata(folder / name).schema)
    else:
        frame.to_file(folder / name.replace(".zip", ".shp"))
    assert (
        counts(shutil.make_archive(folder, "zip", folder) if "zip" in name else folder) == EXPECTED
    )


def _geometry(frame, crs):
    class Wkb(pa.ExtensionType):
        def __arrow_ext_serialize__(self):
            return json.dumps({"crs": crs.partition(":")[2], "crs_type": "srid"}).encode()

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, serialized):
            return cls(storage, "geoarrow.wkb")

    return Wkb(pa.binary(), "geoarrow.wkb").wrap_array(pa.array(shapely.to_wkb(frame.geometry)))


def test_a_geopackage_keeps_each_rows_offset_and_asks_which_layer(tmp_path):

    file, times = tmp_path / "a.gpkg", pa.array([0, 0], pa.timestamp("ms")).to_pandas()
    frame = geopandas.GeoDataFrame(
        {"user": ["a", "b"], "time": times}, geometry=[POINT] * 2, crs=4326
    )
    for layer in ("fixes", "stops"):
        frame.to_file(file, layer=layer, SPATIAL_INDEX="NO")
    with sqlite3.connect(file) as database:
        for user, time in {"a": "04:30:00+02:00", "b": "11:30:00"}.items():
            database.execute(
                "UPDATE fixes SET time = ? WHERE user = ?", [f"2024-05-06T{time}", user]
            )
    database.close()
    with pytest.raises(InputError, match="one of: fixes, stops"):
        read(file)
    assert [row[1] for row in read(file, "Asia/Tokyo", table="fixes")] == [MOMENT] * 2


def test_times_with_their_zones():
    times = [
        "Mon May 06 04:30:00 +0200 2024",
        "Mon May 06 04:30:00 CEST 2024",
        "Mon May  6 11:30:00 2024",
        "Mon, 06 May 2024 02:30:00 GMT",
        "Sun, 5 May 2024 21:30:00 -0500",
        "Mon May 06 2024 04:30:00 GMT+0200 (Central European Summer Time)",
        "06/May/2024:04:30:00 +0200",
        "2024-05-06 04:30:00 Europe/Vienna",
        "2024-05-05 19:30:00.000 America/Los_Angeles",
        "2024-05-06T04:30+02:00[Europe/Vienna]",
        "2024-05-06T02:30:00Z[UTC]",
        "2024-05-06T04:30:00[Europe/Vienna]",
        "2024-05-06 10:30:00 +0800 CST",
        "2024-05-05 10:30 PM EDT",
        "2024-05-06 04:30:00 Europe/Nowhere",
    ]
    rows = pa.table({"user": times, "time": times, "lat": [1] * 15, "lon": [1] * 15})
    found = {row[0]: row[1] for row in read(rows, "Asia/Tokyo")}
    assert sorted(found.values(), key=str) == [MOMENT] * 14 + [None]


def test_letters_with_several_meanings_are_refused_unless_the_zone_is_given(save):
    file = save("user,time,lat,lon\na,2024-05-06 10:30:00 CST,1,1\n")
    with pytest.raises(InputError, match=r"CST in a time .* --times-in"):
        read(file)
    assert read(file, times_in="Asia/Shanghai")[0][1] == MOMENT


def test_longitudes_from_0_to_360(save):
    file = save("user,time,lat,lon\na,1,5,285.5\nb,1,5,180\nc,1,5,361\n")
    assert positions(file) == [(5, -74.5), (5, 180), (5, 361)]


E7 = {"latitudeE7": 485_000_000, "longitudeE7": 2**32 - 162_500_000}
AT, LATER = "2024-05-06T04:30:00.000+02:00", "2024-05-06T04:40:00.000+02:00"
SPAN, DEGREES, GEO = {"startTime": AT, "endTime": LATER}, "48.5°, -16.25°", "geo:48.5,-16.25"
ACTIVITY = [{"timestamp": "2020-01-01T00:00:00Z", "activity": [{"type": "STILL"}]}]
TIMELINES = {
    "records": {
        "locations": [
            E7 | {"timestamp": AT, "activity": ACTIVITY},
            E7 | {"timestampMs": str(MOMENT // 1000 + 600_000)},
            {"timestamp": AT},
        ]
    },
    "semantic": {
        "timelineObjects": [
            {
                "placeVisit": {
                    "location": E7,
                    "duration": {"startTimestamp": AT, "endTimestamp": LATER},
                }
            }
        ]
    },
    "android": {
        "semanticSegments": [SPAN | {"timelinePath": [{"point": DEGREES, "time": AT}]}],
        "rawSignals": [{"position": {"LatLng": DEGREES, "timestamp": LATER}}, {"wifiScan": {}}],
        "userLocationProfile": {"frequentPlaces": [{"placeLocation": "1°, 1°"}]},
    },
    "visit": {
        "semanticSegments": [
            SPAN | {"visit": {"topCandidate": {"placeLocation": {"latLng": DEGREES}}}}
        ]
    },
    "iphone": [SPAN | {"activity": {"start": GEO, "end": GEO}}],
    "path": [
        SPAN
        | {
            "timelinePath": [
                {"point": GEO, "durationMinutesOffsetFromStartTime": n} for n in ("0", "10")
            ]
        }
    ],
}


@pytest.mark.parametrize("kind", TIMELINES)
def test_googles_location_history(kind, save):
    file = save(json.dumps(TIMELINES[kind], indent=1, ensure_ascii=False), "ann.json")
    assert sorted(read(file)) == [("ann", MOMENT + n * 600 * 10**6, 48.5, -16.25) for n in (0, 1)]


def test_a_timeline_with_a_byte_order_mark_and_one_that_is_cut(save):
    whole = "\ufeff" + json.dumps(TIMELINES["records"])
    assert len(read(save(whole, "ann.json"))) == 2
    with pytest.raises(InputError, match="not whole JSON"):
        read(save(whole[:-9], "ann.json"))


@pytest.mark.parametrize(
    ("marks", "values"),
    [
        ("visible", ["true", "FALSE", ""]),
        ("algorithm-marked-outlier,manually-marked-valid", [",", "true,", "true,true"]),
    ],
)
def test_movebanks_rejected_fixes(marks, values, save):
    header = f"individual-local-identifier,timestamp,location-long,location-lat,{marks}\n"
    rows = (
        f"{who},2024-05-06 02:30:00.000,1,1,{own}\n" for who, own in zip("abc", values, strict=True)
    )
    found = read(save(header + "".join(rows)), "Asia/Tokyo")
    assert sorted(row[:2] for row in found) == [("a", MOMENT), ("c", MOMENT)]


def test_the_hint_for_traces_in_the_west(save):
    with pytest.raises(InputError, match=r"-74\.010,-40\.700,-74\.010,-40\.700"):
        counts(save(text(line="{person},{unix},-40.7,-74.01", rows=ROWS[:2])), town())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="caps the memory as Linux does")
def test_files_that_would_fill_the_memory_are_refused_in_little(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["user", "time", "lat", "lon"])
    book.active["CV1048576"] = "stray"
    book.save(tmp_path / "a.xlsx")
    cell = '<table:table-cell table:number-columns-repeated="{}" {}/>'.format
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    filled = cell(1, 'office:value-type="float" office:value="1"')
    with zipfile.ZipFile(tmp_path / "b.ods", "w") as sheet:
        rows = row(1, filled) + row(999_999, cell(1, "")) + row(1, cell(99, "") + filled)
        sheet.writestr("content.xml", f"<table:table>{rows}</table:table>")
    packed = gzip.compress(b"<gpx><desc>") + gzip.compress(b"x" * 10**7) * 300
    (tmp_path / "c.gpx.gz").write_bytes(packed)
    script = """if True:
        import resource, sys, crowdveil
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        for file in sys.argv[1:]:
            try:
                crowdveil.inspect(file)
            except crowdveil.InputError as error:
                print(error)"""
    files = sorted(tmp_path.iterdir())
    ran = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, check=True)
    xlsx, ods, gpx = ran.stdout.decode().splitlines()
    assert "row 1,048,576 and column 100" in xlsx
    assert "row 1,000,001 and column 100" in ods
    assert "over 16 MB" in gpx


@pytest.mark.parametrize("name", ["a.gpkg", "a.fgb"])
def test_a_faulty_query_of_a_layer_is_not_repeated(name, tmp_path):
    layer = geopandas.GeoDataFrame({"user": ["a"]}, geometry=[shapely.Point(5, 45)], crs=4326)
    layer.to_file(tmp_path / name)
    with pytest.raises(InputError, match="syntax error") as refusal:
        read(tmp_path / name, sql="SELECT * FROM a WHERE user != 'zebra' ANDD 1")
    assert "zebra" not in str(refusal.value)
