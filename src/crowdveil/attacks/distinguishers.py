"""Learns to turn a mechanism's output into one number that tells two inputs apart."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
from scipy import special
from sklearn.ensemble import RandomForestClassifier

from crowdveil.model.arrays import Floats

Score: TypeAlias = Callable[[Floats], Floats]  # from (runs, values) to (runs,)

_FOLDS = 10
_MOST_VALUES = 200  # for the learners whose cost grows quickly with them


def fit_distinguishers(outputs: Floats) -> Iterator[tuple[Score, Floats]]:
    """Scores, each with its values on runs that it was not fitted on, shaped (2, runs)."""
    if outputs.shape[2] == 1:
        yield (lambda runs: runs[:, 0]), outputs[:, :, 0]
        return
    fold = np.arange(outputs.shape[1]) % _FOLDS
    for fit in (_clearest_value, _independent_values, _correlated_values):
        held_out = np.empty(outputs.shape[:2])
        for out in (fold == number for number in range(_FOLDS)):
            score = fit(outputs[:, ~out])
            held_out[:, out] = [score(side[out]) for side in outputs]
        yield fit(outputs), held_out
    yield _forest(outputs)


def _gaps(outputs: Floats) -> tuple[Floats, Floats]:
    """The difference of each value's two means, in its standard deviations; and those."""
    deviation = np.sqrt(outputs.var(axis=1).mean(axis=0))
    gap = outputs[0].mean(axis=0) - outputs[1].mean(axis=0)
    deviation = np.maximum(deviation, np.maximum(1e-6 * np.abs(gap), 1e-100))
    return gap / deviation, deviation


def _clearest_value(outputs: Floats) -> Score:
    index = np.abs(_gaps(outputs)[0]).argmax()
    return lambda runs: runs[:, index]


def _independent_values(outputs: Floats) -> Score:
    """The likelihood ratio for independent Gaussian noise, with the gaps by empirical Bayes."""
    gap, deviation = _gaps(outputs)
    clarity = gap * np.sqrt(outputs.shape[1] / 2)
    atoms = np.r_[0, np.linspace(clarity.min(), clarity.max(), 40)]
    likelihood = special.softmax(-((clarity[:, None] - atoms) ** 2) / 2, axis=1)
    posterior = likelihood
    for _ in range(60):
        posterior = likelihood * (posterior.mean(axis=0) + 1e-12)
        posterior /= posterior.sum(axis=1, keepdims=True)
    return _projection(outputs, posterior @ atoms / deviation)


def _correlated_values(outputs: Floats) -> Score:
    """Fisher's discriminant, which finds noise that is shared between values and cancels it."""
    gap, deviation = _gaps(outputs)
    used = np.argsort(-np.abs(gap))[: min(_MOST_VALUES, outputs.shape[1] // 2)]
    chosen = outputs[:, :, used] / deviation[used]
    centred = np.vstack(list(chosen - chosen.mean(axis=1, keepdims=True)))
    covariance = centred.T @ centred / len(centred) + 1e-9 * np.eye(len(used))
    weights = np.zeros(len(gap))
    weights[used] = np.linalg.solve(covariance, gap[used]) / deviation[used]
    return _projection(outputs, weights)


def _projection(outputs: Floats, weights: Floats) -> Score:
    """Standardised, so that the scores of different folds share one scale."""
    along = outputs @ weights
    middle, spread = along.mean(), along.std() or 1.0
    return lambda runs: (runs @ weights - middle) / spread


def _forest(outputs: Floats) -> tuple[Score, Floats]:
    """For differences that leave the means alone, such as a value that gets no noise."""
    distances = np.abs(outputs - np.median(outputs, axis=(0, 1)))
    interest = np.maximum(np.abs(_gaps(outputs)[0]), np.abs(_gaps(distances)[0]))
    used = np.argsort(-interest)[:_MOST_VALUES]
    middle, spread = outputs[:, :, used].mean(axis=(0, 1)), _gaps(outputs)[1][used]

    def scaled(runs: Floats) -> Floats:  # The trees work in single precision.
        clipped: Floats = np.clip((runs[:, used] - middle) / spread, -1e30, 1e30)
        return clipped

    forest = RandomForestClassifier(60, min_samples_leaf=5, oob_score=True, random_state=0)
    forest.fit(scaled(np.vstack(list(outputs))), np.repeat([1, 0], outputs.shape[1]))
    held_out = forest.oob_decision_function_[:, 1].reshape(2, -1)
    return (lambda runs: forest.predict_proba(scaled(runs))[:, 1]), held_out
