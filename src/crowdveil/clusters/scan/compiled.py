"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(function: _Function) -> _Function:
    """Kept on disk for the next run, and free of the GIL so that threads use every core."""
    return cast(_Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
