"""Parts of a release, made from known counts with NumPy's noise."""

from datetime import date, timedelta
from fractions import Fraction

import numpy as np

import crowdveil
from crowdveil.estimate.from_counts import CountsEstimate
from crowdveil.estimate.intervals import total_interval, with_intervals
from crowdveil.model.area import unpack
from crowdveil.model.manifest import Caps, Guarantee, HabitCap, Terms
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.publication import MeasuredPart

PRIVACY = Guarantee(
    epsilon=1, delta=1e-6, unit="person-day", epsilon_whole_period=5, rho=1, rho_whole_period=1
)


def grid_and_period(first, days, grid="0.01deg"):
    start = date(2024, 5, 6) + timedelta(days=first)
    end = start + timedelta(days=days)
    box = "0,0,0.1,0.1"
    return unpack(crowdveil.Area(bbox=box, grid=grid, start=start, end=end, every="1h", tz="UTC"))


def rates(days, people=1000, grid="0.01deg"):
    """A town that is busiest in its middle and in the afternoon."""
    lat, lon = grid_and_period(0, 1, grid)[0].centres()
    places = np.exp(-np.hypot(lat - 0.045, lon - 0.045) / 0.015)
    hours = 1 - 0.5 * np.cos(np.arange(24 * days) * np.pi / 12)
    return np.outer(hours, people * places / places.sum())


def part(
    rng, truth, first=0, sd=20, factor=1.0, sides=("totals",), laplace=False, kept=None, cap=None
):
    """Without `kept`, every step is as likely to be dropped as any other."""
    period = grid_and_period(first, len(truth) // 24)[1]
    kept = rng.binomial(truth, 1 / factor) if kept is None else kept
    exact = {
        "counts": (kept, sd),
        "totals": (kept.sum(axis=1), 5 * sd),
        "habits": (kept.reshape(1, -1, 8, 3, kept.shape[1]).sum(axis=(1, 3)), 2 * sd),
        "losses": ((truth - kept).sum(axis=0)[None], 20 * sd),
    }
    measurements = {}
    for name in ("counts", *sides):
        values, spread = exact[name]
        if laplace:
            noise = Noise("discrete_laplace", Fraction(spread / 2**0.5))
            drawn = rng.laplace(values, noise.scale)
        else:
            noise = Noise("discrete_gaussian", Fraction(spread**2))
            drawn = rng.normal(values, spread)
        measurements[name] = Measurement(name, np.rint(drawn).astype(int), noise, Sensitivity(1))
    habits = HabitCap(most_squared=72, weight=1, band_seconds=10800, scale_factor=1, scale_error=0)
    caps = Caps(max_steps=cap or round(24 / factor), habits=habits if "habits" in sides else None)
    terms = Terms(mechanism="dp", privacy=PRIVACY, caps=caps, scale_factor=factor, budget_split={})
    return MeasuredPart(period, terms, measurements)


def estimated(*parts, grid="0.01deg"):
    days = sum(each.period.steps for each in parts) // 24
    return CountsEstimate(parts, *grid_and_period(0, days, grid))


def held(estimate, truth, block):
    """The share of a block's intervals that hold the truth."""
    made = with_intervals(estimate)
    return ((made.low <= truth) & (truth <= made.high))[block].mean()


def total_holds(estimate, truth, steps, cells):
    block = np.ix_(steps, cells)
    low, high = total_interval(estimate, steps, cells, estimate.mean[block].sum())
    return low <= truth[block].sum() <= high
