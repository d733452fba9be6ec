"""A release, as its users hold it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crowdveil.estimate.intervals import total_interval
from crowdveil.estimate.protocol import Estimate
from crowdveil.exports.atlas import Atlas, Exportable
from crowdveil.model.area import describe_area
from crowdveil.model.arrays import Ints, Mask
from crowdveil.model.claims import guarantee_facts, weak_claim
from crowdveil.model.flows import FlowTable
from crowdveil.model.progress import tracked, working
from crowdveil.model.publication import DECIMALS, Estimates, Publication, measured_parts
from crowdveil.model.selection import Cells, Times, select_cells, select_steps, select_value
from crowdveil.pages.kinds import kind_of
from crowdveil.pages.look import Look
from crowdveil.pages.page import render_counts, render_flows
from crowdveil.pages.rendering import Page
from crowdveil.pages.wording import leakage_in_words
from crowdveil.releases.atlas import layers_of, scene_of
from crowdveil.releases.caveats import cap_facts, noise_facts
from crowdveil.releases.flows import EstimatedFlows
from crowdveil.releases.methods import estimate_values, whole_of
from crowdveil.store.flows import flow_rows, margin_rows
from crowdveil.store.folder import read_folder, write_folder
from crowdveil.store.tables import published_rows


@dataclass(frozen=True)
class Total:
    """A sum of counts with its 90% interval. Someone present for three steps adds three."""

    count: float
    low: float
    high: float


class Release(Exportable):
    """Counts that may be published. Made by `release`, or opened with `open_release`.

    Attributes:
        folder: Where it was opened from or last saved, if anywhere.
        is_new: Whether this call measured it, and did not find it in a folder or a ledger.
    """

    folder: Path | None = None
    is_new: bool = True

    def __init__(self, publication: Publication, values: Sequence[Estimate] = ()) -> None:
        self._publication, self._known_values = publication, values
        self._look = Look()

    @property
    def table(self) -> pa.Table:
        """Every cell and step, as in `counts.parquet`."""
        return pa.Table.from_batches(published_rows(self._publication))

    @property
    def manifest(self) -> dict[str, Any]:
        """The contents of `manifest.json`."""
        # An older release is shown as it was stored, without the defaults of later fields.
        older = self._publication.older
        manifest = (older or self._publication).manifest
        return manifest.model_dump(mode="json", exclude_unset=older is not None)

    def total(self, cells: Cells = None, times: Times = None, by: str | None = None) -> Total:
        """The sum of `count` over some cells and steps, with its own 90% interval.

        Adding up `low` and `high` would not give a valid interval. This spends no budget.

        Args:
            cells: One or more values of the `cell` column. All cells if left out.
            times: A date, for that local day; the start of a step; a list of either; or a tuple
                `(start, end)`, of which the end is outside. The whole period if left out.
            by: One value of a breakdown. All together if left out.
        """
        made = self._publication
        in_steps, in_cells = select_steps(made.period, times), select_cells(made.grid, cells)
        return self._total(in_steps, in_cells, select_value(made.manifest.definitions.by, by))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the release into a new or empty folder, whole or not at all."""
        with working("Writing the release"):
            write_folder(self._publication, self._page(), Path(folder))
        self.folder = Path(folder)

    def _page(self) -> Page:
        return render_counts(self._publication, self._values, self._estimate, self._look)

    def _atlas(self) -> Atlas:
        made = self._publication
        return Atlas(
            title=self._title(),
            facts=self._facts() | {"Counts": kind_of(made.manifest).meaning},
            confidential=made.manifest.confidential,
            layers=layers_of(made),
            scene=partial(scene_of, made, self._look.title, self.total),
            manifest=self.manifest,
        )

    def _total(self, steps: Mask, cells: Mask, value: int | None) -> Total:
        made = self._publication
        published = made.estimates if value is None else made.by_value[value]
        count = float(published.count[np.ix_(steps, cells)].sum(dtype=np.float64))
        estimate = self._estimate if value is None else self._values[value]
        return Total(round(count, DECIMALS), *total_interval(estimate, steps, cells, count))

    def _sums(self, of_step: Ints, of_cell: Ints, zones: int, value: int | None) -> Estimates:
        """By the labels of steps and cells."""
        sums = np.zeros((3, int(of_step.max()) + 1, zones))
        for step in tracked("Summing", range(sums.shape[1])):
            for zone in np.setdiff1d(of_cell, [-1]):
                total = self._total(of_step == step, of_cell == zone, value)
                sums[:, step, zone] = total.count, total.low, total.high
        return Estimates(*sums)

    @property
    def _values(self) -> Sequence[Estimate]:
        if not self._known_values:
            made = self._publication
            self._known_values = estimate_values(made.measured, made.grid, made.period)
        return self._known_values

    @cached_property
    def _estimate(self) -> Estimate:
        return whole_of(self._values, self._publication.manifest)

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
        if by := manifest.definitions.by:
            facts["Breakdown"] = f"by {manifest.definitions.column}: {', '.join(by)}"
        if manifest.parts:
            facts["Appended"] = f"from {manifest.parts[-1].start}, as part {len(manifest.parts)}"
        if privacy:
            label = "Worst case" if manifest.leakage else "Guarantee"
            facts |= guarantee_facts(privacy, manifest.noun, label)
        if manifest.leakage:
            facts["Leakage"] = leakage_in_words(manifest.leakage)
        if (privacy and not manifest.leakage) or publication.flows:
            facts |= self._own_facts()
        return facts | {f"Note {number}": note for number, note in enumerate(manifest.warnings, 1)}

    def _own_facts(self) -> dict[str, str]:
        made = self._publication
        last = measured_parts(made.manifest, made.measurements, made.period)[-1]
        return noise_facts(last, made.manifest.noun, bool(made.manifest.parts))


class Flows(Release):
    """Trips between cells. Made by `flows`, or opened with `open_release`."""

    @property
    def table(self) -> pa.Table:
        """The pairs that are listed, as in `flows.parquet`. Any other is near zero."""
        made = self._publication
        rows = flow_rows(self._listed, made.grid, made.period, made.manifest.definitions.by)
        return pa.Table.from_batches(rows)

    @property
    def margins(self) -> pa.Table:
        """The sums of the pairs that leave each cell and that enter it, with their intervals."""
        return pa.Table.from_batches(margin_rows(self._publication))

    def total(
        self, cells: Cells = None, times: Times = None, by: str | None = None, *, to: Cells = None
    ) -> Total:
        """The trips from some cells to others, with a 90% interval. This spends no budget.

        Args:
            cells: The origins. All if left out.
            times: As for a release of counts.
            by: One value of a breakdown. All together if left out.
            to: The destinations. All if left out.
        """
        made = self._publication
        masks = select_steps(made.period, times), *(select_cells(made.grid, c) for c in (cells, to))
        value = select_value(made.manifest.definitions.by, by)
        if not all(mask.any() for mask in masks):
            return Total(0, 0, 0)
        steps, origins, destinations = (mask - 1 for mask in masks)
        sums = self._flows.sums(steps, origins, destinations, value)
        return Total(*(each.item() for each in vars(sums).values()))

    @property
    def _listed(self) -> FlowTable:
        assert self._publication.flows
        return self._publication.flows

    @cached_property
    def _flows(self) -> EstimatedFlows:
        made = self._publication
        values = len(made.manifest.definitions.by)
        return EstimatedFlows(made.measured, made.grid, made.period, values, made.flows)

    def _page(self) -> Page:
        return render_flows(self._publication, self._flows.sums, self._look)

    def _title(self) -> str:
        manifest = self._publication.manifest
        if not manifest.confidential:
            return super()._title()
        return f"Exact {manifest.counted} ({'simulated' if manifest.simulated else 'confidential'})"

    def _own_facts(self) -> dict[str, str]:
        made = self._publication
        listed, manifest = self._listed, made.manifest
        others = f", and any other is at most {manifest.unlisted_high:g}" * bool(manifest.privacy)
        return {
            **(
                cap_facts(made.parts[-1], manifest.noun, bool(manifest.parts))
                if manifest.privacy
                else {}
            ),
            "Trips": f"{listed.count.sum(dtype=np.float64):,.0f}",
            "Rows": f"{len(listed.count):,} are listed{others}",
        }


def open_release(folder: str | os.PathLike[str]) -> Release:
    """Opens a release folder, of this or any earlier format. A folder of flows gives `Flows`.

    Args:
        folder: One that `release` or `flows` wrote.

    Example:
        >>> city = crowdveil.simulate(people=500, days=1)
        >>> _ = crowdveil.release(city.table, city.area("5km"), epsilon=1, output="monday")
        >>> crowdveil.open_release("monday").manifest["privacy"]["epsilon"]
        1.0
    """
    made = read_folder(Path(folder))
    opened = Flows(made) if made.flows else Release(made)
    opened.folder, opened.is_new = Path(folder), False
    opened._look = Look.stored_in(Path(folder))
    return opened
