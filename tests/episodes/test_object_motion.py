import pytest

from wildnav_data.episodes.object_motion import object_motion, own_velocity
from wildnav_format.objects import GroundedObject, ObjectTrack

SOMEONE = GroundedObject("person", 0.99, (0.4, 0.3, 0.5, 0.8), 5, 0, 5, "center", "mid")


@pytest.mark.parametrize(
    ("velocity", "error", "motion"),
    [
        (0.1, 0.2, "standing"),
        (0.1, 0.9, "unknown"),
        (1.3, 1.1, "unknown"),
        (0.45, 0.2, "unknown"),
        (1.3, 0.3, "same_way"),
        (-1.3 + 0.3j, 0.3, "oncoming"),
        (1.3j, 0.3, "crossing_left"),
        (-1.3j, 0.3, "crossing_right"),
        (1 + 1j, 0.3, "moving"),
    ],
)
def test_only_what_holds_across_the_error_is_said(velocity, error, motion):
    assert object_motion(SOMEONE, ObjectTrack(0, velocity.real, velocity.imag, error), 1.2) == motion


def test_without_a_velocity_nothing_is_known():
    assert object_motion(SOMEONE, None, 1.2) == object_motion(SOMEONE, ObjectTrack(0), 1.2) == "unknown"


def test_directions_go_by_travel_and_by_the_camera_while_it_stands():
    track = ObjectTrack(0, 1, 1, 0.2)
    aslant = own_velocity([(step, step) for step in range(-4, 1)], "walk")
    assert object_motion(SOMEONE, track, aslant) == "same_way"
    assert object_motion(SOMEONE, track, own_velocity([(0, 0)] * 5, "walk")) == "moving"
