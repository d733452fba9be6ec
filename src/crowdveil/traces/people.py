"""Presence person by person, for the models that are fitted on a prior."""

import numpy as np
from scipy import sparse

from crowdveil.domain.arrays import Ints
from crowdveil.traces.presence import Presence

_MOST_PERSON_STEPS = 30_000_000


def visits_by_person(presence: Presence) -> sparse.csr_array:
    """(people, cells): the steps that each person spent in each cell."""
    person, cell, visits = _columns(
        presence,
        f"""SELECT (dense_rank() OVER (ORDER BY person) - 1)::INTEGER, cell, visits
        FROM (
            SELECT person, cell, count(*)::INTEGER AS visits FROM ({presence.rows}) GROUP BY ALL
        )""",
    )
    return sparse.csr_array((visits, (person, cell)), (person.max(initial=0) + 1, presence.cells))


def steps_by_person(presence: Presence) -> list[Ints]:
    """Person, step and cell. Of a very large crowd, it is the same sample of people each time."""
    return _columns(
        presence,
        f"""SELECT number, step, cell FROM ({presence.rows}) JOIN (
            SELECT person, row_number() OVER (ORDER BY hash({presence.person_hash}), person) - 1
                AS number
            FROM (SELECT DISTINCT person FROM ({presence.rows}))
        ) USING (person)
        WHERE number < {max(_MOST_PERSON_STEPS // presence.steps, 1)} ORDER BY ALL""",
    )


def _columns(presence: Presence, query: str) -> list[Ints]:
    return [np.asarray(column) for column in presence.database.sql(query).fetchnumpy().values()]
