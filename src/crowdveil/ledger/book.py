"""The ledger's file. See docs/reference/stored-formats.md.

A charge is committed before any noise is drawn, and its result before anything leaves the process.
A charge takes one result only. So a run that died in between has shown nobody anything, and a
repeat may draw again under the same charge; of several that do, all go on with the first result.
"""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import UTC, date, datetime
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from typing import Self

from crowdveil.ledger.allowance import Allowance, Cost
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.errors import CrowdveilError, InputError
from crowdveil.model.unit import Unit

FORMAT_VERSION = 2
_APPLICATION_ID = int.from_bytes(b"crvl")
_WAIT_SECONDS = 300
_PIECE = 1 << 26  # SQLite holds at most a gigabyte in one value.
_FORMAT_1 = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "CREATE TABLE allowance (epsilon REAL, delta REAL, unit TEXT, tz TEXT, amount TEXT)",
    """CREATE TABLE charges (id INTEGER PRIMARY KEY, request TEXT, command TEXT, label TEXT,
        made TEXT, amount TEXT, first_day TEXT, last_day TEXT, finished INTEGER)""",
    "CREATE TABLE results (charge INTEGER, piece INTEGER, bytes BLOB, PRIMARY KEY (charge, piece))",
)
_FORMAT_2 = (
    "PRAGMA user_version = 2",
    "ALTER TABLE allowance ADD person_epsilon REAL",
    "ALTER TABLE allowance ADD person_amount TEXT",
    "ALTER TABLE charges ADD whole TEXT",
    "ALTER TABLE charges ADD withheld INTEGER DEFAULT 0",
    "ALTER TABLE charges ADD traces TEXT",  # A charge without them is for any.
    "ALTER TABLE charges ADD receipt TEXT",
)


@dataclass(frozen=True)
class Entry:
    """A request as the ledger knows it."""

    key: str  # a digest of the public options and the label
    traces: str  # a digest of their paths, never of their content
    command: str
    label: str  # the name, or else the output path
    cost: Cost
    tz: str | None  # of its days
    fresh: bool
    may_shrink: bool


@dataclass(frozen=True)
class Charge:
    number: int
    command: str
    label: str
    made: datetime
    cost: Cost
    finished: bool


class Ledger:
    """Each method is one transaction, and no connection stays open between them."""

    def __init__(self, path: Path) -> None:
        _refuse_network_path(path)
        if not path.is_file():
            raise InputError(
                f"There is no ledger at {path}. Correct the path, or start one with: "
                "crowdveil budget init LEDGER --epsilon E --unit U"
            )
        self.path = path
        with _transaction(path) as database:
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise _not_a_ledger(path)
            if (version := _version(database)) > FORMAT_VERSION:
                raise InputError(f"{path} was made by a later crowdveil. Upgrade to open it.")
        with _transaction(path, "IMMEDIATE" if version == 1 else "DEFERRED") as database:
            if _version(database) == 1:
                _from_format_1(database)
            self.allowance = _allowance(database)

    @classmethod
    def create(cls, path: Path, allowance: Allowance) -> Self:
        """A run killed half-way leaves an empty file, which the next one takes over."""
        exists = InputError(
            f"{path} already exists, and a ledger is never reset or changed: what it has spent "
            "stays spent. `crowdveil budget show` tells what is left."
        )
        _refuse_network_path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _transaction(path, "IMMEDIATE", mode="rwc") as database:
                if path.stat().st_size:
                    raise exists
                for statement in (*_FORMAT_1, *_FORMAT_2):
                    database.execute(statement)
                row = [str(v) if isinstance(v, Fraction | Unit) else v for v in astuple(allowance)]
                database.execute("INSERT INTO allowance VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        except InputError:
            raise exists from None
        return cls(path)

    def charges(self) -> list[Charge]:
        with _transaction(self.path) as database:
            return _charges(database)

    def issued(self, receipt: str) -> bool:
        with _transaction(self.path) as database:
            sql = "SELECT count(*) FROM charges WHERE receipt = ?"
            return bool(database.execute(sql, [receipt]).fetchone()[0])

    def look_up(self, entry: Entry) -> bytes | None:
        """The result of a finished request. Refuses at once a new one that cannot be paid for."""
        with _transaction(self.path) as database:
            number, _ = _admit(database, entry)
            return None if number is None else _result(database, number)

    def charge(self, entry: Entry) -> tuple[int, Fraction]:
        """The charge that pays, which may be an earlier one, and the part of the cost it covers."""
        with _transaction(self.path, "IMMEDIATE") as database:
            if entry.tz:
                database.execute("UPDATE allowance SET tz = coalesce(tz, ?)", [entry.tz])
                if _allowance(database).tz != entry.tz:
                    raise InputError("Another run has just fixed the ledger's zone. Run it again.")
            number, part = _admit(database, entry)
            cost = entry.cost.times(part, part)
            if number is None:
                made = datetime.now(UTC).isoformat(timespec="seconds")
                amounts = map(str, (cost.amount, cost.first_day, cost.last_day, cost.whole))
                number = database.execute(
                    "INSERT INTO charges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, ?, 0, ?, NULL)",
                    (entry.key, entry.command, entry.label, made, *amounts, entry.traces),
                ).lastrowid
                assert number is not None
            elif not (taken := _charges(database, number)[0]).finished:
                # It is only ever raised here, as a live twin may be spending all of it.
                most = max(taken.cost.amount, cost.amount), max(taken.cost.whole, cost.whole)
                database.execute(
                    "UPDATE charges SET amount = ?, whole = ?, traces = ? WHERE id = ?",
                    (*map(str, most), entry.traces, number),
                )
            return number, part

    def finish(self, number: int, result: bytes, cost: Cost) -> bytes | None:
        """Stores the result and what it really cost, or gives the one that got there first."""
        with _transaction(self.path, "IMMEDIATE") as database:
            if (first := _result(database, number)) is not None:
                return first
            pieces = (
                (number, start // _PIECE, memoryview(result)[start : start + _PIECE])
                for start in range(0, len(result), _PIECE)
            )
            database.executemany("INSERT INTO results VALUES (?, ?, ?)", pieces)
            updated = database.execute(
                """UPDATE charges SET finished = 1, amount = ?, whole = ?, withheld = ?, receipt = ?
                WHERE id = ? AND NOT finished""",
                (str(cost.amount), str(cost.whole), cost.withheld, digest(result), number),
            )
            if updated.rowcount != 1:
                raise InputError(f"{self.path} was replaced during the run. Nothing was published.")
            return None


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _admit(database: sqlite3.Connection, entry: Entry) -> tuple[int | None, Fraction]:
    """The request's earlier charge, if it has one to use, and the part of its cost that fits."""
    number, finished = database.execute(
        """SELECT id, finished FROM charges
        WHERE request = ?1 AND coalesce(traces, ?2) = ?2 AND NOT withheld AND NOT (finished AND ?3)
        ORDER BY finished DESC, id DESC""",
        (entry.key, entry.traces, entry.fresh),
    ).fetchone() or (None, False)
    if finished:
        return number, Fraction(1)
    others = [charge.cost for charge in _charges(database) if charge.number != number]
    return number, _allowance(database).part_granted(entry.cost, others, entry.may_shrink)


def _allowance(database: sqlite3.Connection) -> Allowance:
    ((epsilon, delta, unit, tz, limit, person, most),) = database.execute("SELECT * FROM allowance")
    return Allowance(
        epsilon, delta, Unit(unit), tz, Fraction(limit), person, most and Fraction(most)
    )


def _charges(database: sqlite3.Connection, only: int | None = None) -> list[Charge]:
    found = []
    for row in database.execute("SELECT * FROM charges WHERE id = coalesce(?, id)", [only]):
        number, _, command, label, made, amount, first, last, finished, whole, withheld, *_ = row
        days = date.fromisoformat(first), date.fromisoformat(last)
        cost = Cost(Fraction(amount), Fraction(whole or 0), *days, bool(withheld))
        found.append(
            Charge(number, command, label, datetime.fromisoformat(made), cost, finished > 0)
        )
    return found


def _result(database: sqlite3.Connection, number: int) -> bytes | None:
    pieces = database.execute("SELECT bytes FROM results WHERE charge = ? ORDER BY piece", [number])
    return b"".join(piece for (piece,) in pieces) or None


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _from_format_1(database: sqlite3.Connection) -> None:
    """What a charge cost a whole person is in its result. Otherwise d days cost d² times the ρ of
    one at most, or d times the ε. A query, and a look for an area, count each person once."""
    for statement in _FORMAT_2:
        database.execute(statement)
    allowance = _allowance(database)
    for charge in _charges(database):
        cost, result = charge.cost, _result(database, charge.number)
        facts = Drawn.facts_in(result) if result else {}
        whole, withheld = cost.amount, "refusal" in facts
        if privacy := facts.get("terms", {}).get("privacy"):
            whole = allowance.amount(privacy["epsilon_whole_period"], privacy["rho_whole_period"])
        elif allowance.unit is Unit.PERSON_DAY and charge.command != "query" and not withheld:
            whole *= ((cost.last_day - cost.first_day).days + 1) ** (2 if allowance.delta else 1)
        database.execute(
            "UPDATE charges SET whole = ?, withheld = ?, receipt = ? WHERE id = ?",
            (
                str(whole if allowance.unit is Unit.PERSON_DAY else cost.amount),
                withheld,
                result and digest(result),
                charge.number,
            ),
        )


def _refuse_network_path(path: Path) -> None:
    """A mapped drive resolves to one too."""
    if any(PureWindowsPath(each).drive.startswith("\\\\") for each in (path, path.resolve())):
        raise InputError(
            f"{path} is on a network share, whose locks a ledger cannot rely on: two runs could "
            "both spend the last of the budget. Keep it on a local disk."
        )


@contextmanager
def _transaction(
    path: Path, kind: str = "DEFERRED", mode: str = "rw"
) -> Iterator[sqlite3.Connection]:
    """Commits at the end of the block. Closing without that rolls everything back."""
    address = f"{path.resolve().as_uri()}?mode={mode}"
    try:
        with closing(
            sqlite3.connect(address, timeout=_WAIT_SECONDS, isolation_level=None, uri=True)
        ) as database:
            # So that a power cut cannot undo a commit, EXTRA also syncs the folder, and on macOS
            # only fullfsync empties the drive's own cache.
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA fullfsync = ON")
            database.execute(f"BEGIN {kind}")
            yield database
            database.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise CrowdveilError(
            f"The ledger {path} cannot be used: {error}. Nothing was published. See that its "
            "folder has room and can be written in, and run the same command again."
        ) from error
    except InputError:
        raise
    except (sqlite3.DatabaseError, ValueError, TypeError) as error:
        raise _not_a_ledger(path) from error


def _not_a_ledger(path: Path) -> InputError:
    return InputError(
        f"{path} is not a crowdveil ledger, or is damaged. Correct the path, or restore its latest "
        "copy. `crowdveil budget init` starts a new one."
    )
