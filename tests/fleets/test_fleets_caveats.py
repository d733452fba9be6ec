import numpy as np
import pyarrow as pa
import pytest
from builders import fix, table, town
from fleet_builders import buses, taxis

import crowdveil
from crowdveil.fleets.caveats import fleet_caveats
from crowdveil.fleets.cca import refitted_correlations
from crowdveil.fleets.heatmap import correlation_heatmap


def notes(x, y):
    return " ".join(fleet_caveats(None, [], correlation_heatmap(x, y, 1, 1)[1]))


def test_unrelated_maps_are_seldom_above_chance_and_related_ones_are():
    rng = np.random.default_rng(0)
    unrelated = [notes(*rng.random((2, 24, 25))) for _ in range(60)]
    assert sum("no higher than chance" in one for one in unrelated) >= 52
    assert not any("chance" in one and "opposition" in one for one in unrelated)
    x, y = rng.random((2, 24, 25)) + 3 * rng.random(25)
    assert notes(x, y) == ""
    assert "opposition" in notes(x, -y)


@pytest.mark.parametrize("ridge", [0, 1])
def test_the_quick_refit_is_the_whole_fit(ridge):
    rng = np.random.default_rng(1)
    (x, y), order = rng.random((2, 5, 40)), rng.permutation(40)
    whole = correlation_heatmap(x, y[:, order], 1, ridge)[1].correlations
    assert refitted_correlations(x, y, ridge, [order]) == pytest.approx(whole)
    assert refitted_correlations(x, 0 * y, ridge, [order]) == [0]


def test_the_page_and_the_summary_show_the_chance_level(tmp_path):
    fleets = table(taxis()), table(buses())
    result = crowdveil.correlate(*fleets, town(), no_privacy=True, output=tmp_path / "out")
    chance = result.manifest["cca"]["chance_correlation"]
    assert f"Chance level: {chance:.2f}" in (tmp_path / "out/report.html").read_text("utf-8")
    assert f"{chance:.3f}" in repr(result)


def test_vehicles_exactly_at_the_cap_are_not_scaled_up():
    rows = [fix(f"cab {n}", hour, n % 6) for n in range(50) for hour in range(24)]
    result = crowdveil.entropy(table(rows), town(every="1h"), epsilon=1e6, max_steps=24)
    assert result.manifest["bounds"]["counts"][0]["scale_factor"] == 1


def test_capped_visits_warn_that_they_run_low():
    result = crowdveil.entropy(
        table(taxis()), town(), epsilon=8, form="visits", max_steps=2, allow_empty=True
    )
    assert "at most 2 (cell, step) pairs for each person" in " ".join(result.manifest["warnings"])


@pytest.mark.parametrize(
    ("split", "taxi", "bus"), [("1,0", 1.0, 0.0), ("10.0,2.50", 10, 2.5), ("1,1.0", "1", "1.0")]
)
def test_a_split_matches_numbers_however_their_zeros_are_written(split, taxi, bus):
    both = table(taxis() + buses())
    fare = pa.array([taxi if mode == "taxi" else bus for mode in both["mode"].to_pylist()])
    by_fare, by_mode = (
        crowdveil.correlate(both.append_column("fare", fare), town(), split=one, no_privacy=True)
        for one in (f"fare={split}", "mode=taxi,bus")
    )
    assert by_fare.entropy == by_mode.entropy
