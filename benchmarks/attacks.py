"""Whether the attacks have teeth, whether the guarantee stands up to them, and their speed."""

import math
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import crowdveil
from benchmarks.cases import CAB_BOX
from benchmarks.figure import Figure
from benchmarks.speed import command
from crowdveil.kernel import Budget, rehearsal
from crowdveil.kernel.noise import ExactNoise
from crowdveil.kernel.randomness import Randomness
from crowdveil.kernel.samplers import gaussian_noise
from crowdveil.simulation.city import BBOX

THIRD_WEEK = {
    "bbox": CAB_BOX,
    "grid": "0.01deg",
    "start": "2008-06-02",
    "end": "2008-06-09",
    "tz": "America/Los_Angeles",
}
SECOND_WEEK = {
    "bbox": BBOX,
    "grid": "500m",
    "start": "2024-05-13",
    "end": "2024-05-20",
    "tz": "UTC",
}


def cabs(data):
    """The weeks before the third are the attacker's history."""
    area = crowdveil.Area(**THIRD_WEEK)
    person, day, least = (
        _audit(data.cabs, area, **options)
        for options in (
            {"epsilon": 1},
            {"epsilon": 1, "unit": "person-day"},
            {"mechanism": "pamdrm-agg", "rmse": 0.6, "prior": data.cabs, "prior_is_public": True},
        )
    )
    yield Figure("true counts: AUC", person["membership"]["auc_raw"], at_least=0.95)
    yield from _gains("true counts", person, at_least=0)
    yield from _membership("ε = 1 per person", person)
    yield from _membership("ε = 1 per person-day", day)
    whole = day["privacy"]["epsilon_whole_period"]
    shown = day["membership"]["ceiling"]["epsilon"]
    yield Figure("ε = 1 per person-day: the ceiling's ε", shown, at_least=whole, at_most=whole)
    yield from _membership("pamdrm-agg at RMSE 0.6", least)


def commuters(_):
    traces = crowdveil.simulate(people=1000, days=14, seed=5).table
    scores = _audit(traces, crowdveil.Area(**SECOND_WEEK), epsilon=1)
    yield Figure("true counts: AUC", scores["membership"]["auc_raw"])
    yield from _gains("true counts", scores, at_least=5)
    yield from _membership("ε = 1 per person", scores)
    yield Figure("ε = 1 per person: % localisation", 100 * scores["localisation"]["gain"]["value"])
    recovered = scores["recovery"]["release"]
    yield Figure("ε = 1 per person: % over random", 100 * recovered["gain_over_random"]["value"])
    yield Figure("ε = 1 per person: % recovery", 100 * recovered["gain"]["value"])


class _QuarterOfTheNoise(ExactNoise):
    def measure(self, name, exact, sensitivity, noise):
        return super().measure(name, exact, sensitivity, gaussian_noise(noise.parameter / 16))


def epsilon_audit(_):
    """crowdveil's own mechanism on two cells and two steps, with its cap chosen privately."""
    area = crowdveil.Area(
        bbox="5,45,5.02,45.01", grid="0.01deg", start="2024-05-13", end="2024-05-13T02:00", tz="UTC"
    )
    claim = {"epsilon": 1, "delta": 1e-6, "runs": 2000}
    release = partial(crowdveil.release, area=area, epsilon=1, allow_empty=True)
    found = [crowdveil.audit_epsilon(release, area, **claim).lower_bound]
    with rehearsal(_QuarterOfTheNoise(Randomness())):
        found.append(crowdveil.audit_epsilon(release, area, **claim).lower_bound)
    yield Figure("lower bound on ε = 1", found[0], at_most=1)
    yield Figure("the same with a quarter of the noise", found[1], at_least=1)
    rng, sd = np.random.default_rng(0), math.sqrt(1 / (2 * Budget(1, 1e-6).amount)) / 4
    refuted = [
        crowdveil.audit_epsilon(lambda count: rng.normal(count, sd), (0, 1), **claim).refuted
        for _ in range(100)
    ]
    yield Figure("of 100 audits of one count with a quarter of the noise, refuted", sum(refuted))


def speed_on_cabs(data):
    seconds, gigabytes = _timed(data.cabs, THIRD_WEEK)
    yield Figure("seconds", seconds, at_most=120)
    yield Figure("GB", gigabytes, at_most=2)


def speed_on_many(data):
    traces = data.work / "ten-thousand.parquet"
    crowdveil.simulate(people=10_000, days=14, seed=5, output=traces)
    seconds, gigabytes = _timed(traces, SECOND_WEEK)
    yield Figure("seconds", seconds, at_most=600)
    yield Figure("GB", gigabytes)


def _audit(traces, area, **options):
    return crowdveil.audit(crowdveil.release(traces, area, **options), traces).scores


def _gains(label, scores, at_least):
    recovered = scores["recovery"]["raw"]
    gains = {
        "localisation over its control": scores["localisation"]["gain_raw"],
        "recovery over random linking": recovered["gain_over_random"],
    }
    for name, gain in gains.items():
        yield Figure(f"{label}: % gain of {name}", 100 * gain["value"])
        yield Figure(f"{label}: its interval's lower end", 100 * gain["low"], at_least=at_least)
    yield Figure(
        f"{label}: % gain of recovery over both controls", 100 * recovered["gain"]["value"]
    )


def _membership(label, scores):
    found = scores["membership"]
    informed, ceiling = found["informed"], found["ceiling"]
    yield Figure(f"{label}: classifier's AUC", found["auc"], at_most=ceiling["auc"])
    yield Figure(f"{label}: its true positives", found["tpr"], at_most=ceiling["tpr"])
    yield Figure(
        f"{label}: informed AUC, worst-off", informed["auc_worst_off"], at_most=ceiling["auc"]
    )
    yield Figure(f"{label}: informed true positives", informed["tpr"], at_most=ceiling["tpr"])


def _timed(traces, area):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "release")
        crowdveil.release(traces, crowdveil.Area(**area), epsilon=1, output=folder)
        return command("audit", folder, "--traces", traces, "--history", traces, runs=1)


ROWS = {
    "attacks-cabs": cabs,
    "attacks-commuters": commuters,
    "attacks-epsilon": epsilon_audit,
    "audit-speed-cabs": speed_on_cabs,
    "audit-speed-10000": speed_on_many,
}
