"""From waypoints to the forward and turning speeds of a wheeled robot, as in a ROS Twist. Copy it and adapt it."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from wildnav_model import Policy

MAX_SPEED_MPS, MAX_TURN_RADPS = 1.5, 1.0
MIN_STEP_M = 0.05
ARRIVAL_M, PASSED_M = 1.0, 3.0


def velocity(waypoints: np.ndarray) -> tuple[float, float]:
    """Pure pursuit: metres and radians (to the left) a second, along the arc that meets the first waypoint in 1 s."""
    x, y = waypoints[0]
    distance_m, bearing_rad = math.hypot(x, y), math.atan2(y, x)
    if distance_m < MIN_STEP_M:
        return 0.0, 0.0
    if x <= 0:  # the camera cannot see what it would back into
        return 0.0, math.copysign(MAX_TURN_RADPS, bearing_rad)
    speed_mps, turn_radps = distance_m / float(np.sinc(bearing_rad / math.pi)), 2 * bearing_rad
    # Both by one factor, so that the robot stays on the arc.
    excess = max(1, speed_mps / MAX_SPEED_MPS, abs(turn_radps) / MAX_TURN_RADPS)
    return speed_mps / excess, turn_radps / excess


def is_there(pose: tuple[float, float, float], goal_odom: tuple[float, float]) -> bool:
    """At the goal, or just past it. Walkers go on through their goals, so a policy neither stops nor turns back."""
    x, y, yaw = pose
    ahead_m = (goal_odom[0] - x) * math.cos(yaw) + (goal_odom[1] - y) * math.sin(yaw)
    return math.dist((x, y), goal_odom) < (ARRIVAL_M if ahead_m > 0 else PASSED_M)


def commands(policy: Policy, camera: Iterable[tuple], goal_odom: tuple[float, float]) -> Iterator[tuple[float, float]]:
    """A velocity for each (frame, seconds, (x, y, yaw)) of the camera. The last is a stop."""
    stream = policy.stream()
    for frame, t_s, pose in camera:
        if is_there(pose, goal_odom):
            break
        stream.add(frame, t_s, pose)
        try:
            waypoints = stream.plan(goal_odom=goal_odom).waypoints
        except ValueError:  # such as a jump in odometry: the robot must not keep its last command
            yield 0.0, 0.0
            raise
        yield velocity(waypoints)
    yield 0.0, 0.0
