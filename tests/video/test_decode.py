import re
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest

from tests.video.card import BARS, HEIGHT, WIDTH, card, shown_bars, shown_time
from tests.video.traits import TRAITS, write_with_trait
from wildnav_data.video import decoder
from wildnav_data.video.container import open_stream, read_packets
from wildnav_data.video.decode import decode
from wildnav_data.video.probe import probe
from wildnav_format.errors import SourceError


def x264(params):
    return {"options": {"preset": "veryfast", "x264-params": params}}


def x265(params):
    return {"codec": "libx265", "options": {"x265-params": f"log-level=none:pools=none:frame-threads=1:{params}"}}


B_FRAMES = "keyint=45:scenecut=0:bframes=3:b-adapt=0"
FILES = {
    "long_gop.mp4": x264("keyint=300:scenecut=0"),
    "open_gop.mp4": x264(f"{B_FRAMES}:open-gop=1"),
    "open_gop.ts": x264(f"{B_FRAMES}:open-gop=1"),
    "open_gop.mkv": x264(f"{B_FRAMES}:open-gop=1"),
    "intra_refresh.mp4": x264("keyint=30:intra-refresh=1"),
    "edit_list.mp4": x264(B_FRAMES) | {"start_s": -0.5},
    "late_start.m2ts": x264(B_FRAMES) | {"start_s": 600},
    "clock_wraps.ts": x264(B_FRAMES) | {"start_s": 95_440},
    "fragmented.mp4": x264(B_FRAMES) | {"muxer_options": {"movflags": "frag_keyframe+empty_moov"}},
    "no_index.mkv": x264(B_FRAMES) | {"muxer_options": {"live": "1"}},
    "b_frames.avi": x264(B_FRAMES),
    "b_frames.flv": x264(B_FRAMES),
    "hevc.mov": x265(B_FRAMES),
    "hevc.ts": x265(B_FRAMES),
    "hevc_layers.mp4": x265(f"{B_FRAMES}:temporal-layers=3"),
    "vp8.webm": {"codec": "libvpx", "options": {"g": "45", "cpu-used": "8", "auto-alt-ref": "1"}},
    "vp9.webm": {"codec": "libvpx-vp9", "options": {"g": "45", "deadline": "realtime", "cpu-used": "8"}},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": {"g": "15", "bf": "2"}},
    "mpeg4.avi": {"codec": "mpeg4", "options": {"g": "45", "bf": "2"}},
    "mjpeg.avi": {"codec": "mjpeg", "pixel_format": "yuvj420p", "full_range": True},
    "wmv2.wmv": {"codec": "wmv2", "options": {"g": "45"}},
}


def read(path, start_s=0, end_s=np.inf, rate_hz=10, threads=1):
    return list(decode(path, probe(path), start_s, end_s, rate_hz, threads))


def fingerprints(frames):
    return [(frame.t, frame.damaged, frame.grey(WIDTH, HEIGHT).tobytes()) for frame in frames]


@pytest.mark.parametrize("trait", TRAITS)
def test_every_trait_shows_the_clean_video(tmp_path, trait):
    path = write_with_trait(tmp_path / "card.mp4", card, 2, trait)
    info, frames = probe(path), read(path)
    assert (info.width, info.height) == pytest.approx((WIDTH, HEIGHT), abs=1)
    assert info.duration_s == pytest.approx(2, abs=0.04)
    assert [frame.t for frame in frames] == pytest.approx(np.arange(20) / 10, abs=0.034)
    assert [shown_time(frame) for frame in frames] == pytest.approx([frame.t for frame in frames])
    assert [second for frame in frames for second in frame.seconds] == [0, 1]
    assert not any(frame.damaged for frame in frames)
    rgb = frames[10].rgb(WIDTH)
    assert rgb.shape == (info.height, info.width, 3) and rgb.dtype == np.uint8
    assert abs(shown_bars(rgb) - BARS).max() <= (10 if trait in ("hlg", "pq") else 5)  # tone mapping dims highlights
    assert abs(int(frames[10].grey(WIDTH, HEIGHT)[HEIGHT // 2, WIDTH * 11 // 16]) - 128) <= 2
    # A reduction takes another path. The top third is grey, so both must give the same levels there.
    small, whole = frames[10].grey(WIDTH // 2, HEIGHT // 2), frames[10].grey(WIDTH, HEIGHT)
    assert abs(small[1:16, 4::8].astype(int) - whole[2:32:2, 8::16]).max() <= 3


@pytest.mark.parametrize("tags", ["colormatrix=GBR", "transfer=log100", "colorprim=smpte432"])
def test_odd_colour_tags_are_survived(tmp_path, tags):
    path = write_with_trait(tmp_path / "card.ts", card, 0.2, "untagged", **x264(tags))
    assert abs(shown_bars(read(path)[0].rgb(WIDTH)) - BARS).max() <= 5


def test_colours_that_would_be_wrong_are_refused(tmp_path):
    with pytest.raises(SourceError, match="colours"):
        probe(write_with_trait(tmp_path / "card.ts", card, 0.2, "untagged", **x264("colormatrix=ICtCp")))


@pytest.mark.parametrize("name", FILES)
def test_any_start_gives_the_same_frames(tmp_path, name):
    path = write_with_trait(tmp_path / name, card, 6, **FILES[name])
    info, whole = probe(path), read(path)
    assert (info.duration_s, info.fps) == pytest.approx((6, 30), abs=0.04)
    assert [frame.t for frame in whole] == pytest.approx(np.arange(60) / 10, abs=0.001)
    assert [shown_time(frame) for frame in whole] == pytest.approx(np.arange(60) / 10)
    assert not any(frame.damaged for frame in whole)
    assert fingerprints(whole) == fingerprints(read(path, rate_hz=30)[::3]), "skipping changed an image"
    assert fingerprints(read(path, threads=4)) == fingerprints(whole)
    assert fingerprints(read(path, 3.3, 4, threads=3)) == fingerprints(whole[33:40])
    for tick in (1, 14, 15, 16, 29, 30, 33, 45, 59):
        part = decode(path, info, tick / 10, tick / 10 + 0.5, 10)
        assert fingerprints(part) == fingerprints(whole[tick : tick + 5]), tick


@pytest.mark.parametrize("fps", [3, 24, 25, 30000 / 1001, 60])
def test_each_tick_gets_its_nearest_frame_once(tmp_path, fps):
    path = write_with_trait(tmp_path / "card.mp4", card, 3, fps=fps, **x264(B_FRAMES))
    times = np.arange(round(3 * fps)) / fps
    nearest = {np.argmin(abs(times - tick + 1e-6)) for tick in np.arange(0, probe(path).duration_s - 1e-6, 0.1)}
    assert [frame.t for frame in read(path)] == pytest.approx(times[sorted(nearest)])


def test_a_gap_has_no_images_and_shifts_no_time(tmp_path):
    path = write_with_trait(tmp_path / "card.mp4", card, 9, "variable_rate", gap_s=(3.2, 5.6), **x264(B_FRAMES))
    frames = read(path)
    assert [shown_time(frame) for frame in frames] == pytest.approx([frame.t for frame in frames])
    assert [second for frame in frames for second in frame.seconds] == [0, 1, 2, 3, 6, 7, 8]
    assert [frame.t for frame in read(path, 4, 5.65)] == pytest.approx([3.2, 5.6])


def test_unreferenced_frames_are_not_decoded(tmp_path):
    path = write_with_trait(tmp_path / "card.mp4", card, 3, **x264(B_FRAMES))
    with av.open(path) as container:
        stream = container.streams.video[0]
        packets = [(packet.pts, packet) for packet in container.demux(stream) if packet.size]
        decoded = list(decoder.decode_packets(stream, packets, unneeded={timestamp for timestamp, _ in packets}))
    assert 40 <= len(decoded) <= 50


def destroy_packet(path, number):
    """Zero the end of a packet in a transport stream, where it lies in pieces, or else all of it."""
    with av.open(path) as container:
        packet = [packet for packet in container.demux(video=0) if packet.size][number]
    payload = bytes(packet)
    piece = payload[-20:] if path.suffix == ".ts" else payload
    data = path.read_bytes()
    path.write_bytes(data[: packet.pos] + data[packet.pos :].replace(piece, bytes(len(piece)), 1))


@pytest.mark.parametrize("name", ["open_gop.mp4", "open_gop.mkv", "open_gop.ts", "hevc.mov", "vp9.webm"])
@pytest.mark.parametrize("number", [49, 50, 53])
def test_damage_costs_only_its_interval(tmp_path, name, number):
    path = write_with_trait(tmp_path / name, card, 4, **FILES[name])
    clean = {frame.t: frame.grey(WIDTH, HEIGHT) for frame in read(path, rate_hz=30)}
    destroy_packet(path, number)
    frames = read(path, rate_hz=30)
    trusted = [frame for frame in frames if not frame.damaged]
    assert len(trusted) < len(clean)
    assert all(np.array_equal(frame.grey(WIDTH, HEIGHT), clean[frame.t]) for frame in trusted)
    assert {t for t in clean if not 1.3 < t < 3} <= {frame.t for frame in trusted}
    late, whole = ([frame for frame in read(path, start_s) if frame.t > 2.5] for start_s in (2.5, 0))
    assert fingerprints(late) == fingerprints(whole)
    assert fingerprints(read(path, rate_hz=30, threads=4)) == fingerprints(frames)


def test_a_sound_file_stays_on_its_threads(tmp_path):
    path = write_with_trait(tmp_path / "card.mp4", card, 1, **x264(B_FRAMES))
    with open_stream(path, 0) as stream:
        assert len(list(decoder.decode_packets(stream, read_packets(stream), threads=3))) == 30
        assert stream.codec_context.thread_count == 3
    assert av.logging.get_level() is None


@pytest.mark.parametrize("name", ["open_gop.mp4", "b_frames.avi", "vp8.webm", "vp9.webm"])
def test_threads_change_nothing_about_a_flipped_byte(tmp_path, name):
    path = write_with_trait(tmp_path / name, card, 1, **FILES[name])
    info, data = probe(path), path.read_bytes()
    with av.open(path) as container:
        middles = [packet.pos + packet.size // 2 for packet in container.demux(video=0) if packet.size]
    for at in middles[2::2]:
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        assert fingerprints(decode(path, info, 0, 1, 30, threads=4)) == fingerprints(decode(path, info, 0, 1, 30))


def test_a_garbled_timestamp_does_not_stretch_the_video(tmp_path):
    path = write_with_trait(tmp_path / "card.ts", card, 4, **x264("keyint=30:scenecut=0:bframes=0"))
    data = bytearray(path.read_bytes())
    header = [match.start() for match in re.finditer(b"\0\0\1\xe0", data)][40]
    data[header + 10] ^= 0x10  # moves the frame by 12 minutes
    path.write_bytes(data)
    assert probe(path).duration_s == 4
    assert {frame.t for frame in read(path) if not frame.damaged} >= {0.5, 1, 2, 3, 3.9}


def joined(tmp_path, second_size):
    """Two transport streams with one running clock, the second at another size."""
    first = write_with_trait(tmp_path / "a.ts", card, 2, start_s=1)
    second = write_with_trait(tmp_path / "b.ts", lambda t: cv2.resize(card(t + 2), second_size), 2, start_s=3)
    first.write_bytes(first.read_bytes() + second.read_bytes())
    return first


def test_a_change_of_resolution_is_invisible(tmp_path):
    frames = read(joined(tmp_path, (2 * WIDTH, 2 * HEIGHT)))
    assert [shown_time(frame) for frame in frames] == pytest.approx(np.arange(40) / 10)
    assert {frame.rgb(96).shape for frame in frames} == {(54, 96, 3)}
    assert not any(frame.damaged for frame in frames if frame.t >= 2 or frame.t < 1.7)


def test_a_change_of_shape_is_not_trusted(tmp_path):
    assert all(frame.damaged for frame in read(joined(tmp_path, (HEIGHT, WIDTH)), 2))


@pytest.mark.parametrize("trait", ["clean", "rotate_90", "letterbox"])
def test_grey_is_centred_and_does_not_alias(tmp_path, trait):
    y, x = np.mgrid[:720, :1280]
    spot = 120 * np.exp(-((x - 400.5) ** 2 + (y - 200.5) ** 2) / 200)
    image = np.dstack([(60 + spot + np.where(x > 700, 40 * np.cos(x * np.pi * 0.8), 0)).astype(np.uint8)] * 3)
    path = write_with_trait(tmp_path / "spot.mp4", lambda t: image, 0.1, trait, options={"crf": "1"})
    grey = read(path)[0].grey(512, 288).astype(float)
    assert grey[:, 300:500].std() < 2  # stripes of 40 levels, too fine for the small image
    weights = grey[60:100, 140:180] - grey[20, 20]
    centre = [(weights * axis).sum() / weights.sum() for axis in np.mgrid[60:100, 140:180]]
    assert centre == pytest.approx([201 / 2.5 - 0.5, 401 / 2.5 - 0.5], abs=0.05)


def test_frames_can_be_converted_later_and_in_threads(tmp_path):
    frames = read(write_with_trait(tmp_path / "card.mp4", card, 3))
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(shown_time, frames)) == pytest.approx(np.arange(30) / 10)
