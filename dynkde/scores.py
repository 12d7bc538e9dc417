"""How good a probabilistic forecast was, judged on data that it has not seen.

A `forecast` is a fitted `ConditionalKDE` with its `given` values, or anything with `logpdf` and
`cdf`: a `Density`, or a scipy law whose parameters may hold one entry for each outcome. The scores
come one for each outcome, so that two forecasts can be compared pair by pair. Lower is better.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynkde.conditional import ConditionalKDE
from dynkde.conditional.forecasts import Forecasts
from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import as_floats, as_sample, probability

_ROUNDS, _SPLITS = 20, 3  # enough for a forecast that misses by thousands of its own widths
_MOST_PAIRED = 1000  # normal laws in a mixture; with more, the integral is quicker than all pairs
_MOST_LOST = 3e-6  # of a forecast's mass, for its closed form to be as good as the integral


def log_score(forecast: Any, y: ArrayLike, given: ArrayLike | None = None) -> Floats:
    """−log f(y) for each outcome, with f scaled to mass 1.

    Examples
    --------
    >>> import dynkde as dk
    >>> from scipy.stats import norm
    >>> dk.scores.log_score(norm(0, 1), [0, 2]).round(3).tolist()
    [0.919, 2.919]
    """
    y = _checked(forecast, "logpdf", y, given)
    if given is None:
        return np.asarray(-forecast.logpdf(y))
    return np.asarray(forecast._ask(Forecasts.log_score, y, given, by_row=True))


def crps(forecast: Any, y: ArrayLike, given: ArrayLike | None = None) -> Floats:
    """The continuous ranked probability score ∫(F(u) − 1[u ≥ y])² du, in the units of y.

    The forecast may also be an ensemble: an array with a row of members for each outcome, or one
    row for all. Then F is their empirical distribution function, and for a single member the score
    is the absolute error. A `ConditionalKDE` has a closed form, unless it is nearly as wide as
    `support_y`. Otherwise the integral is adaptive, and good to 1e-4 of the score.

    Returns
    -------
    ndarray
        One score for each outcome.

    Raises
    ------
    ValueError
        If an outcome or a member is missing, or the shapes do not match.

    References
    ----------
    Gneiting and Raftery (2007), Strictly proper scoring rules, prediction, and estimation.

    Examples
    --------
    >>> import dynkde as dk
    >>> from scipy.stats import norm
    >>> dk.scores.crps(norm(0, 1), [0, 2]).round(3).tolist()
    [0.234, 1.453]
    >>> dk.scores.crps([[1, 3], [5, 5]], [2, 2]).tolist()
    [0.5, 3.0]
    """
    if given is None and not hasattr(forecast, "cdf") and np.ndim(forecast):
        return _ensemble_crps(as_floats(forecast, "the ensemble"), _outcomes(y))
    y = _checked(forecast, "cdf", y, given)
    if given is None:
        return _integrated_crps(forecast.cdf, y)
    return np.asarray(forecast._ask(_mixture_crps, y, given, by_row=True, exact=forecast.exact))


def _mixture_crps(laws: Forecasts, y: Floats, which: Indices) -> Floats:
    is_paired = len(laws.weights) <= _MOST_PAIRED
    scores = laws.crps(y, which) if is_paired else np.empty(len(y))
    if len(rest := np.flatnonzero((laws.lost[which] > _MOST_LOST) | (not is_paired))):

        def cdf(u: Floats) -> Floats:
            return laws.cdf(u.ravel(), np.resize(which[rest], u.size)).reshape(u.shape)

        scores[rest] = _integrated_crps(cdf, y[rest])
    return scores


def _ensemble_crps(members: Floats, y: Floats) -> Floats:
    """E|X − y| − E|X − X′| / 2, with the second term from the sorted members."""
    is_unclear = members.shape == y.shape != (1,)
    members = np.sort(np.atleast_2d(members))
    if is_unclear or members.ndim > 2 or len(members) not in (1, len(y)) or not members.size:
        raise ValueError(
            f"an ensemble needs shape ({len(y)}, members), with a row for each outcome, or "
            "(1, members) for all; point forecasts are a column, forecast[:, None]"
        )
    if not np.isfinite(members).all():
        raise ValueError("the ensemble has missing or infinite members")
    size, centre = members.shape[1], members[:, members.shape[1] // 2]
    members, y = members - centre[:, None], y - centre
    half_spread = members @ (2 * np.arange(size) + 1 - size) / size**2
    if len(members) > 1:
        return np.asarray(np.abs(members - y[:, None]).mean(axis=1) - half_spread)
    # One ensemble for all outcomes, such as the climate, needs no table of every pair.
    below, sums = np.searchsorted(members[0], y), np.append(0, np.cumsum(members))
    return np.asarray((y * (2 * below - size) + sums[-1] - 2 * sums[below]) / size - half_spread)


def _integrated_crps(cdf: Callable[[Floats], Floats], y: Floats) -> Floats:
    """The integral over the distance from each outcome, whatever its scale.

    The integrand falls, so an interval's width times the fall across it bounds its error. Each
    round splits the worst intervals of every outcome, and Gauss's three-point rule finishes.
    """

    @np.errstate(over="ignore")
    def integrand(distance: Floats) -> Floats:
        below, above = cdf(np.array([y - distance, y + distance]))
        squares = below**2 + (1 - above) ** 2
        return np.where(squares > 1e-14, squares, 0)  # a cdf may stop just short of 1

    edges = np.logspace(-60, 60, 21)[:, None] + np.zeros(len(y))
    heights, columns = integrand(edges), np.arange(len(y))
    intervals = np.array([edges[:-1], edges[1:], heights[:-1], heights[1:]])
    for _ in range(_ROUNDS):
        a, b, at_a, at_b = intervals
        worst = np.argpartition((a - b) * (at_a - at_b), _SPLITS, axis=0)[:_SPLITS]
        a, b, at_a, at_b = intervals[:, worst, columns]
        at_middle = integrand(middle := np.sqrt(a * b))
        intervals[:, worst, columns] = a, middle, at_a, at_middle
        intervals = np.hstack([intervals, [middle, b, at_middle, at_b]])
    a, b = intervals[:2]
    rule = zip(*np.polynomial.legendre.leggauss(3), strict=True)
    means = sum(weight / 2 * integrand(a + (b - a) * (1 + node) / 2) for node, weight in rule)
    return np.asarray(((b - a) * means).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Calibration:
    """The probability integral transforms F(y), which are uniform if the forecasts are right.

    Attributes
    ----------
    pit
        F(y) for each outcome.
    distance
        The largest gap between their empirical distribution function and the uniform one.
    p_value
        That of the Kolmogorov-Smirnov test. It assumes independent transforms, as one-step
        forecasts give if they use all that the past has to tell.

    Examples
    --------
    >>> import dynkde as dk
    >>> from scipy.stats import uniform
    >>> dk.scores.calibration(uniform(0, 10), [1, 4, 6, 9]).coverage(0.5)
    0.5
    """

    pit: Floats = field(repr=False)
    distance: float
    p_value: float

    def coverage(self, level: float) -> float:
        """The share of outcomes that fell in their central interval of probability `level`."""
        return float(np.mean(np.abs(self.pit - 0.5) <= probability("level", level) / 2))


def calibration(forecast: Any, y: ArrayLike, given: ArrayLike | None = None) -> Calibration:
    """Check whether events that were given probability p happened that often.

    Examples
    --------
    >>> import dynkde as dk
    >>> from scipy.stats import norm
    >>> y = np.random.default_rng(0).normal(size=2000)
    >>> overconfident = dk.scores.calibration(norm(0, 0.5), y)
    >>> round(overconfident.coverage(0.9), 1), overconfident.p_value < 0.001
    (0.6, True)
    """
    from scipy.stats import kstest

    y = _checked(forecast, "cdf", y, given)
    pit = forecast.cdf(y) if given is None else forecast._ask(Forecasts.cdf, y, given, by_row=True)
    test = kstest(pit, "uniform")
    return Calibration(pit, float(test.statistic), float(test.pvalue))


def _outcomes(y: ArrayLike) -> Floats:
    outcomes = as_sample(y if np.ndim(y) else np.ravel(y), name="y").points
    if outcomes.shape[1] > 1:
        raise ValueError(f"y must hold one number for each outcome; got shape {outcomes.shape}")
    return outcomes[:, 0]


def _checked(forecast: Any, name: str, y: ArrayLike, given: ArrayLike | None) -> Floats:
    """The outcomes, for a forecast that needs the method `name`."""
    if isinstance(forecast, ConditionalKDE) != (given is not None):
        raise ValueError("pass given= if, and only if, the forecast is a ConditionalKDE")
    if not hasattr(forecast, name):
        raise ValueError(f"the forecast needs a {name} method; got {type(forecast).__name__}")
    outcomes = _outcomes(y)
    if given is not None and len(np.atleast_1d(given)) != len(outcomes):
        raise ValueError(f"given needs one row for each of the {len(outcomes)} outcomes")
    return outcomes
