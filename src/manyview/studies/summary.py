"""A comparison's results as a table, as text and as a picture."""

import json
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from manyview.analysis.report.plots import heat_map, panels, styled
from manyview.analysis.scoring import headline, shown
from manyview.core.errors import InputError
from manyview.studies.study import BASELINE, UNTRAINED

TIMES = ["seconds", "seconds_per_batch", "steps"]
BESIDE_HEADLINE = ("knn_accuracy", "map50", "effective_rank")


def as_cell(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def summarise(records: list[dict[str, Any]], swept: list[str]) -> pd.DataFrame:
    groups: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for record in records:
        point = (as_cell(record["point"].get(key, "")) for key in swept)
        groups.setdefault((record["method"], *point), []).append(record)
    rows = []
    for keys, members in groups.items():
        done = [member for member in members if "error" not in member]
        scores = pd.DataFrame([member["scores"] for member in done])
        row = dict(zip(["method", *swept], keys, strict=True)) | {"seeds": len(done)}
        for name, values in scores.items():
            row |= {name: values.mean(), f"{name}_spread": values.std()}
        row |= pd.DataFrame(done, columns=TIMES).astype(float).mean().to_dict()
        rows.append(row | {"error": next((member["error"] for member in members if "error" in member), "")})
    table = pd.DataFrame(rows)
    table = table[[*table.columns.drop([*TIMES, "error"]), *TIMES, "error"]]
    table.attrs["findings"] = [
        list(dict.fromkeys(finding for member in members for finding in member.get("findings", ())))
        for members in groups.values()
    ]
    return table


def as_json(table: pd.DataFrame) -> str:
    """Return a record for each row, with what its scoring found."""
    return table.assign(findings=table.attrs["findings"]).to_json(orient="records")


def swept_keys(table: pd.DataFrame) -> list[str]:
    return list(table.columns[1 : table.columns.get_loc("seeds")])


def as_text(table: pd.DataFrame, score: str | None = None) -> str:
    """The main scores with their spread over seeds, and the times. A `published` column stands beside the first."""
    main = str(score or headline(table.columns))
    others = [
        name
        for name in table
        if name in BESIDE_HEADLINE or (name.startswith("nearest_") and not name.endswith("_spread"))
    ]
    text = table[["method", *swept_keys(table)]].copy()
    for name in dict.fromkeys([main, *others]):
        cells = zip(table[name], table[f"{name}_spread"], strict=True)
        text[name] = [
            _formatted(name, mean) + ("" if pd.isna(spread) else f" ± {shown(name, spread)}") for mean, spread in cells
        ]
        if name == main and "published" in table:
            text["published"] = [_formatted(name, value) for value in table.published]
    for name, form in zip(TIMES[:2], (".1f", ".3g"), strict=True):
        text[name] = ["" if pd.isna(value) else format(value, form) for value in table[name]]
    if table.error.any():
        text["failed"] = table.error.str.slice(0, 60)
    return text.rename(columns=lambda name: name if name in swept_keys(table) else name.replace("_", " ")).to_string(
        index=False
    )


def _formatted(name: Any, value: float) -> str:
    return "" if pd.isna(value) else shown(name, value)


@styled
def sweep(table: pd.DataFrame, score: str | None = None) -> Figure:
    """From `compare`'s table: a curve for each method over one setting, or a heat map for each over two or more."""
    if not (keys := swept_keys(table)):
        raise InputError("This comparison swept no setting, so there is nothing to draw.")
    name = score or headline(table.columns)
    methods = list(table[table[keys[0]] != ""].groupby("method", sort=False))
    if len(keys) == 1:
        figure, [axes] = panels()
        for method, rows in methods:
            axes.errorbar(
                rows[keys[0]], rows[name], rows[f"{name}_spread"].fillna(0), marker="o", capsize=3, label=method
            )
        for (_, row), dashes in zip(table[table[keys[0]] == ""].iterrows(), (":", "--"), strict=False):
            axes.axhline(row[name], color="grey", linestyle=dashes, label=row.method)
        axes.set(xlabel=keys[0], ylabel=name)
        axes.legend(frameon=False)
        return figure
    methods = [(method, rows) for method, rows in methods if method not in (UNTRAINED, BASELINE)]
    figure, cells = panels(1, len(methods), 4.2 * len(methods))
    for axes, (method, rows) in zip(cells, methods, strict=True):
        rows = rows.assign(rest=rows[keys[1:]].agg(", ".join, axis=1))
        grid = rows.pivot(index=keys[0], columns="rest", values=name).loc[rows[keys[0]].unique(), rows.rest.unique()]
        heat_map(axes, grid, ".3f")
        axes.set(title=f"{method}: {name}", ylabel=keys[0], xlabel=", ".join(keys[1:]))
    return figure
