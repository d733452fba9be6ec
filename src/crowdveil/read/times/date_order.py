"""Settles the order of day, month and year in dates such as 03/04/2024 and 03/04/24.

Each row rules out the orders that cannot read it, and an order is taken only if no other is left
that would read some row differently. More rows only ever rule out more. So one person's rows can
bring about a refusal, but never another reading of the others.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from crowdveil.model.errors import InputError
from crowdveil.read.times.parsing import SHORT_YEAR, DateOrder
from crowdveil.read.times.zones import EARLIEST, LATEST

ORDERS: tuple[DateOrder, ...] = ("day", "month", "year")
_PAIRS = list(combinations(ORDERS, 2))


@dataclass(frozen=True)
class Clue:
    """Rows that agree on what they say about the order."""

    example: str
    fits: frozenset[DateOrder]
    differing: list[tuple[DateOrder, DateOrder]]
    matters: bool  # False for a two-digit year that is outside the period however it is read

    @classmethod
    def of(cls, example: str, matters: bool, *flags: bool) -> "Clue":
        fits = frozenset(order for order, flag in zip(ORDERS, flags[:3], strict=True) if flag)
        differing = [pair for pair, flag in zip(_PAIRS, flags[3:], strict=True) if flag]
        return cls(example, fits, differing, matters)


def clues_sql(readings: str, period: tuple[int, int] | None) -> str:
    """Arguments for `Clue.of`, from rows with `raw_time` and a column `day_first` and so on.

    Nearly any 19/05/08 could be from 2019 as well as from 2008. The period, which is public,
    tells them apart: a date that one of them puts inside it rules out the other.
    """
    start, end = period or (EARLIEST, LATEST)

    def within(order: str, low: int, high: int) -> str:
        return f"coalesce({order}_first >= {low} AND {order}_first < {high}, false)"

    year_first = within("year", start, end)
    year_last = f"({within('day', start, end)} OR {within('month', start, end)})"
    fits = [
        f"{within(order, EARLIEST, LATEST)} AND "
        + (f"{year_first} >= {year_last}" if order == "year" else f"{year_last} >= {year_first}")
        for order in ORDERS
    ]
    differ = [f"{one}_first IS DISTINCT FROM {other}_first" for one, other in _PAIRS]
    matters = f"{year_first} OR {year_last} OR NOT regexp_matches(raw_time, '{SHORT_YEAR}')"
    return f"SELECT min(raw_time), {', '.join([matters, *fits, *differ])} {readings} GROUP BY ALL"


def settle(clues: Sequence[Clue]) -> tuple[DateOrder, ...]:
    """One order, or several if they differ only on rows that do not matter."""
    clues = [clue for clue in clues if clue.fits and clue.differing]
    clues = sorted(clues, key=lambda c: (len(c.fits), c.example))
    left = set(ORDERS)
    for number, clue in enumerate(clues):
        if not left & clue.fits:
            other = next((c for c in clues[:number] if not c.fits & clue.fits), clues[0])
            one, two = sorted((other, clue), key=lambda c: sorted(c.fits))
            raise InputError(
                f"The dates mix {_words(one.fits)} ({one.example!r}) and {_words(two.fits)} "
                f"({two.example!r}). Only one can be right. {_remedy(one.example)}"
            )
        left &= clue.fits
    doubts = [clue for clue in clues if any(left.issuperset(pair) for pair in clue.differing)]
    for clue in doubts:
        if clue.matters:
            raise InputError(
                f"The time {clue.example!r} could be {_words(left)}. {_remedy(clue.example)}"
            )
    orders = tuple(order for order in ORDERS if order in left)
    return orders if doubts else orders[:1]


def describe_orders(orders: tuple[DateOrder, ...]) -> list[str]:
    return [f"dates with the {orders[0]} first"] if len(orders) == 1 else []


def _words(orders: set[DateOrder] | frozenset[DateOrder]) -> str:
    return " or ".join(f"{order}-first" for order in ORDERS if order in orders)


def _remedy(example: str) -> str:
    year = "%y" if re.match(SHORT_YEAR, example) else "%Y"
    return f"Say which with --time-format, such as '%d/%m/{year} %H:%M' or '%m/%d/{year} %H:%M:%S'."
