import numpy as np
import pyarrow as pa
import pytest
from builders import TOWN, fix, table, town, townsfolk

import crowdveil
from crowdveil import InputError

pytestmark = pytest.mark.usefixtures("seeded")

ROWS = table(townsfolk(60, range(0, 72, 4)))
DAILY = town(every="1d")


def with_ids_in(column):
    return ROWS.rename_columns({"person": column})


@pytest.mark.parametrize(
    ("column", "options", "unit"),
    [
        ("taxi_id", {}, "vehicle"),
        ("card", {"columns": "person=card", "unit": "person-day"}, "card-day"),
        ("taxi_id", {"noun": "<cab>"}, "<cab>"),
        ("ride_id", {"columns": "person=ride_id"}, "trip"),
    ],
)
def test_manifest_summary_and_page_name_what_is_protected(column, options, unit, tmp_path):
    made = crowdveil.release(with_ids_in(column), DAILY, epsilon=5, output=tmp_path, **options)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert made.manifest["privacy"]["protects"] == column
    assert f"per {unit}" in repr(made)
    assert f"per {unit}".replace("<", "&lt;").replace(">", "&gt;") in page
    assert "per person" not in repr(made) + page
    assert ("people are not" in repr(made)) == ("people are not" in page) == (unit == "trip")


def test_a_table_with_no_person_is_released_per_trip_only_when_asked(tmp_path):
    trips = ROWS.drop_columns("person")
    with pytest.raises(InputError, match="--unit trip"):
        crowdveil.release(trips, DAILY, epsilon=1)
    made = crowdveil.release(trips, DAILY, epsilon=5, unit="trip", count="events")
    privacy = made.manifest["privacy"]
    assert (privacy["unit"], privacy["protects"]) == ("trip", "@row")
    assert "Trips are protected and people are not" in " ".join(made.manifest["warnings"])
    truth = crowdveil.aggregate(trips, DAILY, unit="trip", count="events").to_numpy().sum()
    assert made.total().count == pytest.approx(truth, rel=0.05)
    assert crowdveil.release(trips, {"end": "2024-05-16"}, append=made).manifest["noun"] == "trip"
    crowdveil.budget_init(ledger := tmp_path / "ledger", epsilon=9)
    with pytest.raises(InputError, match="budget for each person"):
        crowdveil.release(trips, DAILY, epsilon=1, unit="trip", ledger=ledger)


def test_a_release_with_no_meaningful_epsilon_says_so_first(tmp_path):
    made = crowdveil.release(ROWS, DAILY, epsilon=50, output=tmp_path)
    assert "does not hide whether a given person" in repr(made).splitlines()[0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert page.index("No meaningful privacy guarantee") < page.index("<h1")
    assert "meaningful" not in repr(crowdveil.release(ROWS, DAILY, epsilon=5))


def test_days_are_the_ledgers_or_the_earlier_releases_or_the_areas_own(tmp_path):
    area, terms = {**TOWN, "every": "1d"}, {"epsilon": 9, "unit": "person-day"}
    own = crowdveil.release(ROWS, area, **terms)
    assert "Europe/Paris" in repr(own)
    crowdveil.budget_init(ledger := tmp_path / "ledger", **terms, tz="Asia/Tokyo")
    first = crowdveil.release(ROWS, crowdveil.Area(**area), ledger=ledger, **terms)
    assert first.manifest["area"]["start"] == "2024-05-13T00:00:00+09:00"
    later = crowdveil.Area(**area | {"end": "2024-05-16"})
    appended = crowdveil.release(ROWS, later, append=first, ledger=ledger)
    assert appended.manifest["area"]["end"] == "2024-05-16T00:00:00+09:00"


def test_a_ledger_without_a_zone_takes_its_first_runs(tmp_path):
    terms = {"epsilon": 5, "unit": "person-day", "ledger": tmp_path / "ledger"}
    crowdveil.budget_init(terms["ledger"], epsilon=99, unit="person-day")
    with pytest.raises(InputError, match="zone must be known"):
        crowdveil.release(ROWS, {"start": "2024-05-13", "end": "2024-05-15"}, **terms)
    crowdveil.release(ROWS, TOWN, **terms)
    assert crowdveil.budget_show(terms["ledger"]).tz == "Europe/Paris"
    with pytest.raises(InputError, match="--tz Europe/Paris"):
        crowdveil.release(ROWS, town(), **terms)


def test_a_chosen_area_is_counted_in_its_own_zone():
    """Times without an offset are read again once the box has shown the zone."""
    rows = table([fix(f"p{each}", 23.5, each % 6) for each in range(300)])
    naive = rows.set_column(1, "time", rows["time"].cast(pa.timestamp("us")))
    made = crowdveil.release(naive, {"every": "1h", "grid": "5km"}, epsilon=50)
    assert made.manifest["area"]["tz"] == "Europe/Paris"
    assert made.total(times="2024-05-13T23:00").count == pytest.approx(300, rel=0.05)


def test_a_protected_prior_must_identify_the_same_unit():
    rows = table([fix(f"p{n}", hour, n % 5) for n in range(100) for hour in range(-96, 24, 3)])
    start = np.datetime64(TOWN["start"]) - 4
    prior = {"prior": rows.rename_columns({"person": "bike_id"}), "prior_start": str(start)}
    with pytest.raises(InputError, match="prior protects each 'bike_id'"):
        crowdveil.release(
            rows, town(every="3h"), mechanism="pamdrm-agg", prior_epsilon=9, rmse=1, **prior
        )
