"""Finds the price of distortion at which a policy meets its target."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np
from scipy import optimize

from crowdveil.leakage.finite.blahut import blahut_arimoto
from crowdveil.leakage.finite.channels import Uniforms, draw, kernel_of
from crowdveil.leakage.finite.measuring import Figure, episodes_for
from crowdveil.leakage.finite.model import FiniteModel
from crowdveil.leakage.finite.policy import Policy, Situation
from crowdveil.model.arrays import Floats

SomePolicy = TypeVar("SomePolicy", bound=Policy)

MAX_STEPS = 10_000
_SEARCH_STEPS = 200  # A longer horizon is first priced on its beginning, which is quicker.
_SEARCH_SHARE = 0.1


@dataclass(frozen=True)
class Target:
    distortion: float
    steps: int
    each_step: bool = False  # rather than on average over the steps


def find_price(
    model: FiniteModel, distortion_at: Callable[[float], Figure], target: float, guess: float
) -> float:
    """Stops within half a standard error of the target, or at the end of the prices that matter."""
    excess = model.distortion - model.distortion.min(axis=1, keepdims=True)
    gaps = excess[excess > 0] if excess.any() else np.ones(1)
    lowest, highest = math.log(0.002 / gaps.max()), math.log(250 / gaps.min())
    if target <= 0:
        return math.exp(highest)

    @cache
    def miss(log_price: float) -> float:
        reached = distortion_at(math.exp(log_price))
        if abs(reached.mean - target) <= max(reached.error / 2, 1e-6 * target):
            return 0.0
        return math.log(max(reached.mean, 1e-9 * target) / target)

    near = min(max(math.log(guess), lowest), highest)
    stride = math.copysign(0.15, miss(near))
    while miss(near) != 0:
        far = min(max(near + stride, lowest), highest)
        if far == near:
            break
        if miss(far) * miss(near) < 0:
            return math.exp(optimize.brentq(miss, near, far, xtol=1e-6))
        near, stride = far, 2 * stride
    return math.exp(near)


def first_guess(model: FiniteModel, target: Target) -> float:
    """The price for someone who has seen no earlier release."""
    law = model.law_of_counts(model.chain.laws(min(target.steps, _SEARCH_STEPS))).mean(axis=0)

    def distortion_at(price: float) -> Figure:
        channel = blahut_arimoto(law[None], kernel_of(-price * model.distortion), rounds=30)
        return Figure(channel.distortion(law[None], model.distortion)[0], 0.1 * target.distortion)

    return find_price(model, distortion_at, target.distortion, 1 / (model.distortion.mean() + 1e-9))


def calibrated(
    at_price: Callable[[Floats], SomePolicy], target: Target, guess: float, seed: int
) -> SomePolicy:
    """`at_price` makes the policy with those prices. Every trial sees the same random numbers."""

    def distortion_at(steps: int, price: float) -> Figure:
        policy = at_price(np.full(steps, price))
        uniforms = np.random.default_rng(seed).random
        now = Situation.first(policy.model, episodes_for(policy, _SEARCH_SHARE))
        total = np.zeros(len(now.belief))
        for _ in policy.prices:
            distortion, now = _advance(policy, now, uniforms)
            total += distortion
        return Figure.of(total / len(policy.prices))

    model, price = at_price(np.full(1, guess)).model, guess
    for steps in sorted({min(target.steps, _SEARCH_STEPS), target.steps}):
        price = find_price(model, partial(distortion_at, steps), target.distortion, price)
    policy = at_price(np.full(target.steps, price))
    return _step_by_step(policy, target.distortion, seed) if target.each_step else policy


def _step_by_step(policy: SomePolicy, target: float, seed: int) -> SomePolicy:
    model, prices = policy.model, policy.prices.copy()
    uniforms = np.random.default_rng(seed).random
    now = Situation.first(model, episodes_for(policy, 4 * _SEARCH_SHARE))

    def distortion_at(now: Situation, price: float) -> Figure:
        prices[now.step :] = price
        channel = replace(policy, prices=prices).channel(now)
        return Figure.of(channel.distortion(now.law, model.distortion))

    for step in range(len(prices)):
        prices[step:] = find_price(model, partial(distortion_at, now), target, prices[step])
        _, now = _advance(replace(policy, prices=prices), now, uniforms)
    return replace(policy, prices=prices)


def _advance(policy: Policy, now: Situation, uniforms: Uniforms) -> tuple[Floats, Situation]:
    channel = policy.channel(now)
    release = channel.emit(draw(now.law, uniforms), uniforms)
    distortion = channel.distortion(now.law, policy.model.distortion)
    return distortion, now.after(release, channel.likelihood(release))
