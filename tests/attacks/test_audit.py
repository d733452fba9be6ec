"""`audit`, as a curator uses it."""

import json
from dataclasses import replace
from functools import partial

import duckdb
import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from browser import opened
from builders import WEEK_BEFORE, fix, grids, rmse, table, town, town_zones, townsfolk
from stingy import Stingy

import crowdveil
from crowdveil.attacks import auditing, campaign, tracks
from crowdveil.attacks.counts_check import check_counts
from crowdveil.attacks.stated_cost import share_of_needed_noise
from crowdveil.kernel import rehearsal
from crowdveil.leakage import small_group
from crowdveil.leakage.finite import calibration
from crowdveil.model.measurement import Sensitivity
from crowdveil.model.publication import measured_parts
from crowdveil.simulation.city import BBOX

pytestmark = pytest.mark.usefixtures("seeded")

CITY = {"bbox": BBOX, "grid": "1km", "start": "2024-05-08", "end": "2024-05-10", "tz": "UTC"}


@pytest.fixture(autouse=True)
def _briskly(monkeypatch):
    monkeypatch.setattr(calibration, "_SEARCH_SHARE", 0.003)
    effort = campaign.Effort(targets=50, pairs=50, controls=2)
    monkeypatch.setattr(auditing, "_EFFORT", effort)
    monkeypatch.setattr(auditing, "_EFFORT_WITHOUT_DP", effort)


@pytest.fixture(scope="module")
def commuters():
    return crowdveil.simulate(people=200, days=4, seed=2).table


@pytest.fixture(scope="module")
def folk():
    return table(townsfolk(30) + townsfolk(30, start=WEEK_BEFORE))


# Most of these crowds are too small to be told from none.
released = partial(crowdveil.release, allow_empty=True)


def audited(traces, area, **options):
    return crowdveil.audit(released(traces, area, **options), traces)


def test_a_release_with_next_to_no_noise_falls_to_every_attack(commuters):
    found = audited(commuters, crowdveil.Area(**CITY), epsilon=1e6, max_steps=48)
    scores = found.scores
    assert (found.verdict, found.recommendation) == ("exposed", "change first")
    assert "--epsilon 1." in scores["verdict"]["changes"][0]
    assert min(scores["membership"]["auc"], scores["membership"]["auc_raw"]) > 0.95
    assert scores["membership"]["informed"]["auc"] == 1
    assert scores["localisation"]["gain"]["low"] > 0.1
    assert scores["localisation"]["gain"] == pytest.approx(
        scores["localisation"]["gain_raw"], abs=0.02
    )
    assert scores["recovery"]["release"]["gain_over_random"]["low"] > 0.2
    assert scores["recovery"]["release"]["gain"]["low"] > 0


@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.slow
def test_at_epsilon_one_no_attack_passes_the_ceiling(commuters, delta):
    area = crowdveil.Area(**CITY)
    release = released(commuters, area, epsilon=1, delta=delta)
    found = crowdveil.audit(release, commuters)
    membership, error = found.scores["membership"], found.scores["error"]
    assert membership["ceiling"]["auc"] == pytest.approx(0.7311, abs=1e-4)
    assert 0.5 < membership["informed"]["auc_worst_off"] <= 0.7311
    assert membership["auc_interval"][0] < membership["informed"]["auc"]
    assert membership["auc_raw"] > 0.95
    assert found.scores["localisation"]["outcome"] == "resisted"
    assert found.scores["noise"]["ratio"] == pytest.approx(1, abs=0.05)
    # So few people on so many cells are safe, but their counts are of little use.
    assert (found.verdict, found.recommendation) == ("limited", "change first")
    assert "too rough" in found.scores["verdict"]["reasons"][0]
    truth = crowdveil.aggregate(commuters, area).to_numpy()
    count, low, high = grids(release, "count", "low", "high")
    assert error["rmse"] == pytest.approx(rmse(count, truth))
    assert error["interval_coverage"] == pytest.approx(np.mean((low <= truth) & (truth <= high)))


@pytest.mark.slow
def test_a_sample_of_a_large_crowd_gives_the_same_answers(commuters, monkeypatch):
    release = released(commuters, crowdveil.Area(**CITY), epsilon=8)
    whole = crowdveil.audit(release, commuters).scores
    monkeypatch.setattr(tracks, "_MOST_VISITS", 3000)
    part = crowdveil.audit(release, commuters).scores
    assert (part["people"], part["error"]) == (whole["people"], whole["error"])
    assert part["localisation"] == whole["localisation"]
    assert part["membership"]["auc"] == pytest.approx(whole["membership"]["auc"], abs=0.08)


def test_noise_below_the_stated_epsilon_breaks_the_ceiling(folk):
    with rehearsal(Stingy(1 / 64)):
        found = audited(folk, town(), epsilon=1)
    assert found.scores["membership"]["exceeds_ceiling"]
    assert (found.verdict, found.recommendation) == ("broken", "do not publish")


def test_noise_below_the_manifest_is_seen_in_the_folder(commuters):
    with rehearsal(Stingy(1 / 2, admitted=False)):
        found = audited(commuters, crowdveil.Area(**CITY), epsilon=1, delta=0, max_steps=48)
    assert found.scores["noise"]["ratio"] == pytest.approx(0.5, abs=0.03)
    assert "Do not publish" in repr(found)


@pytest.mark.parametrize("delta", [0, 1e-6])
def test_an_epsilon_that_the_stated_noise_does_not_give_is_broken(folk, delta):
    made = released(folk, town(), epsilon=2, delta=delta)._publication
    claim = made.manifest.privacy.model_copy(update={"epsilon": 1.5})
    edited = replace(made, manifest=made.manifest.model_copy(update={"privacy": claim}))
    assert crowdveil.audit(crowdveil.Release(edited), folk).verdict == "broken"


def share_of_noise(made, measurements=None, **claims):
    privacy = made.manifest.privacy.model_copy(update=claims)
    terms = made.manifest.model_copy(update={"privacy": privacy})
    parts = measured_parts(terms, measurements or made.measurements, made.period)
    return share_of_needed_noise(terms, parts)


@pytest.mark.parametrize("count", ["people", "events"])
@pytest.mark.parametrize("unit", ["person", "person-day"])
@pytest.mark.parametrize("delta", [0, 1e-6])
def test_the_stated_costs_are_added_up_again(count, unit, delta):
    rows = table(townsfolk(100, range(0, 216, 2)))
    terms = {"epsilon": 2, "delta": delta, "unit": unit, "count": count}
    first = released(rows, town(end="2024-05-17"), **terms)
    second = released(rows, {"end": "2024-05-21"}, append=first)
    third = released(rows, {"end": "2024-05-22"}, append=second)._publication
    for made in (first._publication, second._publication, third):
        stated = made.manifest.privacy
        assert share_of_noise(made) == pytest.approx(1)
        own = min(stated.epsilon, stated.epsilon_whole_period / 4) if stated.rho is None else 0
        assert share_of_noise(made, epsilon=0.9 * (own or stated.epsilon)) < 0.95
        assert share_of_noise(made, epsilon_whole_period=0.6 * stated.epsilon_whole_period) < 0.99
        gaussian = any(m.noise.distribution.endswith("ian") for m in made.measurements.values())
        assert share_of_noise(made, delta=0) == pytest.approx(0 if gaussian else 1)
        if stated.rho is None:  # Laplace noise at this ε costs far more ρ than Gaussian noise.
            assert share_of_noise(made, rho=0.1, rho_whole_period=0.1) < 0.6
        else:
            assert share_of_noise(made, rho=stated.rho / 4) == pytest.approx(0.5, 0.01)
            # The whole period's ρ is stated for the costliest split, so it can have some slack.
            assert 0.49 < share_of_noise(made, rho_whole_period=stated.rho_whole_period / 4) < 0.7
    assert share_of_noise(third, **dict(first._publication.manifest.privacy)) < 1
    understated = {
        name: replace(each, sensitivity=Sensitivity(1, 1))
        for name, each in third.measurements.items()
    }
    assert share_of_noise(third, understated, epsilon=0.8 * stated.epsilon) < 0.99
    *earlier, last = third.manifest.parts
    cheaper = last.model_copy(update={"privacy": last.privacy.model_copy(update={"epsilon": 0.1})})
    terms = third.manifest.model_copy(update={"parts": [*earlier, cheaper]})
    assert share_of_noise(replace(third, manifest=terms)) < 0.5
    other_kind = last.privacy.model_copy(update={"delta": 1e-6 - delta})
    parts = [*earlier, last.model_copy(update={"privacy": other_kind})]
    terms = third.manifest.model_copy(update={"parts": parts})
    assert share_of_noise(replace(third, manifest=terms)) == (0 if delta else 1)  # Pure is both.


@pytest.mark.parametrize(
    ("mechanism", "unit"), [("pamdrm-agg", "person-day"), ("pamdrm-user", "person")]
)
@pytest.mark.slow
def test_a_sensors_stated_costs_are_added_up_again(mechanism, unit):
    rows = table(townsfolk(60, range(-96, 96)))
    prior = {"prior": rows, "prior_is_public": True, "rmse": 1}
    first = released(rows, town(), mechanism=mechanism, unit=unit, **prior)
    made = released(rows, {"end": "2024-05-17"}, append=first)._publication
    assert not crowdveil.audit(crowdveil.Release(made), rows).scores["noise"]["too_little"]
    stated, (earlier, last) = made.manifest.privacy, made.manifest.parts

    def lowered(claim, name):
        return claim.model_copy(update={name: 0.9 * getattr(claim, name)})

    cheaper = last.model_copy(update={"privacy": lowered(last.privacy, "rho_whole_period")})
    for edit in ({"privacy": lowered(stated, "epsilon")}, {"parts": [earlier, cheaper]}):
        edited = replace(made, manifest=made.manifest.model_copy(update=edit))
        assert crowdveil.audit(crowdveil.Release(edited), rows).verdict == "broken"


@pytest.mark.parametrize("edit", [{"max_steps": 6}, {"most_squared": 6}])
def test_understated_caps_do_not_excuse_an_understated_epsilon(folk, edit):
    made = released(folk, town(), epsilon=1, max_steps=24)._publication
    terms = made.manifest.model_copy(update={"caps": made.manifest.caps.model_copy(update=edit)})
    halved = {"epsilon": 0.6, "epsilon_whole_period": 0.6}
    assert share_of_noise(replace(made, manifest=terms), **halved) < 0.7


def test_a_small_release_without_noise_is_broken_or_said_to_be_unchecked():
    traces = table([fix(f"p{person}", 0, hour) for person in range(3) for hour in range(4)])
    one_cell = town(end="2024-05-13T04:00", bbox="5,45,5.01,45.01")
    with rehearsal(Stingy(0, admitted=False)):
        larger = audited(traces, town(end="2024-05-13T04:00"), epsilon=1, max_steps=4)
        found = audited(traces, one_cell, epsilon=1, max_steps=1)
    assert larger.verdict == "broken"
    assert "noise could not be checked" in found.scores["verdict"]["headline"]
    assert "noise could not be checked" in repr(found)
    assert "No attack did better" not in repr(found)


def publishing(made, counts):
    return replace(made, estimates=replace(made.estimates, count=counts.astype(float)))


def test_true_counts_in_place_of_the_estimates_are_broken():
    traces, area = table(townsfolk(4)), town(every="8h")
    made = released(traces, area, epsilon=1)._publication
    truth = crowdveil.aggregate(traces, area).to_numpy()
    found = crowdveil.audit(crowdveil.Release(publishing(made, truth)), traces)
    assert found.verdict == "broken"
    assert "did not come from the release's measurements" in repr(found)


@pytest.mark.parametrize("epsilon", [0.1, 10, 1e4])
def test_the_counts_of_another_estimator_are_not_broken(folk, epsilon):
    made = released(folk, town(), epsilon=epsilon, max_steps=48)._publication
    truth, noisy = crowdveil.aggregate(folk, town()).to_numpy(), made.measurements["counts"].noisy
    assert check_counts(made, truth).differing == 0
    for other in (
        noisy.clip(0),
        0 * noisy,
        made.estimates.count.round(),
        0 * noisy + noisy.mean(0),
    ):
        assert not check_counts(publishing(made, other), truth).too_close


def test_the_last_part_of_an_appended_release_is_estimated_again(folk):
    first = released(folk, town(end="2024-05-14"), epsilon=5)
    made = released(folk, {"end": "2024-05-15"}, append=first)._publication
    truth, counts = crowdveil.aggregate(folk, town()).to_numpy(), made.estimates.count.copy()
    assert check_counts(made, truth).differing == 0
    counts[30:36] = truth[30:36]
    assert check_counts(publishing(made, counts), truth).too_close


@pytest.mark.parametrize("mechanism", ["pamdrm-agg", "pamdrm-user"])
@pytest.mark.slow
def test_least_leakage_is_audited_with_its_own_sensor(folk, mechanism):
    options = {"mechanism": mechanism, "prior": folk, "prior_is_public": True}
    sharp, blunt = (audited(folk, town(), rmse=aim, **options).scores for aim in (0.2, 50))
    assert sharp["membership"]["informed"]["auc"] > 0.99
    assert sharp["membership"]["auc"] > 0.8
    assert blunt["membership"]["informed"]["auc"] == blunt["membership"]["auc"] == 0.5
    assert blunt["localisation"]["gain"]["value"] == pytest.approx(0, abs=1e-3)


@pytest.mark.slow
def test_an_exact_release_has_no_ceiling_and_discloses_who_is_in_it(monkeypatch):
    monkeypatch.setattr(small_group, "Problem", partial(small_group.Problem, share=0.01))
    few = table(townsfolk(5) + townsfolk(5, start=WEEK_BEFORE))
    options = {"prior": few, "prior_is_public": True, "distortion": 0.3, "places": 1}
    release = released(
        few, town(every="8h", end="2024-05-14"), mechanism="pamdrm-agg", exact=True, **options
    )
    found = crowdveil.audit(release, few)
    membership = found.scores["membership"]
    assert (membership["ceiling"], membership["informed"]["auc"]) == (None, 1)
    assert (membership["targets"], found.verdict) == (5, "exposed")
    assert "not differentially private" in repr(found)
    with pytest.raises(crowdveil.InputError, match="it is of 5 people"):
        crowdveil.audit(release, table(townsfolk(4)))


@pytest.mark.slow
def test_an_appended_release_of_a_privately_chosen_area_has_the_ceiling_of_all_its_parts():
    traces = table(townsfolk(400, hours=range(0, 48, 6)))
    area = {"grid": "0.01deg", "every": "6h", "start": "2024-05-13", "end": "2024-05-14"}
    first = released(traces, area, epsilon=6)
    longer = released(traces, {"end": "2024-05-15"}, append=first)
    before, after = (crowdveil.audit(made, traces).scores["membership"] for made in (first, longer))
    assert before["ceiling"]["epsilon"] == 6 < after["ceiling"]["epsilon"]
    assert before["informed"]["auc"] < after["informed"]["auc"] < after["ceiling"]["auc"]


def test_events_are_scored_as_events():
    rows = townsfolk(20) * 2
    found = audited(table(rows), town(), epsilon=2, count="events")
    assert found.scores["error"]["true_total"] == len(rows)
    assert not found.scores["membership"]["exceeds_ceiling"]


@pytest.mark.slow
def test_the_command_writes_a_confidential_page_with_the_whole_periods_ceiling(
    run,
    browser,
    folk,
    tmp_path,
):
    pq.write_table(folk, traces := tmp_path / "traces.parquet")
    area = town(bbox=None, grid=town_zones(tmp_path / "z.geojson", ["<b>a", "b", "c"]))
    made = released(traces, area, epsilon=1, unit="person-day", output=tmp_path / "r")
    command = "audit", tmp_path / "r", "--traces", traces, "--history", traces, "-o"
    ran = run(*command, tmp_path / "a")
    assert (ran.status, "Verdict" in ran.out) == (0, True)
    scores = json.loads((tmp_path / "a" / "audit.json").read_bytes())
    whole = made.manifest["privacy"]["epsilon_whole_period"]
    assert scores["membership"]["ceiling"]["epsilon"] == whole > 1.4
    assert scores == crowdveil.audit(made, folk.take(np.arange(len(folk))[::-1])).scores
    page, charts = opened(browser, tmp_path / "a")
    assert charts == 2
    assert page.index("That is no verdict on the release") < page.index("What to change")
    verdict = scores["verdict"]
    for said in (verdict["headline"], *verdict["reasons"], *verdict["changes"]):
        assert all(said in " ".join(text.split()) for text in (page, ran.out))
    assert f"Ceiling at ε = {np.ceil(100 * whole) / 100:g}," in page
    assert "person 1" not in page + json.dumps(scores)

    before = sorted((tmp_path / "r").iterdir())
    (tmp_path / "link").symlink_to(tmp_path / "r")
    for inside in ("r", "r/audit", "link/deep/audit"):
        assert run(*command, tmp_path / inside).status == 2
    assert sorted((tmp_path / "r").iterdir()) == before


def test_attacks_that_cannot_run_are_never_passed(tmp_path, caplog):
    lonely, area = table([fix("ann", 0, 1)]), town(end="2024-05-13T02:00")
    found = crowdveil.audit(released(lonely, area, epsilon=1), lonely, output=tmp_path)
    for attack in ("membership", "localisation", "recovery"):
        assert found.scores[attack]["outcome"] == "not run"
        assert found.scores[attack]["reason"] in (tmp_path / "report.html").read_text("utf-8")
    assert found.scores["membership"]["auc"] is None
    assert "3 of the 4 attacks gave no evidence" in repr(found)
    assert "no --history" in caplog.text


@pytest.mark.parametrize(
    ("traces", "history", "message"),
    [
        (townsfolk(3, start=WEEK_BEFORE), None, "no rows in the release's period"),
        ([row | {"lat": 50.0} for row in townsfolk(3)], None, "no rows in the release's area"),
        (townsfolk(10), None, "not the traces"),
        (townsfolk(60), None, "not the traces"),
        (townsfolk(30), townsfolk(30), "--history have no rows in the area before"),
        (townsfolk(30), [fix("stranger", -5, 1)], "same ids"),
    ],
)
def test_traces_that_do_not_fit(folk, traces, history, message):
    release = released(folk, town(), epsilon=30)
    with pytest.raises(crowdveil.InputError, match=message):
        crowdveil.audit(release, table(traces), history=history and table(history))


@pytest.mark.slow
def test_each_part_of_an_appended_release_is_held_to_its_own_caps_and_noise():
    """People are seen 4 hours a day at first, and then all day."""
    hours = [*range(4), *range(24, 48)]
    rows = table([fix(f"p{n}", hour, (n + hour // 8) % 4) for n in range(150) for hour in hours])
    first = released(rows, town(end="2024-05-14"), epsilon=10)
    made = released(rows, {"end": "2024-05-15"}, append=first)
    early, late = made._publication.parts
    assert early.terms.caps != late.terms.caps
    assert 2 * early.noise_variance < late.noise_variance
    scores = crowdveil.audit(made, rows).scores
    assert not scores["noise"]["too_little"]
    assert not scores["membership"]["exceeds_ceiling"]
    assert scores["noise"]["ratio"] == pytest.approx(1, abs=0.25)
    with rehearsal(Stingy(early.noise_variance / late.noise_variance / 4, admitted=False)):
        cheated = released(rows, {"end": "2024-05-15"}, append=first)
    assert crowdveil.audit(cheated, rows).verdict == "broken"


@pytest.mark.slow
def test_weighted_events_show_their_noise_and_stay_below_the_ceiling():
    rows = table(
        [fix(f"p{n}", h if n > 5 else h / 50, n % 4) for n in range(300) for h in range(40)]
    )
    made = released(rows, town(), epsilon=3, count="events")
    assert made.manifest["caps"]["weight"] > 1
    scores = crowdveil.audit(made, rows).scores
    assert scores["noise"]["ratio"] == pytest.approx(1, abs=0.2)
    assert 0.55 < scores["membership"]["informed"]["auc"] < scores["membership"]["ceiling"]["auc"]
    with rehearsal(Stingy(1 / 16, admitted=False)):
        assert audited(rows, town(), epsilon=3, count="events").verdict == "broken"


def test_a_release_of_trips_is_audited_by_trip():
    rows = [fix("rider", n % 40 + leg, n % 5) | {"trip_id": n} for n in range(90) for leg in (0, 1)]
    found = audited(table(rows), town(), epsilon=2, unit="trip")
    assert (found.scores["people"], found.scores["privacy"]["unit"]) == (90, "trip")
    assert not found.scores["noise"]["too_little"]


def test_the_releases_own_columns_are_used_again():
    rows = table([row | {"card": row["person"], "person": "all"} for row in townsfolk(20)])
    made = released(rows, town(), epsilon=2, columns="person=card")
    assert crowdveil.audit(made, rows).scores["people"] == 20
    with pytest.raises(crowdveil.InputError, match="card"):
        crowdveil.audit(made, rows, columns="person=person")


def test_ids_that_collide_in_duckdbs_hash_stay_apart(tmp_path):
    ids = [f"site{site:04}-dev{device:04}" for site in range(100) for device in range(100)]
    twins = duckdb.execute(
        """SELECT unnest(twins) FROM (SELECT list(id) AS twins FROM unnest($1) AS ids(id)
        GROUP BY hash(id) HAVING count(*) > 1 ORDER BY min(id) LIMIT 10)""",
        [ids],
    ).fetchall()
    assert len(twins) >= 20
    rows = table([fix(name, 0, n % 6) for n, (name,) in enumerate(twins)])
    pyarrow.csv.write_csv(rows, file := tmp_path / "traces.csv")
    for traces in (rows, file):
        scores = audited(traces, town(end="2024-05-13T02:00"), epsilon=1).scores
        assert scores["people"] == scores["error"]["true_total"] == len(twins)
