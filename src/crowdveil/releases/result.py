"""A release, as its users hold it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.estimate.intervals import total_interval
from crowdveil.estimate.protocol import Estimate
from crowdveil.model.area import describe_area
from crowdveil.model.claims import guarantee_facts, weak_claim
from crowdveil.model.display import Facts
from crowdveil.model.progress import working
from crowdveil.model.publication import Publication
from crowdveil.model.selection import Cells, Times, select_cells, select_steps
from crowdveil.pages.page import render_page
from crowdveil.pages.wording import leakage_in_words
from crowdveil.releases.methods import estimate_counts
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
        # An older release is shown as it was stored, without the defaults of later fields.
        older = self._publication.older
        manifest = (older or self._publication).manifest
        return manifest.model_dump(mode="json", exclude_unset=older is not None)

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
            self._known_estimate = estimate_counts(made.measured, made.grid, made.period)
        return self._known_estimate

    def _title(self) -> str:
        manifest = self._publication.manifest
        kind = "" if manifest.counted == "people" else f" ({manifest.counted})"
        title = ("Release of simulated data" if manifest.simulated else "Release") + kind
        weak = weak_claim(manifest.privacy, manifest.noun, manifest.leakage is not None)
        return f"{title}. {weak}" if weak else title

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
            label = "Worst case" if manifest.leakage else "Guarantee"
            facts |= guarantee_facts(privacy, manifest.noun, label)
        if manifest.leakage:
            facts["Leakage"] = leakage_in_words(manifest.leakage)
        elif privacy:
            last = publication.parts[-1]
            caps, own = last.terms.caps, " in the last part" * bool(manifest.parts)
            chosen = ", chosen privately" if caps.chosen_privately else ""
            per = privacy.unit.called(manifest.noun)
            facts["Cap"] = f"{caps.max_steps:,} {caps.of} per {per}{own}{chosen}"
            facts["Noise"] = f"standard deviation {last.noise_variance**0.5:,.1f} before estimation"
        return facts | {f"Note {number}": note for number, note in enumerate(manifest.warnings, 1)}


def open_release(folder: str | os.PathLike[str]) -> Release:
    """Opens a release folder, of this or any earlier format.

    Args:
        folder: One that `release` wrote.

    Example:
        >>> city = crowdveil.simulate(people=500, days=1)
        >>> _ = crowdveil.release(city.table, city.area("5km"), epsilon=1, output="monday")
        >>> crowdveil.open_release("monday").manifest["privacy"]["epsilon"]
        1.0
    """
    return Release(read_folder(Path(folder)))
