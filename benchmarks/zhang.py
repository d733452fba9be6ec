"""Zhang et al.'s experiments again, with true leakage and errors measured against the truth.

Their 20 people in 10 places have 10 million count vectors, so that group gets the city-scale
model. Its leakage is an upper bound, and none is known for EoPDPR. The exact model takes the
few who move most among the two busiest places and everywhere else.
"""

import json
from dataclasses import dataclass

import numpy as np
from scipy import sparse, spatial

from benchmarks import zhang_plots
from benchmarks.figure import Figure
from benchmarks.instances import MODELS
from crowdveil.attacks.baselines import Dmlm
from crowdveil.attacks.bits import Bits
from crowdveil.attacks.small_group import (
    HORIZON,
    MECHANISMS,
    GroupAttack,
    fit_group,
    group_points,
    silent_distortion,
)
from crowdveil.attacks.tracks import Crowd
from crowdveil.leakage.crowd_model import History, fit_crowd_model, regime_of_step
from crowdveil.leakage.finite import laplace
from crowdveil.leakage.finite.eopdpr import Eopdpr
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.leakage.finite.running import run
from crowdveil.leakage.finite.solvers import score
from crowdveil.leakage.user_sensor import UserSensor
from crowdveil.leakage.water_filling import WaterFilling
from crowdveil.leakage.whereabouts import Whereabouts
from crowdveil.model.area import Area, unpack

PEOPLE, PLACES, RUNS, SHARE = 20, 10, 40, 0.2
HISTORY, START, END = "2010-04-20", "2010-09-01", "2010-09-08"  # the paper's week
# An RMSE, or for EoPDPR one over the price of a wrong place. They span the same distortions.
SETTINGS = {
    "pamdrm-agg": (0.1, 0.2, 0.35, 0.5, 0.7, 0.9),
    "pamdrm-user": (0.1, 0.2, 0.35, 0.5, 0.7, 0.9),
    "eopdpr": (0.06, 0.1, 0.15, 0.25, 0.3, 0.35, 0.42),
    "dmlm": (0.15, 0.25, 0.4, 0.55, 0.75, 1.0),
}


@dataclass(frozen=True)
class CheckIns:
    """Hour by hour, each person is at their latest check-in among the busiest places."""

    before: np.ndarray  # (people, steps), the most active person and the busiest place first
    during: np.ndarray
    kilometres: np.ndarray  # between places

    @classmethod
    def of(cls, data):
        fixes = data.check_ins.traces
        person = np.unique(fixes["person"].to_numpy(), return_inverse=True)[1]
        since = fixes["time"].to_numpy() - np.datetime64(HISTORY)
        hour = since / np.timedelta64(1, "h")
        degrees = np.column_stack([fixes["lat"], fixes["lon"]])
        cells, cell = np.unique(np.floor(100 * degrees), axis=0, return_inverse=True)
        first, end = (_hours(day) for day in (START, END))
        inside = hour >= 0
        people = np.argsort(-np.bincount(person[inside]), kind="stable")[:PEOPLE]
        inside &= np.isin(person, people)
        places = np.argsort(-np.bincount(cell[inside]), kind="stable")[:PLACES]
        paths = []
        for each in people:
            rows = np.flatnonzero(inside & (person == each) & np.isin(cell, places))
            rows = rows[np.argsort(hour[rows], kind="stable")]
            latest = np.maximum(np.searchsorted(hour[rows], np.arange(end) + 1) - 1, 0)
            paths.append((cell[rows[latest], None] == places).argmax(axis=1))
        points = cells[places] * [1.11, 1.11 * np.cos(np.radians(40.74))]
        return cls(
            *np.split(np.array(paths), [first], axis=1), spatial.distance.cdist(points, points)
        )

    def few(self, people):
        """Those who move most among the two busiest places and the rest, with their model."""
        before, during = np.minimum(self.before, 2), np.minimum(self.during, 2)
        movers = np.argsort(-np.count_nonzero(np.diff(before), axis=1), kind="stable")[:people]
        model = fit_group(before[movers], 3)
        return model, _attack(model, np.tile(during[movers].T, (RUNS, 1, 1)), 1 - np.eye(3))


def two_people():
    model, rng = parse_model(MODELS["D"]), np.random.default_rng(0)
    away = np.full((400, HORIZON, 2), 0.1)
    away[:, 0, 1] = 0.2
    attack = _attack(model, (rng.random(away.shape) < away).astype(int), 1 - np.eye(2))
    return _solved(model, attack, (0.05, 0.12, 0.19, 0.26))


def city_scale(check_ins):
    """The distortion of each setting is measured on the real week."""
    line = {"bbox": (0, 0, PLACES / 100, 0.01), "grid": "0.01deg", "tz": "UTC"}  # only to count in
    (grid, past), (_, week) = (
        unpack(Area(**line, start=start, end=end))
        for start, end in ((HISTORY, START), (START, END))
    )
    one_at = np.eye(PLACES)
    before, truth = (one_at[paths].sum(axis=0) for paths in (check_ins.before, check_ins.during))
    history = History(before, regime_of_step(past), past.day_of_step, np.zeros(PLACES))
    model = fit_crowd_model(history, grid, 24)
    typical, shares = model.typical[regime_of_step(week)], one_at[check_ins.before].mean(axis=1)
    whereabouts = Whereabouts(sparse.csr_array(shares), sparse.csr_array(shares))
    bits = Bits(model, Crowd(grid, week, truth, PEOPLE, None))
    alone = [fit_group(path[None], PLACES) for path in check_ins.before]
    priors = np.array([each.groups[0].start for each in alone])
    attack = GroupAttack(np.tile(check_ins.during.T, (RUNS, 1, 1)), priors, check_ins.kilometres)

    def sensed(plan, rng, runs):
        noisy = rng.normal(
            plan.sensor().read(truth), plan.noise_scale, (runs, week.steps, plan.width)
        )
        total = plan.bits(week.steps)
        leaked = total, min(plan.person_bits(whereabouts, week.steps).max(), total)
        return np.array([plan.track(each, typical) for each in noisy]), np.divide(
            leaked, week.steps
        )

    def dmlm(rmse, rng, runs):
        noise = Dmlm.with_rmse(rmse, truth, 0)
        leaked = bits.of_laplace(noise.scale, noise.sighting.readings, rng), None
        return noise.run(np.tile(truth, (runs, 1, 1)), rng), leaked

    def eopdpr(looseness, rng, runs):
        prices = np.full(HORIZON, 1 / looseness)
        own = (
            run(Eopdpr(each, prices), attack.places[:runs, :, [person]], rng.random)
            for person, each in enumerate(alone)
        )
        return sum(own), (None, None)

    mechanisms = {
        "pamdrm-agg": lambda rmse, *more: sensed(WaterFilling.for_rmse(model, rmse), *more),
        "pamdrm-user": lambda rmse, *more: sensed(
            UserSensor.for_rmse(model, whereabouts, rmse), *more
        ),
        "eopdpr": eopdpr,
        "dmlm": dmlm,
    }
    points = []
    for name, mechanism in mechanisms.items():
        for setting in SETTINGS[name]:
            released, (aggregate, user) = mechanism(setting, np.random.default_rng(0), RUNS)
            points.append(
                {
                    "mechanism": name,
                    "distortion": attack.distortion(released),
                    "aggregate_bits_per_step": aggregate,
                    "worst_user_bits_per_step": user,
                    "attack": attack.errors(released).model_dump(),
                }
            )
    return {"points": points, **_limits(attack)}


def _hours(day):
    return int((np.datetime64(day) - np.datetime64(HISTORY)) / np.timedelta64(1, "h"))


def _attack(model, places, distances):
    priors = np.array([group.start @ group.transition for group in model.groups])
    return GroupAttack(places, priors, distances)


def _solved(model, attack, distortions):
    settings = [(name, distortion) for name in MECHANISMS for distortion in distortions]
    points = [point.model_dump() for point in group_points(model, attack, settings, 0, SHARE)]
    exact = score(laplace.Dmlm(model, np.full(HORIZON, 30.0)), np.random.default_rng(0), SHARE)
    sizes = {"people": model.people, "vectors": len(model.counts)}
    return {"points": points, "entropy": exact.aggregate.mean, **sizes, **_limits(attack)}


def _limits(attack):
    return {
        "prior_alone": attack.errors(0 * attack.counts).model_dump(),
        "true_counts": attack.errors(attack.counts).model_dump(),
    }


def experiments(data):
    """Writes the plots, and every point of them, into `zhang` in the work folder."""
    check_ins, folder = CheckIns.of(data), data.work / "zhang"
    few = check_ins.few(3)
    distortions = silent_distortion(few[0]) * np.array([0.15, 0.35, 0.55, 0.75])
    results = {
        "two": two_people(),
        "few": _solved(*few, distortions),
        "sizes": [_solved(*check_ins.few(people), [0.3]) for people in (2, 3, 4)],
        "city": city_scale(check_ins),
    }
    folder.mkdir(exist_ok=True)
    (folder / "points.json").write_text(json.dumps(results, indent=1))
    zhang_plots.draw(results, folder)
    yield from conclusions(results)


def conclusions(results):
    """Means over the distortions that every mechanism reaches, so that like meets like."""
    labels = {"two": "two people", "few": "three of the check-ins", "city": "20 in 10 places"}
    figures = {
        "worst user's bits": (("two", "few"), lambda point: point["worst_user_bits_per_step"]),
        "aggregate bits": (("two", "few"), lambda point: point["aggregate_bits_per_step"]),
        "attack's distance": (("two", "city"), lambda point: point["attack"]["distance"]),
        "attack's JS error": (("two", "city"), lambda point: point["attack"]["jensen_shannon"]),
    }
    for figure, (cases, value) in figures.items():
        for case in cases:
            curves = {name: zhang_plots.curve(results[case], name, value) for name in MECHANISMS}
            ends = np.array([distortions[[0, -1]] for distortions, _ in curves.values()])
            shared = np.linspace(ends[:, 0].max(), ends[:, 1].min())
            for name, curve in curves.items():
                yield Figure(f"{labels[case]}, {figure}: {name}", np.interp(shared, *curve).mean())


ROWS = {"zhang": experiments}
