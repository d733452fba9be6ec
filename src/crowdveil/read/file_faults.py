"""Finds a file that was misread as a whole, which would leave a part of the crowd uncounted."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from crowdveil.model.box import Box
from crowdveil.model.errors import InputError
from crowdveil.read.fixes import (
    BAD_TIME,
    DAY_NUMBER,
    DAY_NUMBERS,
    FAULTS,
    MISSHAPEN,
    NO_FIX,
    UNLISTED,
    Fixes,
    fault_sql,
)
from crowdveil.read.in_box import inside_sql, offsets_sql, swapped_sql
from crowdveil.read.inputs import Inputs
from crowdveil.read.summary import GARBLED, SWAPPED, describe_tally
from crowdveil.read.values import quoted

_STRAY = 1 / 20  # Of a file's rows inside the area, so many may truly lie in its mirror image.
_NEAR_DEGREES = 10  # Nearer than this, it is a neighbouring town: Cairo's is Alexandria.
_SWAPPED, _INSIDE, _ELSEWHERE, _GARBLED = "swapped", "inside", "elsewhere", "garbled"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # the folder of the rows that lack one


@dataclass(frozen=True)
class Rows:
    """Those of one file that met one fate."""

    file: str
    fate: str
    count: int
    ids: frozenset[str]  # two of them, if there are several


def may_hide_a_file(inputs: Inputs, unusable: dict[str, int], swapped: int, used: int) -> bool:
    """Whether the tallies of a scan give cause for another pass."""
    if inputs.by_path:
        return False
    lost = sum(rows for fault, rows in unusable.items() if fault not in (NO_FIX, UNLISTED))
    sizes = [size for each in inputs.read if (size := each.rows + each.misshapen)]
    of_a_file = len(sizes) > 1 and lost and 2 * sum(unusable.values()) > min(sizes)
    return bool(swapped or of_a_file or lost > _STRAY * used)


def rows_by_file(fixes: Fixes, box: Box, day_numbers: bool) -> list[Rows]:
    """`day_numbers` says that times in early 1970 are not meant."""
    found = fixes.run(
        "Checking each file",
        f"""SELECT origin, CASE
                WHEN code = {-len(FAULTS)} THEN '{_ELSEWHERE}'
                WHEN {day_numbers} AND code = 0 AND {DAY_NUMBER} THEN {quoted(DAY_NUMBERS)}
                WHEN code = 0 AND {inside_sql(box)} THEN '{_INSIDE}'
                WHEN (lat != 0 OR lon != 0) AND {swapped_sql(box)} THEN '{_SWAPPED}'
                WHEN code = 0 THEN '{_ELSEWHERE}'
                WHEN {[*FAULTS]}[-code] = '{BAD_TIME}' AND {GARBLED} THEN '{_GARBLED}'
                ELSE {[*FAULTS]}[-code] END,
            count(*), [min(person)::VARCHAR, max(person)::VARCHAR]
        FROM (SELECT *, {fault_sql(FAULTS, "0")} AS code, {offsets_sql(box)} FROM ({fixes.sql()}))
        GROUP BY ALL""",
    )
    found += [(name, MISSHAPEN, rows, []) for name, rows in fixes.inputs.misshapen.items() if rows]
    return [Rows(name, fate, rows, frozenset(ids) - {None}) for name, fate, rows, ids in found]


def refuse_misread_files(found: Sequence[Rows], box: Box) -> None:
    """Unless each file holds one person, who must not decide that."""
    ordered = sorted(found, key=lambda rows: rows.file)
    files = {name: list(own) for name, own in groupby(ordered, lambda rows: rows.file)}
    if not any(map(_several_people, files.values())):
        return
    west, _, east, _ = box.degrees
    far = abs((west + east) / 2 - box.middle_latitude) > _NEAR_DEGREES
    for name, own in files.items():
        tally = {rows.fate: sum(r.count for r in own if r.fate == rows.fate) for rows in own}
        swapped, inside, elsewhere, garbled = (
            tally.pop(fate, 0) for fate in (_SWAPPED, _INSIDE, _ELSEWHERE, _GARBLED)
        )
        widely = _several_people([rows for rows in own if rows.fate == _SWAPPED])
        many = swapped > _STRAY * inside and (widely or swapped > inside + elsewhere)
        if many and (far or not inside):
            raise InputError(
                f"In {name}, {swapped:,} rows lie in the area only the other way round, and "
                f"{inside:,} as they are. {SWAPPED}, correct its header, or leave it out."
            )
        usable = swapped + inside + elsewhere
        lost = tally | ({BAD_TIME: tally.get(BAD_TIME, 0) + garbled} if garbled else {})
        misread = garbled > usable or (not usable and lost.keys() - {NO_FIX})
        if misread and len(files) > 1 and _NO_VALUE not in name:
            raise InputError(
                f"{'Most' if usable else 'All'} rows of {name} cannot be used "
                f"({describe_tally(lost)}). Save it like the other files, or leave it out."
            )


def _several_people(found: Sequence[Rows]) -> bool:
    return len(frozenset().union(*(rows.ids for rows in found))) > 1
