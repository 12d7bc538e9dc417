"""Recover a one-dimensional map from its pairs (x, T(x)), by interpolating instead of smoothing.

Each interval between sorted points is of one of three kinds. Across a *joined* one a polynomial
follows the map. A *broken* interval holds a jump or a corner, and the branches on its two sides are
continued into it. In an *unresolved* stretch the points follow no curve that they can show.

Continued branches are *paths*: arrays of shape `(2, paths, points)` that hold x and then y.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import binary_opening, uniform_filter1d

from dynkde.data.chunks import Floats, Indices, Mask
from dynkde.dynamics.interpolated.local_polynomials import SEAMLESS, SMOOTH, LocalPolynomials
from dynkde.dynamics.interpolated.ulam import BrokenLine
from dynkde.dynamics.interpolated.unresolved import landing_density
from dynkde.estimators.estimate import Declined

VERTICES = 2**18  # twice the mesh's cells, so that the broken line's error is the smaller
_JOINED = 0.3  # the most doubt that a joined interval may carry
_VOTES = (3, 0.5), (31, 0.75)  # resolved: of so many intervals around, this share are smooth
_REACH = 64  # intervals, whose width is the furthest that the map is continued beyond the data
_NEAR = 32  # intervals; a wall further out is only where a polynomial went astray
_CORNER = 100  # times its neighbours' doubt marks a corner, or a small jump
_ONWARD = np.r_[0, np.geomspace(1e-3, 1e5, 255)]  # a path's points, in intervals from its start


@np.errstate(all="ignore")  # a path that divides by zero gets NaN, and loses every comparison
def interpolate_map(
    fits: LocalPolynomials, support: Floats, vertices: int = VERTICES
) -> BrokenLine:
    """The map within `support` that follows the polynomials, and is continued where they fail."""
    x, y = fits.x, fits.y
    joined, resolved = _classify(fits.doubt)
    if not joined.any():
        raise Declined("the pairs of consecutive values do not follow a curve closely enough")
    extremes = np.array([min(x[0], y.min()), max(x[-1], y.max())])
    ends, walls = _continue_ends(fits, joined, extremes, support)
    spacing = np.array([x[0] - x[4], x[-1] - x[-5]]) / 4
    is_near = np.abs(walls - extremes) <= _NEAR * np.maximum(np.abs(spacing), np.ptp(x) / len(x))
    walls = np.where(is_near, walls, [-np.inf, np.inf])
    broken = np.flatnonzero(resolved & ~joined)
    left, right = (_within(_continue(fits, joined, broken + (s < 0), s), walls) for s in (1, -1))
    breaks = _place_breaks(left, right, np.clip(extremes + spacing, *walls))
    pieces = [
        np.array([x, y]),
        _fill(fits, np.flatnonzero(joined), vertices // len(x)),
        _end_at(left, np.nextafter(breaks, -np.inf), 1, x[broken + 1]),
        _end_at(right, breaks, -1, x[broken]),
        *ends,
    ]
    points = np.hstack([piece.reshape(2, -1) for piece in pieces])
    across, first = np.unique(points[0], return_index=True)
    borders = np.r_[-np.inf, x[1:-1], np.inf][np.diff(~resolved, prepend=False, append=False)]
    rule = BrokenLine(across, points[1, first], breaks, borders.reshape(-1, 2))
    bounds = np.where(np.isfinite(walls), walls, extremes + spacing).clip(*across[[0, -1]])
    return replace(rule, landing=landing_density(rule, bounds, x, y))


def _classify(doubt: Floats) -> tuple[Mask, Mask]:
    """Which intervals are joined, and which are resolved."""
    smooth = binary_opening(doubt < SMOOTH, np.ones(3, bool))  # one or two in a row may be luck
    resolved = np.any([uniform_filter1d(1.0 * smooth, size) > share for size, share in _VOTES], 0)
    beside = np.pad(doubt, 1, constant_values=np.inf)
    stands_out = doubt > SEAMLESS + _CORNER * np.maximum(beside[:-2], beside[2:])
    return resolved & (doubt < _JOINED) & ~stands_out, resolved


def _fill(fits: LocalPolynomials, intervals: Indices, count: int) -> Floats:
    """So many vertices inside each of the intervals."""
    points = fits.trace(intervals, np.linspace(0, 1, count + 2)[1:-1])
    starts, ends = fits.x[intervals, None], fits.x[intervals + 1, None]
    return points[:, (starts < points[0]) & (points[0] < ends)]


def _continue(fits: LocalPolynomials, joined: Mask, knots: Indices, sign: int) -> Floats:
    """Carry the nearest joined polynomial on from each knot, to the right if sign is 1."""
    intervals = np.flatnonzero(joined)
    behind = intervals[(np.searchsorted(intervals, knots) - (sign > 0)).clip(0, len(intervals) - 1)]
    path = fits.trace(behind, (sign > 0) + sign * _ONWARD)
    path += np.array([fits.x[knots], fits.y[knots]])[..., None] - path[..., :1]
    return _until(path, -sign * np.gradient(path[0], axis=1))  # a graph cannot turn back


def _continue_ends(
    fits: LocalPolynomials, joined: Mask, extremes: Floats, support: Floats
) -> tuple[list[Floats], Floats]:
    """Paths beyond the outer knots, and the walls that no orbit passes (infinite if unknown).

    A wall is an end of the support, a fixed point or a vertical tangent, if one is within reach.
    """
    paths, walls = [], np.array([-np.inf, np.inf])
    reach = min(_REACH, len(fits.x) // 4)
    for side, knot, sign in ((0, 0, -1), (1, len(fits.x) - 1, 1)):
        x, y = fits.x[knot], fits.y[knot]
        # An orbit comes near a neutral fixed point so seldom that it may lie far beyond the data.
        room = max(abs(x - fits.x[knot - sign * reach]), joined[-side] * np.ptp(extremes) / 4)
        limit = extremes[side] + sign * room
        end = sign * min(sign * limit, sign * support[side])
        path = _continue(fits, joined, np.array([knot]), sign)
        if joined[-side]:
            path = _until(path, (path[0] - path[1]) * np.sign(y - x))
            end = sign * np.clip(sign * path[0, 0, -1], sign * extremes[side], sign * end)
        if end != limit:
            walls[side] = end
        paths.append(_end_at(path, np.array([end]), sign))
    return paths, walls


def _place_breaks(left: Floats, right: Floats, bounds: Floats) -> Floats:
    """Where each pair of paths should part: by the firmest clue that falls between them."""
    (a, ya), (b, yb) = left[..., 0], right[..., 0]
    before, after = (np.divide(*(path[..., 1] - path[..., 0])[::-1]) for path in (left, right))
    clues = [
        [left[0, :, -1], right[0, :, -1]],  # a branch meets a wall
        [a + (yb - ya - after * (b - a)) / (before - after)],  # the two branches cross
        [_within(path, bounds)[0, :, -1] for path in (left, right)],  # one outruns the data
    ]
    breaks = (a + b) / 2
    for places in map(np.array, reversed(clues)):
        valid = (a < places) & (places < b)
        mean = np.sum(places, axis=0, where=valid) / valid.sum(axis=0)
        breaks = np.where(valid.any(axis=0), mean, breaks)
    return breaks


def _until(path: Floats, excess: Floats) -> Floats:
    """Halt each path where `excess` first rises above zero."""
    over = excess > 0
    rows, stop = np.arange(len(over)), over.argmax(axis=1)
    last = (stop - 1).clip(0)
    part = np.where(stop > 0, excess[rows, last] / (excess[rows, last] - excess[rows, stop]), 0)
    end = path[:, rows, last] + part * (path[:, rows, stop] - path[:, rows, last])
    return np.where(np.logical_or.accumulate(over, axis=1), end[..., None], path)


def _within(path: Floats, bounds: Floats) -> Floats:
    return _until(path, np.maximum(bounds[0] - path[1], path[1] - bounds[1]))


def _end_at(path: Floats, end: Floats, sign: int, near: Floats | float = np.nan) -> Floats:
    """Cut or stretch each path sideways so that it ends exactly at `end`.

    One that halts before `near` has met a wall, so it is squeezed instead, and still meets it.
    """
    cut = np.where(sign * (path[0, :, -1] - near) < 0, sign * np.inf, end)
    x, y = _until(path, sign * (path[0] - cut[:, None]))
    to_go = np.nan_to_num((x[:, -1:] - x) / (x[:, -1:] - x[:, :1]))
    return np.array([end[:, None] + to_go * (x[:, :1] - end[:, None]), y])
