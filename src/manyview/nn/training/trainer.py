"""One training step, for every method and kind of data."""

import operator
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from manyview.core.contracts import Batch, Encoder, Features, Source, Step, Term
from manyview.core.errors import InputError
from manyview.core.hardware import autocast, choose_dtype, exact_convolutions, side_by_side
from manyview.core.optimizers import SGD, AdamW, Muon, Optimizer
from manyview.core.processes import agreed, team
from manyview.core.randomness import DrawingFrom, seed_for, seeded
from manyview.nn.training import distributed
from manyview.nn.training.replay import Replay
from manyview.nn.training.schedule import Schedule
from manyview.nn.training.settings import Training

Outcome = tuple[dict[str, Tensor], Step]  # each term's value with their weighted sum, `loss`, and what they saw


class Trainer(nn.Module):
    """Its `state_dict` is the training state: the terms' and the optimisers', without the encoders."""

    def __init__(self, encoders: Sequence[Encoder], terms: dict[str, Term], source: Source, schedule: Schedule) -> None:
        super().__init__()
        self.encoders, self.source, self.schedule = list(encoders), source, schedule
        self.terms = terms
        self.term_state = nn.ModuleDict(terms)
        self.device = source.job.device
        self.dtype = agreed(choose_dtype(schedule.settings.precision, self.device))
        self.optimizers = _optimizers(encoders, terms.values(), schedule.settings, self.dtype)
        self.weights = [weight for optimizer in self.optimizers for weight in optimizer.weights]
        self.optimizer_state = nn.ModuleList(self.optimizers)
        self.evaluate = distributed.averaging(self.weights, schedule.batch_size) if team.is_joined else operator.call
        replayable = source.replayable and all(vars(type(p)).get("replayable") for p in (*encoders, *terms.values()))
        # Our own parts name the step's generator in every draw. Those of timm, torchvision or a user may not.
        parts = [source, *nn.ModuleList([*encoders, *terms.values()]).modules()]
        self.has_outside_code = not all(type(part).__module__.startswith(("manyview.", "torch.nn.")) for part in parts)
        on_one_gpu = self.device.type == "cuda" and not team.is_joined
        self.replay = Replay(schedule.batch_size, self.device) if replayable and on_one_gpu else None

    def step(self, number: int) -> Outcome:
        index, scale = self.schedule.index(number), self.schedule.rate_scale(number)
        self.source.expect(self.schedule.index(number + 1))
        seed = seed_for(self.schedule.seed, "step", number)
        with seeded(seed, self.device, redirects=False) as generators, exact_convolutions(self.device):
            step = partial(self._step, generators[self.source.draws_on.type])
            return self.replay(step, index, scale) if self.replay else step(index, scale)

    def _step(self, generator: torch.Generator, index: Tensor, scale: float | Tensor) -> Outcome:
        with DrawingFrom(generator) if self.has_outside_code and self.device.type == "cpu" else nullcontext():
            values, step = self.evaluate(partial(self._objective, self.source.batch(index, generator), generator))
        values["loss"].backward(inputs=self.weights)
        if self.schedule.settings.clip:
            nn.utils.clip_grad_norm_(self.weights, self.schedule.settings.clip)
        for optimizer in self.optimizers:
            optimizer.step(scale)
        return {name: value.detach() for name, value in values.items()}, step

    def _objective(self, batch: Batch, generator: torch.Generator) -> Outcome:
        with autocast(self.device, self.dtype):
            for term in self.terms.values():
                batch = term.augment(batch, generator)
        features = self.encode(batch)
        fixed = Step(batch, [Features(view.low.detach(), view.high.detach()) for view in features], generator)

        def value(name: str) -> Tensor:
            self.terms[name].prepare(fixed)
            found = self.terms[name](Step(batch, features, generator, self.dtype))
            if not (torch.is_tensor(found) and found.ndim == 0 and found.requires_grad):
                raise InputError(
                    f"The term {name} must return a tensor of one number, with a gradient; got {found!r:.80}. "
                    "End it with .mean(), and do not detach it."
                )
            return found

        values = dict(zip(self.terms, side_by_side(value, self.terms), strict=True))
        loss = torch.stack([term.settings.weight * values[name] for name, term in self.terms.items()]).sum()
        return {"loss": loss, **values}, fixed

    def encode(self, batch: Batch) -> list[Features]:
        def own_views(encoder: Encoder) -> dict[int, Features]:
            views = {view: batch.inputs[view] for view, owner in enumerate(self.encoders) if owner is encoder}
            if team.is_joined:
                return {view: distributed.encode_slice(encoder, inputs, self._needed) for view, inputs in views.items()}
            return {view: self._needed(encoder(inputs)) for view, inputs in views.items()}

        with autocast(self.device, self.dtype):
            found = side_by_side(own_views, dict.fromkeys(self.encoders))
        return [features for _, features in sorted(pair for views in found for pair in views.items())]

    def _needed(self, features: Features) -> Features:
        extras = {name: getattr(features, name) for term in self.terms.values() for name in term.needs}
        return Features(features.low, features.high.float(), **extras)


def _optimizers(
    encoders: Sequence[Encoder], terms: Iterable[Term], settings: Training, dtype: torch.dtype
) -> list[Optimizer]:
    filters: list[Tensor] = []
    by_rate: dict[float, list[Tensor]] = {}
    for name, weight in nn.ModuleList(encoders).named_parameters():
        if not weight.requires_grad:
            continue
        rate = settings.head_rate if name.split(".")[1] == "head" else settings.extractor_rate
        is_filter = settings.optimizer == "muon" and weight.ndim > 2 and encoders[0].scale_free
        (filters if is_filter else by_rate.setdefault(rate or settings.rate, [])).append(weight)
    for term in terms:
        trained = (weight for weight in term.joint_parameters() if weight.requires_grad)
        by_rate.setdefault(settings.term_rate or settings.rate, []).extend(trained)
    kind = SGD if settings.optimizer == "sgd" else AdamW
    return [
        Muon(filters, settings.extractor_rate or settings.muon_rate, settings.muon_momentum, dtype),
        *(kind(weights, rate, settings.momentum, settings.weight_decay) for rate, weights in by_rate.items()),
    ]
