"""The city-scale mechanisms on the third cab week, with the two weeks before it as the prior."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

import crowdveil
from benchmarks.accuracy import sums_held
from benchmarks.figure import REPEATS, Figure
from benchmarks.operations import hourly
from benchmarks.speed import command
from crowdveil.leakage.sensors import sensor_from
from crowdveil.leakage.whereabouts import Whereabouts

RMSE = 0.6


def least_leakage(data, target=RMSE, unit="person-day", prior_epsilon=None):
    """Without `prior_epsilon` the prior's traces are declared public."""
    traces = hourly(data.cab_days("2008-05-19", "2008-06-09"))
    case, rng = data.cab_days("2008-06-02", "2008-06-09"), np.random.default_rng(0)
    prior = {"prior": traces, "prior_epsilon": prior_epsilon, "prior_is_public": not prior_epsilon}
    scores = []
    for _ in range(REPEATS):
        release = crowdveil.release(
            traces, case.area, mechanism="pamdrm-agg", rmse=target, unit=unit, **prior
        )
        count, low, high = case.columns(release, "count", "low", "high")
        manifest, held = release.manifest, (low <= case.truth) & (case.truth <= high)
        scores.append(
            [
                case.rmse(count),
                manifest["leakage"]["aggregate_bits_per_step"],
                manifest["privacy"]["epsilon"],
                manifest["privacy"]["epsilon_whole_period"],
                held.mean(),
                held[:, case.truth.mean(axis=0) > 1].mean(),
                sums_held(case, release, rng),
            ]
        )
    rmse, bits, epsilon, whole, held, busy, sums = np.mean(scores, axis=0)
    yield Figure("true RMSE", rmse, at_least=0.9 * target, at_most=1.1 * target)
    yield Figure("true RMSE, worst run", np.max(scores, axis=0)[0])
    yield Figure("bits a step", bits, at_most=None if prior_epsilon else 45)
    yield Figure(f"worst-case ε per {unit}", epsilon)
    yield Figure("worst-case ε in all", whole)
    yield Figure("% of intervals that hold the truth", 100 * held, at_least=87)
    yield Figure("the same in cells that average over one cab", 100 * busy)
    yield Figure("% of sums' intervals that hold the truth", 100 * sums, at_least=87)


def worst_user(data):
    """The target of `pamdrm-user` is moved until its true RMSE is that of `pamdrm-agg`."""
    prior = data.cab_days("2008-05-19", "2008-06-02").traces
    case = data.cab_days("2008-06-02", "2008-06-09")
    person, _, cell = case.presence
    this_week = sparse.csr_array(
        (np.full(len(cell), 1 / case.shape[0]), (person, cell)), (person.max() + 1, case.shape[1])
    )

    this_week = Whereabouts(this_week, this_week)

    def figures(mechanism, rmse):
        options = {"prior": prior, "prior_is_public": True, "unit": "person-day"}
        release = crowdveil.release(
            case.traces, case.area, mechanism=mechanism, rmse=rmse, **options
        )
        manifest, plan = release.manifest, sensor_from(release._publication.model)
        return {
            "true RMSE": case.rmse(*case.columns(release, "count")),
            "worst person's bits a step": manifest["leakage"]["worst_user_bits_per_step"],
            "the same, as people really moved": plan.person_bits(this_week, case.shape[0]).max()
            / case.shape[0],
            "bits a step": manifest["leakage"]["aggregate_bits_per_step"],
            "worst-case ε a day": manifest["privacy"]["epsilon"],
        }

    crowd = figures("pamdrm-agg", RMSE)
    users = figures(
        "pamdrm-user", RMSE * crowd["true RMSE"] / figures("pamdrm-user", RMSE)["true RMSE"]
    )
    for name in crowd:
        yield Figure(f"pamdrm-agg: {name}", crowd[name])
        yield Figure(f"pamdrm-user: {name}", users[name])
    yield Figure("ratio of the true RMSEs", users["true RMSE"] / crowd["true RMSE"], 0.99, 1.01)
    worst = "worst person's bits a step"
    yield Figure(
        "% lower bound on the worst person", 100 * (1 - users[worst] / crowd[worst]), at_least=20
    )


def many_cells(data):
    """10,350 cells, at an error small enough that much is measured."""
    case = replace(data.cab_days("2008-06-02", "2008-06-09"), degrees=0.002)
    area = [f"--{name}={value}" for name, value in case.options.items()]
    prior = ["--prior", data.cabs, "--prior-is-public", "--prior-start=2008-05-19", "--rmse=0.08"]
    for mechanism in ("pamdrm-agg", "pamdrm-user"):
        seconds, gigabytes = command(
            "release", data.cabs, *area, *prior, f"--mechanism={mechanism}", runs=1
        )
        yield Figure(f"{mechanism}: seconds", seconds, at_most=180)
        yield Figure(f"{mechanism}: GB", gigabytes, at_most=4)


ROWS = {
    "least-leakage-worst-user": worst_user,
    "least-leakage-many-cells": many_cells,
    "least-leakage": least_leakage,
    "least-leakage-protected": partial(least_leakage, prior_epsilon=1),
    "least-leakage-protected-rough": partial(least_leakage, target=0.9, prior_epsilon=1),
    "least-leakage-protected-person": partial(least_leakage, unit="person", prior_epsilon=1),
}
