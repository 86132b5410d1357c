"""What a model file holds, and how reading or writing one fails."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gpusvm.data import Layout


class ModelFileError(ValueError):
    """A model that cannot be stored, or a file that holds none. The message is one line."""


@dataclass(frozen=True)
class Saved:
    """A fitted model, with what the command line remembers of its training.

    Attributes
    ----------
    model : estimator
    layout : Layout or None
        How the training file was read.
    positive : label or None
        The one of two classes for which scores and F1 are reported.
    """

    model: Any
    layout: Layout | None = None
    positive: Any = None

    @property
    def steps(self) -> list[Any]:
        """The fitted steps that rows pass through, without their wrappers. The last is the SVM."""
        return list(_steps(self.model))

    @property
    def svm(self) -> Any:
        return self.steps[-1]


def _steps(model: Any) -> Iterator[Any]:
    if hasattr(model, "steps"):
        for _, step in model.steps:
            if step not in (None, "passthrough"):
                yield from _steps(step)
    elif inner := [
        vars(model)[name] for name in ("regressor_", "estimator_") if name in vars(model)
    ]:
        yield from _steps(inner[0])
    else:
        yield model
