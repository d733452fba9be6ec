import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from builders import table, town, townsfolk
from scipy import stats
from stingy import Stingy

import crowdveil
from crowdveil import audit_epsilon
from crowdveil.attacks.epsilon_bound import bound_epsilon, log_ratio_bound
from crowdveil.kernel import Budget, Price, Run, clamped_total, rehearsal
from crowdveil.ledger.account import Request
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.manifest import Caps, Terms
from crowdveil.model.measurement import Measurement, Noise, Sensitivity
from crowdveil.model.publication import Measured
from crowdveil.model.unit import Unit


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def test_the_limits_are_those_of_clopper_and_pearson():
    least = stats.binomtest(300, 1000).proportion_ci(0.95).low
    most = stats.binomtest(20, 1000).proportion_ci(0.95).high
    bound = log_ratio_bound(np.array(300), np.array(20), 1000, 0.01, 0.05)
    assert bound == pytest.approx(math.log((least - 0.01) / most))


@pytest.mark.slow
def test_a_tight_true_claim_is_seldom_refuted_and_nearly_reached(rng):
    outputs = rng.laplace(size=(60, 2, 1000, 1)) + np.array([1, 0])[:, None, None]
    bounds = np.array([bound_epsilon(each, 0, 0.95).lower_bound for each in outputs])
    assert np.mean(bounds > 1) <= 0.05
    assert bounds.mean() > 0.75


def test_many_values_of_pure_noise_prove_nothing(rng):
    assert bound_epsilon(rng.normal(size=(2, 200, 300)), 0, 0.95).lower_bound == 0


@pytest.mark.parametrize(("share", "refuted"), [(1, False), (0.25, True)])
def test_a_quarter_of_the_noise_is_refuted(rng, share, refuted):
    sd = share * math.sqrt(4 / (2 * Budget(1, 1e-6).amount))
    inputs = np.repeat([1, 0], 4), np.zeros(8)
    found = audit_epsilon(lambda counts: rng.normal(counts, sd), inputs, epsilon=1, delta=1e-6)
    assert found.refuted is refuted
    assert ("is refuted" in repr(found)) is refuted


@pytest.mark.slow
def test_faults_that_leave_the_means_almost_alone(rng):
    def gap(count):  # One input's outputs have a hole where the other's do not.
        return count * (1 + 0.1 * rng.choice([-1, 1]) * rng.uniform(0.5, 1.5))

    def zeros_skipped(count):
        return [rng.laplace(5, 50), rng.laplace(count, 50) if count else 0]

    def shared_noise(count):
        return np.array([count, 0]) + rng.laplace(0, 50)

    def refuses_when_empty(count):
        return rng.laplace(count, 50) if count else None

    def extra_column(count):
        return {"count": rng.laplace(count, 50)} | ({"rare": 0} if count else {})

    assert audit_epsilon(gap, (100, 101), epsilon=1).refuted
    for broken in (zeros_skipped, shared_noise, refuses_when_empty, extra_column):
        assert audit_epsilon(broken, (0, 1), epsilon=1, runs=200).refuted, broken.__name__


def test_outputs_that_the_other_input_cannot_give(rng):
    def bounded(count):
        return count + rng.uniform(-10, 10)

    def sometimes_exact(count):
        return count if rng.random() < 0.04 else rng.laplace(count)

    for broken in (bounded, sometimes_exact):
        assert audit_epsilon(broken, (100, 101), epsilon=1).refuted, broken.__name__


def test_noise_added_in_place_does_not_pile_up(rng):
    def in_place(counts):
        counts += rng.laplace(size=1)
        return counts

    assert 0.5 < audit_epsilon(in_place, (np.zeros(1), np.ones(1)), epsilon=1).lower_bound < 1


def test_a_constant_reveals_nothing():
    assert audit_epsilon(lambda _: 7, (0, 1), epsilon=0, runs=40).lower_bound == 0


@pytest.mark.parametrize(
    ("options", "steps"), [({}, 48), ({"unit": "person-day"}, 24), ({"max_steps": 3}, 3)]
)
def test_the_canary_is_one_unit_inside_the_area(options, steps):
    area, seen = town(bbox="5,45,5.0205,45.0105"), []
    audit_epsilon(seen.append, area, epsilon=1, runs=40, **options)
    present, absent = (crowdveil.aggregate(traces, area).to_numpy() for traces in seen[:2])
    assert (present - absent).sum(axis=0).tolist() == [steps, 0, 0, 0, 0, 0]
    assert absent.sum() == absent[0, -1] == 1


@pytest.mark.parametrize(("share", "refuted"), [(1, False), (0.001, True)])
def test_a_mechanism_that_runs_on_the_kernel(share, refuted):
    def mechanism(count):
        def measure(session):
            session.measure("total", clamped_total(np.ones(count), 0, 1), Fraction(1))
            return Drawn({}, session.measurements)

        with Run(Request(command="own"), Price.of(Budget(1, 1e-6), Unit.PERSON), None, []) as run:
            return run.draw(measure).measurements["total"].noisy

    with rehearsal(Stingy(share)):
        assert audit_epsilon(mechanism, (0, 1), epsilon=1, runs=100).refuted is refuted


@pytest.mark.parametrize("leak", [None, "model", "scale", "terms"])
def test_every_number_that_a_mechanism_states_is_evidence(leak):
    def mechanism(count):
        told = dict.fromkeys(("model", "scale", "terms"), 1) | {leak: count}
        caps = Caps(max_steps=1, most_squared=told["terms"])
        noise = Noise("discrete_laplace", Fraction(told["scale"]))
        return Measured(
            Terms(mechanism="own", privacy=None, caps=caps, budget_split={}),
            {"counts": Measurement("counts", np.zeros(1, int), noise, Sensitivity(1))},
            {"released": np.array([told["model"]]), "public": np.ones(700_000)},
        )

    assert audit_epsilon(mechanism, (1, 2), epsilon=1, runs=40).refuted is (leak is not None)


def test_the_estimates_of_a_release_are_evidence():
    made = crowdveil.release(
        table(townsfolk(3)), town(every="24h"), epsilon=1, allow_empty=True
    )._publication

    def mechanism(count):
        estimates = replace(made.estimates, count=made.estimates.count + count)
        return crowdveil.Release(replace(made, estimates=estimates))

    assert audit_epsilon(mechanism, (0, 1), epsilon=1, runs=40).refuted


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"epsilon": math.nan}, "epsilon must"),
        ({"runs": 5}, "runs must"),
        ({"confidence": 95}, "confidence must"),
        ({"inputs": (1, 2, 3)}, "a pair"),
        ({"mechanism": 3}, "a function"),
        ({"mechanism": lambda _: "yes"}, "returned a str"),
        ({"mechanism": lambda count: np.full(100_000, count)}, "smaller area"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(crowdveil.InputError, match=message):
        audit_epsilon(**{"mechanism": float, "inputs": (0, 1), "epsilon": 1, **changes})
