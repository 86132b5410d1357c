"""The command line. A command imports NumPy and the rest only once it runs."""

import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

import gpusvm
from gpusvm.cli import console, machine, predicting, running, training
from gpusvm.cli.libsvm_flags import translate

#: Importing scikit-learn and Numba makes many objects and next to no garbage. Collecting
#: as often as Python would, and again at exit, costs a short run about a sixth of its time.
OBJECTS_BETWEEN_COLLECTIONS = 200_000

# Plain help prints in a third of the time that Rich's takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"gpusvm {gpusvm.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Exact kernel SVMs, trained fast on a GPU or a CPU. Try: gpusvm demo"""


for _command in (
    *(training.train, predicting.predict, training.search, predicting.export, running.run),
    *(machine.demo, machine.info, machine.warmup),
):
    app.command()(_command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status: 1 for bad input, 2 for bad usage.

    Examples
    --------
    >>> main(["predict", "rows.csv", "absent.gpusvm"])
    1
    """
    if arguments is None:  # The process is ours.
        arguments = sys.argv[1:]
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    console.tolerate_any_text()
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: console.say(f"warning: {message}")
        try:
            app(translate(arguments), prog_name="gpusvm")
        except SystemExit as end:
            return int(end.code or 0)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            console.say(f"error: {place}{error.strerror or error}")
        except (ValueError, RuntimeError, MemoryError, ImportError, OverflowError) as error:
            console.say(f"error: {str(error) or 'out of memory'}")
    return 1
