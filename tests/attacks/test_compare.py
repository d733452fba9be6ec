"""`compare`, its baselines and its bounds in bits."""

import json
import math
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
from browser import opened
from builders import WEEK_BEFORE, table, town, town_options, townsfolk
from scipy import stats

import crowdveil
from crowdveil.attacks import busiest_group, comparing, ladders
from crowdveil.attacks.baselines import Dmlm, Suppressed
from crowdveil.attacks.bits import Bits, fit_for_bits
from crowdveil.attacks.campaign import Effort
from crowdveil.attacks.small_group import GroupAttack
from crowdveil.attacks.tracks import Crowd, Tracks
from crowdveil.leakage.finite import blahut, calibration
from crowdveil.model.area import unpack


@pytest.fixture(autouse=True)
def _briskly(monkeypatch):
    monkeypatch.setattr(calibration, "_SEARCH_SHARE", 0.003)
    monkeypatch.setattr(comparing, "_EFFORT", Effort(targets=15, pairs=50, controls=1))
    monkeypatch.setattr(ladders, "_RMSE_SHARES", (0.2, 0.8))
    monkeypatch.setattr(ladders, "_DMLM_SHARES", (0.3, 5))
    monkeypatch.setattr(ladders, "_SUPPRESSED", ladders._SUPPRESSED[1::2])
    monkeypatch.setattr("crowdveil.learn.city_game.UPDATES", 30)
    monkeypatch.setattr("crowdveil.learn.fresh_adversaries.UPDATES", 30)
    monkeypatch.setattr(blahut, "rounds_for", lambda vectors: 40)
    monkeypatch.setattr(busiest_group, "_DISTORTIONS", (0.5,))
    monkeypatch.setattr(busiest_group, "_SHARE", 0.01)
    monkeypatch.setattr(busiest_group, "_PEOPLE", 2)


@pytest.mark.slow
def test_every_mechanism_trades_error_for_privacy(run, browser, tmp_path):
    rows = townsfolk(60) + townsfolk(60, start=WEEK_BEFORE)
    pq.write_table(table(rows), traces := tmp_path / "traces.parquet")
    options = *town_options(), "--epsilon=0.5", "--epsilon=100", "-o", tmp_path / "out"
    ran = run("compare", traces, *options)
    assert ran.status == 0
    scores = json.loads((tmp_path / "out" / "compare.json").read_bytes())
    page, charts = opened(browser, tmp_path / "out")
    assert charts == 9
    assert all("itself a use of the private data" in text for text in (page, ran.out))
    assert "Confidential" in page
    assert not scores["left_out"]
    (learned,) = (point for point in scores["points"] if point["mechanism"] == "adversarial")
    assert learned["epsilon"] is None
    assert learned["aggregate_bits_per_step"] > 0
    assert "an estimated" in ran.out
    for name in ("dp", "pamdrm-agg", "pamdrm-user", "dmlm"):
        own = (point for point in scores["points"] if point["mechanism"] == name)
        sharp, blunt = sorted(own, key=lambda point: point["rmse"])
        for loss in ("epsilon", "aggregate_bits_per_step", "informed_auc", "membership_auc"):
            assert sharp[loss] > blunt[loss], (name, loss)
    truth = crowdveil.aggregate(traces, town()).to_numpy()
    for limit, auc in ((5, 1), (15, 0.5)):
        (habit,) = (point for point in scores["points"] if point["setting"] == f"{limit} or fewer")
        assert habit["rmse"] == pytest.approx(math.sqrt(np.mean((truth * (truth <= limit)) ** 2)))
        assert (habit["epsilon"], habit["informed_auc"]) == (None, pytest.approx(auc, abs=0.05))
    bits = {p["mechanism"]: p["aggregate_bits_per_step"] for p in scores["small_group"]["points"]}
    assert set(bits) == {"pamdrm-agg", "pamdrm-user", "eopdpr", "dmlm"}
    assert bits["pamdrm-agg"] < bits["dmlm"]


@pytest.mark.slow
def test_a_seed_repeats_even_a_trained_mechanism():
    traces = table(townsfolk(30) + townsfolk(30, start=WEEK_BEFORE))
    first, again = (crowdveil.compare(traces, town(), mechanism="adversarial") for _ in range(2))
    assert first.table["mechanism"].to_pylist() == ["true counts", "adversarial"]
    assert first.scores == again.scores


def test_without_the_learn_extra_adversarial_is_left_out(monkeypatch):
    monkeypatch.setitem(sys.modules, "optax", None)
    for name in [name for name in sys.modules if name.startswith("crowdveil.learn")]:
        monkeypatch.delitem(sys.modules, name)
    traces = table(townsfolk(4) + townsfolk(4, start=WEEK_BEFORE))
    found = crowdveil.compare(traces, town(), mechanism="adversarial")
    assert "pip install '.[learn]'" in found.scores["left_out"]["adversarial"]
    assert found.scores["left_out"]["adversarial"] in repr(found)


def test_without_a_history_it_says_what_is_left_out(tmp_path):
    traces, names = table(townsfolk(8)), ["pamdrm-agg", "suppression"]
    found = crowdveil.compare(traces, town(), mechanism=names, output=tmp_path)
    assert "--history" in found.scores["left_out"]["pamdrm-agg"]
    assert "adversarial" not in found.scores["left_out"]
    assert set(found.table["mechanism"].to_pylist()) == {"true counts", "suppression"}
    assert found.table["localisation_gain"].null_count == len(found.table)
    assert "Localisation was not run" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mechanism": "blur"}, "must be one of"),
        ({"epsilon": [1, -1]}, "--epsilon must"),
        ({"epsilon": 1, "mechanism": "dmlm"}, "goes with"),
        ({"seed": -1}, "--seed"),
        ({"area": town(grid="5m")}, "the limit is"),
    ],
)
def test_bad_options_are_refused_before_reading(options, message):
    with pytest.raises(crowdveil.InputError, match=message):
        crowdveil.compare(**{"traces": "missing.csv", "area": town(), **options})


def test_dmlm_has_the_error_and_the_law_that_it_states():
    noise = Dmlm.with_rmse(0.8, np.zeros((400, 500)), seed=0)
    draws = noise.sighting.readings
    assert draws.std() == pytest.approx(0.8, rel=0.01)
    assert np.mean(draws == 1) == pytest.approx(stats.dlaplace.pmf(1, 1 / noise.scale), rel=0.02)


def test_suppression_hides_only_those_who_are_in_no_count_that_is_shown():
    people = Tracks(np.arange(2), np.arange(2), np.zeros(2, int), np.arange(2), (1, 2))
    hidden = Suppressed.up_to(15, np.array([[15.0, 16.0]]))
    assert hidden.sighting.counts.tolist() == [[0, 16]]
    assert hidden.likelihood_ratio(people, None)[0].tolist() == [0.5, 1]
    assert not hidden.without(people, None).counts.any()


def test_bits_are_just_above_the_true_information_of_independent_counts():
    grid, period = unpack(town(end="2024-08-13"))
    rng, values = np.random.default_rng(0), np.arange(40)
    crowd = Crowd(grid, period, rng.poisson(4.0, (period.steps, 6)).astype(float), 100, None)
    bits, law = Bits(fit_for_bits(crowd, None), crowd), stats.poisson.pmf(values, 4)
    noise = Dmlm.with_rmse(2, crowd.counts, seed=1)
    spread = stats.dlaplace.pmf(np.arange(-60, 61), 1 / noise.scale)
    nats = [
        stats.entropy(law),
        stats.entropy([law[:5].sum(), *law[5:]]),
        stats.entropy(np.convolve(law, spread)) - stats.entropy(spread),
    ]
    found = bits.of_suppression(0), bits.of_suppression(4)
    found += (bits.of_laplace(noise.scale, noise.sighting.readings, rng),)
    assert found == pytest.approx(6 * np.array(nats) / math.log(2), rel=0.04)


def test_the_group_attack_by_hand():
    """Both are at the first place, and then they part. The second is the harder to guess."""
    priors = np.array([[0.9, 0.1], [0.5, 0.5]])
    attack = GroupAttack(np.array([[[0, 0], [0, 1]]]), priors, 3 * (1 - np.eye(2)))
    assert attack.target == 1
    assert attack.errors(attack.counts).distance == pytest.approx(0.75)
    assert attack.errors(0 * attack.counts).distance == pytest.approx(1.5)
    assert attack.distortion(attack.counts[:, ::-1]) == pytest.approx(math.sqrt(2))
