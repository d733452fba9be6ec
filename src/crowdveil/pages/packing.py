"""A page's data as one small piece of text, which `assets/unpacking.js` reads."""

import base64
import gzip
import json
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Rounded:
    """An array that is sent as whole multiples of 1 / `per_unit`, and arrives flat."""

    values: np.ndarray
    per_unit: float = 1000


def packed(facts: object) -> str:
    """JSON on one line, then the bytes of its arrays. It is inert, whatever a zone is called."""
    tail = bytearray()

    def array(each: Rounded) -> dict[str, list[float]]:
        whole = np.rint(each.values.ravel().astype(np.float64) * each.per_unit).astype("<i8")
        unsigned = (whole << 1) ^ (whole >> 63)
        planes, start = -(-int(unsigned.max(initial=0)).bit_length() // 8), len(tail)
        # All the lowest bytes come first, and so on up, which compresses far better.
        tail.extend(unsigned.view(np.uint8).reshape(-1, 8)[:, :planes].T.tobytes())
        return {"$array": [start, len(whole), planes, each.per_unit]}

    head = json.dumps(facts, separators=(",", ":"), default=array, allow_nan=False)
    return base64.b64encode(gzip.compress(f"{head}\n".encode() + tail, 3, mtime=0)).decode()
