"""The learned mechanisms against those that need no learning. One seed each."""

import time
from functools import partial

import numpy as np

import crowdveil
from benchmarks.accuracy import sums_held
from benchmarks.figure import Figure
from benchmarks.instances import MODELS, STEPS

SECONDS, RMSE = 300, 0.6
TARGETS = {"A": 0.15, "C": 0.4, "E": 0.6}


def _solve(name, solver, distortion=None, **options):
    distortion = distortion or TARGETS[name]
    return crowdveil.solve(
        MODELS[name], distortion=distortion, steps=STEPS, solver=solver, seed=0, **options
    )


def _trained(name, solver, **options):
    """Yields the figures that every row has, and returns the solution."""
    began, busy = time.perf_counter(), time.process_time()
    solution, target = _solve(name, solver, **options), TARGETS[name]
    yield Figure("seconds", time.perf_counter() - began, at_most=SECONDS)
    yield Figure("CPU seconds", time.process_time() - busy)
    yield Figure("distortion", solution.distortion, at_least=0.97 * target, at_most=1.03 * target)
    return solution


def actor_critic(name, solver, data):
    solution = yield from _trained(name, solver)
    myopic = _solve(name, "myopic").aggregate_bits_per_step
    allowed = 0.62 if name == "C" else 1.05 * myopic
    yield Figure("bits a step", solution.aggregate_bits_per_step, at_most=allowed)
    yield Figure("bits a step of myopic", myopic)


def worst_user(solver, data):
    solution = yield from _trained("E", solver, objective="worst-user")
    allowed = 0.145 if solver == "a3c" else None
    yield Figure("worst user's bits a step", solution.worst_user_bits_per_step, at_most=allowed)


def as_published(solver, data):
    for name in TARGETS:
        solution = _solve(name, solver, preset="paper", time_limit=np.inf)
        yield Figure(f"distortion on {name}", solution.distortion)
        yield Figure(f"bits a step on {name}", solution.aggregate_bits_per_step)


def from_samples(data):
    solution = yield from _trained("E", "adversarial")
    tilted = _solve("E", "tilted", solution.distortion).aggregate_bits_per_step
    yield Figure("bits a step", solution.aggregate_bits_per_step, at_most=1.25 * tilted)
    yield Figure("bits a step of tilted", tilted)


def on_the_cabs(objective, data):
    earlier = data.cab_days("2008-05-19", "2008-06-02")
    case, rng = data.cab_days("2008-06-02", "2008-06-09"), np.random.default_rng(0)
    began, busy = time.perf_counter(), time.process_time()
    release = crowdveil.release(
        case.traces,
        case.area,
        mechanism="adversarial",
        objective=objective,
        prior=earlier.traces,
        prior_is_public=True,
        rmse=RMSE,
    )
    yield Figure("seconds", time.perf_counter() - began, at_most=SECONDS)
    yield Figure("CPU seconds", time.process_time() - busy)
    count, low, high = case.columns(release, "count", "low", "high")
    yield Figure("true RMSE", case.rmse(count), at_least=0.85 * RMSE, at_most=1.15 * RMSE)
    manifest = release.manifest
    yield Figure("held-out RMSE", manifest["learned"]["held_out_rmse"])
    for secret in ("aggregate", "worst_user"):
        yield Figure(f"{secret}: CLUB", manifest["leakage"][f"{secret}_bits_per_step"])
        learned = manifest["learned"][f"{secret}_adversary_bits_per_step"]
        yield Figure(f"{secret}: a fresh adversary, on held-out days", learned)
    held = np.mean((low <= case.truth) & (case.truth <= high))
    yield Figure("% of intervals that hold the truth", 100 * held, at_least=87)
    yield Figure("% of sums' intervals that hold the truth", 100 * sums_held(case, release, rng))
    yield from _against_plain_noise(release._publication, earlier, case, case.rmse(count), rng)


def _against_plain_noise(publication, earlier, case, rmse, rng):
    """One kind of adversary trains on the prior's two weeks, and attacks the released one."""
    from crowdveil.leakage.crowd_model import History, regime_of_step
    from crowdveil.leakage.finite.storage import reshaped
    from crowdveil.leakage.paths import Paths
    from crowdveil.leakage.release_network import Outlook, TrainedRelease
    from crowdveil.learn.fresh_adversaries import bits_about_counts
    from crowdveil.learn.samples import Samples, split
    from crowdveil.model.area import unpack

    arrays, (_, past) = reshaped(publication.model), unpack(earlier.area)
    trained = TrainedRelease.from_arrays(arrays)
    history = History(earlier.truth, regime_of_step(past), past.day_of_step, None)
    known, _ = split(history, Paths(*earlier.presence, *earlier.shape), past.slots_per_day)
    known = known.with_exposure(trained.by_regime.exposure[0])
    regime = regime_of_step(publication.period)
    secret = Samples(case.truth, Outlook(*(p[regime] for p in trained.by_regime)), None, None, 0)

    def plain(samples):
        noisy = samples.counts + rmse * rng.standard_normal(samples.counts.shape)
        return samples, noisy, np.full(noisy.shape, rmse**2)

    near, run = trained.network.near, trained.network.run(known.counts, known.outlook, rng.random)
    from_noise = bits_about_counts(plain(known), plain(secret), near, rng)
    published = secret, arrays["released"], arrays["variance"]
    learned = bits_about_counts((known, run.released, run.variance), published, near, rng)
    yield Figure("a fresh adversary, on the released week", learned, at_most=from_noise)
    yield Figure("the same, from plain noise of that RMSE", from_noise)


ROWS = {
    **{
        f"{solver}-{name}": partial(actor_critic, name, solver)
        for solver in ("a2c", "a3c")
        for name in TARGETS
    },
    **{f"{solver}-E-user": partial(worst_user, solver) for solver in ("a3c", "adversarial")},
    **{f"{solver}-paper": partial(as_published, solver) for solver in ("a2c", "a3c")},
    "adversarial-E": from_samples,
    "adversarial-cabs": partial(on_the_cabs, "aggregate"),
    "adversarial-cabs-user": partial(on_the_cabs, "worst-user"),
}
