"""Convert SigLIP: its image encoder into an ONNX graph, and the prompts into embeddings."""

from pathlib import Path
from typing import Any

import torch
from torch.nn.functional import normalize

from wildnav_data.perceive.onnx_export import ImageNetwork, converting
from wildnav_data.perceive.pretrained import load_siglip
from wildnav_data.perceive.quantise import quantise_transformer
from wildnav_data.perceive.scene import GRID_CELLS, PROMPTS, SceneCard

WINDOW_CELLS = (2, 3)
"""The height and width of what a cell's embedding covers. Smaller windows take stripes and kerbs for stairs."""


class ImageToEmbeddings(ImageNetwork):
    """SigLIP pools its patches by attention, so masking that attention embeds a region at next to no cost."""

    def __init__(self, network: Any, processor: Any) -> None:
        super().__init__(network.vision_model, processor)
        self.output_names = ["embeddings"]
        config = network.config.vision_config
        self.hidden = _hidden_patches(config.image_size // config.patch_size)

    def forward(self, rgb: torch.Tensor) -> tuple[torch.Tensor]:
        patches, head = self.network(pixel_values=self.pixels(rgb)).last_hidden_state, self.network.head
        pooled = head.attention(head.probe.repeat(1, len(self.hidden), 1), patches, patches, attn_mask=self.hidden)[0]
        return (normalize(pooled + head.mlp(head.layernorm(pooled)), dim=-1)[0],)


def _hidden_patches(patches_per_side: int) -> torch.Tensor:
    """For the whole image and then for each cell, the patches that it leaves out."""
    patch_centres = (torch.arange(patches_per_side) + 0.5) * GRID_CELLS / patches_per_side
    gaps = (patch_centres - (torch.arange(GRID_CELLS) + 0.5)[:, None]).abs()
    rows, columns = (gaps > cells / 2 for cells in WINDOW_CELLS)
    hidden = (rows[:, None, :, None] | columns[None, :, None, :]).flatten(2).flatten(0, 1)
    return torch.cat([torch.zeros_like(hidden[:1]), hidden])


@torch.no_grad()
def convert_scene_model(model: str, precision: str, graph: Path) -> SceneCard:
    network, processor = load_siglip(model)
    size_px = network.config.vision_config.image_size
    with converting(model, graph, "perceive.scene_model"):
        ImageToEmbeddings(network, processor.image_processor).export(graph, (size_px, size_px), (size_px, size_px))
        if precision == "auto":
            quantise_transformer(graph)
    # It was trained on texts padded to the full length, and reads the last token.
    length = network.config.text_config.max_position_embeddings
    tokens = processor.tokenizer(PROMPTS, padding="max_length", max_length=length, truncation=True, return_tensors="pt")
    texts = normalize(network.text_model(input_ids=tokens.input_ids).pooler_output) * network.logit_scale.exp()
    return SceneCard(size_px, dict(zip(PROMPTS, texts.tolist(), strict=True)))
