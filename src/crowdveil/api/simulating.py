"""`simulate` and `demo`: the product on a made-up city."""

import os
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from pathlib import Path

import pyarrow as pa

from crowdveil.api.released import Release
from crowdveil.api.releasing import release
from crowdveil.model.area import Area
from crowdveil.model.display import Facts
from crowdveil.model.errors import InputError
from crowdveil.model.output import check_file, check_new_folder, staged
from crowdveil.simulation.city import BBOX, STADIUM, to_degrees
from crowdveil.simulation.movement import CROWD_HOURS
from crowdveil.simulation.traces import FIRST_DAY, crowd_day, simulate_fixes
from crowdveil.store.tables import check_table_name, write_table

_MAX_PERSON_DAYS = 100_000_000
_MAX_DAYS = 3660


@dataclass(frozen=True, repr=False, kw_only=True)
class Simulation(Facts):
    """A simulated city. The same people, days and seed give the same traces."""

    people: int
    days: int
    seed: int

    @property
    def table(self) -> pa.Table:
        """The traces: `person`, `time`, `lat`, `lon`, `mode` and `simulated_by`."""
        return pa.Table.from_batches(simulate_fixes(self.people, self.days, self.seed))

    def area(self, grid: str = "500m", every: str = "1h") -> Area:
        """The whole city, for all its days."""
        end = FIRST_DAY + timedelta(days=self.days)
        return Area(bbox=BBOX, grid=grid, start=FIRST_DAY, end=end, every=every, tz="UTC")

    def _title(self) -> str:
        return "Simulated city (none of these people exist)"

    def _facts(self) -> dict[str, str]:
        lat, lon = to_degrees(STADIUM)
        end = FIRST_DAY + timedelta(days=self.days)
        return {
            "People": f"{self.people:,}, with taxis and buses",
            "Area": f"--bbox={','.join(map(str, BBOX))} --grid 500m --start {FIRST_DAY:%Y-%m-%d} "
            f"--end {end:%Y-%m-%d}",
            "Sudden crowd": f"{crowd_day(self.days):%Y-%m-%d}, {CROWD_HOURS[0]:.0f}:00 to "
            f"{CROWD_HOURS[1]:.0f}:00 UTC, at latitude {lat:.4f}, longitude {lon:.4f}",
        }


def simulate(
    *,
    people: int = 5000,
    days: int = 7,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
) -> Simulation:
    """Simulates a city's traces.

    Args:
        people: Residents, taxis and buses.
        days: From Monday 6 May 2024.
        seed: The same seed gives the same city.
        output: A `.csv` or `.parquet` file to write them to.
    """
    for option, value, least in (("--people", people, 1), ("--days", days, 1), ("--seed", seed, 0)):
        if not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{option} must be a whole number from {least} up, not {value!r}.")
    if days > _MAX_DAYS or people * days > _MAX_PERSON_DAYS:
        raise InputError(
            f"The limits are {_MAX_DAYS:,} days and {_MAX_PERSON_DAYS:,} person-days. Lower "
            "--people or --days."
        )
    if output is not None:
        output = Path(output)
        check_table_name(output)
        check_file(output)
        with staged(output) as draft:
            write_table(simulate_fixes(people, days, seed), draft)
    return Simulation(people=people, days=days, seed=seed)


def demo(output: str | os.PathLike[str] | None = None) -> Release:
    """Releases a week of a simulated city at ε = 1 per person, to show what crowdveil makes."""
    if output is not None:
        check_new_folder(Path(output))
    city = simulate(people=30_000, days=7, seed=1)
    return release(city.table, city.area(), epsilon=1, output=output)
