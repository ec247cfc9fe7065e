"""Few-label accuracy on clean samples, after 1% of the rows or cells of the fitted tables were replaced by sentinels.

The protocol is that of tables_quality.py. The model is fitted on the corrupted rows. The labelled and scored samples
are embedded from their clean values, so the loss is that of the fit alone. With --dirty, they are corrupted as well.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import table_sets
from manyview import MFETCH, InputWarning
from manyview.evaluation.scores import few_label_accuracy
from tables_quality import split_rows

SHARE = 0.01
CORRUPTIONS = {
    "clean": ("rows", None),
    "rows of 99999": ("rows", 99999),
    "cells of 99999": ("cells", 99999),
    "cells of -999": ("cells", -999),
    "rows x 1000": ("rows", "scaled"),
    "cells of any large size": ("cells", "random"),
}


def corrupted(views: list[np.ndarray], where: str, value: object, draw: int) -> list[np.ndarray]:
    generator, count = np.random.default_rng(draw), len(views[0])
    rows = generator.permutation(count) < max(1, round(SHARE * count))
    copies = [view.astype(float) for view in views]
    for view in copies if value is not None else []:
        chosen = (
            generator.random(view.shape) < SHARE if where == "cells" else np.repeat(rows[:, None], view.shape[1], 1)
        )
        if value == "random":
            view[chosen] = np.nanmax(np.abs(view)) * 10 ** generator.uniform(2, 4, chosen.sum())
        else:
            view[chosen] = 1000 * view[chosen] if value == "scaled" else value
    return copies


def accuracy(
    model: MFETCH, views: list[np.ndarray], labels: np.ndarray, corruption: tuple, draw: int, how: argparse.Namespace
) -> float:
    train, scored = split_rows(labels, draw, how.validation)
    clean = [[view[rows] for view in views] for rows in (train, scored)]
    dirty = [corrupted(part, *corruption, draw) for part in clean]
    model.fit(dirty[0])
    known, new = map(model.transform, dirty if how.dirty else clean)
    return 100 * few_label_accuracy((known, labels[train]), (new, labels[scored]), seed=draw)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with tables/")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--dirty", action="store_true")
    parser.add_argument("--unscreened", action="store_true", help="fit with data.robust=false")
    parser.add_argument("--draws", type=int, default=5)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", InputWarning)
    model = MFETCH(settings={"robust": not arguments.unscreened, "any_scale": arguments.unscreened})
    table = pd.DataFrame(index=table_sets.DEVELOPMENT, columns=list(CORRUPTIONS), dtype=float)
    for name in table.index:
        for title, corruption in CORRUPTIONS.items():
            loaded, draws = table_sets.load(arguments.data, name), range(arguments.draws)
            table.loc[name, title] = np.mean([accuracy(model, *loaded, corruption, draw, arguments) for draw in draws])
    table.loc["mean"] = table.mean()
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
