"""How the odometry's inner loops are compiled."""

from functools import partial

from numba import njit

# Every fast-math flag but those that assume finite numbers: a solve that diverges must show as NaN, and be rejected.
_FAST_MATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_compile = partial(njit, cache=True, nogil=True, error_model="numpy", fastmath=_FAST_MATH)
kernel = _compile()
inline_kernel = _compile(inline="always")
