"""Which way is up while the camera stands."""

from wildnav_data.reconstruct.motion import Motion
from wildnav_data.reconstruct.numerics.series import stretches


def level_waits(shot: Motion) -> None:
    """A clip that holds only standing never sees the ground, so it takes its tilt from the walk beside it. In place."""
    for wait in stretches(shot.still & ~shot.levelled):
        own, beside = (wait.start, wait.start - 1) if wait.start else (wait.stop - 1, wait.stop)
        if beside < len(shot.t):
            for angles in (shot.pitch_rad, shot.roll_rad):
                angles[wait] += angles[beside] - angles[own]
