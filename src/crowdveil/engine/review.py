"""What became of the rows, for the curator's eyes only."""

import logging
from dataclasses import dataclass
from functools import partial

from crowdveil.engine.scanning import AnyFixes, check_times, digested, surveyed
from crowdveil.model.box import Box
from crowdveil.model.period import Period
from crowdveil.read.file_faults import may_hide_a_file, refuse_misread_files, rows_by_file
from crowdveil.read.summary import describe_tally, nothing_inside, report_unusable, summary_of

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RowCounts:
    used: int
    unusable: dict[str, int]
    outside: dict[str, int]
    swapped: int  # of those outside the area: they would be inside with lat and lon exchanged


def review_rows(fixes: AnyFixes, box: Box, period: Period, rows: RowCounts) -> None:
    """Refuses traces that were misread, whoever is in the area, and reports on the rest."""
    readable = rows.used + sum(rows.outside.values())
    if rows.unusable and not readable:
        summary_of(digested(fixes), fixes.layouts)  # It refuses, and names the cause.
    if may_hide_a_file(fixes.inputs, rows.unusable, rows.swapped, rows.used):
        shares = surveyed(fixes, partial(rows_by_file, box=box))
        refuse_misread_files([each for share in shares for each in share], box)
    check_times(fixes, rows.unusable, readable)
    _log.info("Read as %s.", "; ".join(fixes.layouts))
    _log.info("Rows used: %s", describe_tally({"inside": rows.used, **rows.outside}))
    report_unusable("Rows", rows.unusable)
    if rows.swapped:
        _log.warning(
            "Rows left out that would be inside with latitude and longitude exchanged: %s. If "
            "some files have them the wrong way round, correct their headers.",
            f"{rows.swapped:,}",
        )


def why_nothing_inside(fixes: AnyFixes, box: Box, period: Period) -> str:
    found = digested(fixes)
    if found.usable is None:
        return "The traces are empty: they have no rows. Check that the export finished."
    return str(nothing_inside(found.usable, box, period))
