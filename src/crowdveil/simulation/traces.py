"""The simulated city's GPS fixes, a batch of people and a day at a time."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.progress import tracked
from crowdveil.simulation.city import City, to_degrees
from crowdveil.simulation.movement import Day, Residents, drive_buses, drive_taxis

FIRST_DAY = datetime(2024, 5, 6, tzinfo=UTC)  # a Monday
SCHEMA = pa.schema(
    [
        ("person", pa.string()),
        ("time", pa.timestamp("ms", "UTC")),
        ("lat", pa.float64()),
        ("lon", pa.float64()),
        ("mode", pa.string()),
        ("simulated_by", pa.string()),  # Releases made from traces with this column say so.
    ]
)
_SHARES = {"taxi": 0.04, "bus": 0.01}
_FIXES_PER_DAY = {"resident": 24, "taxi": 96, "bus": 96}
_GPS_ERROR_KM = 0.015
_BATCH = 20_000


def crowd_day(days: int) -> datetime:
    """The day of the one sudden crowd: the first Thursday, or the last day of a shorter run."""
    return FIRST_DAY + timedelta(days=min(3, days - 1))


def simulate_fixes(people: int, days: int, seed: int | None) -> Iterator[pa.RecordBatch]:
    rng = np.random.default_rng(seed)
    city = City.lay_out(rng)
    fleet = {mode: round(people * share) for mode, share in _SHARES.items()}
    groups = [
        (mode, first, min(_BATCH, size - first))
        for mode, size in {"resident": people - sum(fleet.values()), **fleet}.items()
        for first in range(0, size, _BATCH)
    ]
    for mode, first, size in tracked("Simulating the city", groups):
        ids = pa.array([f"simulated-{mode}-{number}" for number in range(first, first + size)])
        residents = Residents.settle(city, rng, size)
        for date in (FIRST_DAY + timedelta(days=ahead) for ahead in range(days)):
            day = Day(weekend=date.weekday() >= 5, has_crowd=date == crowd_day(days))
            fixes = _FIXES_PER_DAY[mode]
            hours = (np.arange(fixes) + rng.random((size, fixes))) * 24 / fixes
            if mode == "resident":
                places, seen = residents.move(city, rng, day, hours)
            elif mode == "taxi":
                places, seen = drive_taxis(city, rng, day, hours)
            else:
                places, seen = drive_buses(city, day, hours)
            places += rng.normal(0, _GPS_ERROR_KM, places.shape)
            yield _rows(ids, mode, date, hours, places, seen)


def _rows(
    ids: pa.Array, mode: str, date: datetime, hours: Floats, places: Floats, seen: Mask
) -> pa.RecordBatch:
    lat, lon = to_degrees(places[seen])
    seconds = int(date.timestamp()) + (hours[seen] * 3600).astype(np.int64)
    columns = [
        ids.take(np.nonzero(seen)[0]),
        pa.array(seconds * 1000, SCHEMA.field("time").type),
        lat.round(6),
        lon.round(6),
        pa.repeat(mode, len(lat)),
        pa.repeat("crowdveil", len(lat)),
    ]
    return pa.record_batch(columns, schema=SCHEMA)
