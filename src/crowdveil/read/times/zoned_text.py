"""SQL for a time that is written with its zone, as logs, feeds, Java and warehouses write it."""

from crowdveil.read.times.zones import CLEAR_LETTERS
from crowdveil.read.values import quoted

# Where both are given, the offset is the exact one.
_PARTS = (
    r"^(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? +)?"
    r"(.*?\d:\d\d(?::\d\d)*(?:\.\d+)?(?: [AP]M)?) ?"
    r"(?:((?:UTC|GMT)?[-+]\d[\d:]*|Z)(?: ?[(\[].*[)\]]| [A-Za-z][\w/+-]*)?"
    r"|\[?([A-Za-z][\w/+-]*)\]?)?"
    r"( \d{4})?$"
)
_DATES = (
    "%Y-%m-%d ",
    "%Y-%m-%dT",
    "%Y/%m/%d ",
    "%d %b %Y ",
    "%b %d %Y ",
    "%b %d, %Y ",
    "%d/%b/%Y:",
)
_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%n", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_FORMATS = ["%b %d %H:%M:%S %Y", *(date + clock for date in _DATES for clock in _CLOCKS)]
_UNCLEAR = (
    " in a time stands for several zones, or for none that is known. Give the zone that is meant, "
    "as in --times-in America/Chicago."
)


def zoned_text_sql(text: str, local: int, zone_is_given: bool) -> str:
    """In microseconds, plus `local` where it has no zone, or unclear letters and one is given."""
    parts = f"regexp_extract({text}, {quoted(_PARTS)}, ['clock', 'offset', 'name', 'year'])"
    written = "(part.clock || part.year)"
    # %Y would also take the 24 of 01/03/24.
    clock = rf"if(regexp_matches({written}, '\d{{4}}'), try_strptime({written}, {_FORMATS}), NULL)"
    read = f"""list_transform([{parts}], lambda part: {{
        clock: epoch_us({clock}), zone: part.offset || part.name}})"""
    unclear = f"own.clock + {local}" if zone_is_given else f"error(own.zone || {quoted(_UNCLEAR)})"
    return f"""list_transform({read}, lambda own: CASE
        WHEN own.clock IS NULL OR own.zone = '' THEN own.clock + {local}
        WHEN regexp_full_match(own.zone, '[A-Z]{{3,5}}')
            AND NOT list_contains({CLEAR_LETTERS}, own.zone) THEN {unclear}
        ELSE in_zone(own.clock, own.zone) END)[1]"""
