"""A budget that lasts, in an SQLite file. See docs/guides/ledger.md.

A charge is committed before any noise is drawn, and its result before anything leaves the process.
A charge takes one result only. So a run that died in between has shown nobody anything, and a
repeat may draw again under the same charge; of several that do, all go on with the first result.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime
from fractions import Fraction
from pathlib import Path
from typing import Self

from crowdveil.model.errors import CrowdveilError, InputError
from crowdveil.model.period import time_zone
from crowdveil.model.unit import Unit
from crowdveil.privacy.accounting import Budget
from crowdveil.privacy.allowance import Allowance, Cost

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"crvl")
_WAIT_SECONDS = 300
_PIECE = 1 << 26  # SQLite holds at most a gigabyte in one value.
_SCHEMA = (
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT_VERSION}",
    "CREATE TABLE allowance (epsilon REAL, delta REAL, unit TEXT, tz TEXT, amount TEXT)",
    """CREATE TABLE charges (id INTEGER PRIMARY KEY, request TEXT, command TEXT, label TEXT,
        made TEXT, amount TEXT, first_day TEXT, last_day TEXT, finished INTEGER)""",
    "CREATE TABLE results (charge INTEGER, piece INTEGER, bytes BLOB, PRIMARY KEY (charge, piece))",
)


@dataclass(frozen=True)
class Request:
    key: str  # a digest of the public options and the label, never of the data
    command: str
    label: str  # the name, or else the output path
    cost: Cost
    fresh: bool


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
        if not path.is_file():
            raise InputError(
                f"There is no ledger at {path}. Correct the path, or start one with: "
                "crowdveil budget init LEDGER --epsilon E --unit U"
            )
        self.path = path
        with _transaction(path) as database:
            if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
                raise _not_a_ledger(path)
            if database.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
                raise InputError(f"{path} was made by a later crowdveil. Upgrade to open it.")
            ((epsilon, delta, unit, tz, limit),) = database.execute("SELECT * FROM allowance")
            self.allowance = Allowance(
                Budget(epsilon, delta), Unit(unit), time_zone(tz), Fraction(limit)
            )

    @classmethod
    def create(cls, path: Path, allowance: Allowance) -> Self:
        """A run killed half-way leaves an empty file, which the next one takes over."""
        exists = InputError(
            f"{path} already exists, and a ledger is never reset or changed: what it has spent "
            "stays spent. `crowdveil budget show` tells what is left."
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with _transaction(path, "IMMEDIATE", mode="rwc") as database:
                if path.stat().st_size:
                    raise exists
                for statement in _SCHEMA:
                    database.execute(statement)
                budget, zone, limit = allowance.budget, allowance.zone.key, str(allowance.limit)
                database.execute(
                    "INSERT INTO allowance VALUES (?, ?, ?, ?, ?)",
                    (budget.epsilon, budget.delta, allowance.unit.value, zone, limit),
                )
        except InputError:
            raise exists from None
        return cls(path)

    def charges(self) -> list[Charge]:
        with _transaction(self.path) as database:
            return _charges(database)

    def look_up(self, request: Request) -> bytes | None:
        """The result of a finished request. Refuses at once a new one that cannot be paid for."""
        with _transaction(self.path) as database:
            number = self._earlier_charge(database, request)
            return None if number is None else _result(database, number)

    def charge(self, request: Request) -> int:
        """The number of the charge that pays for the request, which may be an earlier one."""
        with _transaction(self.path, "IMMEDIATE") as database:
            if (number := self._earlier_charge(database, request)) is not None:
                return number
            made, cost = datetime.now(UTC).isoformat(timespec="seconds"), request.cost
            amounts = map(str, (cost.amount, cost.first_day, cost.last_day))
            inserted = database.execute(
                "INSERT INTO charges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0)",
                (request.key, request.command, request.label, made, *amounts),
            )
            assert inserted.lastrowid is not None
            return inserted.lastrowid

    def finish(self, number: int, result: bytes, amount: Fraction) -> bytes | None:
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
                "UPDATE charges SET finished = 1, amount = ? WHERE id = ? AND NOT finished",
                (str(amount), number),
            )
            if updated.rowcount != 1:
                raise InputError(f"{self.path} was replaced during the run. Nothing was published.")
            return None

    def _earlier_charge(self, database: sqlite3.Connection, request: Request) -> int | None:
        """Where there is none, it makes sure that a new one would fit."""
        earlier = database.execute(
            """SELECT id FROM charges
            WHERE request = ? AND CASE WHEN finished THEN NOT ? ELSE amount = ? END
            ORDER BY finished DESC, id DESC""",
            (request.key, request.fresh, str(request.cost.amount)),
        ).fetchone()
        if earlier:
            return int(earlier[0])
        self.allowance.require_room(request.cost, [charge.cost for charge in _charges(database)])
        return None


def _charges(database: sqlite3.Connection) -> list[Charge]:
    return [
        Charge(
            number,
            command,
            label,
            datetime.fromisoformat(made),
            Cost(Fraction(amount), date.fromisoformat(first), date.fromisoformat(last)),
            bool(finished),
        )
        for number, _, command, label, made, amount, first, last, finished in database.execute(
            "SELECT * FROM charges ORDER BY id"
        )
    ]


def _result(database: sqlite3.Connection, number: int) -> bytes | None:
    pieces = database.execute("SELECT bytes FROM results WHERE charge = ? ORDER BY piece", [number])
    return b"".join(piece for (piece,) in pieces) or None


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
            # EXTRA also syncs the folder, so that a power cut cannot undo a commit.
            database.execute("PRAGMA synchronous = EXTRA")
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
