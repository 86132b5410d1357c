"""Formulas that use every operation, each with its value from naive measures."""

import numpy as np

from gpusvm.formula import DISTANCE, DOT, MANHATTAN, SQUARED_DISTANCE, Formula, Op

RBF = Formula(Op.EXP, (SQUARED_DISTANCE,), -0.3)
CUBIC = Formula(Op.POWER, (DOT,), 0.5, 1.0, 3)
CITY = Formula(Op.EXP, (MANHATTAN,), -0.1)
RESCALED = Formula(Op.MULTIPLY, (Formula(Op.ADD, (RBF, CUBIC)), Formula(Op.FACTOR, number=1)))
EVERYTHING = "three measures and a factor"

#: The truth takes dot products, squared and Manhattan distances, and products of row factors.
FORMULAS = {
    "linear": (DOT, lambda dot, squared, city, factor: dot),
    "poly": (CUBIC, lambda dot, squared, city, factor: (dot / 2 + 1) ** 3),
    "sigmoid": (
        Formula(Op.TANH, (DOT,), 0.5, -0.25),
        lambda dot, squared, city, factor: np.tanh(dot / 2 - 0.25),
    ),
    "rbf": (RBF, lambda dot, squared, city, factor: np.exp(-0.3 * squared)),
    "laplacian": (
        Formula(Op.EXP, (DISTANCE,), -0.3),
        lambda dot, squared, city, factor: np.exp(-0.3 * np.sqrt(squared)),
    ),
    EVERYTHING: (
        Formula(Op.ADD, (RESCALED, CITY)),
        lambda dot, squared, city, factor: (
            (np.exp(-0.3 * squared) + (dot / 2 + 1) ** 3) * factor + np.exp(-0.1 * city)
        ),
    ),
}
