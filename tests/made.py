"""Small data with known structure."""

import numpy as np
import pandas as pd
from PIL import Image


def make_views(samples=90, widths=(12, 7), noise=1.0, seed=0):
    generator = np.random.default_rng(seed)
    classes = np.arange(samples) % 3
    factors = 3 * np.eye(3)[classes] + 0.5 * generator.normal(size=(samples, 3))
    ids = pd.Index([f"s{number:03}" for number in range(samples)], name="id")
    views = {}
    for name, width in zip(("rna", "drugs", "lipids"), widths, strict=False):
        values = factors @ generator.normal(size=(3, width)) + noise * generator.normal(size=(samples, width))
        views[name] = pd.DataFrame(values.round(4), ids, [f"{name}{number}" for number in range(width)])
    return views, pd.Series(np.array(["a", "b", "c"])[classes], ids, name="label")


def make_pictures(count, size=16, seed=0):
    """Stripes across, stripes down, or checks, in random colours."""
    generator = np.random.default_rng(seed)
    rows, columns = np.mgrid[:size, :size] * 16 / size
    pictures, labels = [], []
    for number in range(count):
        across, down = (np.sin(axis * generator.uniform(1, 1.6) + generator.uniform(0, 6)) for axis in (rows, columns))
        label, pattern = [("across", across), ("down", down), ("checks", across * down)][number % 3]
        dark, light = generator.uniform(0, 100, 3), generator.uniform(155, 255, 3)
        pictures.append(Image.fromarray((dark + (light - dark) * (pattern[..., None] + 1) / 2).astype(np.uint8)))
        labels.append(label)
    return pictures, labels


def picture_array(count, size=16):
    return np.stack(make_pictures(count, size)[0])


def assert_same_embedding(first, second, tolerance=2e-3):
    first, second = np.asarray(first), np.asarray(second)
    np.testing.assert_allclose(first, second, atol=tolerance * np.abs(second).max(), equal_nan=False)
