"""Named layers of settings. They only choose backends, which a config file can still mix."""

from typing import Any

PROFILES: dict[str, dict[str, Any]] = {
    "cpu": {
        "reconstruct": {"backend": "odometry"},
    },
    "paper": {
        "reconstruct": {"backend": "pi3x"},
    },
}
