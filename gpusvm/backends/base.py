"""What a backend is: an array module, transfers, and a few fused primitives."""

import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.choosing import Choice, Request, Update, Variables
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

    @property
    def terms(self) -> float:
        """The mean number of entries that a row stores."""
        return self.values.size / (self.starts.size - 1) if self.starts.size > 1 else self.width


class Lists(NamedTuple):
    """Several lists of indices, usually one for each problem, so that one call serves them all."""

    #: On the host or the device.
    items: Any
    #: On the host, a row for each list: where it starts in `items`, and where it stops.
    spans: np.ndarray

    @classmethod
    def of(cls, items: Any, edges: np.ndarray | None = None) -> "Lists":
        """The lists between each two `edges`; by default, one."""
        if edges is None:
            return cls(items, np.array([[0, items.size]]))
        if edges.size == 2:
            return cls(items, np.ascontiguousarray(edges[np.newaxis]))
        return cls(items, edges.repeat(2)[1:-1].reshape(-1, 2))

    @property
    def sizes(self) -> np.ndarray:
        return self.spans[:, 1] - self.spans[:, 0]

    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in self.spans.tolist()]


def each_block(rows: Lists, columns: Lists, out: Any) -> Iterator[tuple[Any, Any, Array]]:
    """Each block's rows, its columns, and its matrix within the `out` of `Backend.blocks`."""
    at = 0
    for number, (down, across) in enumerate(zip(rows.slices(), columns.slices(), strict=True)):
        left = rows.items[down]
        right = left if rows.items is columns.items and down == across else columns.items[across]
        size = left.size * right.size
        values = out[number] if isinstance(out, list) else out[at : at + size]
        yield left, right, values.reshape(left.size, right.size)
        at += size


class UnusableGpuError(RuntimeError):
    """A GPU was asked for and cannot be used. The message has the cause and the cure."""


class DeviceFault(UnusableGpuError):
    """A device's results differ from the host's, or from its own, by more than rounding."""


class Backend(ABC):
    """NumPy or CuPy. Methods may be called from several threads, each inside `active()`.

    Indices are int64, and may lie on the host or the device. Weights are float64, on the host.
    Results lie on the device. Equal calls give equal bits, and a kernel value does not depend on
    the call that computes it.
    """

    #: "cpu" or "cuda:N".
    name: str
    #: The array module.
    xp: ModuleType
    #: Whether the device is apart from the host. Then each exchange with it is slow, so problems
    #: share their rounds, and its results are checked on the host.
    remote: bool
    #: Why this device is no longer used, once it has failed such a check.
    fault = ""

    #: Nanoseconds that a round takes however little it computes, and more for each problem in it.
    round_cost: float
    problem_cost: float
    #: Nanoseconds to read one stored kernel value into a sum.
    read_cost: float
    #: Nanoseconds to bring one value of a working set's block to the host.
    copy_cost: float

    def __init__(self) -> None:
        #: For each fitted model, what it keeps on this device between predictions.
        self.kept: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

    def failed(self, what: str) -> DeviceFault:
        """Give up this device, and return the error that says why."""
        self.fault = (
            f"{self.name} gave wrong results: {what}. Test the card, its cooling and its driver."
        )
        return DeviceFault(self.fault)

    def active(self) -> AbstractContextManager[None]:
        """Direct this thread's array operations to the device. May be nested.

        Within it, a lack of the device's memory raises MemoryError.
        """
        return nullcontext()

    def queued(self) -> AbstractContextManager[None]:
        """Within this, primitives may be put off so that their host arrays share one copy.

        They are run at its end, or by `submit`, `to_host` or `wait`.
        Array operations do not wait for them.
        """
        return nullcontext()

    def submit(self) -> None:  # noqa: B027 (NumPy puts nothing off)
        """Start the primitives that have been put off, so that array operations come after them."""

    def release(self) -> None:
        """Give back to the system the memory of dropped arrays, and what models have `kept`."""
        self.kept.clear()

    def wait(self) -> None:  # noqa: B027 (NumPy's work has ended when its call returns)
        """Wait for this thread's work on the device, so that other threads may use its results."""

    def when_done(self, action: Callable[[], None]) -> None:
        """Call `action` once this thread's work so far has ended, without waiting for that now."""
        action()

    def empty(self, size: int, dtype: Any) -> Array:
        """A flat array that starts where vectors are read and written fastest."""
        return self.xp.empty(size, dtype)

    def mirror(self, array: np.ndarray) -> np.ndarray:
        """A host array that will not change, in a form that primitives need not copy each time."""
        return array

    @abstractmethod
    def to_device(self, array: Any, dtype: Any = None) -> Array:
        """A C-contiguous device array from a host or device array, copied only if need be."""

    @abstractmethod
    def to_host(self, array: Any, brief: bool = False) -> np.ndarray:
        """The array's values on the host. Waits for the device.

        A `brief` result is soon dropped, so it may take scarce memory that is faster to fill.
        """

    @abstractmethod
    def free_memory(self) -> int:
        """Bytes that can still be allocated. A failed allocation raises MemoryError."""

    @abstractmethod
    def value_cost(self, program: Program, points: Points) -> float:
        """Nanoseconds to compute a kernel value from such rows. Never measured."""

    @abstractmethod
    def dense_rows(self, X: Any, dtype: type, centre: Any) -> tuple[Array, Array, np.ndarray]:
        """`X - centre`; the squared norms of its rows; and those again, on the host in float64.

        X is C-contiguous, on the host or the device. `centre` is a host float64 vector, or None.
        The difference is taken in float64 and then rounded to `dtype`.
        """

    @abstractmethod
    def blocks(
        self, program: Program, left: Points, rows: Lists, right: Points, columns: Lists, out: Any
    ) -> None:
        """For each pair of lists, set `block[i, j] = k(left[rows[i]], right[columns[j]])`.

        The two sides have one precision and layout. `out` is a flat array of that precision in
        which the blocks lie end to end, or a list with an array for each. Where the rows are the
        columns, in the very same arrays, only one triangle is computed.
        """

    @abstractmethod
    def pick(
        self, matrix: Array, places: np.ndarray | None, rows: Lists, columns: Lists, out: Any
    ) -> None:
        """As `blocks`, with `block[i, j] = matrix[places[rows[i]], places[columns[j]]]`."""

    @abstractmethod
    def sums(
        self,
        program: Program,
        left: Points,
        rows: np.ndarray,
        right: Points,
        columns: np.ndarray,
        weights: np.ndarray,
        edges: np.ndarray,
    ) -> Array:
        """Weighted sums of kernel values, which are never stored.

        `weights` is (sums, columns), and `edges` cuts the columns into segments. The result is
        (rows, segments, sums): entry [i, s, t] is the sum of
        `k(left[rows[i]], right[columns[j]]) * weights[t, j]` for `edges[s] <= j < edges[s + 1]`.
        Sums of float64 values are taken in float64, and of float32 values with at least 44 bits.
        """

    @abstractmethod
    def products(
        self,
        program: Program,
        left: Points,
        rows: Lists,
        right: Points,
        columns: Lists,
        weights: np.ndarray,
    ) -> Array:
        """For each pair of lists, `K[rows, columns] @ weights`, with a weight for each column item.

        Every row item lies in one list. The result is (parts, row items), and the products are its
        sum over the parts: whoever reads them adds those up, which spares a GPU a launch.
        """

    @abstractmethod
    def stored_products(
        self, matrices: list[Array], rows: Lists, slots: Lists, weights: np.ndarray, exact: bool
    ) -> Array:
        """As `products`, where a column's values are `matrix[slot, rows]`.

        There is a matrix for each list, or one for all. Each list of rows is strictly increasing.
        `exact` asks for float64 sums of float32 values too.
        """

    @abstractmethod
    def linear_products(
        self, points: Points, rows: Lists, columns: Lists, weights: np.ndarray
    ) -> Array:
        """As `products`, for x·z of float64 points: `X[rows] @ (X[columns].T @ weights)`."""

    @abstractmethod
    def choose(
        self, variables: Variables, update: Update, request: Request, skip_kept: bool, out: Choice
    ) -> None:
        """Apply `update` to the `variables`, and fill the request's vacancies with violators.

        Those are each group's lowest errors that can rise, and its highest that can fall. With
        `skip_kept`, variables that already have a slot are passed over.
        """
