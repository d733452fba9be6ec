"""`release`: from traces to counts that may be published."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from crowdveil.api.options import ReadingAndLooks
from crowdveil.model.area import Area
from crowdveil.model.period import Moment
from crowdveil.read.options import Traces
from crowdveil.releases.publishing import published
from crowdveil.releases.result import Release


def release(
    traces: Traces,
    area: Area | Mapping[str, Any] | None = None,
    *,
    count: str | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    unit: str | None = None,
    max_steps: int | None = None,
    by: str | None = None,
    stay: str | None = None,
    stay_radius: str | None = None,
    night: str | None = None,
    mechanism: str | None = None,
    prior: Traces | Release | None = None,
    prior_epsilon: float | None = None,
    prior_is_public: bool = False,
    prior_start: Moment | None = None,
    prior_end: Moment | None = None,
    rmse: float | None = None,
    distortion: float | None = None,
    exact: bool = False,
    places: int | None = None,
    objective: str | None = None,
    sampler: str = "builtin",
    append: str | os.PathLike[str] | Release | None = None,
    output: str | os.PathLike[str] | None = None,
    noun: str | None = None,
    allow_empty: bool = False,
    ledger: str | os.PathLike[str] | None = None,
    name: str | None = None,
    fresh: bool = False,
    engine: str = "duckdb",
    **reading: Unpack[ReadingAndLooks],
) -> Release:
    """Publishes noisy counts in each cell and step. Every call spends the budget.

    Facts about the raw data, such as dropped rows, go to the `crowdveil` logger and never into
    the release.

    Args:
        traces: Files, folders or globs, or pandas, Polars or Arrow tables.
        area: The cells and steps, as an `Area` or a dict of its arguments. Any of `bbox`, `grid`,
            `start` and `end` that are missing are chosen privately, from a share of `epsilon`.
        count: `"people"`, each in their last cell of a step (the default); `"visitors"`, in every
            cell they are seen in; `"events"`, one for each row; `"departures"` or `"arrivals"` of
            trips; or `"homes"`.
        epsilon: The privacy budget. Smaller is more private, and 1 is a common choice.
        delta: 1e-6 if left out. 0 gives pure DP, with discrete Laplace noise.
        unit: What is protected: `"person"` (the default), `"person-day"` for one local day, or
            `"trip"` for a table with no person.
        max_steps: The steps or events counted for each unit. Chosen privately if left out.
        by: A breakdown within the same budget, such as `"mode=bus,tram"`: a column, and the values
            to publish. All others count as `other`.
        stay: Where rows are not trips and have no trip's id, a trip leads from one stay of this
            length to the next. `"15m"` if left out, and `"0"` takes each change of cell.
        stay_radius: How far a stay may reach. `"200m"` if left out.
        night: The local hours that show where someone lives. `"20:00-06:00"` if left out.
        mechanism: `"dp"` (the default), or at a given error the least leakage about the counts
            (`"pamdrm-agg"`) or about the worst-off person (`"pamdrm-user"`), or a trained network
            (`"adversarial"`, which is not DP).
        prior: For all but `dp`: an earlier release or its folder, or traces.
        prior_epsilon: For `pamdrm-agg`: makes a prior of traces private with this budget, which
            the stated guarantee includes.
        prior_is_public: Confirms that a prior made of traces needs no protection.
        prior_start: Leaves out the prior's rows before this.
        prior_end: Leaves out the prior's rows from this on. At most the area's start.
        rmse: For all but `dp`: the error to aim for in each cell.
        distortion: The same aim as the Euclidean distance of a whole step's counts.
        exact: For a small group: solves its finite model. Not DP, and discloses the head count.
        places: With `exact`: how many of the prior's busiest cells to follow.
        objective: For `adversarial`: `"aggregate"` (the default) or `"worst-user"`.
        sampler: `"opendp"` draws the noise with OpenDP, which is far slower.
        append: An earlier release or its folder, to carry on up to the area's `end`. Its rows
            are copied, and its cells, terms and options for reading are used.
        output: A new folder to save the result in. `{date}` in its name stands for the last day,
            and then the latest folder that is so named is appended to.
        noun: What pages and summaries call one id, such as `"cab"`. By default it follows the
            column's name.
        allow_empty: Publishes even when the noisy number of units cannot be told from none.
        ledger: A file made by `budget_init`, which is charged before any noise is drawn.
        name: Identifies the request to the ledger, in place of `output`. Repeating a finished
            request gives the stored result, and neither reads the traces nor spends anything.
        fresh: Charges the ledger again for a finished request.
        engine: `"spark"` reads, bins and caps on Spark. A Spark DataFrame implies it.

    Example:
        >>> city = crowdveil.simulate(people=1000, days=1)
        >>> made = crowdveil.release(city.table, city.area("5km"), epsilon=1)
        >>> made.table.column_names
        ['cell', 'time', 'lat', 'lon', 'count', 'low', 'high', 'noisy']
    """
    return published("release", locals())
