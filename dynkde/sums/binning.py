"""Spreading data over a regular lattice, and reading values back from one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynkde.data.chunks import CHUNK, Floats, Indices, slices

Rows = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Lattice:
    """Nodes at `origin + k * step`, for k below `shape`, on each axis."""

    origin: Floats
    step: Floats
    shape: tuple[int, ...]

    @classmethod
    def covering(cls, low: Floats, high: Floats, step: Floats, margin: int = 2) -> "Lattice":
        """A lattice over a box, with `margin` spare nodes on every side."""
        sides = zip(low.tolist(), high.tolist(), step.tolist(), strict=True)
        shape = tuple(int(min((b - a) / width, 1e18)) + 2 * margin + 2 for a, b, width in sides)
        return cls(low - margin * step, step, shape)

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Lattice":
        """Nodes at 0, 1, 2, ... on each axis."""
        return cls(np.zeros(len(shape)), np.ones(len(shape)), shape)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return math.prod(self.shape)

    def nodes(self, axis: int = 0) -> Floats:
        """The nodes' coordinates on one axis."""
        return np.asarray(self.origin[axis] + self.step[axis] * np.arange(self.shape[axis]))

    def position(self, rows: Rows, axis: int = 0, start: float = 0.0) -> Floats:
        """One coordinate of each row, counted in steps from `start` steps past the origin."""
        step = self.step.item(axis)
        position = np.subtract(rows[:, axis], self.origin.item(axis) + start * step, dtype=float)
        position *= 1 / step
        return position


def linear_counts(rows: Rows, weights: Floats | None, lattice: Lattice) -> Floats:
    """Share each row of `(n, 1)` data between its two nearest nodes. No weights means 1/n each.

    On average this adds `step² / 6` to the variance. The rows must lie inside the lattice.
    """
    n, size = len(rows), lattice.size
    total, passed_on = np.zeros((2, size))
    if weights is None and n > 8 * size:
        # One scatter does the work of two. A row adds `unit` plus its position to its cell, and
        # the fractions of a whole batch come to under half a unit, so division parts them again.
        batch = 4 * CHUNK
        unit = 2.0 * batch
        per_row = unit + np.arange(size)
        for block in slices(n, batch):
            packed = np.zeros(size)
            for part in slices(block.stop, CHUNK, block.start):
                position = lattice.position(rows[part])
                cell = position.astype(np.intp)
                position += unit
                np.add.at(packed, cell, position)
            in_cell = np.floor(packed / per_row + 0.25)
            total += in_cell / n
            passed_on += (packed - in_cell * per_row) / n
    else:
        for part in slices(n, CHUNK // 2):
            mass = 1 / n if weights is None else weights[part]
            cell, fraction = _split(lattice.position(rows[part]))
            fraction *= mass
            np.add.at(total, cell, mass)
            np.add.at(passed_on, cell, fraction)
    total -= passed_on
    total[1:] += passed_on[:-1]
    return np.maximum(total, 0, out=total)


def spline_counts(
    rows: Rows,
    weights: Floats | None,
    lattice: Lattice,
    transform: Callable[[Rows], Rows] = np.asarray,
    degree: int = 2,
) -> Floats:
    """Share each row among its 3^d nearest nodes by the quadratic B-spline.

    Wherever a row lies, this keeps its mean and adds exactly `step² / 4` to its variance. A
    Gaussian kernel can give that variance back, so a coarse lattice is enough. The rows, after
    `transform`, must lie at least half a step inside the lattice. `degree=1` gives linear binning
    in any dimension, over 2^d nodes.
    """
    counts = np.zeros(lattice.size)
    for part in slices(len(rows), CHUNK // 2):
        mass = None if weights is None else weights[part]
        corner, shares = stencil(transform(rows[part]), lattice, mass, degree)
        for offset, share in shares:
            np.add.at(counts[offset:], corner, share)
    if weights is None:
        counts *= 1 / len(rows)
    return counts.reshape(lattice.shape)


def read_linear(values: Floats, lattice: Lattice, points: Floats) -> Floats:
    """Interpolate a one-dimensional table linearly. Its first and last two values must be 0."""
    slopes = values[1:] - values[:-1]
    result = np.empty(len(points))
    for part in slices(len(points), CHUNK // 4):
        position = lattice.position(points[part])
        cell, fraction = _split(position.clip(0.0, float(len(values)), out=position))
        fraction *= slopes.take(cell, mode="clip")
        np.add(fraction, values.take(cell, mode="clip"), out=result[part])
    return result


def read_spline(values: Floats, lattice: Lattice, points: Floats) -> Floats:
    """The reverse of `spline_counts`: a B-spline mean of the nodes around each point."""
    flat = values.ravel()
    inner = lattice.origin + lattice.step, lattice.origin + lattice.step * np.add(lattice.shape, -2)
    result = np.zeros(len(points))
    for part in slices(len(points), CHUNK // 4):
        corner, shares = stencil(np.clip(np.asfortranarray(points[part]), *inner), lattice)
        for offset, share in shares:
            result[part] += flat[offset:].take(corner) * share
    return result


def _split(position: Floats) -> tuple[Indices, Floats]:
    """The whole and fractional parts. The second overwrites `position`."""
    whole = np.floor(position)
    position -= whole
    return whole.astype(np.intp), position


def stencil(
    rows: Rows, lattice: Lattice, mass: Floats | None = None, degree: int = 2
) -> tuple[Indices, Iterator[tuple[int, Floats]]]:
    """The flat index of each row's first node, then each node's offset from it and its share."""
    corner: Any = None
    splines: list[tuple[Floats, ...]] = []
    for axis, size in enumerate(lattice.shape):
        position = lattice.position(rows, axis, start=(degree - 1) / 2)
        first = np.floor(position)
        first.clip(0.0, size - 1.0 - degree, out=first)
        position -= first
        if corner is not None:
            corner *= size
            first += corner
        corner = first
        if degree == 1:
            splines.append((1 - position, position))
            continue
        # The three pieces of the spline at t are (1 − t)²/2, 1/2 + t − t² and t²/2.
        above = np.square(position)
        above *= 0.5
        position -= above
        below = 0.5 - position
        position -= above
        position += 0.5
        splines.append((below, position, above))

    return corner.astype(np.intp), _products(splines, lattice.shape, mass)


def _products(
    splines: list[tuple[Floats, ...]], shape: tuple[int, ...], share: Floats | None
) -> Iterator[tuple[int, Floats]]:
    """For each choice of one node on every axis, its flat offset and its share."""
    for k, factor in enumerate(splines[0]):
        product = factor if share is None else share * factor
        if len(splines) == 1:
            yield k, product
        else:
            for offset, inner in _products(splines[1:], shape[1:], product):
                yield k * math.prod(shape[1:]) + offset, inner
