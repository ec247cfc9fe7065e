"""A small trainer for any shipped recipe."""

import numpy as np
import torch

from made import make_molecules, make_pictures, make_views
from manyview import data, recipes
from manyview.core.contracts import Job
from manyview.core.hardware import choose_device
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe

NARROW = {"channels": [16, 16, 24], "width": 16, "depth": 2}


def every_recipe(*kinds):
    """But the published networks, which are large and have the same terms, and `kernel`, which has none."""
    left_out = ("paper-", "vgg", "coconet-paper", "kernel")
    return [(kind, name) for kind in kinds for name in recipes.names(kind) if not name.startswith(left_out)]


def small_recipe(kind, method=None, recipe=None, **settings):
    recipe = Recipe.resolve(kind, method, recipe, {"precision": "float32", "batch_size": 15, "steps": 10})
    narrow = {key: NARROW[name] for key in recipes.flat(recipe.table()) if (name := key.split(".")[-1]) in NARROW}
    return recipe.changed(narrow).changed(settings)


def small_samples(recipe):
    pictures, labels = make_pictures(24)
    sources = {"images": pictures, "tables": make_views(24, (12, 7, 30))[0], "graphs": list(make_molecules(24).smiles)}
    samples = data.read(recipe.kind, sources[recipe.kind], recipe.data)
    samples.label(np.array(labels, object))
    return samples


def trainer_on(device, kind, method=None, recipe=None, **settings):
    recipe = small_recipe(kind, method, recipe, **settings)
    return Setup(small_samples(recipe), Job(0, choose_device(device))).trainer(recipe)


def first_step(trainer):
    """The terms' values, and the gradient of every weight."""
    gradients, optimizer = [], trainer.optimizers[0]

    def record_then_step(scale):
        gradients.extend(weight.grad.flatten().cpu() for weight in trainer.weights if weight.grad is not None)
        gradients[:] = [torch.cat(gradients)]
        del optimizer.step
        optimizer.step(scale)

    optimizer.step = record_then_step
    values = trainer.step(0)[0]
    return {"values": torch.stack(list(values.values())).cpu(), "gradient": gradients[0]}


def assert_same_step(found, expected, tolerance):
    torch.testing.assert_close(found["values"], expected["values"], rtol=tolerance, atol=tolerance / 10)
    assert (found["gradient"] - expected["gradient"]).norm() < tolerance * expected["gradient"].norm()
