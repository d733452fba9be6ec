"""One request's dealings with its ledger and its output. Without a ledger they come to little."""

import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from numbers import Real
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from crowdveil.ledger.allowance import Cost, Overdrawn
from crowdveil.ledger.book import Entry, Ledger, digest
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.errors import BudgetError, CrowdveilError, InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord, Guarantee
from crowdveil.model.output import check_new_folder
from crowdveil.model.period import Period, time_zone
from crowdveil.model.printable import without_passwords
from crowdveil.model.rounding import figure_above, figure_below
from crowdveil.model.unit import Unit

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The arguments that say how a command is paid for, and what the ledger knows it by."""

    command: str
    # Every public option that bears on the result, as JSON values. Those that are None or False
    # are left out, so that an option added later does not turn a finished request into a new one.
    options: Mapping[str, object] = field(default_factory=dict)
    ledger: str | os.PathLike[str] | None = None
    name: str | None = None
    fresh: bool = False
    output: str | os.PathLike[str] | None = None  # a folder, new unless the request is a repeat
    sampler: str = "builtin"
    allow_empty: bool = False
    may_shrink: bool = True  # It can make do with a little less budget than it asks for.
    follows: str | None = None  # the receipt of a result that must be in the same ledger

    @classmethod
    def of(cls, command: str, arguments: Mapping[str, Any]) -> Self:
        """From those of a function's arguments that have the same names."""
        names = ("ledger", "name", "fresh", "output", "sampler", "allow_empty")
        return cls(command=command, **{key: arguments[key] for key in names if key in arguments})

    @property
    def zone(self) -> ZoneInfo | None:
        """The ledger's, which is the default."""
        tz = None if self.ledger is None else Ledger(Path(self.ledger)).allowance.tz
        return None if tz is None else time_zone(tz)

    @property
    def label(self) -> str:
        if self.name is not None and not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"--name must be some text, such as 2024-05-13, not {self.name!r}.")
        label = self.name or ("" if self.output is None else str(Path(self.output).resolve()))
        return label.encode(errors="backslashreplace").decode()  # A path can hold any bytes.


class Account:
    """`guarantee` is what the run costs at most, or None if that cannot be said."""

    def __init__(
        self,
        request: Request,
        guarantee: Guarantee | None,
        period: Period | None,
        traces: Sequence[object],
        epsilon_of_rho: Callable[[float, float], float],
    ) -> None:
        self._request, self._epsilon_of_rho = request, epsilon_of_rho
        self._ledger: Ledger | None = None
        self._number: int | None = None
        self.is_charged, self._part = False, Fraction(1)
        self.stored: Drawn | None = None
        self.receipt: str | None = None
        # Looked at before the ledger is, since a twin of this run fills the ledger first.
        refusal = self._refusal_of_output()
        if request.ledger is not None:
            if guarantee is None:
                raise not_private()
            self._ledger = Ledger(Path(request.ledger))
            self._entry = _entry(request, self._ledger.allowance.cost(guarantee, period), traces)
            if period and self._entry.cost.first_day.year > 1:
                self._entry = replace(self._entry, tz=period.zone.key)
        elif request.name is not None or request.fresh:
            option = "--fresh" if request.fresh else "--name"
            raise InputError(f"{option} goes with --ledger. Give the ledger, or leave it out.")
        if request.follows and not (self._ledger and self._ledger.issued(request.follows)):
            raise InputError(
                "The earlier release was charged to a ledger, and its new days must be charged to "
                f"the same one{', which this is not' if self._ledger else ''}. Give it as --ledger."
            )
        with self._in_words():
            stored = self._ledger and self._ledger.look_up(self._entry)
        if stored:
            _log.warning(
                "The ledger has this request as finished, so this is the stored result: the "
                "traces were not read, and nothing was spent. For other data give another "
                "--name; --fresh charges again."
            )
            self.stored = self._taken(stored)
        elif refusal:
            raise refusal

    def charge(self) -> Fraction:
        """The part of the cost that was granted, which is all but after an empty run."""
        if self._ledger is not None:
            with self._in_words():
                self._number, self._part = self._ledger.charge(self._entry)
        if self._part < 1:
            _log.info(
                "Earlier checks left %.0f%% of the budget, so there is a little more noise.",
                100 * self._part,
            )
        self.is_charged = True
        return self._part

    def finish(self, drawn: Drawn) -> Drawn:
        """Stores the result. Unless `fresh`, a twin's that got there first comes back instead."""
        return self._store(drawn, self._part, self._part) or drawn

    def withhold(self, part: Fraction, part_of_whole: Fraction) -> Drawn | None:
        """Lowers the charge to what a refusal took. It gives a twin's result, as `finish` does."""
        return self._store(Drawn({"refusal": True}), part, part_of_whole)

    def deliver(self, save: Callable[[Path], None], holds: Callable[[Path], bool]) -> None:
        """Saves the result in the output folder, unless that `holds` this very result already."""
        if self._request.output is None:
            return
        try:
            save(folder := Path(self._request.output))
        except CrowdveilError as error:
            if self._ledger is None:
                raise
            try:
                if holds(folder):
                    return
            except (InputError, OSError):
                pass  # It is something else, and the first error says so.
            again = "the same command" + " without --fresh" * self._request.fresh
            raise type(error)(
                f"{error} The ledger keeps this result: once the folder can be written, {again} "
                "writes it without a new charge."
            ) from error

    def _store(self, drawn: Drawn, part: Fraction, part_of_whole: Fraction) -> Drawn | None:
        if self._ledger is None:
            return None
        assert self._number is not None
        ledger, result, entry = self._ledger, drawn.to_bytes(), self._entry
        if ledger.allowance.unit is not Unit.PERSON_DAY:  # Its one budget is a whole person's.
            part = part_of_whole
        cost = replace(entry.cost.times(part, part_of_whole), withheld="refusal" in drawn.facts)
        first = ledger.finish(self._number, result, cost)
        while first is not None and entry.fresh:
            # The charge was a live twin's. Nobody has seen this draw, which needs one of its own.
            # It asks for the same whatever the draw was, as being refused that is seen too.
            granted = entry.cost.times(self._part, self._part)
            with self._in_words():
                number, _ = ledger.charge(replace(entry, cost=granted, may_shrink=False))
            first = ledger.finish(number, result, cost)
        self.receipt = digest(result)
        if first is None:
            return None
        _log.warning("Another run finished this request first. This is its result, charged once.")
        return self._taken(first)

    def _taken(self, result: bytes) -> Drawn:
        self.receipt, drawn = digest(result), Drawn.from_bytes(result)
        if "refusal" in drawn.facts:
            raise InputError("That run found too few units, and published nothing. Run it again.")
        return drawn

    def _refusal_of_output(self) -> InputError | None:
        try:
            if self._request.output is not None:
                check_new_folder(Path(self._request.output))
        except InputError as refusal:
            return refusal
        return None

    @contextmanager
    def _in_words(self) -> Iterator[None]:
        try:
            yield
        except Overdrawn as short:
            assert self._ledger
            allowance, left = self._ledger.allowance, float(short.left)
            unit, delta = allowance.unit, allowance.delta
            symbol = "ρ" if delta else "ε"
            whose = f" for {short.day}" if short.day else " for a whole person" * (unit != "trip")
            remedy = "The budget is used up."
            epsilon = self._epsilon_of_rho(left, delta) if delta else left
            if epsilon > 0:
                epsilon = allowance.epsilon if short.left == allowance.limit else epsilon
                per = unit if short.day or unit == "trip" else "person"
                noise = f" at δ = {delta:g}" if delta else ""
                remedy = f"That is enough for ε = {figure_below(epsilon)} per {per}{noise}."
            raise BudgetError(
                f"Over budget, so nothing was spent or published. This costs {symbol} = "
                f"{figure_above(float(short.needed))}, and the ledger has {figure_below(left)} "
                f"left{whose}. {remedy}"
            ) from None


def not_private() -> InputError:
    return InputError(
        "This has no differential-privacy guarantee, so it cannot be charged to a ledger. Use "
        "--epsilon, or leave out --ledger."
    )


def area_options(grid: Grid, period: Period) -> dict[str, object]:
    """An area as options of a request, the same however it was spelled."""
    options = AreaRecord.of(grid, period).model_dump(mode="json")
    return options | {"zones": zones_digest(grid)}


def zones_digest(grid: Grid) -> str | None:
    """Zones and places are known by what they are, since their files may be moved or edited."""
    content = json.dumps(grid.lookup.content).encode() if grid.lookup else b""
    if grid.label == "zones":
        outlines = b"".join(shape.wkb for shape in grid.shapes(np.arange(grid.size)))
        content += json.dumps(grid.ids().to_pylist()).encode() + outlines
    return digest(content) if content else None


def _entry(request: Request, cost: Cost, traces: Sequence[object]) -> Entry:
    """The key must stay as it is: stored requests are known again by it."""
    given = {
        key: float(value) if isinstance(value, Real) else value  # 1 and 1.0 are alike.
        for key, value in request.options.items()
        if value is not None and value is not False
    }
    label, paths = request.label, [_paths(each) for each in traces]
    key = json.dumps(
        [request.command, request.name is None, label, given], sort_keys=True, default=str
    )
    # A repeat is known by its label. Without one, only the paths of a folder's traces can tell.
    unknown = request.command == "query" or any("" in each for each in paths)
    fresh = request.fresh or (unknown and not label)
    known_by = digest(key.encode()), digest(json.dumps(paths).encode())
    return Entry(*known_by, request.command, label, cost, None, fresh, request.may_shrink)


def _paths(traces: object) -> list[str]:
    """As they were named, and not the files found there, whose names may be people's."""
    if isinstance(traces, list | tuple):
        return sorted({path for item in traces for path in _paths(item)})
    if not isinstance(traces, str | os.PathLike):
        return [""]
    text = os.fspath(traces)
    if "://" in text:  # without any password
        return [re.sub(r"(://[^/:@]*):[^/]*@", r"\1@", without_passwords(text), count=1)]
    return [os.path.abspath(os.path.expanduser(text))]  # noqa: PTH100, PTH111
