from wildnav_data.perceive.detector import candidates, confident
from wildnav_data.perceive.plated import plated_heights_m, with_vehicles
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import URBAN, Category, Vocabulary
from wildnav_format.objects import Detection


def vocabulary(*names, **values):
    return Vocabulary(tuple(Category(name=name, moves=True, typical_height_m=2, **values) for name in names))


def test_vehicles_are_looked_for_in_any_vocabulary_and_labelled_only_if_it_has_them():
    assert with_vehicles(URBAN) == URBAN
    own = vocabulary("goat")
    assert {category.name for category in with_vehicles(own)} == {"bus", "car", "goat", "motorcycle", "person", "truck"}
    car, settings = Detection("car", 0.99, (0, 0, 1, 1)), PerceiveSettings(vocabulary=own)
    assert (confident([car], settings), candidates([car], settings)) == ([], ([], []))


def test_plates_are_known_under_a_vocabularys_own_names():
    assert {"van", "truck"} <= plated_heights_m(vocabulary("van", "goat")).keys()
    assert plated_heights_m(vocabulary("auto", synonyms=("car",))).keys() == {"auto", "bus", "motorcycle", "truck"}
    assert "tuk-tuk" in plated_heights_m(vocabulary("tuk-tuk", role="vehicle"))
    assert not {"bicycle", "person", "train"} & plated_heights_m(URBAN).keys()
