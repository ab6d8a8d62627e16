"""Detectors other than the default: tiny ones with random weights, saved as their publishers would."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.video.site import serving
from wildnav_data.perceive.detector import load_detector, prepared_model
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_data.perceive.settings import PerceiveSettings
from wildnav_format.errors import UsageError

LABELS = {0: "Pedestrian", 1: "motorbike", 2: "toaster"}
IMAGE = dead_leaves(7, 256, 144)


def yolos():
    import transformers

    config = transformers.YolosConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        image_size=[64, 96],
        num_detection_tokens=5,
        initializer_range=0.2,
        id2label=LABELS,
    )
    return transformers.YolosForObjectDetection(config), transformers.YolosImageProcessor()


def rt_detr():
    import transformers

    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    config = transformers.RTDetrConfig(
        backbone_config=backbone,
        encoder_in_channels=[8] * 3,
        decoder_in_channels=[16] * 3,
        encoder_hidden_dim=16,
        d_model=16,
        encoder_ffn_dim=16,
        decoder_ffn_dim=16,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        decoder_layers=1,
        num_queries=5,
        initializer_range=0.2,
        id2label=LABELS,
    )
    processor = transformers.RTDetrImageProcessor(size={"height": 128, "width": 256})
    return transformers.RTDetrForObjectDetection(config), processor


def detr():
    import transformers

    backbone = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[32] * 4, depths=[1] * 4, out_indices=[4])
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=16,
        encoder_layers=1,
        decoder_layers=1,
        encoder_ffn_dim=16,
        decoder_ffn_dim=16,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        num_queries=1,
        init_std=0.2,
        id2label=LABELS,
    )
    return transformers.DetrForObjectDetection(config), transformers.DetrImageProcessor()


def save(make, folder):
    import torch

    torch.manual_seed(0)
    network, processor = make()
    for part in (network, processor):
        part.save_pretrained(folder)
    return network.eval(), processor


@pytest.fixture
def folder(tmp_path):
    path = tmp_path / "my [models] 100% 東京"
    save(yolos, path)
    return path


def settings_for(model):
    return PerceiveSettings(model=str(model), size_px=256, label_score=1e-4)


@pytest.mark.parametrize(("make", "height"), [(yolos, 144), (rt_detr, 128)])
def test_another_kind_of_detector_answers_as_it_does_in_transformers(make, height, tmp_path):
    import torch

    network, processor = save(make, tmp_path / "model")
    rgb = IMAGE[:height]
    with torch.no_grad():
        output = network(pixel_values=processor(rgb, do_resize=False, return_tensors="pt").pixel_values)
    (expected,) = processor.post_process_object_detection(output, threshold=0)
    found = load_detector(settings_for(tmp_path / "model"), tmp_path / "cache").detect(rgb)

    assert {one.category for one in found} == {"person", "motorcycle"}
    wanted = expected["labels"] != 2
    assert wanted.any()
    for label, score, box in zip(
        *(expected[key][wanted].numpy() for key in ("labels", "scores", "boxes")), strict=True
    ):
        alike = [one for one in found if one.category == ["person", "motorcycle"][label]]
        assert any(np.allclose([one.score, *one.box], [score, *box.clip(0, 1)], atol=1e-3) for one in alike)


def test_int8_changes_a_detrs_answers_only_slightly(tmp_path):
    save(detr, tmp_path / "model")
    rounded, exact = (
        load_detector(settings_for(tmp_path / "model").model_copy(update={"precision": precision}), tmp_path)
        for precision in ("auto", "fp32")
    )
    answers = [[(one.score, *one.box) for one in detector.detect(IMAGE)] for detector in (rounded, exact)]
    assert 1e-5 < np.abs(np.subtract(*answers)).max() < 0.05


def test_conversion_happens_once_and_recovers_from_being_killed(folder, tmp_path):
    cache, settings = tmp_path / "cache 東京", settings_for(folder)
    with ThreadPoolExecutor(3) as threads:
        answers = list(threads.map(lambda _: load_detector(settings, cache).detect(IMAGE), range(3)))
    assert answers[0] and answers[0] == answers[1] == answers[2]
    (graph,) = cache.rglob("*.onnx")
    written_ns = graph.stat().st_mtime_ns
    prepared_model(settings.model_copy(update={"size_px": 300}), cache)
    assert graph.stat().st_mtime_ns == written_ns

    graph.write_bytes(graph.read_bytes()[:100])
    with pytest.raises(UsageError, match="Delete"):
        load_detector(settings, cache)
    graph.parent.rename(graph.parent.with_suffix(".unfinished"))
    assert load_detector(settings, cache).detect(IMAGE) == answers[0]
    assert list(cache.rglob("*.onnx")) == [graph]


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_a_changed_folder_is_converted_again(folder, tmp_path):
    prepared_model(settings_for(folder), tmp_path)
    edit_config(folder, id2label={0: "toaster", 1: "person", 2: "lorry"})
    assert {one.category for one in load_detector(settings_for(folder), tmp_path).detect(IMAGE)} == {
        "person",
        "truck",
    }


def pickle_the_weights(folder):
    import safetensors.torch
    import torch

    torch.save(safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def lose_the_head(folder):
    from safetensors.numpy import load, save_file

    weights = load((folder / "model.safetensors").read_bytes())
    save_file({name: value for name, value in weights.items() if "bbox" not in name}, folder / "model.safetensors")


def bring_own_code(folder):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit_config(folder, model_type="own", auto_map={"AutoConfig": "own.A", "AutoModelForObjectDetection": "own.B"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (pickle_the_weights, "safetensors"),
        (bring_own_code, "own code"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "cannot be loaded"),
        (lose_the_head, "lacks 6 of the detector's weights"),
        (lambda folder: edit_config(folder, id2label={0: "table", 1: "row", 2: "cell"}), "no label for people"),
        (shutil.rmtree, "neither a folder nor"),
    ],
)
def test_an_unusable_model_is_refused_with_the_reason(folder, tmp_path, spoil, message):
    spoil(folder)
    with pytest.raises(UsageError, match=message):
        prepared_model(settings_for(folder), tmp_path / "cache")
    assert not (folder / "ran").exists()


def test_without_a_network_the_error_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(UsageError, match=r"(?s)could not be downloaded.*hf download facebook/detr-resnet-50"):
        prepared_model(PerceiveSettings(), tmp_path)


def test_a_hub_name_stands_for_the_weights_first_fetched(folder, tmp_path, monkeypatch):
    repository, commit = tmp_path / "hub/models--some--detector", "a" * 40
    shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    with serving(tmp_path / "nothing") as hub:
        for name, value in {
            "ENDPOINT": hub.url,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
        }.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        from wildnav_data.perceive.pretrained import load_pretrained

        assert load_pretrained("some/detector")[0].config.model_type == "yolos"
    assert {commit in path for path in hub.asked if "some/detector" in path} == {True}
