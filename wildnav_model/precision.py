"""The precision in which a device trains and plans."""

import torch

from wildnav_model.recipes.recipe import Recipe, resolve_recipe

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FIRST_WITH_BF16 = 8
"""A compute capability. torch.cuda.is_bf16_supported() also counts emulation, and so a V100."""


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= FIRST_WITH_BF16


def precision_on(device: torch.device, asked: str) -> torch.dtype:
    if device.type != "cuda" or (asked == "bf16" and not has_bf16(device)):
        return torch.float32
    return DTYPES[asked]


def with_precision(recipe: Recipe, device: torch.device, resumed: Recipe | None = None) -> Recipe:
    """Without `auto`, so that a run records what it is trained in. A checkpoint fits only its own precision."""
    precision: str = recipe.training.precision
    frozen = getattr(recipe.policy, "frozen_precision", None)
    if precision == "auto":
        # 16-bit weights that were asked for need the same in training, or fp16 would go without loss scaling.
        by_card = frozen if frozen in ("fp16", "bf16") else "bf16" if has_bf16(device) else "fp32"
        precision = resumed.training.precision if resumed else by_card
    policy = {}
    if frozen == "auto":
        own = precision if device.type == "cuda" else "fp32"
        policy["frozen_precision"] = getattr(resumed and resumed.policy, "frozen_precision", own)
    return resolve_recipe(recipe.model_dump(), {"policy": policy, "training": {"precision": precision}})
