"""A kernel sum as a `Density`."""

from functools import cached_property

import numpy as np

from dynkde.data.chunks import Floats, slices
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density, default_grid_size
from dynkde.distributions import PiecewiseDensity
from dynkde.kernels import Kernel
from dynkde.sums.images import fold
from dynkde.sums.kernel_sum import KernelSum
from dynkde.sums.table import nodes_per_bandwidth

_MAX_KNOTS = 2**22  # 34 MB; beyond that they are spaced more widely
_LEAST_SHOWN = 0.95  # a default grid may leave out far points that hold the rest of the mass


class KernelDensity(Density):
    """Σ wᵢ K_h(u − xᵢ), reflected at the bounds of `domain` and wrapped around its circles."""

    def __init__(
        self,
        sample: Sample,
        kernel: Kernel,
        bandwidth: Floats,
        domain: Support | None = None,
        exact: bool = False,
    ) -> None:
        self._sum = KernelSum(sample, kernel, bandwidth, domain, exact)
        self.data, self.kernel = sample, kernel
        self.domain, self.bandwidth = self._sum.domain, self._sum.bandwidth

    def extent(self) -> tuple[Floats, Floats]:
        return self._grid_bounds([default_grid_size(self.ndim)] * self.ndim)

    def knots(self) -> Floats:
        return self._knots[0]

    def _grid_bounds(self, sizes: list[int]) -> tuple[Floats, Floats]:
        margin = min(self.kernel.reach(self.ndim), 4) * self.bandwidth
        low, high = self.data.low - margin, self.data.high + margin
        for axis, (size, h) in enumerate(zip(sizes, self.bandwidth.tolist(), strict=True)):
            widest = max(size, default_grid_size(self.ndim)) * h
            if high[axis] - low[axis] <= widest:
                continue
            if bulk := _bulk(self.data.probe(2**13), axis, widest - 2 * margin[axis]):
                low[axis], high[axis] = bulk[0] - margin[axis], bulk[1] + margin[axis]
        if self.domain.is_everything:
            return low, high
        return (
            np.where(np.isfinite(self.domain.low), self.domain.low, low),
            np.where(np.isfinite(self.domain.high), self.domain.high, high),
        )

    def _pdf(self, points: Floats) -> Floats:
        return self._sum(points)

    def _logpdf(self, points: Floats) -> Floats:
        return self._sum.log(points)

    def _grid(self, axes: tuple[Floats, ...]) -> Floats:
        ends = zip(axes, self.domain.low.tolist(), self.domain.high.tolist(), strict=True)
        if not all(low <= axis[0] and axis[-1] <= high for axis, low, high in ends):
            return super()._grid(axes)
        if self.ndim == 1:
            return self._sum(axes[0][:, None])
        values = self._sum.on_grid(axes)
        return super()._grid(axes) if values is None else values

    def _cdf(self, u: Floats) -> Floats:
        return self._sum.cumulative(u) if self._outline is None else self._outline.cdf(u)

    def _ppf(self, q: Floats) -> Floats:
        return super()._ppf(q) if self._outline is None else self._outline.ppf(q)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        centres = self.data.rows[rng.choice(len(self.data), n, p=self.data.weights)]
        return fold(centres + self.bandwidth * self.kernel.sample(n, self.ndim, rng), self.domain)

    def _marginal(self, axes: list[int]) -> Density:
        data, domain = self.data.columns(axes), self.domain.axis(axes)
        kernel = self.kernel.marginal(self.ndim, len(axes))
        return KernelDensity(data, kernel, self.bandwidth[axes], domain, self._sum.exact)

    @cached_property
    def _knots(self) -> tuple[Floats, bool]:
        """Even steps over every stretch that the kernels cover, and whether the steps are fine."""
        step = self.bandwidth[0] / nodes_per_bandwidth(self.kernel)
        reach = self.kernel.reach() * self.bandwidth[0] * 1.05  # past it, so that ends are zero
        starts, stops = self.data.low - reach, self.data.high + reach
        if stops[0] - starts[0] > 2**16 * step:
            pieces = (self.data.rows[part, 0] for part in slices(len(self.data), 2**18))
            ordered = np.sort(np.concatenate([_thinned(each, reach / 2) for each in pieces]))
            gaps = np.flatnonzero(np.diff(ordered) > 2 * reach)
            starts, stops = ordered[np.r_[0, gaps + 1]] - reach, ordered[np.r_[gaps, -1]] + reach
        low, high = self.domain.low[0], self.domain.high[0]
        if self.domain.periodic[0]:  # a kernel that passes one end comes back at the other
            starts, stops = np.r_[starts, low, high - reach], np.r_[stops, low + reach, high]
        starts, stops = starts.clip(low, high), stops.clip(low, high)
        coarsening = max((stops - starts).sum() / step / _MAX_KNOTS, 1)
        steps = np.maximum((stops - starts) / (step * coarsening), 2).astype(np.intp)
        position = np.r_[0, np.cumsum(steps + 1)]
        ends = np.column_stack([position[:-1], position[1:] - 1]).ravel()
        knots = np.interp(np.arange(position[-1]), ends, np.column_stack([starts, stops]).ravel())
        resolved = coarsening == 1 and np.spacing(np.abs(knots).max()) < step
        return np.unique(knots), bool(resolved)

    @cached_property
    def _outline(self) -> PiecewiseDensity | None:
        """Straight lines through the sum at the knots, whose cdf and ppf are cheap."""
        if self._sum.exact or not self._knots[1]:
            return None
        knots = self.knots()
        values = self._sum(knots[:, None])
        # A gap between stretches may be vast, and even a faint tail would give it mass.
        covered = np.diff(knots) < 2 * self.bandwidth[0] / nodes_per_bandwidth(self.kernel)
        return PiecewiseDensity(knots, values[:-1] * covered, values[1:] * covered)


def _thinned(values: Floats, width: float) -> Floats:
    """The least and the greatest of the values in each cell of this width."""
    ordered = np.sort(values).astype(float)
    is_last = np.diff(np.floor(ordered / width)) > 0
    return np.concatenate([ordered[[0, -1]], ordered[:-1][is_last], ordered[1:][is_last]])


def _bulk(sample: Sample, axis: int, width: float) -> tuple[float, float] | None:
    """The range of the data in the fullest window of this width, if it holds nearly all."""
    order = np.argsort(sample.points[:, axis])
    ordered, below = sample.points[order, axis], np.r_[0, np.cumsum(sample.masses[order])]
    stop = ordered.searchsorted(ordered + width, "right")
    held = (below[stop] - below[:-1]).round(9)
    start = int(held.argmax())
    return (ordered[start], ordered[stop[start] - 1]) if held[start] >= _LEAST_SHOWN else None
