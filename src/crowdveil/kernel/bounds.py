"""Limits what one unit adds to a sum. Every sensitivity of a sum over traces comes from here.

Each statement treats a unit on its own: whether a row is kept, and what it weighs, depends only on
the rows with the same person and span. So adding or removing a unit changes a sum by that unit's
own term and no more, and it is enough to bound that term. No value is ever negative.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from crowdveil.engine.scanning import Store, dense_sums
from crowdveil.kernel.accounting import of_person
from crowdveil.kernel.locating import Located
from crowdveil.kernel.sums import Sensor, Sum
from crowdveil.model.arrays import Ints
from crowdveil.model.axis import Axis
from crowdveil.model.flow_views import Ruler, View
from crowdveil.model.measurement import Sensitivity

Power = Literal[1, 2]
UNIT_WEIGHT = 16  # what one unit is in `units`
_NAT = 2**28  # Sums of c·ln c are kept in integers, so the order of rows cannot change a digit.


@dataclass(frozen=True, eq=False)
class _Workings:
    store: Store
    span_of_step: Ints  # a person's rows in one span are one unit
    person_hash: str
    key: Callable[[], int]
    names: Iterator[str]  # for tables, so that no bound replaces another's
    late: bool  # Rows have the key `late` too, which at 1 puts them in the span before.

    def table(self, query: str) -> str:
        self.store.execute(f"CREATE OR REPLACE TABLE {(name := next(self.names))} AS {query}")
        return name

    def public(self, **columns: Any) -> str:
        # Its own kind of name, or it would hide a later session's table in the same store.
        self.store.register(name := f"public_{next(self.names)}", pa.table(columns))
        return name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Contributions:
    """Rows of a person, a key on each axis, and a whole number `n`, in which 1 is `one`."""

    axes: tuple[Axis, ...]  # No two rows of a person have the same keys. The step is the first.
    one: int = 1
    _work: _Workings
    _rows: str
    _in_step: int | None = None  # the most that a unit has in a step, if that is all in one row
    _total: int | None = None  # the most that a unit has in all
    _squares: tuple[tuple[frozenset[Axis], int], ...] = ()  # its squared length over some axes
    _known: dict[object, Any] = field(default_factory=dict, init=False)

    def units(self, among: Axis | None = None) -> Sum:
        """Their number, where one person counts for at most the root of the number of spans.

        A span adds at most 1 to that, and a person costs no more than in a sum that is by day.
        """
        most = math.isqrt(UNIT_WEIGHT**2 * (int(self._work.span_of_step[-1]) + 1))
        part, parts = (among.name, among.size) if among else ("0", 1)
        terms = f"""SELECT person, {part} AS part, least({UNIT_WEIGHT} * count(*), {most}) AS term
            FROM {self._norms((), 1, among)} GROUP BY person{f", {part}" * bool(among)}"""
        sql = f"SELECT part, sum(term)::BIGINT FROM ({terms}) GROUP BY part"
        limits = (Sensitivity(parts * term**2, parts * term) for term in (UNIT_WEIGHT, most))
        return Sum(dense_sums(self._work.store, sql, (parts,)), *limits)

    def people(self) -> Sum:
        """Their number, to which a unit or a whole person adds at most 1."""
        sql = f"SELECT 0, count(DISTINCT person) FROM ({self._rows})"
        return Sum(dense_sums(self._work.store, sql, (1,)), Sensitivity(1, 1), Sensitivity(1, 1))

    def histogram(
        self,
        by: Axis,
        edges: Ints,
        over: Sequence[Axis] = (),
        power: Power = 1,
        spread: Ints | None = None,
    ) -> Sum:
        """Units by their norm Σnᵖ over some axes. Bin i ends at `edges[i]`; the last is open.

        A unit has one vote, or one for each of its keys of an axis `by` that is not one of time.
        Through the public matrix `spread` a vote becomes one of its rows.
        """
        exact = self._binned(by, edges, over, power, "count(*)")
        votes = by.size if by.of_step is None else 1
        if spread is None:
            return self._sum(exact, Sensitivity(votes, votes), [by])
        squared, total = (int((abs(spread) ** p).sum(axis=1).max()) for p in (2, 1))
        return self._sum(exact @ spread, Sensitivity(votes * squared, votes * total), [by])

    def once_each(self) -> "Contributions":
        """With 1 for each row, whatever its number."""
        return replace(self, _rows=f"SELECT * REPLACE (1 AS n) FROM ({self._rows})")

    def viewed(self, views: Sequence[View], ruler: Ruler) -> "Contributions":
        """Trips counted once in each view, with the views' keys end to end on one axis.

        A row's images depend on that row alone. No bound carries over: one must follow.
        """
        step, _, _, part = self.axes
        points = self._work.public(cell=np.arange(len(ruler.points)), **ruler.coordinates)
        points = self._work.table(f"FROM {points}")
        squared = " + ".join(f"(a.{x} - b.{x}) * (a.{x} - b.{x})" for x in ruler.coordinates)
        band = " + ".join(["0", *(f"({squared} > {int(end)})::INTEGER" for end in ruler.ends)])
        rows = self._work.table(
            f"""SELECT trips.*, {band} AS {ruler.axis.name}
            FROM ({self._labelled(self._rows, *(a for view in views for a in view.axes))}) AS trips
            JOIN {points} AS a ON a.cell = origin JOIN {points} AS b ON b.cell = destination"""
        )
        images, first = [], 0
        for view in views:
            key = "0::BIGINT"
            for axis in view.axes:
                key = f"({key} * {axis.size} + {axis.name})"
            images.append(
                f"""SELECT person, step, {first} + {key} AS key, part,
                    (sum(n) * {abs(int(view.times))})::BIGINT AS n
                FROM {rows} GROUP BY ALL"""
            )
            first += view.size
        table = self._work.table(" UNION ALL ".join(images))
        axes = step, Axis("key", first), part
        return Contributions(axes=axes, one=self.one, _work=self._work, _rows=f"FROM {table}")

    def parted(self, over: Sequence[Axis], limit: int, power: Power) -> "Contributions":
        """With an axis before the last, on which a unit is at 1 if its norm passes the limit."""
        heavy = f"""SELECT person, span, (norm > {limit * self.one**power})::INTEGER AS heavy
            FROM {self._norms(over, power, None)}"""
        rows = f"""SELECT * EXCLUDE (span)
            FROM ({self._labelled(self._rows)}) JOIN ({heavy}) USING (person, span)"""
        rows = f"FROM {self._work.table(rows)}"
        axes = *self.axes[:-1], Axis("heavy", 2), self.axes[-1]
        return Contributions(axes=axes, one=self.one, _work=self._work, _rows=rows)

    def capped(self, cap: int) -> "Bounded":
        """Keeps `cap` of each unit's ones, chosen evenly, or all if it has no more."""
        assert self.one == 1
        if self._total is not None and self._total <= cap:
            return self._bounded(self._rows)
        if self._in_step == 1:
            return self._bounded(self._sampled(self._rows, "", cap), _total=cap)
        keys = self._keys
        ones = f"SELECT person, {keys}, unnest(range(n)) AS nth FROM ({self._rows})"
        kept = f"SELECT person, {keys}, count(*) AS n FROM ({self._sampled(ones, ', nth', cap)})"
        return self._bounded(f"FROM {self._work.table(kept + ' GROUP BY ALL')}", _total=cap)

    def weighted(
        self,
        over: Sequence[Axis],
        limits: Sequence[int],
        weights: Sequence[int],
        power: Power = 2,
        among: Axis | None = None,
    ) -> "Bounded":
        """Multiplies a unit by its weight, or by less if its norm Σnᵖ passes the limit.

        Its room is that of a norm at the limit. Each key of `among` has its own limit and weight,
        and a unit that has k of those keys gets a k-th of each room.
        """
        rooms = [(w * self.one) ** power * limit for w, limit in zip(weights, limits, strict=True)]
        room, weight = (
            f"{list(map(int, each))}[{among.name if among else 0} + 1]" for each in (rooms, weights)
        )
        rows = self._fitted(self._norms(over, power, among), room, weight, power, among)
        most, room_of_all = max(weights), max(rooms)
        squares = [(axes, squared * most**2) for axes, squared in self._squares]
        total = self._total and self._total * most
        if power == 1:
            total = min(total or room_of_all, room_of_all)
        else:
            if self._total:  # A norm of integers is at least their sum, so w × sum ≤ √(T × room).
                total = min(self._total * most, math.isqrt(self._total * room_of_all))
            squares.append((frozenset([*over, *filter(None, [among])]), room_of_all))
        in_step = self._in_step and self._in_step * most
        return self._bounded(
            rows, one=self.one * most, _in_step=in_step, _total=total, _squares=tuple(squares)
        )

    def less(self, kept: "Bounded") -> "Contributions":
        """What a bound took from each row. That is not bounded in its turn."""
        keys = f"person, {self._keys}"
        both = f"""SELECT {keys}, n * {kept.one // self.one} AS n FROM ({self._rows})
            UNION ALL SELECT {keys}, -n FROM ({kept._rows})"""
        lost = f"SELECT {keys}, sum(n)::BIGINT AS n FROM ({both}) GROUP BY ALL HAVING sum(n) > 0"
        rows = f"FROM {self._work.table(lost)}"
        return Contributions(axes=self.axes, one=kept.one, _work=self._work, _rows=rows)

    def entropy(self, axes: Sequence[Axis], cap: int, most: int, nat: int) -> Sum:
        """Of the units' shares of each key's total, in which a unit's n counts up to `most`.

        A unit keeps `cap` of its rows, and moves the entropy of those keys alone, each by at most
        max(ln 2, ln C − ln ln C − 1) (To, Nguyen and Shahabi). Rounding both ends to integers adds
        at most 1, and the hundredth covers the arithmetic, whose error is below a millionth.
        """
        assert set(axes) == set(self.axes)
        kept = self._work.table(self._sampled(self._rows, "", cap))
        found = entropy_of(self._work.store, f"FROM {kept}", axes, most)
        change = math.log(most / math.log(most)) - 1 if most > 1 else 0
        step = math.floor(nat * max(math.log(2), change) + 1.01)
        exact = np.rint(found * nat).astype(np.int64)
        return self._sum(exact, Sensitivity(cap * step**2, cap * step), axes)

    def through(self, sensor: Sensor) -> Sum:
        assert self._in_step == 1
        counts = self._totals(self.axes[:2])
        return Sum(sensor.read(counts), *sensor.sensitivities(self._work.span_of_step))

    @property
    def _keys(self) -> str:
        return ", ".join([*(axis.name for axis in self.axes), *["late"] * self._work.late])

    def _fitted(
        self, norms: str, room: str, weight: str, power: Power = 2, among: Axis | None = None
    ) -> str:
        """The rows times the largest whole number w, up to the weight, with wᵖ × norm ≤ room.

        The root is only a guess: the integer comparison has the last word.
        """
        keys = "person, span" + (f", {among.name}" if among else "")
        factors = self._work.table(
            f"""SELECT {keys}, guess - ({" * ".join(["guess"] * power)} * norm > {room})::INTEGER
                AS factor
            FROM (
                SELECT *, least({weight}, floor(({room} / greatest(norm, 1)) ^ (1 / {power})))
                    ::BIGINT AS guess
                FROM {norms}
            )"""
        )
        return f"""SELECT * EXCLUDE (span, factor) REPLACE (n * factor AS n)
            FROM ({self._labelled(self._rows)}) JOIN {factors} USING ({keys})"""

    def _sampled(self, rows: str, more_keys: str, cap: int) -> str:
        """The rows whose keyed hash is below the unit's (cap + 1)-th, so `cap` at most."""
        work, keys = self._work, [axis.name for axis in self.axes[: 1 if self._in_step else None]]
        person = f"hash(xor({work.person_hash}, {work.key()}::UBIGINT))"
        rank = f"hash(xor({person}, hash({', '.join(keys)}{more_keys})))"
        first_out = work.table(
            f"""SELECT person, span, min({rank}, {cap + 1})[{cap + 1}] AS first_out
            FROM ({self._labelled(rows)})
            SEMI JOIN (FROM {self._norms((), 1, None)} WHERE size > {cap}) USING (person, span)
            GROUP BY person, span"""
        )
        return f"""SELECT * EXCLUDE (span, first_out)
            FROM ({self._labelled(rows)}) LEFT JOIN {first_out} USING (person, span)
            WHERE first_out IS NULL OR {rank} < first_out"""

    def _norms(self, over: Sequence[Axis], power: Power, among: Axis | None) -> str:
        """A table of each unit's first step, size and norm. The norm is times its keys `among`."""
        if power == 1 or (self._in_step and self.axes[0] in over):
            over = ()  # The rows need no adding up first.
        if (key := (tuple(over), power, among)) not in self._known:
            unit = "person, span" + (f", {among.name}" if among else "")
            rows = self._labelled(self._rows, *over)
            if over:
                keys = ", ".join(axis.name for axis in over)
                rows = f"""SELECT {unit}, min(step) AS step, sum(n)::BIGINT AS n FROM ({rows})
                    GROUP BY {unit}, {keys}"""
            parts = "count(*) OVER (PARTITION BY person, span)" if among else "1"
            self._known[key] = self._work.table(
                f"""SELECT {unit}, min(step) AS step, sum(n)::BIGINT AS size,
                    (sum({" * ".join(["n"] * power)}) * {parts})::BIGINT AS norm
                FROM ({rows}) GROUP BY {unit}"""
            )
        return str(self._known[key])

    def _binned(self, by: Axis, edges: Ints, over: Sequence[Axis], power: Power, of: str) -> Ints:
        norms = self._norms(over, power, by if by.of_step is None else None)
        above = np.r_[-1, edges[:-1] * self.one**power]
        bins = self._work.public(above=above, bin=np.arange(len(edges)))
        units = self._labelled(f"SELECT * EXCLUDE (span), 0 AS late FROM {norms}", by)
        sql = f"""SELECT {by.name}, bin, sum(votes)::BIGINT
            FROM (SELECT {by.name}, norm, {of} AS votes FROM ({units}) GROUP BY ALL)
            ASOF JOIN {bins} ON norm > above GROUP BY ALL"""
        return dense_sums(self._work.store, sql, (by.size, len(edges)))

    def _totals(self, axes: Sequence[Axis]) -> Ints:
        rows, keys = self._labelled(self._rows, *axes), ", ".join(axis.name for axis in axes)
        sql = f"SELECT {keys}, sum(n)::BIGINT FROM ({rows}) GROUP BY ALL"
        return dense_sums(self._work.store, sql, tuple(axis.size for axis in axes))

    def _labelled(self, rows: str, *axes: Axis) -> str:
        """With each row's span, and its keys on the axes that follow from the step."""
        labels = {axis.name: axis.of_step for axis in axes if axis.of_step is not None}
        labels |= {"step": self.axes[0].of_step, "span": self._work.span_of_step}  # type: ignore[dict-item]
        steps = self._work.public(**{name: np.int32(keys) for name, keys in labels.items()})
        own = "SELECT * REPLACE (span - late AS span) " * self._work.late
        return f"{own}FROM ({rows}) JOIN {self._work.table(f'FROM {steps}')} USING (step)"

    def _sum(self, exact: Ints, of_unit: Sensitivity, axes: Sequence[Axis]) -> Sum:
        """Two spans of a person touch the same value only if each axis of time links them.

        Late rows may pass into the next key. Apart from the rest they would touch other values, so
        the limit holds for the squares of the two sums, and twice it for that of both together.
        """
        spans = self._work.span_of_step
        limits = [of_person(of_unit, [int(spans[-1]) + 1])]
        for of_step in (axis.of_step for axis in axes if axis.of_step is not None):
            key, span = np.unique([of_step, spans], axis=1)
            if len(key) == len(np.unique(key)):  # Each key lies within one span.
                limits.append(of_person(of_unit, [1] * (int(spans[-1]) + 1)))
            elif len(span) == len(np.unique(span)):  # Each span lies within one key.
                limits.append(of_person(of_unit, np.bincount(key).tolist()))
        if self._work.late:
            limits[1:] = [replace(each, l2_squared=2 * each.l2_squared) for each in limits[1:]]
        return Sum(exact, of_unit, min(limits, key=lambda limit: limit.l2_squared))

    def _bounded(self, rows: str, **changes: Any) -> "Bounded":
        kept = {name: value for name, value in vars(self).items() if name != "_known"}
        return Bounded(**{**kept, **changes, "_rows": rows})

    @classmethod
    def of(cls, found: Located, spans: Ints, key: Callable[[], int], names: Iterator[str]) -> Self:
        (store := found.scanned.store).shard()
        # It is the same for an id, whoever else is in the traces.
        person_hash = "person" if found.scanned.hashed else "hash(person::VARCHAR)"
        work = _Workings(store, spans, person_hash, key, names, found.may_be_late)
        rows = cls(axes=found.axes, _work=work, _rows=found.rows)
        most_steps = int(np.bincount(spans).max())
        return replace(rows, _in_step=1, _total=most_steps) if found.once_a_step else rows


class Bounded(Contributions):
    """Contributions after a cap or a weighting. Only these can be summed."""

    def sum(self, *axes: Axis) -> Sum:
        """Values that sum to T, none above M, have squares that sum to at most T × M. And keeping
        more axes apart only splits values, which makes the sum of their squares smaller."""
        squares = [squared for over, squared in self._squares if over <= set(axes)]
        if (total := self._total) is not None:
            largest = total
            if self._in_step:
                labels = [axis.of_step for axis in axes if axis.of_step is not None]
                _, steps = np.unique([self._work.span_of_step, *labels], axis=1, return_counts=True)
                largest = min(total, self._in_step * int(steps.max()))
            squares.append(total * largest)
        finer = self._known.get("sum")
        if finer and finer[0][: len(axes)] == axes:
            exact = finer[1].sum(axis=tuple(range(len(axes), finer[1].ndim)))
        else:
            self._known["sum"] = axes, (exact := self._totals(axes))
        return self._sum(exact, Sensitivity(min(squares), total), axes)

    def sum_with(
        self,
        own: Sequence[Axis],
        other: Contributions,
        axes: Sequence[Axis],
        limit: int,
        weight: int,
    ) -> Sum:
        """The other's sum and then this one, end to end on their second axes, for the cost of one.

        The other is weighted as by `weighted`, but into the room that a unit's squared length in
        this sum leaves. So the squares of both together stay within that room.
        """
        first = self.sum(*own)
        room = max(first.of_unit.l2_squared, (weight * other.one) ** 2 * limit)
        used = f"SELECT person, span, norm AS used FROM {self._norms(own, 2, None)}"
        norms = f"{other._norms(axes, 2, None)} LEFT JOIN ({used}) USING (person, span)"
        rows = other._fitted(norms, f"({room} - coalesce(used, 0))", str(weight))
        second = other._bounded(rows)._totals(axes)
        exact = np.hstack([second, first.exact.reshape(len(second), -1, *second.shape[2:])])
        return self._sum(exact, Sensitivity(room), [axis for axis in axes if axis in own])

    def sizes_by_norm(self, by: Axis, edges: Ints, over: Sequence[Axis]) -> Sum:
        """As `histogram` of the squared length, but a unit's one vote is its whole size."""
        assert self._total is not None
        assert by.of_step is not None
        exact = self._binned(by, edges, over, 2, "sum(size)")
        return self._sum(exact, Sensitivity(self._total**2, self._total), [by])


def entropy_of(store: Store, rows: str, axes: Sequence[Axis], most: int | None) -> np.ndarray:
    """−Σ p ln p over the rows' shares p of each key's total, as ln n − (Σ c ln c)/n."""
    keys, c = ", ".join(axis.name for axis in axes), f"least(n, {most or 'n'})"
    total, own, present = (
        dense_sums(
            store,
            f"SELECT {keys}, sum({term})::BIGINT FROM ({rows}) GROUP BY ALL",
            tuple(axis.size for axis in axes),
        )
        for term in (c, f"round({c} * ln({c}) * {_NAT})::BIGINT", "1")
    )
    total = np.maximum(total, 1)
    return np.where(present > 1, np.log(total) - own / _NAT / total, 0.0)
