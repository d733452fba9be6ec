"""The few plain sentences that a release's page opens with."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crowdveil.estimate.intervals import Z_90, below_highest
from crowdveil.model.arrays import Floats, Mask
from crowdveil.model.claims import protection_in_words
from crowdveil.model.flows import FlowTable
from crowdveil.model.period import DAY, HOUR
from crowdveil.model.publication import Publication
from crowdveil.pages.kinds import Kind
from crowdveil.pages.view import View
from crowdveil.pages.wording import (
    about,
    likely,
    listed,
    moment_in_words,
    period_in_words,
    step_in_words,
)

_LEAST_ALIKE = 3  # frames, to know what is usual
_LEAST_DAYS = 5
_NOTHING_UNUSUAL = "Nothing stood far out from the usual. A small change would not show here."
_LIKE_DAYS = 15  # the most that a frame is compared with


@dataclass(frozen=True, eq=False)
class Summary:
    made: Publication
    kind: Kind
    view: View
    names: list[str]  # of the cells shown
    total: Callable[[Mask, Mask], tuple[float, float, float]]  # with its interval
    overall: tuple[float, float, float]
    pairs: FlowTable | None  # over the whole period

    def lead(self, where: str) -> str:
        """What was counted."""
        made, manifest = self.made, self.made.manifest
        verb = "shows" if manifest.confidential else "estimates"
        each = f", each {self._step}" * (made.period.steps > 1)
        column, by = manifest.definitions.column, list(manifest.definitions.by)
        return (
            f"This page {verb} how many {self.kind.things} {self.kind.counted} {where}{each}, for "
            f"{period_in_words(made.period)}."
            + (f" {self._in_all()}" if self._says_something else "")
            + (f" The figures can be split by {column}: {listed(by)}." if by else "")
        )

    def sentences(self) -> dict[str, str]:
        manifest, said = self.made.manifest, {}
        if self._says_something:
            said["Busiest"] = " ".join(filter(None, [self._places(), self._pair(), self._times()]))
            found = [each for each in (self._odd_place(), self._odd_day()) if each is not None]
            if found:
                said["Unusual"] = " ".join(filter(None, found)) or _NOTHING_UNUSUAL
        said["How sure"] = self._how_sure()
        said["Who is protected"] = (
            "Nobody. These figures have no noise, and can give one person’s trips away."
            if manifest.confidential
            else protection_in_words(manifest.privacy, manifest.noun)
        )
        return said

    @property
    def _says_something(self) -> bool:
        return not self.made.manifest.too_little_data and bool(self._counts.any())

    @cached_property
    def _counts(self) -> Floats:
        return self.view.summed(self.made.estimates.count)

    @cached_property
    def _by_step(self) -> Floats:
        totals: Floats = self.made.estimates.count.sum(axis=1, dtype=float)
        return totals

    @property
    def _step(self) -> str:
        return step_in_words(self.made.period.every)

    @property
    def _divisor(self) -> int:
        return 1 if self.kind.adds_up else self.made.period.steps

    @property
    def _everywhere(self) -> Mask:
        return np.ones(self.made.grid.size, np.bool_)

    def _figure(self, count: float, low: float, high: float, things: str = "") -> str:
        if self.made.manifest.confidential:
            return f"{about(count)} {things}".strip()
        return f"about {about(count)} {things}".strip() + f" ({likely(low, high)})"

    def _in_all(self) -> str:
        count, low, high = (each / self._divisor for each in self.overall)
        figure = self._figure(count, low, high, self.kind.in_all)
        if self._divisor == 1:
            return f"In all there were {figure}."
        return f"On average the whole area had {figure} each {self._step}."

    def _places(self) -> str:
        sums = self._counts.sum(axis=0) / self._divisor
        top = [cell for cell in np.argsort(-sums, kind="stable")[:3] if sums[cell] > 0]
        roughly = "" if self.made.manifest.confidential else "about "
        first, *others = [f"“{self.names[cell]}”" for cell in top]
        how = self.kind.ways[0] + " on average" * (self._divisor > 1)
        figure = f"{roughly}{about(sums[top[0]])} {self.kind.things}{how}"
        then = f" Next came {listed(others)}." if others else ""
        return f"The busiest place was {first}, with {figure}.{then}"

    def _pair(self) -> str:
        pairs = self.pairs
        if not pairs or not (moving := pairs.count * (pairs.origin != pairs.destination)).any():
            return ""
        row = int(moving.argmax())
        count, low, high = (x[row] / self._divisor for x in (pairs.count, pairs.low, pairs.high))
        origin, destination = self.names[pairs.origin[row]], self.names[pairs.destination[row]]
        figure = self._figure(count, low, high)
        return f"The largest flow was from “{origin}” to “{destination}”: {figure}."

    def _times(self) -> str:
        period, totals = self.made.period, self._by_step
        if period.steps == 1:
            return ""
        peak = int(totals.argmax())
        count, low, high = self.total(np.arange(period.steps) == peak, self._everywhere)
        luck = _luck(low, high, period.steps)  # But no peak is below the average.
        low = math.floor(max(low - luck, self.overall[1] / period.steps))
        figure = self._figure(count, low, high, self.kind.in_all)
        said = f"The highest total was {figure}, for {moment_in_words(period, peak)}."
        if period.slots_per_day < 4 or len(period.day_starts) < 3:
            return said
        _, first, slot = np.unique(period.slot_of_step, return_index=True, return_inverse=True)
        means = np.bincount(slot, totals) / np.bincount(slot)
        if means.max() < 1.25 * means.min():
            return said
        most, least = (period.local_starts[first[at]] for at in (means.argmax(), means.argmin()))
        return f"Days were busiest around {most:%H:%M} and quietest around {least:%H:%M}. {said}"

    def _odd_day(self) -> str | None:
        """The day furthest from the median one, if the noise cannot explain it."""
        period = self.made.period
        days = period.day_of_step
        whole = np.flatnonzero(np.diff(period.day_starts, append=period.end) >= DAY - HOUR)
        if period.step_seconds > DAY or period.straddles_midnight or len(whole) < _LEAST_DAYS:
            return None
        levels = np.bincount(days, self._by_step) / (1 if self.kind.adds_up else np.bincount(days))
        usual = float(np.median(levels[whole]))
        day = whole[np.abs(levels[whole] - usual).argmax()]
        if abs(levels[day] - usual) <= 0.3 * usual:
            return ""
        per = 1 if self.kind.adds_up else int((days == day).sum())
        count, low, high = (each / per for each in self.total(days == day, self._everywhere))
        luck = _luck(low, high, len(whole))
        if low - luck < 1.1 * usual and high + luck > 0.9 * usual:
            return ""
        start = period.local(int(period.day_starts[day]))
        return (
            f"{start:%A} {start.day} {start:%B %Y} was {'busy' if count > usual else 'quiet'}: the "
            f"whole area had {self._figure(count, low, high, self.kind.in_all)}"
            f"{' on average' * (per > 1)}, against about {about(usual)} on a typical day."
        )

    def _odd_place(self) -> str | None:
        """The place and time furthest above the like times. None if nothing is usual yet."""
        period, view, estimates = self.made.period, self.view, self.made.estimates
        counts, (low, high) = self._counts, map(view.summed, (estimates.low, estimates.high))
        daily = period.step_seconds * view.stride < DAY
        alike = period.slot_of_step[view.starts] if daily else 0 * view.starts
        usual, is_weekend = np.full(counts.shape, np.inf), period.weekday_of_step[view.starts] > 4
        for label in np.unique(alike):
            frames = np.flatnonzero((alike == label) & (view.lengths == view.stride))
            for some in np.array_split(frames, len(frames) // _LIKE_DAYS + 1):
                if len(some) >= _LEAST_ALIKE:
                    usual[some] = np.median(counts[some], axis=0)
                    if len(free := some[is_weekend[some]]) > 1:  # What each weekend has is usual.
                        own = np.quantile(counts[free], 0.5, axis=0, method="lower")
                        usual[free] = np.maximum(usual[free], own)
        if not (known := np.isfinite(usual)).any():
            return None
        level = np.where(known, usual, 0)
        # Counts vary by chance, by the noise, and by a quarter or so from one day to another.
        spread = np.sqrt(((high - low) / (2 * Z_90)) ** 2 + 1 + counts + (level / 4) ** 2)
        scores = np.where(known & (low > 1.5 * level), (counts - level) / spread, 0)
        frame, cell = map(int, np.unravel_index(scores.argmax(), scores.shape))
        if scores[frame, cell] < below_highest(scores.size):
            return ""
        per = 1 if self.kind.adds_up else view.stride
        count, lowest, highest, typical = (x[frame, cell] / per for x in (counts, low, high, usual))
        things = self.kind.things + self.kind.ways[0]
        return (
            f"For {view.caption(frame)}, “{self.names[cell]}” had "
            f"{self._figure(count, lowest, highest, things)}, where about {about(typical)} is "
            f"usual{' at that time of day' * daily}."
        )

    def _how_sure(self) -> str:
        manifest, estimates = self.made.manifest, self.made.estimates
        if manifest.confidential:
            return "The figures are exact for the source data."
        if manifest.too_little_data:
            return "Not sure at all: there is too little data for the noise. Do not rely on this."
        top = self.view.busiest[:5]
        reach = float(np.median(estimates.high[:, top] - estimates.low[:, top])) / 2
        one = f"one {'step' if ' ' in self._step else self._step}’s"
        one = one if self.made.period.steps > 1 else "a"
        return (
            "Every figure is an estimate, with a likely range that holds the true number about "
            f"nine times in ten. In the busiest places, {one}"
            f" figure is good to about {max(math.ceil(reach), 1):,} either way. Places or times "
            "whose ranges overlap may really be in the other order."
        )


def _luck(low: float, high: float, among: int) -> float:
    """How much further an interval must reach, for having been picked out of so many."""
    return (below_highest(among) / Z_90 - 1) * (high - low) / 2
