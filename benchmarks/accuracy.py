"""How close DP releases come to the truth, at ε = 1 and δ = 1e-6."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

import crowdveil
from benchmarks import rivals
from benchmarks.figure import REPEATS, Figure

BANDS = (1, 2, 5, 10, 20, 50)  # where each starts


def against_plain(case, unit, *, ratio=None, total=None, at_most=None, libraries=False):
    truth, rng = case.truth, np.random.default_rng(0)
    busy = truth.mean(axis=0) >= 5
    scores, widths, bands = [], [], []
    for release in _releases(case, unit):
        count, low, high = case.columns(release, "count", "low", "high")
        held = (low <= truth) & (truth <= high)
        widths.append((high - low).mean())
        band = np.digitize(count, BANDS).ravel()
        bands.append([np.bincount(band, each, len(BANDS) + 1)[1:] for each in (held.ravel(), None)])
        in_busy = held[:, busy].mean() if busy.any() else np.nan
        missed = abs(count.sum() / truth.sum() - 1)
        scores.append(
            [case.rmse(count), held.mean(), in_busy, missed, sums_held(case, release, rng)]
        )
    rmse, held, in_busy, missed, sums = np.mean(scores, axis=0)
    plain = rivals.best_plain(case, unit)
    yield Figure("RMSE", rmse, at_most=at_most)
    yield Figure("RMSE of all zeros", case.rmse(0))
    kind = "Gaussian" if plain.gaussian else "Laplace"
    yield Figure(f"RMSE of the best plain noise ({kind}, cap {plain.cap})", plain.rmse)
    if unit == "person-day":
        whole = release.manifest["privacy"]["epsilon_whole_period"]
        yield Figure("ε over the whole period", whole)
        equal = rivals.best_plain(case, unit, whole, whole)
        yield Figure("RMSE of the best plain noise within that alone", equal.rmse)
    yield Figure("times lower than plain noise", plain.rmse / rmse, at_least=ratio)
    yield Figure("% of intervals that hold the truth", 100 * held, at_least=87)
    if busy.any():
        yield Figure("the same in cells of 5 or more", 100 * in_busy, at_least=83, at_most=97)
    inside, sizes = np.sum(bands, axis=0)
    worst = min(inside[sizes >= 200] / sizes[sizes >= 200])
    yield Figure("the same in the worst band of the estimate", 100 * worst, at_least=85)
    yield Figure("mean width of an interval", np.mean(widths))
    yield Figure("% of sums' intervals that hold the truth", 100 * sums, at_least=87)
    yield Figure("% error of the total", 100 * missed, at_most=total)
    if libraries:
        for name, run in (("OpenDP", rivals.run_opendp), ("PipelineDP", rivals.run_pipeline_dp)):
            error, seconds = run(case, unit, plain)
            yield Figure(f"RMSE of {name}", error)
            yield Figure(f"seconds of {name}, from presence", seconds)


def sums_held(case, release, rng):
    """Random districts, as often busy as not, and the city: for a day and for the period."""
    lat, lon = (centres[0] for centres in case.columns(release, "lat", "lon"))
    per_day, held = 24 // case.hours, []
    for trial in range(24):
        weights = case.truth.sum(axis=0) / case.truth.sum() if trial % 2 else None
        middle = rng.choice(len(lat), p=weights)
        nearest = np.argsort(np.hypot(lat - lat[middle], lon - lon[middle]))
        cells = nearest[: (4, 12, 40, len(lat))[trial // 6]]
        day = int(rng.integers(case.shape[0] // per_day))
        date = datetime.fromisoformat(case.start).date() + timedelta(days=day)
        steps = slice(day * per_day, (day + 1) * per_day) if trial % 3 else slice(None)
        total = release.total(cells, date if trial % 3 else None)
        held.append(total.low <= case.truth[steps, cells].sum() <= total.high)
    return np.mean(held)


def little_data(data):
    for people in (3, 12, 50):
        case = data.cab_week.with_first(people)
        for unit in ("person", "person-day"):
            errors = [
                case.rmse(*case.columns(each, "count"))
                for each in _releases(case, unit, allow_empty=True)
            ]
            allowed = 1.05 * rivals.best_plain(case, unit).rmse + 0.02
            yield Figure(f"RMSE with {people} cabs per {unit}", np.mean(errors), at_most=allowed)


def sudden_crowd(data):
    """100 people for three hours, at a random time, in a busy or a random cell by turns."""
    case, rng = data.cab_week, np.random.default_rng(0)
    west, south, *_ = case.bbox
    start = datetime.fromisoformat(case.start).replace(tzinfo=UTC)
    busiest, shown = np.argsort(-case.truth.sum(axis=0)), []
    for trial in range(REPEATS):
        cell, step = rng.choice(busiest[: 30 if trial % 2 else None]), int(rng.integers(165))
        row, column = divmod(cell, 18)
        visitors = [
            {
                "person": f"visitor {number}",
                "time": start + timedelta(hours=step + hour, minutes=30),
                "lat": south + (row + 0.5) * case.degrees,
                "lon": west + (column + 0.5) * case.degrees,
            }
            for number in range(100)
            for hour in range(3)
        ]
        traces = pa.concat_tables([case.traces, pa.Table.from_pylist(visitors, case.traces.schema)])
        (count,) = case.columns(
            next(_releases(replace(case, traces=traces), "person-day")), "count"
        )
        shown.append((count - case.truth)[step : step + 3, cell].mean())
    yield Figure("% of the crowd that shows", np.mean(shown), at_least=75, at_most=135)
    yield Figure("% of releases that show over half of it", 100 * np.mean(np.array(shown) > 50))


def _releases(case, unit, **options):
    for _ in range(REPEATS):
        yield crowdveil.release(case.traces, case.area, epsilon=1, unit=unit, **options)


ROWS = {
    "cabs-day": lambda data: against_plain(
        data.cab_week, "person-day", ratio=2.3, total=10, libraries=True
    ),
    "cabs-person": lambda data: against_plain(data.cab_week, "person", ratio=1.45, libraries=True),
    "check-ins": lambda data: against_plain(
        data.check_ins, "person", ratio=1.3, at_most=0.89, libraries=True
    ),
    "bike-share-week": lambda data: against_plain(
        data.mibici.during("2015-10-05", 7), "person-day", at_most=0.9
    ),
    "bike-share-days": lambda data: against_plain(data.mibici, "person", at_most=2.3),
    "fare-cards": lambda data: against_plain(data.fare_cards, "person", ratio=0.95),
    "vessels": lambda data: against_plain(data.vessels, "person-day"),
    "bikes": lambda data: against_plain(data.bikes, "person"),
    "commuters": lambda data: against_plain(data.commuters, "person"),
    "little-data": little_data,
    "crowd": sudden_crowd,
}
