"""Σ wᵢ K_h(u − xᵢ), by whichever route is cheapest and still accurate.

Small problems are summed directly, and compact data are tabulated on one lattice. Data that no
lattice can span, such as heavy tails, are cut in half again and again until each piece suits one
of those two routes.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats, Indices, bounding_box, slices, without_caches
from dynkde.data.sample import Sample
from dynkde.data.support import Support, as_support
from dynkde.kernels import GAUSSIAN, NAIVE, Kernel
from dynkde.progress import progress
from dynkde.sums import direct
from dynkde.sums.binning import Lattice
from dynkde.sums.images import axis_images, images
from dynkde.sums.product import log_product_sum, product_grid
from dynkde.sums.table import Table, checked_table, plan_lattice

_FEW_TERMS = 2**15  # quicker to add up than to plan for
_MANY_TERMS = 2**30  # enough to pay for trying lattices that may prove too coarse
_SLAB = 2**20  # rows that are sorted and copied at one time
_TAIL_TERMS = 2**25  # the most that a far tail's logarithm may cost in full
_TAIL_NEIGHBOURS = 256  # summed instead, since the nearest terms rule a tail


class KernelSum:
    """The kernel sum of a sample, reflected or wrapped at the ends of `domain`."""

    def __init__(
        self,
        sample: Sample,
        kernel: Kernel,
        bandwidth: Floats,
        domain: Support | None = None,
        exact: bool = False,
    ) -> None:
        self.sample, self.kernel, self.exact = sample, kernel, exact
        self.domain = domain or as_support(ndim=sample.ndim)
        self.bandwidth = bandwidth
        if not self.domain.is_everything:
            # A kernel twice as wide as its domain is already flat there; wider only costs images.
            self.bandwidth = np.minimum(bandwidth, 2 * (self.domain.high - self.domain.low))
        self.reach = kernel.reach(sample.ndim, exact) * self.bandwidth
        self._is_product = sample.ndim > 3 and kernel == GAUSSIAN and not self.domain.is_everything
        self._volume = math.prod(self.bandwidth.tolist())
        self._lattice = self._plan(sample.low, sample.high, len(sample))

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    def __call__(self, points: Floats) -> Floats:
        """The sum at points of shape `(m, d)` in the domain."""
        if self._is_product:
            return np.exp(self.log(points))
        found = images(points, self.domain, self.reach)
        total = self._plain(next(found)[1])
        for rows, moved in found:
            total[rows] += self._plain(moved)
        return total

    def on_grid(self, axes: tuple[Floats, ...]) -> Floats | None:
        """The sum on a product grid in the domain, or None if there is no short cut."""
        mirrored = [
            [sign * u + shift for sign, shift in axis_images(self.domain, k, self.reach[k])]
            for k, u in enumerate(axes)
        ]
        if len(axes) > 3 and self.kernel == GAUSSIAN and not self.exact:
            return product_grid(self.sample, self.bandwidth, mirrored)
        if self._lattice is None or max(map(len, axes)) * max(self._lattice.shape) > 2**24:
            return None
        return self._table.on_grid(mirrored)

    def log(self, points: Floats) -> Floats:
        """The logarithm of the sum. The Gaussian's stays accurate however far out a point lies."""
        if self._is_product:
            return log_product_sum(self.sample, self.bandwidth, self.domain, points)
        values = self(points)
        with np.errstate(divide="ignore"):
            logs = np.log(values)
        peak = self.kernel.peak(self.sample.ndim) / self._volume
        faint = np.flatnonzero(values < peak * (1e-250 if self.exact else 1e-4))
        if self.kernel != GAUSSIAN or not len(faint):
            return logs
        is_cheap = len(self.sample) * len(faint) <= _TAIL_TERMS and len(self.sample) <= _SLAB
        parts: Iterable[tuple[Floats, Floats, Floats]]
        if self.exact or is_cheap or self._lattice is None:
            parts = ((*self._sorted_slab(part), self.bandwidth) for part in self._slabs)
        else:
            parts = [(*self._table.occupied(), self._table.narrowed())]
        nearest = None if self.exact or is_cheap else _TAIL_NEIGHBOURS
        width = self.domain.high - self.domain.low  # far from data, the nearest may be an image
        reach = np.maximum(self.reach, np.where(self.domain.periodic, width, 0))
        logs[faint] = -np.inf
        for data in parts:
            for rows, moved in images(points[faint], self.domain, reach):
                tail = direct.log_gaussian_sum(*data, moved, nearest)
                logs[faint[rows]] = np.logaddexp(logs[faint[rows]], tail)
        return logs

    def cumulative(self, u: Floats) -> Floats:
        """In one dimension, the mass up to each `u`, summed directly."""
        points, masses, below = self._ordered
        total = np.zeros(len(u))
        for sign, shift in axis_images(self.domain, 0, self.reach[0]):
            ends = sign * np.append(u, self.domain.low) + shift
            start, stop = direct.windows(points[:, 0], ends, self.reach[0])
            inside = direct.window_sum(self._term_cdf, points, masses, ends[:, None], start, stop)
            mass = below[start] + inside
            total += sign * (mass[:-1] - mass[-1])
        return total

    def _term(self, queries: Floats, points: Floats) -> Floats:
        squared = direct.squared_distances(queries, points, self.bandwidth)
        return self.kernel.profile(squared * self.kernel.radius(self.sample.ndim) ** -2)

    def _term_cdf(self, queries: Floats, points: Floats) -> Floats:
        return self.kernel.cdf((queries - points)[:, 0] / self.bandwidth[0])

    def _heights(self, masses: Floats) -> Floats:
        return masses * (self.kernel.peak(self.sample.ndim) / self._volume)

    def _plan(self, low: Floats, high: Floats, n: int) -> Lattice | None:
        return None if self.exact else plan_lattice(low, high, self.kernel, self.bandwidth, n)

    @cached_property
    def _table(self) -> Table:
        assert self._lattice is not None
        sample = self.sample
        return Table(sample.rows, sample.weights, self._lattice, self.kernel, self.bandwidth)

    @cached_property
    def _checked_table(self) -> Table | None:
        if self.exact or self.kernel in (GAUSSIAN, NAIVE) or self.sample.ndim != 2:
            return None
        return checked_table(self.sample, self.kernel, self.bandwidth)

    @cached_property
    def _ordered(self) -> tuple[Floats, Floats, Floats]:
        """The points sorted on the first axis, their masses, and the mass before each."""
        points, masses = self._sorted_slab(slice(None))
        return points, masses, np.concatenate([[0], np.cumsum(masses)])

    @property
    def _slabs(self) -> Iterator[slice]:
        return slices(len(self.sample), _SLAB)

    def _sorted_slab(self, part: slice) -> tuple[Floats, Floats]:
        points, weights = np.asarray(self.sample.rows[part], dtype=float), self.sample.weights
        equal = np.broadcast_to(1 / len(self.sample), len(points))
        if weights is None and self.sample.ndim == 1:
            return np.sort(points[:, 0])[:, None], equal
        order = np.argsort(points[:, 0])
        return points[order], equal if weights is None else weights[part][order]

    def _plain(self, queries: Floats) -> Floats:
        n, m = len(self.sample), len(queries)
        if n * m <= _FEW_TERMS:
            heights = self._heights(self.sample.masses)
            return direct.dense_sum(self._term, self.sample.points, heights, queries)
        if self._lattice is not None and self._lattice.size <= _node_budget(n, m):
            return self._table(queries)
        if n * m > _MANY_TERMS and self._checked_table is not None:
            return self._checked_table(queries)
        if n <= _SLAB:
            return self._divide(*self._ordered[:2], queries)
        total = np.zeros(m)
        for part in self._slabs:
            total += self._divide(*self._sorted_slab(part), queries)
        return total

    def _divide(self, points: Floats, masses: Floats, queries: Floats) -> Floats:
        """The sum over points that are sorted on the first axis."""
        if self.kernel == NAIVE and self.sample.ndim == 1 and not self.exact:
            start, stop = direct.windows(points[:, 0], queries[:, 0], self.reach[0])
            below = np.concatenate([[0], np.cumsum(masses)])
            return self._heights(below[stop] - below[start])
        total = np.zeros(len(queries))
        pieces = self._pieces(points, masses, queries)
        for rows, values in progress(pieces, "Kernel sums", len(total), lambda done: len(done[0])):
            total[rows] = values
        return total

    def _pieces(
        self, points: Floats, masses: Floats, queries: Floats
    ) -> Iterator[tuple[Indices, Floats]]:
        """Some rows of `queries` and the sum at them, until all are done."""
        pending = [(points, masses, np.arange(len(queries)))]
        while pending:
            points, masses, rows = pending.pop()
            here = queries[rows]
            low, high = bounding_box(here)
            points, masses = _crop(points, masses, low - self.reach, high + self.reach)
            axis = int(np.argmax((high - low) / self.reach))
            left = here[:, axis] < low[axis] / 2 + high[axis] / 2
            divisible = len(rows) > 32 and left.any() and (high - low)[axis] > self.reach[axis] / 2
            if (values := self._piece(points, masses, here, divisible)) is not None:
                yield rows, values
            else:
                pending += [(points, masses, rows[left]), (points, masses, rows[~left])]

    def _piece(
        self, points: Floats, masses: Floats, queries: Floats, divisible: bool
    ) -> Floats | None:
        """The sum over one piece, or None if cutting it in half would be cheaper."""
        n, m = len(points), len(queries)
        if n * m > 4 * _FEW_TERMS:
            lattice = self._plan(*bounding_box(points), n)
            if lattice is not None and lattice.size <= _node_budget(n, m):
                return Table(points, masses, lattice, self.kernel, self.bandwidth)(queries)
            first = points[:, 0]
            start, stop = direct.windows(first, queries[:: m // 64 + 1, 0], self.reach[0])
            if np.mean(stop - start) * m <= min(24 * (n + m), n * m / 8):
                window = direct.windows(first, queries[:, 0], self.reach[0])
                heights = self._heights(masses)
                return direct.window_sum(self._term, points, heights, queries, *window)
            if divisible:
                return None
        return direct.dense_sum(self._term, points, self._heights(masses), queries)


def _node_budget(n: int, m: int) -> float:
    """The largest lattice that is likely to beat other ways of summing n points at m queries."""
    return min(n * m / 8, 32 * (n + m) + 2**16)


def _crop(points: Floats, masses: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    span = slice(points[:, 0].searchsorted(low[0]), points[:, 0].searchsorted(high[0], "right"))
    points, masses = points[span], masses[span]
    if len(low) == 1:
        return points, masses
    inside = np.ones(len(points), dtype=bool)
    for axis in range(1, len(low)):
        inside &= (points[:, axis] >= low[axis]) & (points[:, axis] <= high[axis])
    return points.compress(inside, axis=0), masses[inside]
