"""Steps of every recipe. Run by torchrun, it saves what each process found."""

import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from manyview import data
from manyview.core.contracts import Job
from manyview.core.hardware import choose_device
from manyview.core.processes import joined, team
from manyview.runs.building import Setup
from manyview.runs.fitting import fit
from manyview.transfer.finetuning import recipe_for
from trainers import every_recipe, first_step, small_recipe, small_samples, trainer_on

BANKS = {"cross_view.negatives": 20, "complementarity.negatives": 20}
CASES = {f"{kind}-{method}": (kind, method, {}) for kind, method in every_recipe("images", "tables", "graphs")}
CASES |= {f"images-{name}": ("images", None, {"discrepancy": name, **BANKS}) for name in ("sliced", "dual", "kl")}
CASES |= {"images-timm": ("images", None, {"encoder.kind": "timm", "encoder.name": "test_efficientnet", "crop": 1.0})}
CASES |= {"scenes-detect": ("scenes", None, {})}


def trainer_for(case, folder):
    kind, method, settings = CASES[case]
    if kind != "scenes":
        return trainer_on("auto", kind, method, **settings)
    recipe = small_recipe("images", epochs=0)
    start = fit(small_samples(recipe), recipe)
    recipe = recipe_for(start, "detect", {"detector.classes": ["disc", "square"], "precision": "float32"})
    return Setup(data.read("scenes", folder / "scenes", recipe.data), Job(0, choose_device("auto")), start).trainer(
        recipe
    )


def steps(case, folder):
    trainer = trainer_for(case, folder)
    trainer.replay = None  # whose gradients cannot be read
    found = first_step(trainer)
    found["later"] = [trainer.step(number)[0]["loss"] for number in (1, 2)][-1]
    state = [*trainer.weights, *trainer.state_dict().values()]
    return found | {"state": torch.cat([tensor.detach().flatten().float() for tensor in state])}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with joined("auto"):
        for case in CASES:
            save_file(steps(case, folder), folder / f"{case}.{team.rank}")
