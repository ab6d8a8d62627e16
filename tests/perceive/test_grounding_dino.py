"""GroundingDINO: scoring on crafted answers, and detection with a tiny random network."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from tests.perceive import tiny_grounding_dino as tiny
from wildnav_data.perceive.detector import confident, load_detector
from wildnav_data.perceive.grounding_dino import GroundingDetector, Network, read_answer, write_prompts
from wildnav_data.perceive.pretrained import load_grounding_dino
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import URBAN, Vocabulary
from wildnav_format.errors import UsageError

TOKENIZER = tiny.tokenizer()
SETTINGS = PerceiveSettings(backend="grounding-dino")
MIDDLE = (0.5, 0.5, 0.2, 0.4)


def prompts_for(*names, max_tokens=256, **prompts):
    rows = [{"name": name, "prompts": prompts.get(name, ()), "moves": False, "typical_height_m": 1} for name in names]
    return write_prompts(Vocabulary.model_validate(rows), TOKENIZER, max_tokens)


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


def test_boxes_are_corners_within_the_image():
    _, prompt = prompts_for("car")
    (found,) = answer(prompt, ((0.9, 0.3, 0.4, 0.2), {"car": 0.9}), ((0.5, 0.5, 0, 0.2), {"car": 0.9}))
    assert found.box == pytest.approx((0.7, 0.2, 1, 0.4))


def test_an_object_is_kept_once_across_boxes_and_prompts():
    people, first, second = prompts_for("car", "child", "tuk", max_tokens=6)
    shifted, elsewhere = (0.52, 0.5, 0.2, 0.4), (0.1, 0.5, 0.1, 0.4)
    found = [
        *answer(people, (elsewhere, {"person": 0.7})),
        *answer(first, (MIDDLE, {"car": 0.6}), (shifted, {"car": 0.5}), (elsewhere, {"child": 0.9})),
        *answer(second, (MIDDLE, {"tuk": 0.8}), (elsewhere, {"person": 0.4})),
    ]
    rows = [{"name": name, "moves": False, "typical_height_m": 1} for name in ("car", "child", "tuk")]
    settings = PerceiveSettings(backend="grounding-dino", vocabulary=Vocabulary.model_validate(rows))
    kept = [(one.category, one.score) for one in confident(found, settings)]
    assert kept == [("child", 0.9), ("tuk", 0.8), ("person", 0.7)]


@pytest.mark.parametrize("max_tokens", [24, 57, 256])
def test_a_long_vocabulary_is_split_between_phrases(max_tokens):
    _, *prompts = write_prompts(URBAN, TOKENIZER, max_tokens)
    assert len(prompts) > 1
    assert all(len(prompt.token_ids) <= max_tokens for prompt in prompts)
    asked = [(name, TOKENIZER.decode(prompt.token_ids[span])) for prompt in prompts for name, span in prompt.spans]
    assert asked == [(category.name, phrase) for category in URBAN for phrase in category.phrases]


@pytest.mark.parametrize("name", ["横断歩道", "x" * 30])
def test_a_phrase_that_the_model_cannot_read_is_refused(name):
    with pytest.raises(UsageError, match=f"cannot read '{name}'"):
        prompts_for(name, max_tokens=24)
    assert prompts_for(name, max_tokens=24, **{name: ["crosswalk"]})


CPU = torch.device("cpu")
IMAGES = [dead_leaves(seed, 320, 180) for seed in range(3)]
CAR = {"name": "car", "moves": True, "typical_height_m": 1.6}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def settings_for(model="unused", **values):
    return PerceiveSettings(backend="grounding-dino", model=str(model), **{"size_px": 320} | values)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("grounding"))


def test_answers_are_those_of_the_library(folder):
    (found,) = load_detector(settings_for(folder, vocabulary=[CAR]), folder, "cpu").detect_all(IMAGES[:1])
    expected, processor, model = [], tiny.processor(), tiny.model()
    for labels in ["person"], ["car", "person"]:
        inputs = processor(images=IMAGES[0], text=[labels], do_resize=False, return_tensors="pt")
        with torch.no_grad():
            output = model(**inputs)
        scores, best = output.logits[0, :, 1 : 2 * len(labels) : 2].sigmoid().max(dim=1)
        boxes = transformers.image_transforms.center_to_corners_format(output.pred_boxes[0]).clip(0, 1)
        for score, index, box in zip(scores.tolist(), best, boxes.tolist(), strict=True):
            if score >= {"person": 0.2, "car": 0.35}[labels[index]]:
                expected.append((score, labels[index], box))
    expected.sort(reverse=True)
    assert {one.category for one in found} == {"car", "person"}
    assert [one.category for one in found] == [label for _, label, _ in expected]
    assert np.allclose([(one.score, *one.box) for one in found], [(s, *box) for s, _, box in expected], atol=1e-4)


def test_a_phrase_is_read_apart_from_its_neighbours(folder):
    model, processor = load_grounding_dino(str(folder))
    read = []
    model.model.text_backbone.register_forward_hook(lambda _bert, _inputs, output: read.append(output[0][0, 1]))
    for labels in ["car", "person"], ["car", "child"]:
        model(**processor(images=IMAGES[0], text=[labels], do_resize=False, return_tensors="pt"))
    assert torch.equal(*read)


def test_an_image_gets_the_same_answer_whatever_shares_its_batch():
    network = Network(tiny.model(), tiny.processor().image_processor, CPU)
    prompts = write_prompts(URBAN, tiny.tokenizer(), 256)[:2]
    first, second, third = IMAGES
    calm, glaring = (network.answer([first, *others], prompts) for others in ([first, first], [second, 255 - third]))
    for (scores, boxes), (other_scores, other_boxes) in zip(calm, glaring, strict=True):
        assert np.array_equal(scores[0], other_scores[0])
        assert np.array_equal(boxes[0], other_boxes[0])
        assert not np.array_equal(scores[1], other_scores[1])


def test_images_of_any_shape_come_back_in_order_from_any_thread():
    detector = GroundingDetector(tiny.model(), tiny.processor(), settings_for(vocabulary=[CAR]), CPU)
    images = [IMAGES[0], dead_leaves(5, 90, 160), IMAGES[1], dead_leaves(6, 400, 100)]
    with ThreadPoolExecutor(4) as threads:
        alone = [found for (found,) in threads.map(lambda rgb: detector.detect_all([rgb]), images)]
    assert len({tuple(found) for found in alone}) == 4
    assert detector.detect_all(images) == alone


def test_the_vocabulary_cannot_take_a_person_away():
    def people(vocabulary):
        detector = GroundingDetector(tiny.model(), tiny.processor(), settings_for(vocabulary=vocabulary), CPU)
        return {one for one in detector.detect_all(IMAGES[:1])[0] if one.category == "person"}

    assert set() < people([]) <= people([CAR | {"name": "child"}, CAR | {"name": "pedestrian"}])


def test_damaged_weights_do_not_pass_for_an_empty_street():
    model = tiny.model()
    model.model.decoder.layer_norm.bias.data[0] = torch.nan
    with pytest.raises(UsageError, match="not numbers"):
        GroundingDetector(model, tiny.processor(), settings_for(vocabulary=[]), CPU).detect_all(IMAGES[:1])


def test_what_cannot_run_says_why(folder, tmp_path):
    with pytest.raises(UsageError, match="finds no cuda:99"):
        load_detector(settings_for(tmp_path / "never looked for"), tmp_path, "cuda:99")
    with pytest.raises(UsageError, match=re.escape("needs perceive.backend: grounding-dino")):
        load_detector(PerceiveSettings(model=str(folder)), tmp_path)
    tiny.model().save_pretrained(tmp_path / "mute")
    transformers.GroundingDinoImageProcessor().save_pretrained(tmp_path / "mute")
    with pytest.raises(UsageError, match="tokenizer"):
        load_detector(settings_for(tmp_path / "mute"), tmp_path, "cpu")


@pytest.fixture(scope="module")
def full_size():
    model = tiny.awakened(transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()))
    batches = []
    model.register_forward_hook(lambda _model, _inputs, output: batches.append(len(output.logits)))
    return GroundingDetector(model, tiny.processor(), settings_for(size_px=None), torch.device("cuda")), batches


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_gets_full_batches_and_answers_alike_however_they_are_cut(full_size):
    detector, batches = full_size
    images = [dead_leaves(seed, 640, 360) for seed in range(6)]
    together = detector.detect_all(images)
    assert all(together)
    assert detector.detect_all(images[::-1]) == together[::-1]
    assert [detector.detect_all([rgb])[0] for rgb in images] == together
    assert set(batches) == {4}


@pytest.mark.gpu
@needs_gpu
def test_threads_take_turns_on_a_gpu(full_size):
    detector, _ = full_size

    def peak_bytes(threads):
        torch.cuda.reset_peak_memory_stats()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(detector.detect_all, [IMAGES] * 4))
        return torch.cuda.max_memory_allocated()

    assert peak_bytes(4) < 1.2 * peak_bytes(1)
