"""A search of a whole map: which steps, against which baseline, and what it found."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np

from crowdveil.clusters.maps.count_map import CountMap
from crowdveil.clusters.scan.baselines import Baseline, Given, Proportional
from crowdveil.clusters.scan.detection import Cluster, Detection, Scan, detect
from crowdveil.clusters.scan.options import Options, checked_sizes, from_expected
from crowdveil.clusters.scan.other_steps import Calendar, OtherSteps
from crowdveil.model.errors import InputError

_log = logging.getLogger(__name__)

_USUAL_DURATION = 6


@dataclass(frozen=True, eq=False)
class Study:
    map: CountMap
    scan: Scan
    baseline: str  # in words
    gaussian: bool
    found: Detection

    @classmethod
    def of(
        cls, counts: CountMap, options: Options, window: slice | None, longest: int | None
    ) -> Self:
        """A `window` is tested whole, unless `longest` asks for a scan inside it."""
        places, steps = counts.places, window or slice(0, counts.timeline.steps)
        length = steps.stop - steps.start
        if window is None and longest is None:
            longest = min(_USUAL_DURATION, max(length // 2, 1))
        longest = min(longest, length) if longest and length > 1 else None
        if islands := int((places.graph.degrees == 0).sum()):
            _log.warning("%d cells have no neighbour, and can only be clusters alone.", islands)
        baseline, words = _baseline(counts, steps if longest is None else None)
        variance = counts.variance
        if variance is not None:
            variance = checked_sizes(variance, counts.counts, "a variance", places.name)
        background = options.background(
            counts.counts, baseline, counts.noises, places.name, variance, counts.stays
        )
        scan = options.scan(places.graph, steps, longest)
        found = detect(np.nan_to_num(counts.counts), background, scan)
        return cls(counts, scan, words, background.gaussian, found)

    def scale(self, cluster: Cluster) -> float:
        return float(self.map.scale_factors[cluster.steps].mean())


def _baseline(counts: CountMap, window: slice | None) -> tuple[Baseline, str]:
    values, name = counts.counts, counts.places.name
    if counts.expected is not None:
        expected = checked_sizes(counts.expected, values, "an expected count", name)
        expected = expected / counts.scale_factors[:, None]
        if counts.variance is not None:
            return Given(expected), "as given"
        baseline = from_expected(values, expected, counts.noises[0])
        return baseline, "as given" + ", and scaled to the total" * (type(baseline) is not Given)
    if counts.population is not None:
        population = checked_sizes(counts.population, values, "a population", name)
        words = "by population" if np.ptp(population) else "evenly"
        return Proportional(population), f"the total, shared out {words}"
    if window == slice(0, len(values)):
        if len(values) > 1:
            raise InputError(
                "The window holds every step, so none is left to learn the usual counts from. "
                "Shorten it, or give --expected or --population. --expected even finds the places "
                "that are busier than the average."
            )
        return Proportional(np.ones_like(values)), "the total, shared out evenly"
    calendar = Calendar.of(len(values), counts.timeline.period, window)
    if calendar.lone[window or slice(None)].any():
        _log.warning(
            "Only one day is a weekday, or only one a weekend day. With no like day, only a very "
            "large rise can be found on it, and that may be usual for such a day. Add a like day, "
            "or give --expected."
        )
    noise = np.array([noise.variance for noise in counts.noises])
    learnt = OtherSteps(values, calendar, counts.places.graph, 1 / counts.scale_factors, noise)
    return learnt, f"from {calendar.likeness}"
