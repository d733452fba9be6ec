"""`--prior-epsilon`, and what else a mechanism with a prior must keep from the private rows."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from builders import fix, grids, rmse, table, town, townsfolk
from exact_sums import exact_sums
from replay import check_neighbours
from stingy import Stingy

import crowdveil
from crowdveil import BudgetError, InputError
from crowdveil.kernel import rehearsal

pytestmark = pytest.mark.usefixtures("seeded")

AREA = town(every="4h")
PAST, NOW = townsfolk(120, range(-24 * 14, 0, 4)), townsfolk(120, range(0, 72, 4))
TRACES = table(PAST + NOW)
SENSOR = {"mechanism": "pamdrm-agg", "rmse": 2}
PROTECTED = {**SENSOR, "prior": TRACES, "prior_epsilon": 4}
PUBLIC = {**SENSOR, "prior": TRACES, "prior_is_public": True}


def sensors_rho(release):
    """For one unit, from the recorded noise alone."""
    noise = release.manifest["noise"]["sensor"]
    return noise["l2_sensitivity_squared"] / (2 * noise["scale"] ** 2)


@pytest.mark.parametrize("unit", ["person", "person-day"])
def test_the_stated_guarantee_includes_the_priors(unit):
    made = crowdveil.release(TRACES, AREA, unit=unit, **PROTECTED)
    stated, prior = made.manifest["privacy"], made.manifest["prior"]
    assert (prior["protected"], prior["privacy"]["epsilon"]) == (True, 4)
    assert (prior["start"][:10], prior["end"][:10]) == ("2024-04-29", "2024-05-13")
    own, of_prior = sensors_rho(made), prior["privacy"]
    # The check for an empty input adds at most 3% to the sensor's cost.
    days = 2 if unit == "person-day" else 1
    assert 0.95 < (stated["rho_whole_period"] - of_prior["rho_whole_period"]) / (days * own) < 1.031
    if unit == "person":
        assert stated["rho"] == stated["rho_whole_period"]
    else:  # No day is in both.
        assert max(own, of_prior["rho"]) <= stated["rho"] <= max(1.031 * own, of_prior["rho"])
    longer = crowdveil.release(TRACES, {"end": "2024-05-16"}, append=made).manifest
    assert longer["privacy"]["rho_whole_period"] > stated["rho_whole_period"] + 0.4 * days * own
    assert longer["prior"] == prior


@pytest.mark.parametrize("unit", ["person", "person-day"])
def test_a_sensor_that_reads_nothing_still_states_the_priors_cost(unit):
    made = crowdveil.release(TRACES, AREA, unit=unit, **PROTECTED | {"rmse": 100})
    assert made.manifest["privacy"]["epsilon"] == pytest.approx(4)


@pytest.mark.slow
@pytest.mark.parametrize("unit", ["person", "person-day"])
def test_a_ledger_is_charged_for_both_once(unit, tmp_path):
    pq.write_table(TRACES, file := tmp_path / "traces.parquet")
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=500, unit=unit, tz="UTC")
    asked = PROTECTED | {"prior": file, "unit": unit, "ledger": ledger, "name": "may"}
    first = crowdveil.release(file, AREA, **asked)
    balance = crowdveil.budget_show(ledger)
    file.unlink()
    again = crowdveil.release(file, AREA, **asked)
    assert (again.table, again.manifest) == (first.table, first.manifest)
    assert repr(crowdveil.budget_show(ledger)) == repr(balance)
    assert "may (prior)" in repr(balance)
    assert balance.epsilon_whole_period == pytest.approx(
        first.manifest["privacy"]["epsilon_whole_period"]
    )


def test_a_sensor_that_is_over_budget_says_that_its_prior_was_charged(tmp_path):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=6, unit="person")
    asked = PROTECTED | {"ledger": ledger, "name": "may"}
    with pytest.raises(BudgetError, match="The prior was charged") as refusal:
        crowdveil.release(TRACES, AREA, **asked | {"rmse": 0.1})
    assert "nothing was spent" not in str(refusal.value)
    crowdveil.release(TRACES, AREA, **asked | {"rmse": 100})  # A second prior would not fit.


def with_own_prior(traces, area, **options):
    return crowdveil.release(traces, area, prior=traces, prior_epsilon=4, **SENSOR, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("unit", "hours"),
    [("person", range(-336, 48)), ("person-day", range(-336, 48)), ("person-day", range(-48, -24))],
    ids=["person", "all of a person's days", "a day of the prior"],
)
def test_only_noise_separates_neighbours_whose_priors_differ(unit, hours):
    """Her id is dirty in some rows, and she is alone in her cell."""
    own = [fix("ann" + " " * (hour % 2), hour, 5) for hour in hours]
    terms = {"command": with_own_prior, "unit": unit, "whole_person": True}
    changes = check_neighbours(PAST + NOW + own, PAST + NOW, AREA, **terms)
    assert {made.name for made, l1, _ in changes if l1} >= {"counts"}
    for made, _, squared in changes if unit == "person" or len(hours) == 24 else ():
        assert squared <= made.sensitivity.l2_squared


@pytest.mark.slow
@pytest.mark.parametrize("first_hour", [-24 * 14, -24 * 4, -24 * 4 - 8])
def test_a_prior_may_cover_only_part_of_the_default_window(first_hour):
    past = table([row for row in PAST if row["time"] >= fix("", first_hour, 0)["time"]])
    options = PROTECTED | {"prior": past, "unit": "person-day"}
    made, *_ = runs = [crowdveil.release(TRACES, AREA, **options) for _ in range(4)]
    truth = crowdveil.aggregate(TRACES, AREA).to_numpy()
    count, low, high = grids(made, "count", "low", "high")
    assert rmse(count, truth) < 1.25 * 2
    assert np.mean((low <= truth) & (truth <= high)) > 0.8
    # One total has a standard deviation of 2%.
    assert np.mean([each.total().count for each in runs]) == pytest.approx(truth.sum(), rel=0.04)
    assert made.manifest["prior"]["start"] >= fix("", first_hour - 16, 0)["time"].isoformat()


def test_the_first_line_says_what_is_and_is_not_protected(tmp_path, caplog):
    with caplog.at_level("INFO", "crowdveil"):
        made = crowdveil.release(TRACES, AREA, output=tmp_path, **PROTECTED | {"rmse": 0.3})
    assert (caplog.text.count("Prior: Rows used"), caplog.text.count("Rows used")) == (1, 2)
    page = (tmp_path / "report.html").read_text("utf-8")
    for text in (repr(made).splitlines()[0], page[: page.index("<h1")]):
        assert "No meaningful privacy guarantee" in text
        assert "limits what is learned on average" in text
        assert "does not hide whether a given person is in the data" in text
    assert "made private with ε = 4 per person" in page
    assert "It is not protected" not in page


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"prior_is_public": True}, "Leave it out"),
        ({"prior_epsilon": 0}, "--prior-epsilon must be"),
        ({"mechanism": "pamdrm-user"}, "--prior-epsilon goes with"),
        ({"mechanism": "adversarial"}, "--prior-epsilon goes with"),
        ({"exact": True}, "--prior-epsilon goes with"),
        ({"delta": 0}, "cannot be 0"),
        ({"prior_end": "2024-05-14"}, "before the release"),
        ({"prior": table(NOW)}, "The prior, from 2024-04-29.*--prior-start(?!.*--allow-empty)"),
        ({"prior": table(NOW), "allow_empty": True}, "The prior, from 2024-04-29"),
        ({"prior_start": "2024-05-12T16:00"}, "longer prior"),
        ({"unit": "person-day", "area": town(start="2024-05-13T08:00")}, "share a day"),
    ],
)
def test_refusals(changes, cause):
    with pytest.raises(InputError, match=cause):
        crowdveil.release(**{"traces": TRACES, "area": AREA} | PROTECTED | changes)


def test_a_release_needs_no_more_protection():
    earlier = crowdveil.release(TRACES, town(start="2024-05-10", end="2024-05-13"), epsilon=9)
    with pytest.raises(InputError, match="Leave it out for a release"):
        crowdveil.release(TRACES, town(), **PROTECTED | {"prior": earlier})


@pytest.mark.slow
def test_dirty_ids_among_the_private_rows_never_reach_the_sensor(tmp_path):
    """One file holds both periods, so a row that needs cleaning changes how all of it is read."""
    clean, models = townsfolk(20, range(-96, 48, 4)), []
    for number, ids in enumerate([[], ["person 3 "], [" person 3", "", None, "Person 3", "007"]]):
        rows = table(clean + [fix(each, 1, 5) for each in ids])
        pq.write_table(rows, file := tmp_path / f"{number}.parquet")
        rows.to_pandas().to_csv(text := tmp_path / f"{number}.csv", index=False)
        for traces in (file, text):
            asked = PUBLIC | {"mechanism": "pamdrm-user", "prior": traces, "rmse": 0.7}
            made = crowdveil.release(traces, AREA, **asked)
            model = {name: part.tolist() for name, part in made._publication.model.items()}
            models.append((model, made.manifest))
    assert "water_level" not in models[0][0]
    assert all(each == models[0] for each in models)


@pytest.mark.parametrize("mechanism", ["pamdrm-agg", "pamdrm-user"])
@pytest.mark.parametrize("unit", ["person", "person-day"])
def test_a_sensor_judges_by_its_prior_whether_anyone_is_there(mechanism, unit):
    asked = PUBLIC | {"mechanism": mechanism, "unit": unit}
    made, sums = exact_sums(crowdveil.release, TRACES, AREA, **asked)
    assert "units" in sums
    crowdveil.release(TRACES, {"end": "2024-05-16"}, append=made)
    with pytest.raises(InputError, match=r"told from none.*--allow-empty"):
        crowdveil.release(table(PAST), AREA, **asked)
    with pytest.raises(InputError, match=r"told from none.*--allow-empty"):
        crowdveil.release(table(PAST), {"end": "2024-05-16"}, append=made)
    assert crowdveil.release(table(PAST), AREA, allow_empty=True, **asked).manifest["privacy"]


def aiming_at(share, people):
    """The target is a share of the error of publishing the prior's typical day."""
    rows = table(townsfolk(people, range(-24 * 7, 48, 4)))
    asked = PUBLIC | {"traces": rows, "area": AREA, "prior": rows}
    unmeasured = crowdveil.release(**asked | {"rmse": 100})._publication.model
    return asked | {"rmse": share * np.sqrt(unmeasured["variance"].mean())}


@pytest.mark.parametrize(("share", "people"), [(0.3, 5), (0.5, 120), (0.99, 120)])
def test_a_crowd_like_the_priors_is_published(share, people):
    assert crowdveil.release(**aiming_at(share, people)).manifest["privacy"]["epsilon"] > 0


def test_a_handful_behind_a_faint_sensor_cannot_be_told_from_none():
    """The check never takes over 3% of the run, so it cannot undo a meaningful ε."""
    asked = aiming_at(0.99, 5)
    assert 0 < crowdveil.release(allow_empty=True, **asked).manifest["privacy"]["epsilon"] < 10
    with rehearsal(Stingy(0, admitted=False)), pytest.raises(InputError, match="--allow-empty"):
        crowdveil.release(**asked)
