"""A single expert with a flexible mean, from which the mixtures start."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from dynkde.conditional.basis import FAR, Basis, Standardiser
from dynkde.conditional.curves import CONSTANT, CURVED, GIVEN, LINEAR
from dynkde.conditional.experts import Experts, Responses, Training, best_start
from dynkde.data.chunks import Floats, Mask
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.data.ties import LARGE_POINT_MASS
from dynkde.selectors.conditional import narrowest

WAVES = 12  # that every curve may use; tuned
CENTRES = 48  # at n = 1000, growing as its fourth root, and twice that in several dimensions; tuned
STRETCHES = 2  # rounds of learning which directions of x matter; tuned
LOOSE = 1e-7  # a second first penalty, since from the usual one a quick oscillation is missed
SEARCH_ROWS = 2000  # searches use so many rows, or a fifth of all; the result is refined on all
_ROUNDS, _STRETCH_ROUNDS = 5, 3  # of EM; a rough fit is enough to show the directions
_LONGEST_MEMORY = 30.0  # rows; beyond it a drift is better followed than averaged away


def rounding_steps(pairs: Sample, point_width: float) -> Floats:
    """The width of the interval that each y stands for.

    A point mass gets `point_width` of the range if it is large, or at an end. Any other is more
    often a heap of roughly recorded values, and gets the width of a kernel.
    """
    y, ties = pairs.points[:, -1], pairs.ties[-1]
    steps = ties.widths(y) + (2 * narrowest(pairs)[-1] if ties.repeated else 0)
    for value, share in ties.point_masses.items():
        spread = np.ptp(np.quantile(y, [0.02, 0.98])) or np.ptp(y)
        is_exact = share >= LARGE_POINT_MASS or not y.min() < value < y.max()
        steps[y == value] = spread * (point_width if is_exact else 0.5 * len(y) ** -0.2)
    return steps


class Pilot:
    """The normal law N(m(x), σ(x)²) for standardised y.

    Searches use only the rows `few`. Its mean uses all the features of its `basis`; its scale,
    and every curve of a mixture, only the first `smooth` of them.
    """

    def __init__(self, pairs: Sample, domain: Support, steps: Floats) -> None:
        self.pairs, self.units, n = pairs, Standardiser(pairs, domain), len(pairs)
        self.z, y = self.units.of_x(pairs.points[:, :-1]), self.units.of_y(pairs.points[:, -1])
        rows = Responses(y, pairs.masses * pairs.effective_size, steps / self.units.unit)
        self.few = replace(pairs, times=None).probe(max(SEARCH_ROWS, n // 5)).steps
        stretch = np.eye(self.z.shape[1])
        for _ in range(STRETCHES if len(stretch) > 1 else 0):
            self.basis = Basis(self.z, stretch, CENTRES)
            self.fit = self._start(rows).run(_STRETCH_ROUNDS)
            stretch = self._stretch(self.z[:: n // 100 + 1])
        centres = CENTRES * min(len(stretch), 2) * max(n / 1000, 1) ** 0.25
        self.basis = Basis(self.z, stretch, round(centres))
        starts = [self._start(rows), self._start(rows)]
        starts[1].means.penalties[:, CURVED] = LOOSE
        self.fit = starts[best_start(starts)]
        if len(self.few) < n:
            self.fit.widen(rows, self.basis(self.z))
        self.fit.run(_ROUNDS)

    @property
    def residuals(self) -> Floats:
        """Each row's distance from a mean that was fitted without it, in units of its scale."""
        return np.asarray((self.fit.rows.y - self.fit.held_out[0]) / self.fit.scales[0])

    @property
    def memory(self) -> float:
        """The rows that are worth one, where errors keep their sign, as overlapping forecasts' do.

        Such errors mislead a curve only for as long as x stays put, so the shorter memory counts.
        """
        if self.pairs.columns([-1]).is_sorted:
            return 1.0
        sides = (np.where(u > np.median(u, axis=0), 1.0, 0.0) for u in (self.residuals, self.z))
        return min(_LONGEST_MEMORY, *(self.pairs.moved(each).memory.shares for each in sides))

    def split(self, count: int, key: Floats, is_apart: Mask) -> Training:
        """Start `count` experts, each with an equal slice of the rows in the order of `key`.

        If any rows are set apart, the first expert starts with just those.
        """
        rows, features = self.fit.rows[self.few], self.shortened.take(self.few, axis=1)
        rest, first = ~is_apart[self.few], int(is_apart.any())
        ranks = key[self.few][rest].argsort(kind="stable").argsort()
        slice_of = np.zeros(len(rest), np.intp)
        slice_of[rest] = first + ranks * (count - first) // len(ranks)
        memberships = (slice_of == np.arange(count)[:, None]) * (np.abs(rows.y) < FAR)
        kinds = np.append(self.fit.means.kinds[: self.smooth], GIVEN)
        return Training(rows, features, kinds, self.smooth, memberships)

    def experts(self, fit: Training) -> Experts:
        """The curves of the pilot, or of a mixture that was split from it."""
        if fit is self.fit:
            return fit.experts
        smooth, multiple = np.hsplit(fit.means.coefficients, [-1])
        rough = multiple * self.fit.means.coefficients[:, self.smooth :]
        return replace(fit.experts, means=np.hstack([smooth, rough]))

    @cached_property
    def shortened(self) -> Floats:
        """The smooth features and, to save time, all the rough ones as their sum in the mean."""
        fit = self.fit
        precisions = fit.memberships / fit.scales**2
        rough = fit.means.held_out(fit.features, fit.rows.y, precisions, self.smooth)
        return np.vstack([fit.smooth, rough])

    def _start(self, rows: Responses) -> Training:
        features, rows, ndim = self.basis(self.z[self.few]), rows[self.few], self.z.shape[1]
        kinds = np.repeat([CONSTANT, LINEAR, CURVED], [1, ndim, len(features) - 1 - ndim])
        self.smooth = min(1 + ndim + WAVES, len(features))
        inliers = np.where(np.abs(rows.y[None]) < FAR, 1.0, 0.0)
        return Training(rows, features, kinds, self.smooth, inliers)

    def _stretch(self, z: Floats) -> Floats:
        """Stretch each direction of x by the rate at which the forecast changes along it.

        That rate is the root of the mean Fisher information, ∇m ∇mᵀ / σ² + 2 ∇σ ∇σᵀ / σ².
        """
        expert, nudges = self.fit.experts, 0.01 * np.eye(z.shape[1])
        here = np.vstack(expert(self.basis(z))[1:])
        slopes = [(np.vstack(expert(self.basis(z + nudge))[1:]) - here) for nudge in nudges]
        rates = (slopes * np.sqrt([[1], [2]]) / here[1]).reshape(len(nudges), -1)
        values, directions = np.linalg.eigh(rates @ rates.T)
        stretch = directions * np.sqrt(values.clip(0))
        return np.asarray(stretch / ((z @ stretch).std(axis=0).max() or 1))
