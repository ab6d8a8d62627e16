"""How the odometry's inner loops are compiled."""

from numba import njit

# Every fast-math flag but those that assume finite numbers: a solve that diverges must show as NaN, and be rejected.
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"nsz", "arcp", "contract", "afn", "reassoc"})
