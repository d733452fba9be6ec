"""What a run has made public, in the form in which a ledger stores it."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from crowdveil.model.arrays import Floats
from crowdveil.model.errors import InputError
from crowdveil.model.manifest import NoiseRecord
from crowdveil.model.measurement import Measurement

_DAMAGE = (ValueError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, eq=False)
class Drawn:
    """With the public options, it is enough to make the result again without the traces."""

    facts: dict[str, Any]  # anything that JSON holds
    measurements: dict[str, Measurement] = field(default_factory=dict)
    arrays: dict[str, Floats] = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        noise = {name: NoiseRecord.of(m).model_dump() for name, m in self.measurements.items()}
        head = json.dumps({"facts": self.facts, "noise": noise, "arrays": list(self.arrays)})
        noisy = (measurement.noisy for measurement in self.measurements.values())
        np.savez_compressed(packed := io.BytesIO(), head.encode(), *noisy, *self.arrays.values())
        return packed.getvalue()

    @staticmethod
    def facts_in(packed: bytes) -> dict[str, Any]:
        """Empty if it is damaged."""
        try:
            with np.load(io.BytesIO(packed)) as stored:
                return dict(json.loads(stored["arr_0"].item())["facts"])
        except _DAMAGE:
            return {}

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        try:
            with np.load(io.BytesIO(packed)) as stored:
                text, *arrays = stored.values()
        except _DAMAGE as error:
            raise InputError(
                "The result that the ledger stores for this request is damaged. Restore the "
                "ledger's latest copy, or spend the budget again with --fresh."
            ) from error
        head = json.loads(text.item())
        measurements = {
            name: NoiseRecord(**record).measurement(name, arrays.pop(0))
            for name, record in head["noise"].items()
        }
        return cls(head["facts"], measurements, dict(zip(head["arrays"], arrays, strict=True)))
