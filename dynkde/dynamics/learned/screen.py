"""What can be told in a millisecond: the lag, the possible orders, and whether to search at all.

Every function here takes a sample whose columns have mean 0 and standard deviation 1.
"""

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.dynamics.learned.bumps import Bumps
from dynkde.estimators.estimate import Declined

_ORDERS = (1, 2, 3, 4, 6, 9)  # each about half as large again, since neighbours fit alike
_LARGEST_STATE = 9  # numbers; a few thousand rows cannot fill a larger space
_FEWEST_STEPS = 150  # at three rows to a bump, that allows 50 bumps
_MOST_LEFT = 0.96  # of a line's error; where the step is linear, bumps leave about 1.04 of it
_SCREEN_ROWS, _SCREEN_BUMPS, _COMPARED_ROWS = 600, 16, 4000  # few, as every call pays for them


def possible_orders(sample: Sample, lag: int) -> list[int]:
    """The orders whose states the data can fill."""
    fewest = max(_FEWEST_STEPS * lag, len(sample) / 4)
    return [
        order
        for order in _ORDERS
        if order * sample.ndim <= _LARGEST_STATE and len(sample.lagged(order * lag)[0]) >= fewest
    ]


def choose_lag(sample: Sample) -> int:
    """The least lag at which the series has moved visibly, and no longer in a straight line.

    On a line, twice the lag gives four times the mean squared change. On a sine wave that falls
    to 3.6 times at ten steps to a period. A change of 0.05 is twice what noise of 0.1 would give.
    """

    def change(lag: int) -> float:
        now, then = (sample.points[rows[:: 1 + len(rows) // 1024]] for rows in sample.lagged(lag))
        return float(np.mean((then - now) ** 2)) if len(now) else np.nan

    lag = 1
    while 100 * lag < len(sample) and change(lag) < max(0.05, change(2 * lag) / 3.6):
        lag += 1 + lag // 4
    return lag


def require_nonlinear(sample: Sample, lag: int) -> None:
    """Decline unless, for some column, a few bumps predict clearly better than a line does."""
    if not (orders := possible_orders(sample, lag)):
        raise Declined("there are too few steps to learn from, or too many columns")
    rows = sample.delays(orders[-1] + 1, lag)
    spread = np.linspace(0, len(rows) - 1, min(len(rows), _SCREEN_ROWS)).astype(int)
    windows = sample.points[rows[spread]]
    past = windows[:, :-1].reshape(len(windows), -1)
    features = [np.ones((len(past), 1)), past]
    for order in sorted({*orders[:2], orders[len(orders) // 2]}):
        states = past[:, -order * sample.ndim :]
        centres = states[:: len(states) // _SCREEN_BUMPS]
        features.append(Bumps(centres, 1.5 * np.sqrt(states.shape[1])).heights(states))
    line, bumps = (_left_out(np.hstack(each), windows[:, -1]) for each in (features[:2], features))
    if np.all(bumps > _MOST_LEFT * line):
        raise Declined("bumps predict the next value hardly better than a line does")
    # Leaving one out is no test if its copies stay in.
    head = sample.points[rows[:_COMPARED_ROWS]]
    if len(np.unique(head.reshape(len(head), -1), axis=0)) < 0.6 * len(head):
        raise Declined("stretches of the series are repeated")


def _left_out(features: Floats, targets: Floats) -> Floats:
    """The mean absolute leave-one-out error of least squares, for each column of `targets`."""
    gram = features.T @ features + 1e-6 * np.eye(features.shape[1])
    basis = features @ np.linalg.inv(np.linalg.cholesky(gram)).T
    spare = 1 - np.einsum("ij,ij->i", basis, basis)[:, None]
    return np.asarray(np.abs((targets - basis @ (basis.T @ targets)) / spare).mean(axis=0))
