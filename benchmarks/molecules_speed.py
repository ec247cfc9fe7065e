"""Featurising beside ogb, a GraphCL epoch beside a plain PyTorch Geometric loop, and whole commands."""

import argparse
import tempfile
import time
from itertools import product
from pathlib import Path

import peer_support  # noqa: F401

# isort: split
import pandas as pd
import torch
from ogb.graphproppred.mol_encoder import AtomEncoder, BondEncoder
from ogb.utils import smiles2graph
from rdkit import rdBase
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GINEConv, global_add_pool

from common import command, machine, timed
from manyview import data
from manyview.core.contracts import Job
from manyview.core.hardware import autocast
from manyview.core.layers import perceptron
from manyview.losses import info_nce
from manyview.runs.building import Setup
from manyview.runs.recipe import Recipe
from manyview.views.molecules import chemistry, descriptors

CPU = torch.device("cpu")


class PeerGIN(nn.Module):
    def __init__(self, width: int = 300, depth: int = 5) -> None:
        super().__init__()
        self.atoms, self.head = AtomEncoder(width), perceptron((width, width, width))
        self.bonds = nn.ModuleList(BondEncoder(width) for _ in range(depth))
        updates = (nn.Sequential(*perceptron((width, 2 * width, width)), nn.BatchNorm1d(width)) for _ in range(depth))
        self.layers = nn.ModuleList(map(GINEConv, updates))

    def forward(self, graphs: Batch) -> torch.Tensor:
        states = self.atoms(graphs.x)
        for number, (bonds, layer) in enumerate(zip(self.bonds, self.layers, strict=True)):
            states = layer(states.relu() if number else states, graphs.edge_index, bonds(graphs.edge_attr))
        return self.head(global_add_pool(states, graphs.batch))


def peer_rate(graphs: list[dict], dtype: torch.dtype) -> float:
    def dropped(graph: Data) -> Data:
        return graph.subgraph(torch.randperm(graph.num_nodes)[graph.num_nodes // 10 :].sort().values)

    dataset = [
        Data(*(torch.from_numpy(one[key]) for key in ("node_feat", "edge_index", "edge_feat"))) for one in graphs
    ]
    network = PeerGIN()
    optimizer, started = torch.optim.Adam(network.parameters(), 1e-3), time.perf_counter()
    for batch in DataLoader(dataset, 64, shuffle=True):
        with autocast(CPU, dtype):
            first, second = (
                network(Batch.from_data_list(list(map(dropped, batch.to_data_list())))).float() for _ in range(2)
            )
        (info_nce(first, second, 0.2) + info_nce(second, first, 0.2)).backward()
        optimizer.step()
        optimizer.zero_grad()
    return len(dataset) / (time.perf_counter() - started)


def our_rate(smiles: list[str], precision: str) -> float:
    recipe = Recipe.resolve("graphs", "graphcl", "paper", {"precision": precision})
    trainer = Setup(data.read("graphs", smiles, recipe.data), Job(0, CPU)).trainer(recipe)
    steps = trainer.schedule.steps_per_epoch
    return steps * trainer.schedule.batch_size / timed(lambda: [trainer.step(n)[0] for n in range(steps)])[0]


def time_commands(folder: Path) -> None:
    """The default and CoCoNet take turns, so that a change in the machine's load falls on both."""
    for name, method in product(["esol"] * 3 + ["hiv"], ([], ["--method", "coconet"])):
        with tempfile.TemporaryDirectory() as scratch:
            timing = command("fit", folder / f"{name}.csv", "--out", scratch, *method)
        print(name, *method or ["default"], timing, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MoleculeNet's CSV files")
    parser.add_argument("--commands", action="store_true", help="instead, time `fit` on ESOL and HIV")
    arguments = parser.parse_args()
    print(machine())
    if arguments.commands:
        time_commands(arguments.data)
        return
    rdBase.DisableLog("rdApp.*")
    smiles = pd.read_csv(arguments.data / "lipophilicity.csv").smiles.tolist()
    seconds, graphs = timed(lambda: list(map(smiles2graph, smiles)))
    print(f"featurising, molecules/s: ogb {len(smiles) / seconds:.0f}")
    for name, wanted in {
        "graphs": (0, []),
        "all views": (2048, descriptors.FAST),
        "all descriptors": (2048, list(descriptors.FUNCTIONS)),
    }.items():
        print(f"  manyview, {name}: {len(smiles) / timed(lambda w=wanted: chemistry.featurise(smiles, *w))[0]:.0f}")
    for precision in ("float32", "bfloat16"):
        peer, ours = peer_rate(graphs[:1920], getattr(torch, precision)), our_rate(smiles[:1920], precision)
        print(f"GraphCL in {precision}, molecules/s: PyTorch Geometric {peer:.0f}, manyview {ours:.0f}", flush=True)


if __name__ == "__main__":
    main()
