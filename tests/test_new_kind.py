"""A new kind of data is one folder."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import wavfile

from manyview import data


def test_the_verbs_serve_a_kind_that_they_never_heard_of(cli, monkeypatch):
    monkeypatch.setattr(data, "__path__", [*data.__path__, str(Path(__file__).with_name("new_kind"))])
    Path("sounds").mkdir()
    generator, labels = np.random.default_rng(0), {f"{n}.wav": ("low", "high")[n % 2] for n in range(40)}
    for name, label in labels.items():
        tone = np.sin(np.arange(800) * (0.3 if label == "low" else 2))
        wavfile.write(f"sounds/{name}", 8000, np.float32(tone + generator.normal(0, 0.2, 800)))
    pd.Series(labels, name="label").rename_axis("id").to_csv("labels.csv")
    assert "views loudness, spectrum" in cli("fit", "sounds", "--out", "run").out
    assert "40 samples, 8 components" in cli("embed", "run", "sounds", "--out", "z.csv").out
    assert cli("evaluate", "run", "sounds", "--labels", "labels.csv", "--json").json["linear_accuracy"] > 0.75
    assert len(cli("search", "run", "sounds", "--query", "0.wav", "--json").json) == 10
    assert len(cli("compare", "sounds", "--labels", "labels.csv", "--json").json) == 3
    cli("finetune", "run", "sounds", "--labels", "labels.csv", "--set", "steps=40", "--out", "tuned")
    cli("predict", "tuned", "sounds", "--out", "found.csv")
    found = pd.read_csv("found.csv")
    assert (found.label == found.id.map(labels)).mean() > 0.9
