"""Whether a device can run a model, and at what precision."""

import warnings

import torch

from wildnav_format.errors import UsageError, explain_cuda_error

MIN_MEMORY_GB = {"grounding-dino": 3, "pi3x": 8, "loger": 14}
"""What one image or the smallest window took on an H100, at the default size, rounded up."""
V100_ADVICE = "For a V100, install torch==2.10.0, the last on PyPI with its kernels."


def driver_fault() -> str | None:
    """Why the GPUs that are there cannot be used. Counting them works with any driver; starting CUDA does not."""
    with warnings.catch_warnings(action="ignore"):  # torch would say it too, at length
        try:
            if torch.cuda.device_count():
                torch.cuda.get_device_properties(0)
        except RuntimeError as error:
            return explain_cuda_error(error, torch.__version__, torch.version.cuda)
    return None


def usable_device(name: str, backend: str) -> torch.device:
    """On a machine with no GPU, `auto` is refused: a minute of video takes hours on the CPU."""
    if name != "cpu" and (fault := driver_fault()):
        if name != "auto":
            raise UsageError(fault)
        name = "cpu"
    device = torch.device("cuda" if name == "auto" else name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= torch.cuda.device_count():
        raise UsageError(
            f"The {backend} backend needs an NVIDIA GPU, and torch {torch.__version__} finds no {device}. "
            "Check the driver and --device, or use --profile cpu, which needs none."
        )
    card = torch.cuda.get_device_properties(device)
    if backend == "loger" and not _has_bf16(device):
        raise UsageError(f"LoGeR computes in bfloat16, which the {card.name} lacks. Use the pi3x backend.")
    try:
        torch.ones(1, device=device).add(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"torch {torch.__version__} cannot run on the {card.name} ({cause}). {V100_ADVICE}") from None
    free_gb = torch.cuda.mem_get_info(device)[0] / 1e9
    if free_gb < MIN_MEMORY_GB[backend]:
        raise UsageError(
            f"The {backend} backend needs {MIN_MEMORY_GB[backend]} GB of GPU memory, and the {card.name} has "
            f"{free_gb:.1f} GB free. Free some, choose another with --device, or use --profile cpu."
        )
    return device


def half_precision(device: torch.device) -> torch.dtype:
    return torch.bfloat16 if device.type == "cpu" or _has_bf16(device) else torch.float16


def _has_bf16(device: torch.device) -> bool:
    # torch.cuda.is_bf16_supported counts emulation, but in bf16 the models insist on FlashAttention.
    return torch.cuda.get_device_capability(device)[0] >= 8
