"""Optical flow between two frames, the camera's share in it, and how well a flow explains their change."""

import cv2
import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
DARKEST = 8  # of 255; a clip is brightened no further than one whose highlights reach this level
MARGIN = 1.5  # something moves where the camera's motion leaves this many times more unexplained than the flow does
CAMERA_STEP = 4  # pixels between the points to which the camera's motion is fitted
CAMERA_ROUNDS = 4
CAMERA_TOLERANCE = 0.1  # pixels; a point that strays further from the fit counts less


def brightened(grey: np.ndarray) -> np.ndarray:
    """Return (moments, frames, height, width) levels scaled so that the highlights reach 255.

    The estimate of flow shrinks towards zero where contrast is low, so dark clips need this.
    """
    return grey * (255 / max(DARKEST, np.percentile(grey[:, 0], 99)))


def estimate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Farnebäck's flow between two grey frames: (height, width, 2) pixels, across and then down."""
    field: np.ndarray = np.zeros((*first.shape, 2), np.float32)
    if np.array_equal(first, second):
        return field
    options: dict = {"pyr_scale": 0.5, "levels": 3, "winsize": 7, "iterations": 2, "poly_n": 5, "poly_sigma": 1.1}
    return cv2.calcOpticalFlowFarneback(first, second, field, flags=0, **options)


def camera_flow(field: np.ndarray) -> np.ndarray:
    """Return the pan, zoom and roll that most of a flow follows: an affine fit that ignores outliers."""
    height, width = field.shape[:2]
    places = np.dstack([_pixels(height, width) / height - 0.5, np.ones((height, width), np.float32)])
    sparse = (slice(CAMERA_STEP // 2, None, CAMERA_STEP),) * 2
    points, steps = places[sparse].reshape(-1, 3), field[sparse].reshape(-1, 2)
    fitted = np.median(steps, 0)
    for _ in range(CAMERA_ROUNDS):
        weighted = points.T / (CAMERA_TOLERANCE**2 + np.square(steps - fitted).sum(1))
        affine = np.linalg.solve(weighted @ points, weighted @ steps)
        fitted = points @ affine
    return places @ affine


def mismatch(first: np.ndarray, second: np.ndarray, field: np.ndarray, window: int) -> np.ndarray:
    """Return the mean squared change, in a window around each pixel, that is left once a flow is undone."""
    places = _pixels(*first.shape) + field
    warped = cv2.remap(second, places[..., 0], places[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return cv2.blur(np.square(warped - first), (window, window))


def _pixels(height: int, width: int) -> np.ndarray:
    return np.moveaxis(np.indices((height, width), np.float32)[::-1], 0, -1)
