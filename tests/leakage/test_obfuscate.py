import csv
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from pyproj import Geod

import crowdveil
from crowdveil import InputError
from crowdveil.leakage.track import movement, obfuscation
from crowdveil.leakage.track.lattice import Lattice, metres
from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import ROUNDS, TrackPlan, TrackRun
from crowdveil.read.options import ReadOptions
from crowdveil.read.tracks import read_tracks

START = datetime(2024, 5, 13, tzinfo=UTC)


def wander(fixes, seed, centre=(45.5, 5.0)):
    """Minute by minute, drawn back towards the centre."""
    rng, offsets = np.random.default_rng(seed), np.zeros((fixes, 2))
    for fix in range(1, fixes):
        offsets[fix] = 0.98 * offsets[fix - 1] + rng.normal(0, 0.002, 2)
    points = centre + offsets
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    return points


def as_table(points, days=0):
    times = [START + timedelta(days, minutes=fix) for fix in range(len(points))]
    return pa.table({"time": times, "lat": points[:, 0], "lon": points[:, 1]})


def as_tracks(points):
    return Tracks(np.zeros(len(points), int), 60.0 * np.arange(len(points)), points)


def points_of(table):
    return np.column_stack([table["lat"], table["lon"]])


PAST, TRUE = wander(3000, 0), wander(1500, 1)
PRIOR = as_table(PAST, days=-10)


@pytest.fixture(autouse=True)
def small_and_repeatable(monkeypatch):
    monkeypatch.setattr(movement, "MAX_PLACES", 250)
    monkeypatch.setattr(obfuscation, "system_uniforms", np.random.default_rng(0).random)


def released(plan, points, seed=0):
    run = TrackRun(plan, np.random.default_rng(seed).random)
    return [run.step(60.0 * fix, point) for fix, point in enumerate(points)]


def test_distances_agree_with_the_ellipsoid():
    first, second = np.random.default_rng(0).uniform([-80, -180], [80, 180], (2, 50, 2))
    expected = Geod(ellps="WGS84").inv(*first.T[::-1], *second.T[::-1])[2]
    assert metres(first, second) == pytest.approx(expected, rel=0.006)


@pytest.mark.slow
def test_it_meets_the_displacement_and_leaks_less_than_planar_laplace_noise():
    figures = {}
    for rounds in (ROUNDS, 0):
        fixes = released(TrackPlan.of(as_tracks(PAST), 500, None, 60, rounds), TRUE)
        assert metres(TRUE, np.array([f.point for f in fixes])).mean() == pytest.approx(
            500, rel=0.1
        )
        figures[rounds] = np.mean([fix.bits for fix in fixes if fix.bits is not None])
    assert 0 < figures[ROUNDS] < 0.7 * figures[0]


@pytest.mark.slow
def test_the_bits_are_those_of_the_releases_that_are_drawn():
    """At a first fix the observer's model is simply the places' popularity."""
    plan, rng = TrackPlan.of(as_tracks(PAST), 1500, 1500, 60), np.random.default_rng(0)
    places = plan.movement.places
    true = rng.choice(len(places.cells), 6000, p=places.popularity)
    fixes = [TrackRun(plan, rng.random).step(0, places.centres[place]) for place in true]
    shown = places.find(np.array([fix.point for fix in fixes]))

    def entropy(labels):
        shares = np.unique(labels, return_counts=True)[1] / len(labels)
        return -shares @ np.log2(shares) + (len(shares) - 1) / (2 * len(labels) * np.log(2))

    counted = entropy(true) + entropy(shown) - entropy(1000 * true + shown)
    assert np.mean([fix.bits for fix in fixes]) == pytest.approx(counted, abs=0.15)


def test_a_release_depends_on_no_later_fix_and_the_run_on_nothing_but_releases():
    plan = TrackPlan.of(as_tracks(PAST), 500, None, 60)
    whole, changed = released(plan, TRUE[:80]), released(plan, np.vstack([TRUE[:40], PAST[:40]]))
    assert all((a.point == b.point).all() for a, b in zip(whole[:40], changed, strict=False))
    # The first place is drawn whatever the truth, so both runs make the same releases.
    runs = [TrackRun(plan, np.zeros) for _ in range(2)]
    for fix in range(20):
        for run, points in zip(runs, (TRUE, PAST), strict=True):
            run.step(60.0 * fix, points[fix])
    assert (runs[0]._belief == runs[1]._belief).all()
    assert runs[0]._price == runs[1]._price


@pytest.mark.parametrize("stay", [(45.52, 5.03), (45.9, 5.0), (-33.9, 151.2), (89.999, 0)])
def test_a_place_that_the_prior_never_saw_is_not_given_away(stay):
    points = np.vstack([TRUE[:30], np.tile(stay, (300, 1)), TRUE[:60]])
    result = crowdveil.obfuscate(as_table(points), prior=PRIOR, distortion="500m", every="1m")
    shown, lattice = points_of(result.table), Lattice.of(result.cell_size, np.median(PAST[:, 0]))
    assert (lattice.centres(lattice.locate(shown)) == shown).all()
    assert np.mean(lattice.locate(shown[30:330]) == lattice.locate(np.array(stay))) < 0.6
    assert 250 < metres(points, shown)[30:330].mean() < 1200
    assert metres(points, shown)[-30:].mean() < 1200  # It finds its way back.


def test_someone_who_stays_put_is_told_that_the_target_is_missed(caplog):
    days = np.tile(np.repeat([[45.5, 5.0], [45.55, 5.1]], 400, axis=0), (3, 1))
    trace, prior = as_table(days[:300]), as_table(days, days=-5)
    result = crowdveil.obfuscate(trace, prior=prior, distortion="500m")
    assert result.mean_displacement < 450
    assert "are not hidden" in caplog.text


def test_the_antimeridian_is_no_edge():
    centre = (-16.8, 180)
    prior, true = as_table(wander(1000, 0, centre), days=-5), as_table(wander(300, 1, centre))
    result = crowdveil.obfuscate(true, prior=prior, distortion="0.5km", every="1m")
    assert result.mean_displacement == pytest.approx(500, rel=0.25)
    assert abs(points_of(result.table)[:, 1]).max() < 180


def test_the_command_writes_only_times_and_places(run, tmp_path):
    trace = as_table(TRUE[:50]).to_pandas().assign(user="ann", speed=7, note="home")
    trace[::-1].to_csv(tmp_path / "me.csv", index=False)
    PRIOR.to_pandas().to_csv(tmp_path / "past.csv", index=False)
    options = ["--prior", tmp_path / "past.csv", "--distortion=500m", "-o"]
    ran = run("obfuscate", tmp_path / "me.csv", *options, tmp_path / "out.gpx")
    assert "assumed known to the observer" in ran.out
    assert "Mean displacement" in ran.err
    assert "\nThis is not differential privacy: it hides" in f"\n{ran.err}"
    assert "bits a fix" in ran.err
    assert "bits" not in ran.out
    tags = {e.tag.split("}")[1] for e in ElementTree.parse(tmp_path / "out.gpx").iter()}
    assert tags == {"gpx", "trk", "trkseg", "trkpt", "time"}
    assert "Confidential" in (tmp_path / "out.confidential.html").read_text("utf-8")

    assert run("obfuscate", tmp_path / "out.gpx", *options, tmp_path / "again.csv").status == 0
    header, *rows = csv.reader((tmp_path / "again.csv").read_text().splitlines())
    assert header == ["time", "lat", "lon"]
    assert [datetime.fromisoformat(row[0]) for row in rows] == list(trace["time"][::5])
    assert (
        "one of the inputs"
        in run("obfuscate", tmp_path / "me.csv", *options, tmp_path / "me.csv").err
    )


def test_neither_times_nor_the_number_and_order_of_a_steps_fixes_are_published(monkeypatch):
    """Two traces that begin the same steps in the same places give the same table."""

    def shared(seconds, points):
        monkeypatch.setattr(obfuscation, "system_uniforms", np.random.default_rng(0).random)
        times = [START + timedelta(seconds=second) for second in seconds]
        trace = as_table(points).set_column(0, "time", [times])
        return crowdveil.obfuscate(trace, prior=PRIOR, distortion="1km")

    sparse = shared([17.25, 599.999, 3000], TRUE[:3])
    dense = shared([3, 4, 299, 301, 301, 3100, 3299], TRUE[[0, 700, 900, 1, 800, 2, 1000]])
    assert sparse.table == dense.table
    assert sparse.bits_per_fix == dense.bits_per_fix
    assert sparse.table["time"].to_pylist() == [START + timedelta(minutes=m) for m in (0, 5, 50)]
    assert repr(sparse).startswith("This is not differential privacy")


def test_people_whose_ids_collide_in_a_hash_stay_apart():
    ids = [f"site{site:04}-dev{device:04}" for site in range(100) for device in range(100)]
    crowd = as_table(np.tile(TRUE[0], (len(ids), 1))).append_column("person", [ids])
    with pytest.raises(InputError, match="10,000 people"):
        crowdveil.obfuscate(crowd, prior=PRIOR, distortion="500m")
    rows = read_tracks(crowd, ReadOptions.parse(), ZoneInfo("UTC"), "Rows", 9000)
    assert rows.person.tolist() == list(range(9000))


def test_live_fixes_get_one_release_a_step():
    live = crowdveil.Obfuscator(as_table(PAST[:40]), distortion=2000, every="15m", tz="Asia/Tokyo")
    times = [START + timedelta(seconds=second) for second in range(1, 900, 30)]
    assert len({live.step(time, 45.5 + n, 5) for n, time in enumerate(times)}) == 1
    assert {live.step_start(time) for time in times} == {START}


def test_fixes_one_at_a_time_draw_from_the_system(monkeypatch):
    monkeypatch.undo()
    prior = as_table(PAST[:40])

    def shared():
        online = crowdveil.Obfuscator(prior, distortion=2000)
        points = [online.step(START + timedelta(hours=hour), 45.5, 5) for hour in range(40)]
        with pytest.raises(InputError, match="in order"):
            online.step(START, 45.5, 5)
        return points

    assert shared() != shared()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"distortion": "far"}, "such as 500m"),
        ({"distortion": 0}, "such as 500m"),
        ({"every": "0m"}, "not a step length"),
        ({"grid": "2km"}, "cannot be met"),
        ({"prior": PRIOR.slice(0, 5)}, "at least 20"),
        ({"prior": as_table(TRUE[:100])}, "0 usable fixes that are not in the trace"),
        ({"trace": as_table(TRUE[:2]).append_column("user", [["ann", "bob"]])}, "2 people"),
        ({"trace": as_table(np.zeros((5, 2)))}, "0, 0"),
        ({"output": "out.xlsx"}, "must end in"),
    ],
)
def test_refusals(changes, cause):
    given = {"trace": as_table(TRUE[:100]), "prior": PRIOR, "distortion": "500m", **changes}
    with pytest.raises(InputError, match=cause):
        crowdveil.obfuscate(**given)
