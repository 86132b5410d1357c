"""Checkpoints store these digests."""

import pickle

import joblib
import numpy as np
import pytest

from gpusvm.host.hashing import portable_hash


@pytest.mark.parametrize(
    ("value", "under_python_3_11"),
    [
        (np.arange(6.0).reshape(2, 3), "791c19e35b58940061dff8ed2f7993f9"),
        (np.array(["a", "bc"], object), "0d2c8a0c8271103f625537ce67083d79"),
        ([np.ones(2, "f4"), "text"], "3abee0aef2e93b90d1ee3775c8921ad8"),
    ],
)
def test_it_is_joblibs_hash_under_either_python(value, under_python_3_11):
    assert portable_hash(value) == under_python_3_11
    assert portable_hash(value, pickle.DEFAULT_PROTOCOL) == joblib.hash(value)
