"""What a backend is: an array module, transfers, and a few fused primitives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpusvm.formula import Program

#: An array on a backend's device. `np.ndarray` always means an array on the host.
Array = Any


class Points(NamedTuple):
    """Rows of data on the device, in one precision. Every array is C-contiguous.

    Dense rows lie end to end in `values`, and `starts` and `indices` are empty. Sparse rows are
    CSR, with no index twice in a row and each row's indices in order.
    """

    values: Array  # float32 or float64, flat
    indices: Array  # int32
    starts: Array  # int64, one more than there are rows
    width: int  # the number of features
    norms: Array  # ‖x‖² of each row, as precise as `values`; only Op.EXPAND reads it
    factors: Array  # float64, (row factors, rows); only Op.FACTOR reads it


def squares(rows: Array, sides: np.ndarray, out: Array) -> Iterator[tuple[Array, Array]]:
    """Cut `rows` into runs of these lengths, and the flat `out` into a square for each."""
    first = at = 0
    for side in sides.tolist():
        yield rows[first : first + side], out[at : at + side * side].reshape(side, side)
        first, at = first + side, at + side * side


class Backend(ABC):
    """NumPy or CuPy. Methods may be called from several threads, each inside `active()`.

    Index arrays are int64. Weights and sums are float64. Equal calls give equal bits, and a
    kernel value does not depend on the call that computes it.
    """

    #: "cpu" or "cuda:N".
    name: str
    #: The array module.
    xp: ModuleType
    #: Nanoseconds that a round spends on launches and waits, however little it computes.
    round_cost: float
    #: Nanoseconds to read one stored kernel value into a sum.
    read_cost: float
    #: Nanoseconds to bring one value of a working set's block to the host.
    copy_cost: float

    @contextmanager
    def active(self) -> Iterator[None]:
        """Direct this thread's array operations to the device. May be nested."""
        yield

    def release(self) -> None:  # noqa: B027 (NumPy frees an array as soon as it is dropped)
        """Give the memory of dropped arrays back to the system."""

    def wait(self) -> None:  # noqa: B027 (NumPy's work has ended when its call returns)
        """Wait for this thread's work on the device, so that other threads may use its results."""

    def empty(self, size: int, dtype: Any) -> Array:
        """A flat array that starts where vectors are read and written fastest."""
        return self.xp.empty(size, dtype)

    @abstractmethod
    def to_device(self, array: Any, dtype: Any = None) -> Array:
        """A C-contiguous device array from a host or device array, copied only if need be."""

    @abstractmethod
    def to_host(self, array: Array, brief: bool = False) -> np.ndarray:
        """The array's values on the host. Waits for the device.

        A `brief` result is soon dropped, so it may take scarce memory that is faster to fill.
        """

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated. A failed allocation raises MemoryError."""

    @abstractmethod
    def value_cost(self, terms: float, sparse: bool, itemsize: int) -> float:
        """Nanoseconds to compute a kernel value from rows of `terms` entries. Never measured."""

    @abstractmethod
    def dense_rows(self, X: Any, dtype: type, centre: Any) -> tuple[Array, np.ndarray]:
        """`X - centre` on the device, and on the host the squared norms of its rows, in float64.

        X is C-contiguous, on the host or the device. `centre` is a host float64 vector, or None.
        The difference is taken in float64 and then rounded to `dtype`.
        """

    @abstractmethod
    def pick(
        self, matrix: Array, rows: Array, columns: Array, out: Array = None, starts: Array = None
    ) -> Array:
        """`matrix[rows][:, columns]`, in `out` if that is given: C-contiguous, of the same type.

        `starts` says at which element of `out` each row begins. By default they lie end to end.
        """

    def pick_blocks(self, matrix: Array, rows: Array, sides: np.ndarray, out: Array) -> None:
        """`pick` the `squares` on the diagonal of `matrix[rows][:, rows]`."""
        for members, square in squares(rows, sides, out):
            self.pick(matrix, members, members, square)

    @abstractmethod
    def smallest(self, values: Array, count: int) -> Array:
        """The positions of the `count` smallest values, in any order. `count` < `values.size`."""

    @abstractmethod
    def block(
        self, program: Program, left: Points, rows: Array, right: Points, columns: Array, out: Array
    ) -> None:
        """Set `out[i, j] = k(left[rows[i]], right[columns[j]])`.

        The two sides have one precision and layout; `out` is C-contiguous, in that precision.
        """

    def blocks(
        self, program: Program, points: Points, rows: Array, sides: np.ndarray, out: Array
    ) -> None:
        """Compute the `squares` on the diagonal of the `block` of `rows` with themselves."""
        for members, square in squares(rows, sides, out):
            self.block(program, points, members, points, members, square)

    @abstractmethod
    def times(
        self,
        program: Program,
        left: Points,
        rows: Array,
        right: Points,
        columns: Array,
        weights: Array,
        edges: np.ndarray,
    ) -> Array:
        """Weighted sums of kernel values, which are never stored.

        `weights` is (sums, columns), and the host array `edges` cuts the columns into segments.
        The result is (rows, segments, sums): entry [i, s, t] is the sum of
        `k(left[rows[i]], right[columns[j]]) * weights[t, j]` for `edges[s] <= j < edges[s + 1]`,
        with products and additions in float64.
        """

    @abstractmethod
    def add_rows(
        self, matrix: Array, slots: Array, weights: Array, positions: Array, out: Array
    ) -> None:
        """Do `out[i] += weights[j] * matrix[slots[j], positions[i]]` for each j in turn.

        `matrix` is C-contiguous float32 or float64; `positions` is strictly increasing. The
        order is fixed so that two calls give the bits of one call with both lists.
        """

    @abstractmethod
    def linear_times(
        self, left: Points, rows: Array, right: Points, columns: Array, weights: Array
    ) -> Array:
        """`left[rows] @ (right[columns].T @ weights)` for float64 points and 1-D weights."""
