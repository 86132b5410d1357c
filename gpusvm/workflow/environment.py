"""The software that results were made with."""

import platform
from contextlib import suppress
from importlib import metadata

import gpusvm

_PACKAGES = ("numpy", "scipy", "scikit-learn", "numba", "pandas")
_CUPY_BUILDS = ("cupy", "cupy-cuda12x", "cupy-cuda13x")


def versions() -> dict[str, str]:
    found = {"gpusvm": gpusvm.__version__, "python": platform.python_version()}
    for name in (*_PACKAGES, *_CUPY_BUILDS):
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {"platform": platform.platform()}
