"""The band of a kernel estimate: batch means, corrected for the smoothing and skewed as counts."""

import math
from collections.abc import Callable

import numpy as np

from dynkde.bands.percentiles import POINTS_AT_ONCE
from dynkde.data.batches import Batches
from dynkde.data.chunks import Floats, slices
from dynkde.data.sample import Sample
from dynkde.estimators.smoothing import Smoothing

# Multiples of the bandwidth. A narrower pair makes bands wider, and a wider one misses corners.
_NARROW, _WIDE = math.sqrt(0.8), math.sqrt(1.6)
_CORNER = 0.9  # the power of h in the error at a cusp; it is 1 only in the limit
_SIGN_DRAWS = 2000  # which fix a simultaneous band's level to about half a percent
_TINY = 1e-100


def kernel_limits(
    heights: Callable[[Sample, Floats], Floats],
    batches: Batches,
    queries: Floats,
    level: float,
    joint: bool,
    rng: np.random.Generator,
) -> Floats:
    """The limits for the mean of `heights`; if `joint`, to hold at all of the points at once."""
    sample, m = batches.sample, len(queries)
    # A few of the data ride along, to show how much one visit adds to the estimate.
    points = np.vstack([queries, sample.probe(32).points])
    whole = heights(sample, points)
    unit = whole.max()  # so that squares cannot overflow
    (mean, at_corner), variance = whole / unit, np.empty(len(points))
    signs = rng.choice([-1.0, 1.0], (_SIGN_DRAWS * joint, len(batches.rows)))
    largest = np.zeros(len(signs))
    for part in slices(len(points), POINTS_AT_ONCE):
        values = [heights(sample.take(rows), points[part])[0] for rows in batches.rows]
        deviations = batches.deviations(np.array(values) / unit)
        variance[part] = np.sum(deviations**2, axis=0)
        standardised = deviations / np.sqrt(variance[part] + _TINY)
        for some in slices(min(part.stop, m) - part.start, 512):
            largest = np.maximum(largest, np.abs(signs @ standardised[:, some]).max(axis=1))

    critical = _joint_critical(batches, largest, level, m) if joint else batches.student(level)
    visit = float(np.median(variance[m:] / mean[m:].clip(_TINY))) + _TINY
    limits = _count_limits(mean.clip(0), variance, visit, critical)
    limits += [(at_corner - mean).clip(max=0), (at_corner - mean).clip(min=0)]
    return np.asarray(unit * limits[:, :m])


def smoothed(refit: Smoothing, sample: Sample, points: Floats) -> Floats:
    """The estimate itself, in the form that `corrected` gives."""
    return np.tile(refit(sample).pdf(points), (2, 1))


def corrected(refit: Smoothing, sample: Sample, points: Floats) -> Floats:
    """Two rows: the estimate less its smoothing error, if f is smooth and if it has a corner.

    Where the density is smooth, the smoothing error grows like h², and the line through the
    estimates at two bandwidths leads back to the truth. At a corner it grows nearly like h.
    """
    narrow, wide = (refit.scaled(k)(sample).pdf(points) for k in (_NARROW, _WIDE))
    return np.array([narrow + (narrow - wide) / ((_WIDE / _NARROW) ** k - 1) for k in (2, _CORNER)])


def _joint_critical(batches: Batches, largest: Floats, level: float, n_points: int) -> float:
    """The multiplier-t critical value, from each draw's `largest` standardised signed sum."""
    # Random signs leave the sum of squares as it is, so the sum z fixes Student's ratio.
    z, freedom = float(np.quantile(largest, level)), batches.freedom
    ratio = z * math.sqrt(freedom / max(freedom + 1 - z**2, _TINY))
    bonferroni = batches.student(1 - (1 - level) / n_points)
    return min(max(ratio, batches.student(level)), bonferroni)


def _count_limits(mean: Floats, variance: Floats, visit: float, critical: float) -> Floats:
    """Limits for a sum of a Poisson number of visits, each of which adds variance / mean.

    One imagined `visit` of the typical size keeps that ratio sensible where no data fell.
    """
    size = (variance + visit**2) / (mean + visit)
    visits, sides = mean / size + 0.5, np.array([[-1], [1]])  # the half is Jeffreys' prior
    # Wilson and Hilferty's approximation to the quantiles of a gamma distribution.
    root = 1 - 1 / (9 * visits) + sides * critical / (3 * np.sqrt(visits))
    return np.asarray(size * visits * root.clip(0) ** 3)
