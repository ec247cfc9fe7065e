"""Which frames are taken from a clip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sampling:
    """What is taken from each clip. A fitted model takes the same from new ones."""

    size: int
    moments: int
    fields: int
    frame_rate: float
    resized_in_rgb: bool = False  # as an exported model resizes. Runs of format 1 resize in the clip's own format.
    steadied: bool = False  # whether flow leaves out the camera's motion. Runs of format 1 keep it in.
