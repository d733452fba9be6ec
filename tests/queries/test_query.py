import json
import math
import shutil
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from builders import fix, table, town, town_options, town_zones, townsfolk
from replay import check_neighbours
from scipy import stats

import crowdveil
from crowdveil import InputError
from crowdveil.kernel import kept_by_chance
from crowdveil.kernel.samplers import laplace_noise
from crowdveil.queries.answers import Accuracy
from crowdveil.queries.certificate import Interval, half_width

EXACT = {"relative_error": 0.1, "epsilon": 1e9}


@pytest.fixture(autouse=True)
def _seeded(seeded):
    pass


@pytest.fixture
def traces(tmp_path):
    pq.write_table(table(townsfolk(200, range(12))), tmp_path / "town.parquet")
    return tmp_path / "town.parquet"


def judged(noisy, reach, error, at_least=None):
    interval = Interval(*map(Fraction, (noisy, noisy - reach, noisy + reach)))
    return Accuracy.checked(error, 0.9, at_least).answer("count", interval, 1.0)


@pytest.mark.parametrize("epsilon", [0.001, 0.1, 1, 3, 20])
@pytest.mark.parametrize("miss", [1e-6, 0.05, 0.5])
def test_the_interval_is_the_narrowest_that_covers(epsilon, miss):
    noise = laplace_noise(1 / Fraction(epsilon))
    reach, law = half_width(noise, miss), stats.dlaplace(1 / noise.scale)
    assert 2 * law.sf(reach) <= miss < 2 * law.sf(reach - 1)


def test_an_answer_is_certified_from_h_times_one_plus_one_over_rho():
    assert not judged(32, 3, 0.1).certified
    assert judged(32, 3, 0.1).relative_error == pytest.approx(3 / 29)
    assert judged(33, 3, 0.1).certified
    assert judged(13, 3, 0.3).certified  # 0.3 as a float is below 3/10.
    assert judged(3, 3, 0.1).relative_error is None
    below = judged(-90, 3, 0.1)
    assert (below.answer, below.low, below.high, below.certified) == (0, 0, 0, False)


@pytest.mark.parametrize("epsilon", [0.3, 5])
@pytest.mark.parametrize("at_least", [None, 80])
def test_certified_and_wrong_is_rare_by_enumeration(epsilon, at_least):
    noise = laplace_noise(1 / Fraction(epsilon))
    reach, noisy = half_width(noise, 0.1), np.arange(-150, 450)
    answers = [judged(int(value), reach, 0.1, at_least) for value in noisy]
    answer, low, high, certified = (
        np.array([getattr(one, field) for one in answers])
        for field in ("answer", "low", "high", "certified")
    )
    for truth in range(at_least or 0, 300):
        chances = stats.dlaplace.pmf(noisy - truth, 1 / noise.scale)
        assert chances @ (certified & (10 * np.abs(answer - truth) > truth)) <= 0.1
        assert chances @ ((low <= truth) & (truth <= high)) >= 0.9
    assert certified[-1]


def test_it_counts_each_person_once_in_the_area_and_period(tmp_path):
    rows = [fix("ann", hour, hour % 6) for hour in range(40)] + [fix("bob", 47.9, 2)]
    rows += [fix("late", 48, 0), fix("elsewhere", 1, 8)]
    assert crowdveil.query(table(rows), town(), **EXACT).answer == 2
    zones = town(grid=town_zones(tmp_path / "zones.geojson", "abc"), end="2024-05-14")
    assert crowdveil.query(table(rows), zones, **EXACT).answer == 1


def test_the_command_prints_json_and_needs_no_grid(run, traces):
    ran = run(
        "query", traces, *town_options(grid=None), "--relative-error=0.05", "--epsilon=1", "--json"
    )
    printed = json.loads(ran.out)
    assert printed["high"] - printed["answer"] == printed["answer"] - printed["low"] == 3
    assert abs(printed["answer"] - 200) < 15
    assert printed["certified"] is True
    assert printed["relative_error"] == pytest.approx(3 / printed["low"])


def test_an_empty_area_gets_an_answer_and_a_warning(run, traces):
    area = town_options(bbox="6,45,6.03,45.02")
    ran = run("query", traces, *area, "--relative-error=0.05", "--epsilon=1")
    assert (ran.status, ran.out.splitlines()[0]) == (0, "Not certified")
    assert "noise alone" in ran.err


@pytest.mark.parametrize(
    "options", [{"statistic": "count"}, {"statistic": "sum", "bounds": (0, 7)}]
)
def test_what_an_infeasible_request_is_offered_is_just_feasible(options):
    def ask(error, epsilon):
        return crowdveil.query_values(
            np.ones(500), **options, relative_error=error, epsilon=epsilon, at_least=300
        )

    refused = ask(0.01, 0.1)
    assert (refused.feasible, refused.answer, refused.epsilon) == (False, None, 0)
    assert ask(refused.relative_error, 0.1).certified
    assert not ask(refused.relative_error * 0.999, 0.1).feasible
    assert ask(0.01, refused.epsilon_needed).certified
    assert not ask(0.01, refused.epsilon_needed * 0.999).feasible


def test_a_false_lower_bound_is_pointed_out():
    answer = crowdveil.query_values(
        np.ones(5), statistic="count", relative_error=0.1, epsilon=1, at_least=1000
    )
    assert not answer.certified
    assert "lower bound" in answer.note


def test_the_ledger_is_charged_once_and_never_for_an_infeasible_request(run, traces, tmp_path):
    ledger = tmp_path / "ledger"
    run("budget", "init", ledger, "--epsilon=1", "--delta=0", "--unit=person")
    asked = [
        *town_options(),
        "--relative-error=0.05",
        "--epsilon=0.5",
        "--json",
        "--name=May",
        "--ledger",
        ledger,
    ]
    assert not json.loads(run("query", "missing.csv", *asked, "--at-least=10").out)["feasible"]
    first, again = run("query", traces, *asked), run("query", traces, *asked)
    stored = json.loads(again.out)
    assert stored | {"note": ""} == json.loads(first.out)
    assert "stored answer: the traces were not read" in stored["note"]
    assert "not read" in again.err
    assert run("query", traces, *asked, "--fresh").status == 0
    over = run("query", traces, *asked, "--name=third")
    assert (over.status, over.out) == (3, "")


def test_sums_are_charged_by_name(run, tmp_path):
    run(
        "budget", "init", ledger := tmp_path / "ledger", "--epsilon=1", "--delta=0", "--unit=person"
    )
    asked = {"statistic": "mean", "bounds": (0, 9), "relative_error": 1, "epsilon": 1}
    with pytest.raises(InputError, match="name"):
        crowdveil.query_values([1], **asked, ledger=ledger)
    first = crowdveil.query_values(np.ones(99), **asked, ledger=ledger, name="fares")
    again = crowdveil.query_values([], **asked, ledger=ledger, name="fares")
    assert replace(again, note=first.note) == first
    assert "values were not read" in again.note
    with pytest.raises(crowdveil.BudgetError):
        crowdveil.query_values([1], **asked, ledger=ledger, name="tips")


def test_each_persons_total_is_clamped_and_bad_rows_are_dropped(caplog):
    rows = pd.DataFrame(
        {
            "who": [7, "7.0", " 7", "bob", "cy", None, "di", "cy"],
            "fare": [4, 4, 4, -9, 2.35, 5, None, math.inf],
        }
    )
    asked = {"people": rows.who, **EXACT}
    assert crowdveil.query_values(rows.fare, statistic="count", **asked).answer == 3
    for statistic, expected in (("sum", 11.35), ("mean", 11.35 / 3)):
        answer = crowdveil.query_values(rows.fare, statistic=statistic, bounds=(-1, 10), **asked)
        assert answer.answer == pytest.approx(expected, abs=1e-6)
    assert "dropped: 3" in caplog.text


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("people", [1, 300])
def test_intervals_of_sums_and_means_cover(statistic, people):
    values = np.linspace(-20, 3, people).round(2)
    truth = getattr(values.clip(-15, 5), statistic)()
    asked = {"statistic": statistic, "bounds": (-15, 5), "relative_error": 0.05, "epsilon": 1}
    answers = [crowdveil.query_values(values, **asked, confidence=0.8) for _ in range(300)]
    assert np.mean([one.low <= truth <= one.high for one in answers]) > 0.75
    assert np.mean([one.certified for one in answers]) == pytest.approx(float(people > 1), abs=0.05)
    for one in answers:
        if one.certified and one.low <= truth <= one.high:
            assert abs(one.answer / truth - 1) <= one.relative_error <= 0.05


def test_rounding_does_not_carry_a_sum_out_of_its_interval():
    answer = crowdveil.query_values(
        np.full(100_000, 14), statistic="sum", bounds=(0, 2e6), relative_error=0.5, epsilon=20
    )
    assert answer.low <= 1.4e6 <= answer.high
    fine = crowdveil.query_values([14.4], statistic="sum", bounds=np.array([0, 2e6]), **EXACT)
    assert fine.answer == pytest.approx(14.4, abs=0.05)


def test_a_sum_stored_on_the_coarser_lattice_keeps_its_value(tmp_path):
    """The sample is of 1,000 values of 7, and must never be made again."""
    ledger = shutil.copy(Path(__file__).parents[1] / "fleet_samples" / "sum.ledger", tmp_path)
    asked = {"bounds": (0, 10), "relative_error": 0.1, "epsilon": 1, "name": "fares"}
    assert 6900 < crowdveil.query_values([], statistic="sum", **asked, ledger=ledger).answer < 7100


def test_masked_values_and_ids_are_missing():
    values, people = np.ma.masked_equal([1, 2, 999, 4], 999), np.ma.masked_equal([1, 2, 3, 0], 0)
    answer = crowdveil.query_values(values, people=people, statistic="sum", bounds=(0, 9), **EXACT)
    assert answer.answer == pytest.approx(3)


def test_python_needs_no_grid_and_a_delta_changes_nothing(run, traces):
    area = {"bbox": (-180, -90, 180, 90), "start": "2024-05-13", "end": "2024-05-15"}
    people = len(pq.read_table(traces)["person"].unique())
    assert crowdveil.query(traces, area, **EXACT).answer == people
    with pytest.raises(InputError, match="box"):
        crowdveil.query(traces, area | {"box": 1}, **EXACT)
    asked = ["query", traces, *town_options(), "--relative-error=0.05", "--epsilon=1", "--json"]
    printed = json.loads(run(*asked, "--delta=1e-6").out)
    assert (printed["high"] - printed["low"], printed["epsilon"]) == (6, 1)
    assert run(*asked, "--delta=2").status == 2


def test_people_are_kept_with_the_chance_that_their_epsilon_allows():
    own, ids = np.array([0, 0.01, 0.5, 1, 2, math.inf]), list(map(str, range(30_000)))
    shares = kept_by_chance(ids, np.tile(own, 5000), 1, b"key").reshape(-1, 6).mean(axis=0)
    assert shares == pytest.approx(np.minimum(1, np.expm1(own) / math.expm1(1)), abs=0.02)
    assert shares[[0, 3]].tolist() == [0, 1]
    huge = kept_by_chance(ids, np.full(len(ids), 999.0), 1000, b"key")
    assert huge.mean() == pytest.approx(1 / math.e, abs=0.02)


def test_a_persons_strictest_epsilon_counts_and_a_sample_is_never_certified():
    answer = crowdveil.query_values(
        [1, 1, 1], people=list("aab"), personal_epsilons=[1e9, 0, 1e9], statistic="count", **EXACT
    )
    assert (answer.answer, answer.certified, answer.relative_error) == (1, False, None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"relative_error": None}, "relative-error"),
        ({"relative_error": math.nan}, "relative-error"),
        ({"confidence": 95}, "such as 0.95"),
        ({"at_least": 0}, "at-least"),
        ({"epsilon": 0}, "epsilon"),
        ({"statistic": "median"}, "count, sum or mean"),
        ({"statistic": "count"}, "no bounds"),
        ({"bounds": None}, "needs bounds"),
        ({"bounds": (3, 3)}, "needs bounds"),
        ({"statistic": "mean", "at_least": 1}, "at_least"),
        ({"people": ["a"]}, "one entry for each"),
        ({"people": ["1.23457E+18", "b"]}, "lost digits"),
        ({"people": np.float32([1e9, 1e9 + 1])}, "lost digits"),
        ({"people": [2.0**53, 1]}, "lost digits"),
        ({"personal_epsilons": [1, math.nan]}, "none missing"),
        ({"values": ["a", "b"]}, "column of numbers"),
    ],
)
def test_refusals_name_the_cause(options, message):
    asked = {"values": [1, 2], "statistic": "sum", "bounds": (0, 5), **EXACT}
    with pytest.raises(InputError, match=message):
        crowdveil.query_values(**asked | options)


@pytest.mark.parametrize("others", [townsfolk(40), [fix("elsewhere", 1, 8)]], ids=["town", "empty"])
@pytest.mark.parametrize("at_least", [None, 40])
def test_only_noise_separates_neighbouring_traces(others, at_least):
    own = [fix("a target", hour, hour % 6) for hour in range(48)]
    options = {"relative_error": 0.2, "epsilon": 0.7, "at_least": at_least}
    ((_, moved, _),) = check_neighbours(
        own + others, others, town(), command=crowdveil.query, **options
    )
    assert moved == 1


@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("value", [-1e308, 1e308])
@pytest.mark.parametrize("own_epsilon", [None, 0.01, 5])
def test_only_noise_separates_neighbouring_values(statistic, value, own_epsilon):
    def rows(own):
        epsilons = own_epsilon and [own_epsilon] * len(own) + [0.3] * 60
        people = ["a target"] * len(own) + list(map(str, range(60)))
        return {"values": [*own, *range(60)], "people": people, "personal_epsilons": epsilons}

    options = {"statistic": statistic, "bounds": (-40, 40), "relative_error": 0.2, "epsilon": 0.7}
    changes = check_neighbours(
        rows([value] * 3), rows([]), None, command=crowdveil.query_values, **options
    )
    kept = own_epsilon != 0.01
    assert [moved for _, moved, _ in changes] == [
        made.sensitivity.l1 * kept for made, *_ in changes
    ]
