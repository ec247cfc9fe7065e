"""Saves a tiny run of each kind in today's format, with its input and results. Run it once for each new format."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from made import make_molecules, make_pictures, make_scenes, make_views, moving_frames, write_clip, write_voc
from manyview import MFETCH, CoCoNet, finetune
from manyview.fusion import kernel
from manyview.runs.folder import FORMAT_VERSION

KEPT = Path(__file__).with_name("kept")
DATA = {
    "tables": ["rna.csv", "drugs.csv"],
    "images": ["photos"],
    "graphs": ["molecules.csv"],
    "video": ["clips"],
    "classify": ["photos"],
    "detect": ["scenes"],
}
TINY = {"steps": 3, "head": [4], "complementarity.hidden": [2], "consistency.hidden": [2]}
MAPS = TINY | {"channels": [4, 4], "directions": 2}


def write_inputs():
    for name, view in make_views(12, (5, 4))[0].items():
        view.to_csv(f"{name}.csv")
    make_molecules(8)[["id", "smiles"]].to_csv("molecules.csv", index=False)
    write_voc(Path("scenes"), make_scenes(3))
    for number, (picture, label) in enumerate(zip(*make_pictures(6), strict=True)):
        Path("photos", label).mkdir(parents=True, exist_ok=True)
        picture.save(f"photos/{label}/{number}.png")
    for number in range(3):
        write_clip(Path(f"clips/{number}.mp4"), moving_frames(6, (number, 1), (32, 32), number), crf="24")


def main():
    (folder := KEPT / f"format-{FORMAT_VERSION}").mkdir()
    os.chdir(folder)
    write_inputs()
    kernel.FREQUENCIES = 4
    models = {
        "tables": MFETCH(3),
        "images": CoCoNet(settings=MAPS),
        "graphs": CoCoNet(
            settings=TINY | {"head": [1], "width": 2, "depth": 1, "n_components": 3, "split_brain.weight": 0}
        ),
        "video": CoCoNet(settings=MAPS | {"data.size": 16, "moments": 2}),
    }
    for name, model in models.items():
        model.fit(DATA[name])
    models["classify"] = finetune(models["images"], DATA["classify"], settings={"steps": 3})
    detector = {"steps": 3, "detector.width": 4, "detector.hidden": 4, "most_boxes": 2}
    models["detect"] = finetune(models["images"], DATA["detect"], task="detect", settings=detector)
    for name, model in models.items():
        model.save(f"runs/{name}")
        np.save(f"runs/{name}.npy", model.transform(DATA[name]))
        if hasattr(model, "predict"):
            model.predict(DATA[name]).to_csv(f"runs/{name}.csv", index=False)


if __name__ == "__main__":
    with TemporaryDirectory() as cache:
        os.environ["MANYVIEW_CACHE"] = cache
        main()
