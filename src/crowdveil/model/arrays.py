"""Names for array types. Counts are always shaped (steps, cells)."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Shapes: TypeAlias = NDArray[np.object_]
