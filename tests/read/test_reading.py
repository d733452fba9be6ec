"""A file as people really save it gives the clean file's counts, or a message naming the cause."""

import bz2
import gzip
import lzma
import zipfile
from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pyproj
import pytest
from builders import fix, table, town
from saved import EXPECTED, ROWS, counts, saver, text, timed

import crowdveil
from crowdveil import InputError


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path)


SAME = {
    "clean": text(),
    "byte-order mark": "\ufeff" + text(),
    "CRLF": text().replace("\n", "\r\n"),
    "mixed line ends": text().replace("\n", "\r\n", 9),
    "no last line end": text().strip(),
    "tabs": text().replace(",", "\t"),
    "semicolons and decimal commas": text().replace(",", ";").replace(".", ","),
    "stray spaces": text().replace(",", " , "),
    "title, blank rows and footer": "Export 3, May\n\n" + text().replace("\n", "\n\n,,,\n") + "End",
    "a title with numbers": "Year,2024,Week,20\nPeriod 13.05 - 14.05\n" + text(),
    "a title that names the columns": "Vehicle time latitude longitude\n" + text(),
    "quotes after spaces": text(line='"{person}", "{time}", "{lat}", "{lon}"'),
    "the header again": text(rows=ROWS[:9]) + text(rows=ROWS[9:]),
    "an id and its type": text("maid,id_type,time,lat,lon", "{person},idfa,{unix},{lat},{lon}"),
    "trailing commas": text(line="{person},{unix},{lat},{lon},"),
    "other names": text("LON,Latitude,User ID,BaseDateTime", "{lon},{lat},{person},{time}"),
    "row numbers called ID": text("ID,taxi_id,time,lat,lng", "{unix},{person},{unix},{lat},{lon}"),
    "a note of two lines": text("note,user,ts,y,x", '"a\nb",{person},{unix},{lat},{lon}'),
    "date and time": text("uid,date,time,lat,lon", "{person},{time:%F},{time:%R},{lat},{lon}"),
    "date and hour": text("uid,date,hour,lat,lon", "{person},{time:%F},{time:%H},{lat},{lon}"),
    "hour from pandas": text("uid,date,hour,y,x", "{person},{time:%F},{time.hour}.0,{lat},{lon}"),
    "milliseconds": timed(lambda time: int(time.timestamp() * 1000)),
    "nanoseconds": timed(lambda time: int(time.timestamp()) * 10**9),
    "fractional seconds": timed(lambda time: time.timestamp() + 0.25),
    "mixed offsets": timed(lambda t: t.astimezone(timezone(timedelta(hours=t.minute % 9 - 4)))),
    "UTC by name": timed("{:%Y-%m-%d %H:%M:%S} UTC".format),
    "offset after a space": timed("{:%Y-%m-%d %H:%M:%S %z}".format),
    "day first": timed("{:%d.%m.%Y %H:%M}".format),
    "month first, AM and PM": timed("{:%m/%d/%Y %I:%M:%S %p}".format),
    "month by name": timed("{:%d %b %Y %H:%M}".format),
    "two-digit year, day first": timed("{:%d/%m/%y %H:%M}".format),
    "two-digit year, month first": timed(lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}"),
    "two-digit year first": timed("{:%y-%m-%d %H:%M}".format),
    "two-digit year, month by name": timed("{:%d-%b-%y %H:%M}".format),
    "date, and a time with AM or PM": text(
        "uid,Date,Time,LAT,LON", "{person},{time:%m/%d/%y},{time:%I:%M %p},{lat},{lon}"
    ),
    "an offset that appears late": text(line="{person},{time:%F %R},{lat},{lon}", rows=ROWS[:-1])
    + text("", rows=[{**ROWS[-1], "time": ROWS[-1]["time"] + timedelta(hours=9)}])
    .replace("Z", "+09:00"),
    "every row twice": text() + text(""),
    "a short row": text().replace("\n", "\nx,2024-05-13T01:00Z\n", 1),
    "SNAP check-ins": text("", "{person}\t{time:%Y-%m-%dT%H:%M:%SZ}\t{lat}\t{lon}\t77"),
}  # fmt: skip


@pytest.mark.parametrize("form", SAME)
def test_the_same_counts(form, save):
    assert counts(save(SAME[form])) == EXPECTED


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (text("", "{lon};{lat};{person};{unix}"), {"columns": "lon=1,lat=2,person=3,time=4"}),
        (text("wer,wann,breite,länge"), {"columns": "person=wer,time=wann,lat=Breite,lon=länge"}),
        (text("a,b,c,d"), {"columns": {"person": 1, "time": 2, "lat": 3, "lon": 4}}),
        (text('"x""; DROP",time,lat,lon'), {"columns": {"person": 'x"; DROP'}}),
        (timed("{:%d/%m/%y %Hh%M}".format), {"time_format": "%d/%m/%y %Hh%M"}),
        (text().replace("person ", "é").encode("cp1252"), {"encoding": "cp1252"}),
        (text().encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=range(7),
)
def test_the_same_counts_with_an_option(content, options, save):
    assert counts(save(content), **options) == EXPECTED


def test_times_without_an_offset_are_local(save):
    tokyo = ZoneInfo("Asia/Tokyo")
    area = town(tz="Asia/Tokyo", start="2024-05-13T09:00", end="2024-05-15T09:00")
    local = [{**row, "time": row["time"].astimezone(tokyo).replace(tzinfo=None)} for row in ROWS]
    assert counts(save(text(line="{person},{time},{lat},{lon}", rows=local)), area) == EXPECTED
    assert counts(table(local), area) == counts(save(text()), area) == EXPECTED
    spark = save("", "spark.parquet")
    pq.write_table(table(ROWS), spark, use_deprecated_int96_timestamps=True, store_schema=False)
    assert counts(spark, area) == EXPECTED
    assert counts(save(spark.read_bytes(), "date=2024-05-13/0.parquet"), area) == EXPECTED
    named_utc = text("person,timestamp_utc,lat,lon", "{person},{time:%Y-%m-%d %H:%M},{lat},{lon}")
    assert counts(save(named_utc), area) == EXPECTED
    both = text("user,utc_date,local_time,y,x", "{person},2024-05-13,{time},{lat},{lon}", local)
    assert counts(save(both), area) == EXPECTED
    frame = table(ROWS).to_pandas().astype({"time": "datetime64[ns, Asia/Tokyo]"})
    assert counts(frame, area) == counts(frame) == EXPECTED


def test_compressed_files(save, tmp_path):
    raw = text().encode()
    for ending, pack in {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}.items():
        assert counts(save(pack(raw), f"traces.csv.{ending}")) == EXPECTED
    assert counts(save(pa.compress(raw, "zstd", asbytes=True), "traces.csv.zst")) == EXPECTED
    with zipfile.ZipFile(tmp_path / "traces.zip", "w") as archive:
        archive.writestr("traces.csv", raw)
        archive.writestr("__MACOSX/._traces.csv", b"\0")
    assert counts(tmp_path / "traces.zip") == EXPECTED


def test_folders_with_a_file_for_each_person(save, tmp_path):
    for person in {row["person"] for row in ROWS}:
        own = [row for row in ROWS if row["person"] == person]
        save(text("", "{lat} {lon} 0 {unix}", own), f"cabs/new_{person}.txt")
        save(text("time,lat,lon", "{time},{lat},{lon}", own), f"people/{person}/may.csv")
        pq.write_table(table(own).drop_columns("person"), save("", f"it's [x]/{person}.parquet"))
        pq.write_table(table(own).drop_columns("person"), save("", f"hive/user={person}/0.parquet"))
    for name, content in {"README": "Cabs.", "_cabs.txt": "<cab/>", "new_idle.txt": ""}.items():
        save(content, f"cabs/{name}")
    for name, content in {"a.csv": "time,lat,lon", "b.csv": '""\n,,\n', "c.csv.xz": ""}.items():
        save(content, f"people/nobody/{name}")
    assert counts(tmp_path / "cabs") == counts(tmp_path / "cabs" / "*.txt") == EXPECTED
    assert counts(tmp_path / "people", columns="person=@folder") == EXPECTED
    assert counts(tmp_path / "it's [x]", columns="person=@file") == EXPECTED
    assert counts(tmp_path / "hive") == EXPECTED
    with pytest.raises(InputError, match="person=@file"):  # Files might be days, not people.
        counts(tmp_path / "people")


def test_unusable_rows_are_counted_by_reason(save):
    bad = [
        ",2024-05-13T01:00Z,45.005,5.005",
        "x,soon,45.005,5.005",
        "x,01/03/24 10:00,45.005,5.005",
        "x,1.71556E+09,45.005,5.005",
        "x,2024-05-13T01:00Z,north,5.005",
        "x,2024-05-13T01:00Z,NaN,5.005",
        "x,2024-05-13T01:00Z,95,5.005",
        "x,2024-05-13T01:00Z,0,0",
        "x,2024-05-13T01:00Z",
        "x,2024-05-13T01:00Z,45,005,5,005",
        "x,2024-05-13T01:00Z,46,5.005",
        "x,2024-05-15T00:00Z,45.005,5.005",
    ]
    file = save(text().replace("\n", "\n" + "\n".join(bad) + "\n", 1))
    assert counts(file) == EXPECTED
    assert crowdveil.inspect(file, town()).dropped == {
        "too few or too many values": 2,
        "no person id": 1,
        "unreadable time": 3,
        "unreadable latitude or longitude": 1,
        "latitude or longitude out of range or NaN": 2,
        "position 0, 0 (no fix)": 1,
        "outside the period": 1,
        "outside the area": 1,
    }


@pytest.mark.parametrize(
    "odd",
    [
        "x,9,50.0,9.0,extra,values",
        "x",
        "Bus,2024-05-13 09:00,,,T",
        "x,2024-05-13 01:00 Asia/Tokyo,50,9",
    ],
)
def test_one_persons_odd_row_does_not_change_how_others_are_read(odd, save):
    rows = text("", "{person},{time:%Y-%m-%d %H:%M},{lat},{lon}")
    for content in (f"{odd}\n{rows}", f"{rows}{odd}\n"):
        assert counts(save(content), columns="person=1,time=2,lat=3,lon=4") == EXPECTED


def test_the_first_rows_cannot_choose_the_delimiter_for_the_rest(save):
    with pytest.raises(InputError, match="mixes delimiters"):
        counts(save("x;1715558400;45;5\n" * 200 + text("")), columns="person=1,time=2,lat=3,lon=4")


def test_a_folder_name_never_replaces_a_column(save):
    file = save("", "person=ann/all.parquet")
    pq.write_table(table(ROWS), file)
    assert counts(file) == EXPECTED
    for number, row in enumerate(ROWS[:2]):  # The clash over `time` must not hide `user`.
        trip = table([{**row, "id": number}]).drop_columns("person")
        pq.write_table(trip, save("", f"trips/user=a%20b/time=x/{number}.parquet"))
    assert crowdveil.inspect(file.parents[1] / "trips").people == 1


def test_endless_uneven_rows_are_refused_before_they_fill_memory(save, monkeypatch):
    monkeypatch.setattr("crowdveil.read.formats.delimited._MOST_UNEVEN", 20)
    with pytest.raises(InputError, match="as many delimiters"):
        counts(save(SAME["trailing commas"]))


def test_ids_that_went_through_pandas(save):
    rows = "".join(f"{person},1715558400,45,5\n" for person in ("7", "7.0", "7.05", "NULL", "\\N"))
    found = crowdveil.inspect(save(f"user,time,lat,lon\n{rows}"))
    assert (found.people, found.dropped) == (2, {"no person id": 2})
    with pytest.raises(InputError, match="lost digits"):
        counts(table([fix(1e18, 0, 0)]))


def test_a_file_longer_than_one_block(save):
    assert counts(save(text() + text("") * 400)) == EXPECTED
    with pytest.raises(InputError, match="quotation mark"):
        counts(save(text() + '"' + text("") * 1000))


EARLY_MAY = [fix("a", -200, 0)]
REFUSED = {
    "could be day-first or month-first": text(line="a,{time:%d/%m/%Y},{lat},{lon}", rows=EARLY_MAY),
    "mix day-first": text() + "a,13/05/2024,45,5\nb,05/13/2024,45,5\n",
    "'13/05/24 10:00'.* and month-first": "user,t,y,x\na,13/05/24 10:00,45,5\nb,5/14/24,45,5\n",
    "only dates": timed("{:%d.%m.%Y}".format),
    "are only dates": timed("{:%d %B %Y}".format),
    "day numbers": text(line="{person},45425.5,{lat},{lon}"),
    "swapped: exchange": text(line="{person},{unix},114.1,22.5"),
    "reads '06:17.5'": text(line="{person},06:17.5,{lat},{lon}"),
    "look swapped": text("person,time,lon,lat"),
    "quotation mark": text().replace("person 2", '"person 2', 1),
    "not closed on its row": text(line="{person},{unix},{lat},{lon},x", header="user,t,y,x,n")
    .replace(",x\np", ',"x\np', 1),
    "near '2024-05-13 1": text().replace("\n", '\nx,"2024-05-13 1\ny,"2024-05-13 10:00",45,5\n', 1),
    "near 'cut": 'user,note,t,y,x\nx,"cut\ny,"ok",1715558400,45,5\n',
    "any of 'rider', 'bike_id'": text("rider,bike_id,time,lat,lon"),
    "no person column .* 'id', 'holder_id'": text("id,holder_id,time,lat,lon"),
    "may only number the rows": text("ID,time,lat,lon"),
    "--unit trip": text("ride_id,time,lat,lon"),
    "a second header": text() + text("person,time,lon,lat"),
    "in another order": text() + text("n,person,time,lat,lon", "1,{person},{unix},{lat},{lon}"),
    "end in .parquet": b"PAR1\x15\0",
    "lost digits": text() + "3.56938E+14,1715558400,45,5\n",
    "day-first or month": "user,t,y,x\na,05/06/2024,45,5\nb,13/05/2019,0,0\n",
    "Give all four": text("", "{lat} {lon} 1 {unix}"),
    "have lost": text() + "1.2345678901234568e+17,1715558400,45,5\n",
    "first or month": "user,t,y,x\na,05/06/2024,45,5\nb,12/31/9999,45,5\n",
    "time in 'minute'": text("user,date,hour,minute,lat,lon"),
    "--encoding": text().replace("person 5", "é").encode("cp1252"),
    "is not utf-8": (text() * 30).encode() + b"\xe9,1,2,3\n",
    "any of 'user_id', 'device_id'": text("user_id,device_id,time,lat,lon"),
    "no person column": text("trip_id,time,lat,lon"),
    "no header": text(""),
    "have no rows": "person,time,lat,lon\n",
    "traces are empty": "",
    "in degrees": text(line="{person},{unix},4984000.5,657000.5"),
}  # fmt: skip


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_the_cause(cause, save):
    with pytest.raises(InputError, match=cause):
        counts(save(REFUSED[cause]))


def test_damaged_and_foreign_files(save):
    whole = gzip.compress((text() * 50).encode())
    for name, content, cause in [
        ("cut.csv.gz", whole[: len(whole) // 2], "damaged"),
        ("cut.parquet", b"PAR1", "not a whole Parquet"),
        ("sheet.xlsx", b"PK", "not a whole workbook"),
        ("cabs.tar.xz", b"\xfd7zXZ", "damaged"),
        ("cut.gpx", b"<gpx><trk>", "not whole GPX"),
        ("cut.json", b'[{"time": 1},\n{"ti', "not whole JSON"),
        ("deep.json", b"[" * 100_000, "nested too deeply"),
    ]:
        with pytest.raises(InputError, match=cause):
            counts(save(content, name))


def test_doubtful_columns_get_a_warning(save, caplog):
    counts(table([{**row, "person": number} for number, row in enumerate(ROWS)]))
    assert "an id of its own" in caplog.text
    counts(save(timed("{:%Y-%m-%d} 00:00".format)))
    assert "as if it had no time" in caplog.text


def test_a_column_of_kinds_gets_a_warning(save, caplog):
    counts(save(text("id,vehicle,time,lat,lon", "{person},bus,{unix},{lat},{lon}", ROWS * 2)))
    assert "ids in the area: 1." in caplog.text


@pytest.mark.parametrize("delimiter", [",", " ", ";"])
@pytest.mark.parametrize("place", ["{lat},{lon}", "{x:.0f},{y:.0f}"])
@pytest.mark.parametrize("above", [0, 9])
@pytest.mark.parametrize("columns", ["person=1", "person=1,time=2"])
def test_no_row_takes_the_place_of_the_header(delimiter, place, above, columns, save):
    to_metres = pyproj.Transformer.from_crs(4326, 2154, always_xy=True).transform
    rows = [row | dict(zip("xy", to_metres(row["lon"], row["lat"]), strict=True)) for row in ROWS]
    projected = "x" in place
    header = ("holder,seen," if "time" in columns else "holder,time,") + (
        "x,y" if projected else "lat,lon"
    )
    lines = text(header, "{person},{unix}," + place, rows).replace(" ", "").splitlines()
    lines.insert(1 + above, "user,t,northing,easting" if projected else "user,t,x,y")
    file = save("\n".join(lines).replace(",", delimiter))
    options = {"columns": columns, "crs": 2154 if projected else None}
    if above == 0 and "time" in columns:  # The header has two names, and may be a title.
        with pytest.raises(InputError, match=r"Line 1 or line 2 .* could be the header"):
            counts(file, **options)
    else:
        assert counts(file, **options) == EXPECTED


@pytest.mark.parametrize(
    ("names", "when", "columns"),
    [("datum,uhrzeit", "{time:%F,%R}", "time=2+3"), ("T+0,z", "{unix},z", "time=T+0")],
)
@pytest.mark.parametrize("above", [0, 9])
def test_a_plus_in_the_columns_lets_no_row_take_the_header(names, when, columns, above, save):
    line = f"{{person}},{when},{{lat}},{{lon}},{{unix}}"
    lines = text(f"user,{names},lat,lon,trip", line).splitlines()
    lines.insert(1 + above, "a,t,T+0,y,x,user")
    assert counts(save("\n".join(lines)), columns=columns) == EXPECTED


def test_a_row_with_commas_does_not_take_the_place_of_a_header_with_spaces(save):
    own = "user,time,lat,lon\n" + "a,1715558400,45.005,5.005\n" * 200
    header, *rows = text(line="{person},{unix},{lat},{lon}").replace(" ", "").splitlines(True)
    with pytest.raises(InputError, match="both headers"):
        counts(save(header.replace(",", " ") + own + "".join(rows).replace(",", " ")))


@pytest.mark.parametrize(
    ("title", "columns"),
    [
        ("Account,ACME,Date,2024-05-13,", "lat=4,lon=5"),
        ("Account,ACME,Date", "lat=4,lon=5"),
        ("# id, time, lat, lon", "person=2,time=3"),
        ("Taxi positions today in latitude and longitude\nWeek 20 2024 part 1", "person=2,time=3"),
    ],
)
def test_a_title_is_not_the_header_when_some_columns_are_positions(title, columns, save):
    content = text("trip_id,user_id,timestamp,lat,lon", "{unix},{person},{unix},{lat},{lon}")
    assert counts(save(f"{title}\n{content}"), columns=columns) == EXPECTED


def test_a_tilde_that_names_no_user_is_part_of_the_path():
    with pytest.raises(InputError, match="no file or folder"):
        counts("~no-such-user/traces.csv")
