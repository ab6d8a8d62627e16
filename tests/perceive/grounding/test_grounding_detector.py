import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from tests.perceive.grounding import tiny
from wildnav_data.perceive.detector import load_detector
from wildnav_data.perceive.grounding_dino import GroundingDetector, Network, write_prompts
from wildnav_data.perceive.pretrained import load_grounding_dino
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_data.perceive.vocabulary import URBAN
from wildnav_format.errors import UsageError

CPU = torch.device("cpu")
PICTURES = [dead_leaves(seed, 320, 180) for seed in range(3)]
CAR = {"name": "car", "moves": True, "typical_height_m": 1.6}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def settings_for(model="unused", **values):
    return PerceiveSettings(backend="grounding-dino", model=str(model), **{"size_px": 320} | values)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("grounding"))


def test_answers_are_those_of_the_library(folder):
    (found,) = load_detector(settings_for(folder, vocabulary=[CAR]), folder, "cpu").detect_all(PICTURES[:1])
    expected, processor, model = [], tiny.processor(), tiny.model()
    for labels in ["person"], ["car", "person"]:
        inputs = processor(images=PICTURES[0], text=[labels], do_resize=False, return_tensors="pt")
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
        model(**processor(images=PICTURES[0], text=[labels], do_resize=False, return_tensors="pt"))
    assert torch.equal(*read)


def test_a_picture_gets_the_same_answer_whatever_shares_its_batch():
    network = Network(tiny.model(), tiny.processor().image_processor, CPU)
    prompts = write_prompts(URBAN, tiny.tokenizer(), 256)[:2]
    first, second, third = PICTURES
    calm, glaring = (network.answer([first, *others], prompts) for others in ([first, first], [second, 255 - third]))
    for (scores, boxes), (other_scores, other_boxes) in zip(calm, glaring, strict=True):
        assert np.array_equal(scores[0], other_scores[0])
        assert np.array_equal(boxes[0], other_boxes[0])
        assert not np.array_equal(scores[1], other_scores[1])


def test_pictures_of_any_shape_come_back_in_order_from_any_thread():
    detector = GroundingDetector(tiny.model(), tiny.processor(), settings_for(vocabulary=[CAR]), CPU)
    pictures = [PICTURES[0], dead_leaves(5, 90, 160), PICTURES[1], dead_leaves(6, 400, 100)]
    with ThreadPoolExecutor(4) as threads:
        alone = [found for (found,) in threads.map(lambda rgb: detector.detect_all([rgb]), pictures)]
    assert len({tuple(found) for found in alone}) == 4
    assert detector.detect_all(pictures) == alone


def test_the_vocabulary_cannot_take_a_person_away():
    def people(vocabulary):
        detector = GroundingDetector(tiny.model(), tiny.processor(), settings_for(vocabulary=vocabulary), CPU)
        return {one for one in detector.detect_all(PICTURES[:1])[0] if one.category == "person"}

    assert set() < people([]) <= people([CAR | {"name": "child"}, CAR | {"name": "pedestrian"}])


def test_damaged_weights_do_not_pass_for_an_empty_street():
    model = tiny.model()
    model.model.decoder.layer_norm.bias.data[0] = torch.nan
    with pytest.raises(UsageError, match="not numbers"):
        GroundingDetector(model, tiny.processor(), settings_for(vocabulary=[]), CPU).detect_all(PICTURES[:1])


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
    pictures = [dead_leaves(seed, 640, 360) for seed in range(6)]
    together = detector.detect_all(pictures)
    assert all(together)
    assert detector.detect_all(pictures[::-1]) == together[::-1]
    assert [detector.detect_all([rgb])[0] for rgb in pictures] == together
    assert set(batches) == {4}


@pytest.mark.gpu
@needs_gpu
def test_threads_take_turns_on_a_gpu(full_size):
    detector, _ = full_size

    def peak_bytes(threads):
        torch.cuda.reset_peak_memory_stats()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(detector.detect_all, [PICTURES] * 4))
        return torch.cuda.max_memory_allocated()

    assert peak_bytes(4) < 1.2 * peak_bytes(1)
