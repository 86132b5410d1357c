"""The time from a new process to its first model."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.libraries import Library

PROGRAM = """
from {module} import SVC
from sklearn.datasets import load_iris
X, y = load_iris(return_X_y=True)
assert SVC(**{params!r}).fit(X, y).score(X, y) > 0.95
"""
SCIKIT_LEARN = Library("sklearn", "sklearn.svm")


def startup_times(ours: Library, repeats: int) -> dict[str, float]:
    """Return seconds for scikit-learn, for us with compiled loops at hand, and for us without."""

    def seconds(library: Library, cache: str) -> float:
        program = PROGRAM.format(module=library.module, params=library.params)
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], env=environment, stdout=2, check=True)
        return time.perf_counter() - start

    with tempfile.TemporaryDirectory() as cache:
        seconds(SCIKIT_LEARN, cache)  # Brings the libraries' files into memory.
        first = seconds(ours, cache)
        return {
            "scikit-learn": min(seconds(SCIKIT_LEARN, cache) for _ in range(repeats)),
            "warm": min(seconds(ours, cache) for _ in range(repeats)),
            "first ever": first,
        }
