"""Runs a few lines of a statistic in a real session."""

import numpy as np
from builders import table

from crowdveil.kernel import Budget, Price, Run, Source, rehearsal
from crowdveil.ledger.account import Request
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions

PRICE = Price.of(Budget(1, 1e-6), Unit.PERSON)


def in_session(work, rows=None, price=PRICE, seed=0, labels=()):
    """What `work(session)` gives. The same seed gives the same secret key."""
    options, found = ReadOptions({}, label="mode" if labels else None), []
    sources = [] if rows is None else [Source(table(rows), options, labels=labels)]

    def measure(session):
        found.append(work(session))
        return Drawn({})

    with (
        rehearsal(np.random.default_rng(seed).bytes),
        Run(Request(command="test"), price, None, sources) as run,
    ):
        run.draw(measure)
    return found[0]
