"""SQL that joins a time from several columns into one text, row by row."""

from dataclasses import dataclass, replace

from crowdveil.read.values import Value

_MIDNIGHT = r"(?i)[ T,]+(0?0:00(:00(\.0+)?)?|12:00(:00)? AM) ?(Z|UTC|[-+]\d\d(:?\d\d)?)?$"
_BARE_CLOCK = r"(^|[ T])\d\d?(:\d\d){1,2}(\.\d+)?$"
_TIME_OF_DAY = r"(?i)^\d\d?(:|h| ?[AP]\.?M)|^\d{1,6}([.,]\d+)?$"
_AM, _PM = (rf"(?i)(^|[\d ]){letter}(\.? ?M\.?)?$" for letter in "AP")
_WHOLE_AND_BARE = r"\d[ T,]+\d\d?(:\d\d){1,2}(\.\d+)?( ?[AP]M)?$"

_CONTRADICTED = (
    "a column of AM and PM disagrees with the times. Read it with --columns time=TIME+AMPM or "
    "time=DATE+TIME+AMPM, and %p in any --time-format, or leave it out with --columns time=TIME or "
    "time=DATE+TIME."
)
_LOCAL_OR_UTC = (
    "the date is named as UTC, and the times have dates of their own, which may be local. Give "
    "their zone as --times-in, such as --times-in UTC."
)
_ROUNDED = (
    "the times are 32-bit floats, which round them by up to a minute, so some would fall in the "
    "wrong step. Export them again as integers, or convert them to 64 bits to accept that."
)


@dataclass(frozen=True)
class TimeParts:
    date: Value | None
    clock: Value  # If it holds a whole time, that stands alone.
    ending: Value | None = None  # AM or PM, or an offset
    ending_is_check: bool = False  # It is not read, but see `refusals`.
    date_gave_zone: bool = False  # Only the date's name says UTC, and the user has not.

    @property
    def joined(self) -> Value:
        """An ending that means nothing is joined too, so that the time is unreadable."""
        time = self.dated
        if self.ending is None or self.ending_is_check:
            return time
        if time.type.startswith("TIMESTAMP"):
            time = replace(time, iso_when="true")
        text, ending = time.text, rf"regexp_replace({self.ending.text}, '(?i)^[AP]$', '\0M')"
        ended = rf"regexp_replace({text}, '(\d)T(\d)', '\1 \2') || ' ' || {ending}"
        wanted = f"regexp_matches({text}, '{_BARE_CLOCK}') AND {ending} != ''"
        return _as_text(time, f"if({wanted}, {ended}, {text})")

    @property
    def refusals(self) -> dict[str, str]:
        """Tests for a row that could be read in two ways, each with its message."""
        clock, found = self.clock, {}
        typed = clock.type.startswith("TIMESTAMP")
        if self.ending and self.ending_is_check and not (typed and clock.utc):
            hour = _number(self.dated.text, r"[ T](\d\d?)([:.h]\d\d){1,2}(\.\d+)?$")
            exempt = clock.iso_when if clock.utc and clock.iso_when else "false"
            found[f"{hour} != {_by_half(hour, self.ending.text)} AND NOT {exempt}"] = _CONTRADICTED
        if self.date_gave_zone:
            found[f"regexp_matches({clock.text}, '{_WHOLE_AND_BARE}')"] = _LOCAL_OR_UTC
        if clock.type == "FLOAT":
            found[f"isfinite({clock.sql}) AND abs({clock.sql}) >= {2**24}"] = _ROUNDED
        return found

    @property
    def dated(self) -> Value:
        if self.date is None or self.clock.type.startswith("TIMESTAMP"):
            return self.clock
        return _as_text(self.clock, _dated(self.date.text, self.clock.text))

    def as_written(self, time_format: str) -> str:
        """With spaces between the parts, and the zeros that 0930 loses as a number."""
        digits = 6 if "%H%M%S" in time_format else 4 if "%H%M" in time_format else 0
        clock = self.clock.text
        short = rf"regexp_full_match({clock}, '\d+') AND length({clock}) < {digits}"
        day = _day(self.date.text) if self.date else "NULL"
        padded = f"if({short}, lpad({clock}, {digits}, '0'), {clock})"
        ending = self.ending.text if self.ending and not self.ending_is_check else "NULL"
        return f"concat_ws(' ', {day}, {padded}, {ending})"


def _dated(date: str, clock: str) -> str:
    """A date that has a time of its own stands alone, if the clock shows the same hour."""
    day, hour = _day(date), rf"regexp_extract({clock}, '^(\d\d?)(\.0+)?$', 1)"  # pandas writes 10.0
    own = _by_half(_number(day, r"[ T](\d\d?):"), day)
    given = _by_half(_number(clock, r"^(\d\d?)(:|(\.0+)?$)"), clock)
    return f"""CASE
        WHEN {date} IS NULL THEN {clock}
        WHEN {given} IN ({own}, ({own} + 11) % 12 + 1) THEN {date}
        WHEN {hour} != '' THEN {day} || ' ' || {hour} || ':00'
        WHEN regexp_matches({clock}, '{_TIME_OF_DAY}')
            THEN {day} || ' ' || {clock}
        ELSE {clock} END"""


def _number(text: str, pattern: str) -> str:
    return f"TRY_CAST(regexp_extract({text}, '{pattern}', 1) AS INTEGER)"


def _by_half(hour: str, text: str) -> str:
    """From 0 to 23, if the text ends in AM or PM."""
    return f"""({hour} + CASE
        WHEN {hour} < 12 AND regexp_matches({text}, '{_PM}') THEN 12
        WHEN {hour} = 12 AND regexp_matches({text}, '{_AM}') THEN -12
        ELSE 0 END)"""


def _day(date: str) -> str:
    """Many programs cannot write a date without a time, and so write midnight."""
    return f"regexp_replace({date}, '{_MIDNIGHT}', '')"


def _as_text(time: Value, sql: str) -> Value:
    return replace(time, sql=sql, type="VARCHAR", trimmed=True)
