"""From a camera's image to the input of an exported encoder.onnx, with OpenCV alone. Copy it as it is.

Scale in no other way: one grey level in a few pixels has moved a waypoint by 3 cm.
"""

import cv2
import numpy as np


def fitted(rgb: np.ndarray, height: int, width: int) -> np.ndarray:
    scale = min(height / rgb.shape[0], width / rgb.shape[1])
    rows, columns = (max(round(side * scale), 1) for side in rgb.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    image = np.full((height, width, 3), 114, np.uint8)
    image[top : top + rows, left : left + columns] = cv2.resize(rgb, (columns, rows), interpolation=cv2.INTER_AREA)
    return image
