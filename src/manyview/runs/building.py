"""From samples and a recipe to a trainer that is ready for its first step."""

import time
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from manyview.core.contracts import UNLABELLED, Batch, Encoder, Features, Inputs, Job, Layout, Shape, Source
from manyview.core.errors import InputError, is_out_of_memory
from manyview.core.hardware import exact_convolutions
from manyview.core.randomness import seeded
from manyview.core.samples import Samples
from manyview.data import kind_named
from manyview.evaluation.targets import task_of
from manyview.nn.training.footprint import steps_must_fit, weights_must_fit
from manyview.nn.training.pretrained import protect_backbone
from manyview.nn.training.schedule import Schedule
from manyview.nn.training.trainer import Trainer
from manyview.runs.model import Model
from manyview.runs.recipe import Recipe


class Setup:
    """Builds trainers on one set of samples, and fits the views again only if their settings change."""

    def __init__(self, samples: Samples, job: Job, start: Model | None = None) -> None:
        self.samples, self.job, self.classes = samples, job, _classes(samples, job.device, asked=start is not None)
        self.start, self.rows = start, torch.from_numpy(samples.taught()) if start else None
        self.data_settings, self.seconds = None, 0.0

    def trainer(self, recipe: Recipe) -> Trainer:
        started = time.perf_counter()
        if recipe.data != self.data_settings:
            kind = kind_named(recipe.kind).inputs
            if self.start is None:
                self.inputs, self.source = kind.fit(self.samples, recipe.data, self.job)
            else:
                self.inputs = kind.adopt(self.start.inputs, self.samples)
                self.source = self.inputs.source(self.samples, recipe.data, self.job)
            self.overview, self.data_settings = self.source.overview(), recipe.data
        trainer = build_trainer(
            recipe, self.inputs, self.source, self.overview, self.job.seed, self.classes, self.start, self.rows
        )
        self.seconds = max(self.seconds, time.perf_counter() - started)
        return trainer


def _classes(samples: Samples, device: torch.device, asked: bool) -> torch.Tensor | None:
    """The labels as numbers, for the progress line and the supervised reference."""
    if samples.labels is None or samples.labels.ndim > 1 or not (asked or task_of(samples.labels) == "classify"):
        return None
    numbers = {name: number for number, name in enumerate(samples.class_names())}
    return torch.tensor([numbers.get(label, UNLABELLED) for label in samples.labels], device=device)


def build_trainer(
    recipe: Recipe,
    inputs: Inputs,
    source: Source,
    overview: Batch,
    seed: int,
    classes: torch.Tensor | None = None,
    start: Model | None = None,
    rows: torch.Tensor | None = None,
) -> Trainer:
    """With new encoders, or copies of those of `start`. It trains on all the samples, or on these `rows`."""
    device, schedule = (
        source.job.device,
        Schedule(recipe.training, len(source) if rows is None else len(rows), seed, rows),
    )
    with seeded(seed, device), torch.no_grad(), exact_convolutions(device), weights_must_fit(device):
        encoders = [encoder.to(device).eval() for encoder in recipe.build_encoders(inputs.shapes)]
        if start is None:
            type(encoders[0]).start(encoders, overview)
        else:
            nn.ModuleList(encoders).load_state_dict(nn.ModuleList(start.encoders).state_dict())
        example = source.batch(torch.arange(2) if rows is None else rows[:2], torch.Generator().manual_seed(seed))
        with steps_must_fit(schedule, len(example.index), device):
            layout = replace(layout_of(encoders, inputs, example, source), classes=classes)
        terms = {name: term.to(device) for name, term in recipe.build_terms(layout).items()}
    for encoder in encoders:
        encoder.train()
        if start is None and recipe.protects_backbone:
            protect_backbone(encoder, recipe.training)
    return Trainer(encoders, terms, source, schedule)


def layout_of(encoders: list[Encoder], inputs: Inputs, example: Batch, source: Source) -> Layout:
    outputs = list(map(_try_out, encoders, example.inputs, inputs.shapes))
    shapes = [
        tuple(view.shape[1:]) if torch.is_tensor(view) else own
        for view, own in zip(example.inputs, inputs.shapes, strict=True)
    ]
    ragged = [number for number, view in enumerate(example.inputs) if not torch.is_tensor(view)]
    low = [tuple(features.low.shape[1:]) for features in outputs]
    stages = [[tuple(maps.shape[1:]) for maps in features.stages] for features in outputs]
    width, strides = outputs[0].high.shape[1], encoders[0].strides(shapes[0])
    return Layout(len(source), shapes, low, width, source.paired, stages=stages, strides=strides, ragged=ragged)


def _try_out(encoder: Encoder, inputs: Any, shape: Shape) -> Features:
    try:
        return encoder(inputs)
    except (RuntimeError, AssertionError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(
            f"The encoder cannot take views of the shape {shape}: {error}. Choose another, or larger crops."
        ) from error
