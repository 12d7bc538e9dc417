"""The density of a long run of walkers, and how far it might be from the truth."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.fft import dct, idct
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import cdist

from dynkde.data.chunks import Floats
from dynkde.data.inputs import as_sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.learned.step import MEMBERS, OVERCONFIDENCE
from dynkde.dynamics.learned.units import Units
from dynkde.estimators.delegate import Delegate
from dynkde.estimators.kernel_density import KernelDensity
from dynkde.kernels import GAUSSIAN
from dynkde.sums.images import fold

_BINS = 1024  # about as many as two million values can fill
_WIDTHS = 0.25 * 1.5 ** np.arange(12)  # of the kernel, in bins
# The data may reach a little further than the run did. Whole bins keep its ends sharp.
_SPARE = 10 / (_BINS - 20)
_POINTS = 2**16  # kept for the joint density
_LEAST_BLUR = 0.016  # of the joint density, in standard deviations: what a plot's grid resolves
_OCTAVES = np.log2(np.arange(_BINS).clip(2)).astype(int) - 1  # of each frequency
_EVENNESS = 0.1  # Dirichlet's parameter, at which a mixture varies half as much as a member


@dataclass(frozen=True, eq=False, repr=False)
class LongRun(Delegate):
    """The density of walkers, each of which followed one member of a posterior.

    A marginal is a fine histogram of the whole run, lightly smoothed. An attractor has no density
    in its full space, so the joint density is that of the attractor blurred by a narrow kernel.

    Attributes
    ----------
    edges, counts, errors
        For each axis: the bins, the histogram, and from each member an error that it may have.
    cells, shares, bandwidth
        For the joint density: the bins of some points, by row, member and axis; the members'
        weights; and the kernel's width on each axis.
    """

    domain: Support
    edges: Floats
    counts: Floats
    errors: NDArray[np.float16]
    cells: NDArray[np.uint16]
    shares: Floats
    bandwidth: Floats

    def replicate(self, pulls: Floats, rng: np.random.Generator) -> "LongRun":
        """The run with each error, times its standard normal pull, added to the histograms."""
        counts = self.counts + pulls @ self.errors / np.sqrt(MEMBERS)
        return replace(self, counts=counts.clip(0), shares=rng.dirichlet([_EVENNESS] * MEMBERS))

    @cached_property
    def density_(self) -> Density:  # type: ignore[override]
        return self._marginal(list(range(self.ndim)))

    def _marginal(self, axes: list[int]) -> Density:
        domain = self.domain.axis(axes)
        if len(axes) > 1:
            points, masses = self._quadrature()
            sample = as_sample(points[:, axes], masses)
            return KernelDensity(sample, GAUSSIAN, self.bandwidth[axes], domain)
        edges, counts = self.edges[axes[0]], self.counts[axes[0]]
        return PiecewiseDensity(edges, counts / np.diff(edges), support=domain)

    def _quadrature(self) -> tuple[Floats, Floats]:
        """The points, reweighted to have the marginals of the whole run: this is raking."""
        if self.ndim == 1:
            return self.density_._quadrature()
        cells, masses = self.cells.reshape(-1, self.ndim).T, np.tile(self.shares, len(self.cells))
        for bins, counts in 3 * list(zip(cells, self.counts, strict=True)):
            masses *= (counts / (np.bincount(bins, masses, _BINS) + 1e-12))[bins]
        middles = (self.edges[:, 1:] + self.edges[:, :-1]) / 2
        return np.take_along_axis(middles, cells, axis=1).T, masses / masses.sum()


def tabulate(run: Floats, domain: Support, units: Units) -> LongRun:
    """The density of a run by step, member, walker and column, on bins that are even in `units`."""
    steps, _, walkers, ndim = run.shape
    walls = replace(domain, low=units.inward(domain.low), high=units.inward(domain.high))
    columns = fold(run.reshape(-1, ndim), walls).T.copy()
    low, high = columns.min(axis=1), columns.max(axis=1)
    spare = _SPARE * (high - low)
    low, high = np.clip([low - spare, high + spare], walls.low, walls.high)
    edges = units.outward(np.linspace(low, high, _BINS + 1)).clip(domain.low, domain.high).T
    bins = ((columns - low[:, None]) * (_BINS / (high - low))[:, None]).astype(np.uint16)
    bins = bins.clip(max=_BINS - 1).reshape(ndim, *run.shape[:3])
    halves = np.array([_smoothed_halves(each) for each in bins])
    counts, errors = halves.sum(axis=1).mean(axis=1), np.array([_errors(*each) for each in halves])

    when, who = np.random.default_rng(0).integers([steps, walkers], size=(_POINTS // MEMBERS, 2)).T
    bandwidth = _blur(units.outward(run[when, :, who].reshape(-1, ndim)))
    cells = np.moveaxis(bins, 0, -1)[when, :, who]
    return LongRun(domain, edges, counts, errors, cells, np.ones(MEMBERS), bandwidth)


def _smoothed_halves(bins: NDArray[np.uint16]) -> Floats:
    """Histograms by half of the walkers and member, at the width where halves agree best."""
    owners = np.arange(bins.shape[2]) % 2 * MEMBERS + np.arange(MEMBERS)[:, None]
    counts = np.bincount((bins + _BINS * owners).ravel(), minlength=2 * MEMBERS * _BINS)
    halves = counts.reshape(2, MEMBERS, _BINS).astype(float)
    pooled = halves.mean(axis=1)
    predictions = np.array([gaussian_filter1d(pooled[::-1], width) for width in _WIDTHS])
    scores = (pooled * np.log(predictions + pooled.mean() / 100)).sum(axis=(1, 2))
    return np.asarray(gaussian_filter1d(halves, _WIDTHS[scores.argmax()]))


def _errors(first: Floats, second: Floats) -> NDArray[np.float16]:
    """Each member's departure from the pooled histogram, resized to be an error of that.

    Members differ because their steps do, and by chance, which their halves show. Pooling shrinks
    only chance. It rules fine detail but not broad shape, so its share is found by octave.
    """
    departures, chances = dct(first + second - (first + second).mean(axis=0)), dct(first - second)
    between, chance = (np.bincount(_OCTAVES, (x**2).sum(axis=0)) for x in (departures, chances))
    least = chance * (1 - 1 / np.sqrt(MEMBERS * np.bincount(_OCTAVES)))  # few terms fix it roughly
    luck = (least / np.maximum(between, least + 1e-12))[_OCTAVES]
    sizes = np.sqrt(OVERCONFIDENCE * (1 - luck) + luck / MEMBERS)
    return np.asarray(idct(departures * sizes), np.float16)


def _blur(points: Floats) -> Floats:
    """A bandwidth from the usual distance within which a point has a thousandth of the others."""
    units = Units.of(points)
    some, others = units.inward(points[1::600]), units.inward(points[::15])
    reach = np.median(np.quantile(cdist(some, others), 1e-3, axis=1))
    return np.asarray(units.scale * max(reach / np.sqrt(points.shape[1]), _LEAST_BLUR))
