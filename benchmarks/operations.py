"""Releasing day after day: appended days, a privately chosen area, and events. All at ε = 1."""

from dataclasses import replace
from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa

import crowdveil
from benchmarks.figure import Figure

REPEATS = 5
AREA_REPEATS, APPEND_REPEATS = 10, 20


def hourly(case):
    """One fix for each person and step, which gives the same counts far sooner."""
    person, step, cell = case.presence
    west, south, east, _ = case.bbox
    row, column = np.divmod(cell, round((east - west) / case.degrees))
    first = datetime.fromisoformat(f"{case.start}T00:00Z").timestamp()
    return pa.table(
        {
            "person": person,
            "time": int(first) + step * 3600 * case.hours,
            "lat": south + (row + 0.5) * case.degrees,
            "lon": west + (column + 0.5) * case.degrees,
        }
    )


def appended(data):
    """The cabs' second week, added to the first a day at a time or all at once."""
    case = data.cab_days("2008-05-19", "2008-06-02")
    traces, truth = hourly(case), case.truth[168:]
    days = [str(date(2008, 5, 26) + timedelta(ahead)) for ahead in range(8)]

    def columns(release, steps):
        table = release.table
        return [table[name].to_numpy()[-steps * 414 :] for name in ("count", "low", "high")]

    for unit in ("person-day", "person"):
        scores = {}
        for _ in range(APPEND_REPEATS):

            def alone(start, end, unit=unit):
                area = case.options | {"start": start, "end": end}
                return crowdveil.release(traces, area, epsilon=1, unit=unit)

            grown = first = alone(case.start, days[0])
            for end in days[1:]:
                grown = crowdveil.release(traces, {"end": end}, append=grown)
            at_once = crowdveil.release(traces, {"end": days[-1]}, append=first)
            by_day = [columns(alone(*days[day : day + 2]), 24) for day in range(7)]
            for way, (count, low, high) in {
                "each day alone": np.hstack(by_day),
                "each day appended": columns(grown, 168),
                "the week alone": columns(alone(days[0], days[-1]), 168),
                "the week appended": columns(at_once, 168),
            }.items():
                held = (low <= truth.ravel()) & (truth.ravel() <= high)
                error = np.sqrt(np.mean((count - truth.ravel()) ** 2))
                scores.setdefault(way, []).append([error, 100 * held.mean()])
        for way, (error, held) in ((way, np.mean(each, axis=0)) for way, each in scores.items()):
            yield Figure(f"{unit}, {way}: RMSE", error)
            if "appended" in way:
                yield Figure(f"{unit}, {way}: % of intervals that hold", held, at_least=87)


def chosen_area(data):
    """With nothing given but ε. The cabs keep one fix an hour."""
    cabs = duckdb.sql(
        """SELECT person, max(time) AS time, arg_max(lat, time) AS lat, arg_max(lon, time) AS lon
        FROM read_parquet(?) GROUP BY person, epoch_us(time) // 3600000000""",
        params=[str(data.cabs)],
    ).to_arrow_table()
    city = crowdveil.simulate(people=5000, days=7, seed=5).table
    for name, traces, unit in (
        ("cabs", cabs, "person"),
        ("cabs", cabs, "person-day"),
        ("check-ins", data.check_ins.traces, "person"),
        ("simulated city", city, "person"),
        ("vessels", data.vessels.traces, "person"),
        ("bikes", data.bikes.traces, "person"),
    ):
        inside, shares, shows = [], [], 0
        zone = {"tz": "America/Los_Angeles"} if unit == "person-day" else None
        for _ in range(AREA_REPEATS):
            try:
                made = crowdveil.release(traces, zone, epsilon=1, unit=unit).manifest
            except crowdveil.InputError:
                continue
            inside.append(_share_inside(traces, made["area"]))
            shares.append(made["area_choice"]["budget_share"])
            shows += not made["too_little_data"]
        yield Figure(f"{name}, {unit}: % of runs that show something", 100 * shows / AREA_REPEATS)
        if inside:
            yield Figure(f"{name}, {unit}: % of rows inside", 100 * np.mean(inside))
            yield Figure(f"{name}, {unit}: % of the budget", 100 * np.mean(shares))


def _share_inside(traces, area):
    west, south, east, north = area["bbox"]
    return duckdb.sql(
        """SELECT avg((lon BETWEEN ? AND ? AND lat BETWEEN ? AND ?
            AND time BETWEEN ?::TIMESTAMPTZ AND ?::TIMESTAMPTZ)::INTEGER) FROM traces""",
        params=[west, east, south, north, area["start"], area["end"]],
    ).fetchall()[0][0]


def events(data):
    """Pickups are the fixes at which a cab turns occupied. Every check-in is an event."""
    pickups = duckdb.sql(
        """SELECT filename AS person, to_timestamp(second) AS time, lat, lon
        FROM read_csv(?, delim = ' ', header = false, filename = true,
            columns = {lat: DOUBLE, lon: DOUBLE, fare: INTEGER, second: BIGINT})
        WHERE second BETWEEN 1211150000 AND 1211760000
        QUALIFY fare > lag(fare) OVER (PARTITION BY filename ORDER BY second)""",
        params=[str(data.cabs.with_name("cabspottingdata") / "new_*.txt")],
    ).to_arrow_table()
    week = replace(data.cab_week, traces=pickups)
    for name, case in (("pickups", week), ("check-ins", data.check_ins)):
        truth = crowdveil.aggregate(case.traces, case.area, count="events").to_numpy()
        yield Figure(f"{name}: RMSE of all zeros", np.sqrt(np.mean(truth**2)))
        for unit in ("person-day", "person"):
            scores = []
            for _ in range(REPEATS):
                made = crowdveil.release(
                    case.traces, case.area, count="events", epsilon=1, unit=unit
                )
                count, low, high = case.columns(made, "count", "low", "high")
                held = (low <= truth) & (truth <= high)
                error = np.sqrt(np.mean((count - truth) ** 2))
                scores.append([error, 100 * held.mean(), 100 * count.sum() / truth.sum()])
            error, held, total = np.mean(scores, axis=0)
            yield Figure(f"{name}, {unit}: RMSE", error)
            yield Figure(f"{name}, {unit}: % of intervals that hold", held, at_least=87)
            yield Figure(f"{name}, {unit}: total as % of the true one", total)


ROWS = {"append": appended, "chosen-area": chosen_area, "events": events}
