"""What a Python has installed. Run as a script by that Python, this prints it as JSON."""

import functools
import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from pkgutil import iter_modules
from typing import NamedTuple

ROOT = Path(__file__).parents[1]


class Interpreter(NamedTuple):
    version: str
    modules: list[str]
    #: Each as "name version".
    packages: list[str]


def environment(python: str) -> dict[str, str]:
    """Variables under which `python` imports the benchmarks, and no other Python's packages."""
    inherited = os.environ.get("PYTHONPATH") if python == sys.executable else None
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), inherited]))}


@functools.cache
def describe(python: str) -> Interpreter:
    if python == sys.executable:
        packages = {f"{package.name} {package.version}" for package in metadata.distributions()}
        modules = [module.name for module in iter_modules()]
        return Interpreter(platform.python_version(), modules, sorted(packages))
    try:
        command = [python, "-m", "benchmarks.interpreter"]
        printed = subprocess.check_output(command, env=environment(python), text=True)
        return Interpreter(*json.loads(printed.splitlines()[-1]))
    except (OSError, subprocess.CalledProcessError, ValueError, IndexError) as error:
        raise ValueError(
            f"{python} does not run as a Python ({error}). Give the path of an environment's "
            "bin/python."
        ) from None


if __name__ == "__main__":
    print(json.dumps(describe(sys.executable)))
