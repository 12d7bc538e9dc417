"""Whether an orbit has ended on a cycle, or is on its way to one."""

import numpy as np

from dynkde.data.chunks import Floats

_SAME_POINT = 2.0**-40  # as a share of the orbit's size
_REPEATS_TO_LOCK = 16  # a chaotic orbit may follow a cycle closely for a few steps
_LONGEST_APPROACHED = 64  # the longest period that is looked for in an orbit that still moves
_WINDOWS, _WINDOW = 16, 128  # 16 values fall in order by chance once in 2e13 tries
_LEAST_SHRINKING = 0.97  # steps between the points of a longer cycle shrink too, but level off


def find_lock(x: Floats) -> str | None:
    """Describe the cycle on which the orbit ends, if there is one."""
    rows = x.reshape(len(x), -1)
    tolerance = _SAME_POINT * np.abs(rows).max(axis=0)
    returns = np.flatnonzero((np.abs(rows[:-1] - rows[-1]) <= tolerance).all(axis=1))
    if not len(returns):
        return None
    period = len(rows) - 1 - returns[-1]
    moving = np.flatnonzero((np.abs(rows[period:] - rows[:-period]) > tolerance).any(axis=1))
    first = moving[-1] + 1 if len(moving) else 0
    # A chaotic orbit can pass close to an old point by chance, so a near miss must be confirmed.
    is_exact = np.array_equal(rows[-1], rows[-1 - period])
    if len(rows) - period - first < (2 if is_exact else _REPEATS_TO_LOCK):
        return None
    return f"{name_cycle(period)} at step {first}, near {x[first].round(6).tolist()}"


def find_approach(x: Floats) -> str | None:
    """Name the cycle that the orbit is creeping towards, if there is one.

    For that cycle's period, the steps x[i + period] - x[i] shrink from each window to the next.
    """
    rows = x.reshape(len(x), -1)
    last = len(rows) - _WINDOW - _LONGEST_APPROACHED
    if last < 2 * _WINDOWS * _WINDOW:
        return None
    windows = np.linspace(last // 4, last, _WINDOWS).astype(int)[:, None] + np.arange(_WINDOW)
    for period in range(1, _LONGEST_APPROACHED + 1):
        steps = np.abs(rows[windows + period] - rows[windows]).max(axis=(1, 2))
        if np.all(steps[1:] < steps[:-1]) and steps[-1] < _LEAST_SHRINKING * steps[0]:
            return name_cycle(period)
    return None


def name_cycle(period: int) -> str:
    """A cycle in words."""
    return "a fixed point" if period == 1 else f"a cycle of period {period}"
