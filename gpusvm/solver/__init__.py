"""The solver: problems in, solutions out."""

from gpusvm.solver.problem import Problem, Round, Settings, Solution, Status
from gpusvm.solver.solve import solve

__all__ = ["Problem", "Round", "Settings", "Solution", "Status", "solve"]
