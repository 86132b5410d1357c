"""From rows, targets and parameters to a model. Start with `fit.py`, which calls `train.py`."""
