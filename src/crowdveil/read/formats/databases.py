"""Streams the rows of a SQLite or DuckDB file, or of a PostgreSQL server, as text."""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from crowdveil.model.errors import InputError
from crowdveil.read.columns import ColumnMap, match_columns
from crowdveil.read.formats.text_rows import BLOCK_ROWS, Block
from crowdveil.read.options import ReadOptions
from crowdveil.read.values import quoted

POSTGRESQL = re.compile(r"postgres(ql)?(\+\w+)?://")
_TABLES = """SELECT table_schema, table_name FROM information_schema.tables
    WHERE table_schema NOT IN ('pg_catalog', 'information_schema')"""
_OF_POSTGIS = ("spatial_ref_sys", "geometry_columns", "geography_columns")

_Ask = Callable[[str], Any]  # runs a query, and gives its cursor


@contextmanager
def _sqlite(file: str) -> Iterator[_Ask]:
    uri = f"{Path(file).absolute().as_uri()}?mode=ro"
    with closing(sqlite3.connect(uri, uri=True, check_same_thread=False)) as connection:
        yield connection.execute


@contextmanager
def _duckdb(file: str) -> Iterator[_Ask]:
    settings: dict[str, Any] = {"autoinstall_known_extensions": False, "memory_limit": "1GB"}
    with duckdb.connect(config=settings | {"temp_directory": ""}) as connection:
        connection.execute(f"ATTACH {quoted(file)} AS traces (READ_ONLY); USE traces")
        connection.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
        yield connection.execute


@contextmanager
def _postgresql(url: str) -> Iterator[_Ask]:
    try:
        import psycopg
    except ImportError:
        raise InputError("PostgreSQL needs an extra. Run: pip install '.[postgres]'") from None
    try:
        # Were the password cut in the wrong place, a message would show its rest as the host.
        if not re.fullmatch(r"([^@/?#]*@)?[^@?]*(\?[^@]*)?", address := POSTGRESQL.sub("", url)):
            raise ValueError
        given = psycopg.conninfo.conninfo_to_dict(f"postgresql://{address}")
    except (ValueError, psycopg.Error):
        raise InputError(
            "The database's URL is not like postgresql://user:password@host:5432/name. Write @ / ? "
            "# % in a password as %40 %2F %3F %23 %25, or give it in PGPASSWORD."
        ) from None
    settings: dict[str, Any] = {"connect_timeout": 20, **given, "client_encoding": "utf8"}
    with psycopg.connect(**settings) as connection:
        connection.read_only = True
        connection.execute("SET TimeZone = 'UTC'; SET DateStyle = ISO; SET extra_float_digits = 3")
        with connection.cursor("crowdveil") as cursor:  # A named one stays on the server.
            yield cursor.execute


@dataclass(frozen=True)
class _Kind:
    name: str
    connect: Callable[[str], AbstractContextManager[_Ask]]
    tables: str
    text: str  # SQL for a column as text. Bytes are hexadecimal.
    start: bytes = b""  # a pattern for that of its files


_KINDS = (
    _Kind(
        "SQLite",
        _sqlite,
        """SELECT 'main', name FROM sqlite_master
            WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'""",
        "CASE typeof({0}) WHEN 'blob' THEN hex({0}) ELSE CAST({0} AS TEXT) END",
        b"SQLite format 3\0",
    ),
    _Kind(
        "DuckDB",
        _duckdb,
        _TABLES,
        "if(typeof({0}) = 'BLOB', hex({0}::VARCHAR::BLOB), {0}::VARCHAR)",
        b"(?s).{8}DUCK",
    ),
)
_SERVER = _Kind("PostgreSQL", _postgresql, _TABLES, "{0}::text")


def kind_of_database(file: Path) -> _Kind | None:
    with file.open("rb") as stream:
        start = stream.read(16)
    return next((kind for kind in _KINDS if re.match(kind.start, start)), None)


def database_parts(where: Path | str, options: ReadOptions) -> list["Query"]:
    """From a file, or from the URL of a server."""
    kind = kind_of_database(where) if isinstance(where, Path) else _SERVER
    if kind is None:
        raise InputError(f"{where} is no SQLite or DuckDB database, or is packed or encrypted.")
    path = where if isinstance(where, Path) else Path("the database")
    asking = partial(_asking, kind, str(where), path)
    with asking() as ask:
        query, name = (options.sql or "").strip().rstrip(";"), f"the query of {path}"
        if options.sql is None:
            tables = [each for each in ask(kind.tables).fetchall() if each[1] not in _OF_POSTGIS]
            table = one_table(tables, options.table, path)
            quoted_names = ('"' + part.replace('"', '""') + '"' for part in table)
            query, name = f"SELECT * FROM {'.'.join(quoted_names)}", f"table {table[1]!r} of {path}"
        described = ask(f"SELECT * FROM ({query}\n) AS given LIMIT 0").description
    columns = match_columns([each[0] for each in described], options, name)
    numbered = ", ".join(f"c{at}" for at in range(len(described)))
    texts = ", ".join(kind.text.format(f"c{at}") for at in columns.used)
    sql = f"WITH given_rows({numbered}) AS ({query}\n) SELECT {texts} FROM given_rows"
    return [Query(kind.name, path, columns, asking, sql)]


def one_table(tables: Sequence[Sequence[str]], wanted: str | None, path: Path) -> Sequence[str]:
    """Each is given by the parts of its name. Which one holds the traces is never guessed."""
    names = [(each[-1], ".".join(each)) for each in tables]
    found = [at for at, own in enumerate(names) if wanted is None or wanted in own]
    alike = (at for at, own in enumerate(names) if str(wanted).lower() in map(str.lower, own))
    if len(found := found or list(alike)) != 1:
        listing = ", ".join(own[len(found) > 1 and wanted is not None] for own in names[:40])
        raise InputError(
            f"{path} has {'several tables' if found else 'no table'}{f' {wanted!r}' * bool(wanted)}"
            f". Give --sql, or --table with one of: {listing or 'none'}."
        )
    return tables[found[0]]


@contextmanager
def _asking(kind: _Kind, address: str, path: Path) -> Iterator[_Ask]:
    try:
        with kind.connect(address) as ask:
            yield ask
    except Exception as error:
        if type(error).__module__.lstrip("_").split(".")[0] not in ("sqlite3", "duckdb", "psycopg"):
            raise
        cause = next(iter(str(error).splitlines()), "")
        raise InputError(f"{kind.name} cannot read {path}: {cause}") from None


@dataclass(frozen=True)
class Query:
    name: str
    path: Path
    columns: ColumnMap
    asking: Callable[[], AbstractContextManager[_Ask]] = field(repr=False)
    sql: str = field(repr=False)
    has_tables = True

    def __str__(self) -> str:
        return f"{self.name}, {self.columns}"

    def blocks(self) -> Iterator[Block]:
        with self.asking() as ask:
            cursor = ask(self.sql)
            while rows := cursor.fetchmany(BLOCK_ROWS):
                values = (pa.array(each, pa.string()) for each in zip(*rows, strict=True))
                yield Block(dict(zip(self.columns.used, values, strict=True)))
