"""Training batches of rows, each with a neighbour and some noise where the recipe asks."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from manyview.core.contracts import Batch, Job, Source
from manyview.core.errors import examples
from manyview.core.products import one_blas_thread
from manyview.data.tables.samples import Tables
from manyview.data.tables.space.preprocessing import Findings, Preprocessing
from manyview.io.tables.id_columns import are_ids
from manyview.io.tables.table import POSITION


class Rows(Source):
    """`reference` holds the samples whose coordinates were found already: all of them, unless there are very many."""

    def __init__(
        self, samples: Tables, before: Preprocessing, reference: np.ndarray, found: Findings, noise: float, job: Job
    ) -> None:
        self.samples, self.before, self.reference, self.job = samples, before, torch.from_numpy(reference), job
        self.cached, self.mixing = (
            list(map(torch.from_numpy, arrays)) for arrays in (found.coordinates, before.mixing)
        )
        self.noise = [noise * torch.from_numpy(spread) for spread in found.spreads if noise]
        self.neighbours, self.paired = found.neighbours, found.neighbours is not None
        self.position = torch.full((len(self),), -1).index_copy_(0, self.reference, torch.arange(len(reference)))

    def __len__(self) -> int:
        return len(self.samples.ids)

    def batch(self, index: Tensor, generator: torch.Generator) -> Batch:
        views = self._coordinates(index)
        if self.neighbours:
            drawn = self.neighbours.draw(torch.cat(views, dim=1), self.position[index], generator)
            views = [torch.cat([view, cached[drawn]]) for view, cached in zip(views, self.cached, strict=True)]
            index = torch.cat([index, self.reference[drawn]])
        inputs = self._mixed(views)
        for view, scale in enumerate(self.noise):
            inputs[view].addcmul_(torch.randn(inputs[view].shape, generator=generator), scale)
        return self._on_device(inputs, index)

    def plain(self, index: Tensor) -> Batch:
        return self._on_device(self._mixed(self._coordinates(index)), index)

    def describe(self) -> str:
        schema, rows = self.samples.schema, []
        for (name, table), way, weight in zip(
            self.samples.tables.items(), self.before.reductions, self.before.weights, strict=True
        ):
            plan = schema.plans.get(schema.parts.get(name, name))
            is_cut = schema.parts.get(name, name) in schema.cut_views
            rows.append(
                {
                    "view": name,
                    "source": (", ".join(plan["columns"]) if plan and is_cut else table.origin)[-40:],
                    "type": ", ".join(dict.fromkeys(schema.types_of(name))),
                    "size": f"{(self.samples.rows[name] >= 0).sum():,} x {table.shape[1]:,}",
                    "normalisation": way.describe(),
                    "weight": f"{weight:.2f}",
                }
            )
        headings = f" ({examples(dict.fromkeys(schema.id_columns.values()))})" if schema.id_columns else ""
        has_ids = POSITION not in schema.id_columns.values() and all(
            are_ids(table.rows) for table in self.samples.tables.values()
        )
        joining = f"by id{headings}" if has_ids else "by the order of their rows"
        if batches := self.before.batches:
            first, *others = batches.correction.maps
            joining += f". {len(others):,} batch(es) in {batches.column!r} are mapped onto {first!r}"
        return f"{pd.DataFrame(rows).to_string(index=False)}\nThe views of {len(self):,} samples are joined {joining}."

    def overview_index(self) -> Tensor:
        return self.reference

    def _coordinates(self, index: Tensor) -> list[Tensor]:
        if (places := self.position[index]).min() >= 0:
            return [view[places] for view in self.cached]
        with one_blas_thread():
            return list(map(torch.from_numpy, self.before.completed(self.samples, index.numpy())))

    def _mixed(self, views: list[Tensor]) -> list[Tensor]:
        return [view @ mixing for view, mixing in zip(views, self.mixing, strict=True)]

    def _on_device(self, inputs: list[Tensor], index: Tensor) -> Batch:
        return Batch(
            [view.to(self.job.device, non_blocking=True) for view in inputs],
            index.to(self.job.device, non_blocking=True),
        )
