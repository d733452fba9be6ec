"""Our error beside the best plain noise, over budgets, steps and periods, at the same two ε."""

import numpy as np

import crowdveil
from benchmarks import rivals
from benchmarks.figure import Figure

EPSILONS = (0.1, 1, 10)
# A data set, its first day, and pairs of a number of days and the hours in a step.
SETTINGS = (
    ("fare_cards", "2024-05-06", [(1, 0.25), (2, 1), (2, 6), (1, 24), (2, 24)]),
    ("mibici", "2015-10-05", [(1, 0.25), (1, 24), (7, 1), (7, 24), (30, 6), (30, 24)]),
    ("mibici", "2015-01-01", [(365, 6), (365, 24)]),
    ("cab_week", "2008-05-19", [(1, 0.25), (1, 1), (7, 6), (7, 24)]),
    ("check_ins", "2010-04-20", [(7, 1), (180, 24)]),
    ("commuters", "2024-05-06", [(1, 1), (7, 24)]),
)
_VALUES = 12_000  # Small tables are released again and again, until there are about so many.


def sweep(data):
    for name, start, shapes in SETTINGS:
        for days, hours in shapes:
            case = getattr(data, name).during(start, days, hours)
            for unit in ("person", "person-day")[: 1 + (days > 1)]:
                for epsilon in EPSILONS:
                    label = f"{name}, {days}d in steps of {hours:g}h, ε = {epsilon} per {unit}"
                    yield Figure(label, times_plain(case, unit, epsilon), at_most=1.05)


def times_plain(case, unit, epsilon):
    repeats = int(np.clip(_VALUES / case.truth.size, 2, 20))
    squared = np.mean([_rmse(case, unit, epsilon) ** 2 for _ in range(repeats)])
    whole = crowdveil.plan(case.area, epsilon=epsilon, unit=unit).epsilon_whole_period
    plain = rivals.best_plain(case, unit, epsilon, whole, 2 * repeats)
    # Where a count is wrong once in thousands of values, a ratio would be chance.
    return max(squared**0.5, 0.05) / max(plain.rmse, 0.05)


def _rmse(case, unit, epsilon):
    try:
        made = crowdveil.release(case.traces, case.area, epsilon=epsilon, unit=unit)
    except crowdveil.InputError:  # Too few to be told from none.
        return case.rmse(0)
    return case.rmse(*case.columns(made, "count"))


ROWS = {"sweep": sweep}
