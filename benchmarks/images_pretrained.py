"""What training a pretrained backbone without labels gains or costs, beside the same backbone frozen."""

import argparse
from pathlib import Path

import numpy as np

from common import machine
from manyview import data
from manyview.evaluation.probes import knn_probe, linear_probe
from manyview.evaluation.scores import few_label_accuracy
from manyview.runs.fitting import fit
from manyview.runs.recipe import Recipe

FITTED, SCORED = 200, 200


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="each with a folder of images for every class")
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--rates", type=float, nargs="*", default=[1e-4, 4e-3], help="values of extractor_rate")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=32)
    options = parser.parse_args()
    print(machine())
    backbone = {"encoder.kind": "timm", "encoder.name": options.backbone, "encoder.pretrained": True}
    length = {"steps": options.steps, "batch_size": options.batch_size}
    variants = {"default": {}} | {f"rate {rate:g}": {"extractor_rate": rate, **length} for rate in options.rates}
    recipes = {name: Recipe.resolve("images", "coconet", settings=backbone | own) for name, own in variants.items()}
    for folder in options.folders:
        images = data.read("images", folder, recipes["default"].data)
        classes = np.unique(images.labels, return_inverse=True)[1]
        # The rows between these two parts are left for choosing settings.
        order = np.random.default_rng(0).permutation(len(classes))
        known, test = order[:FITTED], order[FITTED:][-SCORED:]
        for name, recipe in recipes.items():
            model = fit(images.take(known), recipe)
            fitted, scored = (model.embed(images.take(rows)) for rows in (known, test))
            scores = {
                "five labels": few_label_accuracy((fitted, classes[known]), (scored, classes[test]), 0),
                "kNN": np.mean(knn_probe(fitted, classes[known], scored) == classes[test]),
                "linear": np.mean(linear_probe(fitted, classes[known], scored) == classes[test]),
            }
            print(f"{folder.name}, {name}:", *(f"{key} {100 * value:.1f}" for key, value in scores.items()), flush=True)


if __name__ == "__main__":
    main()
