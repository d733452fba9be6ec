"""SQL that says where a fix lies in a box."""

from crowdveil.model.box import FULL_TURN, UNITS_PER_DEGREE, Box


def offsets_sql(box: Box, end: str = "") -> str:
    """The columns `north` and `east`: whole units of 1e-7° from the box's south-west corner."""
    north = f"TRY_CAST({end}lat * {UNITS_PER_DEGREE} AS INTEGER)::BIGINT - ({box.south})"
    east = f"TRY_CAST({end}lon * {UNITS_PER_DEGREE} AS INTEGER)::BIGINT - ({box.west})"
    if box.west > box.east or box.west == -FULL_TURN // 2:  # 180° east is 180° west.
        east = f"({east} + {FULL_TURN}) % {FULL_TURN}"
    return f"{north} AS north, {east} AS east"


def inside_sql(box: Box) -> str:
    return f"north >= 0 AND north < {box.height} AND east >= 0 AND east < {box.width}"


def swapped_sql(box: Box) -> str:
    """Whether a fix would be in the box with its latitude and longitude exchanged."""
    west, south, east, north = box.degrees
    return f"lon BETWEEN {south} AND {north} AND lat BETWEEN {west} AND {east}"
