"""The belief MDP as a Gymnasium environment, on the same filters that score every policy."""

import math
from numbers import Integral, Real
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from crowdveil.leakage.finite.calibration import MAX_STEPS
from crowdveil.leakage.finite.chains import rank
from crowdveil.leakage.finite.channels import Dense, draw, kernel_of, normalised
from crowdveil.leakage.finite.measuring import Insider
from crowdveil.leakage.finite.model_file import Model, read_model
from crowdveil.leakage.finite.policy import Situation
from crowdveil.leakage.finite.solvers import OBJECTIVES
from crowdveil.model.arrays import Floats, Ints
from crowdveil.model.errors import InputError

_LOGIT_SPAN = 4.0


class BeliefEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """An episode is one run of a mechanism, whose table of chances the agent sets at each step.

    The observation is the public's belief about this step's state, followed by the share of the
    steps that are left. The reward is −(leakage in bits + `price` × distortion).

    Args:
        model: A finite model, as `solve` takes it.
        objective: `"aggregate"`, `"worst-user"`, `"average-user"` or `"joint"`.
        price: Of a unit of distortion, in bits. It may be changed between steps.
        steps: The length of an episode.
        actions: One entry for each pair of true counts and release. With `"logits"` it lies in
            [−1, 1] and multiplies the chance under Laplace noise by exp(4 × entry). With
            `"table"` it lies in [0, 1] and is the chance itself, once rows are normalised.
    """

    def __init__(
        self,
        model: Model,
        objective: str = "aggregate",
        price: float = 2.0,
        steps: int = 30,
        actions: str = "logits",
    ) -> None:
        _check(objective, price, steps, actions)
        self._model, self._objective, self._steps = read_model(model), objective, steps
        self._as_logits, self.price = actions == "logits", price
        self.counts = self._model.counts
        """The count vectors, in the order of the table's rows and columns."""
        states = len(self._model.count_of_state)
        self.observation_space = Box(0, 1, (states + 1,), np.float32)
        self.action_space = Box(-1 * self._as_logits, 1, (len(self.counts) ** 2,), np.float32)
        self._now: Situation | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        model = self._model
        self._people = [self._draw(np.tile(g.start, (g.people, 1))) for g in model.groups]
        self._insiders = [
            Insider.first(view, people[:1])
            for view, people in zip(model.viewpoints, self._people, strict=True)
        ]
        self._now = Situation.first(model)
        return self._observe(self._now), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        model, now = self._model, self._now
        if now is None or now.step == self._steps:
            raise gymnasium.error.ResetNeeded("Call reset() to begin an episode.")
        channel = self._channel(action)
        true = np.bincount(np.concatenate(self._people) % model.places, minlength=model.places)
        release = channel.emit(rank(true[None]), self.np_random.random)
        likelihood = channel.likelihood(release)
        informed = np.vstack([one.spread(one.others, len(self.counts)) for one in self._insiders])
        users = channel.divergence(informed, now.law, likelihood) / math.log(2)
        aggregate = float(channel.information(now.law, likelihood)[0]) / math.log(2)
        distortion = float(channel.distortion(now.law, model.distortion)[0])
        leakage = {
            "worst-user": users.max(),
            "average-user": np.average(users, weights=[group.people for group in model.groups]),
        }.get(self._objective, aggregate)

        self._people = [
            self._draw(group.transition[people])
            for group, people in zip(model.groups, self._people, strict=True)
        ]
        self._insiders = [
            insider.after(likelihood, people[:1])
            for insider, people in zip(self._insiders, self._people, strict=True)
        ]
        self._now = now = now.after(release, likelihood)
        info = {
            "release": self.counts[release[0]].copy(),
            "distortion": distortion,
            "aggregate_bits": aggregate,
            "user_bits": users,
        }
        reward = -float(leakage + self.price * distortion)
        return self._observe(now), reward, now.step == self._steps, False, info

    def _channel(self, action: np.ndarray) -> Dense:
        entries, distortion = np.asarray(action, np.float64), self._model.distortion
        if entries.size != distortion.size or not np.isfinite(entries).all():
            raise InputError(f"An action is {distortion.size:,} finite numbers.")
        entries = entries.reshape(1, *distortion.shape).clip(-1 * self._as_logits, 1)
        if self._as_logits:
            laplace = -self.price * math.log(2) * distortion
            return Dense(normalised(kernel_of(laplace + _LOGIT_SPAN * entries)))
        return Dense(normalised(entries + 1e-100))  # A row of zeros releases at random.

    def _observe(self, now: Situation) -> np.ndarray:
        return np.append(now.belief[0], 1 - now.step / self._steps).astype(np.float32)

    def _draw(self, laws: Floats) -> Ints:
        return draw(laws, self.np_random.random)


def _check(objective: str, price: object, steps: object, actions: str) -> None:
    if objective not in OBJECTIVES:
        raise InputError(f"`objective` must be one of {', '.join(OBJECTIVES)}.")
    if actions not in ("logits", "table"):
        raise InputError(f"`actions` must be logits or table, not {actions!r}.")
    if not (isinstance(price, Real) and 0 <= float(price) < math.inf):
        raise InputError(f"`price` must be a finite number from 0, not {price!r}.")
    if not (isinstance(steps, Integral) and 1 <= int(steps) <= MAX_STEPS):
        raise InputError(f"`steps` must be a whole number from 1 to {MAX_STEPS:,}.")
