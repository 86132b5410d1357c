"""Choosing parameters by cross-validation, with the fits sharing their kernel work."""

from gpusvm.search.search_cv import SearchCV

__all__ = ["SearchCV"]
