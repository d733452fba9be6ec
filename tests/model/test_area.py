"""An area's days are its own, unless it is told otherwise."""

import pytest
from builders import town, town_zones

from crowdveil import InputError
from crowdveil.model.area import in_default_zone, unpack, zone_at
from crowdveil.model.area_request import AreaRequest
from crowdveil.model.box import Box
from crowdveil.model.period import time_zone

MIDNIGHT = 1_715_558_400  # as 2024-05-13 begins in UTC


def begins(area):
    period = unpack(area)[1]
    return period.zone.key, (period.start - MIDNIGHT) / 3600


def test_the_zone_is_that_of_the_centre(tmp_path):
    assert zone_at(Box.parse("-122.53,37.60,-122.35,37.83")).key == "America/Los_Angeles"
    assert zone_at(Box.parse("176.9,-18.5,-179.9,-17")).key == "Pacific/Fiji"
    zones = town_zones(tmp_path / "zones.geojson", "abc")
    for place in ({}, {"bbox": None, "grid": zones}):
        assert begins(town(tz=None, **place)) == ("Europe/Paris", -2)


def test_a_default_zone_gives_way_to_a_given_one():
    tokyo, area = time_zone("Asia/Tokyo"), town(tz=None)
    assert begins(in_default_zone(area, tokyo)) == ("Asia/Tokyo", -9)
    assert begins(area) == begins(in_default_zone(area, None)) == ("Europe/Paris", -2)
    assert begins(in_default_zone(town(), tokyo)) == ("UTC", 0)


def test_a_request_knows_its_zone_if_it_has_a_place(tmp_path):
    zones = town_zones(tmp_path / "zones.geojson", "abc")
    for request, zone, known in [
        (AreaRequest({"grid": "1km"}, tz=None), "UTC", False),
        (AreaRequest({"bbox": "5,45,6,46"}), "Europe/Paris", True),
        (AreaRequest({"grid": zones}), "Europe/Paris", True),
        (AreaRequest({"bbox": "5,45,6,46"}, tz="Asia/Tokyo"), "Asia/Tokyo", True),
    ]:
        assert (request.zone.key, request.zone_is_known) == (zone, known)


def test_a_capital_m_could_be_a_month():
    for make in (town, lambda every: AreaRequest({"every": every})):
        with pytest.raises(InputError, match="months or minutes"):
            make(every="1M")
    assert [town(every=every).steps for every in ("1H", "30MIN", "30m", "1D")] == [48, 96, 96, 2]


@pytest.mark.parametrize(
    ("every", "starts"),
    [
        ("1w", "02-28 03-04 03-11 03-18 03-25 04-01"),
        ("2w", "02-28 03-11 03-25"),
        ("1mo", "02-28 03-01 04-01"),
        ("all", "02-28"),
    ],
)
def test_weeks_and_months_begin_at_local_midnight(every, starts):
    _, period = unpack(town(start="2024-02-28", end="2024-04-03", every=every, tz="Europe/Paris"))
    assert [f"{each:%m-%d %H}" for each in period.local_starts] == [
        f"{day} 00" for day in starts.split()
    ]
