"""Fetch and load a transformers model, running none of its publisher's code."""

import os
from pathlib import Path
from typing import Any, NamedTuple

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub
import transformers

from wildnav_format.errors import UsageError

FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model.safetensors.index.json"]
TEXT_FILES = ["processor_config.json", "tokenizer*.json", "special_tokens_map.json", "added_tokens.json"]
VOCABULARY_FILES = ["vocab.txt", "spiece.model"]


class _Role(NamedTuple):
    """How error messages speak of a model."""

    noun: str
    setting: str
    wanted: str
    without: str


DETECTOR = _Role(
    "detector",
    "perceive.model",
    "a transformers object detector with config.json, preprocessor_config.json and safetensors weights. "
    "A GroundingDINO, and no other, needs perceive.backend: grounding-dino",
    "`--no-detect --keep-faces` builds without objects or blurring.",
)
SCENE_MODEL = _Role(
    "scene model",
    "perceive.scene_model",
    "a SigLIP with config.json, preprocessor_config.json, its tokenizer and safetensors weights",
    "With `perceive: {scene_model: null}`, geometry alone screens the video.",
)


def load_pretrained(model: str) -> tuple[Any, Any]:
    """The network and its image processor."""
    classes = transformers.AutoModelForObjectDetection, transformers.AutoImageProcessor
    return _load(model, DETECTOR, FILES, *classes, "eager")


def load_grounding_dino(model: str) -> tuple[Any, Any]:
    """The network, and its image processor with its tokenizer."""
    # Eager attention adds the mask between phrases to BERT's weights as ones and zeros, and so masks nothing.
    attention = {"": "eager", "text_config": "sdpa"}
    network, processor = _load(
        model,
        DETECTOR,
        FILES + TEXT_FILES + VOCABULARY_FILES,
        transformers.AutoModelForZeroShotObjectDetection,
        transformers.AutoProcessor,
        attention,
    )
    if network.config.model_type != "grounding-dino":
        raise UsageError(f"{model} is of the type {network.config.model_type}. Set perceive.model to a GroundingDINO.")
    return network, processor


def load_siglip(model: str) -> tuple[Any, Any]:
    """The network, and its image processor with its tokenizer."""
    files = FILES + TEXT_FILES + VOCABULARY_FILES
    network, processor = _load(model, SCENE_MODEL, files, transformers.AutoModel, transformers.AutoProcessor, "eager")
    if network.config.model_type != "siglip":
        raise UsageError(f"{model} is of the type {network.config.model_type}. Set perceive.scene_model to a SigLIP.")
    return network, processor


def _load(
    model: str, role: _Role, files: list[str], network_class: Any, processor_class: Any, attention: object
) -> tuple[Any, Any]:
    folder = _folder_of(model, role, files)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
    try:
        network, report = network_class.from_pretrained(
            folder, use_safetensors=True, attn_implementation=attention, output_loading_info=True, **safely
        )
        processor = processor_class.from_pretrained(folder, **safely)
    except Exception as error:  # Each file format, and each model class, fails in a type of its own.
        raise UsageError(
            f"{model} cannot be loaded as a {role.noun}: {first_line(error)}\nSet {role.setting} to {role.wanted}. "
            "Pickled weights and models that bring their own code are not run."
        ) from error
    # transformers fills gaps with random weights, and such a detector would leave every face unblurred.
    if missing := sorted(report["missing_keys"]):
        raise UsageError(
            f"{model} lacks {len(missing)} of the {role.noun}'s weights, such as {missing[0]}. "
            f"Set {role.setting} to a model that was trained as one."
        )
    return network.float().eval(), processor


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _folder_of(model: str, role: _Role, files: list[str]) -> Path:
    folder = Path(model).expanduser()
    if folder.is_dir():
        return folder
    try:
        # A name stands for the weights first fetched: newer ones would be mixed with cached results of the old.
        fetched = huggingface_hub.try_to_load_from_cache(model, "config.json")
        commit = Path(fetched).parent.name if isinstance(fetched, str) else None
        return Path(huggingface_hub.snapshot_download(model, revision=commit, allow_patterns=files))
    except huggingface_hub.errors.HFValidationError as error:
        raise UsageError(
            f"{model} is neither a folder nor a Hugging Face model's name. Check {role.setting}."
        ) from error
    except Exception as error:  # The Hub client lets its HTTP library's errors through.
        raise UsageError(
            f"The {role.noun} {model} is not on this machine and could not be downloaded: {first_line(error)}\n"
            f"Check the name and the network; it is needed once. Or run `hf download {model} --local-dir FOLDER` "
            f"on another machine, copy the folder here and set {role.setting} to it in a --config file. {role.without}"
        ) from error
