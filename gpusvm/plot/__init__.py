"""Pictures of models, fits and searches. They need matplotlib: `pip install 'gpusvm[plot]'`."""

from gpusvm.plot.boundaries import boundary
from gpusvm.plot.grids import heat_map
from gpusvm.plot.history import convergence

__all__ = ["boundary", "convergence", "heat_map"]
