"""What a noisy series says about its noise and its map, and whether that deserves belief."""

from dataclasses import dataclass, replace

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.interpolated.transition import MapTransition
from dynkde.dynamics.interpolated.ulam import LEVELS, BrokenLine
from dynkde.dynamics.noise.branches import MOST_INTERVALS, borders, find_branches
from dynkde.dynamics.noise.states import Errors, StateSpaceFit, fit_states
from dynkde.estimators.estimate import Declined

_FEWEST_STEPS, _MOST_ROWS = 100, 2**17  # fewer cannot show a curve, and more cost seconds
_FENCE = 0.05  # of the central range; further out a lone value would bend the curve to itself
_SEEN, _SURE = 3.0, 4.0  # standard errors: to show noise or memory, and to contradict the level
_MOST_MEMORY = 0.09  # the correlation that the linearisation alone can leave in the errors
_MISFIT_MEMORY = 2  # times that, which a misfit branch can give and yet leave the level right
_LEVEL_SLACK = 0.2  # of σ²: the bias that the linearisation has at a few percent of noise
# Of the range. Such errors are mostly rounding, which is neither even nor independent where the
# map is flat. Whatever they are, they hardly change the density.
_FAINT = 4e-4
_WHOLE = 0.95  # of the steps; a map that explains fewer is not run
_MOST_KICKS = 1.5  # of σ; with more process noise its law matters, and we assume a normal one
_LEAST_KICKS = 1e-5  # of the range; the even mesh that kicks need would blur more than they do
_MOST_NOISE = 0.025  # of the range; with more, the map is too vague to do better than deconvolution
_BEYOND = 20  # mean spacings beyond the states; a thin end of the density may reach so far unseen
_CELLS = 70  # over √σ, which keeps the mesh's error to a fifth of the posterior's


class MapPosterior:
    """The normal posterior of a fitted map, whose states are in units of (x − origin) / unit.

    It is uncertain in `size` ways: in its coefficients, and in the `joins` of its branches.
    """

    def __init__(self, fit: StateSpaceFit, origin: float, unit: float, domain: Support) -> None:
        self.origin, self.unit, self.domain = origin, unit, domain
        self.kicks = unit * fit.kicks * (fit.kicks > _LEAST_KICKS)
        self.splines, self.coefficients, self.root = fit.splines, fit.coefficients, fit.root
        x = np.sort(fit.states[fit.rows])
        self.joins = borders(fit.states[fit.rows], fit.branches)
        rank = x.searchsorted(self.joins)
        self.join_errors = (x[rank + 1] - x[rank - 2]) / 5  # it may lie anywhere between these
        margin = 3 * (fit.noise + fit.kicks) + _BEYOND / len(x)
        bounds = (np.r_[domain.low, domain.high] - origin) / unit
        self.ends = np.clip(x[[0, -1]] + [-margin, margin], *bounds)
        self.quantiles = origin + unit * np.quantile(x, LEVELS)
        self.cells = int(np.clip(_CELLS / np.sqrt(fit.noise), 2048, 8192))
        self.size = self.root.shape[1] + len(self.joins)

    def at(self, scores: Floats, fineness: float = 1.0) -> MapTransition:
        """The map that lies so many standard deviations from the mean in each of `size` ways."""
        of_curve, of_joins = np.split(scores, [self.root.shape[1]])
        coefficients = self.coefficients + (self.root @ of_curve).reshape(self.coefficients.shape)
        joins = self.splines.crossings(coefficients, self.joins + self.join_errors * of_joins)
        cuts = np.r_[self.ends[0], joins.clip(*self.ends), self.ends[1]]
        cells = int(fineness * self.cells)
        nodes = np.linspace(cuts[:-1], cuts[1:], cells // len(coefficients), axis=1)
        branch = np.repeat(np.arange(len(nodes)), nodes.shape[1])
        y = self.origin + self.unit * self.splines.at(coefficients, nodes.ravel(), branch)[0]
        x = (self.origin + self.unit * nodes).clip(self.domain.low, self.domain.high)
        x[:-1, -1] = np.nextafter(x[1:, 0], -np.inf)
        rule = BrokenLine(x.ravel(), y, x[1:, 0], kicks=self.kicks)
        return MapTransition(rule, self.quantiles, self.domain, cells)


@dataclass(frozen=True, eq=False)
class Separation:
    """The noise level and its standard error.

    `is_orbit` says that a map, with little process noise, explains the steps where it can be seen.
    If it can be seen nearly everywhere, it has a `posterior`.
    """

    noise: float
    error: float
    is_orbit: bool
    has_jumps: bool
    posterior: MapPosterior | None


def separate(sample: Sample, domain: Support) -> Separation:
    """Tell a one-dimensional series' observation noise from its dynamics, or raise `Declined`."""
    if sample.ndim > 1 or sample.weights is not None:
        raise Declined("a map is seen through noise only in one column, with equal weights")
    sample = sample if len(sample) <= _MOST_ROWS else sample.take(slice(_MOST_ROWS))
    y = domain.wrap(sample.points)[:, 0]
    origin, top = np.quantile(y, [0.01, 0.99])
    unit, rows = top - origin, sample.lagged(1)[0]
    is_near = np.abs(y - origin - unit / 2) < (0.5 + _FENCE) * unit
    rows = rows[is_near[rows] & is_near[rows + 1]]
    if len(rows) < _FEWEST_STEPS:
        raise Declined(f"it takes {_FEWEST_STEPS} steps between varied values to see a map")
    y = (y - origin) / unit
    fit = fit_states(y, rows)
    is_faint = np.hypot(fit.noise, fit.kicks) < _FAINT
    memory = 0 if is_faint else _memory(fit, y)
    if memory > _MISFIT_MEMORY:
        raise Declined("the errors of prediction depend on earlier values")
    variance, error = _moment_estimate(fit.errors, fit.share)
    plain, plain_error = _moment_estimate(_plain_errors(fit, y), fit.share)
    if plain <= _SEEN * plain_error:
        raise Declined("the errors of prediction show no observation noise")
    # Without process noise, a surplus can only come from uneven or correlated observation noise.
    miss = abs(variance - fit.noise**2) if fit.kicks else fit.noise**2 - variance
    # Process noise whose size depends on the state misleads the likelihood, but not the moments.
    agrees = fit.noise > 0 and (is_faint or miss < _SURE * error + _LEVEL_SLACK * variance)
    is_orbit = agrees and memory < 1 and fit.kicks < _MOST_KICKS * fit.noise
    is_whole = is_orbit and fit.noise < _MOST_NOISE and len(fit.rows) > _WHOLE * len(rows)
    has_spare_knots = fit.splines.intervals < MOST_INTERVALS  # a posterior cannot show their lack
    posterior = MapPosterior(fit, origin, unit, domain) if is_whole and has_spare_knots else None
    has_jumps = find_branches(y[rows], y[rows + 1]).max() > 0
    # The steps take rounding for noise too, but bins already allow for it.
    rounding = (sample.ties[0].step / unit) ** 2 / 12
    noise = max((fit.noise**2 if agrees else plain) - rounding, error) ** 0.5
    return Separation(unit * noise, unit * error / (2 * noise), is_orbit, has_jumps, posterior)


def _moment_estimate(errors: Errors, share: float) -> tuple[float, float]:
    """σ² and its standard error from E[r r′] = −σ² a, which holds for any process noise."""
    slopes, variances = errors.slopes[1:], errors.variances(share)
    weights = -slopes * errors.linked / (variances[:-1] * variances[1:])
    products, total = errors.values[:-1] * errors.values[1:], -weights @ slopes
    if not total:
        return 0.0, np.inf
    variance = float(weights @ products / total)
    return variance, float(np.linalg.norm(weights * (products + variance * slopes)) / total)


def _plain_errors(fit: StateSpaceFit, y: Floats) -> Errors:
    """Those of a regression that takes the observations for the states, as is right if σ is 0.

    Near a stable cycle, too steep a map with observation noise can mimic process noise.
    """
    now, then = y[fit.rows], y[fit.rows + 1]
    spreads = np.hypot(fit.noise, fit.kicks) * np.sqrt(fit.errors.variances(fit.share))
    design = fit.splines.design(now, fit.branches) / spreads[:, None]
    coefficients = fit.splines.solve(design, then / spreads)[0]
    heights, slopes, _ = fit.splines.at(coefficients, now, fit.branches)
    return replace(fit.errors, values=then - heights, slopes=slopes)


def _memory(fit: StateSpaceFit, y: Floats) -> float:
    """How well the value before last explains the errors. Over 1 suggests a hidden coordinate."""
    steps = np.flatnonzero(fit.errors.linked) + 1
    innovations = fit.errors.whiten(fit.share, fit.errors.values)[0]
    errors = innovations[steps[np.argsort(y[fit.rows[steps] - 1])]]
    alike = errors[1:] @ errors[:-1] / (errors @ errors + np.finfo(float).tiny)
    return float(alike / max(_MOST_MEMORY, _SEEN / np.sqrt(len(errors) + 1)))
