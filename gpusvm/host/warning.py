"""Warnings that point at the user's own code."""

import os
import warnings
from pathlib import Path

_PACKAGE = str(Path(__file__).parents[1]) + os.sep


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into gpusvm, however deep the call has gone."""
    warnings.warn(message, category, skip_file_prefixes=(_PACKAGE,))
