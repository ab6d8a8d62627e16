"""WILD-Nav as a run whose backbone is a plain Hugging Face checkpoint, with the LoRA adapters added in."""

import os
import shutil

import torch
from peft.tuners.lora import LoraLayer
from safetensors.torch import save_file

from wildnav_format.errors import RunError, UsageError
from wildnav_model.policies.wildnav import checkpoint
from wildnav_model.policies.wildnav.settings import WildNavSettings
from wildnav_model.recipes.recipe import resolve_recipe
from wildnav_model.run import Run, merge_adapters, trained_parameters


def write_merged(run: Run, merged: Run) -> None:
    info = run.info()
    if info.merged:
        raise UsageError(f"{run.folder} is already merged. Copy the folder to use it elsewhere.")
    run.check()
    settings, policy = info.settings.policy, run.policy()
    assert isinstance(settings, WildNavSettings)
    if settings.frozen_precision == "bf16":  # it would round most of an adapter away
        in_fp32 = {"policy": {"frozen_precision": "fp32"}, "training": {"precision": "fp32"}}
        info = info.model_copy(update={"settings": resolve_recipe(info.settings.model_dump(), in_fp32)})
        policy.float()
    decoder = policy.language.decoder
    adapted = [name for name, module in decoder.named_modules() if isinstance(module, LoraLayer)]
    merge_adapters(policy)
    _write_backbone(settings, run, merged, {name: decoder.get_submodule(name).weight for name in adapted})
    save_file({name: value.detach() for name, value in trained_parameters(policy).items()}, merged.weights_path)
    shutil.copyfile(run.videos_path, merged.videos_path)
    shutil.copyfile(run.learnt_path, merged.learnt_path)
    merged.write_info(info.model_copy(update={"merged": True}))
    for weights in merged.folder.rglob("*.safetensors"):
        shutil.copymode(merged.info_path, weights)  # safetensors makes them private, and a server may be another user

    loaded = merged.policy().state_dict()
    for name, value in policy.state_dict().items():
        if not torch.equal(value, loaded[name]):
            raise RunError(f"The merged run loads with another {name}, so nothing was written. Serve the run itself.")


def _write_backbone(settings: WildNavSettings, run: Run, merged: Run, weights: dict[str, torch.Tensor]) -> None:
    """In the precision in which it plans: the checkpoint's own bfloat16 would round most of an adapter away."""
    family, model = checkpoint.load(settings, run.backbone)
    model.to(next(iter(weights.values())).dtype)
    for name, weight in weights.items():
        family.decoder(model).get_submodule(name).weight.data = weight.data
    shutil.copytree(run.backbone, merged.backbone, ignore=shutil.ignore_patterns("*.safetensors*"))
    os.environ.setdefault("DS_ACCELERATOR", "cpu")  # saving imports DeepSpeed, which would warn of having no GPU
    model.save_pretrained(merged.backbone)
