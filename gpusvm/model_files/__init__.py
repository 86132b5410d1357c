"""Fitted models on disk, in our format and LIBSVM's. Neither holds code."""

from gpusvm.model_files.files import load, read_model, save, write_model
from gpusvm.model_files.saved import ModelFileError, Saved

__all__ = ["ModelFileError", "Saved", "load", "read_model", "save", "write_model"]
