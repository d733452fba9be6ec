"""What one worker computes between two updates, and how that changes the shared parameters."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.lax import stop_gradient

from crowdveil.leakage.finite.learned import UNITS, belief_features, first_weights, steered_logits
from crowdveil.leakage.finite.solvers import Problem
from crowdveil.leakage.layers import Array, forward, new_layers
from crowdveil.learn import dirichlet
from crowdveil.learn.belief_mdp import BeliefMdp, Beliefs
from crowdveil.learn.settings import Settings

_LONGEST_EPISODE = 200


class Multipliers(NamedTuple):
    price: Array  # of distortion, in nats
    shares: Array  # of the groups in the leakage
    usual_costs: Array  # of a step. Critics learn what is left, which changes no advantage.


class Shared(NamedTuple):
    networks: dict[str, Any]
    optimiser: Any
    multipliers: Multipliers


class Report(NamedTuple):
    """Means over a worker's steps, for each viewpoint."""

    loss: Array
    cost: Array
    leakage: Array  # of the actions drawn
    distortion: Array  # of their modes, which is what the finished policy takes


@dataclass(frozen=True, eq=False)
class ActorCritic:
    problem: Problem
    settings: Settings

    @cached_property
    def mdps(self) -> list[BeliefMdp]:
        model, steps = self.problem.model, min(self.problem.target.steps, _LONGEST_EPISODE)
        views = model.viewpoints if self.problem.for_users else [None]
        return [BeliefMdp(model, steps, view) for view in views]

    def first_shared(self, price: float) -> Shared:
        model, rng = self.problem.model, self.problem.rng(1)
        inputs, vectors = len(model.count_of_state) + 2, len(model.counts)
        actor = first_weights(model.counts, inputs, rng)
        actor["log_concentration"] = np.log([self.settings.concentration * vectors] * vectors)
        people = np.array([mdp.view.person.people if mdp.view else 1 for mdp in self.mdps])
        known = [len(mdp.view.person.start) + vectors if mdp.view else 0 for mdp in self.mdps]
        critics = [new_layers([inputs + more, UNITS, UNITS, 1], rng) for more in known]
        multipliers = Multipliers(np.float64(price), people / people.sum(), np.zeros(len(people)))
        networks, multipliers = jax.tree.map(
            lambda values: jnp.asarray(values, jnp.float32),
            ({"actor": actor, "critics": critics}, multipliers),
        )
        return Shared(networks, jax.jit(self._optimiser.init)(networks), multipliers)

    def first_beliefs(self, rng: np.random.Generator) -> list[Beliefs]:
        """A worker's. They are cut short by different amounts, so as never to end together."""
        steps = rng.integers(self.mdps[0].steps, size=self._episodes, dtype=np.int32)
        lucks = [mdp.luck(rng, steps.shape) for mdp in self.mdps]
        return [
            start(luck)._replace(step=steps)
            for start, luck in zip(self._starts, lucks, strict=True)
        ]

    def noise(self, rng: np.random.Generator) -> list[Any]:
        """All the randomness of one `explore`."""
        shape, table = (self.settings.stride, self._episodes), self.problem.model.distortion.shape
        return [(dirichlet.noise(rng, shape + table), mdp.luck(rng, shape)) for mdp in self.mdps]

    def explore(
        self, shared: Shared, beliefs: list[Beliefs], noise: list[Any]
    ) -> tuple[Any, list[Beliefs], Report]:
        """Takes `stride` steps, and gives the gradients of both networks."""

        def loss(networks: dict[str, Any]) -> tuple[Array, Any]:
            runs = [
                self._run(networks, shared.multipliers, number, now, noise[number])
                for number, now in enumerate(beliefs)
            ]
            report = Report(*map(jnp.stack, zip(*(report for report, _ in runs), strict=True)))
            return report.loss.mean(), ([last for _, last in runs], report)

        gradients, (beliefs, report) = jax.grad(loss, has_aux=True)(shared.networks)
        return gradients, beliefs, report

    def update(self, shared: Shared, gradients: Any, report: Report, done: Array) -> Shared:
        """`done` is the share of the training that is over."""
        settings, (price, shares, usual) = self.settings, shared.multipliers
        pace = jnp.minimum(1, 0.02 + 1.5 * (1 - done)) if settings.tuned else 1.0
        changes, optimiser = self._optimiser.update(gradients, shared.optimiser)
        rates = {"actor": settings.actor_rate, "critics": settings.critic_rate}
        changes = {
            name: jax.tree.map(partial(jnp.multiply, -pace * rate), changes[name])
            for name, rate in rates.items()
        }
        networks = optax.apply_updates(shared.networks, changes)
        # The price rises with the distortion's excess, and so do the shares of those who leak most.
        speed = 0.05 * min(1, math.sqrt(settings.episodes * settings.stride / 160))
        excess = report.distortion.mean() / self.problem.target.distortion - 1
        price *= jnp.exp(2 * speed * jnp.clip(excess, -0.5, 0.5))
        if self.problem.objective == "worst-user":
            shares = shares * jnp.exp(speed * report.leakage / (report.leakage.max() + 1e-9)) + 1e-5
        usual += speed * (report.cost - usual)
        return Shared(networks, optimiser, Multipliers(price, shares / shares.sum(), usual))

    @property
    def _episodes(self) -> int:
        return max(self.settings.episodes // len(self.mdps), 1)

    @cached_property
    def _starts(self) -> list[Any]:
        return [jax.jit(mdp.start) for mdp in self.mdps]

    @cached_property
    def _optimiser(self) -> Any:
        clipping = optax.clip_by_global_norm(1.0) if self.settings.tuned else optax.identity()
        if self.settings.asynchronous:
            return optax.chain(clipping, optax.scale_by_rms(0.9, 1e-10))
        return optax.chain(clipping, optax.scale_by_adam())

    def _run(
        self, networks: dict[str, Any], prices: Multipliers, number: int, now: Beliefs, noise: Any
    ) -> tuple[Report, Beliefs]:
        settings, mdp, actor = self.settings, self.mdps[number], networks["actor"]
        critic, discount = networks["critics"][number], settings.discount
        # People's leakages add up to less than the counts', so this keeps costs on one scale.
        weight = prices.shares[number] * len(self.mdps) * (mdp.model.people if mdp.view else 1)
        # How much of a later step's gradient reaches this one, through the belief.
        reach = discount if settings.tuned and settings.asynchronous else 0.0

        def step(now: Beliefs, noise: Any) -> tuple[Beliefs, Any]:
            choosing, luck = noise
            law, seen = mdp.law(now), belief_features(now.public, now.step, mdp.steps)
            logits = steered_logits(actor, seen, law) - prices.price * mdp.model.distortion
            mode = jax.nn.softmax(logits)
            concentrations = 1 + jnp.exp(actor["log_concentration"])[:, None] * mode
            action = dirichlet.sample(concentrations, *choosing)
            outcome = mdp.act(luck, now, action if settings.tuned else stop_gradient(action))
            log_chance = outcome.log_chance
            if not settings.tuned:
                log_chance = dirichlet.score(concentrations, action).sum(axis=1)
            entropy = dirichlet.entropy(concentrations).mean(axis=1) / len(mdp.model.counts)
            onward = jax.tree.map(lambda part: _faded(part, reach), outcome.after)
            taken = outcome._replace(log_chance=log_chance)
            return mdp.renewed(luck, onward), (now, taken, entropy, mdp.distortion(law, mode))

        # Computing a step again is faster than storing all that its gradient needs.
        last, steps = jax.lax.scan(jax.checkpoint(step, prevent_cse=False), now, noise)
        before, taken, entropy, distortion = steps
        cost = weight * taken.leakage + prices.price * taken.distortion
        cost += -prices.price * self.problem.target.distortion - prices.usual_costs[number]
        going = taken.after.step < mdp.steps
        values = self._value(mdp, critic, stop_gradient(before))
        if settings.asynchronous:
            end = jax.tree.map(lambda part: part[-1:], taken.after)
            ahead = discount * going[-1:] * self._value(mdp, stop_gradient(critic), end)
            returns = n_step_returns(cost, discount * going, ahead[0])
        else:
            ahead = discount * going * self._value(mdp, stop_gradient(critic), taken.after)
            returns = cost + ahead
        advantage = stop_gradient(returns) - values
        loss = (advantage**2 + stop_gradient(advantage) * taken.log_chance).mean()
        loss += (cost.sum() + ahead.sum()) / cost.size - settings.entropy * entropy.mean()
        usual = cost.mean() + prices.usual_costs[number]
        return Report(loss, usual, taken.leakage.mean(), distortion.mean()), last

    def _value(self, mdp: BeliefMdp, critic: list[Array], beliefs: Beliefs) -> Array:
        """The discounted cost to come. For a person's leakage the critic also knows their path."""
        shape = beliefs.step.shape
        now = jax.tree.map(lambda part: part.reshape(beliefs.step.size, *part.shape[2:]), beliefs)
        seen = belief_features(now.public, now.step, mdp.steps)
        if mdp.view:
            person = jax.nn.one_hot(now.person, len(mdp.view.person.start))
            informed = belief_features(mdp.informed(now), now.step, mdp.steps)[:, :-2]
            seen = jnp.hstack([seen, person, informed])
        return forward(critic, seen).reshape(shape)


def n_step_returns(costs: Array, discounts: Array, ahead: Array) -> Array:
    """From each step to the last. `ahead` is what follows that one, already discounted."""

    def back(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        total = step[0] + step[1] * later
        return total, total

    return jax.lax.scan(back, ahead, (costs, discounts.at[-1].set(1)), reverse=True)[1]


def _faded(values: Array, reach: float) -> Array:
    """The same values, with `reach` times their gradient."""
    if not jnp.issubdtype(values.dtype, jnp.floating):
        return values
    return stop_gradient(values) + reach * (values - stop_gradient(values))
