"""The container: an uncompressed ZIP of one JSON document and the arrays that it refers to."""

import io
import json
import math
import os
import tokenize
import zipfile
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

import gpusvm
from gpusvm.host.resources import free_memory
from gpusvm.model_files.saved import ModelFileError

FORMAT = 2
DOCUMENT = "gpusvm.json"
#: Room for millions of category names. Parsed, a document takes up to 30 times its size.
MOST_DOCUMENT_BYTES = 64 * 2**20
#: What `zipfile`, NumPy and our constructors raise when a file is not what it claims to be.
DAMAGE = (
    zipfile.BadZipFile,
    tokenize.TokenError,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


def announces_model(head: bytes) -> bool:
    """Whether these are the first bytes of a ZIP whose first member is our document."""
    return head.startswith(b"PK\3\4") and head[30:].startswith(DOCUMENT.encode())


def write(contents: dict[str, Any], file: BinaryIO) -> None:
    """Write plain data and arrays. Equal contents give equal bytes."""
    arrays: dict[str, np.ndarray] = {}
    header = {"format": FORMAT, "written_by": gpusvm.__version__}
    document = json.dumps(_pack(header | contents, arrays), indent=1, allow_nan=False)
    if len(document) > MOST_DOCUMENT_BYTES:
        raise ModelFileError(
            f"the model's names take {len(document):,} bytes, past the limit of "
            f"{MOST_DOCUMENT_BYTES:,}; leave out the columns with the most categories"
        )
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(zipfile.ZipInfo(DOCUMENT), document)
        for name, array in arrays.items():
            with members.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array, order="C"), (1, 0), False)


def _pack(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """A value as JSON. What JSON lacks is an object with one key, which starts with "$"."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: _pack(item, arrays) for key, item in value.items()}
        return {"$pairs": _pack(list(value.items()), arrays)}
    if sparse.issparse(value):
        rows = value.tocsr()
        return {"$csr": _pack([rows.data, rows.indices, rows.indptr, rows.shape], arrays)}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"$objects": _pack(value.tolist(), arrays)}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufSU":
        name = f"{len(arrays)}.npy"
        arrays[name] = value
        return {"$array": name}
    raise ModelFileError(f"a model file cannot hold {value!r}; use numbers and text")


def read(file: BinaryIO) -> dict[str, Any]:
    """The contents that `write` was given, with lists for tuples."""
    with zipfile.ZipFile(file) as members:
        size = sum(member.file_size for member in members.infolist())
        # Members that are stored, and do not overlap, cannot outgrow their file.
        if size > os.fstat(file.fileno()).st_size or any(
            member.compress_type != zipfile.ZIP_STORED for member in members.infolist()
        ):
            raise ValueError("its members are compressed, or claim more bytes than the file has")
        if members.getinfo(DOCUMENT).file_size > MOST_DOCUMENT_BYTES:
            raise ModelFileError(f"{DOCUMENT} is past the limit of {MOST_DOCUMENT_BYTES:,} bytes")
        if size > MOST_DOCUMENT_BYTES and size > free_memory():
            raise ModelFileError(f"the model's {size:,} bytes do not fit in the free memory")
        document = members.read(DOCUMENT)
        header = json.loads(document)
        if header["format"] > FORMAT:
            raise ModelFileError(
                f"the model is of format {header['format']}, and gpusvm {gpusvm.__version__} "
                f"reads up to format {FORMAT}; upgrade gpusvm"
            )
        arrays = {name: _array(members.read(name)) for name in set(members.namelist()) - {DOCUMENT}}
    return json.loads(document, object_hook=lambda value: _unpack(value, arrays))


def _array(content: bytes) -> np.ndarray:
    """Unlike `np.load`, this allocates for the bytes that are there, not those that are claimed."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufSU" or by_columns:
        raise ValueError(f"an array of {dtype} is not rows of plain numbers or text")
    values = np.frombuffer(content, dtype, offset=stream.tell())
    return values.reshape(shape).astype(dtype.newbyteorder("="))


def _unpack(value: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case {"$float": text}:
            return float(text)
        case {"$pairs": pairs}:
            return dict(pairs)
        case {"$objects": items}:
            return np.array(items, object)
        case {"$array": name}:
            return arrays[name]
        case {"$csr": [data, indices, starts, shape]}:
            matrix = sparse.csr_array((data, indices, starts), tuple(shape))
            matrix.check_format(full_check=True)
            matrix.sum_duplicates()
            return matrix
    return value
