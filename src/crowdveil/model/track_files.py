"""Writes a released trace: times, latitudes and longitudes, and nothing else."""

import csv
from datetime import UTC
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.model.errors import InputError

_GPX = '<gpx version="1.1" creator="crowdveil" xmlns="http://www.topografix.com/GPX/1/1">'


def check_track_name(file: Path) -> None:
    if file.suffix.lower() not in (".csv", ".gpx", ".parquet"):
        raise InputError(f"{file} must end in .csv, .gpx or .parquet.")


def write_track(track: pa.Table, file: Path) -> None:
    if file.suffix.lower() == ".parquet":
        pq.write_table(track, file)
        return
    fixes = zip(*(column.to_pylist() for column in track.columns), strict=True)
    with file.open("w", encoding="utf-8", newline="") as text:
        if file.suffix.lower() == ".csv":
            rows = ((time.isoformat(), lat, lon) for time, lat, lon in fixes)
            csv.writer(text, lineterminator="\n").writerows([track.column_names, *rows])
            return
        text.write(f'<?xml version="1.0" encoding="UTF-8"?>\n{_GPX}\n<trk><trkseg>\n')
        for time, lat, lon in fixes:
            moment = time.astimezone(UTC).isoformat().replace("+00:00", "Z")
            text.write(f'<trkpt lat="{lat:.7f}" lon="{lon:.7f}"><time>{moment}</time></trkpt>\n')
        text.write("</trkseg></trk>\n</gpx>\n")
