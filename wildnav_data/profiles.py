"""Named layers of settings. They only choose backends, which a config file can still mix."""

from typing import Any

PROFILES: dict[str, dict[str, Any]] = {
    "cpu": {
        "perceive": {"backend": "closed-set"},
        "reconstruct": {"backend": "odometry"},
        "vlm_screen": {"enabled": False},
    },
    "paper": {
        "perceive": {"backend": "grounding-dino"},
        "reconstruct": {"backend": "pi3x"},
        "vlm_screen": {"enabled": True},
    },
}
