"""Plain arrays of rows, gathered by person."""

import logging
from dataclasses import dataclass
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.read.values import MISSING_IDS, Value, person_sql

_log = logging.getLogger(__name__)

_FLOATS = (float, np.floating)


@dataclass(frozen=True, eq=False)
class People:
    """Each person's total and ε depend on that person's rows alone."""

    ids: list[str]
    totals: Floats
    epsilons: Floats | None

    @classmethod
    def of(cls, values: ArrayLike, people: ArrayLike | None, epsilons: ArrayLike | None) -> Self:
        numbers = _numbers(values, "values")
        ids = np.arange(len(numbers)).astype(str) if people is None else _ids(people)
        own = None if epsilons is None else _numbers(epsilons, "personal_epsilons")
        if len(ids) != len(numbers) or (own is not None and len(own) != len(numbers)):
            raise InputError("people and personal_epsilons must have one entry for each value.")
        if own is not None and not (own >= 0).all():
            raise InputError(
                "personal_epsilons must be 0 or more, with none missing. Give 0 to leave someone "
                "out, and `epsilon` to those who made no choice."
            )
        named = ~np.isin(ids, MISSING_IDS)
        usable = named & np.isfinite(numbers)
        if not usable.all():
            _log.warning("Rows without an id or a finite value, dropped: %d.", (~usable).sum())
        names, person = np.unique(ids, return_inverse=True)
        totals = np.bincount(person[usable], numbers[usable], len(names)).astype(np.float64)
        present = np.bincount(person[usable], minlength=len(names)) > 0
        if own is None:
            return cls(names[present].tolist(), totals[present], None)
        strictest = np.full(len(names), np.inf)
        np.minimum.at(strictest, person, own)
        return cls(names[present].tolist(), totals[present], strictest[present])


def _unmasked(values: Any, missing: float | None) -> Any:
    """`np.asarray` would drop a mask, and show what lies under it."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    return np.where(np.ma.getmaskarray(values), np.array(missing), values.data)


def _numbers(values: ArrayLike, name: str) -> Floats:
    try:
        numbers = np.asarray(_unmasked(values, np.nan), np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = None
    if numbers is None or numbers.ndim != 1:
        raise InputError(f"{name} must be a list or a column of numbers, one for each row.")
    return numbers


def _lost_digits(id_: Any, single: bool) -> bool:
    exact_below = 2 ** (24 if single or isinstance(id_, np.float32) else 53)
    return bool(exact_below <= abs(id_) < np.inf)


def _ids(people: Any) -> np.ndarray:
    """Spelled as in traces, so that one person cannot come under two ids."""
    column = np.asarray(_unmasked(people, None), object)
    if column.ndim != 1:
        raise InputError("people must be a list or a column of ids, one for each row.")
    single = hasattr(people, "__array__") and np.asarray(people).dtype == np.float32
    if any(_lost_digits(id_, single) for id_ in column if isinstance(id_, _FLOATS)):
        raise InputError(
            "Some ids are floating-point numbers and have lost digits, so different people would "
            "count as one. Give the ids as integers or as text."
        )
    # NaN, alone among values, is not equal to itself.
    texts = [
        None if id_ is None or (isinstance(id_, _FLOATS) and id_ != id_) else str(id_)
        for id_ in column
    ]
    with duckdb.connect() as database:
        database.register("ids", pa.table({"id": pa.array(texts, pa.string())}))
        try:
            tidy = database.execute(
                f"SELECT coalesce({person_sql(Value('id', 'VARCHAR'))}, '') AS id FROM ids"
            ).fetchnumpy()
        except duckdb.InvalidInputException as error:
            raise InputError(str(error).partition(": ")[2]) from error
    return np.asarray(tidy["id"], object)
