"""The solver: problems in, solutions out."""

from gpusvm.solver.problem import HISTORY, Problems, Round, Settings, Solutions, Status
from gpusvm.solver.solve import solve

__all__ = ["HISTORY", "Problems", "Round", "Settings", "Solutions", "Status", "solve"]
