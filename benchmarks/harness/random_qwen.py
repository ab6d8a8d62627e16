"""Qwen3.5 of the real class with random weights, made without the network. Its tokenizer has a token for each byte."""

from pathlib import Path

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

ROPE = {"rope_type": "default", "rope_theta": 1e7, "partial_rotary_factor": 0.25, "mrope_interleaved": True}
TEXT_SIZES = {
    "4b": {
        "vocab_size": 248_320,
        "hidden_size": 2560,
        "intermediate_size": 9216,
        "num_hidden_layers": 32,
        "num_attention_heads": 16,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "linear_num_key_heads": 16,
        "linear_num_value_heads": 32,
        "linear_key_head_dim": 128,
        "linear_value_head_dim": 128,
        "rope_parameters": ROPE | {"mrope_section": [11, 11, 10]},
    },
    "tiny": {
        "vocab_size": 288,
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "layer_types": ["linear_attention", "full_attention"],
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        # Larger weights and faster turning, or at this size neither context nor position would show in a state.
        "initializer_range": 0.2,
        "rope_parameters": ROPE | {"rope_theta": 10.0, "mrope_section": [2, 1, 1]},
    },
}
VISION_SIZES = {
    "4b": {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16},
    "tiny": {"depth": 2, "hidden_size": 16, "intermediate_size": 32, "num_heads": 2, "initializer_range": 0.2},
}
MARKS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}


def byte_vocabulary() -> dict[str, int]:
    return {symbol: index for index, symbol in enumerate([*sorted(ByteLevel.alphabet()), "<|endoftext|>"])}


def save_random_qwen(folder: Path, size: str) -> Path:
    tokenizer = transformers.Qwen3_5Tokenizer(vocab=byte_vocabulary())
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", *MARKS.values()], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    config = transformers.Qwen3_5Config(
        text_config=TEXT_SIZES[size],
        vision_config=VISION_SIZES[size] | {"out_hidden_size": TEXT_SIZES[size]["hidden_size"]},
        tie_word_embeddings=True,
        **{name: tokenizer.convert_tokens_to_ids(token) for name, token in MARKS.items()},
    )
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    pixels = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3, "patch_size": 16, "do_resize": False}
    transformers.Qwen2VLImageProcessor(**pixels).save_pretrained(folder)
    return folder
