"""A map as a penalised spline on each of its branches."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline

from dynkde.data.chunks import Floats, Indices

DEGREE = 5  # the map has to be right to a small part of the noise, which takes cubics many knots
_FEWEST_INTERVALS = 4  # on one branch
_ORDERS = (2, 3, 4, 5)  # of the differences that the penalty may take
_KINK, _NEAR = 0.5, 0.02  # a corner's least change of slope, and how far off its join may be
_UNDERSMOOTHING = 100  # errors are judged by a fit with so much less penalty, and so less bias
_ROUNDING = 1e-13  # a ridge that keeps the normal equations positive in float64
_PENALTIES = 10.0 ** np.arange(17)  # from none to speak of, to one that leaves only a polynomial

# Row p holds the coefficients of u**p in the B-splines that cover one interval, 0 <= u <= 1.
_UNIT = BSpline(np.arange(-DEGREE, DEGREE + 2), np.eye(DEGREE + 1), DEGREE)
_POWERS = np.array([_UNIT(0, p) / np.prod(np.arange(1.0, p + 1)) for p in range(DEGREE + 1)])


@dataclass(frozen=True, eq=False)
class Splines:
    """B-splines with even knots on each of the `spans`, continued beyond them as polynomials.

    Coefficients have the shape `(branches, size)`.
    """

    spans: Floats
    intervals: int  # between knots, shared among the branches

    @property
    def size(self) -> int:
        """The number of coefficients of one branch."""
        return max(self.intervals // len(self.spans), _FEWEST_INTERVALS) + DEGREE

    def _locate(self, x: Floats, branch: Indices) -> tuple[Indices, Floats, Floats]:
        """Each point's interval, its place in that interval, and the interval's width."""
        intervals = self.size - DEGREE
        width = (np.diff(self.spans)[:, 0] / intervals)[branch]
        place = (x - self.spans[branch, 0]) / width
        interval = place.clip(0, intervals - 1).astype(np.intp)
        return interval, place - interval, width

    def design(self, x: Floats, branch: Indices) -> Floats:
        """Every B-spline (column) at every point (row)."""
        interval, u, _ = self._locate(x, branch)
        values = _POWERS.T @ np.cumprod([np.ones(len(x)), *[u] * DEGREE], axis=0)
        matrix = np.zeros((len(self.spans) * self.size, len(x)))
        first = (branch * self.size + interval) * len(x) + np.arange(len(x))
        matrix.ravel()[first + len(x) * np.arange(DEGREE + 1)[:, None]] = values
        return matrix.T

    def at(self, coefficients: Floats, x: Floats, branch: Indices) -> tuple[Floats, Floats, Floats]:
        """The curve's height, slope and second derivative, by Horner's rule."""
        interval, u, width = self._locate(x, branch)
        windows = np.lib.stride_tricks.sliding_window_view(coefficients, DEGREE + 1, axis=1)
        pieces = (windows @ _POWERS.T).reshape(-1, DEGREE + 1).T
        piece = branch * (self.size - DEGREE) + interval
        height = slope = bend = np.zeros(len(x))
        for power in pieces[::-1]:
            height, slope, bend = height * u + power[piece], slope * u + height, bend * u + slope
        return height, slope / width, 2 * bend / width**2

    def crossings(self, coefficients: Floats, joins: Floats) -> Floats:
        """Move each join to where its two branches cross, if they do so nearby: at a corner."""
        left, moved = np.arange(len(joins)), joins
        for _ in range(2):  # of Newton's method
            sides = self.at(coefficients, moved, left), self.at(coefficients, moved, left + 1)
            apart, kink, _ = np.subtract(*sides)
            moved = moved - apart / np.where(np.abs(kink) > _KINK, kink, np.inf)
        return np.sort(np.where(np.abs(moved - joins) < _NEAR, moved, joins))

    def solve(self, design: Floats, targets: Floats) -> tuple[Floats, Floats, float]:
        """The posterior of the coefficients, if `targets` is `design @ them` plus unit noise.

        This is a P-spline: the prior penalises differences of neighbouring coefficients, and the
        evidence picks their order and the penalty. Returns the mean, a square root of the
        covariance of its error, bias included, and the effective number of parameters.
        """
        gram = design.T @ design
        gram += (1 + _ROUNDING * gram.max()) * np.eye(len(gram))
        root = np.linalg.inv(np.linalg.cholesky(gram)).T
        mean = root @ (root.T @ (design.T @ targets))
        options = []
        for order in _ORDERS:
            # Along these axes the penalty shrinks each coordinate on its own.
            penalty = np.kron(np.eye(len(self.spans)), np.diff(np.eye(self.size), order, axis=0))
            left, values, axes = np.linalg.svd(penalty @ root)
            scores = left.T @ penalty @ mean / values
            kept = 1 / (1 + np.outer(_PENALTIES, values**2))
            prior = np.log1p(np.outer(_PENALTIES, np.linalg.svdvals(penalty) ** 2))
            evidence = np.sum(prior + np.log(kept) - (1 - kept) * scores**2, axis=1)
            options.append((evidence.max(), kept[evidence.argmax()], scores, root @ axes.T))
        _, kept, scores, root = max(options, key=lambda option: option[0])
        loose, axes = 1 / (1 + (1 / kept - 1) / _UNDERSMOOTHING), root[:, : len(kept)]
        mean, bias = mean - axes @ ((1 - kept) * scores), axes @ ((loose - kept) * scores)
        root = np.column_stack([axes * np.sqrt(loose), root[:, len(kept) :], bias])
        return mean.reshape(len(self.spans), -1), root, float(len(gram) - np.sum(1 - kept))
