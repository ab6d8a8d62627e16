"""What GroundingDINO costs by batch size: python -m benchmarks.grounding [--device cuda] [--batches 1 4 8]

The network is the default model's at full size with random weights, so nothing is downloaded. Each word of the urban
vocabulary is one token here, which makes its prompt a little shorter than with BERT's tokenizer.
"""

import argparse
import time
from types import SimpleNamespace

import torch
import transformers

from wildnav_data.perceive.grounding_dino import GroundingDetector
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_data.perceive.settings import PerceiveSettings

TOKENIZER = SimpleNamespace(all_special_ids=[], encode=lambda phrase, **_: [2000 + len(w) for w in phrase.split()])
PROCESSOR = SimpleNamespace(tokenizer=TOKENIZER, image_processor=transformers.GroundingDinoImageProcessor())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 2, 4, 8])
    parser.add_argument("--images", type=int, default=32)
    parser.add_argument("--size-px", type=int)
    args = parser.parse_args()
    images = [dead_leaves(seed, 640, 360) for seed in range(args.images)]
    on_gpu = args.device.type == "cuda"
    clock = time.perf_counter if on_gpu else time.process_time

    print(f"| Batch | {'Seconds' if on_gpu else 'CPU-seconds'} an image | Peak GPU memory, GB |\n|---|---|---|")
    for batch in args.batches:
        settings = PerceiveSettings(
            backend="grounding-dino", batch_pictures=batch, size_px=args.size_px, label_score=0.9, blur_score=0.9
        )
        model = transformers.GroundingDinoForObjectDetection(transformers.GroundingDinoConfig()).eval()
        # Or all 900 random boxes would count as objects, where a street has a few dozen.
        torch.nn.init.zeros_(model.model.decoder.layer_norm.weight)
        detector = GroundingDetector(model, PROCESSOR, settings, args.device)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats(args.device)
        start = clock()
        detector.detect_all(images)
        seconds = (clock() - start) / len(images)
        print(
            f"| {batch} | {seconds:.3f} | {torch.cuda.max_memory_allocated(args.device) / 1e9 if on_gpu else 0:.1f} |"
        )


if __name__ == "__main__":
    main()
