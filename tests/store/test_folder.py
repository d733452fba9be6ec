import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
import shapely
from builders import table, town, town_zones, townsfolk

import crowdveil
from crowdveil import CrowdveilError, InputError
from crowdveil.estimate.intervals import with_intervals
from crowdveil.store import folder as folders

TRACES = table(townsfolk(200))
SAMPLES = sorted((Path(__file__).parents[1] / "samples").iterdir())


@pytest.fixture(scope="module")
def release():
    return crowdveil.release(TRACES, town(tz="Asia/Kolkata"), epsilon=3, unit="person-day")


@pytest.mark.parametrize("grid", ["0.01deg", "700m", "h3:8", "zones"])
def test_a_release_opens_as_it_was_saved_and_can_be_estimated_again(grid, tmp_path):
    grid = town_zones(tmp_path / "zones.geojson", "abc") if grid == "zones" else grid
    out = tmp_path / "new" / "out"
    made = crowdveil.release(TRACES, town(grid=grid), epsilon=3, output=out)
    opened = crowdveil.open_release(out)
    assert opened.table == made.table == pq.read_table(out / "counts.parquet")
    assert opened.manifest == made.manifest == json.loads((out / "manifest.json").read_bytes())
    assert (with_intervals(opened._estimate).count.ravel() == made.table["count"].to_numpy()).all()
    features = json.loads((out / "cells.geojson").read_bytes())["features"]
    for feature, row in zip(features, made.table[: len(features)].to_pylist(), strict=True):
        assert feature["properties"]["cell"] == row["cell"]
        assert shapely.contains_xy(
            shapely.geometry.shape(feature["geometry"]), row["lon"], row["lat"]
        )


def test_the_folder_holds_the_documented_files_and_nothing_about_the_input(release, tmp_path):
    release.save(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "cells.geojson",
        "counts.csv",
        "counts.parquet",
        "manifest.json",
        "measurements.parquet",
        "report.html",
    ]
    text, binary = (
        pd.read_csv(tmp_path / "counts.csv"),
        pd.read_parquet(tmp_path / "counts.parquet"),
    )
    assert list(text) == ["cell", "time", "lat", "lon", "count", "low", "high", "noisy"]
    assert text["time"][0] == "2024-05-13T00:00:00+05:30"
    assert (text.assign(time=pd.to_datetime(text["time"])) == binary).all(axis=None)
    assert sum(release.manifest["budget_split"].values()) == pytest.approx(1)
    assert not any(b"person 1" in file.read_bytes() for file in tmp_path.iterdir())


def test_a_long_table_has_no_csv(release, tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "MAX_CSV_ROWS", 6 * 48 - 1)
    release.save(tmp_path)
    assert not (tmp_path / "counts.csv").exists()


def test_nothing_is_ever_written_over_or_into_a_release(release, tmp_path):
    release.save(tmp_path / "out")
    before = {file: file.read_bytes() for file in (tmp_path / "out").iterdir()}
    with pytest.raises(InputError, match="never overwrites"):  # before the traces are looked for
        crowdveil.release("no such file", town(), epsilon=1, output=tmp_path / "out")
    with pytest.raises(InputError, match="is a release"):
        crowdveil.aggregate(TRACES, town(), output=tmp_path / "out" / "true.csv")
    assert {file: file.read_bytes() for file in (tmp_path / "out").iterdir()} == before


@pytest.mark.parametrize("mishap", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_nothing(mishap, release, tmp_path, monkeypatch):
    def fail(grid):
        raise mishap

    monkeypatch.setattr(folders, "_geojson", fail)
    with pytest.raises((CrowdveilError, KeyboardInterrupt)):
        release.save(tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_of_two_racing_releases_the_first_stays(release, tmp_path, monkeypatch):
    def rival_finishes_first(grid):
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "manifest.json").write_text("the rival's")
        return []

    monkeypatch.setattr(folders, "_geojson", rival_finishes_first)
    with pytest.raises(CrowdveilError, match="could not be written"):
        release.save(tmp_path / "out")
    assert [file.read_text() for file in tmp_path.rglob("*.*")] == ["the rival's"]


def test_true_counts_never_replace_their_traces(tmp_path):
    pq.write_table(TRACES, file := tmp_path / "traces.parquet")
    with pytest.raises(InputError, match="one of the traces"):
        crowdveil.aggregate(tmp_path, town(), output=file)
    assert pq.read_table(file) == TRACES


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_releases_of_every_format_version_open_whole(sample, tmp_path):
    """Never regenerate these folders: they stand for what users have stored."""
    opened, stored = crowdveil.open_release(sample), pq.read_table(sample / "counts.parquet")
    assert opened.table == stored
    assert json.loads((sample / "manifest.json").read_bytes()).items() <= opened.manifest.items()
    total = opened.total()
    assert total.low < total.high or opened.manifest.get("exact")  # whose head count is known
    assert total.low <= total.count == pytest.approx(sum(stored["count"].to_pylist()))
    opened.save(tmp_path)
    assert pq.read_table(tmp_path / "measurements.parquet") == pq.read_table(
        sample / "measurements.parquet"
    )


def test_damaged_and_future_releases_are_refused(tmp_path):
    copy = shutil.copytree(SAMPLES[0], tmp_path / "copy")
    (copy / "counts.parquet").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        crowdveil.open_release(copy)
    (copy / "manifest.json").write_text('{"format_version": 999}')
    with pytest.raises(InputError, match="later crowdveil"):
        crowdveil.open_release(copy)
    with pytest.raises(InputError, match="not a release"):
        crowdveil.open_release(tmp_path)


def test_a_folder_of_maps_is_refused_in_plain_words(tmp_path):
    (tmp_path / "manifest.json").write_text('{"format_version": 1, "kind": "correlation"}')
    with pytest.raises(InputError, match="holds correlation maps, not counts"):
        crowdveil.open_release(tmp_path)


def changed_manifest(change):
    def damage(folder):
        fields = json.loads((folder / "manifest.json").read_bytes())
        change(fields)
        (folder / "manifest.json").write_text(json.dumps(fields))

    return damage


def changed_table(name, change):
    return lambda folder: pq.write_table(change(pq.read_table(folder / name)), folder / name)


DAMAGE = {
    "a list": lambda folder: (folder / "manifest.json").write_text("[1]"),
    "a number": lambda folder: (folder / "manifest.json").write_text("7"),
    "no noise": changed_manifest(lambda fields: fields["noise"].clear()),
    "no guarantee": changed_manifest(lambda fields: fields.update(privacy=None)),
    "another mechanism": changed_manifest(lambda fields: fields.update(mechanism="pamdrm-agg")),
    "another thing counted": changed_manifest(lambda fields: fields.update(counted="sheep")),
    "other options": changed_manifest(lambda fields: fields.update(reading={"colour": 1})),
    "a list for columns": changed_manifest(lambda fields: fields["reading"].update(columns=[1])),
    "other steps": changed_manifest(lambda fields: fields["area"].update(every="soon")),
    "an early end": changed_manifest(lambda fields: fields["area"].update(end="2024-05-14")),
    "noise of no size": changed_manifest(
        lambda f: f["noise"]["counts"].update(exact_parameter="0")
    ),
    "no weight": changed_manifest(lambda fields: fields["caps"].update(weight=0)),
    "no scale": changed_manifest(lambda fields: fields.update(scale_factor=0)),
    "a row less": changed_table("counts.parquet", lambda rows: rows.slice(1)),
    "a row twice": changed_table("counts.parquet", lambda r: r.take([0, *range(len(r) - 1)])),
    "no rows": changed_table("counts.parquet", lambda rows: rows.slice(0, 0)),
    "a column less": changed_table("counts.parquet", lambda rows: rows.drop_columns("low")),
    "a value less": changed_table("measurements.parquet", lambda rows: rows.slice(1)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_refused_with_a_message(damage, release, run, tmp_path):
    release.save(old := tmp_path / "old")
    DAMAGE[damage](old)
    pq.write_table(table(townsfolk(9, range(72))), traces := tmp_path / "traces.parquet")
    options = ["--end=2024-05-16", "--allow-empty", "-o", tmp_path / "new"]
    refused = run("release", traces, "--append", old, *options)
    assert refused.status == 2
    assert not (tmp_path / "new").exists()


def test_stored_flows_open_whole():
    """Never regenerate this folder: it stands for what users have stored."""
    opened = crowdveil.open_release(sample := SAMPLES[0].parents[1] / "flow_samples" / "3-by-mode")
    stored = pq.read_table(sample / "flows.parquet")
    assert opened.table == stored
    assert opened.margins == pq.read_table(sample / "margins.parquet")
    total = opened.total()
    assert total.low < total.high
    assert total.count == pytest.approx(sum(stored["count"].to_pylist()))
