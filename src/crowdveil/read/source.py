"""Rows that DuckDB can scan, with their columns found."""

from dataclasses import dataclass, replace

from crowdveil.read.columns import ONE_PERSON, ColumnMap
from crowdveil.read.text_rows import TextRows
from crowdveil.read.time_parts import TimeParts
from crowdveil.read.values import Value, quoted


@dataclass(frozen=True)
class Source:
    """Rows that share their column types."""

    relation: str
    person: Value
    time: TimeParts
    lat: Value
    lon: Value
    label: Value | None
    layouts: list[str]  # how they were understood, in words
    columns: list[ColumnMap]
    text: TextRows | None = None

    @property
    def crs(self) -> str | None:
        return self.columns[0].crs if self.columns else None


_NULL = Value("absent", "VARCHAR")
NO_ROWS = Source(
    "(SELECT '' AS absent LIMIT 0)",
    _NULL,
    TimeParts(None, _NULL),
    _NULL,
    _NULL,
    _NULL,
    layouts=[],
    columns=[],
)


def typed_sources(
    relation: str, values: dict[int, Value], columns: ColumnMap, kind: str
) -> list[Source]:
    """One for each fix that a row holds."""
    owner = Value(quoted(ONE_PERSON) if columns.person == ONE_PERSON else '"file owner"', "VARCHAR")

    def source(end: ColumnMap) -> Source:
        date, clock, ending = (None if part is None else values[part] for part in end.time_roles)
        assert clock
        if clock.type.startswith("TIMESTAMP"):  # It has a date of its own.
            date = None
        utc = clock.utc or end.time_is_utc or bool(date and date.utc)
        coarse = clock.type == "FLOAT" and date is None
        return Source(
            relation,
            person=values[end.person] if isinstance(end.person, int) else owner,
            time=TimeParts(
                date, replace(clock, utc=utc), ending, end.ending_is_check, end.time_is_guessed
            ),
            lat=values[end.lat],
            lon=values[end.lon],
            label=None if end.label is None else values[end.label],
            layouts=[f"{kind}, {columns}"],
            columns=[replace(columns, form="typed", coarse_time=coarse)],
        )

    return list(map(source, columns.ends))
