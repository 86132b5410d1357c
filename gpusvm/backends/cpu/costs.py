"""The cost model of the host's processor. Times are nanoseconds on one core.

They were measured on AMD's Zen cores. They steer choices of speed only, and no clock is read while
fitting, so that a fit can be repeated bit for bit.
"""

from gpusvm.host.jit import subroutine

#: A float32 kernel value: its map and sum, and each term of its measure. A sparse term costs more
#: because every multiply-add loads its own operand.
MAP_COST, DENSE_TERM_COST, SPARSE_TERM_COST = 0.45, 0.022, 0.05
#: A *read*: a multiply-add whose operand, such as a stored kernel value, comes from main memory.
READ_COST = 0.3
#: Picking a value out of a stored row, in reads. Each value that is passed over on the way adds the
#: second number, for up to the third number of them: beyond that, whole cache lines are skipped.
READS_PER_PICK, READS_PER_PASSED, MOST_PASSED = 1, 0.5, 16
#: The Python of a round, however little it computes.
ROUND_COST = 250_000
#: A pair step, for each variable of its working set; and its fixed part, counted in variables.
STEP_COST, STEP_OVERHEAD = 0.3, 130
#: Writing a value of a block's new row into its column.
PATCH_COST = 1.0
#: Shrinking a GPU's active set and later restoring it, for each variable.
SHRINK_COST = 60

#: Blocks up to this size fit into the second-level cache, beside the pair steps' vectors.
SMALL_BLOCK_BYTES = 2**19
#: A block of this size would not stay in the caches while it is written, so it goes past them.
STREAMED_BYTES = 16_000_000
#: Larger blocks fall out of the last-level cache, which slows every pair step.
BLOCK_BYTES = 36_000_000


def value_cost(terms: float, sparse: bool, itemsize: int) -> float:
    """A kernel value of rows with `terms` entries."""
    return (MAP_COST + terms * (SPARSE_TERM_COST if sparse else DENSE_TERM_COST)) * itemsize / 4


@subroutine
def newton_cost(size: int) -> float:
    """A Newton step on `size` variables: the inverse, and a pivot for every other one."""
    return 500_000 + 15_000 * size + 0.08 * size**3
