import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import optimize, special, stats

from benchmarks.instances import MODELS
from crowdveil import InputError
from crowdveil.leakage.finite.channels import Dense
from crowdveil.leakage.finite.measuring import Insider
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.leakage.finite.policy import Situation
from crowdveil.learn import dirichlet
from crowdveil.learn.actor_critic import n_step_returns
from crowdveil.learn.belief_mdp import BeliefMdp

NAME = "crowdveil.learn:crowdveil/Belief-v0"
FLIPPING = {"groups": [{"people": 2, "start": [0.5, 0.5], "transition": [[0.9, 0.1], [0.1, 0.9]]}]}


def episodes(env, action, number):
    """Each episode's total reward, and the `info` of its steps."""
    env.reset(seed=0)
    for _ in range(number):
        total, infos, over = 0, [], False
        env.reset()
        while not over:
            _, reward, over, _, info = env.step(action)
            total += reward
            infos.append(info)
        yield total, infos


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("objective", ["aggregate", "worst-user", "average-user"])
@pytest.mark.parametrize("name", "ACF")
def test_gymnasium_accepts_the_environment(name, objective):
    check_env(gymnasium.make(NAME, model=MODELS[name], objective=objective).unwrapped)


@pytest.mark.parametrize(("objective", "bits"), [("aggregate", 1.96359), ("worst-user", 0.66889)])
def test_returns_are_the_leakage_that_enumeration_gives(objective, bits):
    options = {"objective": objective, "price": 0, "steps": 4, "actions": "table"}
    env, table = gymnasium.make(NAME, model=FLIPPING, **options), 0.1 + 0.7 * np.eye(3)
    returns = np.array([total for total, _ in episodes(env, table.ravel(), 700)])
    assert stats.sem(returns) < 0.02
    assert -returns.mean() == pytest.approx(bits, abs=4 * stats.sem(returns))


def test_the_zero_action_is_laplace_noise_and_distortion_has_its_price():
    env = gymnasium.make(NAME, model=MODELS["A"], price=2, steps=1)
    ((total, (info,)),) = episodes(env, np.zeros(4, np.float32), 1)
    assert info["distortion"] == pytest.approx(0.2)  # odds of 2⁻² for the wrong place
    assert total == pytest.approx(-(1 - stats.entropy([0.2, 0.8], base=2)) - 2 * 0.2)


def test_an_outside_optimiser_learns_from_the_rewards_alone():
    env = gymnasium.make(NAME, model=MODELS["D"], price=3, steps=2)

    def cost(action):
        return -np.mean([total for total, _ in episodes(env, action.astype(np.float32), 2)])

    found = optimize.minimize(cost, np.zeros(9), method="COBYLA", options={"maxiter": 150})
    assert found.fun < 0.9 * cost(np.zeros(9))


def test_misuse_of_the_environment_is_named():
    for options in ({"objective": "x"}, {"price": -1}, {"steps": 0}, {"actions": "x"}):
        with pytest.raises(InputError, match=next(iter(options))):
            gymnasium.make(NAME, model=MODELS["A"], **options)
    env = gymnasium.make(NAME, model=MODELS["A"], steps=1).unwrapped
    env.reset()
    with pytest.raises(InputError, match="4 finite numbers"):
        env.step(np.full(4, np.nan))
    env.step(np.zeros(4))
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(np.zeros(4))


@pytest.mark.parametrize("group", [None, 1])
def test_training_sees_the_costs_and_beliefs_of_the_exact_filter(group):
    model, rng = parse_model(MODELS["F"]), np.random.default_rng(0)
    view = None if group is None else model.viewpoints[group]
    mdp, now = BeliefMdp(model, 5, view), Situation.first(model, 3)
    beliefs, act = jax.jit(mdp.start)(mdp.luck(rng, (3,))), jax.jit(mdp.act)
    insider = view and Insider.first(view, np.array(beliefs.person))
    for _ in range(4):
        channel, luck = Dense(rng.dirichlet(np.ones(15), (3, 15))), mdp.luck(rng, (3,))
        outcome = act(luck, beliefs, channel.table)
        informed = insider.spread(insider.others, 15) if view else now.law
        release = (np.log(channel.outputs(informed)) + luck.release).argmax(axis=1)
        likelihood, beliefs = channel.likelihood(release), outcome.after
        leaked = channel.information(now.law, likelihood)
        if view:
            leaked = channel.divergence(informed, now.law, likelihood)
            insider = insider.after(likelihood, np.array(beliefs.person))
        assert np.allclose(outcome.leakage, leaked, atol=1e-5)
        assert np.allclose(outcome.distortion, channel.distortion(now.law, model.distortion))
        now = now.after(release, likelihood)
        assert np.allclose(beliefs.public, now.belief, atol=1e-6)


@pytest.mark.parametrize("alpha", [[1, 1.5, 4], [1, 30, 2000]])
def test_actions_follow_scipys_dirichlet(alpha):
    alpha, rng = np.array(alpha, np.float32), np.random.default_rng(0)
    noise = dirichlet.noise(rng, (40_000, 3))
    drawn = np.array(jax.jit(dirichlet.sample)(alpha, *noise))
    for column, own in zip(drawn.T, alpha, strict=True):
        assert stats.kstest(column, stats.beta(own, alpha.sum() - own).cdf).pvalue > 0.001
    exact = alpha.astype(float)
    entropy = jax.jit(dirichlet.entropy)(alpha)
    assert entropy == pytest.approx(stats.dirichlet(exact).entropy(), abs=0.002)
    slope = jax.jit(jax.grad(dirichlet.score))(alpha, drawn[0])
    expected = np.log(drawn[0]) - special.digamma(exact) + special.digamma(exact.sum())
    assert np.allclose(slope, expected, atol=1e-4)


def test_n_step_returns_stop_where_an_episode_ends():
    returns = n_step_returns(jnp.array([1.0, 2, 4, 8]), jnp.array([0.5, 0, 0.5, 0.5]), 6.0)
    assert returns.tolist() == [1 + 0.5 * 2, 2, 4 + 0.5 * (8 + 6), 8 + 6]
