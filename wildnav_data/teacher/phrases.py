"""Numbers, places and lists in plain English."""

from collections import Counter
from collections.abc import Iterable, Sequence

from wildnav_data.episodes.geometry import FORWARD, angle_deg
from wildnav_data.perceive.vocabulary import PERSON

_NUMBERS = {0: "no", 2: "two", 3: "three", 4: "four", 5: "five", 6: "six", 7: "seven", 8: "eight", 9: "nine"}
_PLURALS = {PERSON: "people"}


def metres(distance_m: float) -> str:
    """No more digits than one camera can measure."""
    if distance_m < 0.75:
        return "less than 1 m"
    return f"about {round(distance_m) if distance_m < 20 else 5 * round(distance_m / 5)} m"


def bearing(point: complex) -> str:
    bearing_deg = angle_deg(FORWARD, point)
    side = "left" if bearing_deg > 0 else "right"
    sectors = (
        (8, "straight ahead"),
        (20, f"ahead and slightly to the {side}"),
        (65, f"ahead and to the {side}"),
        (120, f"to the {side}"),
        (160, f"behind and to the {side}"),
    )
    return next((words for limit_deg, words in sectors if abs(bearing_deg) <= limit_deg), "directly behind")


def counted(category: str, count: int = 1) -> str:
    if count == 1:
        return f"{'an' if category[0] in 'aeiou' else 'a'} {category}"
    plural = _PLURALS.get(category, category + ("es" if category.endswith(("s", "x", "ch", "sh")) else "s"))
    return f"{_NUMBERS.get(count, count)} {plural}"


def listed(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def tally(categories: Iterable[str]) -> str:
    """Such as "three people, a car and a bench"."""
    return listed([counted(category, count) for category, count in Counter(categories).most_common()])


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
