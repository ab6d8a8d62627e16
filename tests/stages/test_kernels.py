from contextlib import contextmanager
from types import SimpleNamespace

import numba

from wildnav_data.reconstruct import kernels
from wildnav_data.stages import track


def test_only_a_worker_that_must_compile_waits_for_its_turn(monkeypatch):
    double, compiled_before_lease = numba.njit(lambda x: 2 * x), []

    @contextmanager
    def lease(_name):
        compiled_before_lease.append(len(double.signatures))
        yield

    monkeypatch.setattr(kernels, "compile_kernels", lambda: double(1))
    monkeypatch.setattr(track, "machine_store", lambda _: SimpleNamespace(lease=lease))
    for _ in range(2):
        track.load_kernels.__wrapped__()
    assert (compiled_before_lease, len(double.signatures)) == ([0], 1)
