"""The `export` command: ONNX for small policies, and a run with merged LoRA adapters for WILD-Nav."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file

from wildnav_format.errors import RunError, UsageError
from wildnav_model.policies.settings import WildNavSettings
from wildnav_model.recipes.settings import resolve_recipe
from wildnav_model.run import Run, merge_adapters, trained_parameters
from wildnav_model.terminal import say


def export(folder: Path, out: Path, platform: str | None) -> None:
    run = Run(folder)
    info = run.info()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} exists and is not an empty folder. Give a new --out.")
    if not info.finished:
        say(f"{folder} has done only {info.steps:,} of its {info.planned_steps:,} steps.")
    if info.settings.policy.kind == "wildnav":
        if platform:
            raise UsageError("Merged weights suit every platform. Give --platform when you serve them.")
        with _staging(out) as staged:
            write_merged(run, Run(staged))
        say(f"Wrote {out}: a run whose backbone holds its adapters. `serve` and `eval` take it like any other.")
    else:
        from wildnav_model.serving.onnx_export import write_graphs

        with _staging(out) as staged:
            chosen, error_m = write_graphs(run, staged, platform)
        say(f"Wrote {out}: ONNX for the platform {chosen}, checked to plan within {1000 * error_m:.2g} mm of torch.")


@contextlib.contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """Yields a staging folder, whose files move to `out` on success."""
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    is_there = out.exists()
    # A folder that is there stays, since it may be a mount or someone's working directory.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=out if is_there else out.parent) as scratch:
        staged = Path(scratch, "files")
        staged.mkdir()
        yield staged
        if is_there:
            for path in list(staged.iterdir()):
                path.rename(out / path.name)
        else:
            staged.rename(out)


def write_merged(run: Run, merged: Run) -> None:
    """Writes a run whose backbone is a plain Hugging Face checkpoint, with the adapters added in."""
    from peft.tuners.lora import LoraLayer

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
    """Saves the backbone in its inference precision: its own bfloat16 would round most of an adapter away."""
    from wildnav_model.policies.vlm import load_vlm

    family, model = load_vlm(settings, run.backbone)
    model.to(next(iter(weights.values())).dtype)
    for name, weight in weights.items():
        family.decoder(model).get_submodule(name).weight.data = weight.data
    shutil.copytree(run.backbone, merged.backbone, ignore=shutil.ignore_patterns("*.safetensors*"))
    os.environ.setdefault("DS_ACCELERATOR", "cpu")  # saving imports DeepSpeed, which would warn of having no GPU
    model.save_pretrained(merged.backbone)
