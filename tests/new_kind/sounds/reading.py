from dataclasses import dataclass

import numpy as np
from scipy.io import wavfile

from manyview.core.samples import Samples


@dataclass
class Sounds(Samples):
    values: np.ndarray  # (n, views, bins)

    @property
    def schema(self):
        return self.values.shape[2]

    def arrays(self):
        return [self.values]

    def content(self, rows):
        return {"values": self.values[rows]}


def read(paths, settings, schema):
    def binned(values):
        return [np.log1p(np.abs(part).mean()) for part in np.array_split(values, schema or settings.bins)]

    files = sorted(file for path in paths for file in path.glob("*.wav"))
    waves = (wavfile.read(file)[1] for file in files)
    return Sounds([file.name for file in files], np.float32([[binned(w), binned(np.fft.rfft(w))] for w in waves]))
