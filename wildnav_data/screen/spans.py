"""Spans, which account for every second of a video, and the verdicts that they carry."""

import re
from dataclasses import dataclass

KEPT, DUPLICATE, FILTERED = "kept", "duplicate", "filtered"
REMOVED_SOURCE = "a removed video"


@dataclass(frozen=True, slots=True)
class Span:
    start_s: float
    end_s: float
    verdict: str
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Reason:
    meaning: str
    advice: str


REASONS: dict[str, Reason] = {
    "duplicate": Reason(
        "the footage is already in the dataset, or was removed from it",
        "The detail column of its spans names the original.",
    ),
    "filtered": Reason("a filter of your own dropped it", "The detail column of its spans says which, and why."),
    "panoramic": Reason("the video is a 360° or 180° panorama", "Export a flat view that faces the way ahead."),
    "damaged": Reason("frames do not decode", "Copy the file again from the camera."),
    "missing_frames": Reason(
        "the picture freezes, or its frames are too far apart", "Film at 10 frames a second or more, without pausing."
    ),
    "cut": Reason("the video cuts to another shot", "Film in one take, and give the unedited file."),
    "dissolve": Reason("one shot fades into another", "Film in one take, and give the unedited file."),
    "zoom": Reason("the camera zooms, or switches to another lens", "Choose the lens before filming, and keep to it."),
    "stretched": Reason(
        "the image is stretched, as when 4:3 is shown as 16:9",
        "Give the camera's own file, or restore its proportions.",
    ),
    "tracking_lost": Reason(
        "too little of one frame could be found in the next",
        "Turn slowly, keep the lens clear, and film in more light.",
    ),
    "bad_poses": Reason(
        "the pose file has no pose here, or one that does not match the video",
        "Check the file's rate and offset, or build the video into a new dataset without it.",
    ),
    "elevator": Reason("the camera is in an elevator", "Film outdoors, on level ground."),
    "doorway": Reason("the camera passes through a door or gate", "Film outdoors, on level ground."),
    "close_up": Reason("one person fills the picture", "Point the camera at the way ahead, not at a person."),
    "not_upright": Reason(
        "the image is on its side or upside down", "Rotate the video, and do not roll the camera while filming."
    ),
    "static_camera": Reason("the camera goes nowhere", "Walk forward while filming."),
    "backward": Reason("the camera moves backwards", "Face the way you are going."),
    "looking_away": Reason("the camera faces away from where it is going", "Keep the camera on the way ahead."),
    "wrong_motion": Reason(
        "the motion is not the platform's, as on a bicycle, in a vehicle or in a time-lapse",
        "Walk, and keep the video at its own speed. For a car, pass --platform drive; for a robot, --camera-height.",
    ),
    "stairs": Reason("stairs, an escalator or very rough ground", "Walk on level ground."),
    "no_ground": Reason(
        "no level ground is seen ahead, as from a drone or a boat",
        "Hold the camera level or a little down, so that the ground a few steps ahead is in the image.",
    ),
    "wrong_clock": Reason("the video is sped up or slowed down", "Give the file as it was filmed."),
    "wrong_height": Reason(
        "the camera seems lower or higher than a walker holds it",
        "If it is on a pole or a cart, give its height with --camera-height. Keep the video at its own speed.",
    ),
    "unreliable": Reason(
        "the path cannot be measured well enough",
        "Hold the camera steady, in good light, where there is detail to see.",
    ),
    "unscreened": Reason(
        "the teacher gave no usable answer about it", "Raise teacher.attempts, or use a better model."
    ),
    "too_short": Reason("too short for an episode's ten frames", "Walk on for at least 15 seconds at a time."),
}
"""Every verdict but `kept`, in order of precedence. The meanings are stored in the spans' `detail`."""


def duplicate_detail(source: str, video_id: str, start_s: float, end_s: float) -> str:
    return f"repeats {source} ({video_id}) from {start_s:.1f} to {end_s:.1f} s"


def is_copy_of_removed(span: Span) -> bool:
    return span.verdict == DUPLICATE and span.detail.startswith(f"repeats {REMOVED_SOURCE} (")


def original_id(duplicate: Span) -> str | None:
    named = re.search(r"\(([0-9a-f]{16})\) from \S+ to \S+ s$", duplicate.detail)
    return named[1] if named else None
