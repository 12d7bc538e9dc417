"""The invariant density of a one-dimensional map that is interpolated from a noise-free orbit."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.chains.mesh import cell_of
from dynkde.dynamics.interpolated.interpolated_map import VERTICES, interpolate_map
from dynkde.dynamics.interpolated.local_polynomials import LocalPolynomials, fit_polynomials
from dynkde.dynamics.interpolated.transition import MapTransition
from dynkde.dynamics.interpolated.ulam import LEVELS, BrokenLine
from dynkde.dynamics.judge import check_density
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.progress import progress

CELLS = 2**17  # so many that the mesh's error is seldom above the map's
_REFITS, _KEPT = 12, 2 / 3  # of the steps; that about doubles the errors of a polynomial
_MOST_MOVED = 6  # times the median; a refit that moves further has lost what all the steps show
_WIDEST = 1e40  # a range beyond this overflows a fifth divided difference
_SCREEN_ROWS = 2048  # a tenth of a millisecond
_MOST_LEFT = 0.85  # of a line's error; the logistic map reaches this at noise of 0.12
_MOST_UNEXPLAINED = 0.2  # of the steps; beyond this a smoother does as well
_LEAST_EXPANSION = 0.02  # in mean log slope; sorted rows and rotations give 0
# A misplaced point costs a few times 1 / n, and a smoother's error can be as low as 1 / √n. So
# the points left out, in all as strays or in one interval by thinning, are limited in units of √n.
_MOST_STRAYS, _MOST_CROWDING = 0.2, 0.25
# On the second, where the rivals are weak: a smoother without bounds, and splines across breaks.
_LEEWAY = 9


def fit_interpolated(
    sample: Sample, domain: Support, cells: int = CELLS, splines_follow: bool = False
) -> Estimate:
    """The fixed point of the transfer operator of the map that the sample's steps lie on.

    If `splines_follow`, a smooth map that is slightly blurred is left to the state-space model.

    Raises
    ------
    Declined
        If the data, which are one unweighted column, are not a noise-free chaotic orbit.
    """
    x, y = (sample.points[rows, 0] for rows in sample.lagged(1))
    require_curve(x, y)
    if not 1 / _WIDEST < np.ptp(x) < _WIDEST:
        raise Declined("the data's units are too large or too small; rescale them")
    fits = fit_polynomials(x, y)
    rule = interpolate_map(fits, np.r_[domain.low, domain.high])
    has_rival = domain.has_boundary or (splines_follow and not len(rule.breaks))
    _check_map(rule, fits, x, y, 1 if has_rival else _LEEWAY)
    model = MapTransition(rule, np.quantile(x, LEVELS), domain, cells)
    check_density(model.stationary(), sample)
    reason = "each value fixes the next"
    made = Provenance("interpolated map", reason, sample, dynamics=model, mirrored=True)
    return Estimate(model.stationary(), replace(made, replicates=partial(_refits, made, cells)))


def _refits(made: Provenance, cells: int, count: int, rng: np.random.Generator) -> list[Estimate]:
    """Maps through part of the steps, on half the vertices: they move by about the fit's error."""
    x, y = (made.data.points[rows, 0] for rows in made.data.lagged(1))
    best, models = made.dynamics.stationary(), []
    support, edges = np.r_[best.domain.low, best.domain.high], best.ppf(LEVELS)
    for _ in progress(range(min(count, _REFITS)), "refitting the map"):
        kept = rng.random(len(x)) < _KEPT
        with suppress(Declined):
            rule = interpolate_map(fit_polynomials(x[kept], y[kept]), support, VERTICES // 2)
            models.append(MapTransition(rule, np.quantile(x[kept], LEVELS), best.domain, cells))
    moves = [np.abs(np.diff(each.stationary().cdf(edges) - LEVELS)).sum() for each in models]
    usual = np.flatnonzero(moves <= _MOST_MOVED * np.median(moves))
    return [Estimate(models[k].stationary(), replace(made, dynamics=models[k])) for k in usual]


def require_curve(x: Floats, y: Floats) -> None:
    """Decline unless neighbouring x have y far closer together than a straight line explains.

    This is the quick screen for every model of a map of the line.
    """
    if len(x) < 2:
        raise Declined("there are no steps to learn from")
    x, y = (each[:: 1 + len(x) // _SCREEN_ROWS] for each in (x, y))
    x, y = ((each - each.mean()) / (np.ptp(each) or 1) for each in (x, y))
    near, line = np.diff(y[np.argsort(x)]) / np.sqrt(2), y - x * (x @ y) / (x @ x or 1)
    if np.abs(near).mean() >= _MOST_LEFT * np.abs(line).mean():
        raise Declined("no curve predicts the next value much better than a line does")


def _check_map(
    rule: BrokenLine, fits: LocalPolynomials, x: Floats, y: Floats, leeway: float
) -> None:
    """Decline unless `rule` predicts each y from its x, stretches, and is known finely enough."""
    order, root = np.argsort(x), np.sqrt(len(x))
    x, y = x[order], y[order]
    explained = rule.resolves(x) & (np.abs(rule(x) - y) <= fits.resolution)
    if explained.mean() < 1 - _MOST_UNEXPLAINED:
        raise Declined(f"a curve explains only {explained.mean():.0%} of the steps")
    if fits.strays > _MOST_STRAYS * root:
        raise Declined(f"{fits.strays} steps leave the curve; if they join orbits, pass groups=")

    # Sorted rows, trends and rotations lie on curves too, but only stretching mixes a density.
    intervals, slopes = cell_of(fits.x, x), np.abs(np.diff(fits.y) / np.diff(fits.x))
    unbroken = explained & ~np.isin(intervals, cell_of(fits.x, rule.breaks))
    if np.log(slopes[intervals[unbroken]].clip(1e-9)).mean() < _LEAST_EXPANSION:
        raise Declined("the map does not pull nearby points apart, so it is not chaotic")

    too_crowded = np.bincount(intervals).max() > 2 + _MOST_CROWDING * root * leeway
    too_coarse = np.spacing(np.abs(x).max()) > 1e-9 * np.ptp(x)  # float64 could not hold the mesh
    if too_crowded or too_coarse:
        raise Declined("noise, rounding or repeats blur the map too much")
