"""Rows that DuckDB can scan, with their columns found."""

from dataclasses import dataclass, replace

from crowdveil.read.columns import ColumnMap
from crowdveil.read.formats.text_rows import TextRows
from crowdveil.read.options import ONE_PERSON, ROW
from crowdveil.read.times.joining import TimeParts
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
    traveller: Value | None = None
    end: str = "0"  # SQL: 1 for the second fix of a row that is a trip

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

    def id_of(column: int | str) -> Value:
        if isinstance(column, int):
            return values[column]
        whole = f"concat_ws('|', {', '.join(values[used].sql for used in columns.used)})"
        return Value({ROW: whole, ONE_PERSON: quoted(column)}.get(column, f'"{column}"'), "VARCHAR")

    def source(end: ColumnMap) -> Source:
        date, clock, ending = (None if part is None else values[part] for part in end.time_roles)
        assert clock
        if clock.type.startswith("TIMESTAMP"):  # It has a date of its own.
            date = None
        utc = clock.utc or end.time_is_utc or bool(date and date.utc)
        coarse = clock.type == "FLOAT" and date is None
        return Source(
            relation,
            person=id_of(end.person),
            time=TimeParts(
                date, replace(clock, utc=utc), ending, end.ending_is_check, end.time_is_guessed
            ),
            lat=values[end.lat],
            lon=values[end.lon],
            label=None if end.label is None else values[end.label],
            layouts=[f"{kind}, {columns}"],
            columns=[replace(columns, form="typed", coarse_time=coarse)],
            traveller=None if end.traveller is None else id_of(end.traveller),
            end=str(int(end is not columns)),
        )

    return list(map(source, columns.ends))
