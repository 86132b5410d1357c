"""Gram matrices: blocks of kernel values and their products with weights, within a budget."""
