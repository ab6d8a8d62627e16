"""The scene model: a tiny SigLIP with random weights for the conversion, and the real one for what it sees."""

import subprocess
import sys

import numpy as np
import pytest

from tests.perceive.test_conversion import save, yolos
from tests.perceive.test_detector import image
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_data.perceive.scene import PLACE, PROMPTS
from wildnav_data.perceive.scene_model import SceneModel
from wildnav_data.perceive.scene_tags import steady_tags
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.errors import UsageError
from wildnav_format.scene_tags import SceneTags

IMAGE = dead_leaves(3, 112, 112)


def tiny_siglip(scratch):
    import sentencepiece
    import transformers

    with (scratch / "spiece.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(PROMPTS), model_writer=file, model_type="char", num_threads=1, minloglevel=2
        )
    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.SiglipConfig(
        text_config=small | {"vocab_size": 100}, vision_config=small | {"image_size": 112, "patch_size": 8}
    )
    images = transformers.SiglipImageProcessor(size={"height": 112, "width": 112})
    tokenizer = transformers.SiglipTokenizer(str(scratch / "spiece.model"), model_input_names=["input_ids"])
    network = transformers.SiglipModel(config)
    network.logit_scale.data.fill_(4)
    return network, transformers.SiglipProcessor(images, tokenizer)


def test_a_model_from_a_folder_answers_as_it_does_in_transformers(tmp_path):
    import torch

    folder = tmp_path / "my [models] 東京"
    network, processor = save(lambda: tiny_siglip(tmp_path), folder)
    prompts = [prompt for own in PLACE.values() for prompt in own]
    with torch.no_grad():
        output = network(**processor(text=prompts, images=IMAGE, padding="max_length", return_tensors="pt"))
    exact, rounded = (SceneModel(str(folder), precision, tmp_path).describe(IMAGE) for precision in ("fp32", "auto"))
    assert exact.embedding == pytest.approx(output.image_embeds[0].numpy(), abs=1e-3)
    indoors = output.logits_per_image[0].softmax(0)[: len(PLACE["indoors"])].sum().item()
    assert exact.shows["indoors"] == pytest.approx(indoors, rel=1e-2)
    assert 0 < np.abs(rounded.embedding - exact.embedding).max() < 0.1


def test_another_kind_of_model_is_refused_by_its_setting(tmp_path):
    save(yolos, tmp_path / "model")
    with pytest.raises(UsageError, match=r"perceive\.scene_model"):
        SceneModel(str(tmp_path / "model"), "auto", tmp_path)


def test_without_a_network_the_error_says_how_to_go_on(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(UsageError, match=r"(?s)hf download google/siglip.*scene_model: null"):
        SceneModel(PerceiveSettings().scene_model, "auto", tmp_path)


@pytest.fixture(scope="module")
def model(models_folder):
    return SceneModel(PerceiveSettings().scene_model, "auto", models_folder)


@pytest.mark.slow
def test_stairs_are_found_where_they_are_in_the_image(model, footage):
    tour = footage / "tours/stairs_then_alley.mp4"
    stairs, alley = (image(tour, second)[:, 160:480] for second in (8, 44))
    found = model.describe(np.hstack([stairs, alley])).stairs
    assert found[5, 1] > 0.75 > 0.25 > found[5, 6]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("clip", "second", "tags"),
    [
        ("posed/night_rain_alley", 4, SceneTags("night", "rain", "street", "road")),
        ("posed/stone_alley", 8, SceneTags("day", "clear", "alley", "paving")),
        ("posed/hololens_office", 40, SceneTags(None, None, "indoors", "floor")),
    ],
)
def test_real_scenes_get_their_tags(model, footage, clip, second, tags):
    assert steady_tags({second: model.describe(image(footage / f"{clip}.mp4", second))}) == {second: tags}


@pytest.mark.slow
def test_a_prepared_model_runs_without_torch_or_the_hub(model, models_folder):
    program = """if True:
        import pathlib, sys, numpy
        from wildnav_data.perceive.scene_model import SceneModel
        SceneModel(sys.argv[1], "auto", pathlib.Path(sys.argv[2])).describe(numpy.zeros((90, 160, 3), numpy.uint8))
        print(*sys.modules)
    """
    call = [sys.executable, "-c", program, PerceiveSettings().scene_model, models_folder]
    modules = subprocess.check_output(call, text=True).split()
    assert {"onnxruntime", "torch", "transformers", "huggingface_hub"} & set(modules) == {"onnxruntime"}
