"""A --config file as people type it."""

from pathlib import Path

import pytest

from wildnav_data.settings import read_config, resolve_settings
from wildnav_format.errors import UsageError

PLAIN = "episodes:\n  block_s: 120\n  goal: paper\nperceive:\n  blur_score: 0.05\n  keep_faces: true\n"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve_settings(read_config(tmp_path / "c.yaml"))

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff---\r\n" + PLAIN.replace("\n", " \r\n\r\n"),
        PLAIN.encode("utf-16"),
        PLAIN.replace("episodes", "Episodes").replace("goal", "GOAL").replace("true", "Yes"),
        PLAIN.replace("120", "0120").replace("0.05", "5e-2"),
        PLAIN + "  size_px:\nvideo:\n  # clip_s: 30\nteacher: {prompt_version: 1}",
        PLAIN.replace("block_s: 120", "<<: {block_s: 120, goal: far}"),
    ],
)
def test_spellings_agree(read, text):
    meant = {"episodes": {"block_s": 120, "goal": "paper"}, "perceive": {"blur_score": 0.05, "keep_faces": True}}
    assert read(text).model_dump_json() == resolve_settings(meant).model_dump_json()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN + "Episodes:\n  split_by: city", "'episodes' on line 1 and again on line 7"),
        (PLAIN + "  keep_faces: false", "'keep_faces' on line 6 and again on line 7"),
        (PLAIN.replace("0.05", "0,05"), "blur_score is '0,05': .*decimal point"),
        ("video: {clip_s: 45,5}", "line 1 has a comma before 5; .*decimal point"),
        ("teacher: {max_tokens: 2.000}", "max_tokens is '2.000': .*without a point"),
        ("video: {clip_s: yes}", "clip_s is 'yes'"),
        (PLAIN.replace("paper", "Paper"), "goal is 'Paper': .*'paper'"),
        (PLAIN.replace("paper", ""), "goal is empty"),
        (PLAIN.replace("goal", "gaol"), r"episodes\.gaol is unknown; did you mean episodes\.goal"),
        ("keep_faces: true", r"did you mean perceive\.keep_faces"),
        ("teacher: {modle: x}", r"did you mean teacher\.model"),
        (PLAIN.replace("  goal", "\tgoal"), "line 3.*indent with spaces"),
        ('perceive: {model: "C:\\Users\\detr"}', "single quotes"),
        ("# São Paulo".encode("cp1252"), "not UTF-8"),
        ("- paper", "sections of settings"),
        ("video: !!python/name:os.system", "not YAML"),
        pytest.param("#" * 1_000_001, "limit of 1 MB", id="large"),
    ],
)
def test_a_fault_is_named(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_no_setting_names_a_home():
    models = str(Path.home() / "models")
    settings = resolve_settings(
        {"perceive": {"model": models}, "reconstruct": {"learned": {"pi3x": {"weights": models}}}}
    )
    assert settings.perceive.model == settings.reconstruct.learned.pi3x.weights == "~/models"
