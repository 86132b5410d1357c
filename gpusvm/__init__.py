"""Exact kernel SVMs, trained by SMO on a GPU or a CPU."""

__version__ = "0.1.0"
