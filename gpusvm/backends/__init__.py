"""Backends: arrays, transfers, free memory and fused primitives, on a CPU or a GPU."""
