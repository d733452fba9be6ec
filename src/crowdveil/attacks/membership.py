"""Was this person in the data? After Pyrgelis, Troncoso and De Cristofaro, and Guan et al.

The attacker holds the target's trace. The classifier also holds half of the other people's, and
is tested on crowds drawn from the other half. Every crowd is as large as the real one.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from crowdveil.attacks.replica import FALSE_POSITIVE_RATE, Replica
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.model.arrays import Floats, Ints, Mask

LEAST_PEOPLE = 5
_LEAST_TARGETS = 10
_PAIRS_AT_ONCE = 50  # that share one draw of the steps that a cap keeps
_MOST_VISITS_OF_TARGETS = 20_000


def classifier_rates(
    replica: Replica, crowd: Crowd, targets: int, pairs: int, rng: np.random.Generator
) -> Floats:
    """Each target's AUC and true positive rate, shaped (2, targets)."""
    everyone = np.arange(crowd.sample.people)
    affordable = max(int(_MOST_VISITS_OF_TARGETS / crowd.sample.sizes.mean()), _LEAST_TARGETS)
    # Targets share the simulated releases, so they must stay a small part of the crowd.
    at_once = min(targets, affordable, len(everyone) // LEAST_PEOPLE)
    rates = []
    for first in range(0, min(_LEAST_TARGETS, targets, len(everyone)), at_once):
        chosen = everyone[first : first + at_once]
        halves = np.array_split(rng.permutation(np.setdiff1d(everyone, chosen)), 2)
        games = [
            (crowd.sample.take(np.r_[chosen, half]), _resampled(len(half), crowd.people, rng))
            for half in halves
        ]
        rates.append(_play(replica, games, len(chosen), pairs, rng))
    return np.hstack(rates)


def rates_of(absent: Floats, present: Floats) -> tuple[float, float]:
    """AUC and true positive rate from scores. Ties are broken at random, in expectation.

    A target is called present if their rank among the absent scores is within the false positive
    rate. Unlike a threshold read off the same scores, that does not flatter the attack.
    """
    ordered = np.sort(absent)
    below, up_to = (np.searchsorted(ordered, present, side) for side in ("left", "right"))
    room = FALSE_POSITIVE_RATE * (len(absent) + 1) - (len(absent) - up_to)
    called = np.clip(room / (up_to - below + 1), 0, 1)
    return float(np.mean(below + up_to) / 2 / len(absent)), float(called.mean())


def _resampled(pool: int, size: int, rng: np.random.Generator) -> Callable[[Ints], Ints]:
    def others(targets_in: Ints) -> Ints:
        """The same people for both of a pair, with a few more where it has fewer targets."""
        chances = np.full(pool, 1 / pool)
        shared = rng.multinomial(size - targets_in.max(), chances)
        return shared + rng.multinomial(targets_in.max() - targets_in, chances)

    return others


def _play(
    replica: Replica,
    games: list[tuple[Tracks, Callable[[Ints], Ints]]],
    targets: int,
    pairs: int,
    rng: np.random.Generator,
) -> Floats:
    """Trains on the first game and tests on the second. The targets come first in both."""
    views = replica.signatures(games[0][0].take(np.arange(targets)), rng)
    signatures = sparse.hstack(views, format="csr")
    wanted = np.unique(signatures.indices).astype(np.int64)
    view_of = np.searchsorted(np.cumsum([view.shape[1] for view in views]), wanted, "right")
    signatures = signatures[:, wanted]
    (train, in_train), (test, in_test) = (
        _releases(replica, *game, targets, wanted, pairs, rng) for game in games
    )
    rates = []
    for target in range(targets):
        own = signatures[[target]]
        parts = [view_of[own.indices] == view for view in np.unique(view_of[own.indices])]
        absent = train[:, own.indices][~in_train[:, target]]
        known, fresh = (
            np.hstack([_features(seen[:, part], absent[:, part], own.data[part]) for part in parts])
            for seen in (train[:, own.indices], test[:, own.indices])
        )
        middle, spread = known.mean(axis=0), known.std(axis=0) + 1e-9
        model = LogisticRegression(C=0.1).fit((known - middle) / spread, in_train[:, target])
        scores = model.decision_function((fresh - middle) / spread)
        rates.append(rates_of(scores[~in_test[:, target]], scores[in_test[:, target]]))
    return np.array(rates).T


def _releases(
    replica: Replica,
    people: Tracks,
    others: Callable[[Ints], Ints],
    targets: int,
    wanted: Ints,
    pairs: int,
    rng: np.random.Generator,
) -> tuple[Floats, Mask]:
    """Each target is in one release of every pair, by the toss of a coin."""
    values, members = [], []
    for first in range(0, pairs, _PAIRS_AT_ONCE):
        coins = rng.random((min(_PAIRS_AT_ONCE, pairs - first), targets)) < 0.5
        both = np.stack([coins, ~coins], axis=1)
        groups = np.vstack([np.hstack([pair, others(pair.sum(axis=1))]) for pair in both])
        values.append(replica.simulate(people, groups.astype(np.float64), wanted, rng).values)
        members.append(both.reshape(-1, targets))
    return np.vstack(values), np.vstack(members)


def _features(seen: Floats, absent: Floats, signature: Floats) -> Floats:
    """Of the coordinates that the target adds to: their excess, and how many are empty."""
    usual, weight = absent.mean(axis=0), signature / (absent.var(axis=0) + 0.25)
    empty = (seen < 0.5) @ signature
    shares = np.log((np.maximum(seen, 0) + 0.25) / (np.maximum(usual, 0) + 0.25))
    # Capping each term is the likelihood ratio under Laplace noise, and tames a surprise.
    capped = np.clip(seen - usual, 0, signature)
    sums = [(seen - usual) @ weight, seen @ signature, capped @ weight, shares @ signature]
    return np.column_stack([*sums, np.log1p(empty), empty > 0])
