"""How masses in cells become counts in bins, through rounding and normal noise."""

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.shapes.cells import Histogram, between
from dynkde.shapes.posterior import Observation

REACH = 8  # noise does not carry a point further than this many standard deviations
_SHARP_MARGIN = 1  # in log likelihood: a false end does more harm than one that is missed
_TIPS = 0.25 ** np.arange(4, 14)  # of the width: cells that can follow a singular end
_FEWEST_CELLS = 8  # in a support that is far narrower than the noise, and so than the bins
_POLE = -0.35  # a weaker power holds too little mass to follow
# Near an end f grows as a power of the distance: −1/2 at a fold, 0 at a jump. The last two stand
# for a tail that fades with no end in sight.
_POWERS = np.array([-0.5, 0, 0.5, 1, 2, 5])
_POWER_PRIOR = np.log([1, 1, 0.1, 0.2, 1, 1])  # poles, jumps and smooth ends are the common ones


def observe(
    data: Histogram, noise: float, periodic: bool, poles: tuple[bool, ...] = (False, False)
) -> Observation:
    """The counts, with the cells behind them and the observation matrix.

    Cells far narrower than the noise only extrapolate, so they are kept for `poles` on a bound.
    """
    cells, bins = data.cells, data.bins.copy()
    if not noise:  # no bin splits a rounded value's interval, so the bins can serve as cells
        return Observation(data.seen, bins, None, periodic)
    if not periodic:
        low = find_end(bins, data.seen, data.bounds[0], noise)
        high = -find_end(-bins[::-1], data.seen[::-1], -data.bounds[1], noise)
        if high - low < noise:  # the signal is too narrow to show through the noise
            middle = np.clip((low + high) / 2, *data.bounds)
            low, high = np.clip([middle - noise, middle + noise], *data.bounds)
        tips, is_fine = (high - low) * _TIPS, (data.bounds == [low, high]) & poles
        cells = np.r_[cells, low + tips, high - tips, np.linspace(low, high, _FEWEST_CELLS + 1)]
        finest = min(noise, high - low) / 10 * ~is_fine
        cells = between(low, high, cells[(cells > low + finest[0]) & (cells < high - finest[1])])
        bins[[0, -1]] += 2 * REACH * noise * np.array([-1, 1])
    turns = np.ceil(REACH * noise / np.ptp(cells)) * periodic
    shifts = np.ptp(cells) * np.arange(-turns, turns + 1)
    matrix = np.sum([blur(cells, bins + shift, noise) for shift in shifts], axis=0)
    return Observation(data.seen, cells, matrix, periodic)


def find_poles(edges: Floats, masses: Floats, noise: float) -> tuple[bool, ...]:
    """At each end, whether the mass within `noise` of it crowds as under a power below `_POLE`."""
    ends = (edges - edges[0], masses), (edges[-1] - edges[::-1], masses[::-1])
    within = [np.interp([noise / 4, noise], far, np.r_[0, each.cumsum()]) for far, each in ends]
    return tuple(bool(near > wide / 4 ** (1 + _POLE)) for near, wide in within)


def blur(cells: Floats, bins: Floats, noise: float) -> Floats:
    """The chance that a uniform point of each cell (column) is seen in each bin (row)."""
    from scipy.special import ndtr

    widths = np.diff(cells)
    below = ((bins[:, None] - cells[:-1]) / widths).clip(0, 1)
    # ∫Φ is max(z, 0), which gave the line above, plus a part that dies away on both sides.
    z = np.minimum(np.abs(bins[:, None] - cells) / noise, REACH)
    below -= np.diff(np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z)) * noise / widths
    return np.maximum(np.diff(below, axis=0), 0)


def find_end(bins: Floats, seen: Floats, given: float, noise: float) -> float:
    """Where the signal starts: at `given`, unless the data clearly start further in.

    The lowest counts are compared with a blurred power law times an exponential, for many starts.
    """
    below = np.append(0, seen.cumsum())
    first, lower, upper, near = np.interp(
        [0.5, below[-1] / 4, below[-1] * 3 / 4, 3 * below[-1] ** 0.6], below, bins
    )
    if given > first - noise:
        return given
    last = max(bins.searchsorted(min(max(near, first + REACH * noise), (lower + upper) / 2)), 2)
    span = max(bins[last] - first, noise)
    starts = first + np.r_[-np.geomspace(2 * span, noise / 20, 24), np.linspace(0, 5 * noise, 80)]
    cells = between(
        starts[0],
        first + span + 5 * noise,
        np.r_[starts, first + 5 * noise + np.linspace(0, span, 40)],
    )
    steepness = np.sinh(np.linspace(-3, 2.5, 12))
    tilts = np.exp(np.outer(steepness, cells[1:] - first) / max(upper - lower, span / 2))
    distances = np.maximum(cells - starts[:, None], 0) / span
    laws = np.diff(distances ** (_POWERS[:, None, None] + 1))
    chances = blur(cells, np.append(starts[0] - REACH * noise, bins[1 : last + 1]), noise)
    means = laws.reshape(-1, len(cells) - 1) @ (tilts[:, :, None] * chances.T) + 1e-100
    scores = np.log(means) @ seen[:last] - below[last] * np.log(means.sum(axis=-1))
    scores = scores.reshape(len(steepness), *laws.shape[:2]) + _POWER_PRIOR[:, None]
    sharp = scores[:, :-2] - 1.5 * np.log1p(steepness**2)[:, None, None]
    weights = np.exp(sharp - sharp.max()).sum(axis=(0, 1)) * np.gradient(starts)
    found = float(np.average(starts, weights=weights))
    is_sharp = sharp.max() > scores[:, -2:].max() + _SHARP_MARGIN
    is_visible = (lower + upper) / 2 - found > 2 * noise  # a narrower signal could have any shape
    if is_sharp and is_visible and found > given + 1.5 * noise:
        return found
    return float(max(given, bins[0] - noise))
