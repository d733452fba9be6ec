"""Public data sets as they are distributed. These skip when ../shared/data is absent."""

import pandas as pd
import pytest
from builders import grids, rmse

import crowdveil

BIKE_STARTS = "person=bikeid,time=starttime,lat=start station latitude,lon=start station longitude"


def test_the_cab_week(shared_data, cabs, seeded):
    area = crowdveil.Area(
        bbox="-122.53,37.60,-122.35,37.83",
        grid="0.01deg",
        start="2008-05-19",
        end="2008-05-26",
        tz="UTC",
    )
    found = crowdveil.inspect(shared_data / "cabspotting")  # still in its two archives
    assert (found.people, found.rows, found.dropped) == (536, 11_219_955, {})
    truth = crowdveil.aggregate(cabs, area).to_numpy()
    assert rmse(0, truth) == pytest.approx(4.09, abs=0.005)
    release = crowdveil.release(cabs, area, epsilon=1, unit="person-day")
    assert rmse(*grids(release, "count"), truth) < 3.93 / 2.3


def test_check_ins_without_a_header(shared_data):
    found = crowdveil.inspect(shared_data / "gowalla_nyc")
    assert (found.people, found.rows) == (7115, 138_957)


def test_vessels_in_new_yorks_zones(shared_data):
    file = shared_data / "ais_ny_harbor" / "NYHarbor_2020_06_30_first_hour.csv.gz"
    assert crowdveil.inspect(file).people == pd.read_csv(file)["MMSI"].nunique()
    for zones in ("nyc_taxi_zones_shapefile.tar.gz", "MODZCTA_2010_WGS1984.geo.json"):
        area = crowdveil.Area(
            grid=shared_data / "zones" / zones, start="2020-06-30", end="2020-07-01", tz="UTC"
        )
        assert 0 < crowdveil.aggregate(file, area).to_numpy().sum() < crowdveil.inspect(file).people


def test_bikes_read_unless_a_spreadsheet_ate_their_times(shared_data):
    bikes = shared_data / "citibike"
    sound = crowdveil.inspect(bikes / "JC-202101-citibike-tripdata.csv.gz", columns=BIKE_STARTS)
    assert sound.rows == 11_624
    assert crowdveil.inspect(bikes / "JC-202101-citibike-tripdata.csv.gz").rows == 2 * sound.rows
    for columns in (None, BIKE_STARTS):
        with pytest.raises(crowdveil.InputError, match="unreadable time"):
            crowdveil.inspect(bikes / "JC-201801-citibike-tripdata.csv.gz", columns=columns)


def test_gpx_tracks_with_and_without_times(shared_data):
    found = crowdveil.inspect(shared_data / "gpx")
    points = sum(file.read_text().count("<trkpt") for file in (shared_data / "gpx").iterdir())
    assert (found.people, found.first.year) == (5, 1901)
    assert found.rows + found.dropped["unreadable time"] == points
