"""A release, as its users hold it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.estimate.estimators import estimate_counts
from crowdveil.estimate.intervals import total_interval
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.area import describe_area
from crowdveil.model.counted import Counted
from crowdveil.model.display import Facts
from crowdveil.model.manifest import FORMAT_VERSION
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.model.rounding import figure_above
from crowdveil.model.selection import Cells, Times, select_cells, select_steps
from crowdveil.model.unit import Unit
from crowdveil.pages.page import render_page
from crowdveil.pages.wording import leakage_in_words
from crowdveil.store.folder import read_folder, write_folder
from crowdveil.store.tables import count_rows


@dataclass(frozen=True)
class Total:
    """A sum of counts with its 90% interval. Someone present for three steps adds three."""

    count: float
    low: float
    high: float


class Release(Facts):
    """Counts that may be published. Made by `release`, or opened with `open_release`."""

    def __init__(self, publication: Publication, estimate: Estimate | None = None) -> None:
        self._publication, self._known_estimate = publication, estimate

    @property
    def table(self) -> pa.Table:
        """Every cell and step, as in `counts.parquet`. `.to_pandas()` converts it."""
        publication = self._publication
        rows = count_rows(publication.grid, publication.period, publication.columns)
        return pa.Table.from_batches(rows)

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of `manifest.json`."""
        manifest = self._publication.manifest
        # An older release is shown as it was stored, without the defaults of later fields.
        older = manifest.format_version < FORMAT_VERSION
        return manifest.model_dump(mode="json", exclude_unset=older)

    def total(self, cells: Cells = None, times: Times = None) -> Total:
        """The sum of `count` over some cells and steps, with its own 90% interval.

        Adding up `low` and `high` would not give a valid interval. This spends no budget.

        Args:
            cells: One or more values of the `cell` column. All cells if left out.
            times: A date, for that local day; the start of a step; a list of either; or a tuple
                `(start, end)`, of which the end is outside. The whole period if left out.
        """
        publication = self._publication
        in_cells = select_cells(publication.grid, cells)
        in_steps = select_steps(publication.period, times)
        chosen = np.ix_(in_steps, in_cells)
        count = float(publication.estimates.count[chosen].sum())
        return Total(round(count, 3), *total_interval(self._estimate, in_steps, in_cells, count))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the release into a new or empty folder, whole or not at all."""
        with working("Writing the release"):
            page = render_page(self._publication, self._estimate)
            write_folder(self._publication, page, Path(folder))

    @property
    def _estimate(self) -> Estimate:
        if self._known_estimate is None:
            made = self._publication
            self._known_estimate = estimate_counts(
                made.manifest, made.measurements, made.model, made.grid, made.period
            )
        return self._known_estimate

    def _title(self) -> str:
        manifest = self._publication.manifest
        events = " (events)" if manifest.counted is Counted.EVENTS else ""
        return ("Release of simulated data" if manifest.simulated else "Release") + events

    def _facts(self) -> dict[str, str]:
        publication = self._publication
        manifest, privacy = publication.manifest, publication.manifest.privacy
        facts = {"Area": describe_area(publication.grid, publication.period)}
        if choice := manifest.area_choice:
            facts["Box (W,S,E,N)"] = ",".join(map(str, manifest.area.bbox))
            options = ", ".join(f"--{name}" for name in choice.chosen)
            facts["Chosen privately"] = f"{options}, with {choice.budget_share:.0%} of the budget"
        if manifest.parts:
            facts["Appended"] = f"from {manifest.parts[-1].start}, as part {len(manifest.parts)}"
        if privacy:
            facts["Worst case" if manifest.leakage else "Guarantee"] = (
                f"ε = {figure_above(privacy.epsilon)}, δ = {privacy.delta:g} per {privacy.unit}"
            )
            facts["Whole period"] = f"ε = {figure_above(privacy.epsilon_whole_period)} per person"
        if manifest.leakage:
            facts["Leakage"] = leakage_in_words(manifest.leakage)
        elif privacy:
            chosen = ", chosen privately" if manifest.caps.chosen_privately else ""
            cap = f"{manifest.caps.max_steps:,} {manifest.counted.capped}"
            each = " in each part" if manifest.parts and privacy.unit is Unit.PERSON else ""
            facts["Cap"] = f"{cap} per {privacy.unit}{each}{chosen}"
            noise = publication.measurements["counts"].noise
            facts["Noise"] = f"standard deviation {noise.variance**0.5:,.1f} before estimation"
        return facts | {f"Note {number}": note for number, note in enumerate(manifest.warnings, 1)}


def open_release(folder: str | os.PathLike[str]) -> Release:
    """Opens a release folder."""
    return Release(read_folder(Path(folder)))
