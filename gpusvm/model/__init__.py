"""A fitted SVM as a frozen value, which scores rows, votes and gives probabilities."""

from gpusvm.model.expansion import Expansion
from gpusvm.model.model import Model, Scoring, SvmType

__all__ = ["Expansion", "Model", "Scoring", "SvmType"]
