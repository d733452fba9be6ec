"""What every mechanism is."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from crowdveil.model.arrays import Floats
from crowdveil.model.manifest import Guarantee, Terms
from crowdveil.model.measurement import Measurement
from crowdveil.privacy.noise_source import NoiseSource
from crowdveil.traces.presence import Presence


@dataclass(frozen=True)
class Measured:
    """Public: it depends on the traces only through noise."""

    terms: Terms
    measurements: dict[str, Measurement]
    model: dict[str, Floats] = field(default_factory=dict)  # what was fitted on a public prior


class Mechanism(Protocol):
    """Built from public inputs alone, before the traces are read."""

    def measure(self, presence: Presence, source: NoiseSource) -> Measured: ...


@runtime_checkable
class Priced(Protocol):
    """A mechanism that knows its cost before it draws any noise, as a ledger requires."""

    def guarantee(self) -> Guarantee: ...
