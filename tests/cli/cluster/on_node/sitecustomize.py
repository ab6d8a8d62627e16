"""Loaded into every process of a test node, where it carries out the orders that a test leaves in a folder."""

import contextlib
import ctypes
import json
import os
import sys
import time
from pathlib import Path

ORDERS = Path(os.environ["NODE_ORDERS"])
CLONE_NEWNS, MS_BIND, MS_REC, MS_PRIVATE = 0x20000, 0x1000, 0x4000, 0x40000


def order(name):
    with contextlib.suppress(FileNotFoundError):
        return json.loads((ORDERS / name).read_text())


def hang_once(event, arguments):
    """Leaves its pid for the test to find."""
    if event not in ("open", "os.rename") or str(ORDERS) in str(arguments[0]) or "site-packages" in str(arguments[0]):
        return
    # Only in a stage: a node's inspection and the hashing open the videos too.
    if (hang := order("hang")) and event == hang[0] and hang[1] in str(arguments[0]) and is_stage():
        with contextlib.suppress(FileNotFoundError):
            (ORDERS / "hang").rename(ORDERS / f"hung-{os.getpid()}")
            time.sleep(600)


def is_stage():
    frame = sys._getframe()
    while frame and frame.f_code.co_name != "run_stages":
        frame = frame.f_back
    return frame is not None


if code := order("code"):
    sys.path.insert(0, code)
    import wildnav_data  # noqa: F401 (before Ray puts the driver's folder first)
if disk := order("disk"):  # for this process alone, the second folder holds what the first does
    libc = ctypes.CDLL(None)
    assert libc.unshare(CLONE_NEWNS) == libc.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
    assert libc.mount(*map(os.fsencode, disk), None, MS_BIND, None) == 0
sys.addaudithook(hang_once)
