"""Small datasets, tiny backbones of the real classes with random weights, and the command run in this process.

Both vision-language models take any `picture_size` in multiples of 32, such as [64, 32].
"""

import hashlib
import io
from dataclasses import dataclass

import numpy as np
import torch
import transformers
import yaml
from click.testing import CliRunner
from PIL import Image

from benchmarks.harness.random_qwen import byte_vocabulary, save_random_qwen
from tests.dataset import made
from wildnav_data.episodes.episode import PosedFrame
from wildnav_data.screen.spans import KEPT, Span
from wildnav_data.stages.rows import frame_row, span_row
from wildnav_format.schema import Video
from wildnav_model.cli import commands

BEND_RAD = 0.35


@dataclass
class SignpostedWalk(made.MadeWalk):
    """It bends at random. Each image is bright on the side of the coming bend, and its blue says the second."""

    def frames(self):
        sides = np.random.default_rng(int(self.video.video_id, 16)).choice([-1, 1], self.seconds)
        point, yaw = 0j, 0.0
        for t, side in enumerate(sides):
            image = np.full((18, 32, 3), (0, 0, 2 * t), np.uint8)
            image[:, : 16 * side if side > 0 else None, :2] = 255 * (side > 0)
            image[:, 16:, :2] = 255 * (side < 0)
            jpeg = io.BytesIO()
            Image.fromarray(image).save(jpeg, "JPEG", quality=100, subsampling=0)
            moment = PosedFrame(t, point.real, point.imag, yaw, 0, 0.9, "given", list(self.objects))
            yield frame_row(self.video, moment, made.CAMERA, jpeg.getvalue())
            yaw += BEND_RAD * side
            point += self.speed_mps * np.exp(1j * yaw)

    def spans(self):
        yield span_row(self.video, Span(0, self.seconds, KEPT), None)


def publish(folder, name, split, seconds=60, goal="far", speed_mps=1.3, **values):
    """Adds a video with `seconds` - 9 episodes, and returns its id."""
    video_id = hashlib.sha256(name.encode()).hexdigest()[:16]
    walk = SignpostedWalk(Video(video_id=video_id, source=name, given_split=split, **values), seconds, speed_mps)
    walk.publish(made.new_dataset(folder), {"episodes": {"block_s": 120, "goal": goal}})
    return video_id


def tiny_dinov2(folder):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 28}
    torch.manual_seed(0)
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes, initializer_range=0.2)).save_pretrained(folder)
    return folder


def config(folder, policy=None, **training):
    text = yaml.safe_dump({"policy": policy or {}, "training": training})
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:8]}.yaml"
    path.write_text(text)
    return path


def model(*arguments, status=0):
    """Returns all that it printed."""
    result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def tiny_qwen(folder):
    return save_random_qwen(folder, "tiny")


def tiny_smolvlm(folder):
    tokenizer = transformers.GPT2Tokenizer(vocab=byte_vocabulary(), merges=[])
    marks = ["<|im_start|>", "<end_of_utterance>", "<fake_token_around_image>", "<global-img>", "<image>"]
    tokenizer.add_tokens(marks, special_tokens=True)
    sizes = {"intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.2}
    config = transformers.Idefics3Config(
        text_config=sizes | {"model_type": "llama", "vocab_size": 288, "hidden_size": 32, "num_key_value_heads": 1},
        vision_config=sizes | {"hidden_size": 16, "image_size": 64, "patch_size": 16},
        scale_factor=2,
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(0)
    transformers.Idefics3ForConditionalGeneration(config).to(torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    pixels = {"do_resize": False, "do_image_splitting": False, "max_image_size": {"longest_edge": 64}}
    transformers.Idefics3ImageProcessor(**pixels).save_pretrained(folder)
    return folder
