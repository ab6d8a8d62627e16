"""Which categories carry number plates. They are looked for whatever the vocabulary, so that plates can be covered."""

import functools

from wildnav_data.perceive.vocabulary import URBAN, Category, Vocabulary

PLATED = tuple(URBAN[name] for name in ("bus", "car", "motorcycle", "truck"))


@functools.lru_cache(maxsize=8)
def with_vehicles(vocabulary: Vocabulary) -> Vocabulary:
    """What the detector looks for. The added categories stay out of labels."""
    for vehicle in PLATED:
        if not any(vehicle.name in _words(category) for category in vocabulary):
            # By its name alone, if the vocabulary has another use for one of its words.
            for addition in vehicle, vehicle.model_copy(update={"prompts": (), "synonyms": ()}):
                try:
                    vocabulary = Vocabulary((*vocabulary, addition))
                    break
                except ValueError:
                    continue
    return vocabulary


@functools.lru_cache(maxsize=8)
def plated_heights_m(vocabulary: Vocabulary) -> dict[str, float]:
    """The typical height of each category that may have a plate, under whatever name the vocabulary has it."""
    heights_m = {}
    for category in with_vehicles(vocabulary):
        like = [vehicle.typical_height_m for vehicle in PLATED if _words(vehicle) & _words(category)]
        if like or (category.role == "vehicle" and category != URBAN["train"]):
            heights_m[category.name] = min(like or [URBAN["car"].typical_height_m])
    return heights_m


def _words(category: Category) -> set[str]:
    return {category.name, *category.prompts, *category.synonyms}
