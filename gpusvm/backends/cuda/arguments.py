"""A kernel's arguments, checked against its signature and packed for CuPy, which checks nothing."""

import re
from typing import Any, NamedTuple

import numpy as np

from gpusvm.backends.base import Points
from gpusvm.backends.choosing import GROUP
from gpusvm.backends.cuda.source import Source

#: Host arrays that share an upload each start at a multiple of this many bytes.
ALIGNMENT = 8

_INDEX, _SCALARS = np.dtype("i8"), {"i64": np.int64, "double": np.float64}
#: The type of the array behind each kind of pointer. A Span or a Candidate is two int64.
_POINTEES: dict[str, np.dtype] = {
    "double": np.dtype("f8"),
    "int": np.dtype("i4"),
    "unsigned": np.dtype("u4"),
    "Address": np.dtype("u8"),
    "Group": GROUP,
    **dict.fromkeys(["i64", "Span", "Candidate"], _INDEX),
}
#: The struct Side, whose fields all have eight bytes, and where `chosen` and `count` are in it.
_SIDE, _CHOSEN, _COUNT = np.dtype([("fields", np.uint64, 9)]), 5, 6


class Side(NamedTuple):
    """Some rows of `points`, or with None all: the struct of this name in common.cu."""

    points: Points
    chosen: Any


class Mirrored(np.ndarray):
    """A host array with a copy on the card. Its views and copies have none."""

    on_device: Any = None


class Parameter(NamedTuple):
    #: For a number, its NumPy type. For a pointer, that of its array.
    scalar: Any
    pointee: np.dtype | None
    #: Whether it takes a host array: what the kernel only reads, and counters that start at zero.
    uploadable: bool


def parameters_of(source: Source, kernel: str) -> list[Parameter]:
    signature = re.findall(rf"__global__[^{{;]*?\b{kernel}\(([^)]*)\)", source.text)[0]
    pointees, found = _POINTEES | {"real": source.real, "given": source.given}, []
    for *qualifiers, name, _ in map(str.split, signature.split(",")):
        pointee = pointees[name[:-1]] if name.endswith("*") else None
        uploadable = "const" in qualifiers or name == "unsigned*"
        found.append(Parameter(_SCALARS.get(name), pointee, uploadable))
    return found


class Packer:
    """Packs the arguments of launches whose host arrays go to the card in one copy."""

    def __init__(self, array_type: Any, card: int) -> None:
        self._array_type, self._card = array_type, card
        #: The host arrays' bytes, and where each array starts among them.
        self.staged = bytearray()
        self._offsets: dict[int, tuple[int, np.ndarray]] = {}
        #: The places that await the address of a staged array, and its offset.
        self._pending: list[tuple[Any, int, int]] = []
        self._points: dict[int, np.ndarray] = {}

    def pack(self, source: Source, parameters: list[Parameter], arguments: tuple) -> list[Any]:
        """The arguments for CuPy, complete after `locate`."""
        packed = list(arguments)
        if len(packed) != len(parameters):
            raise TypeError(f"A kernel takes {len(parameters)} arguments; got {len(packed)}.")
        for at, (scalar, pointee, uploadable) in enumerate(parameters):
            argument = arguments[at]
            if scalar:
                packed[at] = scalar(argument)
            elif pointee is not None:
                self._point(packed, at, argument, pointee, uploadable)
            elif type(argument) is Side:
                packed[at] = self._side(source.real, *argument)
        return packed

    def locate(self, base: int) -> None:
        """Say where the card has the `staged` bytes."""
        for container, at, offset in self._pending:
            container[at] = np.uint64(base + offset)

    def _side(self, real: np.dtype, points: Points, chosen: Any) -> np.ndarray:
        if id(points) not in self._points:
            values, indices, starts, width, norms, factors = points
            arrays = values, indices, starts, norms, factors
            types = real, _POINTEES["int"], _INDEX, real, _POINTEES["double"]
            fields = [*map(self.address, arrays, types), 0, norms.size, norms.size, width]
            self._points[id(points)] = np.array(fields, np.uint64)
        side = self._points[id(points)].copy()
        if chosen is not None:
            side[_COUNT] = chosen.size
            self._point(side, _CHOSEN, chosen, _INDEX, uploadable=True)
        return side.view(_SIDE)

    def _point(
        self, container: Any, at: int, array: Any, dtype: np.dtype, uploadable: bool
    ) -> None:
        if type(array) is Mirrored:
            array = np.asarray(array) if array.on_device is None else array.on_device
        if not (uploadable and type(array) is np.ndarray and array.size and array.dtype == dtype):
            container[at] = np.uint64(self.address(array, dtype))
            return
        if id(array) not in self._offsets:
            self._offsets[id(array)] = len(self.staged), array
            self.staged += array.tobytes()
            self.staged += bytes(-len(self.staged) % ALIGNMENT)
        self._pending.append((container, at, self._offsets[id(array)][0]))

    def address(self, array: Any, dtype: np.dtype) -> int:
        """Where a device array of this type starts; 0 for None or an empty one."""
        if array is None or not array.size:
            return 0
        if (
            isinstance(array, self._array_type)
            and array.dtype == dtype
            and array.flags.c_contiguous
        ):
            memory = array.data
            if memory.device_id == self._card:
                return memory.ptr
        raise TypeError(
            f"A kernel wants a C-contiguous {dtype} array on cuda:{self._card}; got a "
            f"{type(array).__module__} array of {array.dtype} with shape {array.shape} and "
            f"strides {array.strides}. Pass it through `to_device`."
        )
