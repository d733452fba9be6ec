"""SQL that joins a time from several columns into one text, row by row."""

from dataclasses import dataclass, replace

from crowdveil.read.values import Value

_MIDNIGHT = r"(?i)[ T,]+(0?0:00(:00(\.0+)?)?|12:00(:00)? AM) ?(Z|UTC|[-+]\d\d(:?\d\d)?)?$"
_BARE_CLOCK = r"(^|[ T])\d\d?(:\d\d){1,2}(\.\d+)?$"
_TIME_OF_DAY = r"(?i)^\d\d?(:|h| ?[AP]\.?M)|^\d{1,6}([.,]\d+)?$"
_AM, _PM = (rf"(?i)(^|[\d ]){letter}(\.? ?M\.?)?$" for letter in "AP")


@dataclass(frozen=True)
class TimeParts:
    date: Value | None
    clock: Value  # If it holds a whole time, that stands alone.
    ending: Value | None = None  # AM or PM, or an offset
    ending_is_check: bool = False  # It is not read, but see `contradicted`.
    guessed: bool = False  # Then an AM or PM beside a time in UTC may be a local one.

    @property
    def joined(self) -> Value:
        """An ending that means nothing is joined too, so that the time is unreadable."""
        time = self._dated
        if self.ending is None or self.ending_is_check:
            return time
        if time.type.startswith("TIMESTAMP"):
            time = replace(time, iso_when="true")
        text, ending = time.text, rf"regexp_replace({self.ending.text}, '(?i)^[AP]$', '\0M')"
        ended = rf"regexp_replace({text}, '(\d)T(\d)', '\1 \2') || ' ' || {ending}"
        wanted = f"regexp_matches({text}, '{_BARE_CLOCK}') AND {ending} != ''"
        if self._may_be_local and time.iso_when:  # A typed time needs no AM or PM.
            wanted += f" AND NOT {time.iso_when}"
        return _as_text(time, f"if({wanted}, {ended}, {text})")

    @property
    def contradicted(self) -> str | None:
        """Whether an AM or PM that is not read would make another time of this row's.

        Or whether one that is read shows that it is local, as in 16:50 UTC, AM.
        """
        if self.ending is None or not (self.ending_is_check or self._may_be_local):
            return None
        if self.clock.utc and self.clock.type.startswith("TIMESTAMP"):
            return None  # Its AM or PM may be local.
        hour = _number(self._dated.text, r"[ T](\d\d?)([:.h]\d\d){1,2}(\.\d+)?$")
        if self.ending_is_check:
            differs = f"{hour} != {_by_half(hour, self.ending.text)}"
        else:
            differs = f"{hour} > 12 AND regexp_matches({self.ending.text}, '{_AM}')"
        typed = self.clock.iso_when if self._may_be_local else None
        return f"{differs} AND NOT {typed or 'false'}"

    @property
    def _may_be_local(self) -> bool:
        return self.guessed and self.clock.utc

    @property
    def _dated(self) -> Value:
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
