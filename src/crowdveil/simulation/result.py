"""What `simulate` gives."""

from dataclasses import dataclass
from datetime import timedelta

import pyarrow as pa

from crowdveil.model.area import Area
from crowdveil.model.display import Facts
from crowdveil.simulation.city import BBOX, STADIUM, to_degrees
from crowdveil.simulation.movement import CROWD_HOURS
from crowdveil.simulation.traces import FIRST_DAY, crowd_day, simulate_fixes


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

    def area(self, grid: str = "500m", every: str | None = None) -> Area:
        """The whole city, for all its days: by the hour, or as one step for flows and homes."""
        end = FIRST_DAY + timedelta(days=self.days)
        return Area(bbox=BBOX, grid=grid, start=FIRST_DAY, end=end, every=every, tz="UTC")

    def _title(self) -> str:
        return "Simulated city (none of these people exist)"

    def _facts(self) -> dict[str, str]:
        lat, lon = to_degrees(STADIUM)
        end = FIRST_DAY + timedelta(days=self.days)
        return {
            "People": f"{self.people:,}, with homes and jobs, and taxis and buses",
            "Area": f"--bbox={','.join(map(str, BBOX))} --grid 500m --start {FIRST_DAY:%Y-%m-%d} "
            f"--end {end:%Y-%m-%d}",
            "Sudden crowd": f"{crowd_day(self.days):%Y-%m-%d}, {CROWD_HOURS[0]:.0f}:00 to "
            f"{CROWD_HOURS[1]:.0f}:00 UTC, at latitude {lat:.4f}, longitude {lon:.4f}",
        }
