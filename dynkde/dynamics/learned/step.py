"""A step learned by regression, in standard units, and walkers that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.dynamics.learned.bumps import Bumps, Regression
from dynkde.progress import progress

MEMBERS = 32  # draws from the posterior, which the walkers share out
# They share their features and shocks, and so some errors: the truth varies this many times more.
OVERCONFIDENCE = 2.5  # tuned for coverage
_EXACT = 1e-7  # the regression cannot be more precise than this, in float64
# A walker is lost when it is three times further from the centres than any state of the data, and
# further than half a standard deviation, which leaves room for tails that the data have not shown.
_REACH, _LEAST_REACH = 3.0, 0.5
_MARGIN = 1.0  # a lost walker may fly far before it is found, and must not stretch the histogram
_PATROL = 4  # steps between searches for lost walkers
_NUDGE = 0.01  # at the start, or walkers would retrace the data
_UNEVEN = 10.0  # no row counts more, or less, than this squared times the median row


@dataclass(frozen=True, eq=False)
class Step:
    """x′ = m(s) + q(s) ε, recorded as x′ + σ η, where the state s holds the last few x.

    Attributes
    ----------
    bumps, weights
        For member k of the posterior, `bumps(s) @ weights[k]` is m(s) and then, in a last column,
        log q(s), which is at most 0. The members' mean fits best.
    shocks
        The values from which ε is drawn, one in each row.
    noise
        σ for each coordinate.
    states
        States of the data, from which walkers start.
    loss
        Minus the log density that the model gives a new value, up to a constant.
    error
        The standard error of m, times the root of the number of rows: the size of the noise times
        the root of the effective number of weights.
    walls
        The least and the greatest x, if it has a support, at which walkers are reflected.
    """

    bumps: Bumps
    weights: Floats
    shocks: Floats
    noise: Floats
    states: Floats
    loss: float
    error: float
    walls: tuple[Floats, Floats] | None = None

    @property
    def order(self) -> int:
        """The number of past values in a state."""
        return self.states.shape[1] // len(self.noise)

    @cached_property
    def reach(self) -> float:
        """The distance from the centres at which a walker is lost."""
        furthest = self.bumps.distances(self.states).max()
        return float(max(_REACH * furthest, _LEAST_REACH))

    def combined(self, pulls: Floats) -> "Step":
        """The mean step, pulled towards each member. Normal pulls go as far as the truth may."""
        mean = self.weights.mean(axis=0)
        away = np.tensordot(pulls, self.weights - mean, 1) * np.sqrt(OVERCONFIDENCE / MEMBERS)
        return replace(self, weights=(mean + away)[None])

    def start(self, walkers: int, rng: np.random.Generator) -> Floats:
        """States near those of the data."""
        states = self.states[rng.integers(len(self.states), size=walkers)]
        return states + _NUDGE * rng.standard_normal(states.shape)

    def advance(self, states: Floats, rng: np.random.Generator) -> Floats:
        """The next states. The walkers are dealt to the members in equal blocks."""
        size, members = len(self.bumps.centres), len(self.weights)
        blocks = self.bumps.heights(states).reshape(members, -1, size) @ self.weights[:, :size]
        blocks += self.bumps.lines(states).reshape(*blocks.shape[:2], -1) @ self.weights[:, size:]
        fitted = blocks.reshape(len(states), -1)
        shocks = self.shocks[rng.integers(len(self.shocks), size=len(states))]
        values = fitted[:, :-1] + np.exp(fitted[:, -1:].clip(max=0)) * shocks
        if self.walls:
            values = 2 * values.clip(*self.walls) - values
        return np.hstack([states[:, values.shape[1] :], values])

    def recall(self, states: Floats, rng: np.random.Generator) -> int:
        """Restart, in place, the walkers that are where the data say nothing; and count them."""
        lost = np.flatnonzero(~(self.bumps.distances(states) <= self.reach))
        if len(lost):
            states[lost] = self.start(len(lost), rng)
        return len(lost)

    def run(self, walkers: int, steps: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """x by step, member, walker and column; and the share of steps that lose a walker."""
        ndim, lost, burn_in = len(self.noise), 0, steps // 8
        values, states = np.empty((steps, walkers, ndim)), self.start(walkers, rng)
        for i in progress(range(-burn_in, steps), "running the learned step"):
            states = self.advance(states, rng)
            if i % _PATROL == 0:
                lost += self.recall(states, rng)
            values[max(i, 0)] = states[:, -ndim:]
        low, high = self.states.min() - _MARGIN, self.states.max() + _MARGIN
        values.clip(low, high, out=values)
        return values.reshape(steps, MEMBERS, -1, ndim), lost / walkers / (steps + burn_in)


def fit_step(windows: Floats, choices: Sequence[Bumps]) -> Step:
    """Regress the last value of each window on the others, with the best of these sets of bumps.

    `windows` has shape (rows, order + 1, d).
    """
    states, targets = states_of(windows), windows[:, -1]
    regressions = [Regression(bumps, states) for bumps in choices]
    residuals = [regression.fit(targets)[1] for regression in regressions]
    best = int(np.linalg.norm(residuals, axis=2).mean(axis=1).argmin())
    log_scales, scales = _fit_scale(regressions[best], residuals[best])
    relative = (scales / np.median(scales)).clip(1 / _UNEVEN, _UNEVEN)
    regression = Regression(choices[best], states, relative)
    weights, misses, ridge = regression.fit(targets / relative)
    members, misses = weights + _deviations(regression, misses, ridge), misses * relative
    shocks = misses / scales
    shocks -= shocks.mean(axis=0)

    loss = np.log(scales * typical_size(shocks) + _EXACT).mean()
    freedom = np.sum(regression.strengths / (regression.strengths + ridge))
    error = typical_size(misses).mean() * np.sqrt(freedom)
    members = np.concatenate([members, np.roll(log_scales, 1, axis=0)], axis=2)  # other draws
    return Step(choices[best], members, shocks, np.zeros(shocks.shape[1]), states, loss, error)


def _fit_scale(regression: Regression, misses: Floats) -> tuple[Floats, Floats]:
    """Each member's weights for log q(s), and q at each state as the other states predict it."""
    logs = np.log(np.linalg.norm(misses, axis=1, keepdims=True) + _EXACT)
    logs -= logs.mean()
    weights, errors, ridge = regression.fit(logs)
    low, high = np.quantile(logs - errors, [0.002, 0.998])
    weights[-1] -= high
    scales = np.exp((logs - errors).clip(low, high) - high)
    return weights + _deviations(regression, errors, ridge), scales


def _deviations(regression: Regression, misses: Floats, ridge: float) -> Floats:
    """Draws from the posterior of the weights, less its mean."""
    spreads = typical_size(misses) / np.sqrt(regression.strengths + ridge)[:, None]
    return regression.directions @ (spreads * opposite_draws(spreads.shape))


def states_of(windows: Floats) -> Floats:
    """Each window without its last value, as one row."""
    return windows[:, :-1].reshape(len(windows), -1)


def typical_size(values: Floats) -> Floats:
    """Each column's standard deviation if it is normal, in a way that a few outliers spare."""
    return np.asarray(np.abs(values).mean(axis=0) * np.sqrt(np.pi / 2))


def opposite_draws(shape: tuple[int, ...]) -> Floats:
    """Standard normal arrays, one for each member, whose mean is exactly 0 and variance 1."""
    draws = np.random.default_rng(0).standard_normal((MEMBERS // 2, *shape))
    return np.asarray(np.concatenate([draws, -draws]) / np.sqrt(np.mean(draws**2, axis=0)))
