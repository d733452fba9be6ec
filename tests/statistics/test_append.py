import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from builders import TOWN, fix, grids, rmse, table, town, town_options, town_zones, townsfolk
from crowdveil.leakage.mechanisms import continued
from crowdveil.mechanisms.continued_counts import ContinuedCounts
from replay import LeakError, check_without_page

import crowdveil
from crowdveil import BudgetError, InputError
from crowdveil.api import release_job, releasing
from crowdveil.model.measurement import Measurement

ROWS = townsfolk(120, range(24 * 8))
TRACES = table(ROWS)
SAMPLES = sorted((Path(__file__).parents[1] / "samples").iterdir())
SAMPLES = [sample for sample in SAMPLES if "adversarial" not in sample.name]  # It cannot grow.


def until(day):
    return {"end": f"2024-05-{day}"}


@pytest.fixture(scope="module")
def old():
    return crowdveil.release(TRACES, town(), epsilon=2, unit="person-day")


def test_days_are_added_and_published_rows_stay(run, tmp_path, seeded):
    pq.write_table(TRACES, traces := tmp_path / "traces.parquet")
    zones = town_zones(tmp_path / "zones.geojson", "abc")
    one, two, three = (tmp_path / name for name in "123")
    terms = ["--epsilon=1", "--unit=person-day", "--max-steps=99", "--tz=Asia/Kolkata"]
    assert run("release", traces, *town_options(grid=zones), *terms, "-o", one).status == 0
    before = {file: file.read_bytes() for file in one.iterdir()}
    assert run("release", traces, "--append", one, "--end=2024-05-16", "-o", two).status == 0
    # The first command again, with a later end.
    options = town_options(grid=zones, end="2024-05-20")
    assert run("release", traces, *options, *terms, "--append", two, "-o", three).status == 0
    assert {file: file.read_bytes() for file in one.iterdir()} == before
    for shorter, longer in ((one, two), (two, three)):
        assert (
            (longer / "counts.csv").read_bytes().startswith((shorter / "counts.csv").read_bytes())
        )
    made = crowdveil.open_release(three)
    week = crowdveil.plan(town(end="2024-05-20"), epsilon=1, unit="person-day", max_steps=24)
    privacy = made.manifest["privacy"]
    assert privacy["epsilon"] == 1
    assert privacy["epsilon_whole_period"] == pytest.approx(week.epsilon_whole_period)
    assert [part["steps"] for part in made.manifest["parts"]] == [48, 24, 96]
    total = made.total(times="2024-05-19")
    assert total.low < total.count < total.high
    assert "grew in 3 parts" in (three / "report.html").read_text(encoding="utf-8")


def test_the_earlier_days_sharpen_the_new_one(seeded):
    last_day, options = town(start="2024-05-20", **until(21)), {"epsilon": 1, "unit": "person-day"}
    truth = crowdveil.aggregate(TRACES, last_day).to_numpy()
    week = crowdveil.release(TRACES, town(**until(20)), **options)
    added = crowdveil.release(TRACES, last_day, append=week)
    alone = crowdveil.release(TRACES, last_day, **options)
    errors = [rmse(grids(each, "count")[0][-24:], truth) for each in (added, alone)]
    assert errors[0] < 0.8 * errors[1]
    assert added.manifest["caps"] == week.manifest["caps"]


@pytest.mark.parametrize("count", ["people", "events"])
@pytest.mark.parametrize(("first_end", "last_end"), [(15, 21), (19, 20)])
def test_each_part_makes_up_for_what_the_cap_dropped_from_it(first_end, last_end, count, seeded):
    options = {"epsilon": 300, "max_steps": 20, "count": count}
    first = crowdveil.release(TRACES, town(**until(first_end)), **options)
    made = crowdveil.release(TRACES, until(last_end), append=first)
    truth = crowdveil.aggregate(TRACES, town(**until(last_end)), count=count).to_numpy()
    new = slice(first.manifest["area"]["steps"], None)
    assert grids(made, "count")[0][new].sum() == pytest.approx(truth[new].sum(), rel=0.05)
    privacy, parts = made.manifest["privacy"], made.manifest["parts"]
    assert privacy["rho"] == pytest.approx(sum(part["privacy"]["rho"] for part in parts))
    assert privacy["epsilon"] == privacy["epsilon_whole_period"] > 300


@pytest.mark.parametrize(
    ("count", "unit", "delta", "end"),
    [
        ("people", "person", 0, 20),
        ("people", "person", 1e-6, 16),
        ("people", "person-day", 1e-6, 18),
        ("events", "person", 1e-6, 19),
    ],
)
def test_only_noise_separates_neighbours(count, unit, delta, end, seeded):
    others, options = ROWS[: len(ROWS) // 3], {"count": count, "unit": unit, "delta": delta}
    first = crowdveil.release(table(others), town(), epsilon=2, **options)
    own = [fix("a target", quarter / 4, 5) for quarter in range(4 * 24 * 8)]
    kept = [row for row in own if unit == "person-day" and row["time"].day != 15]
    if kept:
        check_without_page(own + others, kept + others, until(end), append=first)
    changes = check_without_page(
        own + others, others, until(end), append=first, whole_person=bool(kept)
    )
    # The accumulated figure hides a small error in the new part's, so that is checked by itself.
    part = crowdveil.release(table(others), until(end), append=first).manifest["parts"][-1]
    spent = sum((l2 / 2 if delta else l1) / m.noise.parameter for m, l1, l2 in changes)
    assert spent <= part["privacy"]["rho_whole_period" if delta else "epsilon_whole_period"]


def test_a_sensitivity_that_is_too_low_is_caught(old, monkeypatch):
    monkeypatch.setattr(ContinuedCounts, "_most", 2)
    own = [fix("a target", hour, 5) for hour in range(48, 72)]
    with pytest.raises(LeakError, match="beyond its sensitivity"):
        check_without_page(own + ROWS[:99], ROWS[:99], until(16), append=old)


def test_a_ledger_is_charged_for_the_new_days_alone(old, tmp_path, caplog):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=2, unit="person-day", tz="UTC")
    old.save(tmp_path / "old")
    made = crowdveil.release(table(ROWS[:5]), until(17), append=old, ledger=ledger)
    assert "noise alone" in caplog.text
    again = crowdveil.release("gone", until(17), append=tmp_path / "old", ledger=ledger)
    assert again.table == made.table
    (charge,) = crowdveil.budget_show(ledger).charges
    assert (charge["first_day"], charge["last_day"]) == ("2024-05-15", "2024-05-16")
    assert charge["amount"] == made.manifest["parts"][1]["privacy"]["rho"]
    with pytest.raises(BudgetError):
        crowdveil.release(TRACES, until(18), append=old, ledger=ledger)


@pytest.mark.parametrize(
    ("area", "options", "message"),
    [
        ({"end": None}, {}, "Missing --end"),
        ({"end": "2024-05-15"}, {}, "later --end"),
        ({"start": "2024-05-14"}, {}, "gap or an overlap"),
        ({"start": "2024-05-16"}, {}, "gap or an overlap"),
        ({"bbox": "5,45,5.04,45.02"}, {}, "not the cells"),
        ({"grid": "1km"}, {}, "not the cells"),
        ({"every": "2h"}, {}, "with --every 1h"),
        ({"tz": "Europe/Paris"}, {}, "with --tz UTC"),
        ({}, {"epsilon": 1}, "with --epsilon 2"),
        ({}, {"delta": 0}, "with --delta 1e-06"),
        ({}, {"unit": "person"}, "with --unit person-day"),
        ({}, {"count": "events"}, "with --count people"),
        ({}, {"max_steps": 1}, "with --max-steps"),
        ({}, {"rmse": 1}, "without --rmse"),
        ({}, {"mechanism": "pamdrm-agg"}, "with --mechanism dp"),
    ],
    ids=str,
)
def test_options_that_disagree_are_refused(area, options, message, old):
    with pytest.raises(InputError, match=message):
        crowdveil.release("not read", until(18) | area, append=old, **options)


def always_there(people, hours):
    return table(
        [fix(f"p{each}", hour + 0.5, each % 3) for each in range(people) for hour in hours]
    )


def test_a_slightly_longer_part_is_not_taken_for_the_same():
    first = crowdveil.release(TRACES, town(every="1d", **until(23)), epsilon=2, max_steps=10)
    with pytest.raises(InputError, match="Append at most"):
        crowdveil.release(TRACES, {"end": "2024-06-03"}, append=first)


def test_an_empty_first_part_is_no_guide(seeded):
    stranger, options = table([fix("a", 1, 0)]), {"epsilon": 2, "unit": "person-day"}
    first = crowdveil.release(stranger, town(**until(14)), max_steps=12, **options)
    made = crowdveil.release(always_there(1000, range(24, 48)), until(15), append=first)
    assert made.total(times="2024-05-14").count == pytest.approx(24_000, rel=0.1)
    assert not made.manifest["parts"][1]["has_habits"]


@pytest.mark.parametrize(("every", "steps"), [("3h", 9), ("24h", 2)])
def test_the_day_on_which_the_clocks_go_back_can_be_appended(every, steps, seeded):
    area = town(start="2024-10-25", end="2024-10-27", every=every, tz="Europe/Paris")
    traces = always_there(300, range(24 * 164, 24 * 169))
    first = crowdveil.release(traces, area, epsilon=50, unit="person-day", max_steps=8)
    made = crowdveil.release(traces, {"end": "2024-10-28"}, append=first)
    assert f"some appended days have {steps} steps" in " ".join(made.manifest["warnings"])
    assert not any("clocks" in note for note in first.manifest["warnings"])
    total = made.total(times="2024-10-27")
    assert total.low <= 300 * steps <= total.high


def test_another_sampler_gets_a_warning(old, caplog):
    crowdveil.release(TRACES, until(16), append=old, sampler="opendp")
    assert "earlier noise was drawn with --sampler builtin" in caplog.text


def test_another_cap_on_events_is_refused():
    options = {"count": "events", "epsilon": 2, "unit": "person-day", "max_steps": 1}
    first = crowdveil.release(TRACES, town(every="1d"), **options)
    with pytest.raises(InputError, match="with --max-steps 1"):
        crowdveil.release(TRACES, until(16), append=first, max_steps=50)


def test_a_day_is_never_split_and_a_cap_never_drops_steps_unseen():
    noon = town(end="2024-05-13T12:00")
    by_day = crowdveil.release(TRACES, noon, epsilon=1, unit="person-day")
    with pytest.raises(InputError, match="middle of a day"):
        crowdveil.release(TRACES, until(15), append=by_day)
    uncapped = crowdveil.release(TRACES, noon, epsilon=1, max_steps=12)
    with pytest.raises(InputError, match="Append at most"):
        crowdveil.release(TRACES, until(15), append=uncapped)
    with_habits = crowdveil.release(
        TRACES, {**TOWN, "end": "2024-05-13T12:00", "tz": "UTC"}, epsilon=1
    )
    assert crowdveil.release(TRACES, until(15), append=with_habits).total().count >= 0


@pytest.mark.parametrize("mechanism", ["pamdrm-agg", "pamdrm-user"])
def test_least_leakage_carries_on_as_if_it_had_never_stopped(mechanism, monkeypatch, caplog):
    class Silence:
        """Without noise, the two ways must agree to the last digit."""

        def measure(self, name, exact, sensitivity, noise):
            return Measurement(name, exact, noise, sensitivity)

    options = {"mechanism": mechanism, "prior": TRACES, "prior_is_public": True, "rmse": 1}
    options["unit"] = "person-day"
    with monkeypatch.context() as patch:
        patch.setattr(releasing, "noise_source", lambda _: Silence())
        first = crowdveil.release(TRACES, town(start="2024-05-18", **until(19)), **options)
        made = crowdveil.release(TRACES, until(21), append=first, **options)
        if mechanism == "pamdrm-user":  # Its sensor suits the period, so the first one is kept.
            unbroken = replace(
                continued(first._publication, made._publication.period), earlier=None
            )
            patch.setattr(release_job, "choose_mechanism", lambda *_: unbroken)
        whole = crowdveil.release(TRACES, town(start="2024-05-18", **until(21)), **options)
    assert "--prior was not read" in caplog.text
    assert made.table[: len(first.table)] == first.table
    assert made.table[len(first.table) :] == whole.table[len(first.table) :]
    assert made.manifest["privacy"] == whole.manifest["privacy"]
    bits = [each.manifest["leakage"]["aggregate_bits_per_step"] for each in (made, whole)]
    assert bits[0] == pytest.approx(bits[1])
    own = [fix("a target", 24 * 6 + hour, hour % 6) for hour in range(24)]
    assert check_without_page(own + ROWS[:999], ROWS[:999], until(21), append=first)[0][2] > 0


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_releases_of_every_format_version_can_be_appended_to(sample, tmp_path):
    before = crowdveil.open_release(shutil.copytree(sample, tmp_path / "old"))
    end = np.datetime64(before.manifest["area"]["end"][:10]) + 1
    traces = TRACES
    if before.manifest.get("exact"):  # Its group has a fixed head count.
        people = range(before.manifest["exact"]["people"])
        traces = table([fix(f"p{each}", hour, 1) for each in people for hour in range(24 * 8)])
    crowdveil.release(traces, {"end": str(end)}, append=tmp_path / "old", output=tmp_path / "new")
    after = crowdveil.open_release(tmp_path / "new")
    assert len(after.table) > len(before.table)
    assert after.table[: len(before.table)] == before.table
    earlier, later = (each.manifest["privacy"] for each in (before, after))
    assert (
        later is earlier is None or later["epsilon_whole_period"] > earlier["epsilon_whole_period"]
    )
