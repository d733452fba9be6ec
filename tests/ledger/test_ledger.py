import json
import shutil
import sqlite3
from datetime import date, timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from builders import table, town, town_options, town_zones, townsfolk

import crowdveil
from crowdveil import BudgetError, InputError
from crowdveil.api import release as releasing
from crowdveil.ledger import book as ledgers
from crowdveil.ledger.allowance import Cost, spent_by_day

TRACES = table(townsfolk(40))
SAMPLES = sorted((Path(__file__).parents[1] / "ledgers").glob("*.ledger"))
DAILY = town(every="1d")


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "budget.ledger"


def spend(ledger, name, epsilon=1, area=DAILY, traces=TRACES, **options):
    return crowdveil.release(traces, area, epsilon=epsilon, ledger=ledger, name=name, **options)


def test_one_release_fits_exactly_and_its_repeat_is_free(run, ledger, tmp_path):
    table(townsfolk(40)).to_pandas().to_csv(traces := tmp_path / "traces.csv", index=False)
    out = tmp_path / "out"
    command = ["release", traces, *town_options(), "--epsilon=1", f"--ledger={ledger}"]
    assert run("budget", "init", ledger, "--epsilon=1", "--unit=person").status == 0
    first = run(*command, "-o", out)
    files = {file.name: file.read_bytes() for file in out.iterdir()}
    traces.unlink()
    for _ in ("with the folder still there", "with the folder gone"):
        again = run(*command, "-o", out)
        assert (again.status, again.out) == (0, first.out)
        assert "the traces were not read" in again.err
        assert {file.name: file.read_bytes() for file in out.iterdir()} == files
        shutil.rmtree(out)
    for change in (["--fresh"], ["--name=other"], ["--epsilon=0.001"], ["--every=2h"]):
        refused = run(*command, *change, "-o", out)
        assert (refused.status, refused.out) == (3, "")
        assert "Over budget" in refused.err
    assert not out.exists()
    assert "nothing left" in run("budget", "show", ledger).out
    shown = json.loads(run("budget", "show", ledger, "--json").out)
    assert (shown["epsilon_spent"], shown["epsilon_left"], len(shown["charges"])) == (1, 0, 1)
    assert b"person 1" not in ledger.read_bytes()
    assert b"traces.csv" not in ledger.read_bytes()


def test_a_name_stands_in_for_the_output_and_fresh_draws_again(ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "_PIECE", 100)
    crowdveil.budget_init(ledger, epsilon=10)
    first = spend(ledger, "May", output=tmp_path / "a")
    assert spend(ledger, "May", 1.0, traces="gone", output=tmp_path / "b").table == first.table
    fresh = spend(ledger, "May", fresh=True)
    assert first.table != fresh.table == spend(ledger, "May").table
    with pytest.raises(InputError, match="never overwrites"):  # That folder holds the first draw.
        spend(ledger, "May", output=tmp_path / "a")
    with pytest.raises(InputError, match="never overwrites"):
        spend(ledger, "June", output=tmp_path / "a")
    assert len(crowdveil.budget_show(ledger).charges) == 2


def test_the_advice_after_a_failed_write_costs_nothing(ledger, tmp_path, monkeypatch):
    def full(*_):
        raise crowdveil.CrowdveilError("The disk is full.")

    crowdveil.budget_init(ledger, epsilon=10)
    with monkeypatch.context() as patch:
        patch.setattr(crowdveil.Release, "save", full)
        with pytest.raises(crowdveil.CrowdveilError, match="same command without --fresh"):
            spend(ledger, "May", fresh=True, output=tmp_path / "a")
    spend(ledger, "May", output=tmp_path / "a")
    assert len(crowdveil.budget_show(ledger).charges) == 1


def test_zones_are_known_by_their_content(ledger, tmp_path):
    crowdveil.budget_init(ledger, epsilon=10)
    for file, names in (("a.json", "abc"), ("b.json", "abc"), ("a.json", "xyz")):
        spend(ledger, "May", area=town(grid=town_zones(tmp_path / file, names), every="1d"))
    assert len(crowdveil.budget_show(ledger).charges) == 2


def test_rho_adds_up_and_what_is_said_to_be_left_fits(ledger):
    crowdveil.budget_init(ledger, epsilon=1)
    costs = [spend(ledger, name, 0.5).manifest["privacy"]["rho"] for name in "abc"]
    spend(ledger, "pure", 0.05, delta=0)
    balance = crowdveil.budget_show(ledger)
    assert balance.spent == pytest.approx(sum(costs) + 0.05**2 / 2)
    with pytest.raises(BudgetError, match="enough for ε = ") as refusal:
        spend(ledger, "d", 0.5)
    offered = float(str(refusal.value).split("enough for ε = ")[1].split()[0])
    assert offered == pytest.approx(balance.epsilon_left, rel=0.01)
    spend(ledger, "d", offered)


def test_a_pure_ledger_adds_epsilon_as_it_was_typed(ledger):
    crowdveil.budget_init(ledger, epsilon=0.3, delta=0)
    with pytest.raises(InputError, match="Gaussian"):
        spend(ledger, "a", 0.1)
    for name in "abc":
        spend(ledger, name, 0.1, delta=0)
    with pytest.raises(BudgetError):
        spend(ledger, "d", 0.0001, delta=0)


def test_seven_pure_days_fit_seven_times_their_epsilon(ledger):
    crowdveil.budget_init(ledger, epsilon=0.7, delta=0)
    spend(
        ledger,
        "a",
        0.1,
        town(every="1d", end="2024-05-20"),
        delta=0,
        unit="person-day",
        max_steps=1,
    )
    assert crowdveil.budget_show(ledger).epsilon_left == 0


def test_fresh_takes_up_a_dead_runs_charge_but_never_shares_a_live_ones(ledger, monkeypatch):
    crowdveil.budget_init(ledger, epsilon=10)
    spend(ledger, "a")
    finish, twins = ledgers.Ledger.finish, []

    def twin_finishes_first(*arguments):
        monkeypatch.undo()
        twins.append(spend(ledger, "a", fresh=True))
        return finish(*arguments)

    monkeypatch.setattr(ledgers.Ledger, "finish", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        spend(ledger, "a", fresh=True)
    monkeypatch.setattr(ledgers.Ledger, "finish", twin_finishes_first)
    assert spend(ledger, "a", fresh=True).table != twins[0].table
    assert [charge["finished"] for charge in crowdveil.budget_show(ledger).charges] == [True] * 3


def test_each_local_day_has_its_own_budget(ledger):
    crowdveil.budget_init(ledger, epsilon=1, unit="person-day", tz="Asia/Tokyo")

    def days(start, end, tz="Asia/Tokyo", unit="person-day"):
        area = town(start=f"2024-05-{start}", end=f"2024-05-{end}", tz=tz, every="12h")
        return spend(ledger, "daily", area=area, unit=unit)

    days(13, 15)
    days("15T00:00", "15T06:00")
    for start, end, full in ((12, 14, 13), (14, 17, 14), ("15T12:00", 17, 15)):
        with pytest.raises(BudgetError, match=f"left for 2024-05-{full}"):
            days(start, end)
    for end in (17, "16T06:00"):  # The second has no midnight inside, in either zone.
        with pytest.raises(InputError, match="--tz Asia/Tokyo"):
            days(16, end, tz="UTC")
    with pytest.raises(InputError, match="--unit person-day"):
        days(16, 17, unit="person")
    days(16, 17)
    assert "2024-05-13 to 2024-05-16" in repr(crowdveil.budget_show(ledger))


def test_a_person_is_charged_for_all_their_days(ledger):
    crowdveil.budget_init(ledger, epsilon=1)
    with pytest.raises(BudgetError):
        spend(ledger, "a", unit="person-day")
    privacy = spend(ledger, "a", 0.5, unit="person-day").manifest["privacy"]
    assert crowdveil.budget_show(ledger).spent == privacy["rho_whole_period"] >= 2 * privacy["rho"]


def test_spending_by_day_matches_a_plain_sum():
    rng, first = np.random.default_rng(0), date(2024, 2, 20)
    costs, plain = [], [Fraction(0)] * 60
    for start, length, amount in rng.integers([0, 0, 1], [50, 6, 4], (25, 3)).tolist():
        day = first + timedelta(start)
        costs.append(Cost(Fraction(amount, 7), day, day + timedelta(length)))
        for each in range(start, start + length + 1):
            plain[each] += Fraction(amount, 7)
    runs = spent_by_day(costs)
    for ahead, spent in enumerate(plain):
        day = first + timedelta(ahead)
        assert sum(run.amount for run in runs if run.first_day <= day <= run.last_day) == spent


def test_the_charge_is_committed_before_any_noise_and_taken_up_after_a_failure(ledger, monkeypatch):
    class Failing:
        def measure(self, *_):
            raise RuntimeError(crowdveil.budget_show(ledger).epsilon_spent)

    crowdveil.budget_init(ledger, epsilon=1)
    with monkeypatch.context() as patch:
        patch.setattr(releasing, "noise_source", lambda _: Failing())
        with pytest.raises(RuntimeError, match=r"^1\.0$"):
            spend(ledger, "a")
    assert "unfinished" in repr(crowdveil.budget_show(ledger))
    with pytest.raises(BudgetError):
        spend(ledger, "b")
    spend(ledger, "a")
    assert [charge["finished"] for charge in crowdveil.budget_show(ledger).charges] == [True]


def test_traces_that_cannot_be_read_cost_nothing(ledger, tmp_path):
    crowdveil.budget_init(ledger, epsilon=1)
    (bad := tmp_path / "bad.csv").write_text("person,time,lat,lon\nann,06:17.5,45.01,5.01\n")
    for traces in (bad, tmp_path / "missing.csv"):
        for area in (DAILY, None):
            with pytest.raises(InputError):
                spend(ledger, "a", area=area, traces=traces)
    assert not crowdveil.budget_show(ledger).charges


@pytest.mark.parametrize("rows", ["", "ann,2024-05-13T10:00,10,10\n"])
def test_emptiness_is_never_refused(rows, ledger, tmp_path, caplog):
    crowdveil.budget_init(ledger, epsilon=1)
    (file := tmp_path / "traces.csv").write_text("person,time,lat,lon\n" + rows)
    assert spend(ledger, "a", traces=file).table["noisy"].to_numpy().any()
    assert "noise alone" in caplog.text


def test_least_leakage_is_charged_its_worst_case_and_other_mechanisms_are_refused(ledger):
    crowdveil.budget_init(ledger, epsilon=1000)
    traces = table(townsfolk(40, range(-120, 48)))
    options = {"mechanism": "pamdrm-agg", "prior": traces, "prior_is_public": True, "rmse": 1}
    made = spend(ledger, "a", None, town(), traces, **options)
    assert spend(ledger, "a", None, town(), "gone", **options).table == made.table
    assert crowdveil.budget_show(ledger).spent == made.manifest["privacy"]["rho_whole_period"]
    for change in ({"exact": True}, {"mechanism": "adversarial"}):
        with pytest.raises(InputError, match="cannot be charged"):
            spend(ledger, "b", None, town(), traces, **options | change)


def test_files_that_are_not_sound_ledgers_are_refused_and_left_alone(ledger, tmp_path):
    crowdveil.budget_init(ledger, epsilon=1)
    sound = ledger.read_bytes()
    with sqlite3.connect(other := tmp_path / "other.db") as database:
        database.execute("CREATE TABLE notes (text)")
    later = sound[:60] + (99).to_bytes(4) + sound[64:]  # SQLite's user_version
    for content in (b"person,time\n" * 99, other.read_bytes(), sound[:5000], later):
        ledger.write_bytes(content)
        with pytest.raises(InputError, match=r"not a crowdveil ledger|later crowdveil"):
            spend(ledger, "a")
        with pytest.raises(InputError, match="already exists"):
            crowdveil.budget_init(ledger, epsilon=5)
        assert ledger.read_bytes() == content
    with pytest.raises(InputError, match="no ledger at"):
        spend(tmp_path / "typo", "a")
    assert not (tmp_path / "typo").exists()
    with pytest.raises(InputError, match="goes with --ledger"):
        spend(None, "a")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_ledgers_of_every_format_version_still_serve(sample, ledger):
    """Never regenerate these files: they stand for what users have stored."""
    shutil.copy(sample, ledger)
    terms = {"unit": "person-day", "area": town(every="1d", tz="Europe/Paris")}
    stored = spend(ledger, "sample", traces="gone", **terms)
    expected = json.loads(sample.with_suffix(".json").read_bytes())
    assert stored.table["noisy"].to_pylist() == expected["noisy"]
    assert vars(crowdveil.budget_show(ledger)) == expected["balance"]
    with pytest.raises(BudgetError):
        spend(ledger, "another", **terms)
    later = town(every="1d", tz="Europe/Paris", start="2024-05-15", end="2024-05-16")
    assert spend(ledger, "a whole ε still fits", area=later, unit="person-day")
