"""Each attack and score against something independent."""

import itertools
import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from builders import fix, table, town, townsfolk
from replay import Recorder
from scipy import sparse, spatial, stats
from sklearn import metrics

import crowdveil
from crowdveil.attacks import likelihood_ratio, recovery
from crowdveil.attacks.accuracy import score_accuracy
from crowdveil.attacks.baselines import Dmlm
from crowdveil.attacks.campaign import Campaign
from crowdveil.attacks.findings import Figure, Outcome
from crowdveil.attacks.footprints import Footprints
from crowdveil.attacks.likelihood_ratio import ceilings, gaussian_rates, laplace_rates
from crowdveil.attacks.localisation import belief_errors, jensen_shannon, share_posterior
from crowdveil.attacks.membership import rates_of
from crowdveil.attacks.noise_check import check_noise
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.kernel import Rule, Source, rehearsal
from crowdveil.model.area import unpack
from crowdveil.model.manifest import Caps
from crowdveil.model.measurement import Noise
from crowdveil.read.options import ReadOptions


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def crowd_of(rows, area, rule=Rule.LAST):
    with Source(table(rows), ReadOptions({}), by_id=True) as source:
        return Crowd.read(source.locate(*unpack(area), rule), np.random.default_rng(0))


def recorded(rows, area, **options):
    """A release, and the exact sums that its noise was added to."""
    with rehearsal(recorder := Recorder(0)):
        made = crowdveil.release(table(rows), area, allow_empty=True, **options)
    return made, {measurement.name: values.ravel() for values, measurement in recorder.calls}


def check_footprints(part, people, exact, rng):
    added = Footprints(part).draw(people, rng)
    assert added.keys() >= exact.keys() - {"sizes", "sizes again", "lengths", "piles"}
    for name in added.keys() & exact.keys():
        assert added[name].sum(axis=0).tolist() == exact[name].tolist(), name


@pytest.mark.parametrize("unit", ["person", "person-day"])
@pytest.mark.parametrize(("count", "rule"), [("people", Rule.LAST), ("events", Rule.EVERY)])
def test_footprints_add_up_to_what_the_mechanism_measures(rng, unit, count, rule):
    """Each unit is below the cap, so nothing is left to chance. Long habits are still shrunk."""
    area, rows = town(end="2024-05-17"), townsfolk(60, hours=range(0, 96, 5))
    rows += [fix("still", hour + 0.1 * again, 5) for hour in range(20) for again in range(2)]
    cap = 40 if count == "events" else 20
    made, exact = recorded(rows, area, epsilon=1, unit=unit, max_steps=cap, count=count)
    assert exact.keys() >= {"counts", "habits"}
    check_footprints(made._publication.parts[0], crowd_of(rows, area, rule).sample, exact, rng)


def test_footprints_of_events_that_are_weighted_down(rng):
    """Everyone has 40 events, which the cap keeps. A few have them all in one cell and step."""
    rows = [
        fix(f"p{person}", hour if person > 5 else hour / 50, person % 6)
        for person in range(300)
        for hour in range(40)
    ]
    made, exact = recorded(rows, town(), epsilon=3, count="events")
    caps = made._publication.manifest.caps
    assert caps.weight > 1
    assert caps.max_steps >= 40
    assert caps.most_squared < 1600
    people = crowd_of(rows, town(), Rule.EVERY).sample
    check_footprints(made._publication.parts[0], people, exact, rng)


def test_footprints_of_people_who_are_weighted_down_and_of_their_losses(rng):
    sizes = rng.lognormal(2.2, 1.1, 1500).clip(1, 240).astype(int).tolist()
    rows = [fix(f"p{n}", k, n % 6) for n, size in enumerate(sizes) for k in range(size)]
    area = town(end="2024-05-23", grid="0.001deg")
    made, exact = recorded(rows, area, epsilon=1)
    assert made.manifest["caps"]["weight"] > 1
    assert len(made.manifest["caps"]["habits"]["losses"]) >= 1
    assert exact["habits"][-600:].max() > 200 * made.manifest["caps"]["habits"]["losses"][-1]
    check_footprints(made._publication.parts[0], crowd_of(rows, area).sample, exact, rng)


def test_footprints_of_an_appended_release(rng):
    """The middle part is too short to measure habits, and each part has units of its own."""
    rows = townsfolk(100, hours=range(0, 216, 5))
    made, exact = recorded(rows, town(end="2024-05-17"), epsilon=0.5, max_steps=20)
    sums = [exact]
    for end in ("2024-05-17T04:00", "2024-05-21T04:00"):
        made, exact = recorded(rows, {"end": end}, append=made)
        sums.append(exact)
    assert [part["has_habits"] for part in made.manifest["parts"]] == [True, False, True]
    people = crowd_of(rows, town(end="2024-05-21T04:00")).sample
    steps = itertools.pairwise([0, 96, 100, 196])
    for part, exact, (first, end) in zip(made._publication.parts, sums, steps, strict=True):
        check_footprints(part, people.during(first, end), exact, rng)


def test_caps_of_format_2_keep_a_uniform_sample_within_both_limits(rng):
    (part,) = recorded([fix("ann", 0, 0)], town(), epsilon=1)[0]._publication.parts
    person, step = np.repeat(np.arange(4000), 6), np.tile([0, 0, 0, 1, 2, 3], 4000)
    people = Tracks(np.arange(4000), person, step, 0 * step, (48, 6))
    free, limited = (
        Footprints(replace(part, terms=part.terms.only_terms(caps=caps))).draw(people, rng)
        for caps in (Caps(max_steps=3), Caps(max_steps=3, most_squared=5))
    )
    assert free["totals"].mean(axis=0)[:4] == pytest.approx([1.5, 0.5, 0.5, 0.5], abs=0.05)
    assert set(free["counts"].power(2).sum(axis=1)) == {3, 5, 9}
    assert set(limited["counts"].power(2).sum(axis=1)) == {3, 4, 5}


def test_laplace_rates_match_enumeration():
    added, scales, values = np.array([1.0, 1, 3]), np.array([2.0, 2, 1.5]), np.arange(-30, 34)
    outputs = np.array(list(itertools.product(values, repeat=3)))
    absent, present = (
        stats.dlaplace.pmf(outputs - shift, 1 / scales).prod(axis=1) for shift in (0, added)
    )
    ratio = np.log(present / absent).round(6)
    labels, weights = np.repeat([0, 1], len(ratio)), np.r_[absent, present]
    false, true, _ = metrics.roc_curve(labels, np.tile(ratio, 2), sample_weight=weights)
    expected = [metrics.auc(false, true), np.interp(0.01, false, true)]
    assert laplace_rates(added, scales) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("epsilon", [0.1, 1, 5])
def test_one_laplace_count_reaches_the_ceiling_exactly(epsilon):
    rates = laplace_rates(np.ones(1), np.array([1 / epsilon]))
    assert rates == pytest.approx(ceilings(epsilon, 0))
    assert rates[0] == pytest.approx(1 / (1 + math.exp(-epsilon)))


def test_gaussian_rates_match_a_simulation(rng):
    added = np.array([1.0, 2.0, 0.5])
    absent, present = ((rng.normal(0, 2, (200_000, 3)) + shift) @ added for shift in (0, added))
    assert gaussian_rates(added @ added / 4) == pytest.approx(rates_of(absent, present), abs=0.006)


def test_laplace_rates_of_a_crowd_are_near_each_persons_own(rng, monkeypatch):
    monkeypatch.setattr(likelihood_ratio, "_CONVOLVED", 20)
    added, scales = rng.poisson(rng.exponential(0.5, (100, 1)), (100, 30)), rng.uniform(3, 9, 30)
    each = np.transpose([laplace_rates(row[row > 0], scales[row > 0]) for row in added])
    found = likelihood_ratio.laplace_rates_of_all(sparse.csr_array(added), scales)
    assert found[0] == pytest.approx(each[0], abs=0.01)
    assert found[0].max() == pytest.approx(each[0].max())


def test_the_worst_off_person_is_found_in_any_crowd():
    rows = [fix(f"visitor {n}", n % 48, 0) for n in range(3000)]
    crowd = crowd_of(rows + [fix("regular", hour, 1) for hour in range(48)], town())
    noise = Dmlm.with_rmse(5, crowd.counts, 0)
    found, _ = Campaign(crowd, None, 0)._informed(noise)
    own = laplace_rates(np.ones(48), np.full(48, noise.scale))
    assert (found.targets, found.auc_worst_off) == (3001, pytest.approx(own[0]))


def test_rates_match_scikit_learn_and_do_not_flatter(rng):
    absent, present = rng.poisson(3, 300), rng.poisson(4, 200)
    auc = metrics.roc_auc_score(np.repeat([0, 1], [300, 200]), np.r_[absent, present])
    assert rates_of(absent, present)[0] == pytest.approx(auc)
    assert rates_of(np.zeros(150), np.zeros(9)) == pytest.approx((0.5, 0.01))
    by_chance = [rates_of(*rng.normal(size=(2, 150)))[1] for _ in range(2000)]
    assert np.mean(by_chance) == pytest.approx(0.01, abs=0.001)


@pytest.mark.parametrize(("truthful", "gain"), [(1 / 3, 0), (0.8, 0.0460), (1, 0.1556)])
def test_divergence_from_the_prior_runs_backwards(truthful, gain):
    """Zhang et al. call it the attacker's error, yet it is largest for the true counts."""
    prior, distances = np.full(2, 0.5), np.array([[0.0, 1.0]])
    moved = wrong = 0
    for first, second, shown in itertools.product(range(2), range(2), range(3)):
        chance = (truthful if shown == first + second else (1 - truthful) / 2) / 4
        joint = [
            sum(truthful if shown == place + other else (1 - truthful) / 2 for other in range(2))
            for place in range(2)
        ]
        posterior = share_posterior(prior, np.array(joint))
        moved += chance * jensen_shannon(prior, posterior)
        wrong += chance * belief_errors(posterior[None], [first], abs(distances - first))[0]
    assert moved == pytest.approx(gain, abs=5e-5)
    assert (wrong < 0.499) == (gain > 0)


def test_errors_of_a_belief(rng):
    beliefs, truth, distances = rng.dirichlet(np.ones(4), 3), [0, 3, 1], rng.random((3, 4))
    apart = spatial.distance.jensenshannon(beliefs, np.eye(4)[truth], base=2, axis=1)
    expected = (beliefs * distances).sum(axis=1).mean(), apart.mean()
    assert belief_errors(beliefs, truth, distances) == pytest.approx(expected)
    assert share_posterior(beliefs, np.zeros((3, 4))) == pytest.approx(beliefs)


def test_recovery_follows_people_who_cross_and_links_their_days(rng):
    """On a line of cells, two pass each other by day. Only their velocity tells them apart."""
    period, points = unpack(town())[1], np.arange(20.0)[:, None] * [1000, 0, 0]
    there = np.r_[[0] * 7, 1:16, 15, 15]
    paths = np.tile([there, 15 - there, 19 + 0 * there], 2)
    truth = Tracks(np.arange(3), *np.indices(paths.shape).reshape(2, -1), paths.ravel(), (48, 20))
    people = recovery.whole_people(truth.counts())
    found = recovery.recover(people, points, period, rng)
    assert {tuple(day) for day in found[:24].T} == {tuple(day) for day in paths[:, :24]}
    assert recovery.best_matches(found, truth)[2] == 1
    assert recovery.best_matches(recovery.link_at_random(people, rng), truth).max() < 0.6


def test_linking_keeps_every_count_when_it_is_split_into_blocks(rng, monkeypatch):
    monkeypatch.setattr(recovery, "_BLOCK", 4)
    counts = rng.gamma(0.5, 3, (48, 20)) * (rng.random((48, 1)) < 0.8)
    people = recovery.whole_people(counts)
    assert (people.sum(axis=1) == counts.sum(axis=1).round()).all()
    assert np.abs(people - counts).max() < 1
    found = recovery.recover(people, rng.random((20, 3)), unpack(town())[1], rng)
    assert [np.bincount(row[row >= 0], minlength=20).tolist() for row in found] == people.tolist()


def test_accuracy_of_a_worked_example():
    truth = np.array([[10.0, 4, 1, 1, 0], [6, 2, 0, 0, 0]])
    counts = np.array([[8.0, 1, 3, 1, 0], [7, 2, 0, 0, 1]])
    scores = score_accuracy(truth, counts, truth == counts)
    assert scores.rmse == pytest.approx(math.sqrt(1.9))
    assert (scores.busy_relative_error, scores.step_total_relative_error) == (3 / 16, 5 / 24)
    assert (scores.busiest_cells, scores.busiest_overlap_by_step) == (2, 0.75)
    assert (scores.interval_coverage, scores.busy_interval_coverage) == (0.5, 0)
    assert score_accuracy(truth, 0 * counts).busiest_overlap == 0


def test_the_interval_of_a_gain_covers_it(rng):
    controls = rng.gamma(4, 100, (500, 60))
    attacks = controls * rng.normal(0.8, 0.2, controls.shape)
    gains = [Figure.of_gain(*pair) for pair in zip(controls, attacks, strict=True)]
    assert 0.92 < np.mean([gain.low <= 0.2 <= gain.high for gain in gains]) < 0.98


@pytest.mark.parametrize(
    ("gain", "reach", "raw", "outcome"),
    [
        (0, 0.01, 0.049, "too weak"),
        (0.01, 0.01, 0.3, "resisted"),
        (0.01, 0.3, 0.6, "unclear"),
        (0.06, 0.1, 0.3, "unclear"),
        (0.06, 0.01, 0.02, "partial"),
        (0.5, 0.1, 0.9, "succeeded"),
    ],
)
def test_outcomes(gain, reach, raw, outcome):
    figures = (Figure(value=each, low=each - reach, high=each + reach) for each in (gain, raw))
    assert Outcome.of(*figures) == outcome


@pytest.mark.parametrize("scale", [Fraction(1, 5), Fraction(1), Fraction(30)])
def test_the_noise_check_passes_honest_noise_and_no_less(rng, scale):
    noise = Noise("discrete_laplace", scale)
    draws = stats.dlaplace.rvs(1 / float(scale), size=(20, 20_000), random_state=rng)
    assert not any(check_noise(each, noise).too_little for each in draws)
    assert check_noise(draws[0], Noise(noise.distribution, 2 * scale)).too_little
    assert check_noise(draws[0, :3], noise).ratio is None
    with pytest.raises(crowdveil.InputError, match="not the traces"):
        check_noise(draws[0] + 3 * math.sqrt(noise.variance), noise)


@pytest.mark.parametrize("sd", [1, 20, 5000])
def test_the_noise_check_of_a_few_values_is_exact(rng, sd):
    noise, values = Noise("discrete_gaussian", Fraction(sd**2)), np.arange(-12 * sd, 12 * sd + 1)
    law = stats.norm.pdf(values, scale=sd)
    law /= law.sum()
    assert not any(
        check_noise(each, noise).too_little for each in rng.choice(values, (300, 24), p=law)
    )
    fewest = math.ceil(math.log(2e-7) / math.log(law.max()))
    assert check_noise(np.zeros(fewest), noise).too_little
    assert check_noise(np.zeros(fewest - 1), noise).ratio is None
    assert check_noise(np.r_[np.zeros(95), 3 * sd], noise).too_little
