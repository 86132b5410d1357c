"""NVIDIA's compiler builds every variant of our CUDA sources, which needs no card."""

import itertools
import re

import numpy as np
import pytest

from gpusvm.backends.cuda.source import (
    OPTIONS,
    Walk,
    choosing_source,
    constants,
    sums_source,
    tile_source,
)
from gpusvm.formula import lower
from tests.backends.formulas import EVERYTHING, FORMULAS, RBF

ARCHITECTURES = [75, 80, 86, 89, 90, 100, 120]
REALS = [np.dtype(np.float32), np.dtype(np.float64)]
#: A formula, whether distances are direct, whether rows are sparse, and the way through them.
TILES = [
    ("rbf", False, False, Walk.SLABS),
    ("sigmoid", True, True, Walk.SLABS),
    ("poly", True, True, Walk.LOOKUP),
    ("laplacian", True, True, Walk.MERGE),
    (EVERYTHING, True, False, Walk.SLABS),
]
SOURCES = {
    f"{name}-{walk.name}-{real}": tile_source(lower(FORMULAS[name][0], direct), real, sparse, walk)
    for (name, direct, sparse, walk), real in itertools.product(TILES, REALS)
} | {f"sums-{real}-{given}": sums_source(real, given) for real in REALS for given in REALS}
SOURCES |= {"exact sums": sums_source(REALS[0], exact=True), "choosing": choosing_source()}


def build(nvrtc, source, architecture):
    """The machine code, the PTX, and the compiler's report."""
    if architecture not in nvrtc.getSupportedArchs():
        pytest.skip(f"This NVRTC predates sm_{architecture}.")
    program = nvrtc.createProgram(source.text, "gpusvm.cu", [], [])
    options = [*OPTIONS, "-ftz=true", f"-arch=sm_{architecture}"]  # CuPy adds these two.
    try:
        nvrtc.compileProgram(program, [*options, "--ptxas-options=-v"])
        return nvrtc.getCUBIN(program), nvrtc.getPTX(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    finally:
        nvrtc.destroyProgram(program)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("name", SOURCES)
def test_compiles_without_a_warning(nvrtc, name, architecture):
    code, _, report = build(nvrtc, SOURCES[name], architecture)
    assert code.startswith(b"\x7fELF")
    assert "warning" not in report


def test_the_main_kernel_stays_in_registers_and_in_float32(nvrtc):
    _, ptx, report = build(nvrtc, SOURCES["rbf-SLABS-float32"], 89)
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
    assert ".f64" not in entry(ptx, "blocks")
    assert "ld.shared.v4" in entry(ptx, "blocks")


def entry(ptx, name):
    return next(each for each in ptx.decode().split(".entry ") if each.startswith(f"{name}("))


@pytest.mark.parametrize(
    ("source", "name", "values"),
    [("rbf-SLABS-float32", "weigh", 32), ("sums-float32-float32", "add_rows", 8)],
)
def test_float32_values_are_summed_without_float64(nvrtc, source, name, values):
    """A thread's loop over its values is unrolled, so float64 in it would show once for each."""
    code = entry(build(nvrtc, SOURCES[source], 89)[1], name)
    assert code.count("fma.rn.ftz.f32") >= 2 * values
    assert code.count("cvt.ftz.f64.f32") in range(1, 5)
    assert code.count("fma.rn.f64") <= 1


def test_a_new_gamma_needs_no_compilation():
    programs = [lower(RBF._replace(scale=-gamma), False) for gamma in (0.5, 2.0)]
    first, second = (tile_source(each, np.float32, False, Walk.SLABS) for each in programs)
    assert first is second
    assert [constants(each, np.float32)["steps"][0, -1, 0] for each in programs] == [-0.5, -2]
