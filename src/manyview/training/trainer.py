"""One training step, for every method and kind of data."""

from collections.abc import Iterable, Sequence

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
        self.device = next(encoders[0].parameters()).device
        self.dtype = choose_dtype(schedule.settings.precision, self.device)
        self.optimizers = _optimizers(encoders, terms.values(), schedule.settings, self.dtype)
        self.weights = [weight for optimizer in self.optimizers for weight in optimizer.weights]
        self.optimizer_state = nn.ModuleList(self.optimizers)

    def step(self, number: int) -> tuple[dict[str, Tensor], Step]:
        """Take step `number`. Returns each term's value with their weighted sum, `loss`, and what they saw."""
        generator = generator_for(self.schedule.seed, "step", number)
        batch = self.source.batch(self.schedule.index(number), generator)
        self.source.expect(self.schedule.index(number + 1))
        with autocast(self.device, self.dtype):
            for term in self.terms.values():
                batch = term.augment(batch, generator)
        features = self.encode(batch)
        fixed = Step(batch, [Features(view.low.detach(), view.high.detach()) for view in features], generator)
        for term in self.terms.values():
            term.prepare(fixed)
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
        return [features._replace(high=features.high.float()) for features in outputs]


def _optimizers(
    encoders: Sequence[Encoder], terms: Iterable[Term], settings: Training, dtype: torch.dtype
) -> list[Optimizer]:
    filters: list[Tensor] = []
    by_rate: dict[float, list[Tensor]] = {}
    for name, weight in nn.ModuleList(encoders).named_parameters():
        rate = settings.head_rate if name.split(".")[1] == "head" else settings.extractor_rate
        is_filter = settings.optimizer == "muon" and weight.ndim > 2 and encoders[0].scale_free
        (filters if is_filter else by_rate.setdefault(rate or settings.rate, [])).append(weight)
    for term in terms:
        by_rate.setdefault(settings.term_rate or settings.rate, []).extend(term.joint_parameters())
    kind = SGD if settings.optimizer == "sgd" else AdamW
    return [
        Muon(filters, settings.extractor_rate or settings.muon_rate, settings.muon_momentum, dtype),
        *(kind(weights, rate, settings.momentum, settings.weight_decay) for rate, weights in by_rate.items()),
    ]
