import csv
import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pyogrio.raw
import pyproj
import pytest
import shapely
from builders import fix, square, table, town, town_options, town_zones, townsfolk, write_zones

import crowdveil
from crowdveil import InputError
from crowdveil.model.area import unpack

TRACES = table(townsfolk(20))
BY_COLUMN = crowdveil.aggregate(TRACES, town()).to_numpy().reshape(48, 2, 3).sum(axis=1)
IN_METRES = shapely.transform(
    [shapely.box(5 + number / 100, 45, 5.01 + number / 100, 45.02) for number in range(3)],
    pyproj.Transformer.from_crs(4326, 2154, always_xy=True).transform,
    interleaved=False,
)


def test_zones_count_like_the_squares_they_are_made_of(tmp_path):
    area = town(bbox=None, grid=town_zones(tmp_path / "zones.geojson", ["007", "b", "c"]))
    counts = crowdveil.aggregate(TRACES, area)
    assert (counts.to_numpy() == BY_COLUMN).all()
    assert set(counts.table["cell"].to_pylist()) == {"007", "b", "c"}


def test_a_projected_shapefile(tmp_path):
    path, shapes = tmp_path / "zones.shp", shapely.to_wkb(IN_METRES)
    pyogrio.raw.write(
        path, shapes, [np.arange(3)], ["zone_id"], geometry_type="Polygon", crs="EPSG:2154"
    )
    assert (crowdveil.aggregate(TRACES, town(grid=path)).to_numpy() == BY_COLUMN).all()
    assert town(grid=path, zone_crs=2154).cells == 3
    with pytest.raises(InputError, match=r"is in RGF93.*Leave out --zone-crs"):
        town(grid=path, zone_crs=32631)
    path.with_suffix(".prj").unlink()
    with pytest.raises(InputError, match="--zone-crs"):
        town(grid=path)
    assert (
        crowdveil.aggregate(TRACES, town(grid=path, zone_crs=2154)).to_numpy() == BY_COLUMN
    ).all()


def test_geojson_in_metres_needs_its_coordinate_system(run, tmp_path):
    zones = [({"id": n}, shapely.geometry.mapping(shape)) for n, shape in enumerate(IN_METRES)]
    area = town_options(bbox=None, grid=write_zones(tmp_path / "z.geojson", zones))
    pq.write_table(TRACES, traces := tmp_path / "traces.parquet")
    command = "aggregate", traces, *area, "-o", tmp_path / "counts.parquet"
    assert "--zone-crs" in run(*command).err
    assert run(*command, "--zone-crs=EPSG:2154").status == 0
    rows = pq.read_table(tmp_path / "counts.parquet").to_pydict()
    assert np.bincount(np.array(rows["cell"], int), rows["count"]).tolist() == [*BY_COLUMN.sum(0)]


def test_a_coordinate_system_that_cannot_be_meant_is_refused(tmp_path):
    in_degrees = town_zones(tmp_path / "zones.geojson", "abc")
    assert town(grid=in_degrees, zone_crs="EPSG:4326").cells == 3
    for options, message in [
        ({"grid": in_degrees, "zone_crs": 2154}, "is in longitude and latitude"),
        ({"grid": in_degrees, "zone_crs": "metres"}, "--zone-crs 'metres' is not"),
        ({"zone_crs": 2154}, "--zone-crs goes with a file of zones"),
    ]:
        with pytest.raises(InputError, match=message):
            town(**options)


def test_overlapping_repeated_and_twisted_zones_count_each_person_once(tmp_path):
    twisted = {
        "type": "Polygon",
        "coordinates": [[[5, 45], [5.03, 45.02], [5.03, 45], [5, 45.02], [5, 45]]],
    }
    zones = [
        ({"id": "ends"}, square(5, 45, 5.01, 45.02)),
        ({"id": "all"}, square(5, 45, 5.02, 45.02)),
        ({"id": "ends"}, square(5.02, 45, 5.03, 45.02)),
        ({"id": "bow tie"}, twisted),
        ({"id": "nowhere"}, None),
    ]
    counts = crowdveil.aggregate(TRACES, town(grid=write_zones(tmp_path / "z.geojson", zones)))
    expected = [BY_COLUMN[:, 0] + BY_COLUMN[:, 2], BY_COLUMN[:, 1], np.zeros(48)]
    assert (expected == counts.to_numpy().T).all()


def test_an_unusual_field_identifies_zones_if_it_tells_them_apart(tmp_path):
    zones = [
        ({"kind": "ward", "label": ["a", "b"], "bezirk": name}, square(5, 45, 5.01, 45.02))
        for name in "xy"
    ]
    area = town(grid=write_zones(tmp_path / "z.geojson", zones))
    assert set(crowdveil.aggregate(TRACES, area).table["cell"].to_pylist()) == {"x"}


def test_a_box_cuts_the_zones(tmp_path):
    area = town(grid=town_zones(tmp_path / "zones.geojson", "abc"), bbox="5,45,5.02,45.01")
    rows = crowdveil.aggregate(TRACES, area).table
    assert area.cells == 2
    assert set(rows["lat"].to_pylist()) == {45.005}
    assert (
        sum(rows["count"].to_pylist())
        == crowdveil.aggregate(TRACES, town()).to_numpy()[:, :2].sum()
    )


def test_the_last_fix_inside_a_zone_counts_even_if_a_later_one_is_in_none(tmp_path):
    zones = write_zones(tmp_path / "z.geojson", [({"id": 1}, square(5, 45, 5.01, 45.01))])
    counts = crowdveil.aggregate(table([fix("a", 0.1, 0), fix("a", 0.9, 4)]), town(grid=zones))
    assert counts.to_numpy().sum() == 1


def test_zone_names_stay_text_in_the_csv_and_the_path_is_not_published(tmp_path):
    names = ["=HYPERLINK(1)", 'Zoë, "x"\n', "@home"]
    area = town(grid=town_zones(tmp_path / "secret-place.geojson", names))
    crowdveil.release(TRACES, area, epsilon=1, allow_empty=True, output=tmp_path / "out")
    crowdveil.aggregate(TRACES, area, output=tmp_path / "true.csv")
    for file in ("out/counts.csv", "true.csv"):
        with (tmp_path / file).open(newline="", encoding="utf-8") as rows:
            cells = {row["cell"] for row in csv.DictReader(rows)}
        assert cells == {"'=HYPERLINK(1)", 'Zoë, "x"\n', "'@home"}
    features = json.loads((tmp_path / "out/cells.geojson").read_bytes())["features"]
    assert [feature["properties"]["cell"] for feature in features] == names
    assert not any(b"secret-place" in file.read_bytes() for file in (tmp_path / "out").iterdir())


def test_bad_zone_files_are_refused(tmp_path):
    path = town_zones(tmp_path / "zones.geojson", ["a", "b", None])
    with pytest.raises(InputError, match="have no 'name'"):
        town(grid=path)
    with pytest.raises(InputError, match="--zone-id one of: name"):
        town(grid=path, zone_id="code")
    with pytest.raises(InputError, match="No zone"):
        town(grid=town_zones(path, "abc"), bbox="1,1,2,2")
    with pytest.raises(InputError, match="no polygons"):
        town(grid=write_zones(path, [({}, {"type": "Point", "coordinates": [5, 45]})]))
    path.write_text("not a map")
    with pytest.raises(InputError, match="cannot be read as zones"):
        town(grid=path)


def test_a_zone_that_gdal_would_skip_is_refused(tmp_path):
    file = town_zones(tmp_path / "zones.geojson", "abc")
    file.write_text(file.read_text().replace('"Feature"', '"Featrue"', 1))
    with pytest.raises(crowdveil.InputError, match="Only 2 of the 3 features"):
        town(grid=file)


@pytest.mark.parametrize("packing", ["zip", "gztar"])
def test_zones_in_a_folder_of_an_archive(packing, tmp_path):
    (folder := tmp_path / "in" / "zones").mkdir(parents=True)
    town_zones(folder / "zones.geojson", "abc")
    assert town(grid=shutil.make_archive(tmp_path / "zones", packing, folder.parent)).cells == 3


def test_a_projected_zone_across_the_antimeridian(tmp_path):
    to_metres = pyproj.Transformer.from_crs(4326, 3460, always_xy=True).transform
    island = shapely.transform(shapely.box(179.9, -17, 180.1, -16), to_metres, interleaved=False)
    file = write_zones(tmp_path / "z.geojson", [({"id": 1}, shapely.geometry.mapping(island))])
    area = town(bbox=None, grid=file, zone_crs=3460)
    rows = [{**fix(lon, 0, 0), "lat": -16.5, "lon": lon} for lon in (179.95, -179.95, 179.4, 0.5)]
    inside = [crowdveil.aggregate(table(some), area).to_numpy().sum() for some in (rows, rows[:2])]
    assert inside == [2, 2]


def test_a_projected_zone_round_a_pole_is_refused(tmp_path):
    disc = shapely.geometry.mapping(shapely.Point(0, 0).buffer(1e6))
    with pytest.raises(crowdveil.InputError, match="surrounds a pole"):
        town(bbox=None, grid=write_zones(tmp_path / "z.geojson", [({}, disc)]), zone_crs=3031)


def test_files_that_seem_to_state_a_coordinate_system_but_do_not(tmp_path):
    high = [({"id": 1}, shapely.geometry.mapping(shapely.force_3d(IN_METRES[0])))]
    assert town(grid=write_zones(tmp_path / "z.geojson", high), zone_crs=2154).cells == 1
    unknown = {"crs": 'LOCAL_CS["Undefined",UNIT["metre",1]]', "geometry_type": "Polygon"}
    pyogrio.raw.write(file := tmp_path / "z.gpkg", shapely.to_wkb(IN_METRES), [], [], **unknown)
    assert town(grid=file, zone_crs=2154).cells == 3


def test_no_layer_is_taken_for_the_zones_by_its_place_in_the_file(tmp_path):
    shapes, kind = shapely.to_wkb(IN_METRES), {"crs": "EPSG:2154", "geometry_type": "Polygon"}
    for layer, some in {"wards": shapes, "outline": shapes[:1]}.items():
        pyogrio.raw.write(tmp_path / "z.gpkg", some, [], [], layer=layer, **kind)
    with pytest.raises(InputError, match="'wards', 'outline'"):
        town(grid=tmp_path / "z.gpkg")


def test_ids_that_are_numbers(tmp_path):
    def ids(file, **options):
        return unpack(town(grid=file, **options))[0].ids().to_pylist()

    shape = shapely.box(5, 45, 5.01, 45.01)
    feature = {"type": "Feature", "properties": {}, "geometry": shape.__geo_interface__}
    features = [feature | {"id": number} for number in (36061000100, -4)]
    (file := tmp_path / "a.geojson").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    assert ids(file) == ["36061000100", "-4"]
    values = [np.array([11, 30]), np.array([36061000100.0, 36061000200.0])]
    layer = {"geometry_type": "Polygon", "crs": "EPSG:4326"}
    pyogrio.raw.write(
        file := tmp_path / "a.gpkg", shapely.to_wkb([shape] * 2), values, ["fid", "GEOID"], **layer
    )
    assert ids(file) == ["36061000100", "36061000200"]
    assert ids(file, zone_id="fid") == ["11", "30"]


@pytest.mark.parametrize(
    ("bbox", "cells"),
    [
        ("0,89,10,90", "h3:4"),
        ("-180,-90,180,-88", "h3:3"),
        ("-180,-90,180,90", "h3:0"),
        ("179.9,-17,-179.9,-16.9", "h3:6"),
        ("179.9,-17,-179.9,-16.9", "3km"),
    ],
)
def test_at_the_edges_of_the_map_each_point_has_a_cell_whose_outline_holds_it(bbox, cells):
    grid, rng = unpack(town(bbox=bbox, grid=cells))[0], np.random.default_rng(0)
    west, south, _, north = grid.box.degrees
    lon = (west + rng.random(2000) * grid.box.width / 1e7 + 180) % 360 - 180
    lat = rng.uniform(south, north, 2000)
    found, outlines = grid.locate(lat, lon), grid.features(np.arange(grid.size))
    assert found.min() >= 0
    assert shapely.is_valid(outlines).all()
    assert np.abs(shapely.get_coordinates(outlines)).max() <= 180
    assert shapely.intersects_xy(outlines[found], lon, lat).mean() > 0.995
