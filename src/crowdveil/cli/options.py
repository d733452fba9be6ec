"""The options that several commands share."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer


def option(panel: str, text: str, metavar: str, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel=panel)


Traces = Annotated[
    list[str], typer.Argument(metavar="TRACES...", help="Files, folders, archives or globs.")
]
OutputFile = Annotated[str, option("Output", "A .csv or .parquet file.", "FILE", "--output", "-o")]
OutputFolder = Annotated[str, option("Output", "A new folder.", "DIR", "--output", "-o")]

Bbox = Annotated[str | None, option("Area", "In degrees; write --bbox=W,S,E,N.", "W,S,E,N")]
Grid = Annotated[
    str | None, option("Area", "1km, 500m, 0.01deg, h3:8, or a file of zones.", "CELLS")
]
Start = Annotated[str | None, option("Area", "An ISO date or time.", "TIME")]
End = Annotated[str | None, option("Area", "An ISO date or time, not included.", "TIME")]
Every = Annotated[str | None, option("Area", "15m, 1h, 24h, or 1d for a local day.", "STEP")]
Zone = Annotated[
    str | None, option("Area", "IANA zone of days and of times without an offset (UTC).", "ZONE")
]
ZoneId = Annotated[str | None, option("Area", "The field that identifies a zone.", "FIELD")]
ZoneCrs = Annotated[
    str | None, option("Area", "Of zones whose file does not say, such as EPSG:32618.", "CODE")
]
Count = Annotated[str, option("Area", "people present, or events: one for each row.", "KIND")]

Columns = Annotated[
    str | None,
    option(
        "Reading",
        "person=,time=,lat=,lon= by name or position from 1; person=@file or @folder; "
        "time=date+hour joins two.",
        "MAP",
    ),
]
TimeFormat = Annotated[
    str | None, option("Reading", "Such as '%d/%m/%Y %H:%M', if not ISO or Unix.", "FORMAT")
]
Encoding = Annotated[str, option("Reading", "Of text files.", "NAME")]
Engine = Annotated[str, option("Reading", "Where traces are counted: duckdb or spark.", "NAME")]
Crs = Annotated[
    str | None,
    option("Reading", "Of coordinates that are not degrees, such as EPSG:32618.", "CODE"),
]

Epsilon = Annotated[float | None, option("Privacy", "The budget; smaller is more private.", "E")]
Delta = Annotated[float, option("Privacy", "0 gives pure DP, with Laplace noise.", "D")]
Unit = Annotated[str, option("Privacy", "What is protected: person or person-day.", "KIND")]
MaxSteps = Annotated[
    int | None,
    option("Privacy", "Steps or events counted per unit; chosen privately if left out.", "K"),
]
Sampler = Annotated[str, option("Privacy", "Who draws the noise: builtin or opendp.", "NAME")]
Mechanism = Annotated[
    str, option("Privacy", "dp, or pamdrm-agg for the least leakage at a given error.", "NAME")
]

Ledger = Annotated[str | None, option("Ledger", "Charge the budget kept in this file.", "FILE")]
Name = Annotated[
    str | None, option("Ledger", "Identifies the request, in place of its output path.", "TEXT")
]
Fresh = Annotated[
    bool, option("Ledger", "Charge again, although the request was finished.", "", "--fresh")
]

_LEAKAGE = "Least leakage"
Prior = Annotated[
    list[str] | None, option(_LEAKAGE, "An earlier release, or traces (repeatable).", "PATH")
]
PriorIsPublic = Annotated[
    bool, option(_LEAKAGE, "The prior's traces need no protection.", "", "--prior-is-public")
]
PriorStart = Annotated[str | None, option(_LEAKAGE, "Use the prior from here.", "TIME")]
PriorEnd = Annotated[str | None, option(_LEAKAGE, "Use the prior up to here.", "TIME")]
Rmse = Annotated[float | None, option(_LEAKAGE, "The error to aim for in each cell.", "X")]
Distortion = Annotated[
    float | None, option(_LEAKAGE, "The same as a Euclidean distance per step.", "D")
]


@dataclass
class Area:
    bbox: Bbox = None
    grid: Grid = None
    start: Start = None
    end: End = None
    every: Every = "1h"
    tz: Zone = None
    zone_id: ZoneId = None
    zone_crs: ZoneCrs = None


@dataclass
class Reading:
    columns: Columns = None
    time_format: TimeFormat = None
    encoding: Encoding = "utf-8"
    crs: Crs = None


@dataclass
class Spending:
    """For a command that publishes."""

    sampler: Sampler = "builtin"
    ledger: Ledger = None
    name: Name = None
    fresh: Fresh = False
