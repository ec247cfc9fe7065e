"""A callback that logs to TensorBoard."""

import time
from pathlib import Path

from manyview.core.errors import optional


class TensorBoard:
    """Pass it as `callback`. Each value of a log record becomes a scalar in `folder`."""

    def __init__(self, folder: str | Path) -> None:
        optional("tensorboard", "tensorboard", "Logging to TensorBoard")
        self.folder = folder

    def __call__(self, record: dict[str, float]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.compat.proto.summary_pb2 import Summary
        from tensorboard.summary.writer.event_file_writer import EventFileWriter

        if "_writer" not in vars(self):
            self._writer = EventFileWriter(str(Path(self.folder).expanduser().absolute()))
        values = [Summary.Value(tag=name, simple_value=value) for name, value in record.items() if name != "step"]
        self._writer.add_event(Event(wall_time=time.time(), step=int(record["step"]), summary=Summary(value=values)))
        self._writer.flush()

    def __getstate__(self) -> dict[str, str | Path]:
        """scikit-learn copies an estimator's parameters, and an open writer cannot be copied."""
        return {"folder": self.folder}
