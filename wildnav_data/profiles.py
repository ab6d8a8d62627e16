"""Named layers of settings. They only choose backends, which a config file can still mix."""

from typing import Any

PROFILES: dict[str, dict[str, Any]] = {
    "cpu": {
        "perceive": {"backend": "closed-set"},
        "reconstruct": {"backend": "odometry"},
    },
    "paper": {
        "perceive": {"backend": "grounding-dino"},
        "reconstruct": {"backend": "pi3x"},
    },
}
