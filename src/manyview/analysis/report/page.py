"""The report as one HTML file. The template escapes all text, and Bokeh escapes what the map shows on hover."""

import base64
import io
from itertools import chain, islice
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd

from manyview import __version__
from manyview.analysis.explaining.explanation import SIGNIFICANT
from manyview.analysis.report import plots
from manyview.analysis.report.analysis import Analysis
from manyview.analysis.scoring import shown
from manyview.core.errors import InputError, optional
from manyview.core.parallel import in_chunks
from manyview.core.threads import ignoring_everywhere
from manyview.runs.replacing import Output

FIGURES = ("training", "agreement", "confusion", "class_features", "variance", "loadings", "covariates", "stability")
MARKED_CLASSES = 30
TOOLTIP = '<div class="tip">{}<div>@id</div><b>@label</b></div>'


class Report(Analysis):
    """An `Analysis` that can also be saved as a page. It is what `analyse` returns."""

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the report: one HTML file that needs no network.

        Args:
            path: The file, whose name ends in .html.
            overwrite: Whether to replace a file other than an earlier report.

        Raises:
            InputError: If the file may not be replaced, or the `report` extra is not installed.
        """
        _write(self, Output(Path(path).expanduser(), "report", overwrite))


def _write(analysis: Analysis, output: Output) -> None:
    jinja2 = optional("jinja2", "report", "A report")
    optional("bokeh", "report", "A report")
    template = jinja2.Environment(autoescape=True).from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    scores = analysis.scores
    cells = [[_described(analysis, row) for row in rows] for rows in analysis.neighbours()]
    page = template.render(
        analysis=analysis,
        version=__version__,
        labels=analysis.protocol.describe() if analysis.headline else "",
        scores={name: ["" if pd.isna(value) else shown(name, value) for value in scores[name]] for name in scores},
        contributions={
            view: {
                name: shown("share" if name == "own share" else analysis.headline or "", value)
                for name, value in row.items()
            }
            for view, row in analysis.contributions.iterrows()
        },
        neighbours=cells,
        markers=_markers(analysis),
        figures={name: _drawn(name, analysis) for name in FIGURES},
        **_interactive_map(analysis),
    )
    with output.writing() as draft:
        draft.write_text(page, "utf-8", errors="backslashreplace")


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _thumbnail(analysis: Analysis, row: int) -> str:
    if (picture := analysis.samples.picture(row)) is None:
        return ""
    picture.thumbnail((160, 160))
    picture.save(file := io.BytesIO(), "webp", quality=50, method=2)
    return _address("webp", file.getvalue())


def _thumbnails(analysis: Analysis, rows: pd.Index) -> list[str]:
    if analysis.samples.picture(0) is None:
        return [""] * len(rows)
    parts = in_chunks(lambda numbers: [_thumbnail(analysis, rows[number]) for number in numbers], len(rows), 100)
    return list(chain.from_iterable(parts))


def _described(analysis: Analysis, row: int) -> dict[str, Any]:
    labels = analysis.samples.labels
    label = labels[row] if labels is not None and labels.ndim == 1 else None
    return {"id": analysis.samples.ids[row], "label": label or "", "picture": _thumbnail(analysis, row)}


def _markers(analysis: Analysis) -> dict[tuple[str, str], pd.DataFrame]:
    """Return the five best significant markers of each class, by its covariate and its name."""
    if analysis.explanation is None or analysis.has_media:  # the features of pictures have no meaningful names
        return {}
    markers = analysis.explanation.markers
    classes = markers[markers.p_adjusted < SIGNIFICANT].groupby(["covariate", "class"])
    return {key: rows.nlargest(5, "auc") for key, rows in islice(classes, MARKED_CLASSES)}


def _drawn(name: str, analysis: Analysis) -> str:
    """As SVG, whose text the browser draws in any script. Empty where the plot does not apply."""
    try:
        figure = getattr(plots, name)(analysis)
    except InputError:
        return ""
    with mpl.rc_context({"svg.fonttype": "none"}), ignoring_everywhere(Warning, "Glyph"):
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return _address("svg+xml", file.getvalue())


def _interactive_map(analysis: Analysis) -> dict[str, Any]:
    from bokeh.embed import components
    from bokeh.models import ColumnDataSource, HoverTool
    from bokeh.plotting import figure
    from bokeh.resources import Resources

    points = analysis.map
    if analysis.protocol.task == "regress":
        values, palette = (
            pd.to_numeric(points.label, errors="coerce"),
            mpl.colormaps["viridis"].with_extremes(bad="grey"),
        )
        colours = list(map(mpl.colors.to_hex, palette(values.rank(pct=True))))
        legend = {f"{values.quantile(share):.3g}": mpl.colors.to_hex(palette(share)) for share in (0.0, 0.5, 1.0)}
    else:
        legend = plots.class_colours(points.label)
        colours = [legend.get(label, "#999999" if legend else "#1f77b4") for label in points.label]
    pictures = _thumbnails(analysis, points.index)
    columns = {
        "x": points.x.to_numpy(),
        "y": points.y.to_numpy(),
        "id": points.id.tolist(),
        "label": points.label.fillna("").tolist(),
    }
    plot = figure(
        height=460, sizing_mode="stretch_width", tools="box_zoom,reset", active_drag=None, toolbar_location="above"
    )
    plot.scatter(
        "x",
        "y",
        size=7,
        color="colour",
        alpha=0.8,
        source=ColumnDataSource(columns | {"colour": colours, "picture": pictures}),
    )
    picture = '<img src="@picture" style="width:128px">' if any(pictures) else ""
    plot.add_tools(HoverTool(tooltips=TOOLTIP.format(picture), limit=1))
    plot.axis.visible = plot.grid.visible = False
    plot.toolbar.logo = None
    script, element = components(plot)
    return {
        "library": Resources("inline", components=["bokeh"]).render_js(),
        "script": script,
        "map": element,
        "legend": legend,
    }
