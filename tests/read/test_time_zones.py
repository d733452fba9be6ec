"""Every local time is read and written by the rules of the `tzdata` package."""

import pickle
import zoneinfo
from datetime import datetime, timedelta
from importlib.resources import files

import pyarrow as pa
import pytest
from builders import town
from saved import read, saver

import crowdveil
from crowdveil import InputError
from crowdveil.model.period import time_zone

NOON = 1_715_601_600  # on 2024-05-13, in UTC


def packaged(name):
    with files("tzdata").joinpath(f"zoneinfo/{name}").open("rb") as rules:
        return zoneinfo.ZoneInfo.from_file(rules)


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("America/Vancouver", ["2026-03-08", "2026-11-01", "2026-12-15", "1948-09-26"]),
        ("Europe/Dublin", ["2024-03-31", "2024-10-27", "2150-10-25"]),
        ("Australia/Lord_Howe", ["2024-04-07", "2024-10-06"]),
        ("Pacific/Apia", ["2011-12-30"]),
        ("Etc/GMT+5", ["2024-01-01"]),
    ],
)
def test_clocks_around_a_change_are_read_as_the_later_instant(name, days):
    zone, step = packaged(name), timedelta(minutes=15)
    clocks = [datetime.fromisoformat(day) + n * step for day in days for n in range(-4, 100)]
    later = [max(t.replace(tzinfo=zone, fold=f).timestamp() for f in (0, 1)) for t in clocks]
    for times in (clocks, list(map(str, clocks))):
        rows = {"user": range(len(times)), "time": times, "lat": [1] * len(times)}
        found = sorted(read(pa.table(rows | {"lon": rows["lat"]}), tz=name))
        assert [micros / 10**6 for _, micros, *_ in found] == later


def test_a_fix_is_counted_and_written_in_its_own_hour(tmp_path):
    area = town(tz="America/Vancouver", start="2026-12-15", end="2026-12-16")
    file = saver(tmp_path)("user,time,lat,lon\na,2026-12-15 12:30,45.005,5.005\n")
    crowdveil.aggregate(file, area, output=tmp_path / "counts.csv")
    noon = datetime(2026, 12, 15, 12, tzinfo=packaged("America/Vancouver"))
    assert noon.isoformat() in (tmp_path / "counts.csv").read_text()


def test_the_systems_rules_are_not_used_and_a_zone_can_be_sent_to_another_process(tmp_path):
    (tmp_path / "Asia").mkdir()
    (tmp_path / "Asia/Thimphu").write_bytes(files("tzdata").joinpath("zoneinfo/UTC").read_bytes())
    zoneinfo.reset_tzpath([tmp_path])
    try:
        zone = pickle.loads(pickle.dumps(time_zone("Asia/Thimphu")))
    finally:
        zoneinfo.reset_tzpath()
    assert datetime.fromtimestamp(NOON, zone).hour == 18


@pytest.mark.parametrize(
    ("names", "values", "options"),
    [
        ("user,time", "a,2024-05-13 21:00", {}),
        ("user,time", "a,2024-05-13 12:00", {"times_in": "UTC"}),
        ("user,time", "a,13/05/2024 14:00", {"times_in": "Europe/Paris"}),
        ("user,time", "a,2024-05-13 12:00Z", {"times_in": "Europe/Paris"}),
        ("user,time_utc", "a,2024-05-13 14:00", {"times_in": "Europe/Paris"}),
        ("user,time,utc_offset", "a,2024-05-13 14:00,+02:00", {}),
        ("user,time,utc_offset", "a,2024-05-13 06:30,-5.5", {}),
        ("user,time,tz_offset", "a,2024-05-13 07:00,-0500", {}),
        ("user,time,gmt_offset", "a,2024-05-13 14:00,7200", {}),
        ("user,time,utc_offset", "a,2024-05-13 21:00,", {}),
        ("user,time,utc_offset", "a,2024-05-13 12:00Z,+02:00", {}),
        ("user,time,utc_offset", "a,2024-05-13 12:00,+02:00", {"times_in": "UTC"}),
        ("user,time_utc,utc_offset", "a,2024-05-13 12:00,+02:00", {}),
        ("user,date,time,ampm,timezone", "a,2024-05-13,2:00,PM,Europe/Paris", {}),
        ("user,T (UTC-3)", "a,2024-05-13 09:00", {"columns": "time=2"}),
        ("user,Time GMT/BST", "a,2024-05-13 13:00", {"columns": "time=2"}),
        ("user,eventgmt", "a,2024-05-13 12:00", {"columns": "time=2"}),
        ("MMSI,BaseDateTime", "1,2024-05-13T12:00:00", {}),
        ("MMSI,local_time", "1,2024-05-13T21:00:00", {}),
        ("individual-local-identifier,timestamp", "a,2024-05-13 12:00:00.000", {}),
        ("user,time", "a,20240513T120000Z", {"time_format": "%Y%m%dT%H%M%SZ"}),
        ("user,time", "a,13.05.24 12h UTC", {"time_format": "%d.%m.%y %Hh UTC"}),
        ("user,time", "a,13.05.24 14h +0200", {"time_format": "%d.%m.%y %Hh %z"}),
        ("user,time", "a,13.05.24 Zeit 21", {"time_format": "%d.%m.%y Zeit %H"}),
    ],
)
def test_the_zone_of_a_time_in_tokyos_traces(names, values, options, tmp_path):
    file = saver(tmp_path)(f"{names},lat,lon\n{values},45,5\n")
    assert read(file, tz="Asia/Tokyo", **options)[0][1] == NOON * 10**6


def test_typed_times_each_in_a_zone_of_their_own():
    clocks = [datetime.fromisoformat(f"2024-05-13T{hour}") for hour in ("14", "08", "12", "12")]
    rows = {"user": [1, 2, 3, 4], "time": clocks, "lat": [1] * 4, "lon": [1] * 4}
    found = read(pa.table(rows | {"tz": ["Europe/Paris", "-04:00", None, "CST"]}))
    assert [micros for _, micros, *_ in sorted(found)] == [NOON * 10**6] * 3 + [None]


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y", "%m-%d-%y %H:%M", "%d/%m/%Y, %I:%M%p"],
)
def test_plain_and_loose_dates_agree_with_python(form):
    start = datetime.fromisoformat("1998-12-25")
    texts = [f"{start + timedelta(minutes=2047 * n):{form}}" for n in range(300)]
    rows = {"user": range(300), "time": texts, "lat": [1] * 300, "lon": [1] * 300}
    meant = [datetime.strptime(f"{each}+0000", f"{form}%z").timestamp() for each in texts]
    assert [micros / 10**6 for _, micros, *_ in sorted(read(pa.table(rows)))] == meant


def test_an_unknown_zone_names_its_option():
    for name in ("Paris", "../zones", ""):
        with pytest.raises(InputError, match=r"--times-in .* is not a time zone"):
            crowdveil.inspect("traces.csv", times_in=name)
