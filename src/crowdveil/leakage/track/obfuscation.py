"""A whole trace, distorted."""

from dataclasses import dataclass
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from crowdveil.leakage.track.lattice import metres
from crowdveil.leakage.track.movement import Tracks
from crowdveil.leakage.track.pdpr import TrackPlan, TrackRun
from crowdveil.leakage.track.planning import warn_if_off_target
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.display import Facts
from crowdveil.model.progress import tracked

PROTECTION = (
    "This is not differential privacy: it hides exact places and times, but not which steps have "
    "a fix, nor the places and habits in the prior, which is assumed known to the observer."
)


@dataclass(frozen=True, repr=False, kw_only=True)
class Obfuscation(Facts):
    """A distorted trace. `table` may be shared; the figures are for the trace's owner alone."""

    table: pa.Table  # time, lat and lon: a row for each step that has a fix
    mean_displacement: float  # in metres
    bits_per_fix: float | None  # over the fixes inside the model's places, if there were any
    unmodelled_fixes: int  # the others, which got planar Laplace noise
    cell_size: float  # in metres
    places: int
    step: int  # in seconds

    def _title(self) -> str:
        return PROTECTION

    def _facts(self) -> dict[str, str]:
        facts = {
            "Fixes": f"{len(self.table):,}: the first in each step of {self.step / 60:,.0f} min, "
            "dated at the step's start",
            "Grid": f"{self.cell_size:,.0f} m, with {self.places:,} places in the model",
            "Mean displacement": f"{self.mean_displacement:,.0f} m",
            "Leakage": "not measured, since no fix was where the prior has been",
        }
        if self.bits_per_fix is not None:
            facts["Leakage"] = (
                f"{self.bits_per_fix:.3f} bits a fix about its place, by the prior's model"
            )
        if self.unmodelled_fixes:
            facts["Far from the prior"] = (
                f"{self.unmodelled_fixes:,} fixes got planar Laplace noise, and are not in the "
                "leakage. A long stay there can be found by averaging."
            )
        return facts | {"Note": "These figures are for the trace's owner alone."}


def distorted(true: Tracks, plan: TrackPlan, zone: ZoneInfo) -> Obfuscation:
    """`true` is on the plan's steps, so neither the rows nor the run see an exact time."""
    run, fixes = TrackRun(plan, system_uniforms), range(len(true.seconds))
    released = [
        run.step(true.seconds[fix], true.points[fix]) for fix in tracked("Distorting", fixes)
    ]
    points = np.array([fix.point for fix in released])
    bits = [fix.bits for fix in released if fix.bits is not None]
    times = pa.array(true.seconds.astype(np.int64) * 10**6, pa.timestamp("us", zone.key))
    result = Obfuscation(
        table=pa.table({"time": times, "lat": points[:, 0], "lon": points[:, 1]}),
        mean_displacement=float(metres(true.points, points).mean()),
        bits_per_fix=float(np.mean(bits)) if bits else None,
        unmodelled_fixes=len(fixes) - len(bits),
        cell_size=plan.movement.places.lattice.size,
        places=len(plan.movement.places.cells),
        step=plan.step,
    )
    warn_if_off_target("The", result.mean_displacement, plan.displacement)
    return result
