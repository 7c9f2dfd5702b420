"""The array types of the mathematics, and the comparison of rows."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


def row_bytes(rows: np.ndarray) -> list[bytes]:
    rows = np.ascontiguousarray(rows + 0)  # which also turns -0.0 into 0.0
    return rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel().tolist()


def first_of_each(rows: np.ndarray) -> Integers:
    """For each row, the index of the first row that equals it."""
    keys = row_bytes(rows)
    firsts = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))
    return np.fromiter(map(firsts.__getitem__, keys), np.int64, len(keys))


def distinct(rows: np.ndarray) -> np.ndarray:
    return rows[first_of_each(rows) == np.arange(len(rows))]


def among(rows: np.ndarray, others: np.ndarray) -> Mask:
    return first_of_each(np.r_[others, rows])[len(others) :] < len(others)


def seed_keys(seeds: Integers) -> Integers:
    """Equal for runs that share a seed. One whose seed is unknown, which is 0, shares it with none."""
    return np.where(seeds > 0, seeds, -1 - np.arange(len(seeds)))


def empty() -> Array:
    return np.empty(0)
