"""What the person, the time and the place are usually called."""

import re
from collections.abc import Mapping, Sequence

_PEOPLE = (
    "person|people|user|subscriber|customer|individual|participant|subject|rider|driver|agent"
    "|member|account|employee|passenger|patient|client"
    "|device|vehicle|vessel|ship|taxi|cab|car|bus|bike|truck"
)
_CARRIED = "(smart)?card|badge|tracker|phone|sim|imei|mac|vin|(licen[cs]e|number)?plate|medallion"
_PLACES = "gps|loc|location|point|position|decimal|coords?|coordinates?|geo"
# For each field, patterns from the surest to the least sure. The wrong person column voids the
# guarantee, so none is preferred over another, except that a bare `id` often numbers the rows.
# Trip ids never count: one person makes many trips.
USUAL_NAMES = {
    "person": (
        rf"({_PEOPLE})(id|key|no|number|hash)?|u(ser)?name|uid|mmsi|imsi|msisdn|maid|idfa|caid"
        r"|individuallocalidentifier",
        "id",
    ),
    "time": (
        r"(base|gps|event|checkin|utc|local|unix|epoch)?(timestamp|datetime|time)(utc|local|ms|s)?",
        "ts|epoch|unix|recordedat|trackedat|t",
        "date|day",
    ),
    "lat": (rf"({_PLACES})?(lat|latitude)(deg|dd)?", "geometryy", rf"({_PLACES}|utm)?(y|northing)"),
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
    field: re.compile("|".join([*patterns, *TRIP_ENDS[0].get(field, ())]))
    for field, patterns in USUAL_NAMES.items()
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


def other_ids(names: Sequence[str]) -> list[int]:
    """Columns that identify something, which may or may not be a person."""
    marked = r".([\W_](id|ID)|Id|ID)$|^(id|Id|ID)[\W_]+(?!(?i:type|kind|source|trip))\w"
    ids = [index for index, name in enumerate(names) if re.search(marked, name)]
    return ids + matching(rf"({_CARRIED})(id|key|no|nr|number|hash)?|id({_PEOPLE})", names)


def is_position(column: str) -> bool:
    return column.strip().isdecimal()


def matching(pattern: str, names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if re.fullmatch(pattern, plain(name))]


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
