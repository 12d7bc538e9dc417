"""Fit x′ = m(x) + q ε to observations y = x + σ η: the map, the states and both noise levels.

With a the slope of m, the error of predicting one observation from the last is close to
r = σ (η′ − a η) + q ε. Each η enters two errors in a row, so their covariance is tridiagonal, with
σ² (1 + a²) + q² on the diagonal and −σ² a beside it. Only observation noise fills the second
place, and that tells the two kinds apart. Gauss-Newton repeats this linearisation about the latest
states, at a cost in proportion to n.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize_scalar
from scipy.special import ndtri

from dynkde.data.chunks import Floats, Indices
from dynkde.dynamics.interpolated.fit import require_curve
from dynkde.dynamics.noise.branches import (
    blurred,
    borders,
    find_branches,
    improve,
    keep_branches,
    nearest_branch,
)
from dynkde.dynamics.noise.curve import Splines
from dynkde.estimators.estimate import Declined
from dynkde.progress import progress

_SWEEPS, _MOST_SWEEPS = 5, 30  # of Gauss-Newton: after the last change of branches, and in all
_FIRST_INTERVALS = 24  # between knots
_SPLIT_AFTER = 2  # sweeps; before that the errors lean because the noise has flattened the curve
_LEAST_FOLLOWED = 0.3  # of the steps; the first branch of the Gauss map has 0.42
_STEEP, _LEAST_STEEP_SHARE = 1.1, 0.2  # a stationary linear process has no slope above 1
_FINEST = 1e-8  # of the range: the normal equations cannot resolve less noise


@dataclass(frozen=True, eq=False)
class Errors:
    """The prediction errors of some steps, and the shape of their covariance.

    `linked` says which steps start where the one before ended. `slack` is the variance that the
    map's curvature adds.
    """

    values: Floats
    slopes: Floats
    linked: Floats
    slack: Floats

    def variances(self, share: float) -> Floats:
        """The diagonal, where σ² + q² is 1 and q² is `share`."""
        return (1 - share) * (1 + self.slopes**2) + share + self.slack

    def whiten(self, share: float, columns: Floats, back: bool = False) -> tuple[Floats, float]:
        """L⁻¹ `columns` (or L⁻ᵀ, if `back`) and log det L, for the Cholesky factor L."""
        beside = -(1 - share) * self.slopes[1:] * self.linked
        pivots, ratios, _ = lapack.dpttrf(self.variances(share), beside)
        roots = np.sqrt(pivots)
        band = np.array([roots, np.r_[ratios, 0] * roots])
        return lapack.dtbtrs(band, columns, "L", "T" if back else "N")[0], np.log(roots).sum()

    def best_share(self) -> float:
        """The likeliest share of process noise; none, unless it pays its price in BIC."""

        def deviance(q: float) -> float:  # minus twice the log likelihood, at the best σ² + q²
            white, log_det = self.whiten(q**2, self.values)
            return float(len(white) * np.log(white @ white + _FINEST**2) + 2 * log_det)

        best = minimize_scalar(deviance, bounds=(0, 1), options={"xatol": 0.01})
        return best.x**2 if deviance(0) - best.fun > np.log(len(self.values)) else 0.0


@dataclass(frozen=True, eq=False)
class StateSpaceFit:
    """The fitted model. `rows` are where the steps that it explains start, on these `branches`."""

    splines: Splines
    coefficients: Floats
    root: Floats
    noise: float
    kicks: float
    share: float
    states: Floats
    rows: Indices
    branches: Indices
    errors: Errors


def fit_states(y: Floats, rows: Indices) -> StateSpaceFit:
    """Fit the model to the steps from `y[rows]` to `y[rows + 1]`. The range of y is about 1."""
    now, then = y[rows], y[rows + 1]
    require_curve(now, then)
    splines, coefficients, branch, scale = _first_curve(now, then)
    states, share, calm = y, 0.5, 0
    for _ in progress(range(_MOST_SWEEPS), "separating noise from dynamics"):
        # Which branch each step is on, and which steps the curve does not explain.
        x, noise = states[rows], scale * (1 - share) ** 0.5
        home = splines.crossings(coefficients, borders(x, branch)).searchsorted(x)
        branch, distances = nearest_branch(splines, coefficients, now, then, home, scale, share)
        _, slopes, bends = splines.at(coefficients, x, np.where(branch < 0, home, branch))
        targets, intervals = then - slopes * (now - x), splines.intervals
        if calm == _SPLIT_AFTER:
            spreads = scale * np.sqrt(1 + (1 - share) * slopes**2)
            if better := improve(splines, x, branch, targets, spreads, noise):
                (intervals, branch), calm = better, 0
        if calm > _SPLIT_AFTER:
            branch[blurred(x, distances)] = -1
        splines, branch = keep_branches(x, branch, intervals)
        if np.mean(kept := branch >= 0) < _LEAST_FOLLOWED:
            raise Declined(f"a curve explains only {kept.mean():.0%} of the steps")
        slack = ((1 - share) * bends * scale) ** 2 / 2 + (_FINEST / scale) ** 2
        used, targets = rows[kept], targets[kept]
        errors = Errors(targets, slopes[kept], np.diff(used) == 1, slack[kept])

        # Generalised least squares for the map, then the two levels, then the states.
        design = splines.design(x[kept], branch[kept])
        white = [errors.whiten(share, each)[0] / scale for each in (design, targets)]
        coefficients, root, parameters = splines.solve(*white)
        errors = replace(errors, values=targets - design @ coefficients.ravel())
        share, before = errors.best_share(), scale
        innovations = errors.whiten(share, errors.values)[0]
        scale = float(innovations @ innovations / max(len(used) - parameters, 1)) ** 0.5
        if scale < _FINEST:
            raise Declined("the steps follow a curve with no noise to speak of")
        pull = (1 - share) * errors.whiten(share, innovations, back=True)[0]
        states = y.copy()
        states[used + 1] -= pull
        states[used] += errors.slopes * pull
        calm += 1
        if calm >= _SWEEPS and scale > 0.98 * before:
            break
    levels = scale * (1 - share) ** 0.5, scale * share**0.5, share
    return StateSpaceFit(splines, coefficients, root, *levels, states, used, branch[kept], errors)


def _first_curve(now: Floats, then: Floats) -> tuple[Splines, Floats, Indices, float]:
    """Plain regression of each value on the last, and the size of its errors."""
    splines, branch = keep_branches(now, find_branches(now, then), _FIRST_INTERVALS)
    steps = np.lexsort((now, branch))[np.sum(branch < 0) :]
    x, y = now[steps], then[steps]
    scatter = max(float(np.std(np.diff(y))), _FINEST)
    coefficients = splines.solve(splines.design(x, branch[steps]) / scatter, y / scatter)[0]
    heights, slopes, _ = splines.at(coefficients, x, branch[steps])
    if np.mean(np.abs(slopes) > _STEEP) < _LEAST_STEEP_SHARE:
        raise Declined("the steps do not pull nearby values apart, so noise looks like memory")
    scale = np.median(np.abs(y - heights) / np.hypot(1, slopes)) / ndtri(0.75)
    return splines, coefficients, branch, max(scale, _FINEST)
