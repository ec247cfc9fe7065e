"""How things move in a clip, as a few dozen numbers that say little about the scene."""

from itertools import pairwise

import cv2
import numpy as np

from manyview.views.video import flow

SIDE = 64  # pixels a side at which flow is found. Speeds are in these pixels for each step between frames.
HALVES = ("upper", "lower")
DIRECTIONS = ("up", "up and sideways", "sideways", "down and sideways", "down")
SPEEDS = (0.25, 0.5, 1, 2, 4)
COURSE = ("sideways", "down", "swaying", "bobbing", "uneven sideways", "uneven up and down", "right")
CAMERA = ("sideways", "down", "right")
NAMES = [
    *(f"{half} half, {direction}, speed {speed}" for half in HALVES for direction in DIRECTIONS for speed in SPEEDS),
    *(f"subject {name}" for name in COURSE),
    *(f"scene {name}" for name in CAMERA),
]
WINDOW = 5
BORDER = 3  # pixels that are ignored, because the scene enters and leaves there when the camera moves
FAINT = 0.2  # with less evidence than this for each pixel, a clip's features fade to those of a still one
COURSE_WEIGHT, CAMERA_WEIGHT = 0.8, 0.25  # beside the histogram, whose length is 1
RIGHT_WEIGHT = 0.5  # a mirror image is most often the same action


def describe(frames: np.ndarray, pace: float) -> np.ndarray:
    """Return the features that `NAMES` lists.

    Args:
        frames: (moments, frames of a moment, height, width, 3) in RGB.
        pace: What turns the flow between these frames into that at the usual frame rate.
    """
    grey = np.sqrt(255 * flow.brightened(np.array([[_small(frame) for frame in moment] for moment in frames])))
    pairs = (_separated(*pair) for moment in grey for pair in pairwise(moment))
    steps, evidence, camera = (np.array(part) for part in zip(*pairs, strict=True))
    steps, (across, down) = pace * steps, np.tanh(2 * pace * camera.mean(0))
    speeds = np.hypot(steps[..., 0], steps[..., 1])
    moving = evidence * (speeds / SPEEDS[0]).clip(0, 1)
    subject = np.r_[_histogram(steps, speeds, evidence), COURSE_WEIGHT * _course(steps, speeds, moving)]
    pan = np.array([abs(across), down, RIGHT_WEIGHT * across])
    return np.r_[subject * moving.mean() / (moving.mean() + FAINT), CAMERA_WEIGHT * pan]


def has_subject(features: np.ndarray) -> np.ndarray:
    """Return, for each row of features, whether something other than the camera moves in its clip."""
    return np.linalg.norm(features[..., : len(HALVES) * len(DIRECTIONS) * len(SPEEDS)], axis=-1) > 0.5


def _small(frame: np.ndarray) -> np.ndarray:
    """Shrinking in floating point recovers some of the levels that a dark clip lacks."""
    return cv2.resize(frame @ flow.LUMA, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def _separated(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the flow less the camera's, the evidence for it at each pixel, and the camera's mean flow.

    The evidence is how much more of the change the flow explains than the camera does. It is near zero in noise and on
    blank walls, where the estimate is arbitrary and would otherwise describe the scene.
    """
    field = flow.estimate(first, second)
    camera = flow.camera_flow(field)
    evidence = flow.mismatch(first, second, camera, WINDOW) - flow.MARGIN * flow.mismatch(first, second, field, WINDOW)
    inner = (slice(BORDER, -BORDER, 2),) * 2  # flow is smooth, so every other pixel is enough
    return (field - camera)[inner], evidence[inner].clip(0), camera.mean((0, 1))


def _histogram(steps: np.ndarray, speeds: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return the square roots of the evidence's shares, by half of whatever moves, direction and speed."""
    angles = np.arctan2(steps[..., 1], np.abs(steps[..., 0]))
    by_direction = _memberships((angles / np.pi + 0.5) * (len(DIRECTIONS) - 1), len(DIRECTIONS))
    octaves = np.log2(speeds / SPEEDS[0] + 1e-6)
    by_speed = _memberships(octaves + 1, len(SPEEDS) + 1)[..., 1:] * evidence[..., None]  # the first bin is rest
    rows = (by_direction.swapaxes(-1, -2) @ by_speed).sum(0)
    masses = rows.sum((1, 2)) / (total := rows.sum() + 1e-9)
    by_half = _memberships((masses.cumsum() - masses / 2) * len(HALVES) - 0.5, len(HALVES))
    return np.sqrt(np.tensordot(by_half.T, rows, 1).ravel() / total)


def _memberships(positions: np.ndarray, bins: int) -> np.ndarray:
    """Share each position between its two nearest bins, so that a small change moves the histogram little."""
    return (1 - np.abs(positions.clip(0, bins - 1)[..., None] - np.arange(bins, dtype=np.float32))).clip(0)


def _course(steps: np.ndarray, speeds: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return how the subject moves as a whole over the clip, relative to the speed of its parts."""
    masses = weights.sum((1, 2)) + 1e-9
    velocities = (steps * weights[..., None]).sum((1, 2)) / masses[:, None]
    shares = np.sqrt(masses) / np.sqrt(masses).sum()
    speed, net = shares @ ((speeds * weights).sum((1, 2)) / masses), shares @ velocities
    unevenness = np.sqrt(shares @ np.square(velocities - net))
    return np.r_[abs(net[0]), net[1], shares @ np.abs(velocities), unevenness, RIGHT_WEIGHT * net[0]] / (speed + 0.05)
