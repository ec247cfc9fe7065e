"""manyview export"""

from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options


def export(
    run: options.Run,
    out: Annotated[Path, Option(metavar="FILE", help="A .onnx file, or .safetensors for a timm backbone's weights.")],
    view: Annotated[str | None, Option(metavar="NAME", help="Whose timm weights. Default: the first view's.")] = None,
    layer: options.Layer = None,
    overwrite: options.OverwriteFile = False,
) -> None:
    """Write the model for use without manyview."""
    from manyview import export as exporting
    from manyview.runs import storing

    usage = exporting.export(storing.load(run, "cpu", layer), out, view, overwrite)
    print(f"Saved {out}. {usage}")
