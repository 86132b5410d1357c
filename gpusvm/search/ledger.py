"""Every fit's outcome, in an SQLite database: the checkpoint, or else a temporary one.

Each outcome is a transaction, so a killed search leaves a sound file. The held-out scores of all
candidates wait here, and on disk if they are many, until the best one is known.
"""

import errno
import io
import json
import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np

from gpusvm.search.fingerprint import Fingerprint
from gpusvm.search.trial import Outcome

#: Marks the file as a search's, in this layout: "SVM1".
APPLICATION_ID = 0x53564D31
#: A temporary database goes to disk only beyond this.
KIBIBYTES_IN_MEMORY = 256 * 1024

_TABLES = f"""
    BEGIN;
    PRAGMA application_id = {APPLICATION_ID};
    CREATE TABLE subject (name TEXT PRIMARY KEY, digest TEXT);
    CREATE TABLE folds (fold INTEGER PRIMARY KEY, train BLOB, test BLOB);
    CREATE TABLE fits (
        candidate TEXT, fold INTEGER, record TEXT, held_out BLOB, PRIMARY KEY (candidate, fold)
    );
    COMMIT;
"""

_DISK_FAULTS = {
    sqlite3.SQLITE_FULL: (errno.ENOSPC, "the disk is full"),
    sqlite3.SQLITE_IOERR: (errno.EIO, "the disk is full, over a quota, or failing"),
    sqlite3.SQLITE_CANTOPEN: (errno.EIO, "its folder is full or not writable"),
    sqlite3.SQLITE_READONLY: (errno.EACCES, "it or its folder is not writable"),
    sqlite3.SQLITE_BUSY: (errno.EBUSY, "another process has locked it"),
}

Splits = list[tuple[np.ndarray, np.ndarray]]


class Ledger:
    """`candidates` are numbered in order. `records` has those of their fits that have ended.

    `doubts` names the parts of the search whose digests differ from the file's, perhaps only
    because of an upgrade. Nothing may be added until they are settled and `adopt` is called.
    """

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path, self._lock = path, threading.Lock()
        self.candidates: list[dict[str, Any]] = []
        self.records: dict[tuple[int, int], dict[str, Any]] = {}
        self.doubts: list[str] = []
        self.written_under = ""
        self._names: list[str] = []
        self._stored_names: set[str] = set()
        self._subject: dict[str, str] = {}
        if path is not None:  # An OSError says better than SQLite why a path is unusable.
            open(path, "ab").close()
        name = "" if path is None else os.path.abspath(path)
        with self._explaining_errors():
            self._database = sqlite3.connect(name, check_same_thread=False)

    def begin(self, subject: dict[str, Any], split: Callable[[], Splits]) -> Splits:
        """Check that the file is of this `subject`. Return its folds, or else make and store them.

        So a splitter that shuffles without a seed can be resumed too.
        """
        prints = {name: Fingerprint(part) for name, part in subject.items() if self.path}
        self._subject = {name: each.digest for name, each in prints.items()}
        self._subject["versions"] = _versions(prints.values())
        theirs, splits = self._read()
        if not splits:
            splits = split()
            if self.path:
                self.adopt(splits)
            return splits

        self.written_under = theirs.get("versions", "gpusvm 0.2.0")
        upgraded = self.written_under != self._subject["versions"]
        others: list[str] = []
        for name, each in prints.items():
            if each.matches(theirs.get(name)):
                continue
            if upgraded and each.depends_on and name in ("estimator", "scoring"):
                self.doubts.append(name)
            elif not (upgraded and name == "cv" and not others and _equal(split(), splits)):
                others.append(name)
        if others:
            raise self.refusal(f"is of a search that differs in its {' and '.join(others)}")
        if self.doubts and not self._stored_names:  # No fit is at stake.
            self.adopt()
        return splits

    def _read(self) -> tuple[dict[str, str], Splits]:
        """The file's subject and folds. An empty file is given its tables."""
        with self._explaining_errors():
            database = self._database
            database.execute(f"PRAGMA cache_size = -{KIBIBYTES_IN_MEMORY}")
            if not database.execute("SELECT * FROM sqlite_master").fetchall():
                database.executescript(_TABLES)
            if database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
                raise self.refusal("is not a search's checkpoint, or is from another gpusvm")
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise self.refusal("is damaged")
            self._stored_names = {
                name for (name,) in database.execute("SELECT candidate FROM fits")
            }
            folds = database.execute("SELECT train, test FROM folds ORDER BY fold")
            splits = [(_unpack(train), _unpack(test)) for train, test in folds]
            return dict(database.execute("SELECT * FROM subject")), splits

    def adopt(self, new_folds: Iterable[tuple[np.ndarray, np.ndarray]] = ()) -> None:
        """Mark the file as this search's."""
        rows = ((fold, *map(_pack, parts)) for fold, parts in enumerate(new_folds))
        with self._explaining_errors(), self._database as database:
            database.executemany("REPLACE INTO subject VALUES (?, ?)", self._subject.items())
            database.executemany("INSERT INTO folds VALUES (?, ?, ?)", rows)
        self.doubts = []

    def enter(self, candidates: list[dict[str, Any]]) -> dict[int, dict[str, Any]]:
        """Number some candidates, and recall their earlier fits. Failed ones are tried again."""
        numbered = dict(enumerate(candidates, len(self.candidates)))
        self.candidates += candidates
        for number, params in numbered.items():
            self._names.append(self._name(params) if self.path else str(number))
            query = "SELECT fold, record FROM fits WHERE candidate = ?"
            for fold, record in self._select(query, self._names[number]):
                self.records[number, fold] = json.loads(record)
        return numbered

    def _name(self, params: dict[str, Any]) -> str:
        """A candidate's digest: the one that the file knows it by, if it does."""
        fingerprint = Fingerprint(params)
        if not self._stored_names or fingerprint.digest in self._stored_names:
            return fingerprint.digest
        return min(fingerprint.variants() & self._stored_names, default=fingerprint.digest)

    def add(self, outcome: Outcome) -> None:
        """May be called from any thread."""
        number, fold, record, held_out = outcome
        row = self._names[number], fold, json.dumps(record, default=float), _pack(held_out)
        with self._lock, self._explaining_errors(), self._database as database:
            self.records[number, fold] = record
            if record["fit_error"] is None:
                database.execute("REPLACE INTO fits VALUES (?, ?, ?, ?)", row)

    def held_out(self, number: int, fold: int) -> np.ndarray | None:
        query = "SELECT held_out FROM fits WHERE candidate = ? AND fold = ? AND held_out NOTNULL"
        found = self._select(query, self._names[number], fold)
        return _unpack(found[0][0]) if found else None

    def out_of_fold(self, number: int, splits: Splits, count: int) -> np.ndarray:
        """A candidate's held-out scores by row: their mean if a row has several, NaN if none."""
        found = ((rows, self.held_out(number, fold)) for fold, (_, rows) in enumerate(splits))
        parts = [(rows, values) for rows, values in found if values is not None]
        sums, times = np.zeros((2, count, *(parts[0][1].shape[1:] if parts else ())))
        for rows, values in parts:
            known = ~np.isnan(values)
            np.add.at(sums, rows, np.where(known, values, 0))
            np.add.at(times, rows, known)
        return np.divide(sums, times, out=np.full_like(sums, np.nan), where=times > 0)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {reason}. Choose another path, or delete it to start anew."
        )

    def _select(self, query: str, *values: Any) -> list[Any]:
        with self._explaining_errors():
            return self._database.execute(query, values).fetchall()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        """Tell a fault of the disk, after which the file is still sound, from a damaged file."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            # The low byte of an extended result code is its primary code.
            fault = _DISK_FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
            if fault is None:
                raise self.refusal(f"is damaged, or no search's checkpoint ({error})") from None
            number, cause = fault
            if self.path is None:
                raise OSError(
                    number,
                    f"The search cannot keep its held-out scores in a temporary file: {cause}. "
                    "Mend that, or set TMPDIR to another folder.",
                ) from None
            raise OSError(
                number,
                f"The search cannot use its checkpoint: {cause}. The fits in it are safe, and the "
                "same call goes on from them once that is mended",
                os.fspath(self.path),
            ) from None


def _versions(prints: Iterable[Fingerprint]) -> str:
    """Python's version, and those of the packages that the digests depend on."""
    names = sorted({"gpusvm"}.union(*(each.depends_on for each in prints)))
    found = {name: getattr(sys.modules.get(name), "__version__", None) for name in names}
    python = "Python {}.{}".format(*sys.version_info)
    return ", ".join([python, *(f"{name} {found[name]}" for name in names if found[name])])


def _equal(ours: Splits, theirs: Splits) -> bool:
    return len(ours) == len(theirs) and all(map(np.array_equal, chain(*ours), chain(*theirs)))


def _pack(array: np.ndarray | None) -> bytes | None:
    if array is None:
        return None
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def _unpack(packed: bytes) -> np.ndarray:
    return np.load(io.BytesIO(packed), allow_pickle=False)
