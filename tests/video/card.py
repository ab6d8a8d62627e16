"""A test card that tells its own time, way up and colours."""

import cv2
import numpy as np

WIDTH, HEIGHT = 192, 108
STEPS_PER_S = 60  # fine enough to tell the two fields of a frame apart
BITS = 12
BARS = np.array(
    [(180, 30, 30), (30, 160, 40), (40, 50, 190), (190, 180, 40), (198, 140, 110), (128, 128, 128), (40, 40, 40),
     (90, 150, 190)],
    np.uint8,
)  # fmt: skip
TEXTURE = cv2.resize(np.random.default_rng(0).integers(40, 220, (9, 48, 3), np.uint8), (WIDTH, HEIGHT // 3))


def card(t):
    """From the top: the time in binary, colour bars, and a moving texture."""
    bits = (round(t * STEPS_PER_S) >> np.arange(BITS)) & 1
    image = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    image[: HEIGHT // 3] = np.repeat(50 + 150 * bits, WIDTH // BITS)[:, None]
    image[HEIGHT // 3 :] = np.repeat(BARS, WIDTH // len(BARS), axis=0)
    image[2 * HEIGHT // 3 :] = np.roll(TEXTURE, round(t * STEPS_PER_S), axis=1)
    return image


def shown_time(frame):
    cells = frame.grey(WIDTH, HEIGHT)[HEIGHT // 6, WIDTH // BITS // 2 :: WIDTH // BITS]
    # Grey halfway between the two levels means that two moments were blended.
    assert np.all(abs(cells.astype(int) - 125) > 40)
    return int((cells > 125) @ (1 << np.arange(BITS))) / STEPS_PER_S


def shown_bars(rgb):
    return rgb[HEIGHT // 2, WIDTH // len(BARS) // 2 :: WIDTH // len(BARS)].astype(int)
