"""Where in a person's box the face may be, and how large it is. The proportions were fitted on real crowds."""

from collections.abc import Iterable
from typing import NamedTuple

from wildnav_data.perceive.detector import overlap
from wildnav_data.perceive.settings import GROUNDING_DINO, PerceiveSettings
from wildnav_format.objects import EDGE, PERSON, Box, Detection

MIN_FACE_PX = 8.5
"""A narrower face has no features to lose."""
BOX_ERROR = 0.0125
"""How far off a box may be, as a fraction of the image's longer side, however small the box. Its top, twice as far."""
SURE_SCORE = 0.9
AGREEING_OVERLAP, REPEATING_OVERLAP = 0.5, 0.7
MIN_OWN_SHARE = 0.4


class Head(NamedTuple):
    region_px: Box
    """Holds the face, wherever it is. It may reach beyond the image."""
    face_px: float
    """The face's width."""


def likely_people(detections: Iterable[Detection], settings: PerceiveSettings) -> list[Detection]:
    """Those whose heads are blurred, without the doubtful boxes that only repeat a sure one."""
    min_score = settings.min_score(PERSON)
    # DETR splits a doubtful person's score among several boxes, so theirs add up. GroundingDINO's are not shares.
    min_own_score = min_score if settings.backend == GROUNDING_DINO else MIN_OWN_SHARE * min_score
    people = [one for one in detections if one.category == PERSON]
    sure = [one for one in people if one.score >= max(SURE_SCORE, min_score)]

    def is_likely(one: Detection) -> bool:
        if one.score < min_own_score or any(overlap(one, other) > REPEATING_OVERLAP for other in sure):
            return False
        agreeing = (other.score for other in people if overlap(one, other) >= AGREEING_OVERLAP)
        return one.score >= min_score or sum(agreeing) >= min_score

    return [*sure, *filter(is_likely, people)]


def head_of(person: Detection, width: int, height: int) -> Head:
    box = person.box
    left, top, right, bottom = box[0] * width, box[1] * height, box[2] * width, box[3] * height
    box_width, box_height, error_px = right - left, max(bottom - top, 1), BOX_ERROR * max(width, height)
    cut_left, cut_top, cut_right, cut_below = box[0] < EDGE, box[1] < EDGE, box[2] > 1 - EDGE, box[3] > 1 - EDGE
    aspect = box_width / box_height
    # By the shoulders or by the body, whichever gives more, since either may be partly hidden.
    is_sliver = (cut_left or cut_right) and aspect < (0.45 if cut_top else 0.3)
    share_of_height = 0.145 if is_sliver or (cut_below and (cut_left or cut_right)) else 0.085
    face_px = min(max(0.28 * box_width, share_of_height * box_height), 0.32 * box_height)
    if cut_below and aspect > 0.6 and box[1] > 0.55:
        depth_px = box_height  # it may be a head alone
    elif cut_below and box[2] - box[0] > 0.5:
        depth_px = 0.75 * box_height  # a close-up
    elif is_sliver and cut_below:
        depth_px = 0.65 * box_height  # too little shows to tell a body from half a face
    elif aspect < 0.3:
        depth_px = max(2 * face_px, 0.27 * box_height)  # an arm may be raised
    else:
        depth_px = 2 * face_px
    # Arms and bags widen a box, but someone who lies or bends over has their head at its side.
    inset_px = (0.14 * box_width if aspect < 0.9 else 0) - error_px
    hair_px = (0.3 + 0.3 * person.score) * face_px
    region_px = (
        0 if cut_left else left + inset_px,
        0 if cut_top else top + min(hair_px - 2 * error_px, 0.2 * face_px),
        width if cut_right else right - inset_px,
        top + min(depth_px, box_height) + error_px / 2,
    )
    return Head(region_px, face_px)
