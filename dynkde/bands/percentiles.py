"""Error bars from replicates: densities that the truth could as well be."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from dynkde.data.batches import warn_if_short
from dynkde.data.chunks import Floats, slices
from dynkde.density import Density
from dynkde.estimators.estimate import Estimate, Provenance
from dynkde.progress import progress

POINTS_AT_ONCE = 2**14  # with a row for each batch or replicate, some tens of megabytes
_FEWEST_REPLICATES = 99  # the width of a 95% interval then varies by a tenth from seed to seed
_HIGHEST_LEVEL = 0.999  # which takes 5000 replicates


def as_estimate(estimate: Any) -> Estimate:
    """A fitted estimate; a model of one step stands for its invariant density."""
    if hasattr(type(estimate), "stationary"):
        estimate = estimate.stationary()
    if not isinstance(estimate, Estimate):
        raise ValueError(
            "an error bar needs an estimate from data, such as a fitted KDE or what "
            f"invariant_density returns; got {type(estimate).__name__}"
        )
    return estimate


def replicates(made: Provenance, level: float, rng: np.random.Generator) -> Iterator[Density]:
    """Enough replicates that about five fall outside an interval of this level."""
    if made.replicates is None:
        raise ValueError(f"the method {made.method!r} cannot give error bars for these data")
    if level > _HIGHEST_LEVEL:
        raise ValueError(
            f"the method {made.method!r} gets its error bars by simulation, so confidence_level "
            f"can be at most {_HIGHEST_LEVEL}; got {level}"
        )
    if made.dynamics is None:  # a model of the dynamics does not need the series to have mixed
        warn_if_short(made.data)
    wanted = max(round(5 / (1 - level)) - 1, _FEWEST_REPLICATES)
    return progress(made.replicates(wanted, rng), "replicates", wanted)


def percentiles(draws: Floats, level: float) -> Floats:
    """The lower and the upper limit of `draws`, along the first axis."""
    # One more draw would fall below the k-th of N with probability k / (N + 1): Weibull's rule.
    levels = [(1 - level) / 2, (1 + level) / 2]
    with np.errstate(invalid="ignore"):
        limits = np.quantile(draws, levels, axis=0, method="weibull")
    # Interpolation fails beside an infinite draw, such as a timescale that the data do not bound.
    return np.where(np.isnan(limits), np.quantile(draws, levels, axis=0, method="nearest"), limits)


def percentile_limits(
    estimate: Estimate, queries: Floats, level: float, joint: bool, rng: np.random.Generator
) -> Floats:
    """Pointwise percentiles; if `joint`, widened to hold that share of whole curves."""
    limits, moments = np.empty((2, 2, len(queries)))
    made = estimate.provenance_
    fits = list(replicates(made, level, rng))
    largest = np.zeros(n := len(fits) * (1 + made.mirrored))
    for part in slices(len(queries), POINTS_AT_ONCE):
        draws = np.array([fit.pdf(queries[part]) for fit in fits])
        if made.mirrored:
            draws = np.r_[draws, 2 * estimate.pdf(queries[part]) - draws].clip(0)
        limits[:, part] = percentiles(draws, level)
        roots = np.sqrt(draws.clip(max=1e300))  # which are nearly normal even in the tails
        mean, sd = moments[:, part] = roots.mean(axis=0), roots.std(axis=0)
        largest = np.maximum(largest, np.max(np.abs(roots - mean) / (sd + 1e-150), axis=1))
    if not joint:
        return limits
    # The truth has no part in the mean and the deviation, so it strays further than a replicate.
    z = np.quantile(largest, level, method="weibull")
    critical = z * np.sqrt(n / max(n - 1 - z**2, 1e-9))
    # A few wild replicates in a far tail must not widen the whole band past Bonferroni's.
    pointwise = ndtri((1 + level) / 2)
    critical = np.clip(critical, pointwise, -stdtrit(n - 1, (1 - level) / 2 / len(queries)))
    # Where the percentiles reach further than a normal law's, that side is widened in proportion.
    (mean, sd), sides = moments, np.array([[-1], [1]])
    reach = np.maximum(sd, sides * (np.sqrt(limits) - mean) / pointwise)
    return np.asarray((mean + sides * critical * reach).clip(0) ** 2)
