"""From entropy, exact or noisy, to the finished maps. It is handed no traces."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np

from crowdveil.estimate.neighbours import Neighbours
from crowdveil.fleets.caveats import fleet_caveats
from crowdveil.fleets.entropy import estimate_entropy
from crowdveil.fleets.heatmap import correlation_heatmap
from crowdveil.fleets.manifest import FleetManifest, FleetTerms, Form
from crowdveil.fleets.maps import FleetMaps
from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.grid import Grid
from crowdveil.model.manifest import AreaRecord
from crowdveil.model.measurement import Measurement
from crowdveil.model.period import Period


@dataclass(frozen=True)
class Mapper:
    grid: Grid
    period: Period
    fleets: list[str]
    inputs: int
    form: Form
    max_visits: int | None
    cca: tuple[int, float] | None  # for two fleets: the components and the ridge
    simulated: bool
    noun: str

    def exact(self, entropy: Floats) -> FleetMaps:
        for label, values in zip(self.fleets, entropy, strict=True):
            if self.cca and (values == values[:, :1]).all():
                cause = "is the same in every cell"
                if not values.any():
                    cause = "is zero everywhere, as no two of its vehicles share a cell and a step"
                raise InputError(
                    f"The entropy of fleet {label} {cause}, so nothing can correlate with it. "
                    "Change --grid or --every, and check --columns person=."
                )
        return self._maps(entropy, None, {}, [])

    def estimated(
        self, terms: FleetTerms, measurements: Mapping[str, Measurement], sampler: str
    ) -> FleetMaps:
        neighbours = Neighbours.of(self.grid)
        estimates = {
            f"fleet {label}" if self.cca else "the fleet": estimate_entropy(
                terms, measurements, number, neighbours
            )
            for number, label in enumerate(self.fleets)
        }
        return self._maps(
            np.stack([estimate.entropy for estimate in estimates.values()]),
            terms,
            measurements,
            [label for label, estimate in estimates.items() if estimate.too_little_data],
            sampler=sampler,
            noise_floors=[round(estimate.noise_floor, 3) for estimate in estimates.values()],
        )

    def _maps(
        self,
        entropy: Floats,
        terms: FleetTerms | None,
        measurements: Mapping[str, Measurement],
        faint: list[str],
        **of_noise: Any,
    ) -> FleetMaps:
        scores = analysis = None
        if self.cca:
            scores, analysis = correlation_heatmap(entropy[0], entropy[1], *self.cca)
        manifest = FleetManifest(
            kind="correlation" if self.cca else "entropy",
            crowdveil_version=version("crowdveil"),
            confidential=terms is None,
            simulated=self.simulated,
            area=AreaRecord.of(self.grid, self.period),
            fleets=self.fleets,
            inputs=self.inputs,
            noun=self.noun,
            form=self.form,
            max_visits=self.max_visits,
            **dict(terms or {}),
            **of_noise,
            cca=analysis,
            too_little_data=bool(faint),
            warnings=fleet_caveats(terms, faint, analysis, self.noun),
        )
        return FleetMaps(manifest, self.grid, self.period, entropy, scores, dict(measurements))
