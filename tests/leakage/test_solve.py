import contextlib
import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from finite_oracle import flipping, random_model
from scipy import special

import crowdveil
from benchmarks.instances import MODELS
from crowdveil import InputError
from crowdveil.leakage.finite import calibration, gradient
from crowdveil.leakage.finite.calibration import Target
from crowdveil.leakage.finite.measuring import measure
from crowdveil.leakage.finite.parsing import parse_model
from crowdveil.leakage.finite.running import run as run_policy
from crowdveil.leakage.finite.solvers import SOLVERS, Problem, best_policy, score

PAIR = flipping(0.1, people=2)


@pytest.fixture(autouse=True)
def quick(rough_solving, monkeypatch):
    monkeypatch.setattr(gradient, "_UPDATES", 40)


def entropy(chance):
    return (special.entr(chance) + special.entr(1 - chance)) / math.log(2)


@pytest.mark.parametrize("distortion", [0.05, 0.15])
@pytest.mark.slow
def test_greedy_gives_the_closed_form_and_tilted_comes_near_the_bound(distortion):
    later = entropy(0.1 + 0.8 * distortion) - entropy(distortion)
    closed_form = (1 - entropy(distortion) + 29 * later) / 30
    greedy, best = (
        crowdveil.solve(MODELS["A"], distortion=distortion, solver=solver, seed=0)
        for solver in ("greedy", "auto")
    )
    assert greedy.aggregate_bits_per_step == pytest.approx(closed_form, abs=1e-5)
    assert best.solver == "tilted"
    assert best.lower_bound_bits_per_step <= best.aggregate_bits_per_step < 0.995 * closed_form
    assert best.lower_bound_bits_per_step > 0.98 * best.aggregate_bits_per_step


@pytest.mark.parametrize("solver", ["tilted", "greedy", "myopic", "gradient", "eopdpr", "dmlm"])
@pytest.mark.slow
def test_a_saved_policy_runs_online_at_its_distortion(solver, tmp_path):
    fields, file = flipping(0.1, 0.3), tmp_path / "policy.npz"
    options = {"distortion": 0.3, "steps": 6, "solver": solver, "objective": "average-user"}
    solution = crowdveil.solve(fields, seed=1, output=file, **options)
    assert solution.distortion == pytest.approx(0.3, rel=0.03)
    slack = 5 * solution.average_user_bits_per_step_se
    assert 0 < solution.lower_bound_bits_per_step < solution.average_user_bits_per_step + slack

    rng, opened = np.random.default_rng(0), crowdveil.open_policy(file)
    places = (rng.random((3000, 6, 2)) < [[[0.5, 0.5]] + [[0.1, 0.3]] * 5]).cumsum(axis=1) % 2
    released = run_policy(opened._policy, places, np.random.default_rng(1).random)
    assert (
        released == run_policy(solution.policy._policy, places, np.random.default_rng(1).random)
    ).all()
    errors = released - np.eye(2)[places].sum(axis=2)
    assert np.linalg.norm(errors, axis=2).mean() == pytest.approx(0.3, rel=0.08)
    online = [tuple(opened.step(places=[0, step % 2])) for step in range(12)]  # past the horizon
    assert solver == "dmlm" or {sum(counts) for counts in online} == {2}


def test_runs_of_a_policy_differ_whatever_the_seed():
    def releases():
        policy = crowdveil.solve(PAIR, distortion=1, steps=2, solver="dmlm", seed=3).policy
        return [policy.step([1, 1]) for _ in range(60)]

    assert releases() != releases()


@pytest.mark.slow
def test_a_seed_repeats_the_figures():
    first, second = (crowdveil.solve(MODELS["F"], distortion=1, steps=5, seed=4) for _ in range(2))
    assert first.to_dict() == second.to_dict()
    assert first.aggregate_bits_per_step_se > 0


@pytest.mark.parametrize("solver", ["greedy", "tilted", "myopic"])
@pytest.mark.slow
def test_the_target_can_hold_at_each_step(solver):
    fields = {
        "groups": [{"people": 2, "start": [0.5, 0.5], "transition": [[0.9, 0.1], [0.6, 0.4]]}]
    }
    model, rng = parse_model(fields), np.random.default_rng(0)
    places = np.zeros((20_000, 5, 2), int)
    for step in range(4):
        chance = np.array([0.1, 0.4])[places[:, step - 1]] if step else 0.5
        places[:, step] = rng.random((20_000, 2)) < chance

    def by_step(each_step):
        policy = SOLVERS[solver](Problem(model, "aggregate", Target(0.25, 4, each_step), 0))
        errors = run_policy(policy, places[:, :4], rng.random) - np.eye(2)[places[:, :4]].sum(
            axis=2
        )
        return np.linalg.norm(errors, axis=2).mean(axis=0)

    assert by_step(each_step=True) == pytest.approx([0.25] * 4, rel=0.07)
    assert by_step(each_step=False) != pytest.approx([0.25] * 4, rel=0.07)


@pytest.mark.parametrize("objective", ["worst-user", "aggregate"])
def test_the_gradient_is_that_of_the_enumerated_objective(objective, monkeypatch):
    monkeypatch.setattr(gradient, "_MEMORY", 1)
    rng = np.random.default_rng(0)
    model = parse_model(random_model(rng, [2, 1], 2))
    # The gradient holds what the network sees as fixed, so this network sees only the step.
    policy = gradient._like_greedy(model, np.ones(3), rng)
    hidden = policy.hidden * (np.arange(len(policy.hidden)) >= len(model.count_of_state))[:, None]
    output = 0.1 * rng.standard_normal(policy.output.shape)
    offset = rng.standard_normal(policy.offset.shape)
    policy = replace(policy, greedy_price=np.zeros(1), hidden=hidden, output=output, offset=offset)
    episodes = gradient._Episodes(policy, model.viewpoints[0], objective, 30_000, rng.random)
    found = episodes.gradient(weight=1, price=0.2)

    def cost(name, change):
        scores = measure(replace(policy, **{name: getattr(policy, name) + change}), rng)
        leaked = scores.aggregate if objective == "aggregate" else scores.users[0]
        return leaked.mean * math.log(2) + 0.2 * scores.distortion.mean

    for name in ("offset", "embedding", "output", "hidden"):
        direction = found[name] * (getattr(policy, name) != 0)
        direction = direction / np.linalg.norm(direction)
        slope = (cost(name, 0.01 * direction) - cost(name, -0.01 * direction)) / 0.02
        assert np.vdot(found[name], direction) == pytest.approx(slope, rel=0.05)


@pytest.mark.slow
def test_training_protects_the_worst_user_better_than_greedy(monkeypatch):
    monkeypatch.setattr(gradient, "_UPDATES", 200)
    problem = Problem(parse_model(MODELS["F"]), "worst-user", Target(1, 6), 0)
    trained, greedy = (score(SOLVERS[n](problem), problem.rng(9)) for n in ("gradient", "greedy"))
    assert trained.distortion.mean == pytest.approx(1, rel=0.02)
    assert trained.worst_user.mean < 0.7 * greedy.worst_user.mean


@pytest.mark.slow
def test_a_long_horizon_is_priced_on_all_of_it(monkeypatch):
    monkeypatch.setattr(calibration, "_SEARCH_STEPS", 3)
    drifting = changed(people=1, start=[1, 0], transition=[[0.97, 0.03], [0.03, 0.97]])
    solution = crowdveil.solve(drifting, distortion=0.15, steps=30, solver="greedy", seed=0)
    assert solution.distortion == pytest.approx(0.15, rel=0.08)


def test_the_ends_of_the_range(caplog):
    exact = crowdveil.solve(PAIR, distortion=0, steps=3, objective="worst-user")
    assert exact.distortion == 0
    assert 3 * exact.worst_user_bits_per_step == pytest.approx(0.5 + 2 * 0.340039, abs=1e-5)
    silent = crowdveil.solve(PAIR, distortion=50, steps=40)
    assert (silent.aggregate_bits_per_step, silent.distortion) == (0, pytest.approx(0.5**0.5))
    assert silent.policy.step([2, 0]) == [1, 1]
    assert "leak nothing" in caplog.text


def test_counts_that_the_model_rules_out_do_not_break_a_run():
    still = {"groups": [{"people": 2, "start": [0.5, 0.5, 0], "transition": np.eye(3)}]}
    policy = crowdveil.solve(still, distortion=0.05, steps=4, seed=0).policy
    assert [sum(policy.step(counts)) for counts in ([0, 0, 2], [2, 0, 0], [0, 1, 1])] == [2] * 3


def test_the_command_prints_json(run, tmp_path):
    (file := tmp_path / "model.json").write_text(json.dumps(PAIR), encoding="utf-8-sig")
    options = ["solve", file, "--distortion=0.2", "--steps=3", "--objective=joint"]
    printed = json.loads(run(*options, "--json").out)
    for name in ("distortion", "aggregate_bits_per_step", "worst_user_bits_per_step"):
        assert printed[name] > 0 == printed[f"{name}_se"]
    assert printed["lower_bound_bits_per_step"] <= printed["joint_bits_per_step"]
    assert run(*options).out.startswith("This is not differential privacy: it limits")
    assert "is the model" in run(*options, "-o", file).err
    file.write_text("{'groups': []}")
    assert "not valid JSON" in run(*options).err


def changed(**group):
    return {"groups": [{**PAIR["groups"][0], **group}]}


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (changed(transition=[[0.9, 0.1], [0.5, 0.4]]), {}, "row 2 sums to 0.9"),
        (changed(transition=[[1.1, -0.1], [0.5, 0.5]]), {}, "negative entry"),
        (changed(transition=[[0.9, 0.1], [1]]), {}, "ragged"),
        (changed(transition=[[0.9, 0.1]]), {}, "must be square"),
        (changed(transition=[[0.9, "0.1"], [0.5, 0.5]]), {}, "only finite numbers"),
        (changed(start=[math.nan, 1]), {}, "only finite numbers"),
        (changed(start=[0.5, 0.6]), {}, "`start` must sum to 1"),
        (changed(start=[0.5, 0.25, 0.25]), {}, "has 2 places"),
        (changed(people=1.5), {}, "whole number"),
        (changed(people=10**30), {}, "city-scale"),
        (changed(transitions=[]), {}, "unknown key 'transitions'"),
        ({"groups": [{"people": 1}]}, {}, "missing `start`"),
        ({"groups": []}, {}, "one or more groups"),
        ({"groups": PAIR["groups"] + MODELS["E"]["groups"]}, {}, "share their places"),
        ({"groups": MODELS["E"]["groups"] * 30}, {}, "too many states.*city-scale"),
        ({**PAIR, "distance": [[0, 1], [1, 0]]}, {}, "one person"),
        ({**flipping(0.1), "distance": [[0, 1]]}, {}, "2 × 2"),
        ({**flipping(0.1), "distance": [[1, 2], [2, 1]]}, {}, "cannot be met.*has 1"),
        ("nowhere.json", {}, "no file"),
        (PAIR, {"distortion": -1}, "cannot be met"),
        (PAIR, {"distortion": math.nan}, "cannot be met"),
        (PAIR, {"steps": 0}, "--steps"),
        (PAIR, {"solver": "magic"}, "--solver must be"),
        (PAIR, {"objective": "magic"}, "--objective must be"),
        (PAIR, {"solver": "eopdpr", "objective": "joint"}, "sees who is where"),
        (changed(people=200), {"solver": "eopdpr"}, "too many states for eopdpr"),
    ],
)
def test_refusals(model, options, cause):
    with pytest.raises(InputError, match=cause):
        crowdveil.solve(model, **{"distortion": 0.2, **options})


def test_bad_steps_and_files_of_a_policy_are_refused(tmp_path):
    policy = crowdveil.solve(PAIR, distortion=0.2, steps=2, solver="greedy").policy
    for counts in ([1, 2], [3, -1], [0.5, 1.5], [2], "ab"):
        with pytest.raises(InputError, match="counts"):
            policy.step(counts)
    policy.save(file := tmp_path / "policy")
    with np.load(file) as archive:
        arrays = dict(archive)
    for change, cause in [
        ({"format_version": 99}, "later crowdveil"),
        ({"tilted.tilt": np.ones((2, 5))}, "damaged"),
        ({"transition.0": 3 * arrays["transition.0"]}, "do not sum to 1"),
        ({"places": np.array([print], object)}, "damaged"),
    ]:
        np.savez(tmp_path / "bad.npz", **arrays | change)
        with pytest.raises(InputError, match=cause):
            crowdveil.open_policy(tmp_path / "bad.npz")
    content = file.read_bytes()
    for place in range(0, len(content), 7):  # Any other error fails the test.
        file.write_bytes(content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :])
        with contextlib.suppress(InputError):
            crowdveil.open_policy(file)
    file.write_bytes(content[:300])
    with pytest.raises(InputError, match="damaged"):
        crowdveil.open_policy(file)


@pytest.mark.parametrize("kind", ["tilted", "myopic", "gradient", "eopdpr", "dmlm", "silent"])
def test_stored_policies_still_do_what_they_did(kind):
    """Never regenerate these files: they stand for what users have stored."""
    samples = Path(__file__).parents[1] / "policy_samples" / "1"
    stated = json.loads((samples / "figures.json").read_bytes())[kind]
    scores = score(crowdveil.open_policy(samples / f"{kind}.npz")._policy, np.random.default_rng(0))
    for figure, name in (
        (scores.distortion, "distortion"),
        (scores.aggregate, "aggregate_bits_per_step"),
    ):
        error = math.hypot(figure.error, stated[f"{name}_se"])
        assert figure.mean == pytest.approx(stated[name], abs=5 * error + 1e-5)


@pytest.mark.slow
def test_auto_prices_unused_distortion_at_what_it_buys(monkeypatch):
    """Where people seldom move, greedy's price is far above what the distortion really buys."""
    model = parse_model(flipping(0.01, 0.01, 0.02))
    problem = Problem(model, "worst-user", Target(0.6, 30), seed=0, share=0.2)
    short = replace(problem, target=Target(0.45, 30)).tilted
    monkeypatch.setitem(SOLVERS, "gradient", lambda _: short)
    assert best_policy(problem)[0] != "gradient"
