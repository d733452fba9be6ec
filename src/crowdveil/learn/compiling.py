"""What every training loop needs from JAX."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from crowdveil.leakage.layers import Array
from crowdveil.model.errors import CrowdveilError


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """On a CPU, full optimisation takes longer to compile than it saves in training."""
    options = {"xla_backend_optimization_level": 1} if jax.default_backend() == "cpu" else {}
    return jax.jit(function, compiler_options=options)


def refuse_nan(loss: Array, update: int) -> None:
    if not np.isfinite(loss):
        raise CrowdveilError(
            f"The loss turned NaN at update {update + 1:,}, so training stopped and nothing was "
            "released or saved. Try again, or use a mechanism that needs no training."
        )
