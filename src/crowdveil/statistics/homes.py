"""Residents by cell. A person has one vote in a step, so nothing is more accurate."""

from dataclasses import dataclass

from crowdveil.kernel import Rule
from crowdveil.statistics.counts import People


@dataclass(frozen=True)
class Homes(People):
    counted, rule = "homes", Rule.HOME
