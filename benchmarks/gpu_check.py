"""On a machine with a card: the GPU tests, the benchmark, and a profile by phase.

Every step runs even if an earlier one fails; the exit code is 1 if any did.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gpusvm
from benchmarks.__main__ import positive, select
from benchmarks.phases import Profile
from gpusvm.backends.select import choose_backend, describe_devices, usable_gpus

STEPS = ("tests", "sanitizer", "benchmark", "profile", "large")
#: Made-up rows, for when no folder of real ones is given.
WITHOUT_DATA = ["30-features-f32", "300-features", "10-classes-f32", "sparse-100000"]
WITH_DATA = ["a9a", "a9a-hard", "covtype", "mnist", "news20"]
#: The settings under which a card is most likely to go wrong.
HOSTILE = {"CUPY_TF32": "1", "CUPY_GPU_MEMORY_LIMIT": str(2 * 2**30)}
PYTEST = [sys.executable, "-m", "pytest", "-q"]
TESTS = Path(__file__).parents[1] / "tests"


def run(command: list, **variables: str) -> bool:
    environment = os.environ | {"GPUSVM_EXPECT_GPU": "1"} | variables
    return subprocess.run([*map(str, command)], env=environment, check=False).returncode == 0


def sanitize() -> bool | None:
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer, from the CUDA toolkit, is not on the PATH.")
        return None
    tests = [*PYTEST, "-m", "gpu and not large", TESTS / "backends" / "test_contract.py"]
    results = [
        run(["compute-sanitizer", "--error-exitcode=1", f"--tool={tool}", *tests])
        for tool in ("memcheck", "racecheck")
    ]
    return all(results)


def profile(names: list[str], folder: Path, rows: int | None) -> bool:
    for cases in select(names).values():
        for name, case in cases.items():
            data = case.source.load(folder).sample(rows)
            model = getattr(gpusvm, case.estimator)(device="cuda", **case.params)
            model.fit(data.X, data.y)  # Compiles.
            phases = Profile(choose_backend("cuda", 0))
            phases.record(lambda model=model, data=data: model.fit(data.X, data.y))
            print(f"\n## {name}\n\n{phases.table()}", flush=True)
    return True


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="the benchmark's cases (default: a few that take little time)")
    add("--data", type=Path, metavar="FOLDER", help="real data sets (default: made-up rows)")
    add("--rows", type=positive, help="use a sample of this many rows")
    add("--peers", default="none", help="as for the benchmark (default: none)")
    add("--steps", nargs="+", choices=STEPS, default=STEPS[:-1], help="(default: all but large)")
    options = parser.parse_args(arguments)
    names = options.names or (WITH_DATA if options.data else WITHOUT_DATA)
    folder = options.data or Path("data")

    print("\n".join(describe_devices()))
    if not usable_gpus():
        return 1
    benchmark = [sys.executable, "-m", "benchmarks", *names, "--device=cuda", f"--data={folder}"]
    benchmark += [f"--peers={options.peers}", *([f"--rows={options.rows}"] if options.rows else [])]
    steps = {
        "tests": lambda: run([*PYTEST, "-m", "gpu and not large", TESTS], **HOSTILE),
        "sanitizer": sanitize,
        "benchmark": lambda: run(benchmark),
        "profile": lambda: profile(names, folder, options.rows),
        "large": lambda: run([*PYTEST, "-m", "gpu and large", TESTS]),
    }
    results = {}
    for step in options.steps:
        print(f"\n# {step}\n", flush=True)
        try:
            results[step] = steps[step]()
        except Exception:
            sys.excepthook(*sys.exc_info())
            results[step] = False
    words = {True: "passed", False: "FAILED", None: "not run"}
    print("\n" + "; ".join(f"{step}: {words[result]}" for step, result in results.items()))
    return int(False in results.values())


if __name__ == "__main__":
    sys.exit(main())
