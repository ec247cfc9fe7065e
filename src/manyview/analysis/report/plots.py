"""The report's plots, as functions from an analysis to a matplotlib figure."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from manyview.analysis.explaining.explanation import SIGNIFICANT, SMALLEST_P, Explanation
from manyview.analysis.explaining.stability import STABLE_FROM
from manyview.analysis.report.analysis import Analysis
from manyview.core.errors import InputError

MOST_CLASSES = 20
NOT_TERMS = ("step", "seconds", "loss", "effective_rank", "view_distance", "batch_knn")
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def styled[**Arguments](plot: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Names are drawn as they are, even with dollar signs in them."""

    @wraps(plot)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        with mpl.rc_context(STYLE):
            return plot(*arguments, **options)

    return drawn


def panels(rows: int = 1, columns: int = 1, width: float = 5, height: float = 3.6) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def short(names: Sequence[Any], most: int = 22) -> list[str]:
    return [name if len(name) <= most else f"…{name[1 - most :]}" for name in map(str, names)]


def heat_map(axes: Axes, table: pd.DataFrame, form: str | None, cmap: str = "Blues", **options: Any) -> Any:
    """With each cell's value in this `form`, where there is room."""
    image = axes.imshow(table.to_numpy(float), aspect="auto", cmap=cmap, **options)
    axes.set_yticks(range(len(table)), short(table.index))
    axes.set_xticks(range(table.shape[1]), short(table.columns), rotation=45, ha="right", rotation_mode="anchor")
    for (row, column), value in np.ndenumerate(table.to_numpy(float)) if form and table.shape[1] <= 12 else ():
        if not np.isnan(value):
            colour = "white" if np.asarray(image.norm(value)) > 0.6 else "black"
            axes.text(column, row, format(value, form or ""), ha="center", va="center", color=colour, size=8)
    return image


def class_colours(labels: pd.Series) -> dict[str, str]:
    """For the 20 largest classes."""
    names = sorted(labels.value_counts().index[:MOST_CLASSES])
    palette = mpl.colormaps["tab10" if len(names) <= 10 else "tab20"]
    return {name: mpl.colors.to_hex(palette(number)) for number, name in enumerate(names)}


@styled
def embedding_map(analysis: Analysis) -> Figure:
    """The samples in two dimensions, by t-SNE."""
    (figure, [axes]), points = panels(width=6, height=4.6), analysis.map
    if analysis.protocol.task == "regress":
        values = pd.to_numeric(points.label, errors="coerce")
        figure.colorbar(axes.scatter(points.x, points.y, 9, values, plotnonfinite=True))
    else:
        colours = class_colours(points.label)
        axes.scatter(points.x, points.y, 9, [colours.get(label, "#aaaaaa") for label in points.label])
        if colours:
            figure.legend(
                [axes.scatter([], [], 20, colour) for colour in colours.values()],
                short(list(colours)),
                loc="outside right upper",
            )
    axes.set_axis_off()
    return figure


@styled
def neighbours(analysis: Analysis, queries: int = 6, count: int = 4, metric: str = "cosine") -> Figure:
    """Random samples, each with its nearest others by "cosine" or "l1"."""
    found = analysis.neighbours(queries, count, metric)
    figure, cells = panels(len(found), found.shape[1], 1.3 * found.shape[1], 1.3 * len(found))
    for axes, row in zip(cells, found.flat, strict=True):
        if picture := analysis.samples.picture(row):
            axes.imshow(picture)
        axes.set_title(short([analysis.samples.ids[row]], 18)[0], size=7)
        axes.set_axis_off()
    return figure


@styled
def training(analysis: Analysis) -> Figure:
    """Each term, the distance between the views and the effective rank, over the steps."""
    if (log := pd.DataFrame(analysis.model.history.log)).empty:
        raise InputError("The run took no training step, so there is nothing to plot.")
    names = [*(name for name in log if name not in NOT_TERMS), *(name for name in NOT_TERMS[3:] if name in log)]
    figure, cells = panels(-(-len(names) // 2), 2, 5.4, 1.6 * -(-len(names) // 2))
    for axes, name in zip(cells, names, strict=False):
        axes.plot(log.step, log[name], marker="." if len(log) < 10 else None)
        axes.set_title(name.replace("_", " "), loc="left")
    for axes in cells[len(names) :]:
        axes.set_axis_off()
    figure.supxlabel("step", size=9)
    return figure


@styled
def agreement(analysis: Analysis) -> Figure:
    """For each pair of views, the share of ten nearest neighbours that they have in common, on held-out samples."""
    figure, [axes] = panels(width=4.4, height=3.2)
    if analysis.views:
        heat_map(axes, analysis.agreement, ".0%", vmin=0)
    else:
        axes.text(0.5, 0.5, "Agreement is measured only on samples\nthat the run was not fitted on.", ha="center")
        axes.set_axis_off()
    return figure


@styled
def confusion(analysis: Analysis) -> Figure:
    """A linear probe's guesses for held-out samples of the 20 largest classes."""
    found, (figure, [axes]) = analysis.predictions, panels(height=4.4)
    names = list(class_colours(found.label))
    table = pd.crosstab(found.label, found.guess, normalize="index").reindex(names, columns=names, fill_value=0)
    heat_map(axes, 100 * table, ".0f", vmin=0, vmax=100)
    axes.set(xlabel="guessed, in % of the row", ylabel="true")
    return figure


@styled
def class_features(analysis: Analysis) -> Figure:
    """CoCoNet's Figure 7: each class's mean embedding where the probe is right, and where it is wrong."""
    found, (figure, cells) = analysis.predictions, panels(2, 1, height=4.8)
    names, embedding = list(class_colours(found.label)), analysis.embedding[found.index]
    features = pd.DataFrame((embedding - embedding.mean(0)) / (embedding.std(0) + 1e-12), found.index)
    means = features.groupby(found.label).mean().reindex(names)
    # The components that differ most between classes, grouped by the class that they favour.
    columns = means[means.var().nlargest(128).index].idxmax().sort_values().index
    for axes, title, rows in zip(
        cells, ("right", "wrong"), (found.label == found.guess, found.label != found.guess), strict=True
    ):
        table = features.loc[rows, columns].groupby(found.label[rows]).mean().reindex(names)
        image = heat_map(axes, table, None, cmap="RdBu_r", vmin=-1.5, vmax=1.5)
        axes.set(title=f"guessed {title}", xticks=[])
    cells[-1].set_xlabel(f"{len(columns)} components")
    figure.colorbar(image, ax=cells, label="standard deviations", shrink=0.6)
    return figure


@styled
def variance(analysis: Analysis, components: int = 12) -> Figure:
    """Tables: the share of each view's variance that each component explains."""
    explanation = _explanation(analysis)
    figure, [axes] = panels(height=1.4 + 0.4 * len(explanation.variance))
    heat_map(axes, 100 * explanation.variance.iloc[:, :components].rename(columns=explanation.marked), ".0f", vmin=0)
    axes.set_xlabel("% of the view's variance")
    return figure


@styled
def loadings(analysis: Analysis, components: int = 3, columns: int = 6) -> Figure:
    """Tables: for the first components, the columns of each view that correlate with them most, in both directions."""
    explanation = _explanation(analysis)
    views = {name: explanation.loadings.loc[name] for name in explanation.variance.index}
    components = min(components, analysis.model.width)
    figure, cells = panels(len(views), components, 2.2 * components, (0.5 + 0.2 * columns) * len(views))
    pairs = ((name, view.iloc[:, number]) for name, view in views.items() for number in range(components))
    for axes, (name, correlations) in zip(cells, pairs, strict=True):
        ends = correlations.sort_values()
        if len(ends) > columns:
            ends = pd.concat([ends.head(columns // 2), ends.tail(columns - columns // 2)])
        axes.barh(range(len(ends)), ends, color=np.where(ends < 0, "C0", "C3"), tick_label=short(ends.index, 14))
        axes.set_title(f"{short([name], 14)[0]}, {explanation.marked(str(correlations.name))}", loc="left")
        axes.set_xlim(-1, 1)
    return figure


@styled
def covariates(analysis: Analysis, components: int = 12, most: int = 15) -> Figure:
    """Tables: the adjusted p-value of each of the first components against the `most` associated covariates."""
    explanation = _explanation(analysis)
    if (tests := explanation.covariates).empty:
        raise InputError("This plot needs covariates. Give a table of them as metadata.")
    factors = [name for name in explanation.variance.columns[:components] if name in set(tests.factor)]
    table = tests.pivot_table("p_adjusted", "covariate", "factor").reindex(
        tests.covariate.unique()[:most], columns=factors
    )
    figure, [axes] = panels(height=1.3 + 0.3 * len(table))
    evidence = -np.log10(table.clip(lower=SMALLEST_P)).where(table < SIGNIFICANT)
    heat_map(axes, evidence.rename(columns=explanation.marked), ".0f", vmin=0, vmax=10)
    axes.set_xlabel(f"\N{MINUS SIGN}log10 of the adjusted p-value, where that is below {SIGNIFICANT}")
    return figure


@styled
def stability(analysis: Analysis, components: int = 32) -> Figure:
    """Tables: how well each of the first components comes back in refits on random halves of the samples."""
    explanation = _explanation(analysis)
    if (table := explanation.stability.iloc[:components]).empty:
        raise InputError(explanation.summary[0])
    figure, [axes] = panels(height=2.4)
    axes.bar(table.index, table.correlation, color=np.where(table.stable, "C0", "#bbbbbb"))
    axes.axhline(STABLE_FROM, color="black", linewidth=0.8, linestyle="--")
    axes.set(ylim=(0, 1), ylabel="correlation with the refits", xmargin=0.01)
    axes.tick_params("x", rotation=90)
    return figure


def _explanation(analysis: Analysis) -> Explanation:
    if analysis.explanation is None:
        raise InputError("Only a run on tables has loadings and variance explained.")
    return analysis.explanation
