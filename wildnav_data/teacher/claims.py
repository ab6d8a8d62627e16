"""Find what a rationale's prose claims against the facts.

The teacher sees more than the detector, so only a contradiction fails, and never a claim that the facts leave open.
"""

import math
import re
from collections.abc import Iterator

from wildnav_data.episodes.episode import Episode
from wildnav_data.episodes.object_motion import is_moving
from wildnav_data.teacher.facts import Facts, Obstacle, facts_of
from wildnav_data.teacher.rationale import Rationale
from wildnav_data.teacher.words import RIDDEN, mentions, plain
from wildnav_format.objects import PERSON

GOAL_ASIDE_DEG = 8
MIN_GOAL_M = 2
BLOCKED_S = 2.5

_CLAUSE_END = re.compile(r"[.;:!?,](?!\d)| (?:but|while|whereas|so|because|as|and) ")
_HEDGE = re.compile(
    r"\b(?:if|may|might|could|would|should|must|can|any\w*|unless|whether|in case|watch|check|look out|before|until"
    r"|ready|give way|yield)\b"
)
_NEGATION = re.compile(r"\b(?:no|not|never|without|nothing|none|nor|cannot|instead|rather)\b|n't\b")
_SCENES = {
    r"at night|night ?time|it is (?:night|dark)": ("time_of_day", {"day"}),
    r"daylight|day ?time|by day|sunny|sunlit": ("time_of_day", {"night"}),
    r"rain(?:ing|y)?|snow(?:ing|fall)": ("weather", {"clear"}),
    r"sunny|clear (?:sky|weather)": ("weather", {"rain", "fog"}),
    r"(?:am|is) (?:\w+ )?indoors": ("place", {"street", "alley", "square", "park", "waterfront"}),
    r"(?:am|is) (?:\w+ )?outdoors": ("place", {"indoors"}),
}
"""Words, and the tags that rule them out."""
_STANDS = re.compile(r"\b(?:parked|stationary|standing still|stands? still|motionless|stopped)\b")
_NEARS = re.compile(r"\b(?:oncoming|(?:is|are) approaching|approaches|(?:towards?|at) me)\b")
_MOVES = re.compile(r"\b(?:moving|moves?|driving|drives?|walking|walks?|riding|overtak\w+)\b")
_I = re.compile(r"\b(?:i|we)\b")
_I_STAND = re.compile(r"\bi(?: am|'m) (?:\w+ly )?(?:standing|stationary|stopped|at a standstill)\b")
_I_MOVE = re.compile(r"\bi(?: am|'m) (?:\w+ly )?(?:walking|driving|moving)\b")
_NOBODY = re.compile(
    r"\b(?:nobody|no one|no (?:other )?(?:people|pedestrians)|deserted)\b(?: (?:is|are))?\W*(?:$|around|in sight)"
)
_CLEAR = re.compile(r"\b(?:path|way)(?: ahead)? is (?:clear|free|unobstructed)|\bno obstacles\W*(?:$|ahead)")
_TURN = re.compile(
    r"\b(?:turn|bear|veer|go|move|step|shift|head|curve)\w* (?:\w+ ){0,3}?(left|right)\b(?! (?:ahead|through|past))"
)
_PACES = {
    r"(?:come to a stop|stop|halt)(?! sign)": ("_keep", "_speed_up"),
    r"speed up|accelerate|pick up speed": ("_slow_down",),
    r"slow down|decelerate|brake": ("_speed_up",),
}
"""Words of a plan, and the endings of the actions that rule them out."""


def fact_failures(rationale: Rationale, episode: Episode) -> Iterator[str]:
    """Each says what is so, since the teacher is shown it before it tries again."""
    facts, analysis = facts_of(episode.observation), rationale.analysis
    present = _clauses(analysis.scene_evolution, analysis.traversable_space, analysis.collision_risk)
    for clause in present:
        yield from _absences(clause, facts)
        if not _NEGATION.search(clause):
            yield from _scene(clause, episode)
            yield from _own_motion(clause, facts)
            yield from _others_motion(clause, facts, episode)
    yield from _goal(analysis.goal_location, episode)
    for clause in _clauses(rationale.planning.text):
        if not _NEGATION.search(clause):
            yield from _plan(clause, episode)


def _clauses(*texts: str) -> list[str]:
    """Those that state something. A hedge holds to the end of its sentence."""
    sentences = (sentence for text in texts for sentence in re.split(r"[.;!?](?!\d)", plain(text)))
    return [clause.strip() for each in sentences for clause in _CLAUSE_END.split(_HEDGE.split(each)[0]) if clause]


def _scene(clause: str, episode: Episode) -> Iterator[str]:
    for words, (tag, ruled_out_by) in _SCENES.items():
        if (value := getattr(episode.tags, tag)) in ruled_out_by and (found := re.search(rf"\b(?:{words})\b", clause)):
            yield f"facts: it says '{found[0]}', but the scene's {tag} is {value}"


def _own_motion(clause: str, facts: Facts) -> Iterator[str]:
    # Setting off and stopping can be called either.
    if facts.trend == "keep" and (found := (_I_STAND if facts.speed_mps else _I_MOVE).search(clause)):
        yield f"facts: it says '{found[0]}', but my speed is {facts.speed_mps:.1f} m/s"


def _others_motion(clause: str, facts: Facts, episode: Episode) -> Iterator[str]:
    named = list(mentions(clause, episode.vocabulary))
    if len(named) != 1:  # or it is unclear which of them does it
        return
    word, categories = named[0]
    categories = {RIDDEN[word]} if word in RIDDEN else categories  # a rider moves as what is ridden does
    alike = [each for each in facts.obstacles or () if each.category.name in categories]
    for side, other in (("left", "right"), ("right", "left")):
        if re.search(rf"\bon (?:the|my) {side}\b", clause):
            alike = [each for each in alike if each.side != other]
    if not alike or not all(each.category.moves for each in alike):
        return
    if found := _STANDS.search(clause):
        if not _I_STAND.search(clause) and all(is_moving(each.motion) for each in alike):
            yield f"facts: it says '{found[0]}' of '{word}', which is moving"
    elif (found := _NEARS.search(clause)) and not _I.search(clause) and _all(alike, "standing", "same_way"):
        yield f"facts: it says '{found[0]}' of '{word}', which does not come this way"
    elif (found := _MOVES.search(clause)) and not _I.search(clause) and _all(alike, "standing"):
        yield f"facts: it says '{found[0]}' of '{word}', which is not moving"


def _all(obstacles: list[Obstacle], *motions: str) -> bool:
    return all(each.motion in motions for each in obstacles)


def _absences(clause: str, facts: Facts) -> Iterator[str]:
    near = [each for each in facts.obstacles or () if each.distance_m <= facts.reach_m]
    if (found := _NOBODY.search(clause)) and any(each.category.name == PERSON for each in near):
        yield f"facts: it says '{found[0]}', but a person is within {facts.reach_m} m"
    blocking = [each for each in near if each.side == "ahead" and (each.meets_in_s or math.inf) <= BLOCKED_S]
    if blocking and (found := _CLEAR.search(clause)):
        yield f"facts: it says '{found[0]}', but there is this directly ahead: {blocking[0].category.name}"


def _goal(text: str, episode: Episode) -> Iterator[str]:
    x_m, y_m = map(float, episode.goal)
    is_aside = GOAL_ASIDE_DEG < abs(math.degrees(math.atan2(y_m, x_m))) < 180 - GOAL_ASIDE_DEG
    side, other = ("left", "right") if y_m > 0 else ("right", "left")
    said = set(re.findall(r"\b(left|right)\b(?! (?:ahead|in front|behind))", plain(text)))
    if is_aside and math.hypot(x_m, y_m) >= MIN_GOAL_M and said == {other}:
        yield f"facts: it puts the goal to the {other}, but it is to the {side}"


def _plan(clause: str, episode: Episode) -> Iterator[str]:
    """Only clauses that open with "I", since others tell what follows the action, or why."""
    action = episode.meta_action
    if not re.match(r"i(?: will|'ll| am going to| plan to)?\b", clause):
        return
    if (found := _TURN.search(clause)) and {"left": "right", "right": "left"}[found[1]] in action:
        yield f"facts: the plan says '{found[0]}', but the action is {action}"
    for words, endings in _PACES.items():
        if action.endswith(endings) and (found := re.search(rf"^i(?: will|'ll)? (?:\w+ly )?(?:{words})\b", clause)):
            yield f"facts: the plan says '{found[0]}', but the action is {action}"
