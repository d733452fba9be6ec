"""Large traces are split before they are grouped. Tiny shards send small ones the same way."""

from collections import Counter

import duckdb
import numpy as np
import pytest
from builders import START, fix, table, town, townsfolk
from crowdveil.model.counted import Counted
from crowdveil.traces.presence import find_presence

from crowdveil.engine import local_store
from crowdveil.kernel.bounds import Units
from crowdveil.kernel.outline import Outline
from crowdveil.model.area import unpack
from crowdveil.model.pooling import Pooling
from crowdveil.model.unit import Unit
from crowdveil.read.fixes import open_fixes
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
            with open_fixes(table(rows), ReadOptions({}), PERIOD.zone) as fixes:
                found.append(work(fixes))
        assert splits
        np.testing.assert_equal(*found)
        return found[1]

    return run


def test_people_and_their_caps(both_ways):
    def work(fixes):
        presence, rows = find_presence(fixes, GRID, PERIOD)
        units = Units(presence, Pooling.of(PERIOD, Unit.PERSON_DAY))
        kept = units.capped(5, key=9)
        whole = presence.database.sql(f"{presence.rows} ORDER BY ALL").fetchall()
        return presence.counts(), rows, whole, units.sizes(24), kept.counts(), kept.habits(4, 8)

    last = {}
    for row in sorted(INSIDE, key=lambda row: row["time"]):
        step = int((row["time"] - START).total_seconds() // 3600)
        last[row["person"], step] = step, 3 * (row["lat"] > 45.01) + int(100 * (row["lon"] - 5))
    counts, rows, *_ = both_ways(work)
    assert {at: n for at, n in np.ndenumerate(counts) if n} == Counter(last.values())
    assert (rows.used, rows.unusable) == (len(INSIDE) + 1, {"no person id": 1})


def test_events_and_their_copies(both_ways):
    def work(fixes):
        presence, _ = find_presence(fixes, GRID, PERIOD, Counted.EVENTS)
        return presence.counts(), presence.table(
            "SELECT 0, sum(repeats)::INT FROM last_fixes", (1,)
        )

    counts, repeats = both_ways(work)
    assert (counts.sum(), repeats) == (len(INSIDE) + 1, 1)


def test_the_votes_for_an_area(both_ways):
    edges = int(START.timestamp()) + 3600 * np.arange(101)
    assert both_ways(lambda fixes: Outline(fixes, *[None] * 3).times("middle", edges)).sum() == 14


def test_a_late_date_whose_order_must_be_settled(both_ways):
    rows = [row | {"time": row["time"].isoformat()} for row in 5 * ROWS]
    rows.append(fix("last", 0, 5) | {"time": "13/05/2024 00:30"})
    assert both_ways(lambda fixes: find_presence(fixes, GRID, PERIOD)[0].counts(), rows)[0, 5] == 1


def test_ids_of_128_bits_stay_apart(both_ways):
    def with_huge_ids(rows):
        database = duckdb.connect(config={"arrow_lossless_conversion": True})
        huge = f"{10**30} + dense_rank() OVER (ORDER BY person) AS person"
        return database.from_arrow(table(rows)).select(f"* REPLACE ({huge})").to_arrow_table()

    def people(fixes):
        return find_presence(fixes, GRID, PERIOD)[0].people()

    assert both_ways(people, INSIDE, with_huge_ids) == 12


def test_each_scan_replaces_the_last_however_that_was_made(both_ways):
    def work(fixes):
        periods = PERIOD, unpack(town(start="2023-01-01", end="2023-01-02"))[1], PERIOD, PERIOD
        return [find_presence(fixes, GRID, period)[0].people() for period in periods]

    assert both_ways(work) == [12, 0, 12, 12]
