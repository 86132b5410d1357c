"""Rows that each sum up the group of rows above or below them."""

import numpy as np

#: A sum is looked for within this many rows of the last one, and in this many columns.
LONGEST_GROUP, MOST_COLUMNS = 5000, 32
#: A sheet adds its cells before they are rounded for display, so a sum may be off by this share.
ROUNDING = 0.001


def find_subtotals(columns: dict[str, np.ndarray]) -> tuple[list[int], list[str]]:
    """The rows of subtotals, and the columns that show them.

    One sum may be chance. A run of groups that each have one, through most of the table, is not.
    """
    found: dict[tuple[int, ...], list[str]] = {}
    for name in list(columns)[:: len(columns) // MOST_COLUMNS + 1]:
        values = np.nan_to_num(columns[name], posinf=0, neginf=0)
        rows = np.arange(len(values))
        # Sums stand below or above their groups, and a grand total may come before them all.
        for order in (rows, rows[1:], rows[::-1], rows[-2::-1]):
            if sums := _run_of_sums(values[order]):
                found.setdefault(tuple(sorted(order[sums].tolist())), []).append(name)
                break
    best = max(found, key=lambda rows: (len(found[rows]), len(rows)), default=())
    return list(best), found.get(best, [])


def _group_sizes(values: np.ndarray) -> list[int]:
    """The first few positions that hold the sum of all values before them."""
    values = values[:LONGEST_GROUP]
    with np.errstate(all="ignore"):
        fits = np.abs(np.cumsum(values)[:-1] / values[1:] - 1) <= ROUNDING
    return (np.flatnonzero(fits)[:3] + 1).tolist()


def _run_of_sums(values: np.ndarray) -> list[int]:
    """The positions that hold the sum of the values since the last one, unless that is chance."""
    sums: list[int] = []
    start = terms = lead = 0
    while lead >= -1 and (sizes := _group_sizes(window := values[start:])):
        # A group may start with 5, 5 or 1, 2, 3. Its true sum is one after which the run goes on.
        size = next((x for x in sizes[:-1] if _group_sizes(window[x + 1 :])), sizes[-1])
        # Among numbers of both signs, a sum that is no larger than its terms is often chance.
        if (count := int(np.count_nonzero(window[:size]))) > 1:
            lead += 1 if abs(window[size]) > np.abs(window[:size]).max() else -1
        sums.append(start + size)
        start, terms = start + size + 1, terms + count
    # 1, 2, 3, 1, 2, 3 is an experiment's design, and a column of mostly zeros adds up easily.
    varied = len(set(values[sums].tolist())) > max(1, len(sums) / 2)
    full = terms >= max(2.5 * len(sums), len(values) / 2, 8)
    return sums if varied and full and lead > 1 else []
