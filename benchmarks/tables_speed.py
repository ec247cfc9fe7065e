"""Time and memory on tables, beside mofapy2, cca-zoo and the bare matrix products."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import peer_support  # noqa: F401

# isort: split
import numpy as np
import pandas as pd
from cca_zoo.linear import MCCA as ZooMCCA
from scipy import sparse
from sklearn.model_selection import train_test_split

import table_sets
from common import fastest, isolated, machine, memory_gb, timed
from manyview import MFETCH, PCA
from manyview.evaluation.scores import few_label_accuracy
from mofa_peer import mofa_factors

COMPONENTS = 32
PEERS = {
    "mofapy2": lambda views: mofa_factors(views, COMPONENTS),
    "cca-zoo": lambda views: ZooMCCA(COMPONENTS, shrinkage=0.1).fit(views),
}


def dense_views(rows: int, columns: int) -> list[np.ndarray]:
    """Three float32 views of ten shared factors and noise, built without a second copy."""
    generator = np.random.default_rng(0)
    factors = generator.standard_normal((rows, 10), np.float32)
    views = [generator.standard_normal((rows, columns), np.float32) for _ in range(3)]
    for view in views:
        loadings = 0.3 * generator.standard_normal((10, columns), np.float32)
        for start in range(0, rows, 100):
            view[start : start + 100] += factors[start : start + 100] @ loadings
    return views


def sparse_views(rows: int, columns: int, per_row: int = 1000) -> list[Any]:
    """Two views of counts, in which each of twenty topics favours its own band of columns."""
    generator = np.random.default_rng(0)
    topics, band = generator.integers(20, size=(rows, 1)), columns // 20
    views = []
    for _ in range(2):
        words = generator.integers(columns, size=(rows, per_row))
        words[:, : per_row // 5] = topics * band + words[:, : per_row // 5] % band
        cells = (np.ones(words.size, np.float32), (np.repeat(np.arange(rows), per_row), words.ravel()))
        views.append(sparse.csr_array(cells, (rows, columns)))
    return views


def measure_ours(make: Any, rows: int, columns: int) -> tuple[float, str]:
    views = make(rows, columns)
    size = sum(view.data.nbytes + view.indices.nbytes if sparse.issparse(view) else view.nbytes for view in views) / 1e9
    libraries = memory_gb("VmRSS") - size
    seconds, model = timed(lambda: MFETCH(COMPONENTS).fit(views))
    peak = memory_gb()
    matrices = [np.ones((columns, COMPONENTS), np.float32) for _ in views]
    bare = fastest(lambda: [view @ matrix for view, matrix in zip(views, matrices, strict=True)])
    ratios = {"all views": fastest(lambda: model.transform(views)) / bare}
    ratios["one view"] = fastest(lambda: model.transform({"view1": views[0]})) / bare * len(views)
    if not sparse.issparse(views[0]) and rows <= 100_000:
        frames = [pd.DataFrame(view, copy=False).add_prefix("feature") for view in views]
        named = MFETCH(COMPONENTS, epochs=0).fit(frames)
        ratios["DataFrames"] = fastest(lambda: named.transform(frames)) / bare
    return seconds, (
        f"{rows:,} x {len(views)} x {columns:,}: fit {seconds:.1f} s; input {size:.2f} GB, libraries {libraries:.2f} "
        f"GB, peak {peak:.2f} GB; transform over the bare products ({bare:.3f} s): "
        + ", ".join(f"{name} {ratio:.2f}" for name, ratio in ratios.items())
    )


def measure_epoch(rows: int, columns: int) -> str:
    views = dense_views(rows, columns)
    seconds = timed(lambda: MFETCH(COMPONENTS, epochs=1).fit(views))[0]
    return f"  with a whole epoch of minibatches: {seconds:.1f} s, peak {memory_gb():.2f} GB"


def measure_peer(name: str, rows: int, columns: int) -> float:
    views = dense_views(rows, columns)
    return timed(lambda: PEERS[name](views))[0]


def digits(folder: Path) -> None:
    """MOFA cannot embed new rows, so here every method sees all the rows, without labels."""
    views, labels = table_sets.load(folder, "Handwritten")
    methods = {
        "PCA": PCA().fit_transform,
        "MFETCH": MFETCH().fit_transform,
        "mofapy2": PEERS["mofapy2"],
    }
    scaled = [view / np.sqrt(view.var(0).sum()) for view in views]
    for name, method in methods.items():
        seconds, embedding = timed(lambda: method(scaled))  # noqa: B023 - called at once
        scores = []
        for draw in range(10):
            parts = train_test_split(np.arange(len(labels)), train_size=0.7, stratify=labels, random_state=draw)
            scores.append(few_label_accuracy(*((embedding[part], labels[part]) for part in parts), seed=draw))
        print(f"MF digits, {name}: {seconds:.2f} s, {np.mean(scores):.1%}", flush=True)
    with tempfile.TemporaryDirectory() as run:
        command = [sys.executable, "-m", "manyview", "fit", folder / "tables" / "Handwritten.mat", "--out", run]
        seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True))[0]
    print(f"MF digits, manyview fit from start to exit: {seconds:.2f} s")


def wide() -> None:
    seconds, report = isolated(measure_ours, dense_views, 1000, 50_000)
    print(report, flush=True)
    print(f"  cca-zoo: {isolated(measure_peer, 'cca-zoo', 1000, 50_000):.1f} s", flush=True)
    limit = 10 * seconds + 20  # it is allowed 20 s to start and to make the data
    mofa = isolated(measure_peer, "mofapy2", 1000, 50_000, limit=limit)
    print(f"  mofapy2: {f'stopped after {limit:.0f} s' if mofa is None else f'{mofa:.1f} s'}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/")
    parser.add_argument("--only", choices=["digits", "wide", "sparse", "tall"])
    arguments = parser.parse_args()
    print(machine())
    if arguments.only in (None, "digits"):
        digits(arguments.data)
    if arguments.only in (None, "wide"):
        wide()
    if arguments.only in (None, "sparse"):
        print(isolated(measure_ours, sparse_views, 5000, 200_000)[1], flush=True)
    for rows in (100_000, 1_000_000) if arguments.only in (None, "tall") else ():
        print(isolated(measure_ours, dense_views, rows, 200)[1], flush=True)
        print(isolated(measure_epoch, rows, 200), flush=True)


if __name__ == "__main__":
    main()
