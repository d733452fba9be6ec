"""SQL that joins a time from several columns into one text, row by row."""

from dataclasses import dataclass, replace

from crowdveil.traces.values import Value

_MIDNIGHT = r"(?i)[ T,]+(0?0:00(:00(\.0+)?)?|12:00(:00)? AM) ?(Z|UTC|[-+]\d\d(:?\d\d)?)?$"
_BARE_CLOCK = r"(^|[ T])\d\d?(:\d\d){1,2}(\.\d+)?$"
_TIME_OF_DAY = r"(?i)^\d\d?(:|h| ?[AP]\.?M)|^\d{1,6}([.,]\d+)?$"
_ENDING = r"(?i)[AP]\.? ?M\.?|[-+]\d\d:?\d\d|Z"


@dataclass(frozen=True)
class TimeParts:
    date: Value | None
    clock: Value  # If it holds a whole time, that stands alone.
    ending: Value | None = None  # AM or PM, or an offset

    @property
    def joined(self) -> Value:
        time = self.clock
        if time.type.startswith("TIMESTAMP"):
            if self.ending is None:
                return time
            time = replace(time, iso_when="true")
        elif self.date is not None:
            time = _as_text(time, _dated(self.date.text, time.text))
        if self.ending is None:
            return time
        text, ending = time.text, self.ending.text
        fits = (
            f"regexp_matches({text}, '{_BARE_CLOCK}') AND regexp_full_match({ending}, '{_ENDING}')"
        )
        return _as_text(time, f"if({fits}, {text} || ' ' || {ending}, {text})")

    def as_written(self, time_format: str) -> str:
        """With spaces between the parts, and the zeros that 0930 loses as a number."""
        digits = 6 if "%H%M%S" in time_format else 4 if "%H%M" in time_format else 0
        clock = self.clock.text
        short = rf"regexp_full_match({clock}, '\d+') AND length({clock}) < {digits}"
        day = _day(self.date.text) if self.date else "NULL"
        padded = f"if({short}, lpad({clock}, {digits}, '0'), {clock})"
        return f"concat_ws(' ', {day}, {padded}, {self.ending.text if self.ending else 'NULL'})"


def _dated(date: str, clock: str) -> str:
    """A date that has a time of its own stands alone, if the clock shows the same hour."""
    day, hour = _day(date), rf"regexp_extract({clock}, '^(\d\d?)(\.0+)?$', 1)"  # pandas writes 10.0
    own_hour, given_hour = (
        f"TRY_CAST(regexp_extract({text}, '{pattern}', 1) AS INTEGER) % 12"
        for text, pattern in ((day, r"[ T](\d\d?):"), (clock, r"^(\d\d?)(:|(\.0+)?$)"))
    )
    return f"""CASE
        WHEN {date} IS NULL THEN {clock}
        WHEN {own_hour} = {given_hour} THEN {date}
        WHEN {hour} != '' THEN {day} || ' ' || {hour} || ':00'
        WHEN regexp_matches({clock}, '{_TIME_OF_DAY}')
            THEN {day} || ' ' || {clock}
        ELSE {clock} END"""


def _day(date: str) -> str:
    """Many programs cannot write a date without a time, and so write midnight."""
    return f"regexp_replace({date}, '{_MIDNIGHT}', '')"


def _as_text(time: Value, sql: str) -> Value:
    return replace(time, sql=sql, type="VARCHAR", trimmed=True)
