"""One town's traces, and ways to save them."""

from dataclasses import replace

from builders import table, town, townsfolk

import crowdveil
from crowdveil.model.period import time_zone
from crowdveil.read.fixes import open_fixes
from crowdveil.read.options import ReadOptions

ROWS = [{**row, "time": row["time"].replace(second=0, microsecond=0)} for row in townsfolk(6)]
EXPECTED = crowdveil.aggregate(table(ROWS), town()).to_numpy().tolist()


def text(
    header="person,time,lat,lon", line="{person},{time:%Y-%m-%dT%H:%M:%SZ},{lat},{lon}", rows=ROWS
):
    lines = [line.format(**row, unix=int(row["time"].timestamp())) for row in rows]
    return "\n".join([header, *lines] if header else lines) + "\n"


def timed(spell):
    return text(
        line='{person},"{text}",{lat},{lon}', rows=[{**r, "text": spell(r["time"])} for r in ROWS]
    )


def counts(traces, area=None, **options):
    return crowdveil.aggregate(traces, area or town(), **options).to_numpy().tolist()


def read(traces, tz="UTC", columns=None, **options):
    """The person, microseconds, latitude and longitude of every row."""
    parsed = replace(ReadOptions.parse(columns), **options)
    with open_fixes(traces, parsed, time_zone(tz)) as fixes:
        return fixes.run("Reading", f"SELECT person, micros, lat, lon FROM ({fixes.sql()})")


def saver(folder):
    def save(content, name="traces.csv"):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save
