"""The cost model of a card, from NVIDIA's published figures: none of it was measured on one."""

#: A multiprocessor of an H100 or an RTX 4090 peaks at 250 to 320 float32 multiply-adds a
#: nanosecond, of which we count on about half, and has 8 (RTX 4090) to 25 (H100) bytes of its
#: card's memory bandwidth.
OPERATIONS_PER_NS, BYTES_PER_NS = 125, 12
#: PCIe 4.0 × 16 carries 32 bytes a nanosecond, less its overhead.
BUS_BYTES_PER_NS = 25
#: Operations in a kernel value's map, and in its share of a sum.
MAP_OPERATIONS, SUM_OPERATIONS = 20, 12
#: Operations for each stored entry of a sparse row, in a lookup and in a merge, by a count of their
#: loops. A slab costs one for each feature, stored or not.
LOOKUP_COST, MERGE_COST = 32, 128
#: Nanoseconds for a round's launches, copies and wait, with the Python around them; and what each
#: problem in it adds.
ROUND_COST, PROBLEM_COST = 250_000, 600
#: Blocks for each multiprocessor that keep it busy to the end of a launch.
BLOCKS_PER_MULTIPROCESSOR = 4
