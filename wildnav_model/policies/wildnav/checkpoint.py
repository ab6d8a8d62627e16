"""Finding, keeping and opening the pretrained model."""

import shutil
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from transformers import AutoConfig, AutoModelForImageTextToText, PreTrainedConfig, PreTrainedModel

from wildnav_format.errors import UsageError
from wildnav_model.copies import check_copied, model_files
from wildnav_model.policies.wildnav.families.base import Family
from wildnav_model.policies.wildnav.families.qwen import Qwen
from wildnav_model.policies.wildnav.families.smolvlm import SmolVlm
from wildnav_model.policies.wildnav.settings import WildNavSettings

FAMILIES: dict[str, type[Family]] = {"qwen3_5": Qwen, "idefics3": SmolVlm}
FILES = ["*.json", "*.jinja", "*.safetensors", "merges.txt", "LICENSE"]


def store(settings: WildNavSettings, folder: Path) -> None:
    """Copies the files as they are: that keeps their dtype and takes no memory."""
    source = _find(settings.backbone, ["config.json"])
    check_copied(source, source.glob("config.json"))
    _family(settings, source)  # Before gigabytes are fetched.
    source = _find(settings.backbone, FILES)
    for needed in ("*.safetensors", *settings.backbone_files):
        if not any(source.glob(needed)):
            raise UsageError(
                f"The backbone {settings.backbone} has no {needed}. Save its model and processor with save_pretrained."
            )
    check_copied(source, model_files(source))
    folder.mkdir(parents=True, exist_ok=True)
    for pattern in FILES:
        for file in source.glob(pattern):
            shutil.copyfile(file, folder / file.name)


def load(settings: WildNavSettings, folder: Path) -> tuple[Family, PreTrainedModel]:
    """In the files' own dtype the weights are only mapped, so a part that the caller drops costs no memory."""
    family = _family(settings, folder)
    model, report = AutoModelForImageTextToText.from_pretrained(
        folder, dtype="auto", attn_implementation="sdpa", output_loading_info=True
    )
    if missing := report["missing_keys"]:
        raise UsageError(f"The backbone {settings.backbone} lacks weights such as {min(missing)}. Fetch it again.")
    return family, model


def _find(backbone: str, files: list[str]) -> Path:
    if (folder := Path(backbone).expanduser()).is_dir():
        return folder
    try:
        return Path(snapshot_download(backbone, allow_patterns=files, ignore_patterns=["*/*"]))
    except (OSError, HFValidationError) as error:
        raise UsageError(
            f"The backbone {backbone} is not a folder, and the Hugging Face hub does not give it "
            f"({str(error).splitlines()[0]}). Set policy.backbone to a hub id, or to a folder that holds the model."
        ) from error


def _family(settings: WildNavSettings, folder: Path) -> Family:
    kind = PreTrainedConfig.get_config_dict(folder)[0].get("model_type") if (folder / "config.json").exists() else None
    if kind not in FAMILIES:
        found = f"is of type {kind}" if kind else "has no config.json that names its type"
        raise UsageError(
            f"The backbone {settings.backbone} {found}. WILD-Nav runs on Qwen3.5 (qwen3_5) and SmolVLM (idefics3)."
        )
    family = FAMILIES[kind](AutoConfig.from_pretrained(folder), settings.picture_size)
    if any(side % family.token_px for side in settings.picture_size):
        raise UsageError(f"Both sides of policy.picture_size must be multiples of {family.token_px} for this backbone.")
    layers = family.config.text_config.num_hidden_layers
    for name, wanted, most in (
        ("vision_layers", settings.vision_layers, family.config.vision_config.num_hidden_layers),
        ("layers", settings.layers, layers),
        ("lora_layers", settings.lora_layers, settings.layers or layers),
    ):
        if wanted and wanted > most:
            raise UsageError(f"policy.{name} is {wanted}, but there are only {most} such layers.")
    return family
