"""What `train` was asked, and the run that follows from it."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import torch

from wildnav_format.errors import UsageError
from wildnav_model.data.learnt import learnt_lines
from wildnav_model.precision import with_precision
from wildnav_model.recipes.layers import read_layer
from wildnav_model.recipes.recipe import Recipe, named_layer, resolve_recipe
from wildnav_model.run import Run, RunInfo
from wildnav_model.training.engine import check_checkpoint
from wildnav_model.training.mixture import Mixture, Weighted, video_ids

FREE_TO_CHANGE = {"loader_workers", "checkpoint_minutes", "validations", "validation_episodes", "device_batch_size"}
"""When a run is resumed."""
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
        """With the recipe's name. Fine-tuning keeps its run's settings, but for length, seed and `auto` precision."""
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
        given = {key: value for key in ("steps", "seed") if (value := getattr(self, key)) is not None}
        recipe = _without_home(resolve_recipe(*layers, config, {"training": given}))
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
        """Writes nothing."""
        self.check_out()
        (name, recipe), before, videos = self.settings(device), self._resumed(), None
        parent = Run(self.init) if self.init and not before else None
        if before:
            self.run.check()
        if before and not before.finished:
            check_checkpoint(self.run, before)
            videos = set(self.run.videos_path.read_text("ascii").split())
        mixture = Mixture.choose(self.datasets, self.episodes, self.hours, videos)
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
        )
        if before:
            self._refuse_changes(before, info)
            kept = before.model_dump(include={"steps", "finished", "init", "init_digest"})
            info = info.model_copy(update=kept)
        return info, mixture

    def create_run(self, info: RunInfo, mixture: Mixture) -> None:
        """Until its first checkpoint, a run has nothing to lose, and is made anew."""
        run, arriving = self.run, self.out / ".backbone"
        shutil.rmtree(arriving, ignore_errors=True)
        # First, so that a wrong backbone or a failed download leaves no run behind.
        if self.init is None:
            info.settings.policy.store_backbone(arriving)
        elif (backbone := Run(self.init).backbone).exists():
            shutil.copytree(backbone, arriving)
        run.write_info(info)
        run.videos_path.write_text("\n".join(sorted(video_ids(mixture.datasets))), "ascii")
        inherited = Run(self.init).learnt_path.read_text("ascii") if self.init else ""
        run.learnt_path.write_text(inherited + learnt_lines(mixture.sets), "ascii")
        shutil.rmtree(run.backbone, ignore_errors=True)
        if arriving.exists():
            for file in arriving.iterdir():  # safetensors makes files that only their owner can read
                shutil.copymode(run.info_path, file)
            arriving.rename(run.backbone)

    def _resumed(self) -> RunInfo | None:
        """None until the run has a checkpoint."""
        info = self.run.info() if self.resume and self.run.exists() else None
        return info if info and info.steps else None

    def _has_other_init(self, before: RunInfo) -> bool:
        """The run that it started from may have been renamed, or be gone, or go unnamed."""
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
    """A run gets passed around, so it must not name anyone's home."""
    backbone = Path(getattr(recipe.policy, "backbone", ""))
    if not backbone.is_relative_to(Path.home()):
        return recipe
    shortened = f"~/{backbone.relative_to(Path.home()).as_posix()}"
    return resolve_recipe(recipe.model_dump(), {"policy": {"backbone": shortened}})


def _visible_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if not path.name.startswith(".")]
