"""Telling a file's format and compression by its first bytes and its name."""

import importlib
import pkgutil
import re
from pathlib import Path
from typing import Any

#: By suffix: the standard library's module, its error for damaged data, and a file's first bytes.
COMPRESSIONS = {
    ".gz": ("gzip", "zlib.error", b"\x1f\x8b"),
    ".bz2": ("bz2", "builtins.OSError", b"BZh"),
    ".xz": ("lzma", "lzma.LZMAError", b"\xfd7zXZ"),
    ".zst": ("compression.zstd", "compression.zstd.ZstdError", b"\x28\xb5\x2f\xfd"),
}
WORKBOOK, PARQUET, NPZ, ARFF = "a workbook", "Parquet", "a NumPy archive", "ARFF"
ZIP = "a ZIP archive"
#: A file with the suffix of one of these is never taken for other text.
STRICTLY_NAMED = (PARQUET, NPZ, ARFF)
#: Each format's suffixes, and a pattern for its first bytes. The first that fits counts.
_FORMATS = {
    PARQUET: (".parquet .pq", rb"PAR1\x15"),
    NPZ: (".npz", rb"PK\x03\x04.{26}\w+\.npy"),
    "a gpusvm model": (".gpusvm", rb"PK\x03\x04.{26}gpusvm\.json"),
    "a Word document": (".doc .docx .odt", rb"PK\x03\x04.*word/"),
    WORKBOOK: (
        ".xlsx .xlsm .xlsb .xls .ods",
        rb"\xd0\xcf\x11\xe0|PK\x03\x04.*(xl/|\[Content_Types\]|opendocument\.spreadsheet)",
    ),
    "an Apple Numbers file": (".numbers", rb"PK\x03\x04.*\.iwa"),
    ZIP: (".zip", rb"PK\x03\x04"),
    "a tar archive": (".tar .tgz", rb".{257}ustar[\0 ]"),
    "a 7-Zip or RAR archive": (".7z .rar", rb"7z\xbc\xaf|Rar!\x1a"),
    "an LZ4, LZMA or Brotli stream": (".lz4 .lzma .br", rb"\x04\x22\x4d\x18|\x5d\0\0"),
    "a NumPy array": (".npy", rb"\x93NUMPY"),
    "a pickle": (".pkl .pickle .joblib", rb"\x80[\x02-\x05]"),
    "an Arrow (Feather) file": (".feather .arrow .ipc", rb"ARROW1\0"),
    "an ORC or Avro file": (".orc .avro", rb"ORC[\0-\x1f]|Obj\x01"),
    "a MATLAB file": (".mat", rb"MATLAB \d\.\d MAT"),
    "an HDF5 file": (".h5 .hdf5", rb"\x89HDF"),
    "an SQLite database": (".sqlite .db", rb"SQLite format"),
    "an SPSS file": (".sav .zsav", rb"\$FL[23]@"),
    "a Stata file": (".dta", rb"<stata_dta>"),
    "a SAS file": (".sas7bdat .xpt", rb"\0{12}\xc2\xea|HEADER RECORD\*"),
    "an R data file": (".rds .rda .rdata", rb"RDX\d\n|X\n\0\0"),
    "a PDF": (".pdf", rb"%PDF-"),
    "an image": (".png .jpg .jpeg", rb"\x89PNG|\xff\xd8\xff"),
    ARFF: (".arff", rb"(?i)(\s*+%[^\n]*+)*+\s*+@relation\s"),
    "JSON": (".json .jsonl .ndjson", rb'[\s\[]*+\{\s*+"[^"\n]*+"\s*+:|\s*+\[\s*+\['),
    "HTML or XML": (".html .htm .xml", rb"(?i)\s*+<(\?xml|!doctype|html|table)\b"),
}
#: Room for a ZIP archive's first members, and for the comments above an ARFF header.
HEAD_BYTES = 2**16


def compressor(suffix: str) -> Any:
    """The module that compresses as the suffix says."""
    return importlib.import_module(COMPRESSIONS[suffix][0])


def damage_error(suffix: str) -> type[Exception]:
    """What that module raises for damaged data."""
    return pkgutil.resolve_name(COMPRESSIONS[suffix][1])


def compression_of(head: bytes) -> str | None:
    """The usual suffix of a file that starts with these bytes, if it is compressed."""
    return next((suffix for suffix, (*_, x) in COMPRESSIONS.items() if head.startswith(x)), None)


def split_suffixes(path: Path) -> tuple[str, str | None]:
    """The suffixes of the format and of the compression, in lower case."""
    suffix = path.suffix.lower()
    return (Path(path.stem).suffix.lower(), suffix) if suffix in COMPRESSIONS else (suffix, None)


def named_by(suffix: str) -> str | None:
    """The format that a suffix stands for, unless that is plain text."""
    return next((name for name, (x, _) in _FORMATS.items() if suffix in x.split()), None)


def shown_by(head: bytes) -> str | None:
    """The format of a file that starts with these bytes, unless that is plain text."""
    head = head.removeprefix(b"\xef\xbb\xbf")
    return next((name for name, (_, x) in _FORMATS.items() if re.match(x, head, re.DOTALL)), None)
