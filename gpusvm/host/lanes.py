"""SIMD vectors for Numba loops.

Numba's vectoriser will not keep a tile of sums in registers, and gives up on `exp` and on
an argmax. A `Lanes` value is an LLVM vector, which LLVM splits into whatever registers the
processor has (NEON, AVX2, AVX-512). It takes `+ - * /` and the functions below; a scalar
operand is repeated in every lane, in the vector's own precision.

Offsets count elements from the start of a C-contiguous array or a `pointer`, and are not
checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gpusvm.host.jit import subroutine

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

#: Two x86 registers, or four of NEON's: six such sums and their operands fill the register file.
VECTOR_BYTES = 128 if "+avx512f" in _FEATURES else 64
#: A working set's groups are padded to a multiple of this many slots: one vector of float32.
PADDING = VECTOR_BYTES // 4
#: Whether products of int16 are faster than those of float32.
FAST_INTEGERS = "+avx2" in _FEATURES
#: Eight AVX2 registers: enough independent sums to hide the latency of a multiply-add.
LINE_BYTES = 256
CACHE_LINE = 64
#: The side of what `transpose` turns.
SQUARE = 8


class Lanes(types.Type):
    """Numba's type for `count` floats that are worked on together."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, kind: Any) -> Any:
    data = args[0]
    if not isinstance(data.type, ir.PointerType):
        data = context.make_array(signature.args[0])(context, builder, data).data
    return builder.bitcast(builder.gep(data, [args[1]]), context.get_value_type(kind).as_pointer())


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.CPointer) or array.layout == "C"


def _loading(kind: Any, array: Any, *others: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, kind), align=1)

    return (kind(array, types.intp, *others), emit) if _is_flat(array) else None


@subroutine
def first_aligned(array: np.ndarray) -> np.intp:
    """The first element that starts a cache line. Loads from there on straddle none."""
    return -np.intp(array.ctypes.data) % CACHE_LINE // array.itemsize


@intrinsic
def pointer(_: Any, array: Any, at: Any) -> Any:
    """The array from element `at` on, with no length. It compiles faster than a slice."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _address(context, builder, signature, args, array.dtype)

    return (types.CPointer(array.dtype)(array, types.intp), emit) if _is_flat(array) else None


@intrinsic
def peek(_: Any, array: Any, at: Any) -> Any:
    """One element, without the test for a negative index that `array[at]` makes."""
    return _loading(array.dtype, array)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The VECTOR_BYTES of `array` that start at element `at`."""
    return _loading(Lanes(array.dtype, VECTOR_BYTES * 8 // array.dtype.bitwidth), array)


@intrinsic
def load_line(_: Any, array: Any, at: Any) -> Any:
    """The LINE_BYTES of `array` that start at element `at`."""
    return _loading(Lanes(array.dtype, LINE_BYTES * 8 // array.dtype.bitwidth), array)


@intrinsic
def load_like(_: Any, array: Any, at: Any, other: Any) -> Any:
    """As many elements of `array` as `other` has lanes."""
    return _loading(Lanes(array.dtype, other.count), array, other)


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Write lanes, or one number, from element `at` on."""
    kind = Lanes(array.dtype, value.count) if isinstance(value, Lanes) else array.dtype

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, kind), align=1)

    return (types.none(array, types.intp, kind), emit) if _is_flat(array) else None


def _copying_cache_line(streaming: bool) -> Any:
    def copy(_: Any, source: Any, start: Any, target: Any, at: Any) -> Any:
        line = Lanes(source.dtype, CACHE_LINE * 8 // source.dtype.bitwidth)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            values = builder.load(_address(context, builder, signature, args, line), align=1)
            address = _address(context, builder, signature, args[2:], line)
            written = builder.store(values, address, align=CACHE_LINE if streaming else 1)
            if streaming:
                written.set_metadata(
                    "nontemporal", builder.module.add_metadata([ir.IntType(32)(1)])
                )

        signature = types.none(source, types.intp, target, types.intp)
        return (signature, emit) if source.dtype == target.dtype else None

    return intrinsic(copy)


#: Copy CACHE_LINE bytes from `source` at `start` to `target` at `at`.
copy_cache_line = _copying_cache_line(streaming=False)
#: The same past the caches, which spares reading what is overwritten. The target must be aligned.
#: Other threads see it after the next lock, such as the interpreter's.
stream_cache_line = _copying_cache_line(streaming=True)


def _prefetching(size: int, writing: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start, number = _address(context, builder, signature, args, types.uint8), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [start.type, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, size, CACHE_LINE):
            address = builder.gep(start, [number(offset)])
            # The last two numbers say: keep in the second level; data.
            builder.call(function, [address, number(int(writing)), number(2), number(1)])

    return intrinsic(lambda _, array, at: (types.none(array, types.intp), emit))


#: Start bringing an element's cache line in, or a vector or line from it on. They need not exist.
prefetch = _prefetching(CACHE_LINE, writing=False)
prefetch_vector = _prefetching(VECTOR_BYTES, writing=False)
prefetch_to_write = _prefetching(LINE_BYTES, writing=True)


@intrinsic
def count(_: Any, value: Any) -> Any:
    """The number of lanes, as a constant."""
    return types.intp(value), lambda context, *_: context.get_constant(types.intp, value.count)


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """The same numbers in float64."""
    wide = Lanes(types.float64, value.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if value == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(value), emit


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes)
    return builder.shuffle_vector(vector, vector, mask)


@intrinsic
def transpose(_: Any, source: Any, start: Any, step: Any, target: Any, at: Any, stride: Any) -> Any:
    """Copy a square of SQUARE rows, `step` apart, into columns of rows that are `stride` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def addresses(array: Any, first: Any, apart: Any) -> list[Any]:
            offsets = (builder.add(first, builder.mul(apart, apart.type(k))) for k in range(SQUARE))
            row = Lanes(source.dtype, SQUARE)
            return [_address(context, builder, signature, (array, at), row) for at in offsets]

        rows = [builder.load(address, align=1) for address in addresses(*args[:3])]
        for bit in (1, 2, 4):  # Swap the off-diagonal blocks of this side.
            low = [k + SQUARE - bit if k & bit else k for k in range(SQUARE)]
            masks = [
                ir.VectorType(ir.IntType(32), SQUARE)([k + shift for k in low])
                for shift in (0, bit)
            ]
            rows = [
                builder.shuffle_vector(rows[k & ~bit], rows[k | bit], masks[bool(k & bit)])
                for k in range(SQUARE)
            ]
        for row, address in zip(rows, addresses(*args[3:]), strict=True):
            builder.store(row, address, align=1)

    index = types.intp
    return (
        (types.none(source, index, index, target, index, index), emit) if source == target else None
    )


def _lanewise(operation: Callable[..., Any], *operands: Any) -> Any:
    """Type and emit `operation(builder, *vectors)`, repeating scalar operands."""
    lanes = next(operand for operand in operands if isinstance(operand, Lanes))
    if any(isinstance(operand, Lanes) and operand != lanes for operand in operands):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def as_vector(value: Any, kind: Any) -> Any:
            if kind == lanes:
                return value
            scalar = context.cast(builder, value, kind, lanes.dtype)
            blank = context.get_value_type(lanes)(ir.Undefined)
            first = builder.insert_element(blank, scalar, ir.IntType(32)(0))
            return _shuffle(builder, first, [0] * lanes.count)

        return operation(builder, *map(as_vector, args, signature.args))

    return lanes(*operands), emit


def _unary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a: _lanewise(operation, a))


def _binary(operation: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, a, b: _lanewise(operation, a, b))


def _bits(vector: Any) -> int:
    return 32 if vector.type.element == ir.FloatType() else 64


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        signature = ir.FunctionType(kind, [kind] * len(vectors))
        full_name = f"llvm.{name}.v{kind.count}f{_bits(vectors[0])}"
        function = cgutils.get_or_insert_function(builder.module, signature, full_name)
        return builder.call(function, vectors)

    return call


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _as_integers(builder: Any, vector: Any) -> Any:
    return builder.bitcast(vector, ir.VectorType(ir.IntType(_bits(vector)), vector.type.count))


def _shift_into_exponent(builder: Any, vector: Any) -> Any:
    integers = _as_integers(builder, vector)
    shift = ir.Constant(integers.type, 23 if _bits(vector) == 32 else 52)
    return builder.bitcast(builder.shl(integers, shift), vector.type)


def _add_pair_products(builder: Any, a: Any, b: Any, sums: Any) -> Any:
    """Spelled as LLVM expects, to make it one `vpdpwssd`, or a `vpmaddwd` and an addition."""
    size = a.type.count * _bits(a) // 32
    words, halves = ir.VectorType(ir.IntType(32), size), ir.VectorType(ir.IntType(16), 2 * size)
    wide = ir.VectorType(ir.IntType(32), 2 * size)
    products = builder.mul(*(builder.sext(builder.bitcast(each, halves), wide) for each in (a, b)))
    pairs = builder.add(*(_shuffle(builder, products, list(range(k, 2 * size, 2))) for k in (0, 1)))
    return builder.bitcast(builder.add(builder.bitcast(sums, words), pairs), sums.type)


def _folding(operation: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while half := vector.type.count // 2:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = operation(
                builder, _shuffle(builder, vector, low), _shuffle(builder, vector, high)
            )
        return builder.extract_element(vector, ir.IntType(32)(0))

    return intrinsic(lambda _, value: (value.dtype(value), emit))


absolute = _unary(_llvm("fabs"))
sqrt = _unary(_llvm("sqrt"))
copysign = _binary(_llvm("copysign"))
#: The larger of each pair; the second operand if either is NaN.
maximum = _binary(_larger)
#: The first operand in each of the second's lanes.
repeated = _binary(lambda builder, value, like: value)
#: The float whose exponent field is the lowest bits of the operand's mantissa.
shift_into_exponent = _unary(_shift_into_exponent)
multiply_add = intrinsic(lambda _, a, b, c: _lanewise(_llvm("fmuladd"), a, b, c))
#: Takes the bits of the first two operands as pairs of int16, and those of the third as int32.
add_pair_products = intrinsic(lambda _, a, b, c: _lanewise(_add_pair_products, a, b, c))
#: The value of an integer that has these bits.
from_integer_bits = _unary(lambda builder, a: builder.sitofp(_as_integers(builder, a), a.type))
total = _folding(ir.IRBuilder.fadd)
largest = _folding(_larger)

#: An argmax keeps its index in this many of a score's lowest bits.
TAG_BITS = 13
_TAG_MASK = 2**TAG_BITS - 1


@intrinsic
def tagged(_: Any, scores: Any, start: Any) -> Any:
    """Finite `scores` with their lowest bits replaced by `start` plus the lane's number."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _as_integers(builder, args[0])
        offset = builder.trunc(args[1], bits.type.element)
        offsets = builder.insert_element(bits.type(ir.Undefined), offset, ir.IntType(32)(0))
        offsets = _shuffle(builder, offsets, [0] * scores.count)
        tags = builder.or_(offsets, bits.type(list(range(scores.count))))
        kept = builder.and_(bits, ir.Constant(bits.type, ~_TAG_MASK))
        return builder.bitcast(builder.or_(kept, tags), args[0].type)

    return scores(scores, types.intp), emit


@intrinsic
def tag_of(_: Any, score: Any) -> Any:
    """The index that `tagged` put into a score."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(args[0], ir.IntType(score.bitwidth))
        return builder.zext(builder.and_(bits, bits.type(_TAG_MASK)), ir.IntType(64))

    return types.int64(score), emit


def _define_operator(symbol: Any, instruction: Callable[..., Any]) -> None:
    """Written straight into the loop: an overload would be compiled as a function of its own."""

    @type_callable(symbol)
    def _(context: Any) -> Any:
        def result(a: Any, b: Any) -> Any:
            typed = (isinstance(a, Lanes) or isinstance(b, Lanes)) and _lanewise(instruction, a, b)
            return typed[0] if typed else None

        return result

    @lower_builtin(symbol, Lanes, Lanes)
    @lower_builtin(symbol, Lanes, types.Number)
    @lower_builtin(symbol, types.Number, Lanes)
    def _(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _lanewise(instruction, *signature.args)[1](context, builder, signature, args)


_define_operator(operator.add, ir.IRBuilder.fadd)
_define_operator(operator.sub, ir.IRBuilder.fsub)
_define_operator(operator.mul, ir.IRBuilder.fmul)
_define_operator(operator.truediv, ir.IRBuilder.fdiv)
