"""Trials of each CUDA kernel against the CPU, which are run at its first use on a card.

Sizes are ragged: they span several tiles or blocks of threads, and end within one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpusvm.backends.base import Backend, Lists, Points
from gpusvm.backends.choosing import EMPTY, GROUP, VACANT, Choice, Request, Update, Variables
from gpusvm.backends.cpu import CPU
from gpusvm.backends.cuda.source import Source, Walk
from gpusvm.backends.rows import Rows
from gpusvm.formula import Op, Program

#: By the bytes of a value: how far results may differ, relative to the largest. That is some tens
#: of roundings.
TOLERANCES = {4: 2e-5, 8: 1e-12}
ROWS = 150
#: The first list ends in a second tile or block, the second is empty, and the third is short.
EDGES = np.array([0, 261, 261, 270])
COLUMN_EDGES = np.array([0, 67, 70, 70])


def _compare(
    card: Backend, what: str, tolerance: float, run: Callable[[Backend], list[Any]]
) -> None:
    for found, expected in zip(map(card.to_host, run(card)), run(CPU), strict=True):
        off = np.abs(found - expected).max()
        if not off <= tolerance * np.abs(expected).max():
            raise card.failed(f"in a trial, its {what} differed from the host's by {off:.2g}")


def _indices(edges: np.ndarray, seed: int) -> Lists:
    return Lists.of(np.random.default_rng(seed).integers(ROWS, size=edges[-1]), edges)


def _numbers(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=shape)


def _points(backend: Backend, real: np.dtype, compressed: bool, wide: bool, factors: int) -> Points:
    """Rows of a length near 1, with gaps. Only `wide` ones are too sparse for the slabs."""
    X = _numbers(ROWS, 37).clip(0) / 4
    if compressed:
        X = sparse.csr_array(X)
        step = 150 if wide else 1
        X = sparse.csr_array((X.data, X.indices * step, X.indptr), (ROWS, 37 * step))
    return Rows(backend, X, 1 + _numbers(factors, ROWS) / 4).points(real.type)


def _tamed(program: Program) -> Program:
    """The same steps, and so the same source, with constants that suit the trial's rows."""
    program = program.copy()
    degrees = np.where(program["op"] == Op.POWER, np.maximum(program["number"], 1), 1)
    program["scale"] = np.where(program["op"] == Op.EXP, -0.3, 0.7 / degrees)
    program["shift"] = 1 - 0.75 / degrees
    return program


def _tiles(
    card: Backend,
    what: str,
    run: Callable[[Backend, Program, Points], list[Any]],
    source: Source,
    program: Program,
    compressed: bool,
    walk: Walk,
) -> None:
    ops, numbers = program["op"], program["number"]
    factors = 1 + int(numbers[ops == Op.FACTOR].max(initial=-1))
    # A power magnifies rounding, and so does the root of a distance that comes from a product.
    tolerance = TOLERANCES[source.real.itemsize] * max(1, numbers[ops == Op.POWER].sum() / 8)
    tolerance **= 0.5 if Op.ROOT in ops and Op.EXPAND in ops else 1
    layout, tamed = (source.real, compressed, walk != Walk.SLABS, factors), _tamed(program)
    _compare(card, what, tolerance, lambda each: run(each, tamed, _points(each, *layout)))


def blocks(card: Backend, source: Source, *details: Any) -> None:
    rows, columns = _indices(EDGES, 1), _indices(COLUMN_EDGES, 2)

    def run(backend: Backend, program: Program, points: Points) -> list[Any]:
        outs = [
            backend.empty(int(rows.sizes @ each.sizes), source.real) for each in (rows, columns)
        ]
        for across, out in zip((rows, columns), outs, strict=True):
            backend.blocks(program, points, rows, points, across, out)
        return outs

    _tiles(card, "kernel values", run, source, *details)


def sums(card: Backend, source: Source, *details: Any) -> None:
    rows, columns = _indices(EDGES, 1), _indices(COLUMN_EDGES, 2)
    weights = _numbers(2, columns.items.size)

    def run(backend: Backend, program: Program, points: Points) -> list[Any]:
        parts = backend.products(program, points, rows, points, columns, weights[0])
        few = rows.items[:5]  # Blocks of threads then share the columns.
        return [
            backend.to_host(parts).sum(axis=0),
            backend.sums(program, points, few, points, columns.items, weights, COLUMN_EDGES),
        ]

    _tiles(card, "sums of kernel values", run, source, *details)


def dense_rows(card: Backend, source: Source) -> None:
    X, centre = _numbers(70, 11).astype(source.given), _numbers(11) + 3

    def run(backend: Backend) -> list[Any]:
        return [
            each for at in (None, centre) for each in backend.dense_rows(X, source.real.type, at)
        ]

    _compare(card, "centred rows", TOLERANCES[source.real.itemsize], run)


def pick(card: Backend, source: Source) -> None:
    matrix, places = _numbers(ROWS, ROWS + 3).astype(source.real), np.arange(ROWS)[::-1].copy()
    rows, columns = _indices(EDGES // 9, 1), _indices(COLUMN_EDGES, 2)

    def run(backend: Backend) -> list[Any]:
        out = backend.empty(int(rows.sizes @ columns.sizes), source.real)
        backend.pick(backend.to_device(matrix), places, rows, columns, out)
        return [out]

    _compare(card, "stored values", 0, run)


def stored_products(card: Backend, source: Source, exact: bool) -> None:
    matrix, slots = _numbers(ROWS, 2 * EDGES[-1]).astype(source.real), _indices(COLUMN_EDGES, 2)
    rows, weights = Lists.of(2 * np.arange(EDGES[-1]), EDGES), _numbers(slots.items.size)

    def run(backend: Backend) -> list[Any]:
        parts = backend.stored_products([backend.to_device(matrix)], rows, slots, weights, exact)
        return [backend.to_host(parts).sum(axis=0)]

    _compare(card, "sums of stored values", TOLERANCES[8], run)


def linear_products(card: Backend, source: Source) -> None:
    rows, columns = _indices(EDGES, 1), _indices(COLUMN_EDGES, 2)

    def run(backend: Backend) -> list[Any]:
        both = (_points(backend, source.real, each, False, 0) for each in (False, True))
        weights = _numbers(columns.items.size)
        return [backend.linear_products(points, rows, columns, weights) for points in both]

    _compare(card, "linear products", TOLERANCES[8], run)


def choose(card: Backend, source: Source) -> None:
    """One group is ranked whole and one by a stride. Each keeps 3 variables and wants 40."""
    count, moved = 1500, np.array([3, 700, 5, 1101, 1499])
    groups = np.array(
        [(0, 1100, 0, 48, 20, 0, 290, 0, 1, 0), (1100, count, 48, 96, 20, 40, 120, 290, 3, 2)],
        GROUP,
    )
    slots = np.full((2, 48), EMPTY)
    slots[:, :3], slots[:, 5:45] = [[0, 3, 1099], [1100, 1101, 1499]], VACANT
    request = Request(groups, slots.ravel(), np.flatnonzero(slots == VACANT), 1e-3)
    errors, product = _numbers(count).round(1), _numbers(2, count // 2).round()
    status, rows = (np.arange(count) % 4).astype(np.int32), np.arange(count)[::-1].copy()

    def run(backend: Backend) -> list[Any]:
        to_device, to_host, empty = backend.to_device, backend.to_host, backend.empty
        variables = Variables(*(to_device(each.copy()) for each in (errors, status, rows)))
        moves = moved, np.array([0, 3, 5]), np.full(5, 3, np.int32), np.arange(5.0)
        update = Update(to_device(product), to_device(np.arange(count) // 2), *moves)
        out = Choice(empty(96, np.int64), empty(96, np.float64), empty(96 + 80, np.int64))
        backend.choose(variables, update, request, True, out)
        positions, chosen_errors, chosen_rows = map(to_host, out)
        # Violators may fill their vacancies in any order.
        order = np.lexsort((positions, np.arange(96) // 48))
        listed = chosen_rows[96:] - chosen_rows[request.vacancies]
        return [*variables, positions[order], chosen_errors[order], chosen_rows[order], listed]

    _compare(card, "working sets", 0, run)
