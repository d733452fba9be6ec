"""Whatever in a folder may be traces is read or refused by name. One person decides neither."""

import gzip
import json
import shutil
from itertools import groupby

import pyarrow.parquet as pq
import pytest
from builders import fix, table, town
from saved import EXPECTED, ROWS, counts, saver, text

from crowdveil import InputError

FIRST, REST = ROWS[:40], ROWS[40:]
PEOPLE = {person: list(rows) for person, rows in groupby(ROWS, lambda row: row["person"])}
SWAPPED = "person,time,lon,lat"


@pytest.fixture
def save(tmp_path):
    return saver(tmp_path / "in")


def test_underscores_hide_no_traces_and_litter_is_ignored(save, tmp_path, caplog):
    names = ["a.csv", "_part2/b.csv", "_c.csv", ".d/e.csv", "driving_licence.csv"]
    for number, name in enumerate(names):
        save(text(rows=ROWS[number :: len(names)]), name)
    litter = (
        "_SUCCESS _committed_1 .a.csv.crc .DS_Store ._a.csv a.csv~ .a.csv.swp ~$a.xlsx README.txt "
        "notes.md Thumbs.db _temporary/0/a.csv .ipynb_checkpoints/a.csv .git/config __MACOSX/a.csv"
    )
    for name in litter.split():
        save(b"\0\xff", name)
    for traces in (tmp_path / "in", shutil.make_archive(tmp_path / "all", "zip", tmp_path / "in")):
        assert counts(traces) == EXPECTED
    assert not caplog.messages


UNUSUAL = [{"wer": r["person"], "wann": str(r["time"]), "ort": [r["lat"], r["lon"]]} for r in REST]
LEFT_OUT = {
    "b.kml": ("<kml/>", "may be traces"),
    "b.csv.1": (text(rows=REST), "may be traces"),
    "b.tar": ("", "is an archive"),
    "keys.json": (json.dumps(UNUSUAL), "has no person column"),
    "lists.json": (json.dumps([[*row.values()] for row in UNUSUAL]), "does not name its values"),
    "swapped.csv": (text(SWAPPED, rows=REST), "swapped"),
    "one swapped.csv": (text(SWAPPED, rows=REST[:1]), "swapped"),
    "half swapped.csv": (text(rows=REST) + text("", "{person},{unix},{lon},{lat}"), "swapped"),
    "times.csv": (text(line="{person},{time:%Hh%M %j},{lat},{lon}", rows=REST[:5]), "time: 5"),
    "serial.csv": (text(line="{person},45425.5,{lat},{lon}", rows=REST[:5]), "day number"),
    "metres.csv": (text(line="{person},{unix},4984000,657000", rows=REST[:1]), "range or NaN: 1"),
    "ids.csv": (text(line=",{unix},{lat},{lon}", rows=REST), "no person id"),
    "commas.csv": (text(line="{person},{unix},45,005,5,005", rows=REST), "too many values"),
}


@pytest.mark.parametrize("name", LEFT_OUT)
def test_a_part_that_would_be_left_out_is_refused_by_name(name, save, tmp_path):
    content, cause = LEFT_OUT[name]
    save(text(rows=FIRST), "a.csv")
    save(content, name)
    with pytest.raises(InputError, match=f"in/{name}.*{cause}"):
        counts(tmp_path / "in")


def test_a_swapped_file_whose_latitudes_are_out_of_range(save, tmp_path):
    west = [row | {"lon": row["lon"] - 127} for row in ROWS]
    pq.write_table(table(west), save("", "a.parquet"))
    pq.write_table(table(west[:2]).rename_columns(SWAPPED.split(",")), save("", "b.parquet"))
    with pytest.raises(InputError, match=r"b\.parquet, 2 rows .* swapped"):
        counts(tmp_path / "in", town(bbox="-122,45,-121.97,45.02"))


def test_what_only_looks_like_a_misread_file_is_read(save, tmp_path):
    save(text() + "x,1715558400,5.005,45.005\n", "a.csv")
    save("person,time,lat,lon\nx,1715558400,0,0\ny,1715558400,0,0\n", "no fix.csv")
    save(text(line="{person},{unix},50,9"), "elsewhere.csv")
    assert counts(tmp_path / "in") == EXPECTED
    cairo = [fix(id, 0, 0) | {"lat": 30.05, "lon": 31.25} for id in "ab"]
    both = table(cairo + [row | {"lat": 31.25, "lon": 30.05} for row in cairo])
    assert sum(counts(both, town(bbox="31.2,30,31.3,30.1"))[0]) == 2


BAD = {
    "swapped.csv": text(SWAPPED, rows=FIRST[:3]),
    "bytes.csv": b"\xe9\0",
    "cut.csv.gz": gzip.compress(text(line="x,{unix},50,9", rows=ROWS * 60).encode())[:-20],
    "cut.parquet": b"PAR1",
}


@pytest.mark.parametrize("name", BAD)
def test_one_persons_bad_file_is_only_dropped(name, save, tmp_path, caplog):
    for person, rows in PEOPLE.items():
        save(text(rows=rows), f"{person}.csv")
    save(BAD[name], name)
    assert counts(tmp_path / "in", columns="person=@file") == EXPECTED
    assert "left out" in caplog.text
    if name == "swapped.csv":
        assert counts(tmp_path / "in") == EXPECTED
    else:  # Many such files are a fault of the export.
        save(BAD[name], f"another {name}")
        with pytest.raises(InputError, match=name):
            counts(tmp_path / "in", columns="person=@file")
