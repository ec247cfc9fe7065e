"""Small data with known structure."""

import numpy as np
import pandas as pd
from PIL import Image
from scipy.spatial.distance import pdist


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


def assert_same_distances(first, second, tolerance=2e-3):
    """For two fits that round differently, which may turn components of nearly equal variance into each other."""
    assert_same_embedding(pdist(first), pdist(second), tolerance)


def make_molecules(count=60, seed=0):
    """Two rings joined by a chain, with a solubility that falls with its length, and a flag for halogens."""
    generator = np.random.default_rng(seed)
    rings = ["c1ccccc1", "C1CCCCC1", "c1ccncc1", "C1CCOC1", "c1ccsc1", "C1CC1"]
    rows = []
    for number in range(count):
        length, end = generator.integers(1, 9), generator.choice(["O", "N", "Cl", "F"])
        smiles = f"{end}{generator.choice(rings)}{'C' * length}{generator.choice(rings)}"
        rows.append((f"m{number:03}", smiles, round(generator.normal(-length, 0.1), 3), int(end in ("Cl", "F"))))
    return pd.DataFrame(rows, columns=["id", "smiles", "solubility", "halogen"])


def moving_frames(count, step, size=(48, 48), seed=0):
    """A smooth texture that moves by `step` pixels, across and down, at each frame."""
    from scipy.ndimage import gaussian_filter

    texture = gaussian_filter(np.random.default_rng(seed).normal(size=(*size, 3)), (2.5, 2.5, 0), mode="wrap")
    texture = (128 + 50 * texture / texture.std()).clip(0, 255).astype(np.uint8)
    return [np.roll(texture, (step[1] * number, step[0] * number), (0, 1)) for number in range(count)]


def write_clip(path, frames, rate=12.5, codec="libx264", rotation=0, **options):
    from fractions import Fraction

    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, Fraction(rate).limit_denominator(1001), options or {"crf": "8"})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.bit_rate = 0 if codec == "libx264" else 4_000_000
        if rotation:
            stream.set_display_rotation(rotation)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        container.mux(stream.encode())
    return path


def make_scenes(count, size=(96, 64), seed=0):
    """Pictures with up to two red discs or blue squares, and their boxes as (name, xmin, ymin, xmax, ymax)."""
    from PIL import ImageDraw

    generator, scenes = np.random.default_rng(seed), []
    for number in range(count):
        picture = Image.fromarray(generator.integers(100, 140, (size[1], size[0], 3), dtype=np.uint8))
        boxes = []
        for half in range(0 if number == 1 else 1 + number % 2):
            side = int(generator.integers(20, 36))
            left, top = (int(generator.integers(room - side)) for room in (size[0] // 2, size[1]))
            left += size[0] // 2 * ((half + number // 2) % 2)
            name, draw = generator.choice(["disc", "square"]), ImageDraw.Draw(picture)
            shape, colour = (draw.ellipse, "red") if name == "disc" else (draw.rectangle, "blue")
            shape((left, top, left + side - 1, top + side - 1), colour)
            boxes.append((str(name), left, top, left + side, top + side))
        scenes.append((picture, boxes))
    return scenes


def write_voc(folder, scenes, pictures="JPEGImages", annotations="Annotations"):
    for number, (picture, boxes) in enumerate(scenes):
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for name, left, top, right, bottom in boxes
        )
        size = "<size><width>{}</width><height>{}</height></size>".format(*picture.size)
        for part in (pictures, annotations):
            (folder / part).mkdir(parents=True, exist_ok=True)
        picture.save(folder / pictures / f"{number:02}.png")
        (folder / annotations / f"{number:02}.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    return folder


def from_scratch(kind):
    """The options with which `fit` trains its own encoders on a kind of data."""
    return [] if kind == "tables" else ["--method", "coconet"]


def write_cohort(folder, count=100):
    """Write two assays and a shuffled clinical table. The first cause sets the subtype and the second the hazard."""
    rng = np.random.default_rng(0)
    ids = pd.Index([f"P{number:03}" for number in range(count)], name="patient")
    is_basal, risk = np.arange(count) % 2 == 0, rng.normal(size=count)
    causes = np.column_stack([4.0 * is_basal, risk])
    for name, prefix in (("expression", "gene"), ("methylation", "site")):
        values = causes @ rng.normal(size=(2, 60)) + rng.normal(size=(count, 60))
        values[:, 0] = 30 * is_basal + rng.normal(size=count)
        pd.DataFrame(values, ids).add_prefix(prefix).to_csv(folder / f"{name}.csv")
    months = rng.exponential(40 * np.exp(-1.2 * risk))
    clinical = {
        "age": rng.integers(30, 90, count),
        "sex": rng.choice(["F", "M"], count),
        "subtype": np.where(is_basal, "basal", "luminal"),
        "months": months.clip(max=60).round(1),
        "died": (months < 60).astype(int),
    }
    pd.DataFrame(clinical, ids).sample(frac=1, random_state=0).to_csv(folder / "clinical.csv")
