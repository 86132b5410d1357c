"""What a fit is asked to do, as in LIBSVM's `svm_parameter`."""

import math
import time
from typing import Any, NamedTuple

from gpusvm.model import SvmType
from gpusvm.solver import Settings


class Parameters(NamedTuple):
    """The estimators' parameters, already checked. The kernel belongs to the `Dataset`."""

    svm_type: SvmType
    #: What a progress bar and a checkpoint call the SVM.
    name: str = "SVM"
    probability: bool = False
    # The rest are read from an estimator by name, and are None if it has no such parameter.
    C: Any = None
    nu: Any = None
    epsilon: Any = None
    loss: Any = None
    random_state: Any = None

    tol: float = 1e-3
    shrinking: bool = True
    pair_selection: str = "second_order"
    max_iter: int = -1
    max_time: float | None = None
    device: str = "auto"
    precision: str = "auto"
    kernel_matrix: str = "auto"
    cache_size: float | None = None
    verbose: bool | int = False
    checkpoint: Any = None

    @property
    def balanced(self) -> bool:
        """Whether each decision function's coefficients sum to zero."""
        return self.svm_type != "one_class"

    @property
    def limited(self) -> bool:
        """Whether the fit may be cut short."""
        return self.max_iter != -1 or self.max_time is not None

    def settings(self) -> Settings:
        """The solver's settings. `max_time` counts from this call."""
        return Settings(
            tol=float(self.tol),
            shrinking=bool(self.shrinking),
            second_order=self.pair_selection == "second_order",
            max_steps=math.inf if self.max_iter == -1 else self.max_iter,
            deadline=time.monotonic() + (self.max_time or math.inf),
        )
