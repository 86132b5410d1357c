"""Every fit's outcome, in an SQLite database: the checkpoint, or else a temporary one.

Each outcome is a transaction, so a killed search leaves a sound file. The held-out scores of all
candidates wait here, and on disk if they are many, until the best one is known.
"""

import io
import json
import os
import sqlite3
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from gpusvm.search.fingerprint import fingerprint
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

Splits = list[tuple[np.ndarray, np.ndarray]]


class Ledger:
    """`candidates` are numbered in order. `records` has those of their fits that have ended."""

    def __init__(self, path: str | os.PathLike[str] | None) -> None:
        self.path, self._lock = path, threading.Lock()
        self.candidates: list[dict[str, Any]] = []
        self.records: dict[tuple[int, int], dict[str, Any]] = {}
        self._names: list[str] = []
        if path is not None:  # An OSError says better than SQLite why a path is unusable.
            open(path, "ab").close()
        name = "" if path is None else os.path.abspath(path)
        self._database = sqlite3.connect(name, check_same_thread=False)

    def begin(self, subject: dict[str, Any], split: Callable[[], Splits]) -> Splits:
        """Check that the file is of this `subject`. Return its folds, or else make and store them.

        So a splitter that shuffles without a seed can be resumed too.
        """
        database = self._database
        digests = {name: fingerprint(part) for name, part in subject.items() if self.path}
        try:
            database.execute(f"PRAGMA cache_size = -{KIBIBYTES_IN_MEMORY}")
            if not database.execute("SELECT * FROM sqlite_master").fetchall():
                database.executescript(_TABLES)
            if database.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
                raise self._refusal("is not a search's checkpoint, or is from another gpusvm")
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise self._refusal("is damaged")
            theirs = dict(database.execute("SELECT * FROM subject"))
            folds = database.execute("SELECT train, test FROM folds ORDER BY fold").fetchall()
        except sqlite3.DatabaseError as error:
            raise self._refusal(f"is damaged, or no search's checkpoint ({error})") from None
        if folds:
            if others := [name for name in digests if theirs.get(name) != digests[name]]:
                raise self._refusal(f"is of a search that differs in its {' and '.join(others)}")
            return [(_unpack(train), _unpack(test)) for train, test in folds]
        splits = split()
        if self.path:
            with database:
                database.executemany("INSERT INTO subject VALUES (?, ?)", digests.items())
                rows = ((fold, *map(_pack, parts)) for fold, parts in enumerate(splits))
                database.executemany("INSERT INTO folds VALUES (?, ?, ?)", rows)
        return splits

    def enter(self, candidates: list[dict[str, Any]]) -> dict[int, dict[str, Any]]:
        """Number some candidates, and recall their earlier fits. Failed ones are tried again."""
        numbered = dict(enumerate(candidates, len(self.candidates)))
        self.candidates += candidates
        for number, params in numbered.items():
            self._names.append(fingerprint(params) if self.path else str(number))
            query = "SELECT fold, record FROM fits WHERE candidate = ?"
            for fold, record in self._database.execute(query, [self._names[number]]):
                self.records[number, fold] = json.loads(record)
        return numbered

    def add(self, outcome: Outcome) -> None:
        """May be called from any thread."""
        number, fold, record, held_out = outcome
        row = self._names[number], fold, json.dumps(record, default=float), _pack(held_out)
        with self._lock, self._database as database:
            self.records[number, fold] = record
            if record["fit_error"] is None:
                database.execute("INSERT OR REPLACE INTO fits VALUES (?, ?, ?, ?)", row)

    def out_of_fold(self, number: int, splits: Splits, count: int) -> np.ndarray:
        """A candidate's held-out scores by row: their mean if a row has several, NaN if none."""
        query = "SELECT fold, held_out FROM fits WHERE candidate = ? AND held_out NOTNULL"
        found = sorted(self._database.execute(query, [self._names[number]]))
        parts = [(splits[fold][1], _unpack(values)) for fold, values in found]
        sums, times = np.zeros((2, count, *(parts[0][1].shape[1:] if parts else ())))
        for rows, values in parts:
            known = ~np.isnan(values)
            np.add.at(sums, rows, np.where(known, values, 0))
            np.add.at(times, rows, known)
        return np.divide(sums, times, out=np.full_like(sums, np.nan), where=times > 0)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"The checkpoint {self.path} {reason}. Choose another path, or delete it to start anew."
        )


def _pack(array: np.ndarray | None) -> bytes | None:
    if array is None:
        return None
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return file.getvalue()


def _unpack(packed: bytes) -> np.ndarray:
    return np.load(io.BytesIO(packed), allow_pickle=False)
