"""Choosing how to hold a Gram matrix: in full, as cached rows, or not at all."""

import logging
from collections.abc import Callable

import numpy as np

from gpusvm.backends.base import Backend
from gpusvm.gram.base import Gram
from gpusvm.gram.cached import CachedGram
from gpusvm.gram.stored import FullGram
from gpusvm.host.resources import fair_share_of_memory

logger = logging.getLogger("gpusvm")

MEGABYTE = 2**20
#: The default budget, which leaves room for the workspace and for other programs.
SHARE_OF_FREE_MEMORY = 0.4
#: So small a matrix fits anywhere, and asking for the free memory would take longer than it.
NEGLIGIBLE_BYTES = 16 * MEGABYTE
#: Storing pays once a value costs this many reads: it must also be written, to fresh pages.
READS_PER_EXPENSIVE_VALUE = 8
#: Up to this size a problem needs so many of its values that half the matrix, by symmetry, costs
#: less than its columns and blocks. The size grows with the reads that a value costs, because more
#: features make more support vectors.
SMALL_PROBLEM, ROWS_PER_READ, LARGEST_SMALL_PROBLEM = 2000, 300, 10_000
#: But what decides is the share of rows that are support vectors: the matrix pays from
#: FEW_SUPPORT in a small problem, and from MUCH_SUPPORT in a large one.
FEW_SUPPORT, MUCH_SUPPORT = 0.2, 0.4
#: That is worth finding out for problems of this many rows, if the matrix would take this many
#: nanoseconds.
SMALLEST_ASKED, SHORTEST_ASKED_FILL = 2500, 3e8
#: With this many problems over each value, nearly every row moves in one of them.
MUCH_REUSE = 4
#: A cache of fewer columns than a round may move would be emptied every round.
FEWEST_CACHED_COLUMNS = 512


def budget_bytes(backend: Backend, cache_size: float | None) -> int:
    """The most bytes of kernel values to store. Only the default makes room for other workers."""
    if cache_size is not None:
        return int(min(cache_size * MEGABYTE, 2 * SHARE_OF_FREE_MEMORY * backend.free_memory()))
    free = backend.free_memory() if backend.remote else fair_share_of_memory()
    return int(SHARE_OF_FREE_MEMORY * free)


def hold(
    source: Gram,
    row_sets: list[np.ndarray],
    sizes: np.ndarray,
    kernel_matrix: str,
    cache_size: float | None,
    support_reaches: Callable[[float], bool] | None = None,
) -> Gram:
    """Wrap `source` in the storage that suits problems of `sizes` rows, all drawn from `row_sets`.

    `support_reaches` foresees whether a given share of their rows will be support vectors.
    """
    backend, rows = source.backend, sum(row_set.size for row_set in row_sets)
    expensive = source.times_cost > READS_PER_EXPENSIVE_VALUE * backend.read_cost
    if kernel_matrix == "blocked" or (kernel_matrix == "auto" and not expensive):
        return source
    needed = rows * rows * source.itemsize
    negligible = cache_size is None and needed <= NEGLIGIBLE_BYTES
    budget = needed if negligible else budget_bytes(backend, cache_size)
    if kernel_matrix == "full" and needed > budget:
        raise ValueError(
            f"kernel_matrix='full' needs {needed / MEGABYTE:,.1f} MB for {rows:,} rows, and the "
            f"budget is {budget / MEGABYTE:,.1f} MB (cache_size={cache_size}, "
            f"{backend.free_memory() / MEGABYTE:,.0f} MB free on {backend.name}). "
            "Use kernel_matrix='auto', or raise cache_size if the memory is there."
        )
    if needed <= budget and (
        kernel_matrix == "full" or _full_pays(source, rows, sizes, support_reaches)
    ):
        logger.debug("Holding the full Gram matrix: %d MB.", needed // MEGABYTE)
        try:
            return FullGram(source, np.concatenate(row_sets))
        except MemoryError:
            logger.info("The full Gram matrix did not fit; recomputing its values instead.")
            return source
    capacity = min(rows, budget // (rows * source.itemsize))
    if capacity < min(rows, FEWEST_CACHED_COLUMNS):
        return source
    logger.debug("Caching up to %d columns of the Gram matrix.", capacity)
    return CachedGram(source, row_sets, capacity)


def _full_pays(
    source: Gram, rows: int, sizes: np.ndarray, support_reaches: Callable[[float], bool] | None
) -> bool:
    reuse, largest = float(sizes @ sizes) / rows**2, sizes.max()
    if reuse >= MUCH_REUSE:
        return True
    limit = SMALL_PROBLEM + ROWS_PER_READ * source.times_cost / source.backend.read_cost / reuse**2
    small = bool(largest <= min(limit, LARGEST_SMALL_PROBLEM))
    slight = largest < SMALLEST_ASKED or rows**2 / 2 * source.block_cost < SHORTEST_ASKED_FILL
    if slight or support_reaches is None:
        return small
    return support_reaches(FEW_SUPPORT if small else MUCH_SUPPORT)
