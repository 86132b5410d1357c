"""Results go to standard output, and everything else to standard error."""

import io
import sys
from collections.abc import Iterable
from typing import Any, TextIO


def tolerate_any_text() -> None:
    """A terminal that lacks a label's letters must not end a run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def say(message: str) -> None:
    """One line on standard error."""
    show([" ".join(message.split("\n")).strip()], sys.stderr)


def note(message: str) -> None:
    say(f"note: {message}")


def show(lines: Iterable[str], stream: TextIO | None = None) -> None:
    from gpusvm.workflow.wording import printable

    for line in lines:
        print(printable(line), file=stream)


def show_json(report: Any) -> None:
    from gpusvm.workflow.summary import to_json

    print(to_json(report))
