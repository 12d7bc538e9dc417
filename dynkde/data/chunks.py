"""Arrays, and passes over long ones in pieces that fit the cache."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

CHUNK = 2**16  # values at a time: half a megabyte, which stays in the processor's cache


def slices(stop: int, size: int = CHUNK, start: int = 0) -> Iterator[slice]:
    """Consecutive slices of at most `size` rows that cover `range(start, stop)`."""
    return (slice(first, min(first + size, stop)) for first in range(start, stop, size))


def bounding_box(rows: NDArray[Any]) -> tuple[Floats, Floats]:
    """Each column's least and greatest value. NaN spreads, so this finds bad values too."""
    if len(rows) > CHUNK:
        lows, highs = zip(*(bounding_box(rows[part]) for part in slices(len(rows))), strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)
    columns = np.ascontiguousarray(rows.T, float)  # numpy is slow down a tall, narrow array
    return np.minimum.reduce(columns, axis=1), np.maximum.reduce(columns, axis=1)


def gather(pieces: Iterable[NDArray[Any]], source: NDArray[Any]) -> NDArray[Any]:
    """Join pieces made from `source`: in memory or, for a memory map, in a temporary file."""
    owner: Any = source
    while not isinstance(owner, np.memmap | None):
        owner = getattr(owner, "base", None)
    if owner is None or len(source) <= CHUNK:
        return np.concatenate(list(pieces))
    with tempfile.TemporaryFile() as file:
        for piece in pieces:
            piece.tofile(file)
        flat = np.memmap(file, piece.dtype, "r") if file.tell() else piece
        return np.asarray(flat).reshape(-1, *piece.shape[1:])


def without_caches(owner: object) -> dict[str, Any]:
    """An object's attributes, less its cached properties: what a compact pickle needs."""
    return {
        name: value
        for name, value in vars(owner).items()
        if not isinstance(getattr(type(owner), name, None), cached_property)
    }
