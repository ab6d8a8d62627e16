"""Scoring, on crafted answers."""

import numpy as np
import pytest

from tests.perceive.grounding import tiny
from wildnav_data.perceive.detector import confident
from wildnav_data.perceive.grounding_dino import read_answer, write_prompts
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import URBAN, Vocabulary
from wildnav_format.errors import UsageError

TOKENIZER = tiny.tokenizer()
SETTINGS = PerceiveSettings(backend="grounding-dino")
MIDDLE = (0.5, 0.5, 0.2, 0.4)


def prompts_for(*names, most_tokens=256, **prompts):
    rows = [{"name": name, "prompts": prompts.get(name, ()), "moves": False, "typical_height_m": 1} for name in names]
    return write_prompts(Vocabulary.model_validate(rows), TOKENIZER, most_tokens)


def answer(prompt, *boxes):
    """Each box is a place and its scores by token; other tokens score nothing."""
    tokens = TOKENIZER.convert_ids_to_tokens(prompt.token_ids)
    scores = np.array([[by_token.get(token, 0.0) for token in tokens] for _, by_token in boxes])
    return list(read_answer(prompt, scores, np.array([place for place, _ in boxes]), SETTINGS))


def test_a_prompt_is_what_the_library_would_write():
    people, everything = prompts_for("Traffic Light", "crosswalk", "tuk-tuk")
    labels = [["crosswalk", "person", "traffic light", "tuk-tuk"]]
    assert everything.token_ids == tiny.processor()(text=labels)["input_ids"][0]
    assert people.token_ids == TOKENIZER.encode("person.")


@pytest.mark.parametrize(
    ("by_token", "expected"),
    [
        ({"traffic": 0.9, "light": 0.3, "sign": 0.7}, [("traffic sign", 0.8)]),
        ({"traffic": 0.6}, []),
        ({"cross": 0.5, "##walk": 0.7, "car": 0.55}, [("crosswalk", 0.6)]),
        ({"##walk": 0.6, "car": 0.4}, [("car", 0.4)]),
        ({"[CLS]": 1, ".": 1, "[SEP]": 1}, []),
        ({"car": 0.3}, []),
        ({"person": 0.3}, [("person", 0.3)]),
        ({"person": 0.1}, []),
    ],
)
def test_a_label_is_scored_on_its_own_tokens(by_token, expected):
    _, prompt = prompts_for("traffic light", "traffic sign", "crosswalk", "car")
    assert [(one.category, round(one.score, 6)) for one in answer(prompt, (MIDDLE, by_token))] == expected


def test_any_of_its_phrases_finds_a_category():
    _, prompt = prompts_for("ride", ride=["car", "tuk. tuk?"])
    found = answer(prompt, (MIDDLE, {"car": 0.5}), (MIDDLE, {"tuk": 0.75}))
    assert [(one.category, one.score) for one in found] == [("ride", 0.5), ("ride", 0.75)]
    assert TOKENIZER.decode(prompt.token_ids).count(".") == 3


def test_boxes_are_corners_within_the_picture():
    _, prompt = prompts_for("car")
    (found,) = answer(prompt, ((0.9, 0.3, 0.4, 0.2), {"car": 0.9}), ((0.5, 0.5, 0, 0.2), {"car": 0.9}))
    assert found.box == pytest.approx((0.7, 0.2, 1, 0.4))


def test_an_object_is_kept_once_across_boxes_and_prompts():
    people, first, second = prompts_for("car", "child", "tuk", most_tokens=6)
    shifted, elsewhere = (0.52, 0.5, 0.2, 0.4), (0.1, 0.5, 0.1, 0.4)
    found = [
        *answer(people, (elsewhere, {"person": 0.7})),
        *answer(first, (MIDDLE, {"car": 0.6}), (shifted, {"car": 0.5}), (elsewhere, {"child": 0.9})),
        *answer(second, (MIDDLE, {"tuk": 0.8}), (elsewhere, {"person": 0.4})),
    ]
    kept = [(one.category, one.score) for one in confident(found, SETTINGS)]
    assert kept == [("child", 0.9), ("tuk", 0.8), ("person", 0.7)]


@pytest.mark.parametrize("most_tokens", [24, 57, 256])
def test_a_long_vocabulary_is_split_between_phrases(most_tokens):
    _, *prompts = write_prompts(URBAN, TOKENIZER, most_tokens)
    assert len(prompts) > 1
    assert all(len(prompt.token_ids) <= most_tokens for prompt in prompts)
    asked = [(name, TOKENIZER.decode(prompt.token_ids[span])) for prompt in prompts for name, span in prompt.spans]
    assert asked == [(category.name, phrase) for category in URBAN for phrase in category.phrases]


@pytest.mark.parametrize("name", ["横断歩道", "x" * 30])
def test_a_phrase_that_the_model_cannot_read_is_refused(name):
    with pytest.raises(UsageError, match=f"cannot read '{name}'"):
        prompts_for(name, most_tokens=24)
    assert prompts_for(name, most_tokens=24, **{name: ["crosswalk"]})
