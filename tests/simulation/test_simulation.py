import numpy as np
import pyarrow.compute as pc
import pytest

import crowdveil
from crowdveil import InputError

CITY = crowdveil.simulate(people=4000, days=7, seed=1)


@pytest.fixture(scope="module")
def traces():
    return CITY.table


def counts_of(traces, mode):
    """By day, hour and cell."""
    rows = traces.filter(pc.field("mode") == mode)
    return crowdveil.aggregate(rows, CITY.area("1km")).to_numpy().reshape(7, 24, -1)


def test_residents_commute_on_weekdays_and_sleep_at_home(traces):
    counts = counts_of(traces, "resident")
    downtown = counts[:, :, counts[0, 11].argmax()]
    assert downtown[:5, 11].min() > 3 * downtown[:, 3].max()
    assert downtown[:5, 11].min() > 2 * downtown[5:, 11].max()
    assert np.corrcoef(counts[0, 3], counts[6, 3])[0, 1] > 0.95


def test_there_is_one_sudden_crowd(traces):
    counts = counts_of(traces, "resident")
    usual = np.concatenate([[np.median(counts[:5], axis=0)] * 5, [counts[5:].mean(axis=0)] * 2])
    days, hours, cells = np.nonzero(counts - usual > 70)
    assert (set(days), set(hours), len(set(cells))) == ({3}, {19, 20, 21}, 1)


def test_taxis_roam_and_buses_keep_to_their_lines(traces):
    def cells_of_one(mode):
        one = traces.filter(pc.field("person") == f"simulated-{mode}-0")
        return np.count_nonzero(counts_of(one, mode).sum(axis=(0, 1)))

    assert cells_of_one("resident") < 12
    assert cells_of_one("bus") < 16 < 25 < cells_of_one("taxi")
    assert not counts_of(traces, "bus")[:, :5].any()


def test_a_seed_gives_one_city_of_exactly_that_many_people(traces):
    assert len(traces["person"].unique()) == 4000
    small = crowdveil.simulate(people=30, days=1, seed=4).table
    assert small == crowdveil.simulate(people=30, days=1, seed=4).table
    assert small != crowdveil.simulate(people=30, days=1, seed=5).table


@pytest.mark.parametrize("name", ["city.csv", "city.csv.gz", "city.parquet"])
def test_the_label_follows_the_traces_into_a_release(name, run, tmp_path):
    printed = run("simulate", "--people=40", "--days=2", "-o", tmp_path / name).out
    area = next(line for line in printed.splitlines() if "--bbox" in line).split()[1:]
    assert "Simulated" in run("inspect", tmp_path / name).out
    assert (
        "simulated"
        in run(
            "release", tmp_path / name, *area, "--epsilon=1", "--allow-empty", "-o", tmp_path / "r"
        ).out
    )
    assert crowdveil.open_release(tmp_path / "r").manifest["simulated"]


@pytest.mark.parametrize("options", [{"people": 0}, {"days": -1}, {"seed": -1}, {"people": 10**9}])
def test_bad_sizes_are_refused(options):
    with pytest.raises(InputError, match="--"):
        crowdveil.simulate(**options)


def test_residents_have_homes_and_travel_to_work_in_the_morning():
    city = crowdveil.simulate(people=400, days=2)
    traces, by = city.table, "mode=resident"
    homes = crowdveil.aggregate(traces, city.area("2km"), count="homes", by=by)
    assert homes.to_numpy("resident").sum() == 380
    margins = crowdveil.flows(traces, city.area("2km"), commutes=True, no_privacy=True).margins
    assert max(margins["incoming"].to_pylist()) > 1.5 * max(margins["outgoing"].to_pylist())
    trips = crowdveil.flows(traces, city.area("2km", "6h"), no_privacy=True, by=by)
    night, morning = (trips.total(times=f"2024-05-06T{h}:00", by="resident") for h in ("00", "06"))
    assert morning.count > 5 * night.count
