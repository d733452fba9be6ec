import json
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from builders import START, grids, rmse, table, town, townsfolk
from scipy import sparse, stats

import crowdveil
from benchmarks.instances import MODELS
from crowdveil.attacks import auditing, campaign
from crowdveil.leakage import adversarial
from crowdveil.leakage.finite.solvers import score
from crowdveil.leakage.finite.storage import reshaped
from crowdveil.leakage.paths import Paths
from crowdveil.leakage.release_network import FEATURES, Outlook, ReleaseNetwork, TrainedRelease
from crowdveil.learn import city_game, city_release, fresh_adversaries
from crowdveil.learn.finite_adversarial import club_of
from crowdveil.learn.samples import Samples

pytestmark = pytest.mark.usefixtures("rough_solving")

RMSE = 1.5
OPTIONS = {"mechanism": "adversarial", "prior_is_public": True, "rmse": RMSE}


@pytest.fixture(scope="module")
def folk():
    """The same sixty people, for twelve days before the town's two and during them."""
    return townsfolk(60, range(14 * 24), start=START - timedelta(days=12))


@pytest.fixture(scope="module")
def trained(folk):
    """A release, what was learned for it, and what that was learned from."""
    calls, learn = [], city_release.learn_release

    def seeded(*given):
        calls.extend([learn(*given[:-1], np.random.default_rng(0)), given])
        return calls[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(city_game, "UPDATES", 150)
        patch.setattr(fresh_adversaries, "UPDATES", 150)
        patch.setattr(city_release, "learn_release", seeded)
        patch.setattr(adversarial, "system_uniforms", np.random.default_rng(1).random)
        return crowdveil.release(table(folk), town(), prior=table(folk), **OPTIONS), *calls


def true_counts(rows):
    counts = np.zeros((48, 6))
    for row in crowdveil.aggregate(table(rows), town()).table.to_pylist():
        counts[(row["time"] - START) // timedelta(hours=1), row["cell"]] = row["count"]
    return counts


@pytest.mark.slow
def test_an_adversarial_release_meets_its_error_and_claims_only_estimates(trained, folk, tmp_path):
    (release, *_), truth = trained, true_counts(folk)
    count, low, high = grids(release, "count", "low", "high")
    assert rmse(count, truth) == pytest.approx(RMSE, rel=0.15)
    assert np.mean((low <= truth) & (truth <= high)) > 0.85
    assert release.total().low <= truth.sum() <= release.total().high
    manifest = release.manifest
    assert (manifest["privacy"], manifest["leakage"]["kind"]) == (None, "estimated")
    for secret in ("aggregate", "worst_user"):
        club = manifest["leakage"][f"{secret}_bits_per_step"]
        assert 0 < manifest["learned"][f"{secret}_adversary_bits_per_step"] < club
    assert "not differentially private" in " ".join(manifest["warnings"])

    release.save(tmp_path / "out")
    assert "CLUB estimates" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    script = (
        "import sys; sys.modules.update(jax=None); import crowdveil\n"
        "print(crowdveil.open_release('out').total().count)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert float(printed) == pytest.approx(release.total().count)


@pytest.mark.slow
def test_training_beats_plain_noise_by_club(trained, folk):
    """The counts here are independent over time, so CLUB is their variance over the noise's."""
    plain = true_counts(folk).var(axis=0).sum() / RMSE**2 / np.log(2)
    assert trained[0].manifest["leakage"]["aggregate_bits_per_step"] < 0.7 * plain


@pytest.mark.slow
def test_only_noisy_outputs_depend_on_the_released_period(trained, folk, monkeypatch):
    first, learned, (history, paths, *_) = trained
    other = [row for row in folk if row["time"] < START or row["person"] < "person 3"]

    def same_inputs(again, paths_again, *_):
        assert np.array_equal(again.counts, history.counts)
        assert np.array_equal(np.sort(paths_again.cell), np.sort(paths.cell))
        return learned

    monkeypatch.setattr(city_release, "learn_release", same_inputs)
    second, third = (
        crowdveil.release(table(other), town(), prior=table(other), **OPTIONS) for _ in range(2)
    )
    assert first.manifest == second.manifest
    stored = [release._publication.model for release in (first, second)]
    differing = {name for name, part in stored[0].items() if (part != stored[1][name]).any()}
    assert differing == {"released", "variance"}
    assert rmse(*grids(second, "count"), *grids(third, "count")) > 0.5


@pytest.mark.slow
def test_an_empty_input_is_refused(trained, folk, monkeypatch, seeded):
    monkeypatch.setattr(city_release, "learn_release", lambda *_: trained[1])
    past = table([row for row in folk if row["time"] < START])
    with pytest.raises(crowdveil.InputError, match="cannot be told from none"):
        crowdveil.release(past, town(), prior=past, **OPTIONS)
    assert crowdveil.release(past, town(), prior=past, allow_empty=True, **OPTIONS).table


@pytest.mark.slow
def test_the_network_sees_history_but_only_through_its_releases(trained):
    network = TrainedRelease.from_arrays(reshaped(trained[0]._publication.model))
    counts, regime = np.full((3, 6), 6.0), np.arange(3)
    usual = network.run(counts, regime, np.random.default_rng(0).random)
    counts[0] += 4
    crowded = network.run(counts, regime, np.random.default_rng(0).random)
    assert np.array_equal(usual.gain[0], crowded.gain[0])
    assert not np.allclose(usual.gain[1], crowded.gain[1], rtol=1e-4)

    # Noise that makes up for the extra people leaves no trace of them, then or later.
    noise = stats.norm.ppf(np.random.default_rng(0).random((3, 6)))
    noise[0] -= 4 * usual.gain[0]
    draws = iter(stats.norm.cdf(noise))
    hidden = network.run(counts, regime, lambda _: next(draws))
    assert all(map(np.array_equal, hidden, usual))


@pytest.mark.slow
def test_an_adversarial_release_is_audited_with_its_own_network(trained, folk, monkeypatch):
    effort = campaign.Effort(targets=50, pairs=50, controls=2)
    monkeypatch.setattr(auditing, "_EFFORT_WITHOUT_DP", effort)
    membership = crowdveil.audit(trained[0], table(folk)).scores["membership"]
    assert membership["ceiling"] is None
    # The attacker takes each reading back out of the published count, and weighs it by its gain.
    network = TrainedRelease.from_arrays(reshaped(trained[0]._publication.model))
    present = true_counts(folk)
    own = true_counts([row for row in folk if row["person"] == "person 0"])
    scores = []
    for counts in (present - own, present):
        noise = np.random.default_rng(len(scores)).random((48, 400, 6))
        draws, many = iter(noise), np.repeat(counts[:, None], 400, axis=1)
        gain = network.run(many, np.arange(48) % 24, lambda _, draws=draws: next(draws)).gain
        beyond = gain * (many - (present - own / 2)[:, None]) + stats.norm.ppf(noise)
        scores.append((beyond * gain * own[:, None]).sum(axis=(0, 2)))
    played = np.mean(scores[1][:, None] > scores[0])
    assert membership["informed"]["auc"] == pytest.approx(played, abs=0.04)
    assert membership["informed"]["targets"] == 60
    with pytest.raises(crowdveil.InputError, match="not the traces"):
        crowdveil.audit(trained[0], table(townsfolk(200)))


def test_a_network_that_forecasts_a_large_change_goes_on_reading():
    """These weights forecast nobody, and with no doubt, as a runaway network does."""
    outlook = Outlook(*(np.full((30, 1), value) for value in (20.0, 4.0, 1.0)))
    layer = np.zeros((FEATURES + 1, 4))
    layer[-1] = -5, -8, -9, 0
    network = ReleaseNetwork([layer], 0.0, np.zeros((1, 1), int))
    counts, uniforms = np.full((30, 1), 25.0), np.random.default_rng(0).random
    assert network.run(counts, outlook, uniforms).released.mean() > 12
    assert replace(network, watchful=False).run(counts, outlook, uniforms).released.max() < 1


def test_a_stored_network_still_does_what_it_did():
    made = crowdveil.open_release(
        Path(__file__).parents[1] / "samples" / "2-adversarial"
    )._publication
    arrays = reshaped(made.model)
    first = np.zeros((1, 6)), np.zeros(1, int), np.random.default_rng(0).random
    assert TrainedRelease.from_arrays(arrays).run(*first).variance == pytest.approx(
        arrays["variance"][:1]
    )


def test_a_persons_club_is_the_sum_that_defines_it():
    rng = np.random.default_rng(0)
    cells = rng.integers(4, size=(2, 30))  # The last stands for absent.
    at = (cells[:, :, None] == np.arange(3)).astype(float)
    paths = Paths(*at.nonzero(), 30, 3)
    samples = Samples(at.sum(axis=0), None, paths, sparse.csr_array(at.mean(axis=1)), 0)
    gain = np.tile(rng.random(3), (30, 1))
    # E log q(reading | own cell) − E log q(reading | the cell of any step), for Gaussian readings.
    club = (((at[:, :, None] - at[:, None]) * gain[0]) ** 2).sum(axis=3).mean(axis=(1, 2)) / 2
    assert np.allclose(samples.person_clubs(gain), club)
    assert np.sum(samples.person_costs(np.array([2, 5])) * gain**2) / 30 == pytest.approx(
        club @ [2, 5]
    )


@pytest.mark.slow
def test_a_fresh_adversary_learns_nearly_all_that_a_known_channel_leaks(monkeypatch):
    monkeypatch.setattr(fresh_adversaries, "UPDATES", 200)
    rng, counts = np.random.default_rng(0), np.arange(40)
    readings, spacing = np.linspace(-20, 60, 801, retstep=True)
    density = stats.poisson.pmf(counts, 10) @ stats.norm.pdf(readings, counts[:, None], 2)
    bits = (-density @ np.log(density) * spacing - stats.norm(0, 2).entropy()) / np.log(2)

    def observed():
        true, flat = rng.poisson(10, (2500, 4)).astype(float), np.ones((2500, 4))
        samples = Samples(true, Outlook(10 * flat, 3 * flat, flat), None, None, 0)
        return samples, true + 2 * rng.standard_normal(true.shape), 4 * flat

    near = np.array([[1], [0], [3], [2]])
    learned = fresh_adversaries.bits_about_counts(observed(), observed(), near, rng)
    assert learned / 4 == pytest.approx(bits, abs=0.04)


@pytest.mark.slow
def test_the_worst_user_objective_protects_a_lone_regular(trained, monkeypatch):
    """One person alone comes and goes in the last cell, so a reading there is all about them."""
    _, _, (history, paths, *rest) = trained
    steps = np.flatnonzero(np.random.default_rng(0).random(paths.steps) < 0.5)
    added = np.full_like(steps, paths.people), steps, np.full_like(steps, 5)
    paths = Paths(*map(np.append, (paths.person, paths.step, paths.cell), added), paths.steps, 6)
    counts = history.counts.copy()
    counts[steps, 5] += 1
    monkeypatch.setattr(city_game, "UPDATES", 200)
    monkeypatch.setattr(city_release, "bits_about_counts", lambda *_: 0.0)
    given = replace(history, counts=counts), paths, *rest[:2], 0.5
    learned = city_release.learn_release(*given, "worst-user", np.random.default_rng(0))
    assert learned.record.held_out_rmse == pytest.approx(0.5, rel=0.1)
    habits = (paths.among(np.arange(6))[:, :, None] == np.arange(6)).mean(axis=1)
    plain = (habits * (1 - habits)).sum(axis=1).max() / 0.5**2 / np.log(2)
    assert learned.leakage.worst_user_bits_per_step < 0.95 * plain


@pytest.mark.slow
def test_quiet_held_out_days_do_not_hide_the_leakage_of_busy_ones(trained, monkeypatch):
    _, learned, (history, paths, *rest) = trained
    busy = len(history.counts) * 3 // 4
    counts, kept = history.counts.copy(), paths.step < busy
    counts[busy:] = 0
    paths = Paths(paths.person[kept], paths.step[kept], paths.cell[kept], paths.steps, 6)
    adversary = [np.zeros((FEATURES + 1, 2))]
    played = learned.release.network, adversary, np.ones(6)
    monkeypatch.setattr(city_game.CityGame, "train", lambda *_: played)
    monkeypatch.setattr(city_release, "bits_about_counts", lambda *_: 0.0)
    given = replace(history, counts=counts), paths, *rest[:-1], np.random.default_rng(0)
    stated = city_release.learn_release(*given).leakage.worst_user_bits_per_step
    assert stated > 0.6 * learned.leakage.worst_user_bits_per_step


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objective": "joint"}, "aggregate or worst-user"),
        ({"exact": True}, "--exact goes with"),
        ({"epsilon": 1}, "--epsilon goes with"),
        ({"prior_is_public": False}, "not protected"),
        ({"prior_start": "2024-05-12T12:00"}, "needs at least 24"),
    ],
)
def test_what_adversarial_cannot_do_is_refused(folk, changes, message):
    with pytest.raises(crowdveil.InputError, match=message):
        crowdveil.release(table(folk), town(), prior=table(folk), **OPTIONS | changes)


def test_too_many_cells_are_refused_before_the_prior_is_read():
    with pytest.raises(crowdveil.InputError, match="at most 10,000 cells"):
        crowdveil.release("none.csv", town(grid="0.0002deg"), prior="none.csv", **OPTIONS)


def test_finite_club_is_its_definition_and_above_the_information():
    rng = np.random.default_rng(0)
    law, chances = rng.dirichlet(np.ones(4)), rng.dirichlet(np.ones(4), 4)
    joint, usual = law[:, None] * chances, law @ chances
    guess = np.log(joint / usual)  # the best adversary's
    club = np.sum((joint - np.outer(law, usual)) * guess)
    assert law @ np.array(club_of(chances, usual)) == pytest.approx(club, rel=1e-4)
    assert club > np.sum(joint * np.log(chances / usual))


@pytest.mark.slow
def test_samples_alone_come_near_the_best_finite_mechanism():
    options = {"distortion": 0.15, "steps": 10, "seed": 0}
    learned = crowdveil.solve(MODELS["A"], solver="adversarial", updates=400, **options)
    best, start = (crowdveil.solve(MODELS["A"], solver=s, **options) for s in ("tilted", "dmlm"))
    assert learned.distortion == pytest.approx(0.15, rel=0.03)
    assert learned.aggregate_bits_per_step < 1.12 * best.aggregate_bits_per_step
    assert start.aggregate_bits_per_step > 1.2 * best.aggregate_bits_per_step


@pytest.mark.slow
def test_samples_alone_protect_a_person_better_than_greedy():
    options = {"distortion": 1.0, "steps": 10, "seed": 0, "objective": "worst-user"}
    learned = crowdveil.solve(MODELS["F"], solver="adversarial", updates=500, **options)
    greedy = crowdveil.solve(MODELS["F"], solver="greedy", **options)
    assert learned.worst_user_bits_per_step < 0.9 * greedy.worst_user_bits_per_step


@pytest.mark.parametrize("solver", ["a2c", "adversarial"])
def test_stored_learned_policies_still_do_what_they_did(solver):
    """Never regenerate these files: they stand for what users have stored."""
    samples = Path(__file__).parents[1] / "policy_samples" / "1"
    stated = json.loads((samples / "learned.json").read_bytes())[solver]
    policy = crowdveil.open_policy(samples / f"{solver}.npz")._policy
    scores = score(policy, np.random.default_rng(0))
    assert scores.distortion.mean == pytest.approx(stated["distortion"], abs=1e-5)
    assert scores.aggregate.mean == pytest.approx(stated["aggregate_bits_per_step"], abs=1e-5)
