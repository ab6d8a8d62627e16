"""Tiny backbones of the real classes with random weights. Each maker fills a folder, to give as `policy.backbone`.

Both take any `picture_size` in multiples of 32, such as [64, 32].
"""

import torch
import transformers

from benchmarks.harness.random_qwen import byte_vocabulary, save_random_qwen


def tiny_qwen(folder):
    return save_random_qwen(folder, "tiny")


def tiny_smolvlm(folder):
    tokenizer = transformers.GPT2Tokenizer(vocab=byte_vocabulary(), merges=[])
    marks = ["<|im_start|>", "<end_of_utterance>", "<fake_token_around_image>", "<global-img>", "<image>"]
    tokenizer.add_tokens(marks, special_tokens=True)
    sizes = {"intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2}
    config = transformers.Idefics3Config(
        text_config=sizes | {"model_type": "llama", "vocab_size": 288, "hidden_size": 32, "num_key_value_heads": 1},
        vision_config=sizes | {"hidden_size": 16, "image_size": 64, "patch_size": 16},
        scale_factor=2,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    transformers.Idefics3ForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    pixels = {"do_resize": False, "do_image_splitting": False, "max_image_size": {"longest_edge": 64}}
    transformers.Idefics3ImageProcessor(**pixels).save_pretrained(folder)
    return folder
