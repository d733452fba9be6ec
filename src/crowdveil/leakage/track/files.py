"""Writes a released trace: times, latitudes and longitudes, and nothing else."""

import csv
import os
from datetime import UTC
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file

_GPX = '<gpx version="1.1" creator="crowdveil" xmlns="http://www.topografix.com/GPX/1/1">'


def check_outputs(
    output: str | os.PathLike[str] | None, page: str | os.PathLike[str] | None, inputs: list[Path]
) -> None:
    if output is not None and Path(output).suffix.lower() not in (".csv", ".gpx", ".parquet"):
        raise InputError(f"{output} must end in .csv, .gpx or .parquet.")
    if page is not None and Path(page).suffix.lower() != ".html":
        raise InputError(f"The page {page} must end in .html.")
    for file in (Path(given) for given in (output, page) if given is not None):
        check_file(file)
        if file.exists() and any(map(file.samefile, inputs)):
            raise InputError(f"{file} is one of the inputs. Write to another file.")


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
