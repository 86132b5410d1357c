"""Numba notices a change to a cached loop's own file only, so tests key its cache by them all."""

import hashlib
import os
from pathlib import Path

ROOT = Path(__file__).parent

sources = [path.read_bytes() for path in sorted((ROOT / "gpusvm").rglob("*.py"))]
loops = b"".join(source for source in sources if b"@subroutine" in source or b"numba" in source)
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / hashlib.sha256(loops).hexdigest()[:12])
