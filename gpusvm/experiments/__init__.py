"""Runs that are described by a file, recorded in a folder, and can be checked later."""

from gpusvm.experiments.results import run
from gpusvm.experiments.verification import Verdict, verify

__all__ = ["Verdict", "run", "verify"]
