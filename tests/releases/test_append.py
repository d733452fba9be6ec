import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from builders import TOWN, fix, grids, rmse, table, town, town_options, town_zones, townsfolk
from replay import check_without_page

import crowdveil
from crowdveil import BudgetError, InputError
from crowdveil.kernel import rehearsal
from crowdveil.model.measurement import Measurement

ROWS = townsfolk(120, range(24 * 8))
TRACES = table(ROWS)
SAMPLES = sorted((Path(__file__).parents[1] / "samples").iterdir())
SAMPLES = [sample for sample in SAMPLES if "adversarial" not in sample.name]  # It cannot grow.


def until(day):
    return {"end": f"2024-05-{day}"}


pytestmark = pytest.mark.usefixtures("seeded")


@pytest.fixture(scope="module")
def old():
    return crowdveil.release(TRACES, town(), epsilon=2, unit="person-day", allow_empty=True)


def test_days_are_added_and_published_rows_stay(run, tmp_path, seeded):
    pq.write_table(TRACES, traces := tmp_path / "traces.parquet")
    zones = town_zones(tmp_path / "zones.geojson", "abc")
    one, two, three = (tmp_path / name for name in "123")
    terms = ["--epsilon=3", "--unit=person-day", "--max-steps=99", "--tz=Asia/Kolkata"]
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
    week = crowdveil.plan(town(end="2024-05-20"), epsilon=3, unit="person-day", max_steps=24)
    privacy = made.manifest["privacy"]
    assert privacy["epsilon"] == 3
    assert privacy["epsilon_whole_period"] == pytest.approx(week.epsilon_whole_period)
    assert [part["steps"] for part in made.manifest["parts"]] == [48, 24, 96]
    total = made.total(times="2024-05-19")
    assert total.low < total.count < total.high
    assert "grew in 3 parts" in (three / "report.html").read_text(encoding="utf-8")


def test_the_earlier_days_sharpen_the_new_one(seeded):
    last_day, options = (
        town(start="2024-05-20", **until(21)),
        {"epsilon": 0.6, "unit": "person-day"},
    )
    options["allow_empty"] = True
    truth = crowdveil.aggregate(TRACES, last_day).to_numpy()
    week, errors = crowdveil.release(TRACES, town(**until(20)), **options), []
    for _ in range(3):
        added = crowdveil.release(TRACES, last_day, append=week, allow_empty=True)
        alone = crowdveil.release(TRACES, last_day, **options)
        errors.append([rmse(grids(each, "count")[0][-24:], truth) for each in (added, alone)])
    assert sum(added for added, _ in errors) < 0.8 * sum(alone for _, alone in errors)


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
    rhos = [part["privacy"]["rho"] for part in parts]  # The first may have taken the pure branch.
    assert privacy["rho"] == (rhos[0] and pytest.approx(sum(rhos)))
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
    first = crowdveil.release(table(others), town(), epsilon=9, **options)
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


def test_a_ledger_is_charged_for_the_new_days_alone(old, tmp_path):
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=2, unit="person-day", tz="UTC")
    old.save(tmp_path / "old")
    made = crowdveil.release(TRACES, until(17), append=old, ledger=ledger, name="a")
    again = crowdveil.release(TRACES, until(17), append=tmp_path / "old", ledger=ledger, name="a")
    assert again.table == made.table
    (charge,) = crowdveil.budget_show(ledger).charges
    assert (charge["first_day"], charge["last_day"]) == ("2024-05-15", "2024-05-16")
    assert charge["amount"] == made.manifest["parts"][1]["privacy"]["rho"]
    with pytest.raises(BudgetError):
        crowdveil.release(TRACES, until(18), append=old, ledger=ledger)


def test_what_a_ledger_was_charged_for_grows_only_on_that_ledger(tmp_path):
    terms = {"epsilon": 2, "unit": "person-day"}
    for name in ("own", "other"):
        crowdveil.budget_init(tmp_path / name, **terms, tz="UTC")
    before = shutil.copy(tmp_path / "own", tmp_path / "old copy")
    crowdveil.release(TRACES, town(), **terms, ledger=tmp_path / "own", output=tmp_path / "first")
    for ledger in (None, tmp_path / "other", before):
        with pytest.raises(InputError, match="charged to the same one"):
            crowdveil.release("not read", until(16), append=tmp_path / "first", ledger=ledger)
    moved = (tmp_path / "own").rename(tmp_path / "moved")
    second = crowdveil.release(TRACES, until(16), append=tmp_path / "first", ledger=moved)
    with pytest.raises(InputError, match="charged to the same one"):
        crowdveil.release("not read", until(17), append=second)


def with_cards(tmp_path):
    """Each card has a new `user_id` in every row, and times are written the French way."""
    lines = (
        f"é{number},{row['person']},{row['time']:%d/%m/%Y %H:%M},{row['lat']},{row['lon']}\n"
        for number, row in enumerate(ROWS[: len(ROWS) // 2])
    )
    file = tmp_path / "cards.csv"
    file.write_text("user_id,card,time,lat,lon\n" + "".join(lines), encoding="cp1252")
    return file


READING = {
    "columns": "person=card",
    "time_format": "%d/%m/%Y %H:%M",
    "encoding": "cp1252",
    "times_in": "Etc/GMT-5",
}


def test_every_option_for_reading_carries_over(tmp_path):
    file, options = with_cards(tmp_path), {"epsilon": 1e6, "unit": "person-day", "max_steps": 24}
    crowdveil.release(file, town(), **options, **READING, output=tmp_path / "first")
    made = crowdveil.release(file, until(16), append=tmp_path / "first")
    truth = crowdveil.aggregate(file, town(**until(16)), **READING).to_numpy()
    assert grids(made, "noisy")[0].tolist() == truth.tolist()
    assert made.manifest["privacy"]["protects"] == "card"
    assert crowdveil.release(file, until(17), append=made, **READING).manifest["noun"] == "card"
    others = {"columns": "person=user_id", "encoding": "utf-8", "times_in": "UTC", "crs": 32631}
    for name, value in others.items():
        with pytest.raises(InputError, match=f"Leave out --{name.replace('_', '-')}"):
            crowdveil.release(file, until(17), append=made, **{name: value})


def test_new_days_are_never_protected_by_another_column(old, tmp_path):
    with pytest.raises(InputError, match="protects each 'person'"):
        crowdveil.release(TRACES.rename_columns({"person": "device"}), until(16), append=old)
    sample = next(sample for sample in SAMPLES if sample.name == "1-dp-zones")
    reading = {name: value for name, value in READING.items() if name != "columns"}
    with pytest.raises(InputError, match="--columns person="):  # Its own was not recorded.
        crowdveil.release(with_cards(tmp_path), until(20), append=sample, **reading)


@pytest.mark.parametrize("file", ["counts.parquet", "measurements.parquet"])
def test_a_table_that_was_sorted_anew_is_read_by_its_keys(file, old, tmp_path):
    old.save(tmp_path)
    rows = pq.read_table(tmp_path / file)
    pq.write_table(rows.take(np.random.default_rng(0).permutation(len(rows))), tmp_path / file)
    assert crowdveil.open_release(tmp_path).table == old.table
    assert (
        crowdveil.release(TRACES, until(16), append=tmp_path).table[: len(old.table)] == old.table
    )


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


@pytest.mark.parametrize("max_steps", [None, 4, 24])
def test_a_part_whose_people_are_seen_more_often_is_right_on_its_own_terms(max_steps):
    options = {"epsilon": 1, "unit": "person-day", "max_steps": max_steps}
    seldom = always_there(1000, [day * 24 + hour for day in (0, 1) for hour in range(8, 12)])
    first = crowdveil.release(seldom, town(), **options)
    total = crowdveil.release(always_there(1000, range(48, 72)), until(16), append=first).total(
        times="2024-05-15"
    )
    assert total.count == pytest.approx(24_000, rel=0.15)
    assert total.low <= 24_000 <= total.high


def test_a_longer_part_makes_up_for_a_cap_that_covered_the_first():
    first = crowdveil.release(
        always_there(300, range(24)), town(**until(14)), epsilon=9, max_steps=24
    )
    made = crowdveil.release(always_there(300, range(24, 96)), until(17), append=first)
    assert made.total().count == pytest.approx(300 * 96, rel=0.05)


@pytest.mark.parametrize("max_steps", [None, 8])
@pytest.mark.parametrize(("every", "steps"), [("3h", 9), ("24h", 2)])
def test_the_day_on_which_the_clocks_go_back_is_counted_in_full(every, steps, max_steps):
    area = town(start="2024-10-25", end="2024-10-27", every=every, tz="Europe/Paris")
    traces = always_there(300, range(24 * 164, 24 * 169))
    first = crowdveil.release(traces, area, epsilon=9, unit="person-day", max_steps=max_steps)
    total = crowdveil.release(traces, {"end": "2024-10-28"}, append=first).total(times="2024-10-27")
    assert total.count == pytest.approx(300 * steps, rel=0.05)


def test_another_sampler_gets_a_warning(old, caplog):
    crowdveil.release(TRACES, until(16), append=old, sampler="opendp")
    assert "earlier noise was drawn with --sampler builtin" in caplog.text


def test_another_cap_on_events_is_refused():
    options = {"count": "events", "epsilon": 2, "unit": "person-day", "max_steps": 1}
    first = crowdveil.release(TRACES, town(every="1d"), **options)
    with pytest.raises(InputError, match="with --max-steps 1"):
        crowdveil.release(TRACES, until(16), append=first, max_steps=50)


def test_a_day_is_never_split():
    by_day = crowdveil.release(TRACES, town(end="2024-05-13T12:00"), epsilon=3, unit="person-day")
    with pytest.raises(InputError, match="middle of a day"):
        crowdveil.release(TRACES, until(15), append=by_day)


@pytest.mark.parametrize("mechanism", ["pamdrm-agg", "pamdrm-user"])
def test_least_leakage_carries_on_as_if_it_had_never_stopped(mechanism, caplog):
    class Silence:
        """Without noise, the two ways must agree to the last digit."""

        key = None

        def measure(self, name, exact, sensitivity, noise):
            return Measurement(name, exact, noise, sensitivity)

    options = {"mechanism": mechanism, "prior": TRACES, "prior_is_public": True, "rmse": 1}
    options["unit"] = "person-day"
    with rehearsal(Silence()):
        first = crowdveil.release(TRACES, town(start="2024-05-18", **until(19)), **options)
        made = crowdveil.release(TRACES, until(21), append=first, **options)
        if mechanism == "pamdrm-user":  # Its sensor suits the period, so the first one is kept.
            halfway = crowdveil.release(TRACES, until(20), append=first)
            whole = crowdveil.release(TRACES, until(21), append=halfway)
        else:
            whole = crowdveil.release(TRACES, town(start="2024-05-18", **until(21)), **options)
    assert "--prior was not read" in caplog.text
    assert made.table[: len(first.table)] == first.table
    assert made.table[-len(first.table) :] == whole.table[-len(first.table) :]
    for figure in ("epsilon", "epsilon_whole_period"):
        stated = [each.manifest["privacy"][figure] for each in (made, whole)]
        assert stated[0] == pytest.approx(stated[1], rel=0.02)
    bits = [each.manifest["leakage"]["aggregate_bits_per_step"] for each in (made, whole)]
    assert bits[0] == pytest.approx(bits[1])
    own = [fix("a target", 24 * 6 + hour, hour % 6) for hour in range(24)]
    assert check_without_page(own + ROWS, ROWS, until(21), append=first)[-1][2] > 0


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_releases_of_every_format_version_can_be_appended_to(sample, tmp_path):
    before = crowdveil.open_release(shutil.copytree(sample, tmp_path / "old"))
    end = np.datetime64(before.manifest["area"]["end"][:10]) + 1
    traces = TRACES
    if before.manifest.get("exact"):  # Its group has a fixed head count.
        people = range(before.manifest["exact"]["people"])
        traces = table([fix(f"p{each}", hour, 1) for each in people for hour in range(24 * 8)])
    crowdveil.release(
        traces,
        {"end": str(end)},
        append=tmp_path / "old",
        output=tmp_path / "new",
        allow_empty=True,
    )
    after = crowdveil.open_release(tmp_path / "new")
    assert len(after.table) > len(before.table)
    assert after.table[: len(before.table)] == before.table
    earlier, later = (each.manifest["privacy"] for each in (before, after))
    assert (
        later is earlier is None or later["epsilon_whole_period"] > earlier["epsilon_whole_period"]
    )


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_days_that_voted_on_the_end_are_appended_with_what_that_left(delta):
    traces = table([fix(f"p{n}", 12, n % 5) for n in range(400)] + [fix("late", 24 * 5, 0)])
    area = {**TOWN, "tz": "UTC", "every": "1d", "end": None}
    first = crowdveil.release(traces, area, epsilon=5, delta=delta, unit="person-day")
    longer = crowdveil.release(traces, until(30), append=first, allow_empty=True).manifest
    split = first.manifest["budget_split"]
    voted = sum(share for name, share in split.items() if name.startswith(("units", "area/")))
    chosen, added = (part["privacy"]["rho" if delta else "epsilon"] for part in longer["parts"])
    assert 0.8 * chosen < added <= (1 - voted) * chosen
    assert longer["privacy"]["epsilon"] == 5
