"""Presence person by person, for the models that are fitted on a prior."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from crowdveil.kernel import Located
from crowdveil.model.arrays import Ints

_MOST_PERSON_STEPS = 30_000_000
# The order of the prior's people reaches the sensor, so it follows from their own ids alone.
_ORDER = "md5(person::VARCHAR)"


def visits_by_person(
    presence: Located, stretch_of_step: Ints
) -> tuple[sparse.csr_array, sparse.csr_array]:
    """The steps that a person spent in each cell during a stretch, and in all.

    Both have a row for each person and stretch from 0 in which that person was present.
    """
    labels = {"step": np.arange(presence.period.steps), "stretch": stretch_of_step}
    presence.database.register("stretches", pa.table(labels))
    person, stretch, cell, visits = _columns(
        presence,
        f"""SELECT (dense_rank() OVER (ORDER BY {_ORDER}) - 1)::INTEGER,
            stretch, cell, visits
        FROM (
            SELECT person, stretch::TINYINT AS stretch, cell, count(*)::INTEGER AS visits
            FROM ({presence.rows}) JOIN stretches USING (step) GROUP BY ALL
        ) ORDER BY ALL""",
    )
    people, used = int(person.max()) + 1, stretch >= 0
    in_all = sparse.csr_array((visits, (person, cell)), (people, presence.grid.size))
    rows, row = np.unique(people * stretch[used].astype(int) + person[used], return_inverse=True)
    shape = (len(rows), presence.grid.size)
    return sparse.csr_array((visits[used], (row, cell[used])), shape), in_all[rows % people]


def steps_by_person(presence: Located) -> list[Ints]:
    """Person, step and cell. Of a very large crowd, it is the same sample of people each time."""
    return _columns(
        presence,
        f"""SELECT number, step, cell FROM ({presence.rows}) JOIN (
            SELECT person, row_number() OVER (ORDER BY {_ORDER}) - 1 AS number
            FROM (SELECT DISTINCT person FROM ({presence.rows}))
        ) USING (person)
        WHERE number < {max(_MOST_PERSON_STEPS // presence.period.steps, 1)} ORDER BY ALL""",
    )


def _columns(presence: Located, query: str) -> list[Ints]:
    return [np.asarray(column) for column in presence.database.sql(query).fetchnumpy().values()]
