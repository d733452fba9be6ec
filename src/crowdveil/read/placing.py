"""SQL for why a row that was read is not counted. None of it looks at another row."""

from collections.abc import Sequence

from crowdveil.model.box import Box
from crowdveil.model.period import Period
from crowdveil.read.fixes import DAY_NUMBER, DAY_NUMBERS, FAULTS
from crowdveil.read.in_box import inside_sql, swapped_sql
from crowdveil.read.values import quoted

OUTSIDE_PERIOD, OUTSIDE_AREA, UNLABELLED = "outside the period", "outside the area", "in no part"
SWAPPED = "outside the area, but inside if swapped"


def faults_in(box: Box, period: Period, labels: Sequence[str]) -> dict[str, str]:
    """For rows that have their `cell`, and their `part` if there are labels."""
    return FAULTS | {
        DAY_NUMBERS: f"{DAY_NUMBER} AND NOT ({in_period_sql(period)})",
        OUTSIDE_PERIOD: f"NOT ({in_period_sql(period)})",
        SWAPPED: f"cell < 0 AND {swapped_sql(box)} AND NOT ({inside_sql(box)})",
        OUTSIDE_AREA: "cell < 0",
        UNLABELLED: "part IS NULL" if labels else "false",
    }


def in_period_sql(period: Period) -> str:
    return f"micros >= {period.start * 10**6} AND micros < {period.end * 10**6}"


def label_sql(labels: Sequence[str]) -> str:
    """Which of them `label` is, ignoring case and then a decimal's last zeros: 1.0 is 1, 01 not."""
    spellings = ("lower({})", r"regexp_replace({}, '^(-?\d+)(?:(\.\d*[1-9])|\.)0*$', '\1\2')")
    cases = [
        f"WHEN {spelling.format('label')} = {spelling.format(quoted(text))} THEN {number}"
        for spelling in spellings
        for number, text in enumerate(labels)
    ]
    return f"CASE {' '.join(cases)} END"
