"""What carries the camera."""

from typing import Literal

Platform = Literal["walk", "drive", "robot"]
