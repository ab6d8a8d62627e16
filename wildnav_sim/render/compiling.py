"""How the renderer's functions are compiled.

Numba's cache notices changes to an entry point's own file only. After editing a function or constant that one uses,
delete this folder's __pycache__.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit

Record = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""

entry_point = njit(cache=True, nogil=True, error_model="numpy")
# Leaving out the wrappers that would let Python call a function shortens the first run's compilation.
_INNER: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner = njit(**_INNER)


def per_tile(function: Callable) -> Callable:
    """For a loop over a tile's pixels, which is to run on eight of them at once."""
    return njit(fastmath=True, **_INNER)(_in_single_precision(function))


def per_pixel(function: Callable) -> Callable:
    """For arithmetic inside such a loop, where a call would prevent that."""
    return njit(fastmath=True, forceinline=True, **_INNER)(_in_single_precision(function))


def _in_single_precision(function: Callable) -> Callable:
    """Make float literals 32-bit. A 64-bit one, or an integer, widens all that it touches and halves the speed."""

    def narrowed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(narrowed, value))
        return np.float32(value) if isinstance(value, float) else value

    function.__code__ = function.__code__.replace(co_consts=narrowed(function.__code__.co_consts))
    return function
