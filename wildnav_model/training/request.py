"""The arguments of `train`, and the run that they create or resume."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import torch

from wildnav_format.errors import UsageError
from wildnav_model.data.dataset import trained_intervals
from wildnav_model.devices import has_bf16, on_first_rank
from wildnav_model.policies.build import store_backbone
from wildnav_model.recipes.settings import Recipe, named_layer, read_layer, resolve_recipe
from wildnav_model.run import Run, RunInfo
from wildnav_model.training.engine import check_checkpoint
from wildnav_model.training.mixture import Mixture, Weighted, video_ids

FREE_TO_CHANGE = {"loader_workers", "checkpoint_minutes", "validations", "validation_episodes", "device_batch_size"}
"""The settings that may differ when a run is resumed."""
STORED = {"kind", "backbone", "vision_layers"}
"""The policy's settings that its run's backbone folder embodies."""
OTHER_EPISODES = "its episodes, their labels or their weights were others"


@dataclass(frozen=True, slots=True)
class Request:
    datasets: tuple[Weighted, ...]
    out: Path
    recipe: str | None = None
    init: Path | None = None
    episodes: tuple[Weighted, ...] = ()
    hours: float | None = None
    steps: int | None = None
    seed: int | None = None
    gpus: int | None = None
    resume: bool = False
    config: Path | None = None
    cache: Path | None = None

    @property
    def run(self) -> Run:
        return Run(self.out)

    def settings(self, device: torch.device) -> tuple[str, Recipe]:
        """Resolves the recipe and its name. Fine-tuning inherits all but length, seed and `auto` precision."""
        resumed = self._resumed()
        # From its first checkpoint on, a fine-tune needs nothing of the run that it started from.
        origin = self.out if resumed and resumed.init else self.init
        before = Run(origin).info() if origin else None
        name = self.recipe or (before and before.recipe)
        if not name:
            raise UsageError("Give --recipe, or --init with a run to fine-tune.")
        layers = [named_layer(name)]
        if before:
            if layers[0]["policy"]["kind"] != before.settings.policy.kind:
                raise UsageError(f"{origin} is a {before.recipe} run, and cannot start {name}. Leave out --recipe.")
            own = {"policy": set(), "training": {"steps", "seed"}}
            if not before.merged:  # bf16 would round its adapters away
                own = {
                    part: keys | {k for k, v in layers[0][part].items() if v == "auto"} for part, keys in own.items()
                }
            whole = before.settings.model_dump(exclude=own)
            layers.append(whole if name == before.recipe else before.settings.model_dump(include={"policy": STORED}))
        config = read_layer(self.config) if self.config else {}
        overrides = {key: value for key in ("steps", "seed") if (value := getattr(self, key)) is not None}
        recipe = _without_home(resolve_recipe(*layers, config, {"training": overrides}))
        if before:
            old, new = (each.policy.model_dump(include=STORED) for each in (_without_home(before.settings), recipe))
            if changed := [key for key in new if old.get(key) != new[key]]:
                raise UsageError(f"Fine-tuning keeps the backbone of {origin}. Leave out policy.{changed[0]}.")
        return name, with_precision(recipe, device, resumed.settings if resumed else None)

    def check_out(self) -> None:
        if self.init and self.init.resolve() == self.out.resolve():
            raise UsageError("Fine-tuning leaves its --init run as it is. Give a new --out.")
        if self.run.exists():
            if self.run.info().steps and not self.resume:
                raise UsageError(f"{self.out} already holds a run. Add --resume to go on with it, or give a new --out.")
        elif self.out.exists() and (self.out.is_file() or _visible_files(self.out)):
            raise UsageError(f"{self.out} is not a run, and is not empty. Give a new --out.")

    def plan(self, ranks: int, device: torch.device) -> tuple[RunInfo, Mixture]:
        """Validates the request and describes its run, without writing anything."""
        self.check_out()
        (name, recipe), before, videos = self.settings(device), self._resumed(), None
        parent = Run(self.init) if self.init and not before else None
        if before:
            self.run.check()
        if before and not before.finished:
            check_checkpoint(self.run, before)
            videos = set(self.run.videos_path.read_text("ascii").split())
        mixture = on_first_rank(lambda: Mixture.choose(self.datasets, self.episodes, self.hours, videos))
        if parent:
            parent.check()
            mixture.datasets[0].check_task(parent.info().task, f"the run {self.init}")
        training = recipe.training
        if training.batch_size % ranks:
            raise UsageError(
                f"{ranks} ranks cannot share a batch of {training.batch_size} evenly. Set training.batch_size to a "
                f"multiple of {ranks} in --config."
            )
        by_epochs = max(math.ceil(training.epochs * len(mixture) / training.batch_size), training.least_steps)
        info = RunInfo(
            recipe=name,
            settings=recipe,
            task=mixture.task,
            datasets=[PurePosixPath(dataset.folder.root).name for dataset in mixture.datasets],
            platforms=tuple(sorted({part.shard.platform for episodes in mixture.sets for part in episodes.parts})),
            init=parent and parent.folder.resolve().name,
            init_digest=parent and parent.weights_digest(),
            episodes=len(mixture),
            episodes_digest=mixture.digest(),
            ranks=ranks,
            planned_steps=training.steps or by_epochs,
            sampler_version=2,
        )
        if before:
            self._refuse_changes(before, info)
            kept = before.model_dump(include={"steps", "finished", "init", "init_digest", "sampler_version"})
            info = info.model_copy(update=kept)
        return info, mixture

    def create_run(self, info: RunInfo, mixture: Mixture) -> None:
        """Writes the run's folder. One without a checkpoint has nothing to lose, and is made anew."""
        run, staged = self.run, self.out / ".backbone"
        shutil.rmtree(staged, ignore_errors=True)
        # First, so that a wrong backbone or a failed download leaves no run behind.
        if self.init is None:
            store_backbone(info.settings.policy, staged)
        elif (backbone := Run(self.init).backbone).exists():
            shutil.copytree(backbone, staged)
        run.write_info(info)
        run.videos_path.write_text("\n".join(sorted(video_ids(mixture.datasets))), "ascii")
        inherited = Run(self.init).learnt_path.read_text("ascii") if self.init else ""
        run.learnt_path.write_text(inherited + trained_intervals(mixture.sets), "ascii")
        shutil.rmtree(run.backbone, ignore_errors=True)
        if staged.exists():
            for file in staged.iterdir():  # safetensors makes files that only their owner can read
                shutil.copymode(run.info_path, file)
            staged.rename(run.backbone)

    def _resumed(self) -> RunInfo | None:
        """The run to resume. None until it has a checkpoint."""
        info = self.run.info() if self.resume and self.run.exists() else None
        return info if info and info.steps else None

    def _has_other_init(self, before: RunInfo) -> bool:
        """Whether --init names another run than before. The original may be renamed, deleted or left out."""
        if self.init is None or self.init.resolve().name == before.init:
            return False
        if before.init is None:
            return True
        Run(self.init).check_weights()
        return before.init_digest not in (None, Run(self.init).weights_digest())

    def _refuse_changes(self, before: RunInfo, now: RunInfo) -> None:
        if before.finished and before.episodes_digest != now.episodes_digest:
            how = f"it had {before.episodes:,} episodes, and now there are {now.episodes:,}"
            if before.episodes == now.episodes:
                how = OTHER_EPISODES
            raise UsageError(
                f"{self.out} has finished, but on other data: {how}. Nothing was trained. Give a new --out, with "
                f"--init {self.out} to start from its weights."
            )
        old, new = before.settings.model_dump(), now.settings.model_dump()
        changes = [
            f"{section}.{key} was {old[section].get(key)}"
            for section, values in new.items()
            for key, value in values.items()
            if key not in FREE_TO_CHANGE and old[section].get(key) != value
        ]
        if self._has_other_init(before):
            changes.append(f"--init was {before.init or 'not given'}")
        if before.episodes_digest != now.episodes_digest:
            changes.append(OTHER_EPISODES)
        if before.ranks != now.ranks and now.settings.training.zero_stage and not before.finished:
            changes.append(f"ZeRO divided its optimiser among {before.ranks} ranks")
        if changes:
            raise UsageError(
                f"{self.out} cannot be resumed like this: {'; '.join(changes[:3])}. Repeat its first command, or start "
                "a new run from it with --init."
            )


def _without_home(recipe: Recipe) -> Recipe:
    """Shortens the home folder to ~ in the backbone's path, since runs get shared."""
    backbone = Path(getattr(recipe.policy, "backbone", ""))
    if not backbone.is_relative_to(Path.home()):
        return recipe
    shortened = f"~/{backbone.relative_to(Path.home()).as_posix()}"
    return resolve_recipe(recipe.model_dump(), {"policy": {"backbone": shortened}})


def _visible_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]


def with_precision(recipe: Recipe, device: torch.device, resumed: Recipe | None = None) -> Recipe:
    """Resolves `auto`, so that a run records what it is trained in. A checkpoint fits only its own precision."""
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
