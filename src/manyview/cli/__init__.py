"""The command line. Verbs import the library when they run, so that `--help` is instant."""

import gc
import io
import sys
import warnings
from typing import Annotated, Any

import typer

from manyview import __version__
from manyview.cli._processes import check_alone
from manyview.cli.compare import compare
from manyview.cli.demo import demo
from manyview.cli.embed import embed
from manyview.cli.evaluate import evaluate
from manyview.cli.explain import explain
from manyview.cli.export import export
from manyview.cli.finetune import finetune
from manyview.cli.fit import fit
from manyview.cli.predict import predict
from manyview.cli.report import report
from manyview.cli.reproduce import reproduce
from manyview.cli.search import search
from manyview.core.errors import InputError, InputWarning, is_out_of_memory

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
VERBS = (demo, fit, embed, evaluate, compare, report, explain, search, finetune, predict, export, reproduce)
for verb in VERBS:
    app.command()(verb)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"manyview {__version__}")
        raise typer.Exit


@app.callback()
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Learn one embedding from several views of the same samples, without labels."""
    check_alone(context.invoked_subcommand)


def _show_warning(message: Warning | str, category: type[Warning], *details: Any, **more: Any) -> None:
    print(f"{'Note' if category is InputWarning else 'Warning'}: {message}", file=sys.stderr)


def program() -> None:
    """`main`, as a whole process. The collector's walks through torch's objects would take 0.4 s of each command."""
    gc.set_threshold(1_000_000, 10, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the terminal's encoding lacks
    try:
        main()
    finally:
        if "triton" not in sys.modules:  # which would list its frozen objects as leaks
            gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    """Run the command line, as a script of your own does after it has registered its terms."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", InputWarning)
        warnings.showwarning = _show_warning
        try:
            app(arguments, prog_name="manyview")
        except InputError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            print(
                "Error: the memory ran out. Give less data or more memory; in training, lower training.batch_size.",
                file=sys.stderr,
            )
            sys.exit(2)
        except OSError as error:
            print(f"Error: {error.filename or 'output'}: {error.strerror or error}.", file=sys.stderr)
            sys.exit(2)
