"""After the warm-up, no kind of fit has anything left to compile."""

import subprocess
import sys

PROGRAM = """
import gc
import numpy as np
from numba.core.dispatcher import Dispatcher
from scipy import sparse
from gpusvm import SVC, NuSVC, NuSVR, OneClassSVM
from gpusvm.backends.cpu import CpuBackend
from gpusvm.cli.warming import exercise_loops

def signatures():
    loops = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {(loop.py_func.__name__, str(types)) for loop in loops for types in loop.signatures}

exercise_loops()
ready, random = signatures(), np.random.default_rng(0)
CpuBackend.round_cost = 10_000  # So that these take rounds.
for dtype in (np.float32, np.float64):
    X = random.normal(size=(2500, 150)).astype(dtype)
    y = np.digitize(X[:, 0], [-0.5, 0.5])
    for rows in (X, X * (X > 1), sparse.csr_array(X * (X > 1)), X[:, :3]):
        SVC(cache_size=8, device="cpu").fit(rows, y).predict(rows[:1])
    for model in (NuSVC(probability=True), NuSVR(kernel="linear"), OneClassSVM(kernel="laplacian")):
        model.set_params(device="cpu").fit(X[:300, :5], y[:300]).predict(X[:, :5])
    gram = X[:300] @ X[:300].T
    SVC(kernel="precomputed", device="cpu").fit(gram, y[:300]).predict(gram)
print(sorted(signatures() - ready))
"""


def test_nothing_is_left_to_compile():
    result = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stdout + result.stderr
