"""One optimiser step, and its state, on Accelerate: plain, data-parallel or under DeepSpeed's ZeRO."""

import importlib.util
import math
from collections.abc import Iterable
from pathlib import Path

import torch
from accelerate import Accelerator, DeepSpeedPlugin, PartialState
from torch import Tensor

from wildnav_format.errors import UsageError
from wildnav_model.copies import check_copied, matching
from wildnav_model.data.batch import Batch
from wildnav_model.devices import has_bf16, precision_on
from wildnav_model.policies.base import Network
from wildnav_model.recipes.settings import TrainingSettings
from wildnav_model.run import Run, RunInfo, trained_parameters

STATE_FILE = "state.pt"


def check_engine(settings: TrainingSettings, device: torch.device) -> None:
    if settings.zero_stage and importlib.util.find_spec("deepspeed") is None:
        raise UsageError(
            "This recipe uses DeepSpeed. Install again with the extra [deepspeed], or set training.zero_stage to null."
        )
    if device.type == "cuda" and settings.precision == "bf16" and not has_bf16(device):
        raise UsageError(
            f"The {torch.cuda.get_device_name()} has no bf16. Set training.precision to auto. A run that began in bf16 "
            "resumes only on a card that has it; here, start a new one from it with --init."
        )


def check_checkpoint(run: Run, info: RunInfo) -> None:
    """Checks that a checkpoint is complete. DeepSpeed only warns of a missing file, and trains on without it."""
    folder, patterns = run.checkpoint(info.steps), [STATE_FILE]
    if info.settings.training.zero_stage:
        shares = (f"*zero_pp_rank_{rank}_mp_rank_00_optim_states.pt" for rank in range(info.ranks))
        patterns = ["mp_rank_00_model_states.pt", *shares]
    try:
        check_copied(run.folder, matching(folder, patterns))
    except UsageError as error:
        raise UsageError(f"{error} Or start a new run from its weights with --init.") from None


def device_batch_size(settings: TrainingSettings, ranks: int) -> int:
    """The largest micro-batch size that divides a rank's share, so that every episode weighs the same."""
    share = settings.batch_size // ranks
    return max(size for size in range(1, min(share, settings.device_batch_size) + 1) if share % size == 0)


class Engine:
    def __init__(self, policy: Network, settings: TrainingSettings, ranks: PartialState, rate_factor: float) -> None:
        self.policy, self._settings = policy, settings
        self.precision = precision_on(ranks.device, settings.precision)
        size = device_batch_size(settings, ranks.num_processes)
        self.batches_per_step = settings.batch_size // ranks.num_processes // size
        self.accelerator = Accelerator(
            mixed_precision="no" if self.precision == torch.float32 else settings.precision,
            gradient_accumulation_steps=self.batches_per_step,
            deepspeed_plugin=_zero(settings, size, self.batches_per_step, ranks) if settings.zero_stage else None,
        )
        self._adam = _adam(policy, settings)
        self._rates = [rate_factor * group["lr"] for group in self._adam.param_groups]
        self._model, self._optimizer = self.accelerator.prepare(policy, self._adam)
        if settings.zero_stage and self.precision == torch.float16:
            # The loop counts overflows, and says what to do. DeepSpeed would raise a bare Exception before that.
            self._model.optimizer.loss_scaler.raise_error_at_min_scale = False

    def step(self, batches: Iterable[Batch], lr_factor: float) -> tuple[dict[str, float], bool]:
        """Returns the losses over all ranks, and whether they and their gradients were finite."""
        for group, rate in zip(self._adam.param_groups, self._rates, strict=True):
            group["lr"] = rate * lr_factor
        parts, is_finite = [], True
        for batch in batches:
            with self.accelerator.accumulate(self._model):
                losses = self._model(batch)
                self.accelerator.backward(losses["loss"])
                if self.accelerator.sync_gradients:
                    norm = self.accelerator.clip_grad_norm_(self._model.parameters(), self._settings.clip_norm)
                    is_finite = norm is None or math.isfinite(norm)
                self._optimizer.step()
                self._optimizer.zero_grad()
            parts.append(torch.stack([loss.detach().float() for loss in losses.values()]))
        means = self.accelerator.reduce(torch.stack(parts).mean(0), "sum") / self.accelerator.num_processes
        is_finite = is_finite and bool(means.isfinite().all()) and not self._optimizer.step_was_skipped
        return dict(zip(losses, means.tolist(), strict=True)), is_finite

    def weights(self) -> dict[str, Tensor]:
        """Gathers the float32 weights, which in fp16 training only the optimiser holds. Every rank calls it."""
        parameters = trained_parameters(self.policy)
        if self._settings.zero_stage and self.precision != torch.float32:
            from deepspeed.utils import safe_get_full_fp32_param

            parameters = {name: safe_get_full_fp32_param(value) for name, value in parameters.items()}
        return {name: value.detach().cpu().clone() for name, value in parameters.items()}

    def save(self, folder: Path) -> None:
        """Saves a checkpoint. Every rank calls it. Accelerate's save_state would write the frozen weights too."""
        if self._settings.zero_stage:
            with self.policy.register_state_dict_post_hook(_keep_trained):
                self._model.save_checkpoint(
                    folder.parent, folder.name, save_latest=False, exclude_frozen_parameters=True
                )
        elif self.accelerator.is_main_process:
            scaler = self.accelerator.scaler and self.accelerator.scaler.state_dict()
            folder.mkdir(parents=True, exist_ok=True)
            state = {"weights": self.weights(), "optimizer": self._optimizer.state_dict(), "scaler": scaler}
            torch.save(state, folder / STATE_FILE)
        self.accelerator.wait_for_everyone()

    def load(self, folder: Path) -> None:
        if self._settings.zero_stage:
            self._model.load_checkpoint(folder.parent, folder.name, load_module_strict=False)
            return
        state = torch.load(folder / STATE_FILE, "cpu", weights_only=True)
        self.policy.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])


def _keep_trained(policy: Network, state: dict[str, Tensor], *_: object) -> None:
    """Drops frozen weights. DeepSpeed drops a tied one, such as Qwen's embedding, under one name only."""
    for name in state.keys() - trained_parameters(policy).keys():
        del state[name]


def _adam(policy: Network, settings: TrainingSettings) -> torch.optim.AdamW:
    heads = policy.head_parameters()
    in_heads = set(map(id, heads))
    body = [parameter for parameter in trained_parameters(policy).values() if id(parameter) not in in_heads]
    groups = [
        {"params": parameters, "lr": rate or settings.learning_rate}
        for parameters, rate in [(body, None), (heads, settings.head_learning_rate)]
        if parameters
    ]
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=not settings.zero_stage)


def _zero(settings: TrainingSettings, batch_size: int, batches_per_step: int, ranks: PartialState) -> DeepSpeedPlugin:
    if ranks.device.type == "cpu":
        import deepspeed.ops

        # Or it spends minutes compiling a faster all-reduce, and fails where there is no compiler.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    zero = {"stage": settings.zero_stage, "reduce_bucket_size": 10**7, "allgather_bucket_size": 10**7}
    return DeepSpeedPlugin(
        hf_ds_config={
            "train_micro_batch_size_per_gpu": batch_size,
            "gradient_accumulation_steps": batches_per_step,
            "gradient_clipping": settings.clip_norm,
            "zero_optimization": zero,
        }
    )
