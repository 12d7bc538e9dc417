"""A confidence interval for one number: an expectation, or a property of the dynamics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynkde.bands.percentiles import as_estimate, percentiles, replicates
from dynkde.data.batches import Batches, episodes, warn_if_short
from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, probability
from dynkde.data.sample import Sample
from dynkde.estimators.estimate import Estimate


@dataclass(frozen=True)
class Interval:
    """A confidence interval, as `confidence_interval` returns it.

    Attributes
    ----------
    estimate, low, high
        The estimated value and the limits: floats, or arrays for several timescales.

    Examples
    --------
    >>> import dynkde as dk
    >>> operator = dk.TransferOperator().fit(dk.maps.ar1(0.5).orbit(2000, rng=0))
    >>> slowest = dk.confidence_interval(operator, dynamics=lambda model: model.timescales(1)[0])
    >>> slowest.low < 1.44 < slowest.high
    True
    """

    estimate: float | Floats
    low: float | Floats
    high: float | Floats


def confidence_interval(
    estimate: Estimate,
    g: Callable[[Floats], ArrayLike] | None = None,
    confidence_level: float = 0.95,
    rng: Seed = 0,
    *,
    dynamics: Callable[[Any], ArrayLike] | None = None,
) -> Interval:
    r"""A confidence interval for :math:`\int g f`, or for a property of the dynamics.

    The interval covers the true value, whatever the bandwidth. For a `KDE` it is that of batch
    means for the time average of :math:`g(x_i)`, which has no smoothing error; for the share of a
    region, in Wilson's form with the effective sample size. An estimate that removed noise or used
    the dynamics gets the percentiles of its replicates. Either interval is widened, if need be, to
    contain the estimate. A rounded value counts as spread evenly over the interval that it
    stands for, so put the edges of a region halfway between the values of a coarse scale.

    Parameters
    ----------
    estimate
        A fitted `KDE` or `TransferOperator`, what `invariant_density` returns, or a `marginal`.
    g
        A function of an array of points, as for `Density.expect`. If it is true in a region and
        false elsewhere, the interval is for that region's share.
    confidence_level
        The probability of covering.
    rng
        A seed or a generator.
    dynamics
        In place of `g`: a function of the estimate's model of one step, such as
        ``lambda model: model.lyapunov()`` or ``lambda model: model.timescales(2)``.

    Returns
    -------
    Interval
        With `estimate`, `low` and `high`.

    Raises
    ------
    ValueError
        If `g` is not finite on the data, or `dynamics` is asked of an estimate that has none.

    Warns
    -----
    UserWarning
        If the series is too short, for its memory, to show its own variability.

    Examples
    --------
    >>> import dynkde as dk
    >>> kde = dk.KDE().fit(dk.maps.ar1(0.9).orbit(5000, rng=0))
    >>> share = dk.confidence_interval(kde, lambda x: x > 0)
    >>> 0.4 < share.low < 0.5 < share.high < 0.6
    True
    """
    estimate = as_estimate(estimate)
    made, generator = estimate.provenance_, np.random.default_rng(rng)
    level = probability("confidence_level", confidence_level)
    if (g is None) == (dynamics is None) or not callable(g or dynamics):
        raise ValueError(
            "give one function: either g, such as lambda x: x > 0, or dynamics, such as "
            "dynamics=lambda model: model.lyapunov()"
        )
    if dynamics is not None and made.dynamics is None:
        raise ValueError(f"the method {made.method!r} used no model of the dynamics: {made.reason}")

    def measure(fit: Any) -> Floats:
        return np.asarray(fit.expect(g) if dynamics is None else dynamics(fit.dynamics), float)

    value = measure(estimate)
    if g is not None and made.describes_data:
        low, high = _time_average_limits(
            estimate.domain.admit(made.data.untied), g, level, generator
        )
    else:
        draws = np.array([measure(fit) for fit in replicates(made, level, generator)])
        low, high = percentiles(np.r_[draws, 2 * value - draws] if made.mirrored else draws, level)
    found = value, np.minimum(low, value), np.maximum(high, value)
    return Interval(*(float(each) if value.ndim == 0 else each for each in found))


def _time_average_limits(
    sample: Sample, g: Callable[[Floats], ArrayLike], level: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Batch means for the average of g over the data."""
    points = sample.points[:, 0] if sample.ndim == 1 else sample.points
    values = np.broadcast_to(np.asarray(g(points.copy()), float), len(sample))
    if not np.isfinite(values).all():
        raise ValueError(f"g is not finite at {np.sum(~np.isfinite(values))} of the data")
    warn_if_short(sample)
    batches, terms = Batches.of(sample, None, rng), values * sample.masses
    means = np.array([[terms[rows].sum()] for rows in batches.rows]) / batches.shares[:, None]
    mean, error = float(terms.sum()), float(np.linalg.norm(batches.deviations(means)))
    t = batches.student(level)
    if not np.isin(values, (0, 1)).all():
        return mean - t * error, mean + t * error
    # Wilson's interval stays within [0, 1], and is not empty for a region that was never visited.
    size = mean * (1 - mean) / error**2 if np.ptp(means) > 1e-9 else episodes(sample)
    pull = t**2 / size
    half = np.sqrt(pull * max(mean * (1 - mean), 0) + pull**2 / 4)
    return (mean + pull / 2 - half) / (1 + pull), (mean + pull / 2 + half) / (1 + pull)
