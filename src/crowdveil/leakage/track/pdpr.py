"""Erdemir et al.'s mechanism, greedily: Blahut-Arimoto on what an observer believes at each fix.

Everything that a run remembers follows from the steps and the releases, which are public. The
true place enters only through the draw of the present release.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from crowdveil.leakage.finite.channels import Uniforms, Weighted, draw, log, normalised
from crowdveil.leakage.track.lattice import Lattice, metres, moved
from crowdveil.leakage.track.movement import MAX_PLACES, Movement, Places, Tracks
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.progress import tracked

LEAST_PRIOR_FIXES = 20
ROUNDS = 12  # With none, the mechanism is planar Laplace noise on the grid.
_SPREAD = 0.01  # of the releases' weight lies evenly on all places, so none stands out alone
_REHEARSALS, _REHEARSED, _WARM_UP = 24, 150, 50  # stretches of the prior, and fixes in each
_PRICES_AN_OCTAVE = 24
_ADAPTATION, _LEEWAY = 0.01, 4.0  # of the price, at each fix and in all


@dataclass(frozen=True, eq=False)
class TrackPlan:
    movement: Movement
    displacement: float  # the target, in metres
    step: int  # in seconds
    price: float  # to start from, per metre
    optimism: float  # true displacement over the observer's guess, on unseen parts of the prior
    rehearsed: float  # the displacement on those parts
    rounds: int

    @classmethod
    def of(
        cls, prior: Tracks, displacement: float, cell: float | None, step: int, rounds: int = ROUNDS
    ) -> Self:
        """`cell` is the grid's size. It is otherwise the target, or half that for a small prior."""
        latitude = float(np.median(prior.points[:, 0]))
        lattice = Lattice.of(cell or displacement / 2, latitude)
        if not cell and len(np.unique(lattice.locate(prior.points))) > MAX_PLACES / 4:
            lattice = Lattice.of(displacement, latitude)
        places = Places.around(lattice, prior.points)
        stepped = prior.on_steps(step)
        like_the_run = stepped if len(stepped.person) >= LEAST_PRIOR_FIXES else prior
        price, optimism, rehearsed = _rehearse(places, like_the_run, displacement, rounds)
        return cls(Movement(places, prior), displacement, step, price, optimism, rehearsed, rounds)


@dataclass(frozen=True)
class Released:
    point: Floats
    bits: float | None  # Confidential. None if the fix was outside the places.


class TrackRun:
    def __init__(self, plan: TrackPlan, uniforms: Uniforms) -> None:
        self._plan, self._uniforms, self._price = plan, uniforms, plan.price
        self._belief: Floats = plan.movement.places.popularity[None].astype(np.float32)
        self._seconds: float | None = None

    def step(self, seconds: float, point: Floats) -> Released:
        plan, places = self._plan, self._plan.movement.places
        if self._seconds is not None:
            self._belief = plan.movement.predict(self._belief, np.array([seconds - self._seconds]))
        self._seconds = seconds
        channel = _channel(places, self._belief, self._price, plan.rounds)
        place, bits = places.find(point[None]), None
        if place[0] >= 0:
            row = np.asarray(channel.rows(place), float)
            released = places.centres[draw(row, self._uniforms)[0]]
            # Its mean bounds the mutual information, however wrong the observer's model is.
            surprise = log(row) - log(np.asarray(channel.outputs(self._belief), float))
            bits = float(np.vdot(row, surprise)) / math.log(2)
        else:
            released = self._planar_laplace(point)
        self._observe(channel, released)
        return Released(released, bits)

    def _planar_laplace(self, point: Floats) -> Floats:
        lattice, draws = self._plan.movement.places.lattice, self._uniforms((3,))
        # Snapping to the grid adds to the distance, so the noise is a little shorter.
        mean = math.sqrt(max(1 - (0.4 * lattice.size / self._plan.displacement) ** 2, 0.25))
        distance = -mean * self._plan.displacement / 2 * float(np.log1p(-draws[:2]).sum())
        return lattice.centres(lattice.locate(moved(point, distance, 360 * draws[2])))

    def _observe(self, channel: Weighted, released: Floats) -> None:
        """As the observer would, who cannot tell which of the two ways made the release."""
        plan, places = self._plan, self._plan.movement.places
        release = places.find(released[None])
        if release[0] < 0:
            apart = metres(places.centres, released)
            nearness = np.exp(-np.minimum(2 * (apart - apart.min()) / plan.displacement, 20))
            self._belief = normalised(self._belief * nearness).astype(np.float32)
            return
        self._belief = _posterior(self._belief, channel, release)
        expected = plan.optimism * float(self._belief[0] @ places.displacement[release[0]])
        self._price *= math.exp(_ADAPTATION * min(expected / plan.displacement - 1, 3))
        self._price = min(max(self._price, plan.price / _LEEWAY), plan.price * _LEEWAY)


def _channel(places: Places, beliefs: Floats, price: float, rounds: int) -> Weighted:
    """In single precision, which halves the time. The limits keep every product in its range."""
    kernel = _kernel(places, round(_PRICES_AN_OCTAVE * math.log2(price)))
    weights = normalised(np.sqrt(beliefs) if rounds else np.ones_like(beliefs))
    for _ in range(rounds):
        weights = np.maximum(Weighted(weights, kernel).outputs(beliefs), 1e-10)
    return Weighted(weights + _SPREAD / len(kernel), kernel)


@lru_cache(maxsize=4)
def _kernel(places: Places, notch: int) -> Floats:
    price = np.float32(2 ** (notch / _PRICES_AN_OCTAVE))
    return np.exp(np.maximum(-price * places.displacement, -35))


def _posterior(beliefs: Floats, channel: Weighted, release: Ints) -> Floats:
    joint = beliefs.astype(np.float64) * channel.likelihood(release)
    return (normalised(joint) + 1e-12).astype(np.float32)


def _rehearse(
    places: Places, prior: Tracks, target: float, rounds: int
) -> tuple[float, float, float]:
    """Runs on every fourth stretch of the prior, with a model that is fitted on the others."""
    prior = prior.take(places.find(prior.points) >= 0)
    length = min(_REHEARSED, max(len(prior.person) // 4, 1))
    stretch = np.arange(len(prior.person)) // length
    movement = Movement(places, prior.take(stretch % 4 != 1))
    rng = np.random.default_rng(0)  # The prior is known, so this needs no secrecy.
    firsts = (
        np.resize(rng.permutation(np.arange(1, len(stretch) // length, 4)), _REHEARSALS) * length
    )
    beliefs: Floats = np.tile(places.popularity.astype(np.float32), (_REHEARSALS, 1))
    price, rehearsed, before = 1.5 / target, [], prior.take(firsts)
    for step in tracked("Rehearsing on the prior", range(_REHEARSED)):
        # A short stretch is walked to and fro.
        now = prior.take(firsts + abs((step + length) % (2 * length - 1) - length + 1) % length)
        gaps = np.where(now.person == before.person, abs(now.seconds - before.seconds), np.inf)
        beliefs = movement.predict(beliefs, gaps)
        channel = _channel(places, beliefs, price, rounds)
        rows = channel.rows(places.find(now.points)).astype(np.float64)
        true = np.vdot(rows, metres(now.points[:, None], places.centres)) / _REHEARSALS
        expected = channel.distortion(beliefs, places.displacement).mean()
        beliefs, before = _posterior(beliefs, channel, draw(rows, rng.random)), now
        rehearsed.append((price, true, expected))
        price *= (true / target) ** (0.15 if step < _WARM_UP else 0.05)
        price = min(max(price, 0.02 / target), 10 / places.lattice.size)
    price, true, expected = np.mean(rehearsed[_WARM_UP:], axis=0)
    return float(price), float(np.clip(true / expected, 0.5, 2)), float(true)
