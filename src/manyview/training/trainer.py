"""One training step, for every method and kind of data."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from manyview.core.contracts import Batch, Encoder, Features, Source, Step, Term
from manyview.core.hardware import autocast, choose_dtype
from manyview.core.optimizers import SGD, AdamW, Muon, Optimizer
from manyview.training.schedule import Schedule, generator_for
from manyview.training.settings import Training


class Trainer(nn.Module):
    """Its `state_dict` is the training state: the terms' and the optimisers', without the encoders."""

    def __init__(self, encoders: Sequence[Encoder], terms: dict[str, Term], source: Source, schedule: Schedule) -> None:
        super().__init__()
        self.encoders, self.source, self.schedule = list(encoders), source, schedule
        self.terms = terms
        self.term_state = nn.ModuleDict(terms)
        self.weights: list[Tensor] = list(nn.ModuleList(encoders).parameters())
        self.weights += [weight for term in terms.values() for weight in term.joint_parameters()]
        self.device = self.weights[0].device
        self.dtype = choose_dtype(schedule.settings.precision, self.device)
        self.optimizers = _optimizers(self.weights, schedule.settings, self.dtype)
        self.optimizer_state = nn.ModuleList(self.optimizers)

    def step(self, number: int) -> tuple[dict[str, Tensor], list[Features]]:
        """Take step `number`. Returns each term's value with their weighted sum, `loss`, and the features."""
        generator = generator_for(self.schedule.seed, "step", number)
        batch = self.source.batch(self.schedule.index(number), generator)
        features = self.encode(batch)
        fixed = [Features(low.detach(), high.detach()) for low, high in features]
        for term in self.terms.values():
            term.prepare(Step(batch, fixed, generator))
        values = {name: term(Step(batch, features, generator)) for name, term in self.terms.items()}
        loss = torch.stack([term.settings.weight * values[name] for name, term in self.terms.items()]).sum()
        loss.backward(inputs=self.weights)
        if self.schedule.settings.clip:
            nn.utils.clip_grad_norm_(self.weights, self.schedule.settings.clip)
        for optimizer in self.optimizers:
            optimizer.step(self.schedule.rate_scale(number))
        return {name: value.detach() for name, value in {"loss": loss, **values}.items()}, fixed

    def encode(self, batch: Batch) -> list[Features]:
        with autocast(self.device, self.dtype):
            outputs = [encoder(view) for encoder, view in zip(self.encoders, batch.inputs, strict=True)]
        return [Features(low, high.float()) for low, high in outputs]


def _optimizers(weights: list[Tensor], settings: Training, dtype: torch.dtype) -> list[Optimizer]:
    if settings.optimizer != "muon":
        kind = SGD if settings.optimizer == "sgd" else AdamW
        return [kind(weights, settings.rate, settings.momentum, settings.weight_decay)]
    filters = [weight for weight in weights if weight.ndim > 2]
    rest = [weight for weight in weights if weight.ndim <= 2]
    return [
        Muon(filters, settings.muon_rate, settings.muon_momentum, dtype),
        AdamW(rest, settings.rate, settings.momentum, settings.weight_decay),
    ]
