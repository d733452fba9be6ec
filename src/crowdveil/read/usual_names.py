"""What the person, the time and the place are usually called."""

import re
from collections.abc import Mapping, Sequence

# What a unit is called, by the word in its column's name.
_NOUNS = {
    "person": "person|people|user|subscriber|customer|individual|participant|subject|rider|driver"
    "|agent|member|employee|passenger|patient|client",
    "account": "account",
    "device": "device",
    "vehicle": "vehicle|taxi|cab|car|bus|truck",
    "vessel": "vessel|ship",
    "bike": "bike",
}
_PEOPLE = "|".join(_NOUNS.values())
_CODES = {"person": "u(ser)?name|uid", "vessel": "mmsi", "device": "imsi|msisdn|maid|idfa|caid"}
_CARRIED = {
    "card": "(smart)?card|badge",
    "device": "tracker|phone|sim|imei|mac(address)?|tag|aaid|gaid|adid",
    "vehicle": "vin|(licen[cs]e|number)?plate|medallion|scooter",
}
_TRIPS = "trip|ride|journey|rental|booking|trajectory|traj|track"
_ID = "(id|uuid|key|no|nr|number|hash)"
TRIP_ID = rf"({_TRIPS}){_ID}|id({_TRIPS})|trip"
_MEASURES = (
    "(horizontal|vertical)?(speed|heading|bearing|course|altitude|alt|elevation|ele|accuracy)"
    "(kmh|mph|ms|m|deg)?|sog|cog|occupied|simulatedby"
)
_PLACES = "gps|loc|location|point|position|decimal|coords?|coordinates?|geo"
MOVEBANK = "(individual|tag)localidentifier"
POINT = "(the|wkb|point)?(geom|geometry|geog|geography)(wk[tb])?|e?wk[tb]|point|georeference"
# For each field, patterns from the surest to the least sure. The wrong person column voids the
# guarantee, so none is preferred over another. A bare `id` often numbers the rows, and one person
# makes many trips, so neither is ever taken.
USUAL_NAMES = {
    "person": (
        rf"({_PEOPLE})(id|key|no|number|hash)?|{'|'.join(_CODES.values())}"
        r"|individuallocalidentifier",
    ),
    "time": (
        r"(base|gps|event|checkin|utc|local|unix|epoch)?(timestamp|datetime|time)(utc|local|ms|s)?",
        "ts|epoch|unix|recordedat|trackedat|t",
        "date|day",
    ),
    "lat": (
        rf"({_PLACES})?(lat|latitude)(deg|dd)?",
        "geometryy",
        rf"({_PLACES}|utm)?(y|northing)",
    ),
    "lon": (
        rf"({_PLACES})?(lon|lng|long|longitude)(deg|dd)?",
        "geometryx",
        rf"({_PLACES}|utm)?(x|easting)",
    ),
}
# The two ends of a trip, as in `starttime`, `start station latitude`, `dropoff_lon`, `ended_at`.
TRIP_ENDS = [
    {
        "time": (rf"([tl]pep|trip)?({end})(time|datetime|timestamp|at)(utc|local)?",),
        "lat": (rf"({end})(station|centroid)?(lat|latitude)",),
        "lon": (rf"({end})(station|centroid)?(lon|lng|long|longitude)",),
    }
    for end in ("start|started|pickup|origin", "end|ended|stop|dropoff|destination")
]
_ANY_NAME = {
    field: re.compile("|".join([*patterns, *TRIP_ENDS[0].get(field, ("id",)), *also]))
    for (field, patterns), also in zip(USUAL_NAMES.items(), ([], [], [POINT], [POINT]), strict=True)
}


def fields_named(names: Sequence[str], chosen: Mapping[str, str]) -> set[str]:
    """Which of the four fields these words could name: the mark of a header."""
    words = {plain(name) for name in names} - {""}
    return {
        field
        for field in USUAL_NAMES
        if any(map(_ANY_NAME[field].fullmatch, words))
        or any(
            not is_position(part) and plain(part) in words
            for part in (chosen.get(field, ""), *chosen.get(field, "").split("+"))
        )
    }


def possible_ids(names: Sequence[str]) -> list[int]:
    """Columns that may identify something: all but times, places and what a sensor measures."""
    usual = (pattern for field in ("time", "lat", "lon") for pattern in USUAL_NAMES[field])
    ends = (pattern for end in TRIP_ENDS for (pattern,) in end.values())
    others = matching("|".join([*usual, *ends, POINT, _MEASURES]), names)
    return [index for index in range(len(names)) if index not in others]


def noun_of(protects: str) -> str:
    """What a unit is called, by the column that identifies it. Most names say nothing."""
    if protects == "@row":
        return "trip"
    name = plain(protects.rpartition("+")[2])
    for noun, words in [*_NOUNS.items(), *_CODES.items(), *_CARRIED.items(), ("trip", _TRIPS)]:
        if re.fullmatch(rf"(hashed|anon|id)?({words})({_ID}|name|code)?", name):
            return noun
    return "individual" if name == "individuallocalidentifier" else "unit"


def is_position(column: str) -> bool:
    return column.strip().isdecimal()


def matching(pattern: str, names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, plain(name))]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
