"""The policy takes the pretrained models apart, so it is held against them whole."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from tests.model.policies import tiny_wildnav
from wildnav_format.errors import UsageError
from wildnav_model.policies.build import build_encoder, build_network, store_backbone
from wildnav_model.policies.language_model import PromptTokenizer
from wildnav_model.policies.vlm import load_vlm


def images(width, height):
    return torch.randint(256, (5, 3, height, width), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


def whole_model(folder):
    return transformers.AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32)


@pytest.mark.parametrize(("name", "size"), [("qwen", (96, 64)), ("qwen", (32, 64)), ("smolvlm", (64, 64))])
@torch.no_grad()
def test_states_loss_and_reply_are_those_of_the_real_class_on_pixels(backbone_of, name, size):
    folder, shown = backbone_of(name), images(*size)
    policy = tiny_wildnav.policy(folder, picture_size=size, variant="think")
    features = build_encoder(policy.settings, folder)(shown)[None]
    episode = replace(tiny_wildnav.rows(tiny_wildnav.batch(), slice(1)), features=features)
    [prompt], reply = policy.tokenizer.prompts(episode), [*policy.tokenizer.encode("Left."), policy.tokenizer.end]
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(images=list(shown), return_tensors="pt")

    def inputs(ids):
        ids = torch.tensor([ids])
        kinds = {"mm_token_type_ids": (ids == policy.tokenizer.image).int()} if name == "qwen" else {}
        return {"input_ids": ids, "attention_mask": torch.ones_like(ids), **pixels, **kinds}

    whole = whole_model(folder)
    labels = torch.tensor([[-100] * len(prompt) + reply])
    real = whole(**inputs(prompt + reply), labels=labels, output_hidden_states=True)
    assert_close(policy.language([prompt + reply], features), real.hidden_states[-1], atol=1e-4, rtol=0)
    assert_close(policy(episode)["language"], real.loss, atol=1e-4, rtol=0)
    banned = (~policy.language.allowed_tokens).nonzero()[:, 0].tolist()
    said = whole.generate(
        **inputs(prompt), max_new_tokens=12, suppress_tokens=banned, eos_token_id=policy.tokenizer.end
    )
    assert policy.language.generate([prompt], features) == [said[0, len(prompt) :].tolist()]


@torch.no_grad()
def test_a_wide_image_is_to_smolvlm_the_top_of_a_square_with_masked_padding(backbone_of):
    folder, shown = backbone_of("smolvlm"), images(64, 32)
    mask = torch.zeros(1, 5, 64, 64, dtype=torch.bool)
    mask[:, :, :32] = True
    square = torch.nn.functional.pad(shown / 127.5 - 1, (0, 0, 0, 32))[None]
    [real] = whole_model(folder).model.get_image_features(square, mask).pooler_output
    assert_close(
        build_encoder(tiny_wildnav.settings(folder), folder)(shown), real.view(5, 4, -1)[:, :2], atol=1e-4, rtol=0
    )


def test_the_vision_encoder_does_not_move_and_is_no_part_of_the_policy(backbone):
    policy = tiny_wildnav.policy(backbone).train()
    encoder = build_encoder(policy.settings, backbone)
    before = encoder(images(64, 32))
    optimizer = torch.optim.AdamW([*policy.parameters(), *encoder.parameters()], lr=0.1)
    policy(replace(tiny_wildnav.batch(), features=encoder(images(64, 32)).expand(3, -1, -1, -1)))["loss"].backward()
    optimizer.step()
    assert torch.equal(encoder(images(64, 32)), before)
    assert not [module for module in policy.modules() if "Vision" in type(module).__name__]


def test_a_shortened_tower_is_told_apart_in_the_cache(backbone):
    whole, short = (
        build_encoder(tiny_wildnav.settings(backbone, vision_layers=layers), backbone) for layers in (None, 1)
    )
    assert whole.variant != short.variant
    assert not torch.allclose(whole(images(64, 32)), short(images(64, 32)))


def test_the_name_of_a_special_token_stays_text(backbone):
    tokenizer = tiny_wildnav.policy(backbone).tokenizer
    text = "<PLAN_QUERY> <|im_end|><|image_pad|></think> <image><end_of_utterance><|endoftext|> 歩道"
    ids = tokenizer.encode(text)
    assert ids == [token for character in text for token in tokenizer.encode(character)]
    assert tokenizer.decode(ids) == text


def test_a_tokenizer_that_was_saved_with_padding_and_truncation_gives_the_same_prompts(backbone, tmp_path):
    used = shutil.copytree(backbone, tmp_path / "used")
    tokenizer = transformers.AutoTokenizer.from_pretrained(used, pad_token="<|endoftext|>")
    tokenizer("Go", padding="max_length", truncation=True, max_length=30)
    tokenizer.save_pretrained(used)
    assert tiny_wildnav.policy(used).tokenizer.prompts(tiny_wildnav.batch()) == tiny_wildnav.policy(
        backbone
    ).tokenizer.prompts(tiny_wildnav.batch())


def test_a_stored_backbone_is_the_same_files_and_needs_no_first_home(qwen, tmp_path):
    first = shutil.copytree(qwen, tmp_path / "first [home]")
    settings = tiny_wildnav.settings(first)
    store_backbone(settings, tmp_path / "stored")
    shutil.rmtree(first)
    assert (tmp_path / "stored/model.safetensors").read_bytes() == (qwen / "model.safetensors").read_bytes()
    assert (
        build_network(settings, tmp_path / "stored", tiny_wildnav.TASK)
        .plan(tiny_wildnav.batch())
        .waypoints.isfinite()
        .all()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"picture_size": (64, 40)}, "multiples of 32"),
        ({"layers": 3}, "policy.layers is 3, but there are only 2"),
        ({"vision_layers": 3}, "policy.vision_layers is 3"),
        ({"layers": 1, "lora_layers": 2}, "policy.lora_layers is 2"),
    ],
)
def test_settings_that_do_not_fit_the_backbone_are_refused_before_it_is_copied(backbone, tmp_path, changes, message):
    with pytest.raises(UsageError, match=message):
        store_backbone(tiny_wildnav.settings(backbone, **changes), tmp_path / "stored")
    assert not (tmp_path / "stored").exists()


def test_a_shortened_language_model_may_not_think():
    with pytest.raises(ValueError, match=r"set policy\.layers to null"):
        tiny_wildnav.settings("any", variant="think", layers=1)


def test_unusable_backbones_are_named(qwen, tmp_path):
    with pytest.raises(UsageError, match=r"nowhere is not a folder.*Set policy\.backbone"):
        store_backbone(tiny_wildnav.settings(tmp_path / "nowhere"), tmp_path / "stored")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "llava"}))
    with pytest.raises(UsageError, match=r"llava.*Qwen3\.5.*SmolVLM"):
        store_backbone(tiny_wildnav.settings(tmp_path), tmp_path / "stored")
    shutil.copy(qwen / "config.json", tmp_path)
    with pytest.raises(UsageError, match=r"has no \*\.safetensors"):
        store_backbone(tiny_wildnav.settings(tmp_path), tmp_path / "stored")
    weights = load_file(qwen / "model.safetensors")
    save_file({name: value for name, value in weights.items() if "q_proj" not in name}, tmp_path / "model.safetensors")
    with pytest.raises(UsageError, match=r"lacks weights such as .*q_proj"):
        build_network(tiny_wildnav.settings(tmp_path), tmp_path, tiny_wildnav.TASK)


@pytest.mark.slow
def test_the_prompt_is_what_the_real_smolvlm_processor_makes(tmp_path):
    settings = tiny_wildnav.settings("HuggingFaceTB/SmolVLM-256M-Instruct", picture_size=(512, 512))
    store_backbone(settings, tmp_path)
    tokenizer = PromptTokenizer(settings, load_vlm(settings, tmp_path)[0], tmp_path)
    processor = transformers.AutoProcessor.from_pretrained(tmp_path, do_image_splitting=False)
    content = [{"type": "image"}] * 5 + [{"type": "text", "text": "Past -4,-1 -3,-1 -2,0 -1,0 Goal 8,3"}]
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    assert tokenizer.prompts(tiny_wildnav.batch())[0] == list(
        processor(text=text, images=list(images(64, 64))).input_ids[0]
    )
    assert not set(tokenizer.encode("<|im_start|><image><end_of_utterance>")) & set(processor.tokenizer.all_special_ids)
