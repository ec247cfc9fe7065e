"""manyview demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from manyview.cli import _options as options


def demo(
    out: Annotated[Path, Option(metavar="FILE", help="The picture to write.")] = Path("manyview-demo.png"),
    overwrite: options.OverwriteFile = False,
) -> None:
    """Run both methods on bundled digits, in under a minute."""
    from manyview.demo import run_demo

    run_demo(out, overwrite)
