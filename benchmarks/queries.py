"""Certified queries, and the collaborative paper's own comparison with an audit of its claim."""

from fractions import Fraction

import duckdb
import numpy as np
from scipy import stats

import crowdveil
from benchmarks.figure import Figure
from crowdveil.kernel import Budget
from crowdveil.model.measurement import Measurement, Sensitivity
from crowdveil.queries.answers import Accuracy
from crowdveil.queries.certificate import Interval
from crowdveil.study import collaborative as paper

_MOST = 10_000
_REQUESTS = [(1, 0.05, 0.95), (0.1, 0.01, 0.95), (0.1, 0.1, 0.9), (0.02, 0.2, 0.99)]  # ε, ρ, 1 − β


def certified(_):
    """Exact chances for every true count, by summing over the noise; then real queries."""
    for epsilon, error, confidence in _REQUESTS:
        name = f"ε = {epsilon}, error {error}, confidence {confidence}"
        wrong, covered = _chances(epsilon, error, confidence)
        yield Figure(f"{name}: most P(certified and wrong)", wrong.max(), at_most=1 - confidence)
        yield Figure(f"{name}: least coverage", covered.min(), at_least=confidence)
    asked = {"statistic": "count", "relative_error": 0.1, "epsilon": 0.1, "confidence": 0.9}
    truths = np.rint(np.geomspace(1, _MOST + 1, 10_000) - 1).astype(int)
    answers = [(truth, crowdveil.query_values(np.ones(truth), **asked)) for truth in truths]
    wrong = np.mean(
        [one.certified and 10 * abs(one.answer - truth) > truth for truth, one in answers]
    )
    covered = np.mean([one.low <= truth <= one.high for truth, one in answers])
    yield Figure("10,000 real queries at confidence 0.9: certified and wrong", wrong, at_most=0.1)
    yield Figure("10,000 real queries at confidence 0.9: coverage", covered)


def _chances(epsilon, error, confidence):
    one = Sensitivity(1, 1)
    noise = Budget(epsilon, 0).forecast(Fraction(1), 1, 1)
    accuracy, reach = Accuracy.checked(error, confidence, None), round(30 / epsilon)
    answers = [
        accuracy.answer(
            "count",
            Interval.around(Measurement("count", np.array([noisy]), noise, one), accuracy.miss),
            epsilon,
        )
        for noisy in range(-reach, _MOST + reach + 1)
    ]
    fields = np.array([(a.answer, a.low, a.high, a.certified) for a in answers]).T
    chances = stats.dlaplace.pmf(np.arange(-reach, reach + 1), 1 / noise.scale)
    wrong, covered = np.zeros((2, _MOST + 1))
    for truth in range(_MOST + 1):
        answer, low, high, sure = fields[:, truth : truth + len(chances)]
        wrong[truth] = chances @ (sure * (np.abs(answer - truth) > error * truth))
        covered[truth] = chances @ ((low <= truth) & (truth <= high))
    return wrong, covered


def collaborative(data):
    """Each longitude of the first cab, ten times over. The audit's neighbours are 100 and 101."""
    sql = (
        "SELECT lon FROM read_parquet($1) WHERE person = (SELECT min(person) FROM read_parquet($1))"
    )
    longitudes = np.tile(duckdb.execute(sql, [str(data.cabs)]).fetchnumpy()["lon"], 10)
    for discrete in (False, True):
        kind = "discrete" if discrete else "Laplace"
        for epsilon in (0.1, 1):
            for name, perturb in _mechanisms(epsilon, discrete).items():
                label = f"{name}, {kind}, ε = {epsilon}"
                errors = np.abs(perturb(longitudes) - longitudes)
                yield Figure(f"{label}: mean error in degrees", errors.mean())
                yield Figure(f"{label}: utility", 1 - np.mean(errors / np.abs(longitudes)))
                if name == "collaborative 0.1" and epsilon == 1:
                    missed = np.mean(errors > 0.1 * np.abs(longitudes) * (1 + 1e-9))
                    yield Figure(f"{label}: share that misses 0.1", missed)
        mechanisms = _mechanisms(1, discrete)
        for name in ("plain", "individual", "filtered", "collaborative 0.1"):
            bound = crowdveil.audit_epsilon(mechanisms[name], (100, 101), epsilon=1, runs=10_000)
            limit = {"at_most": 1} if name == "plain" else {"at_least": 1}
            yield Figure(f"{name}, {kind}: audited ε, claimed 1", bound.lower_bound, **limit)

    def sound(people):
        asked = {"statistic": "count", "relative_error": 0.1, "epsilon": 1}
        return crowdveil.query_values(np.ones(people), **asked).answer

    bound = crowdveil.audit_epsilon(sound, (100, 101), epsilon=1, runs=10_000, confidence=0.999)
    yield Figure("query: audited ε, claimed 1", bound.lower_bound, at_most=1)


def _mechanisms(epsilon, discrete):
    """The paper's constants are lost from our copy: Δ = 1, a local Δ of ½, εᵢ from ε/10 to ε."""
    rng = np.random.default_rng(0)
    noise = {"discrete": discrete, "rng": rng}
    return {
        "plain": lambda x: paper.plain(x, epsilon=epsilon, **noise),
        "personalised": lambda x: paper.personalised(
            x, epsilons=epsilon * rng.uniform(0.1, 1, np.shape(x)), **noise
        ),
        "individual": lambda x: paper.individual(
            x, epsilon=epsilon, local_sensitivity=0.5, **noise
        ),
        "filtered": lambda x: paper.filtered_noise(x, epsilon=epsilon, **noise),
        **{
            f"collaborative {error}": lambda x, error=error: paper.collaborative(
                x, relative_error=error, epsilon=epsilon, **noise
            )
            for error in (0.1, 0.3, 0.5)
        },
    }


ROWS = {"query-certified": certified, "query-collaborative": collaborative}
