"""joblib's hash of an object, made the same under every Python."""

import pickle
from typing import Any

import numpy as np
from joblib.hashing import NumpyHasher

#: joblib pickles an array's dtype with the default protocol, which Python 3.14 raised from 4 to 5.
#: We write digests with the first. gpusvm 0.2.0 wrote them with its Python's default.
PROTOCOLS = (4, 5)


class _Hasher(NumpyHasher):
    def __init__(self, protocol: int) -> None:
        super().__init__()
        self._dtype_protocol = protocol

    def save(self, value: Any) -> None:
        if isinstance(value, np.dtype):
            self._hash.update(b"_HASHED_DTYPE" + pickle.dumps(value, self._dtype_protocol))
        else:
            super().save(value)


def portable_hash(value: Any, protocol: int = PROTOCOLS[0]) -> str:
    """What `joblib.hash` gives under a Python whose default pickle protocol is `protocol`."""
    return _Hasher(protocol).hash(value)
