"""`flows`, as its users call it."""

import json
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from builders import journey, table, town, town_options

import crowdveil


def riders(people=60, days=2, seed=0):
    """Each makes one to six trips a day, most of them between a few pairs."""
    rng, rows = np.random.default_rng(seed), []
    for person in range(people):
        kind = rng.choice(["member", "guest", "staff"], p=[0.6, 0.3, 0.1])
        for hour in rng.uniform(0, 24 * days, rng.integers(1, 7) * days):
            ends = rng.choice(6, 2, p=[0.4, 0.3, 0.2, 0.1, 0, 0])
            rows.append(journey(f"r{person}", hour, ends[0], hour + 0.3, ends[1]) | {"kind": kind})
    return rows


def cell_of(row, end):
    return round((row[f"{end}_lat"] - 45.005) * 300 + (row[f"{end}_lon"] - 5.005) * 100)


def pairs_of(rows):
    return Counter((cell_of(row, "start"), cell_of(row, "end")) for row in rows)


def summed(rows, *keys):
    found = Counter()
    for row in rows.to_pylist():
        found[tuple(row[key] for key in keys)] += row["count"]
    return found


def test_exact_flows_are_one_step_and_open_again(tmp_path):
    rows = riders()
    made = crowdveil.flows(table(rows), town(), no_privacy=True, output=tmp_path / "out")
    stored = pq.read_table(tmp_path / "out" / "flows.parquet")
    assert stored.column_names == ["origin", "destination", "time", "count", "low", "high"]
    assert summed(stored, "origin", "destination") == pairs_of(rows)
    assert len(stored["time"].unique()) == 1
    assert json.loads((tmp_path / "out" / "manifest.json").read_text())["confidential"]
    again = crowdveil.open_release(tmp_path / "out")
    assert again.table == made.table == stored
    assert again.margins == made.margins
    assert "confidential" in repr(again)
    into_0 = sum(n for (_, to), n in pairs_of(rows).items() if to == 0)
    assert again.total(to=0) == crowdveil.Total(into_0, into_0, into_0)
    assert again.margins["incoming"][0].as_py() == into_0


def test_exact_flows_by_a_column_and_by_day(tmp_path):
    rows = riders()
    crowdveil.flows(
        table(rows),
        town(every="1d"),
        no_privacy=True,
        by="kind=guest,member",
        output=tmp_path / "a",
    )
    made = crowdveil.open_release(tmp_path / "a")
    kinds = Counter(row["kind"].replace("staff", "other") for row in rows)
    assert {kind: n for (kind,), n in summed(made.table, "by").items()} == kinds
    guests = sum(row["kind"] == "guest" and row["start_time"].day == 14 for row in rows)
    assert made.total(times="2024-05-14", by="guest").count == guests


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({}, "Missing --epsilon"),
        ({"no_privacy": True, "epsilon": 1}, "takes no --epsilon"),
        ({"no_privacy": True, "ledger": "a.ledger"}, "ledger"),
        ({"epsilon": 1, "commutes": True, "unit": "person-day"}, "need --unit person"),
        ({"epsilon": 1, "night": "20-6"}, "--night goes with"),
        ({"epsilon": 1, "commutes": True, "night": "late"}, "two local times"),
        ({"epsilon": 1, "commutes": True, "stay": "5m"}, "--stay goes with"),
        ({"epsilon": 1, "stay": "15"}, "a duration such as"),
        ({"epsilon": 1, "stay": "0", "stay_radius": "1km"}, "above 0"),
        ({"epsilon": 1, "stay": "5m", "columns": "trip=kind"}, "no ids"),
        ({"epsilon": 1, "by": "kind"}, "never taken from the data"),
        ({"epsilon": 1, "by": "kind=a,A"}, "different values"),
        ({"no_privacy": True, "by": "sort=a"}, "no column 'sort'"),
    ],
)
def test_what_makes_no_sense_is_refused(options, complaint):
    with pytest.raises(crowdveil.InputError, match=complaint):
        crowdveil.flows(table(riders(3)), town(), **options)


def test_flows_and_counts_are_not_taken_for_each_other():
    rows = table(riders(3))
    with pytest.raises(crowdveil.InputError, match="use crowdveil flows"):
        crowdveil.release(rows, town(), count="flows", epsilon=1)
    with pytest.raises(crowdveil.InputError, match="holds flows"):
        crowdveil.hotspots(crowdveil.flows(rows, town(), no_privacy=True))


@pytest.mark.slow
@pytest.mark.usefixtures("seeded")
def test_private_flows_with_a_ledger_a_breakdown_and_more_days(run, tmp_path):
    rows, ledger, first = riders(900, days=3), tmp_path / "city.ledger", tmp_path / "first"
    pq.write_table(table(rows), traces := tmp_path / "trips.parquet")
    (config := tmp_path / "city.toml").write_text(
        'unit = "person-day"\nledger = "city.ledger"\n[flows]\nepsilon = 3\nby = "kind=guest"\n'
    )
    crowdveil.budget_init(ledger, epsilon=3, unit="person-day", tz="UTC")
    asked = "flows", traces, "--config", config
    assert run(*asked, *town_options(), "-o", first).status == 0
    assert run(*asked, *town_options(), "-o", tmp_path / "again").status == 3
    assert run(*asked, "--append", first, "--end=2024-05-16", "-o", tmp_path / "more").status == 0

    old, made = (crowdveil.open_release(tmp_path / name) for name in ("first", "more"))
    assert made.table.slice(0, len(old.table)) == old.table
    assert made.margins.slice(0, 6) == old.margins
    assert (made.manifest["area"]["steps"], made.manifest["privacy"]["epsilon"]) == (2, 3)
    found, truth = summed(made.table, "origin", "destination"), pairs_of(rows)
    assert sum(abs(found[pair] - truth[pair]) for pair in found | truth) < 0.12 * len(rows)
    by_origin = summed(made.table, "origin")
    outgoing = made.margins["outgoing"].to_numpy().reshape(2, 6).sum(axis=0)
    assert outgoing == pytest.approx([by_origin[cell,] for cell in range(6)], abs=0.05)
    guests, total = sum(row["kind"] == "guest" for row in rows), made.total(by="guest")
    assert total.low < total.count < total.high
    assert abs(total.count - guests) < 2 * (total.high - total.low) < guests
    with pytest.raises(crowdveil.InputError, match="made by crowdveil flows"):
        crowdveil.release(traces, {"end": "2024-05-17"}, append=made)


def test_too_many_pairs_are_refused_before_the_traces_are_read():
    with pytest.raises(crowdveil.InputError, match=r"between [\d,]+ cells at most"):
        crowdveil.flows("absent.csv", town(grid="20m"), epsilon=1)


def test_a_plan_for_flows():
    made = crowdveil.plan(town(), count="flows", epsilon=1, unit="trip")
    assert made.area.steps == 1
    assert 2**0.5 < made.noise_sd < 3
    assert "each pair" in repr(made)
