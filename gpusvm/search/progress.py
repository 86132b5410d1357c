"""A search's one progress bar."""

import threading

from gpusvm.training.progress import Display


class SearchBar:
    """Counts fits. If more rounds are to come, each takes most of the bar that is left."""

    def __init__(self) -> None:
        self._display, self._lock = Display("SearchCV"), threading.Lock()
        self._done = self._total = 0
        self._share = self._stride = 0.0

    def expect(self, fits: int, recalled: int, last: bool) -> None:
        """Begin a round of `fits`, of which `recalled` come from a checkpoint."""
        self._stride = (1 - self._share) * (1 if last else 0.7) / fits
        self._total += fits
        self.advance(recalled)

    def advance(self, fits: int = 1) -> None:
        with self._lock:
            self._done += fits
            self._share = min(1.0, self._share + fits * self._stride)
            if self._display.due():
                self._show()

    def _show(self) -> None:
        self._display.show(self._share, f"{self._done:,} of {self._total:,} fits")

    def close(self) -> None:
        if self._done == self._total > 0:
            self._share = 1.0
        self._show()
        self._display.close()
