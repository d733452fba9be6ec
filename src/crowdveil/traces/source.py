"""Rows that DuckDB can scan, with their columns found."""

from dataclasses import dataclass, replace

from crowdveil.traces.columns import ONE_PERSON, ColumnMap
from crowdveil.traces.text_rows import TextRows
from crowdveil.traces.times import joined_time
from crowdveil.traces.values import Value, quoted


@dataclass(frozen=True)
class Source:
    """Rows that share their column types."""

    relation: str
    person: Value
    time: Value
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
    "(SELECT '' AS absent LIMIT 0)", _NULL, _NULL, _NULL, _NULL, _NULL, layouts=[], columns=[]
)


def typed_sources(
    relation: str, values: dict[int, Value], columns: ColumnMap, kind: str
) -> list[Source]:
    """One for each fix that a row holds."""
    owner = Value(quoted(ONE_PERSON) if columns.person == ONE_PERSON else '"file owner"', "VARCHAR")

    def source(end: ColumnMap) -> Source:
        times = [values[column] for column in end.time]
        times = [replace(time, utc=time.utc or end.time_is_utc) for time in times]
        return Source(
            relation,
            person=values[end.person] if isinstance(end.person, int) else owner,
            time=joined_time(*times) if len(times) == 2 else times[0],
            lat=values[end.lat],
            lon=values[end.lon],
            label=None if end.label is None else values[end.label],
            layouts=[f"{kind}, {columns}"],
            columns=[replace(columns, form="typed")],
        )

    return list(map(source, columns.ends))
