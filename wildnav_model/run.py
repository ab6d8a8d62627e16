"""A run folder: all that is needed to load a policy, or to go on training it."""

import contextlib
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, ValidationError
from safetensors.torch import load_file
from torch import nn

from wildnav_format.errors import UsageError
from wildnav_model.copies import check_copied, matching, model_files, partial_copy
from wildnav_model.data.images import FrameEncoder
from wildnav_model.devices import precision_on
from wildnav_model.policies.base import Network
from wildnav_model.policies.build import build_encoder, build_network
from wildnav_model.recipes.settings import Recipe
from wildnav_model.task import Section, Task

FORMAT_VERSION = 1


class RunInfo(Section):
    """The content of run.json."""

    format_version: int = FORMAT_VERSION
    recipe: str
    settings: Recipe
    task: Task
    datasets: list[str]
    """Their folders' names. A run gets passed around, so it does not say where they lay."""
    platforms: tuple[str, ...] = Field(default=("walk",), min_length=1)
    """The platforms of its episodes. A run that does not say is taken to walk, as a video is."""
    init: str | None
    """The name of the run that it was fine-tuned from."""
    init_digest: str | None = None
    """A hash of that run's weights, which identifies it after a rename."""
    episodes: int
    episodes_digest: str
    ranks: int
    planned_steps: int
    sampler_version: Literal[1, 2] = 1
    """Which order of episodes it follows. A run that does not say was begun before there was a second."""
    steps: int = 0
    """The steps done at the last checkpoint."""
    finished: bool = False
    merged: bool = False
    """Whether `export` has added its LoRA adapters into its backbone."""


@dataclass(frozen=True, slots=True)
class Run:
    folder: Path

    @property
    def info_path(self) -> Path:
        return self.folder / "run.json"

    @property
    def videos_path(self) -> Path:
        """The videos that the datasets had at the start. A resumed run ignores those added since."""
        return self.folder / "videos.txt"

    @property
    def learnt_path(self) -> Path:
        """The footage that it, or a run that it started from, was trained on."""
        return self.folder / "learnt.txt"

    @property
    def backbone(self) -> Path:
        return self.folder / "backbone"

    @property
    def weights_path(self) -> Path:
        """The trained parameters, in float32."""
        return self.folder / "weights.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.folder / "checkpoints"

    def checkpoint(self, steps: int) -> Path:
        return self.checkpoints / f"step-{steps}"

    def exists(self) -> bool:
        """Whether the folder holds a run, even an incomplete one."""
        return any(path.exists() for path in (self.info_path, self.learnt_path, self.weights_path))

    def info(self) -> RunInfo:
        if not self.exists():
            raise UsageError(f"{self.folder} has no run.json. `wildnav-model train` makes a run.")
        check_copied(self.folder, [self.info_path])
        try:
            info = RunInfo.model_validate_json(self.info_path.read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
            raise UsageError(
                f"{self.info_path} cannot be read ({'.'.join(map(str, first['loc']))}: {first['msg']}). "
                "If a newer wildnav wrote it, upgrade."
            ) from None
        if info.format_version != FORMAT_VERSION:
            raise UsageError(f"{self.folder} has run format {info.format_version}. Upgrade wildnav.")
        return info

    def write_info(self, info: RunInfo) -> None:
        with atomic_write(self.info_path) as part:
            part.write_text(info.model_dump_json(indent=2), "utf-8")

    def check_weights(self) -> None:
        """Checks that every file needed for planning is present and complete."""
        info = self.info()
        if not (info.steps or self.weights_path.exists()):
            raise UsageError(f"{self.folder} has no weights yet. Go on training it with --resume.")
        check_copied(self.folder, [self.weights_path])
        if needed := info.settings.policy.backbone_files:
            check_copied(self.folder, matching(self.backbone, needed))
            check_copied(self.folder, model_files(self.backbone))

    def check(self) -> None:
        """Checks the weights, and the lists of the footage that it was trained on."""
        self.check_weights()
        check_copied(self.folder, [self.videos_path, self.learnt_path])
        videos, learnt = (path.read_text("ascii", "replace") for path in (self.videos_path, self.learnt_path))
        intervals = re.findall(r"^(\w+) (\d+) (\d+)\n", learnt, re.MULTILINE)
        # A list that was cut between two lines still parses, but it no longer covers what the run was trained on.
        seconds = sum(int(last) - int(first) + 1 for _, first, last in intervals)
        if len(intervals) < len(learnt.splitlines()) or seconds < self.info().episodes:
            raise partial_copy(self.folder, self.learnt_path)
        if not re.fullmatch(r"(\w{16}\s*)+", videos) or intervals[-1][0] not in videos:
            raise partial_copy(self.folder, self.videos_path)

    def weights_digest(self) -> str:
        with self.weights_path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]

    def encoder(self) -> FrameEncoder | None:
        return build_encoder(self.info().settings.policy, self.backbone)

    def policy(self) -> Network:
        self.check_weights()
        info = self.info()
        policy = build_network(info.settings.policy, self.backbone, info.task)
        self.load_weights(policy)
        if info.merged:
            merge_adapters(policy)  # they are new, so they add nothing but time
        return policy.eval()

    def policy_on(self, device: torch.device) -> Network:
        """Loads the network for inference on a device."""
        policy = self.policy()
        usable = {torch.float32, precision_on(device, self.info().settings.training.precision)}
        if any(parameter.dtype not in usable for parameter in policy.parameters()):
            policy.float()  # its frozen weights were loaded in 16 bits, for another device
        return policy.to(device)

    def load_weights(self, policy: Network) -> None:
        weights = load_file(self.weights_path)
        wanted = {name: value.shape for name, value in trained_parameters(policy).items()}
        if self.info().merged:
            wanted = {name: shape for name, shape in wanted.items() if ".lora_" not in name}
        if differing := wanted.items() ^ {name: value.shape for name, value in weights.items()}.items():
            raise UsageError(
                f"The weights of {self.folder} do not fit this network (at {min(differing)[0]}). "
                "Keep the run's recipe and the sizes of its policy."
            )
        policy.load_state_dict(weights, strict=False)


def trained_parameters(policy: nn.Module) -> dict[str, nn.Parameter]:
    return {name: parameter for name, parameter in policy.named_parameters() if parameter.requires_grad}


def merge_adapters(policy: nn.Module) -> None:
    """Replaces each LoRA layer by an equivalent plain one."""
    from peft.tuners.lora import LoraLayer

    for name, layer in list(policy.named_modules()):
        if isinstance(layer, LoraLayer):
            layer.merge()
            policy.set_submodule(name, layer.get_base_layer())


@contextlib.contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path, which is renamed to `path` on success."""
    part = path.with_name(f".{path.name}.part")
    try:
        yield part
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)
