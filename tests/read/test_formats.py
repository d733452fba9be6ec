"""Each format gives the clean file's counts, or a message naming the cause."""

import gzip
import io
import json
import shutil
import tarfile
import zipfile
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

import geopandas
import openpyxl
import pandas as pd
import pyarrow.parquet as pq
import pyproj
import pytest
from builders import fix, table, town
from saved import EXPECTED, ROWS, counts, saver, text

import crowdveil
from crowdveil import InputError

PEOPLE = {person: list(rows) for person, rows in groupby(ROWS, lambda row: row["person"])}
RECORDS = [{**row, "time": row["time"].isoformat()} for row in ROWS]
FRAME = pd.DataFrame(RECORDS)
TO_UTM = pyproj.Transformer.from_crs(4326, 32631, always_xy=True).transform
TOKYO = town(tz="Asia/Tokyo", start="2024-05-13T09:00", end="2024-05-15T09:00")


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path)


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def features(place=lambda lon, lat: (lon, lat)):
    return [
        {
            "type": "Feature",
            "id": number,
            "properties": {"user": row["person"], "time": row["time"]},
            "geometry": {"type": "Point", "coordinates": [*place(row["lon"], row["lat"]), 12]},
        }
        for number, row in enumerate(RECORDS)
    ]


def nested(row):
    return {"user": {"id": row["person"]}, "ts": row["time"], "coords": row, "tags": [{"a": 1}]}


UTM = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32631"}}
BY_PERSON = [
    {"user": person, "points": [{k: str(row[k]) for k in ("time", "lat", "lon")} for row in rows]}
    for person, rows in PEOPLE.items()
]
JSON = {
    "list.json": json.dumps(RECORDS),
    "indented.json": "\ufeff" + json.dumps(RECORDS, indent=2).replace("\n", "\r\n"),
    "lines.jsonl": lines(RECORDS).replace("\n", "\n\n"),
    "cut at the start.jsonl": "5.005}\n" + lines(RECORDS),
    "one value.jsonl": '{"data":[\n' + "\n,".join(map(json.dumps, RECORDS)) + "\n]}",
    "lines.json": lines(RECORDS),
    "lines.jsonl.gz": gzip.compress(lines(RECORDS).encode()),
    "poster.txt": json.dumps(RECORDS).replace("}, ", "},\n"),
    "wrapped.json": json.dumps({"timestamp": 5, "result": {"rows": RECORDS}}),
    "nested.jsonl": lines(map(nested, RECORDS)),
    "by person.json": json.dumps(BY_PERSON),
    "a null first.json": json.dumps({"fixes": [None, *RECORDS]}),
    "keyed.json": json.dumps({f"c{n}" if n else "0": row for n, row in enumerate(RECORDS)}),
    "with a home.geojson": json.dumps(
        [{**one, "home": {"type": "Point", "coordinates": [5, 45]}} for one in features()]
    ),
    "mongo.jsonl": lines({**one["properties"], "location": one["geometry"]} for one in features()),
    "lists.json": json.dumps(FRAME.to_dict("list")),
    **{f"{way}.json": FRAME.to_json(orient=way) for way in ("columns", "index", "split", "table")},
    "points.geojson": json.dumps({"type": "FeatureCollection", "features": features()}),
    "points.geojsonl": lines(features()),
    "sorted.geojson": json.dumps(features(), sort_keys=True),
    "misspelt.geojson": json.dumps({"features": features()}).replace("Feature", "Featur", 9),
    "projected.geojson": json.dumps({"crs": UTM, "features": features(TO_UTM)}),
}


@pytest.mark.parametrize("name", JSON)
def test_json(name, save):
    assert counts(save(JSON[name], name)) == EXPECTED


def test_json_keyed_by_person(save):
    file = save(json.dumps({own["user"]: own["points"] for own in BY_PERSON}), "people.json")
    assert counts(file, columns="person=@key") == EXPECTED


def test_odd_records_are_dropped_and_counted_wherever_they_stand(save):
    odd = lines([{"note": "hello"}, {**RECORDS[0], "lat": float("nan")}, {"time": 1, "lat": 1}])
    for content in (odd + lines(RECORDS) + '{"cut', lines(RECORDS) + odd + '{"cut'):
        assert counts(file := save(content, "odd.jsonl")) == EXPECTED
        assert crowdveil.inspect(file).dropped == {
            "too few or too many values": 2,
            "no person id": 1,
            "unreadable latitude or longitude": 1,
        }


def test_one_record_cannot_choose_the_columns_for_the_rest(save):
    rows = [{"id": number, **record} for number, record in enumerate(RECORDS)]
    rows[0]["user"] = rows[0].pop("person")
    with pytest.raises(InputError, match=r"read as person=user.* and others as person=person"):
        counts(save(lines(rows), "a.jsonl"))
    unclear = [{"id": 1, "user_id": 1, "device_id": 1, **rows[0]}]
    for records in ([rows[0], *unclear], [*unclear, rows[0]]):
        with pytest.raises(InputError, match="could be the person"):
            counts(save(lines(records), "a.jsonl"))
    both = [{"features": features()}, {"crs": UTM, "features": features(TO_UTM)}]
    with pytest.raises(InputError, match="mixes coordinate systems"):
        counts(save(lines(both), "a.geojsonl"))


def test_long_ids_keep_their_digits_in_json(save):
    rows = [{**RECORDS[0], "person": person} for person in (2**70, 2**70 + 1, "07", 7, "7")]
    assert crowdveil.inspect(save(lines(rows), "a.jsonl")).people == 4


def test_json_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr("crowdveil.read.formats.json_files._MOST_CHARACTERS", 1000)
    assert counts(save(JSON["lines.jsonl"], "a.jsonl")) == EXPECTED
    for name in ("list.json", "indented.json"):
        with pytest.raises(InputError, match="Save it as JSON Lines"):
            counts(save(JSON[name], name))


def test_the_posters_rows_need_a_person_and_are_swapped(save):
    row = {"time": "2014-03-03T07:26:41.000Z", "lat": 114.1, "lon": 22.5, "mode": "bus"}
    file = save(json.dumps([row, row]).replace("}, ", "},\n"), "bus.txt")
    with pytest.raises(InputError, match="no person column"):
        crowdveil.inspect(file)
    with pytest.raises(InputError, match="look swapped"):
        crowdveil.inspect(file, columns="person=@file")
    found = crowdveil.inspect(file, columns="person=@file,lat=lon,lon=lat")
    assert found.extent == (114.1, 22.5, 114.1, 22.5)


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


HEADER = ["person", "Time", "Lat", "Lon"]
CELLS = [[row["person"], row["time"].replace(tzinfo=None), row["lat"], row["lon"]] for row in ROWS]
SHEETS = {
    "dates": {"a": [HEADER, *CELLS]},
    "text": {"a": [HEADER, *([str(cell) for cell in row] for row in CELLS)]},
    "numbers": {"a": [HEADER, *([int(p[-1]), (t - datetime(1970, 1, 1)).total_seconds(), y, x]  # noqa: DTZ001
                                for p, t, y, x in CELLS)]},
    "date and time": {"a": [["user", "date", "time", "y", "x"],
                            *([p, t.date(), t.time(), y, x] for p, t, y, x in CELLS)]},
    "title, margin and footer": {"a": [[], [None, "May", 2024], [],
                                       *([None, *row] for row in [HEADER, *CELLS, [], ["End"]])]},
    "numbers above, a date below": {"a": [["Year", 2024, "Week", 20], HEADER, *CELLS,
                                          ["Printed", "25/12/2024"]]},
    "a summary as wide": {"a": [HEADER, *CELLS], "b": [["person", 12, 13, 14], ["a", 1, 2, 3]]},
    "a summary with a title": {"a": [HEADER, *CELLS],
                               "b": [["By day"], ["Route", "Day", "Km", "Litres"],
                                     [*CELLS[0][:2], 45.5, 5.25]]},
    "two sheets and notes": {"n": [["Read me"]], "a": [HEADER, *CELLS[:9]],
                             "b": [HEADER[::-1], *(row[::-1] for row in CELLS[9:])]},
}  # fmt: skip


@pytest.mark.parametrize("form", SHEETS)
def test_workbooks(form, save):
    assert counts(save(workbook(**SHEETS[form]), "traces.xlsx")) == EXPECTED


def test_a_merged_cell_holds_for_all_its_rows(tmp_path):
    book, row = openpyxl.Workbook(), 4
    for cells in [[], ["Title"], HEADER, *CELLS]:
        book.active.append([None, *cells])
    for rows in PEOPLE.values():
        book.active.merge_cells(f"B{row}:B{row + len(rows) - 1}")
        row += len(rows)
    book.save(tmp_path / "a.xlsx")
    assert counts(tmp_path / "a.xlsx") == EXPECTED


def test_files_longer_than_one_block(save, monkeypatch):
    for reader in ("sheets", "json_files", "text_rows"):
        monkeypatch.setattr(f"crowdveil.read.formats.{reader}.BLOCK_ROWS", 3)
    assert counts(save(workbook(**SHEETS["dates"]), "a.xlsx")) == EXPECTED
    assert counts(save(JSON["list.json"], "a.json")) == EXPECTED
    assert counts([save(gpx(rows), f"{person}.gpx") for person, rows in PEOPLE.items()]) == EXPECTED


def test_workbooks_with_options(save):
    bare = save(workbook(a=[[None, *row] for row in CELLS]), "bare.xlsx")
    assert counts(bare, columns="person=2,time=3,lat=4,lon=5", time_format="%d %H") == EXPECTED
    with pytest.raises(InputError, match="no header names its time"):
        counts(bare)


def test_what_a_spreadsheet_has_damaged_is_refused(save):
    half_swapped = [["a", CELLS[0][1].replace(month=12, day=5), 45, 5], ["a", "13/05/2024", 45, 5]]
    with pytest.raises(InputError, match="swaps day and month"):
        counts(save(workbook(a=[HEADER, *half_swapped]), "a.xlsx"))
    lost = [["a", CELLS[9][1], missing, missing] for missing in (None, "NULL")]
    for first in (CELLS[9], ["a", None, 45, 5], *lost):
        with pytest.raises(InputError, match=r"'b' of .* may hold traces"):
            counts(save(workbook(a=[HEADER, *CELLS[:9]], b=[first, *CELLS[10:]]), "a.xlsx"))
    with pytest.raises(InputError, match="lost digits"):
        counts(save(workbook(a=[HEADER, [1234567890123450, *CELLS[0][1:]]]), "a.xlsx"))


def points(crs):
    place = geopandas.points_from_xy(FRAME["lon"], FRAME["lat"], crs=4326)
    return geopandas.GeoDataFrame(FRAME[["person", "time"]], geometry=place).to_crs(crs)


def test_nan_is_found_though_parquets_statistics_leave_it_out(tmp_path, caplog):
    pq.write_table(table([*ROWS, ROWS[0] | {"lat": float("nan")}]), file := tmp_path / "a.parquet")
    assert counts(file) == EXPECTED
    assert "out of range or NaN: 1" in caplog.text


@pytest.mark.parametrize("crs", [4326, 2154])
def test_geoparquet_and_geopandas(crs, tmp_path):
    frame = points(crs)
    frame.loc[len(frame)] = ["nowhere", RECORDS[0]["time"], None]
    frame = frame.set_crs(crs)
    assert counts(frame) == counts(frame, crs=3857) == EXPECTED
    for encoding in ("WKB", "geoarrow"):
        frame.to_parquet(tmp_path / "a.parquet", geometry_encoding=encoding)
        assert counts(tmp_path / "a.parquet") == EXPECTED


def test_a_place_inside_a_struct(tmp_path):
    pd.DataFrame(map(nested, RECORDS)).to_parquet(tmp_path / "a.parquet")
    assert counts(tmp_path / "a.parquet") == EXPECTED


def test_shapes_that_are_not_points_are_refused(tmp_path):
    frame = points(2154)
    frame.set_geometry(frame.buffer(5)).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(InputError, match="unreadable latitude"):
        counts(tmp_path / "a.parquet")


def test_projecting_on_several_threads(tmp_path):
    pd.concat([points(2154)] * 200).to_parquet(tmp_path / "a.parquet", row_group_size=2000)
    assert counts(tmp_path / "a.parquet") == EXPECTED


def test_projected_coordinates(save, run):
    rows = [dict(zip("xy", TO_UTM(row["lon"], row["lat"]), strict=True), **row) for row in ROWS]
    metres = text("user;time;Easting;Northing", "{person};{unix};{x:.1f};{y:.1f}", rows)
    file = save(metres.replace(".", ",") + "a;1715558400;0;0\nb;1715558400;658,000;4985000\n")
    assert counts(file, crs="EPSG:32631") == counts(table(rows), crs=32631) == EXPECTED
    assert counts(save(json.dumps(features(TO_UTM)), "a.geojson"), crs=32631) == EXPECTED
    shown = run("inspect", file, "--crs", "epsg:32631").out
    assert "UTM zone 31N" in shown
    assert "longitude: 1; position 0, 0 (no fix): 1" in shown
    with pytest.raises(InputError, match="need --crs"):
        counts(file)
    for unknown in ("EPSG:1", "metres", "EPSG:5703"):
        with pytest.raises(InputError, match="not a coordinate system"):
            counts(file, crs=unknown)


def gpx(rows):
    point = '<trkpt lat="{lat}" lon="{lon}"><ele>3</ele><time>{time:%FT%T}</time></trkpt>'
    return (
        '<?xml version="1.0"?><gpx xmlns="http://www.topografix.com/GPX/1/1">'
        '<wpt lat="45.015" lon="5.025"><time>2024-05-13T23:59:59Z</time></wpt>'
        f'<trk><trkseg>{text("", point, rows)}<trkpt lat="45" lon="5"/></trkseg></trk></gpx>'
    )


def test_gpx_is_in_utc_and_its_person_is_the_file_or_the_folder(save, tmp_path, caplog):
    for person, rows in PEOPLE.items():
        save(gpx(rows), f"files/{person}.gpx")
        for half in (0, 1):
            save(gpx(rows[half::2]), f"folders/{person}/{half}.GPX")
    save("", "files/empty.gpx")
    assert counts(tmp_path / "folders", columns="person=@folder", time_format="%d") == EXPECTED
    assert "counts as one person" not in caplog.text
    with pytest.raises(InputError, match="several folders"):
        counts(tmp_path / "folders")
    assert counts(tmp_path / "files", TOKYO) == EXPECTED
    assert "Each file counts as one person" in caplog.text


PLT = (
    "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,My Track,0,0,2,8421376\n0"
)
PLT_ROW = "{lat},{lon},0,492,39744.1201851852,{time:%F},{time:%T}"


def test_geolife_as_a_folder_and_as_its_zip(save, tmp_path):
    for person, rows in PEOPLE.items():
        save("Start Time\tEnd Time\tTransportation Mode\n", f"Data/{person}/labels.txt")
        for half in (0, 1):
            content = text(PLT, PLT_ROW, rows[half::2]).replace("\n", "\r\n")
            save(content, f"Data/{person}/Trajectory/{half}.plt")
    assert counts(tmp_path / "Data", TOKYO) == EXPECTED
    assert counts(shutil.make_archive(tmp_path / "Geolife", "zip", tmp_path, "Data")) == EXPECTED
    with pytest.raises(InputError, match="lacks the six lines"):
        counts(save(text("", PLT_ROW), "cut.plt"))


def test_t_drive(save, tmp_path):
    row = "{person},{time:%F %T},{lon},{lat}"
    for person, rows in PEOPLE.items():
        save(text("", row, rows), f"taxis/{person}.txt")
    save("", "taxis/idle.txt")
    assert counts(tmp_path / "taxis") == EXPECTED
    beijing = [{**fix, "lon": fix["lon"] + 111} for fix in ROWS]
    assert counts(save(text("", row, beijing)), town(bbox="116,45,116.03,45.02")) == EXPECTED
    for junk in ("", "x,2024-05-13 10:00:00,999,5\n", "x,2024-05-13 10:00:00,91,5\n"):
        with pytest.raises(InputError, match="Give all four"):  # It could as well be lat, lon.
            counts(save(junk + text("", row)))


def test_a_trip_is_two_fixes(save):
    header = "bikeid,starttime,stoptime,start lat,start lon,end station latitude,end_lng"
    trips = [
        {**start, **{f"end_{key}": value for key, value in end.items()}}
        for rows in PEOPLE.values()
        for start, end in zip(rows[::2], [*rows[1::2], rows[-1]], strict=False)
    ]
    file = save(text(header, "{person},{time},{end_time},{lat},{lon},{end_lat},{end_lon}", trips))
    assert counts(file) == counts(pd.read_csv(file)) == EXPECTED


@pytest.mark.parametrize("packing", ["tar", "gztar", "xztar", "zip"])
def test_archives_read_like_folders(packing, save, tmp_path):
    for person, rows in PEOPLE.items():
        pq.write_table(table(rows).drop_columns("person"), save("", f"in/user={person}/0.parquet"))
    save("Hello", "in/README")
    save("", "in/user=nobody/0.parquet")
    shutil.make_archive(tmp_path / "packed" / "may", packing, tmp_path / "in")
    assert counts(tmp_path / "packed") == EXPECTED


def zipped(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "time,lat,lon\n1715558400,45,5\n")
    return path


def test_how_many_files_a_zip_holds_does_not_change_who_they_are(tmp_path):
    for person, ann, bob in (
        ("@file", "ann.csv", "bob.csv"),
        ("@folder", "ann/1.csv", "bob/1.csv"),
    ):
        for afternoon in ([ann], [ann, bob]):
            zips = [zipped(tmp_path / "am.zip", ann), zipped(tmp_path / "pm.zip", *afternoon)]
            assert crowdveil.inspect(zips, columns={"person": person}).people == len(afternoon)
    with pytest.raises(InputError, match="@folder could mean"):
        counts(zipped(tmp_path / "ann.zip", "1.csv", "2.csv"), columns="person=@folder")


def test_a_zip_made_with_deflate64_is_refused(tmp_path):
    content = bytearray(zipped(tmp_path / "a.zip", "a.csv").read_bytes())
    content[8] = content[content.index(b"PK\x01\x02") + 10] = 9
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(InputError, match="Unpack it first"):
        counts(tmp_path / "a.zip")


def test_signed_and_unsigned_ids_stay_apart_in_shards(monkeypatch):
    monkeypatch.setattr("crowdveil.engine.local_store.SHARD_ROWS", 4)
    rows = table([fix(2**62 + person, 0, 0) for person in range(12)])
    unsigned = rows.set_column(0, "person", rows["person"].cast("uint64"))
    release = crowdveil.release([rows[:6], unsigned[6:]], town(), epsilon=1e5, max_steps=1)
    assert release.table["noisy"][0].as_py() == 12


def test_messages_name_the_archive_and_nothing_lands_outside_its_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for member, cause in (("a.csv", f"^{tmp_path}/a.tar/a.csv has no"), ("../a.csv", "damaged")):
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            about = tarfile.TarInfo(member)
            about.size = 3
            archive.addfile(about, io.BytesIO(b"a,b"))
        with pytest.raises(InputError, match=cause):
            counts(tmp_path / "a.tar")
    assert [file.name for file in tmp_path.iterdir()] == ["a.tar"]


def test_a_damaged_tar_is_never_read_in_part(save, tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.GNU_FORMAT) as archive:
        for name in "abcd":
            archive.add(save("time,lat,lon\n1715558400,45.005,5.005\n"), f"{name}.csv")
    whole, third = (tmp_path / "a.tar").read_bytes(), 2048
    stored = gzip.compress(whole, compresslevel=0)
    for name, content in [
        ("a.tar", whole[:third]),
        ("a.tar", whole[: third + 100]),
        ("a.tar", whole.replace(b"c.csv", b"x.csv")),
        ("a.tar", whole + whole),
        ("a.tar.gz", gzip.compress(whole[:third])),
        ("a.tgz", stored[: third + 100]),
        ("a.tgz", stored.replace(b"45.005", b"45.015")),
    ]:
        with pytest.raises(InputError, match="damaged"):
            crowdveil.inspect(save(content, name), columns="person=@file")
    # Parallel compressors write several members, and browsers decompress without renaming.
    members = gzip.compress(whole[:third]) + gzip.compress(whole[third:])
    for name, content in [("a.tgz", members), ("a.tgz", whole), ("a.tar", stored)]:
        assert crowdveil.inspect(save(content, name), columns="person=@file").people == 4


def test_hard_links_in_a_tar_are_copies_of_its_own_files_only(save, tmp_path):
    def packed(kind, linked):
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            archive.add(save("time,lat,lon\n1715558400,45,5\n"), "ann.csv")
            about = tarfile.TarInfo("bob.csv")
            about.type, about.linkname = kind, linked
            archive.addfile(about)
        return tmp_path / "a.tar"

    assert crowdveil.inspect(packed(tarfile.LNKTYPE, "ann.csv"), columns="person=@file").people == 2
    outside = save("time,lat,lon\n1715558400,45,5\n", "outside.csv")
    for kind, linked in (
        (tarfile.LNKTYPE, str(outside)),
        (tarfile.LNKTYPE, "../" * 40 + str(outside)),
        (tarfile.FIFOTYPE, ""),
    ):
        with pytest.raises(InputError, match="damaged"):
            crowdveil.inspect(packed(kind, linked), columns="person=@file")


def test_a_folder_of_mixed_formats_and_other_files(save, tmp_path, caplog):
    save(text(rows=ROWS[:20]), "all/a.csv")
    save(lines(RECORDS[20:40]), "all/b.jsonl")
    save(workbook(a=[HEADER, *CELLS[40:]]), "all/c.xlsx")
    save('{"exported": "today"}', "all/about.json")
    save('[{"id": 1, "lat": 45, "lon": 5}]', "all/stations.json")
    for name in ("d.json", "e.xlsx", "f.plt", "g.parquet", "~$c.xlsx"):
        save("", f"all/{name}")
    assert counts(tmp_path / "all") == EXPECTED
    assert not caplog.messages


def test_two_digit_years_that_nothing_settles_are_refused(save):
    with pytest.raises(InputError, match=r"day-first or year-first.*%d/%m/%y"):
        crowdveil.inspect(save("user,t,y,x\na,19/05/08,45,5\n"))
    with pytest.raises(InputError, match=r"day-first or month-first.*--time-format"):
        counts(save("user,t,y,x\na,05/06/24,45,5\n"), town(start="2024-05-01", end="2024-07-01"))
    assert crowdveil.inspect(save("user,t,y,x\na,5/19/98,45,5\n")).first.year == 1998


def test_ids_with_leading_zeros_and_accents(save):
    ids = ["007", "7", "07", "Zo\u00e9", "Zoe\u0308", "Zoe\u0301", " 7 ", "a b", "a\u00a0b"]
    assert crowdveil.inspect(save(text(rows=[fix(id, 0, 0) for id in ids]))).people == 6
    assert crowdveil.inspect(table([fix(id, 0, 0) for id in [*ids, "7\t"]])).people == 6


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_the_cap_holds_on_the_days_that_clocks_change(day, hours, save):
    start = datetime.fromisoformat(day).replace(tzinfo=ZoneInfo("Europe/Paris"))
    area = town(tz="Europe/Paris", start=day, end=(start + timedelta(days=2)).date())
    rows = [fix("a", hour, 0, start.astimezone(ZoneInfo("UTC"))) for hour in range(hours + 24)]
    file = save(text(rows=rows))
    assert [step[0] for step in counts(file, area)] == [1] * (hours + 24)
    for cap in (5, 24):
        release = crowdveil.release(file, area, epsilon=1e4, unit="person-day", max_steps=cap)
        kept = release.table["noisy"].to_numpy()[::6]
        assert (kept[:hours].sum(), kept[hours:].sum()) == (min(cap, hours), cap)
