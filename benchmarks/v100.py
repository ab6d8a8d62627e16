"""Whether a paper's recipe fits a 32 GB V100, and how fast it goes: python -m benchmarks.v100

Qwen3.5-4B has random weights here, so nothing is downloaded; they take 9 GB in the temporary folder. A newer GPU is
held to a V100's memory, kernels and precision, though not to its speed. --size tiny runs the same code on a CPU.
"""

import argparse
import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from wildnav_format.vocabulary import FUTURE_STEPS, HISTORY_STEPS
from wildnav_model.data.batch import Batch
from wildnav_model.data.features import FeatureSource
from wildnav_model.devices import check_gpus, join, launch
from wildnav_model.policies.build import build_encoder, build_network
from wildnav_model.recipes.settings import Recipe, named_layer, resolve_recipe
from wildnav_model.task import Task
from wildnav_model.training.engine import Engine
from wildnav_model.training.loop import MAX_OVERFLOWS
from wildnav_model.training.request import with_precision

CAP_BYTES = 32 * 10**9
"""A V100 has 34 GB, of which CUDA and NCCL take one or two."""
V100_ATTENTION = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
NEWER_KERNELS = ["fla", "causal_conv1d", "flash_attn"]
TASK = Task(goal="far", meta_actions=tuple(map(str, range(20))))
TINY = {"picture_size": [64, 32], "max_rationale_tokens": 16}


def made_batch(recipe: Recipe, rationale_tokens: int) -> Batch:
    size, (width, height) = recipe.training.device_batch_size, recipe.policy.picture_size
    paths = torch.arange(1.0 - HISTORY_STEPS, FUTURE_STEPS + 1)[:, None] * torch.rand(size, 1, 2)
    return Batch(
        history=paths[:, :HISTORY_STEPS],
        future=paths[:, HISTORY_STEPS:],
        goal=4 * paths[:, -1],
        platforms=["walk"] * size,
        episode_ids=list(map(str, range(size))),
        meta_action=torch.randint(len(TASK.meta_actions), (size,)),
        arrived=torch.zeros(size, dtype=torch.bool),
        rationales=["x" * rationale_tokens] * size,
        images=torch.randint(256, (size, HISTORY_STEPS, 3, height, width), dtype=torch.uint8),
    )


def measure(recipe: Recipe, arguments: argparse.Namespace, gpus: int) -> None:
    # Before transformers is imported, which looks for them.
    sys.modules.update(dict.fromkeys(NEWER_KERNELS))
    from benchmarks.harness.random_qwen import save_random_qwen

    ranks = join(gpus)
    if gpus:
        torch.cuda.set_per_process_memory_fraction(min(CAP_BYTES / torch.cuda.mem_get_info()[1], 1.0))
    with tempfile.TemporaryDirectory() as folder, sdpa_kernel(V100_ATTENTION):
        backbone = save_random_qwen(Path(folder), arguments.size)
        policy = build_network(recipe.policy, backbone, TASK).train()
        feature_source = FeatureSource.prepare(build_encoder(recipe.policy, backbone), None, [], ranks)
        engine = Engine(policy, recipe.training, ranks, rate_factor=1)

        def step(batch: Batch) -> bool:
            return engine.step(map(feature_source.to_device, [batch] * engine.batches_per_step), lr_factor=1)[1]

        # The longest rationales set the peak of memory. Meanwhile fp16's loss scale comes down to what fits.
        longest = made_batch(recipe, recipe.policy.max_rationale_tokens)
        if not any(step(longest) for _ in range(MAX_OVERFLOWS + 1)):
            sys.exit("No step had finite gradients.")
        usual, started = made_batch(recipe, arguments.rationale_tokens), time.perf_counter()
        finite_steps = sum(step(usual) for _ in range(arguments.steps))
        trained = time.perf_counter()
        with torch.no_grad():
            waypoints = policy.eval().plan(feature_source.to_device(usual)).waypoints.cpu()
        figures = {
            "device": torch.cuda.get_device_name() if gpus else "cpu",
            "precision": str(engine.precision),
            "parameters": sum(parameter.numel() for parameter in policy.parameters()),
            "peak_gb": torch.cuda.max_memory_reserved() / 1e9 if gpus else None,
            "trained_per_s": arguments.steps * recipe.training.batch_size / (trained - started),
            "planned_per_s": len(waypoints) / (time.perf_counter() - trained),
            "finite_steps": finite_steps,
            "finite_plans": bool(waypoints.isfinite().all()),
        }
    print(json.dumps(figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=["wildnav-inst", "wildnav-think"], default="wildnav-inst")
    parser.add_argument("--size", choices=["4b", "tiny"], default="4b")
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16"], default="fp32")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--rationale-tokens", type=int, default=200)
    arguments, gpus = parser.parse_args(), check_gpus(None)
    if arguments.size == "4b" and not gpus:
        parser.error("The full size needs a GPU. Try --size tiny.")
    # One rank's share of a step on eight GPUs.
    training = {"batch_size": 8, "precision": arguments.precision}
    share = {"policy": TINY if arguments.size == "tiny" else {}, "training": training}
    recipe = with_precision(
        resolve_recipe(named_layer(arguments.recipe), share), torch.device("cuda" if gpus else "cpu")
    )
    launch(partial(measure, recipe, arguments, gpus), 1, gpus)


if __name__ == "__main__":
    main()
