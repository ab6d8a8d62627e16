"""Devices: which GPUs work, the precision that they support, and one process (rank) for each."""

import os
import tempfile
import warnings
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from accelerate import PartialState

from wildnav_format.errors import RunError, UsageError, explain_cuda_error
from wildnav_model.terminal import console

T = TypeVar("T")

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
FIRST_WITH_BF16 = 8
"""A compute capability. torch.cuda.is_bf16_supported() also counts emulation, and so a V100."""
RANK_TIMEOUT = timedelta(hours=6)
"""The first rank may be downloading a backbone while the others wait."""


def check_gpus(asked: int | None) -> int:
    """Returns how many GPUs to use. The default is one, if any works."""
    present = torch.cuda.device_count()
    if asked is not None and asked > present:
        raise UsageError(
            f"--gpus {asked} was given, but torch {torch.__version__} sees {present}. Check nvidia-smi and "
            "CUDA_VISIBLE_DEVICES, or leave the option out."
        )
    gpus = min(present, 1) if asked is None else asked
    if gpus and (problem := gpu_problem()):
        # A rank that took the CPU by itself would leave the job's other machines waiting.
        if asked or is_launched():
            raise UsageError(problem)
        console(stderr=True).print(f"{problem} Using the CPU.", soft_wrap=True)
        return 0
    return gpus


def gpu_problem(device: torch.device | None = None) -> str | None:
    """Says why torch cannot use a GPU, and the remedy. Counting GPUs proves nothing: NVML answers on any driver."""
    try:
        with warnings.catch_warnings(action="ignore"):  # torch's own advice on missing kernels fills a screen
            major, minor = torch.cuda.get_device_capability(device)
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        return explain_cuda_error(error, torch.__version__, torch.version.cuda)
    built_for = [int(name[3:].rstrip("af")) for name in torch.cuda.get_arch_list() if name.startswith("sm_")]
    if 10 * major + minor < min(built_for, default=0):  # AMD's are named gfx...
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(device)}. "
            "`make install-v100` installs one that has."
        )
    return None


def has_bf16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= FIRST_WITH_BF16


def precision_on(device: torch.device, asked: str) -> torch.dtype:
    if device.type != "cuda" or (asked == "bf16" and not has_bf16(device)):
        return torch.float32
    return DTYPES[asked]


def is_launched() -> bool:
    """Whether this process is a rank, started by `launch` or by torchrun."""
    return "LOCAL_RANK" in os.environ


def join(gpus: int) -> PartialState:
    # Accelerate imports DeepSpeed wherever it is installed, and that would warn on a CPU, or choose the GPU anyway.
    os.environ.setdefault("DS_ACCELERATOR", "cuda" if gpus else "cpu")
    return PartialState(cpu=not gpus, timeout=RANK_TIMEOUT)


def on_first_rank(work: Callable[[], T]) -> T:
    """Runs `work` on the first rank alone, and gives every rank its result or its error. Every rank must call it.

    So a dataset's files are read once however many ranks there are, and all ranks see the same videos.
    """
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return work()
    outcome: list[Any] = [None, None]
    if torch.distributed.get_rank() == 0:
        try:
            outcome[0] = work()
        except (UsageError, RunError, OSError) as error:
            outcome[1] = error
    torch.distributed.broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def launch(work: Callable[[], object], count: int, gpus: int) -> None:
    """Runs a picklable function in `count` ranks on this machine. The rendezvous is a file."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            torch.multiprocessing.spawn(_rank, (count, gpus, Path(folder), work), nprocs=count)
        except (torch.multiprocessing.ProcessExitedException, torch.multiprocessing.ProcessRaisedException) as error:
            # The first to end may be a rank that only lost its connection to the one that failed.
            if (error_file := Path(folder, "error")).exists():
                kind, _, message = error_file.read_text("utf-8").partition(" ")
                raise (UsageError if kind == UsageError.__name__ else RunError)(message) from None
            raise RunError(
                f"A rank died ({str(error).strip()}). If memory ran out, lower training.device_batch_size."
            ) from None


def _rank(rank: int, count: int, gpus: int, folder: Path, work: Callable[[], object]) -> None:
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(count), LOCAL_WORLD_SIZE=str(count))
    os.environ.update(MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    warnings.filterwarnings("ignore", "CUDA initialization")  # as in the command's own process
    rendezvous = (folder / "rendezvous").as_uri()
    torch.distributed.init_process_group("nccl" if gpus else "gloo", rendezvous, RANK_TIMEOUT, count, rank)
    try:
        work()
    except (UsageError, RunError, OSError) as error:
        (folder / str(rank)).write_text(f"{type(error).__name__} {error}", "utf-8")
        (folder / str(rank)).replace(folder / "error")
        raise SystemExit(1) from None
    torch.distributed.destroy_process_group()
