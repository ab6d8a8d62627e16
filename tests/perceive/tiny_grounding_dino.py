"""A tiny GroundingDINO of the real class with random weights, and a tokenizer that needs no download."""

import string

import torch
import transformers

WORDS = ["person", "traffic", "light", "sign", "car", "cross", "##walk", "child", "tuk"]


def tokenizer():
    """BERT's, with its special ids in their places. Words that it lacks are spelt out, a token a letter."""
    tokens = [f"[unused{index}]" for index in range(1030)]
    special = {0: "[PAD]", 100: "[UNK]", 101: "[CLS]", 102: "[SEP]", 103: "[MASK]", 1011: "-", 1012: ".", 1029: "?"}
    for index, token in special.items():
        tokens[index] = token
    symbols = string.ascii_lowercase + string.digits
    tokens += [*WORDS, *symbols, *(f"##{symbol}" for symbol in symbols)]
    return transformers.BertTokenizer(vocab={token: index for index, token in enumerate(tokens)})


def processor():
    return transformers.GroundingDinoProcessor(transformers.GroundingDinoImageProcessor(), tokenizer())


def model():
    torch.manual_seed(0)
    swin = transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1, 1, 2, 2], window_size=4, out_indices=[2, 3, 4]
    )
    bert = transformers.BertConfig(
        vocab_size=1200, hidden_size=32, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32
    )
    config = transformers.GroundingDinoConfig(
        backbone_config=swin,
        text_config=bert,
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        num_queries=20,
    )
    return awakened(transformers.GroundingDinoForObjectDetection(config))


@torch.no_grad()
def awakened(network):
    """As initialised, words hardly reach the pixels and scores are all 0 or 1, which would hide most faults."""
    for layer in network.model.encoder.layers:
        layer.fusion_layer.vision_param.fill_(1)
        layer.fusion_layer.text_param.fill_(1)
    network.model.decoder.layer_norm.weight.fill_(network.config.d_model**-0.5)
    return network.eval()


def save(folder):
    model().save_pretrained(folder)
    processor().save_pretrained(folder)
    return folder
