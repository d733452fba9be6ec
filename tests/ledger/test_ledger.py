import json
import shutil
import sqlite3
from datetime import date, timedelta
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from builders import TOWN, table, town, town_options, town_zones, townsfolk

import crowdveil
from crowdveil import BudgetError, InputError
from crowdveil.kernel import Budget, Price, Rule, Run, Source, epsilon_of_rho, rehearsal
from crowdveil.ledger import book as ledgers
from crowdveil.ledger.account import Account, Request
from crowdveil.ledger.allowance import Cost, spent_by_day
from crowdveil.ledger.drawn import Drawn
from crowdveil.model.area import unpack
from crowdveil.model.unit import Unit
from crowdveil.read.options import ReadOptions

TRACES = table(townsfolk(40))
SAMPLES = sorted((Path(__file__).parents[1] / "ledgers").glob("?.ledger"))
ANYWAY = {"allow_empty": True}
DAILY = town(every="1d")


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "budget.ledger"


def spend(ledger, name, epsilon=1, area=DAILY, traces=TRACES, **options):
    return crowdveil.release(
        traces, area, epsilon=epsilon, ledger=ledger, name=name, **options | ANYWAY
    )


def test_one_release_fits_exactly_and_its_repeat_is_free(run, ledger, tmp_path):
    table(townsfolk(40)).to_pandas().to_csv(traces := tmp_path / "traces.csv", index=False)
    out = tmp_path / "out"
    command = ["release", traces, *town_options(), "--epsilon=1", f"--ledger={ledger}"]
    command.append("--allow-empty")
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
    assert spend(ledger, "May", 1.0, traces=TRACES[:1], output=tmp_path / "b").table == first.table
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
        costs.append(Cost(Fraction(amount, 7), first_day=day, last_day=day + timedelta(length)))
        for each in range(start, start + length + 1):
            plain[each] += Fraction(amount, 7)
    runs = spent_by_day(costs)
    for ahead, spent in enumerate(plain):
        day = first + timedelta(ahead)
        assert sum(run.amount for run in runs if run.first_day <= day <= run.last_day) == spent


def test_the_charge_is_committed_before_any_noise_and_taken_up_after_a_failure(ledger):
    class Failing:
        key = int

        def measure(self, *_):
            raise RuntimeError(crowdveil.budget_show(ledger).epsilon_spent)

    crowdveil.budget_init(ledger, epsilon=1)
    with rehearsal(Failing()), pytest.raises(RuntimeError, match=r"^1\.0$"):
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


def test_the_paths_of_the_traces_are_part_of_a_request_and_their_content_is_not(ledger, tmp_path):
    def ask(file, people, **options):
        table(townsfolk(people, [1] * 30)).to_pandas().to_csv(tmp_path / file, index=False)
        terms = {"epsilon": 100, "relative_error": 0.1, "ledger": ledger}
        return crowdveil.query(tmp_path / file, DAILY, **terms, **options).answer

    crowdveil.budget_init(ledger, epsilon=1000, delta=0)
    assert [ask("a.csv", 10, name="May"), ask("b.csv", 20, name="May")] == [10, 20]
    assert ask("a.csv", 30, name="May") == 10
    assert [ask("a.csv", 30), ask("a.csv", 40)] == [30, 40]
    assert crowdveil.budget_show(ledger).spent == 400


def test_tables_in_memory_are_known_only_by_a_name_or_an_output(ledger):
    crowdveil.budget_init(ledger, epsilon=1e6, delta=0)
    totals = [
        spend(ledger, None, 1e4, traces=table(townsfolk(people, [1] * 30)), delta=0).total().count
        for people in (10, 20)
    ]
    assert totals == pytest.approx([10, 20], abs=0.5)


def test_an_unnamed_query_that_died_is_taken_up_for_free(ledger, monkeypatch):
    crowdveil.budget_init(ledger, epsilon=1, delta=0)
    terms = {"epsilon": 1, "relative_error": 0.1, "ledger": ledger}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(ledgers.Ledger, "finish", lambda *_: 1 / 0)
        crowdveil.query(TRACES, DAILY, **terms)
    assert crowdveil.query(TRACES, DAILY, **terms).feasible
    with pytest.raises(BudgetError):
        crowdveil.query(TRACES, DAILY, **terms)


def test_what_a_person_gives_away_over_all_days_is_shown_and_can_be_limited(run, ledger):
    terms = ["--epsilon=1", "--unit=person-day", "--tz=UTC"]
    assert run("budget", "init", ledger, *terms, "--person-epsilon=7").status == 0
    weeks = [town(start=f"2024-05-{day:02}", end=f"2024-05-{day + 7}") for day in (6, 13, 20)]
    made = [spend(ledger, "a", area=week, unit="person-day") for week in weeks[:2]]
    shown = json.loads(run("budget", "show", ledger, "--json").out)
    rho = sum(each.manifest["privacy"]["rho_whole_period"] for each in made)
    assert shown["epsilon_whole_period"] == pytest.approx(epsilon_of_rho(rho, 1e-6))
    assert "out of 7" in run("budget", "show", ledger).out
    with pytest.raises(BudgetError, match="for a whole person"):
        spend(ledger, "a", area=weeks[2], unit="person-day")
    with pytest.raises(InputError, match="goes with --unit person-day"):
        crowdveil.budget_init(ledger.with_name("other"), epsilon=1, person_epsilon=3)


def test_commits_reach_the_drive_and_network_shares_are_refused(ledger, monkeypatch):
    connect, settings = sqlite3.connect, []

    class Watched(sqlite3.Connection):
        def close(self):
            settings.extend(self.execute("PRAGMA fullfsync").fetchone())
            super().close()

    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))
    crowdveil.budget_init(ledger, epsilon=1)
    assert set(settings) == {1}
    for use in (crowdveil.budget_show, lambda path: crowdveil.budget_init(path, epsilon=1)):
        with pytest.raises(InputError, match="network share"):
            use(r"\\server\share\budget.ledger")


def test_least_leakage_is_charged_its_worst_case_and_other_mechanisms_are_refused(ledger):
    crowdveil.budget_init(ledger, epsilon=1000)
    traces = table(townsfolk(40, range(-120, 48)))
    options = {"mechanism": "pamdrm-agg", "prior": traces, "prior_is_public": True, "rmse": 1}
    made = spend(ledger, "a", None, town(), traces, **options)
    assert spend(ledger, "a", None, town(), traces[:1], **options).table == made.table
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
    stored = spend(ledger, "sample", traces=TRACES[:0], **terms)
    expected = json.loads(sample.with_suffix(".json").read_bytes())
    assert stored.table["noisy"].to_pylist() == expected["noisy"]
    assert vars(crowdveil.budget_show(ledger)).items() >= expected["balance"].items()
    with pytest.raises(BudgetError):
        spend(ledger, "another", **terms)
    later = town(every="1d", tz="Europe/Paris", start="2024-05-15", end="2024-05-16")
    assert spend(ledger, "a whole ε still fits", area=later, unit="person-day")


def test_a_ledger_of_format_1_knows_every_kind_of_request_again(ledger, tmp_path):
    """It and the two folders beside it were written by the release that made format 1."""
    shutil.copy((stored := SAMPLES[0].parent) / "1-requests.ledger", ledger)
    rows, area = table(townsfolk(150, range(-120, 96))), {**TOWN, "every": "12h"}
    terms = {"ledger": ledger, "unit": "person-day"}
    before = crowdveil.budget_show(ledger)
    made = crowdveil.release("gone", area, epsilon=1, name="plain", **terms)
    assert made.table["noisy"] == crowdveil.open_release(stored / "1-plain").table["noisy"]
    for old, end, name in (("1-plain", 16, "appended"), ("1-appended", 17, "appended again")):
        later = {"end": f"2024-05-{end}"}
        made = crowdveil.release("gone", later, append=stored / old, ledger=ledger, name=name)
    events = {"count": "events", "delta": 0, "max_steps": 1, "columns": "person=person"}
    crowdveil.release("gone", area, epsilon=2, name="events", **events, **terms)
    days = {"start": TOWN["start"], "end": TOWN["end"]}
    crowdveil.release("gone", days | {"every": "1d"}, epsilon=30, name="chosen", **terms)
    prior = {"prior": rows, "prior_is_public": True, "prior_start": "2024-05-08", "rmse": 3}
    crowdveil.release("gone", area, mechanism="pamdrm-agg", name="sensor", **prior, **terms)
    box = days | {"bbox": TOWN["bbox"]}
    crowdveil.query("gone", box, epsilon=1, relative_error=0.1, name="query", **terms)
    whole = crowdveil.Area(**area)
    crowdveil.entropy("gone", whole, epsilon=1, name="entropy", **terms)
    crowdveil.correlate("a", "b", whole, epsilon=1, form="visits", name="correlate", **terms)
    assert vars(crowdveil.budget_show(ledger)) == vars(before)
    assert before.epsilon_whole_period > 1.5 * before.epsilon_spent
    assert before.charges[-1]["withheld"]
    assert crowdveil.release(rows, {"end": "2024-05-18"}, append=made, ledger=ledger, **ANYWAY)


def test_what_is_said_to_be_left_heeds_the_limit_for_a_whole_person(ledger):
    terms = {"unit": "person-day", "delta": 0}
    crowdveil.budget_init(ledger, epsilon=4, person_epsilon=5, tz="UTC", **terms)
    spend(ledger, "two days", epsilon=2, **terms)
    shown = crowdveil.budget_show(ledger)
    assert shown.epsilon_left == shown.days[0]["epsilon_left"] == 1


def test_a_refusal_is_charged_what_it_cost_the_ledgers_own_unit(ledger):
    crowdveil.budget_init(ledger, epsilon=100)
    grid, period = unpack(DAILY)
    price = Price.of(Budget(1, 1e-6), Unit.PERSON_DAY, [2], Fraction(1, 10))

    def refuse_after_a_sum_over_both_days(session):
        (rows,) = session.contributions(grid, period, Rule.LAST)
        session.measure("pooled", rows.capped(1).sum(rows.axes[1]), Fraction(1, 10))
        raise InputError("No.")

    request, source = Request(command="test", ledger=ledger), Source(TRACES, ReadOptions({}))
    with Run(request, price, period, [source]) as run, pytest.raises(InputError):
        run.draw(refuse_after_a_sum_over_both_days)
    assert crowdveil.budget_show(ledger).spent == pytest.approx(2**2 * price.of_unit / 10, 1e-5)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("abfss://taxis@city.example/day", "abfss://buses@city.example/day", False),
        ("s3a://taxis/run@1/day", "s3a://buses/run@1/day", False),
        ("s3a://taxis/day", "gs://taxis/day", False),
        ("s3a://key:old@taxis/day", "s3a://key:new@taxis/day", True),
    ],
)
def test_a_url_is_known_by_all_but_its_password(one, other, same, ledger):
    crowdveil.budget_init(ledger, epsilon=5, delta=0)
    request = Request(command="test", ledger=ledger, name="today")
    stated = Price.of(Budget(1, 0), Unit.PERSON).guarantee
    first = Account(request, stated, None, [one], epsilon_of_rho)
    first.charge()
    first.finish(Drawn({}))
    assert (Account(request, stated, None, [other], epsilon_of_rho).stored is not None) == same
