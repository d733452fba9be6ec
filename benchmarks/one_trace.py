"""`obfuscate` on cabs' third week, each with its own earlier weeks as the prior."""

import time

import duckdb
import numpy as np

from benchmarks.figure import Figure
from crowdveil.leakage.track.lattice import metres
from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import TrackPlan, TrackRun
from crowdveil.leakage.uniforms import system_uniforms

TARGET, STEP, CABS = 500, 300, 3
WEEK = (1212364800, 1212969600)  # 2 to 9 June 2008, in Unix seconds


def weeks(data):
    """Of the last cabs by name that drove throughout."""
    cabs = duckdb.sql(
        f"""SELECT list([epoch(time), lat, lon] ORDER BY time) FROM read_parquet($file)
        WHERE person IN (
            SELECT person FROM read_parquet($file) GROUP BY person
            HAVING count_if(epoch(time) < {WEEK[0]}) > 5000
                AND count_if(epoch(time) BETWEEN {WEEK[0]} AND {WEEK[1]}) > 3000
            ORDER BY person DESC LIMIT {CABS}
        ) GROUP BY person ORDER BY person""",
        params={"file": str(data.cabs)},
    )
    for (rows,) in cabs.fetchall():
        rows = np.array(rows)
        fixes, seconds = Tracks(np.zeros(len(rows), int), rows[:, 0], rows[:, 1:]), rows[:, 0]
        yield fixes.take(seconds < WEEK[0]), fixes.take((seconds >= WEEK[0]) & (seconds < WEEK[1]))


def distort(plan, trace):
    trace = trace.on_steps(plan.step)
    run, started = TrackRun(plan, system_uniforms), time.perf_counter()
    fixes = list(map(run.step, trace.seconds, trace.points))
    milliseconds = 1000 * (time.perf_counter() - started) / len(fixes)
    displacement = metres(trace.points, np.array([fix.point for fix in fixes])).mean()
    return displacement, np.mean([fix.bits for fix in fixes if fix.bits is not None]), milliseconds


def told_apart(data, step, hours):
    """The share of cabs whose steps with a fix are unlike any other's, from 3:00 UTC on 3 June."""
    start = WEEK[0] + 27 * 3600
    return duckdb.sql(
        f"""SELECT count_if(cabs = 1) / sum(cabs) FROM (
            SELECT count(*) AS cabs FROM (
                SELECT list_sort(list(DISTINCT floor(epoch(time) / {step}))) AS steps
                FROM read_parquet($file)
                WHERE epoch(time) >= {start} AND epoch(time) < {start + 3600 * hours}
                GROUP BY person
            ) GROUP BY steps)""",
        params={"file": str(data.cabs)},
    ).fetchall()[0][0]


def one_trace(data):
    for step, hours in ((60, 1), (STEP, 1), (STEP, 24)):
        yield Figure(f"told apart by {hours} h of {step} s steps", told_apart(data, step, hours))
    for cab, (prior, trace) in enumerate(weeks(data), 1):
        plan = TrackPlan.of(prior, TARGET, None, STEP)
        displacement, bits, milliseconds = distort(plan, trace)
        # The same observer watches planar Laplace noise on the same grid.
        noise = TrackPlan.of(prior, displacement, plan.movement.places.lattice.size, STEP, rounds=0)
        its_displacement, its_bits, _ = distort(noise, trace)
        yield Figure(f"cab {cab}: mean displacement", displacement, 0.9 * TARGET, 1.1 * TARGET)
        yield Figure(f"cab {cab}: bits a fix", bits, at_most=its_bits)
        yield Figure(f"cab {cab}: planar Laplace's displacement", its_displacement)
        yield Figure(f"cab {cab}: places", len(plan.movement.places.cells))
        yield Figure(f"cab {cab}: milliseconds a fix", milliseconds, at_most=50)


ROWS = {"obfuscate": one_trace}
