"""Large traces are split before they are grouped. Tiny shards send small ones the same way."""

from collections import Counter

import duckdb
import numpy as np
import pytest
from builders import START, fix, table, town, townsfolk
from exact_sums import exact_sums

import crowdveil
from crowdveil.engine import local_store
from crowdveil.kernel import Source
from crowdveil.model.area import unpack
from crowdveil.read.options import ReadOptions

GRID, PERIOD = unpack(town())
# Two fixes in some steps, far apart in the table, and rows that cannot be counted.
INSIDE = townsfolk(12) + townsfolk(12, seed=1)
ROWS = [*INSIDE, INSIDE[0], fix(None, 1, 1), fix("late", 99, 1), fix("far", 1, 60)]


@pytest.fixture
def both_ways(monkeypatch):
    def run(work, rows=ROWS, table=table):
        splits, split = [], local_store.LocalStore.group_in_shards
        monkeypatch.setattr(
            local_store.LocalStore, "group_in_shards", lambda *given: splits.append(split(*given))
        )
        found = []
        for most in (10**6, len(rows) // 11):
            assert not splits
            monkeypatch.setattr(local_store, "SHARD_ROWS", most)
            found.append(work(table(rows)))
        assert splits
        np.testing.assert_equal(*found)
        return found[1]

    return run


def located(traces):
    with Source(traces, ReadOptions({})) as source:
        found = source.locate(GRID, PERIOD)
        rows = found.database.sql(f"{found.rows} ORDER BY ALL").fetchall()
        return found.counts(), found.people(), rows


def test_each_persons_last_cell(both_ways, caplog):
    last = {}
    for row in sorted(INSIDE, key=lambda row: row["time"]):
        step = int((row["time"] - START).total_seconds() // 3600)
        last[row["person"], step] = step, 3 * (row["lat"] > 45.01) + int(100 * (row["lon"] - 5))
    with caplog.at_level("INFO", "crowdveil"):
        counts, *_ = both_ways(located)
    assert {at: n for at, n in np.ndenumerate(counts) if n} == Counter(last.values())
    assert caplog.text.count(f"inside: {len(INSIDE) + 1};") == 2
    assert caplog.text.count("no person id: 1") == 2


def sums_of(command, area, **options):
    return lambda traces: exact_sums(command, traces, area, **options)[1]


@pytest.mark.slow
def test_people_and_their_caps(both_ways):
    terms = {"epsilon": 2, "unit": "person-day", "max_steps": 9, "allow_empty": True}
    assert both_ways(sums_of(crowdveil.release, town(), **terms)).keys() >= {"habits", "counts"}


@pytest.mark.slow
def test_events_and_their_copies(both_ways, caplog):
    assert "piles" in both_ways(sums_of(crowdveil.release, town(), epsilon=100, count="events"))
    assert caplog.text.count("person, time and place: 1.") == 2


def test_every_event_is_counted(both_ways):
    counts = both_ways(lambda rows: crowdveil.aggregate(rows, town(), count="events").to_numpy())
    assert counts.sum() == len(INSIDE) + 1


@pytest.mark.slow
@pytest.mark.parametrize("form", ["distinct", "visits"])
def test_a_fleets_entropy(both_ways, form):
    assert both_ways(sums_of(crowdveil.entropy, town(), epsilon=100, form=form, max_steps=9))


@pytest.mark.slow
def test_the_votes_for_an_area(both_ways):
    area = {"every": "1d", "tz": "UTC"}
    assert len(both_ways(sums_of(crowdveil.release, area, epsilon=1e4, max_steps=9))) > 5


def test_a_late_date_whose_order_must_be_settled(both_ways):
    rows = [row | {"time": row["time"].isoformat()} for row in 5 * ROWS]
    rows.append(fix("last", 0, 5) | {"time": "13/05/2024 00:30"})
    assert both_ways(located, rows)[0][0, 5] == 1


def test_ids_of_128_bits_stay_apart(both_ways):
    def with_huge_ids(rows):
        database = duckdb.connect(config={"arrow_lossless_conversion": True})
        huge = f"{10**30} + dense_rank() OVER (ORDER BY person) AS person"
        return database.from_arrow(table(rows)).select(f"* REPLACE ({huge})").to_arrow_table()

    assert both_ways(located, INSIDE, with_huge_ids)[1] == 12


def test_each_scan_stands_apart_from_the_last_however_that_was_made(both_ways):
    def work(traces):
        periods = PERIOD, unpack(town(start="2023-01-01", end="2023-01-02"))[1], PERIOD, PERIOD
        with Source(traces, ReadOptions({})) as source:
            return [source.locate(GRID, period).people() for period in periods]

    assert both_ways(work) == [12, 0, 12, 12]


@pytest.mark.parametrize("options", [{}, {"commutes": True}], ids=["stays", "homes"])
def test_what_is_derived_from_several_fixes(both_ways, options):
    def pairs(traces):
        return crowdveil.flows(traces, town(), no_privacy=True, **options).table.to_pylist()

    assert len(both_ways(pairs)) > 3
