"""The audit of flows, of the other counts, and of a breakdown."""

from dataclasses import replace

import numpy as np
import pytest
from builders import table, town, townsfolk
from scipy import special
from stingy import Stingy

import crowdveil
from crowdveil.kernel import rehearsal

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("seeded")]


@pytest.fixture(scope="module")
def folk():
    rows = townsfolk(150, range(-24, 48, 3))
    return table([row | {"kind": "ab"[len(row["person"]) % 2]} for row in rows])


def test_flows(folk, tmp_path):
    area, options = town(every="12h"), {"by": "kind=a", "stay": "0", "unit": "person-day"}
    made = crowdveil.flows(folk, area, epsilon=2, **options)
    found = crowdveil.audit(made, folk, output=tmp_path / "audit").scores
    assert found["verdict"]["level"] != "broken"
    assert found["noise"]["ratio"] == pytest.approx(1, abs=0.35)
    informed = found["membership"]["informed"]
    assert (
        0.5 < informed["auc"] <= informed["auc_worst_off"] <= found["membership"]["ceiling"]["auc"]
    )
    errors = {}
    for sign, each in ((1, made), (-1, crowdveil.flows(folk, area, no_privacy=True, **options))):
        for row in each.table.to_pylist():
            key = row["origin"], row["destination"], row["time"], row["by"]
            errors[key] = errors.get(key, 0) + sign * row["count"]
    rmse = np.sqrt(np.sum(np.square([*errors.values()])) / (36 * 4 * 2))
    assert found["error"]["rmse"] == pytest.approx(rmse, rel=0.01)


def test_a_commuter_shows_about_as_much_as_the_noise_allows(folk, tmp_path):
    """With one vote each under Gaussian noise, the best test has the AUC Φ(√ρ)."""
    crowdveil.budget_init(ledger := tmp_path / "a.ledger", epsilon=3)
    made = crowdveil.flows(folk, town(), commutes=True, epsilon=3, ledger=ledger)
    auc = crowdveil.audit(made, folk).scores["membership"]["informed"]["auc"]
    assert auc == pytest.approx(special.ndtr(made.manifest["privacy"]["rho"] ** 0.5), abs=0.01)


def test_flows_that_are_not_what_they_claim(folk):
    area = town(every="12h")
    with rehearsal(Stingy(0.5)):
        stingy = crowdveil.flows(folk, area, epsilon=2)._publication
    exact = crowdveil.flows(folk, area, no_privacy=True)._publication.flows
    found = crowdveil.audit(crowdveil.Flows(replace(stingy, flows=exact)), folk).scores
    assert found["noise"]["too_little"]
    assert found["counts"]["too_close"]
    with pytest.raises(crowdveil.InputError, match="not the traces"):
        crowdveil.audit(crowdveil.flows(folk, town(), epsilon=30), folk.slice(0, 900))


@pytest.mark.parametrize(
    "options",
    [
        {"count": "visitors", "by": "kind=a"},
        {"count": "arrivals", "unit": "person-day"},
        {"count": "homes"},
    ],
    ids=lambda options: options["count"],
)
def test_other_counts(folk, options):
    area = town(every=None if options["count"] == "homes" else "12h")
    made = crowdveil.release(folk, area, epsilon=3, **options)
    found = crowdveil.audit(made, folk).scores
    assert found["verdict"]["level"] != "broken"
    assert (
        found["error"]["true_total"] == crowdveil.aggregate(folk, area, **options).to_numpy().sum()
    )
    assert found["error"]["rmse"] < found["error"]["rmse_of_zeros"] / 2
    assert found["membership"]["informed"]["auc"] > 0.5
    assert found["membership"]["auc"] is not None
