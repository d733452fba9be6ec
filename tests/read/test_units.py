"""Who or what a unit is, and what the result says of it."""

import hashlib
import json
from dataclasses import replace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from builders import fix, table
from saved import ROWS, read, saver, text

from crowdveil import InputError
from crowdveil.model.period import time_zone
from crowdveil.read.fixes import open_fixes
from crowdveil.read.options import ReadOptions
from crowdveil.read.usual_names import noun_of

ENDS = "start_time,start_lat,start_lon,end_time,end_lat,end_lon"
THERE, BACK, ELSEWHERE = "100,45,5,200,46,6", "300,46,6,400,45,5", "100,45,5,200,47,7"


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path)


def units(traces, **options):
    """Each unit's latitudes, by its id."""
    found = {}
    for person, _, lat, _ in read(traces, **options):
        found.setdefault(person, []).append(lat)
    return {person: sorted(lats) for person, lats in found.items()}


def protects(traces, columns=None, **options):
    parsed = replace(ReadOptions.parse(columns), **options)
    with open_fixes(traces, parsed, time_zone("UTC")) as fixes:
        return fixes.protects


@pytest.mark.parametrize("form", ["csv", "parquet", "json", "frame"])
def test_a_row_is_a_trip_with_both_its_ends_and_a_copy_is_another(form, save):
    def saved(*rows):
        file = save("\n".join([ENDS, *rows]))
        frame = pd.read_csv(file)
        frame.to_parquet(parquet := file.with_suffix(".parquet"))
        listed = save(frame.to_json(orient="records"), "trips.json")
        return {"csv": file, "parquet": parquet, "json": listed, "frame": frame}[form]

    found = units(saved(BACK, THERE, ELSEWHERE, THERE), trips=True)
    assert sorted(found.values()) == [[45, 46]] * 3 + [[45, 47]]
    assert units(saved(THERE, ELSEWHERE, THERE), trips=True).items() < found.items()
    starts = units(saved(BACK, THERE, THERE), trips=True, counts_rows=True)
    assert sorted(starts.values()) == [[45], [45], [46]]


def test_a_trips_id_is_recognised_or_given(save):
    file = save("user,ride_id,leg,time,lat,lon\na,r,1,9,1,5\na,r,2,9,2,5\nb,s,1,9,3,5\nb,s,,9,4,5")
    assert units(file, trips=True) == {"r": [1, 2], "s": [3, 4]}
    assert units(file, trips=True, columns="trip=leg") == {"1": [1, 3], "2": [2], None: [4]}
    own = units(file, trips=True, columns="person=user,trip=leg")
    assert (own.pop(None), sorted(own.values())) == ([4], [[1], [2], [3]])
    assert units(pd.read_csv(file), trips=True, columns="person=user,trip=leg") == own | {None: [4]}
    with pytest.raises(InputError, match="no use for --columns person="):
        units(file, trips=True, columns="person=user")
    bare = save("9,1,5\n9,2,5\n", "bare.csv")
    assert len(units(bare, trips=True, columns="time=1,lat=2,lon=3")) == 2


def test_an_old_release_needs_the_person_named_if_there_is_any_doubt(save):
    sure = save(text("user,time,lat,lon,speed", "{person},{unix},{lat},{lon},3"))
    assert protects(sure, sure_of_person=True) == "user"
    doubtful = save(text("user,time,lat,lon,holder", "{person},{unix},{lat},{lon},3"))
    with pytest.raises(InputError, match=r"any of 'user', 'holder'.*--columns person="):
        protects(doubtful, sure_of_person=True)
    assert protects(doubtful, "person=holder", sure_of_person=True) == "holder"


def test_no_one_input_decides_what_is_said_to_be_protected(save):
    one, other = save(text("User ID,time,lat,lon"), "a.csv"), save("", "b.parquet")
    pq.write_table(table(ROWS).rename_columns({"person": "user_id"}), other)
    assert (protects(one), protects(other)) == ("User ID", "user_id")
    with pytest.raises(InputError, match="'User ID' and 'user_id'"):
        protects([one, other])
    for given, stated in {"USERID": "USERID", "1": "column 1", "@file": "@file"}.items():
        assert protects([one, other], {"person": given}) == stated
    assert protects(one, trips=True) == "@row"
    trip = save(json.dumps({"trip_id": 1, "fixes": [{"time": 9, "lat": 1, "lon": 5}]}), "a.json")
    assert protects(trip, trips=True) == "trip_id"


def test_a_unit_is_called_what_its_column_says():
    nouns = {
        "person": ["user_id", "Subscriber", "uid", "id_user"],
        "vehicle": ["taxi_id", "Licence Plate", "VehicleNo"],
        "vessel": ["MMSI"],
        "bike": ["bikeid"],
        "device": ["maid", "mac_address", "Device UUID"],
        "card": ["Card No"],
        "trip": ["ride_id", "@row", "user+trip_no"],
        "unit": ["id", "@file", "column 1", "carrier"],
    }
    assert {noun: {*map(noun_of, names)} for noun, names in nouns.items()} == {
        noun: {noun} for noun in nouns
    }


UUID = "3f2b8c1e-7a44-4d19-9b0c-5e6f7a8b9c0d"
DIGEST = hashlib.sha256(b"ann").hexdigest()
ONE_ID = [
    [UUID, UUID.upper(), f"{{{UUID.upper()}}}", UUID.replace("-", ""), f"urn:uuid:{UUID}"],
    [f"000{UUID[3:]}", f"000{UUID[3:]}".upper().replace("-", "")],
    ["a4:5e:60:c2:0f:1b", "A4-5E-60-C2-0F-1B", "a45e.60c2.0f1b", "A45E60C20F1B"],
    [DIGEST, DIGEST.upper()],
    *([id] for id in ("ann", "Ann", "0", "000", "AbCdEfGhIjKl", "abcdefghijkl", "é\0a", "é\0b")),
]
ZERO = "00000000-0000-0000-0000-000000000000"
NO_ID = [ZERO, "0" * 32, ZERO.replace("0", "F"), "00:00:00:00:00:00", "02:00:00:00:00:00", "0" * 15]
NO_ID += [hashlib.sha1(ZERO.encode()).hexdigest(), hashlib.md5(b"").hexdigest().upper(), "", None]


@pytest.mark.parametrize("form", ["table", "json"])
def test_one_device_is_one_unit_and_those_that_opted_out_are_none(form, save):
    groups = enumerate([NO_ID, *ONE_ID])
    rows = [fix(id, 0, 0) | {"lat": number} for number, ids in groups for id in ids]
    found = units(table(rows) if form == "table" else save(json.dumps(rows, default=str), "a.json"))
    assert found.pop(None) == [0] * len(NO_ID)
    assert sorted(found.values()) == [[n] * len(ids) for n, ids in enumerate(ONE_ID, 1)]


def test_an_id_is_hashed_alike_whoever_else_is_there():
    def hashes(*ids):
        rows = table([fix(id, 0, number) for number, id in enumerate(ids)])
        with open_fixes(rows, ReadOptions({}), time_zone("UTC")) as fixes:
            key = "person" if fixes.hashed else "hash(person::VARCHAR)"
            return fixes.run("", f"SELECT {key} FROM ({fixes.sql()}) ORDER BY lat, lon")

    alike = [f"site{site:04}-dev{device:04}" for site in range(30) for device in range(30)]
    assert len(set(hashes(*alike))) < len(units(table([fix(id, 0, 0) for id in alike]))) == 900
    for others in (["ann "], [None], alike):
        assert hashes("ann", UUID.upper()) == hashes("ann", UUID.upper(), *others)[:2]
