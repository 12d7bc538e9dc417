"""A mixture of experts, Σ π_k(x) N(m_k(x), σ_k(x)²), fitted by the EM algorithm."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from dynkde.conditional.curves import Curves
from dynkde.data.chunks import Floats, Indices
from dynkde.sums.conditional import bell

CHARGE = 2.0  # nats for each parameter of the shares and scales; twice Akaike's, tuned
TOLERANCE = 3e-4  # nats a row; EM stops when a round gains less
TRIAL_ROUNDS = 2  # after which the best start nearly always leads
_TRACE = 1e-60  # of every row belongs to every expert, so that none is ever empty
_LOG_SCALES = (-13.0, 2.5)  # from where rounding errors would show, to far wider than the data


@dataclass(frozen=True, eq=False)
class Responses:
    """Standardised y, with the independent rows that each is worth and its rounding step."""

    y: Floats
    counts: Floats
    steps: Floats

    def __getitem__(self, rows: slice | Indices) -> "Responses":
        return Responses(self.y[rows], self.counts[rows], self.steps[rows])

    @property
    def outliers(self) -> Floats:
        """A Cauchy density with a hundredth of a row's mass, for rows that no expert explains."""
        return 0.01 / len(self.y) / (1 + self.y**2)


@dataclass(frozen=True, eq=False)
class Experts:
    """The coefficients of each expert's logit, mean and log scale, on the first few features."""

    logits: Floats
    means: Floats
    log_scales: Floats

    def __call__(self, features: Floats) -> tuple[Floats, Floats, Floats]:
        """The shares, means and scales, each with a row for each expert."""
        logits, means, log_scales = (
            curves @ features[: curves.shape[1]]
            for curves in (self.logits, self.means, self.log_scales)
        )
        return softmax(logits, axis=0), means, np.exp(log_scales.clip(*_LOG_SCALES))


class Training:
    """EM in progress, from a first guess at each row's `memberships` of the experts.

    The means use all `features`, and the shares and scales only the first `smooth` of them.
    Residuals come from the means `held_out`, fitted without their own row, so no expert gains by
    chasing single points. They give each row a `density`, less its part of the `CHARGE`, and the
    `score` is the sum of its logarithms.
    """

    def __init__(
        self, rows: Responses, features: Floats, kinds: Indices, smooth: int, memberships: Floats
    ) -> None:
        self.rows, self.features, self.smooth = rows, features, features[:smooth]
        count = len(memberships)
        self.means, self.spreads = Curves(count, kinds), Curves(count, kinds[:smooth])
        self.gates = Curves(count, kinds[:smooth], shared=False)  # a shared logit would cancel
        self.memberships, self.logits = memberships + _TRACE, np.zeros(memberships.shape)
        self.shares, self.scales = np.full_like(self.logits, 1 / count), np.ones_like(self.logits)
        self.score = -np.inf

    @property
    def experts(self) -> Experts:
        """The curves as they stand."""
        return Experts(self.gates.coefficients, self.means.coefficients, self.spreads.coefficients)

    def run(self, rounds: int) -> Self:
        """Alternate the two steps until the score settles."""
        for _ in range(rounds):
            previous = self.score
            self._fit_curves()
            self._assign_rows()
            if abs(self.score - previous) < TOLERANCE * self.rows.counts.sum():
                break
        return self

    def widen(self, rows: Responses, features: Floats) -> Self:
        """Carry the curves over to more rows."""
        self.rows, self.features, self.smooth = rows, features, features[: len(self.smooth)]
        self.logits = self.gates.coefficients @ self.smooth
        self.shares, self.held_out, self.scales = self.experts(features)
        self._assign_rows()
        return self

    def _fit_curves(self) -> None:
        y, counts = self.rows.y, self.rows.counts
        weights, precisions = self.memberships * counts, self.memberships / self.scales**2
        self.means.fit(self.features, y, precisions * counts)
        self.held_out = self.means.held_out(self.features, y, precisions)

        # The level of each scale is solved for, and its shape gets one Newton step. The curvature
        # is the mean of the observed and the expected one, with which no step overshoots.
        squares = self._squares()
        level = (np.vecdot(weights, squares) / weights.sum(axis=1))[:, None] + 1e-12
        curvature = 1 + squares / level
        targets = np.log(self.scales * np.sqrt(level)) + 1 - 2 / curvature
        log_scales = self.spreads.fit(self.smooth, targets, weights * curvature)
        self.scales = np.exp(log_scales.clip(*_LOG_SCALES))

        if (count := len(weights)) > 1:
            # The logits all move at once. With this factor that is Newton's step at equal shares.
            curvature = count / (count - 1) * self.shares * (1 - self.shares) + 1e-3
            step = (self.memberships / self.memberships.sum(axis=0) - self.shares) / curvature
            self.logits = self.gates.fit(
                self.smooth, self.logits + step, curvature * weights.sum(axis=0)
            )
            self.shares = softmax(self.logits, axis=0)

    def _assign_rows(self) -> None:
        joint = self.shares * bell(np.sqrt(self._squares())) / self.scales
        density = joint.sum(axis=0) + self.rows.outliers
        self.memberships = joint / density + _TRACE
        charge = CHARGE * (self.spreads.freedom + self.gates.freedom)
        self.density = density * np.exp(-charge / self.rows.counts.sum())
        self.score = float(self.rows.counts @ np.log(self.density))

    def _squares(self) -> Floats:
        """Squared standardised residuals, none less than the variance of rounding.

        Otherwise an expert could win by shrinking onto one rounded value.
        """
        squares = np.maximum((self.rows.y - self.held_out) ** 2, self.rows.steps**2 / 12)
        return np.asarray(squares / self.scales**2)


def best_start(starts: list[Training]) -> int:
    """Which start leads after a few rounds. EM finds only the nearest optimum."""
    return int(np.argmax([start.run(TRIAL_ROUNDS).score for start in starts]))
