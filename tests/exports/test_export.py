import json
import sqlite3
from pathlib import Path
from xml.etree import ElementTree

import geopandas
import numpy as np
import openpyxl
import pandas
import pyarrow.parquet as pq
import pyogrio
import pytest
import shapely
from builders import fix, journey, table, town, town_zones, townsfolk
from matplotlib.image import imread

import crowdveil
from crowdveil import InputError
from crowdveil.kernel import rehearsal

FORMULAS = ["=1+1", "{=2+2}", "$\\nonsense$ <b>"]
ROOT = Path(__file__).parents[2]


def read(file):
    if file.suffix == ".parquet":
        return geopandas.read_parquet(file)
    return geopandas.read_file(file, layer=0)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    folder, people = tmp_path_factory.mktemp("results"), table(townsfolk(60, range(0, 48, 3)))
    area = town(every="6h", tz="Asia/Kolkata")
    trips = table([journey(f"p{n}", 1, n % 3, 2, 4) for n in range(60)])
    with rehearsal(np.random.default_rng(1).bytes):
        crowdveil.release(people, area, epsilon=5, output=folder / "counts")
        crowdveil.flows(trips, area, epsilon=5, output=folder / "flows")
        crowdveil.correlate(people, people, area, no_privacy=True, output=folder / "heatmap")
    return folder


@pytest.mark.parametrize("ending", [".gpkg", ".geojson", ".parquet"])
def test_a_gis_reads_the_counts_where_and_when_they_were(run, folders, tmp_path, ending):
    file = tmp_path / f"out{ending}"
    assert run("export", folders / "counts", "-o", file).status == 0
    found, stored = read(file), pq.read_table(folders / "counts/counts.parquet").to_pandas()
    assert found.crs.equals("EPSG:4326", ignore_axis_order=True)
    assert (found["time"] == stored["time"]).all()
    assert np.allclose(found[["cell", "count", "low", "high"]], stored.iloc[:, [0, 4, 5, 6]])
    assert shapely.contains_xy(found.geometry, stored["lon"], stored["lat"]).all()
    if ending == ".parquet":
        said = pq.read_schema(file).metadata[b"Guarantee"].decode()
    else:
        said = pyogrio.read_info(file)["layer_metadata"]["DESCRIPTION"]
    assert "ε = 5, δ = 1e-06 per person" in said


def test_a_geopackage_has_its_times_as_the_standard_asks(folders, tmp_path):
    database = sqlite3.connect(crowdveil.export(folders / "counts", tmp_path / "out.gpkg"))
    first = database.execute("SELECT time, local_time FROM counts").fetchone()
    database.close()
    assert first == ("2024-05-12T18:30:00.000Z", "2024-05-13T00:00:00+05:30")


def test_a_flow_is_a_line_between_centres(folders, tmp_path):
    file = crowdveil.export(folders / "flows", tmp_path / "out.gpkg")
    assert pyogrio.list_layers(file).tolist() == [
        ["flows", "LineString"],
        ["margins", "MultiPolygon"],
    ]
    found = read(file)
    centres = [(at["lon"], at["lat"]) for at in (fix(0, 0, cell) for cell in range(6))]
    expected = np.array(centres)[found[["origin", "destination"]]]
    assert np.allclose(shapely.get_coordinates(found.geometry), expected.reshape(-1, 2))
    assert crowdveil.open_release(folders / "flows").to_geopandas().geom_equals(found).all()


def test_an_exact_heatmap_stays_confidential(folders, tmp_path):
    file = crowdveil.export(folders / "heatmap", tmp_path / "out.geojson")
    stored = pq.read_table(folders / "heatmap/heatmap.parquet")["score"]
    assert np.allclose(read(file)["score"], stored)
    assert "confidential" in json.loads(file.read_bytes())["crowdveil"]["Title"]
    assert file.stat().st_mode & 0o077 == 0


@pytest.mark.slow
def test_names_stay_text_in_a_workbook_and_a_picture(tmp_path, seeded):
    area = town(grid=town_zones(tmp_path / "zones.geojson", FORMULAS), tz="Asia/Kolkata")
    made = crowdveil.release(table(townsfolk(60, range(9))), area, epsilon=5, title=FORMULAS[2])
    book = openpyxl.load_workbook(crowdveil.export(made, tmp_path / "out.xlsx"))
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n", "d"}
    sheet, own = (
        pandas.read_excel(tmp_path / "out.xlsx", "counts", engine="calamine"),
        made.to_pandas(),
    )
    assert sheet["cell"].tolist() == own["cell"].tolist()
    assert set(own["cell"]) == set(FORMULAS)
    assert (sheet["time"] == own["time"].dt.tz_localize(None)).all()
    assert np.allclose(sheet["count"], own["count"])
    assert dict(book["About"].values)["Guarantee"] == own.attrs["Guarantee"]
    picture = crowdveil.export(made, tmp_path / "out.svg")
    assert ElementTree.parse(picture).find(".//{*}title").text == "Release"
    assert made.plot().get_suptitle() == FORMULAS[2]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["counts", "flows", "heatmap"])
def test_pictures(folders, tmp_path, kind):
    pixels = imread(crowdveil.export(folders / kind, tmp_path / "out.png"))
    assert pixels.shape == (1125, 1800, 4)
    assert (np.ptp(pixels[..., :3], axis=2) > 0.2).mean() > 0.02  # It has colour.


def test_the_bars_are_the_largest_flows(folders):
    made = crowdveil.open_release(folders / "flows")
    sums = made.to_pandas().groupby(["origin", "destination"])["count"].sum().nlargest(3)
    bars = made.plot().axes[1].patches
    assert np.allclose([bar.get_width() for bar in bars[:3]], sums, atol=0.01)


@pytest.mark.slow
def test_hot_spots_from_a_folder_and_from_memory(folders, tmp_path):
    found = crowdveil.hotspots(folders / "counts", replicates=19, output=tmp_path / "spots")
    stored = read(crowdveil.export(tmp_path / "spots", tmp_path / "out.gpkg"))
    assert stored["start"].tolist() == [spot.start for spot in found.clusters]
    assert np.allclose(stored.bounds, found.to_geopandas().bounds)
    assert "ε = 5" in pyogrio.read_info(tmp_path / "out.gpkg")["layer_metadata"]["Guarantee"]
    assert crowdveil.export(tmp_path / "spots", tmp_path / "out.png").stat().st_size


@pytest.mark.parametrize("sample", sorted((ROOT / "tests/samples").iterdir()), ids=lambda x: x.name)
def test_every_stored_release_is_exported_whole(sample, tmp_path):
    stored = crowdveil.open_release(sample).table["count"]
    assert np.array_equal(read(crowdveil.export(sample, tmp_path / "a.parquet"))["count"], stored)


def test_refusals_leave_nothing(folders, tmp_path):
    huge = crowdveil.aggregate(table([fix("a", 0, 0)]), town(grid="5m", every="6h"))
    huge._by_value[:] = 1
    for result, name, said in [
        (folders / "counts", tmp_path / "out.shp", "must end in"),
        (folders / "counts", folders / "counts/counts.parquet", "is a release"),
        (folders / "heatmap", folders / "heatmap/heatmap.parquet", "a part of the result"),
        (tmp_path, tmp_path / "out.png", "is not a folder of"),
        (huge, tmp_path / "out.xlsx", "the limit for .xlsx is 1,048,575"),
    ]:
        with pytest.raises(InputError, match=said):
            crowdveil.export(result, name)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_notebook_runs(tmp_path):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "examples/first_release.ipynb", 4)
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    shown = [
        kind
        for cell in notebook.cells
        for out in cell.get("outputs", [])
        for kind in out.get("data", [])
    ]
    assert shown.count("image/png") == 2
    assert pyogrio.read_info(tmp_path / "counts.gpkg")["features"] > 1000
