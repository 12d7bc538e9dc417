"""Many mixtures of normal laws side by side: what every conditional estimate gives at given x."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtr, ndtri

from dynkde.data.chunks import CHUNK, Floats, Indices, slices
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.sums.conditional import ROOT_2PI, bell

_REACH = 40.0  # widths, beyond which a normal law has no mass in float64
_CLOSE = 1e-3  # in Φ⁻¹(F); a last step from there leaves about its cube
_NODES = np.array([-_REACH, -4, -3, -2.2, -1.5, -0.9, -0.3, 0.3, 0.9, 1.5, 2.2, 3, 4, _REACH])
_MASSES = np.diff(ndtr((_NODES[1:] + _NODES[:-1]) / 2), prepend=0, append=1)
_ONE = 1 - 2**-53  # the last probability with a finite normal quantile


class Forecasts:
    """The densities Σ_k weights[k, j] N(centres[k, j], widths[k, j]²), one for each column j.

    Centres and widths that all columns share may be given as one column. Mass beyond a bound of
    the `domain` is reflected once. The share that then lies beyond the other bound is `lost`, and
    the rest is scaled up. Each method takes `which`, the column that goes with each value.
    Only `pdf`, `logpdf` and `mean` heed `log_mass`, which is 0 except for Priestley-Chao.
    """

    def __init__(
        self, domain: Support, weights: Floats, centres: Floats, widths: Floats, log_mass: Any = 0.0
    ) -> None:
        self.low, self.high = domain.low.item(), domain.high.item()
        self.bounds = bounds = [end for end in (self.low, self.high) if np.isfinite(end)]
        total, self.log_mass = weights.sum(axis=0), log_mass + np.zeros(weights.shape[1])
        if bounds:
            centres = centres.clip(self.low - widths, self.high + widths)  # so each keeps its mass
            centres = np.vstack([centres, *(2 * end - centres for end in bounds)])
            weights, widths = (np.vstack([each] * (1 + len(bounds))) for each in (weights, widths))
        self.centres, self.widths, self.mass = centres, widths, np.exp(self.log_mass)
        self._below = ndtr((self.low - centres) / widths) if bounds else np.zeros(1)
        self._inside = ndtr((self.high - centres) / widths) - self._below if bounds else np.ones(1)
        kept = (weights * self._inside).sum(axis=0)
        self.weights, self.lost = weights / kept, 1 - kept / total
        self._start = (self.weights * self._below).sum(axis=0)

    def pdf(self, y: Floats, which: Indices) -> Floats:
        """The density."""
        values = self._sum(lambda z, widths: bell(z) / widths, y, which)
        is_zero = (y < self.low) | (y > self.high) | (values < 1e-250)
        return np.where(is_zero, 0, values * self.mass[which])

    @np.errstate(divide="ignore", over="ignore")
    def logpdf(self, y: Floats, which: Indices) -> Floats:
        """Its logarithm, taken term by term where it underflows."""
        logs = np.log(self.pdf(y, which))
        for at in self._pieces(np.flatnonzero((logs < -600) & (y >= self.low) & (y <= self.high))):
            weights, centres, widths = self._columns(which[at])
            heights = np.log(np.where(weights > 1e-200, weights, 0) / (ROOT_2PI * widths))
            terms = heights - ((y[at] - centres) / widths) ** 2 / 2
            logs[at] = logsumexp(terms, axis=0) + self.log_mass[which[at]]
        return logs

    def log_score(self, y: Floats, which: Indices) -> Floats:
        """Minus the logarithm of the density, scaled to mass 1."""
        return self.log_mass[which] - self.logpdf(y, which)

    def cdf(self, y: Floats, which: Indices) -> Floats:
        """The probability of a value up to y."""
        values = self._sum(lambda z, _: ndtr(z), y, which) - self._start[which]
        return np.where(y <= self.low, 0, np.where(y >= self.high, 1, values.clip(0, 1)))

    def ppf(self, q: Floats, which: Indices) -> Floats:
        """The quantiles. For a first guess, each normal law is cut into a few point masses."""
        masses = self.weights.T[..., None] * _MASSES
        nodes = self.centres.T[..., None] + self.widths.T[..., None] * _NODES + 0 * masses
        nodes, masses = nodes.reshape(len(masses), -1), masses.reshape(len(masses), -1)
        order = nodes.argsort()
        nodes, masses = np.take_along_axis(nodes, order, 1), np.take_along_axis(masses, order, 1)
        ladder = masses.cumsum().reshape(masses.shape)  # each column starts where the last one ends
        goals = ladder[which, 0] + self._start[which] + q
        guess = np.interp(goals, (ladder - masses / 2).ravel(), nodes.ravel())
        ends = nodes[:, [0, -1]].T.clip(self.low, self.high)
        quantiles, inner = np.where(q > 0, self.high, self.low), np.flatnonzero((q > 0) & (q < 1))
        for at in self._pieces(inner):
            quantiles[at] = self._solve(ndtri(q[at]), which[at], guess[at], *ends[:, which[at]])
        return quantiles

    def mean(self) -> Floats:
        """The mean of every column."""
        low, high = (bell((end - self.centres) / self.widths) for end in (self.low, self.high))
        means = self._inside * self.centres + self.widths * (low - high)
        return np.asarray(self.mass * (self.weights * means).sum(axis=0))

    def crps(self, y: Floats, which: Indices) -> Floats:
        """E|X − y| − E|X − X′| / 2, with one more such term for the mirror image in each bound.

        That is exact unless some mass is `lost`, and then it errs by a few times that share.
        """
        weights, spread = self.weights * (1 - self.lost), np.zeros(len(self.lost))
        for k in range(len(weights) // (1 + len(self.bounds))):  # the laws that are no images
            widths = np.sqrt(self.widths[k] ** 2 + self.widths**2)
            apart = _mean_distance((self.centres[k] - self.centres) / widths, widths)
            spread += weights[k] * (weights * apart).sum(axis=0)
        inside = y.clip(self.low, self.high)
        miss = self._sum(_mean_distance, inside, which) * (1 - self.lost[which])
        miss -= sum(np.abs(inside - end) for end in self.bounds)
        return np.asarray(miss - spread[which] / 2 + np.abs(y - inside))

    def sample(self, which: Indices, rng: np.random.Generator) -> Floats:
        """One draw for each entry of `which`."""
        ladder = np.cumsum((self.weights * self._inside).T)  # column j climbs from j to j + 1
        picks = np.searchsorted(ladder, which + rng.random(len(which))) - which * len(self.weights)
        below, inside, centres, widths = (
            np.broadcast_to(each, self.weights.shape)[picks.clip(0, len(self.weights) - 1), which]
            for each in (self._below, self._inside, self.centres, self.widths)
        )
        z = ndtri(below + inside * rng.random(len(which))).clip(-_REACH, _REACH)
        return np.asarray((centres + widths * z).clip(self.low, self.high))

    @np.errstate(over="ignore", invalid="ignore")  # where the density is next to 0
    def _solve(self, goal: Floats, which: Indices, y: Floats, low: Floats, high: Floats) -> Floats:
        """Halley's method on Φ⁻¹(F(y)) = goal, whose left side is a line for one normal law.

        A step that would leave the bracket, or that fails to shrink, is replaced by bisection.
        """
        roots, todo, y, last = y.copy(), np.arange(len(y)), y.clip(low, high), high - low
        for _ in range(200):
            weights, centres, widths = self._columns(which)
            z = (y - centres) / widths
            level = ndtri(((weights * ndtr(z)).sum(axis=0) - self._start[which]).clip(1e-300, _ONE))
            heights, miss = weights / widths * bell(z), goal - level
            density = heights.sum(axis=0) + 1e-300
            step = miss * bell(level) / density  # Newton's, which the bend then corrects
            bend = miss * level - step * (heights * z / widths).sum(axis=0) / density
            step /= 1 + bend.clip(-1, 1) / 2
            low, high = np.where(miss > 0, y, low), np.where(miss > 0, high, y)
            is_close = np.abs(miss) < _CLOSE
            is_safe = (y + step >= low) & (y + step <= high) & (is_close | (np.abs(step) < last))
            step = np.where(is_safe, step, ~is_close * ((low + high) / 2 - y))
            roots[todo] = y + step
            if not len(go := np.flatnonzero(~is_close & (y + step != y))):
                break
            y, last = roots[todo[go]], 0.9 * np.abs(step[go])
            todo, goal, which, low, high = todo[go], goal[go], which[go], low[go], high[go]
        return roots

    def _sum(self, term: Callable[[Floats, Floats], Floats], y: Floats, which: Indices) -> Floats:
        """Σ_k weights · term(standardised y, widths)."""
        if self.centres.shape[1] == self.widths.shape[1] == 1:
            levels, level = np.unique(y, return_inverse=True)
            if len(levels) * len(self.lost) <= 4 * len(y):  # a grid, so a matrix product serves
                parts = (part[:, None] - self.centres.T for part in self._pieces(levels))
                terms = (term(part / self.widths.T, self.widths.T) for part in parts)
                return np.vstack([each @ self.weights for each in terms])[level, which]
        values = np.empty(len(y))
        for at in self._pieces(np.arange(len(y))):
            weights, centres, widths = self._columns(which[at])
            values[at] = (weights * term((y[at] - centres) / widths, widths)).sum(axis=0)
        return values

    def _columns(self, which: Indices) -> list[Floats]:
        arrays = self.weights, self.centres, self.widths
        return [each if each.shape[1] == 1 else each.take(which, axis=1) for each in arrays]

    def _pieces(self, values: Any) -> Iterator[Any]:
        return (values[part] for part in slices(len(values), CHUNK // len(self.weights) + 1))


def _mean_distance(z: Floats, width: Floats) -> Floats:
    """The mean distance of a normal law from a point that lies z widths from its centre."""
    return np.asarray(width * (z * (2 * ndtr(z) - 1) + 2 * bell(z)))


class ConditionalDensity(Density):
    """The distribution of y at one x: `Forecasts` with a single column."""

    def __init__(self, domain: Support, weights: Floats, centres: Floats, widths: Floats) -> None:
        self.domain, kept = domain, weights[:, 0] > 1e-200
        self.law = Forecasts(domain, weights[kept], centres[kept], widths[kept])

    def extent(self) -> tuple[Floats, Floats]:
        return self.ppf([1e-5]), self.ppf([1 - 1e-5])

    def knots(self) -> Floats:
        """Eight to a kernel's width, wherever there is a kernel that matters."""
        matters, knots = self.law.weights > 1e-12, []
        for width in np.unique(self.law.widths[matters]):
            centres = self.law.centres[matters & (self.law.widths == width)]
            cells = np.unique(np.rint((centres - centres[0]) / width))
            knots.append(centres[0] + width * np.unique(cells[:, None] + np.arange(-56, 57) / 8))
        return np.unique(np.concatenate(knots).clip(self.law.low, self.law.high))

    def highest_density_region(self, level: float) -> Floats:
        """The shortest set that has probability `level`, as rows `(start, end)`."""
        knots = self.knots()  # thousands of quantiles are far cheaper from a table
        return PiecewiseDensity.through(knots, self.pdf(knots)).highest_density_region(level)

    def _pdf(self, points: Floats) -> Floats:
        return self.law.pdf(points[:, 0], np.zeros(len(points), np.intp))

    def _logpdf(self, points: Floats) -> Floats:
        return self.law.logpdf(points[:, 0], np.zeros(len(points), np.intp))

    def _cdf(self, u: Floats) -> Floats:
        return self.law.cdf(u, np.zeros(len(u), np.intp))

    def _ppf(self, q: Floats) -> Floats:
        return self.law.ppf(q, np.zeros(len(q), np.intp))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.law.sample(np.zeros(n, np.intp), rng)
