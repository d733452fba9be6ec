"""`Obfuscator`: the same distortion for fixes that arrive one at a time."""

import math
from datetime import datetime
from typing import Unpack

import numpy as np

from crowdveil.api.track_planning import (
    as_tracks,
    checked_sizes,
    plan_from,
    read_prior,
    warn_if_off_target,
)
from crowdveil.leakage.track.pdpr import TrackRun
from crowdveil.leakage.uniforms import system_uniforms
from crowdveil.model.errors import InputError
from crowdveil.model.period import time_zone
from crowdveil.read.options import Reading, ReadOptions, Traces


class Obfuscator:
    """Distorts one person's fixes as they come, with the operating system's randomness.

    It is not differentially private, and the prior is assumed known to the observer. The
    arguments are as for `obfuscate`.
    """

    def __init__(
        self,
        prior: Traces,
        *,
        distortion: str | float,
        grid: str | float | None = None,
        tz: str | None = None,
        **reading: Unpack[Reading],
    ) -> None:
        sizes = checked_sizes(distortion, grid)
        options, self._zone = ReadOptions.parse(**reading), time_zone(tz)
        rows = read_prior(prior, options, self._zone)
        plan = plan_from(as_tracks(rows), *sizes)
        warn_if_off_target("On the prior, the", plan.rehearsed, plan.displacement)
        self._run, self._latest = TrackRun(plan, system_uniforms), -math.inf

    def step(self, time: datetime, lat: float, lon: float) -> tuple[float, float]:
        """The latitude and longitude to share in place of this fix."""
        if not isinstance(time, datetime):
            raise InputError(f"The time must be a datetime, not {time!r}.")
        if not (abs(lat) <= 90 and abs(lon) <= 180):
            raise InputError("The latitude or the longitude is out of range, or NaN.")
        seconds = time.replace(tzinfo=time.tzinfo or self._zone).timestamp()
        if seconds < self._latest:
            raise InputError(f"Fixes must come in order, and {time} is before the previous one.")
        self._latest = seconds
        shared_lat, shared_lon = self._run.step(seconds, np.array([lat, lon], float)).point.tolist()
        return shared_lat, shared_lon
