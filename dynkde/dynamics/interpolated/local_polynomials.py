"""A polynomial for each interval between sorted points, that steps over no jump or corner.

A window is a run of six consecutive points. If they lie on a smooth curve, their fifth divided
difference is tiny. Dividing it by the divided difference of a unit step in one of the window's
intervals gives the *implied jump*: the jump there which would put the points on a quartic. A real
jump shows in every window that holds its interval, whereas a smooth interval, even one beside a
jump, has some window that implies almost none. That window is the one to use.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dynkde.data.chunks import Floats, Indices, Mask
from dynkde.estimators.estimate import Declined

DEGREE = 5  # a higher one would need more points between jumps, and magnify rounding
_DEGREES = (DEGREE, 3, 2)  # the lower magnify noise far less, so are tried where they fit as well
SEAMLESS, SMOOTH = 1e-4, 0.02  # the most doubt that such an interval may carry
_FEWEST_KNOTS = 24  # four windows
_SPACING = 8  # the distance between knots, in units of √n times the scatter about the curve


def implied_jumps(x: Floats, y: Floats, degree: int = DEGREE) -> Floats:
    """Entry `[k, i]` is the implied jump in interval k of the window that starts at point i."""
    nodes = sliding_window_view(x, degree + 1).T
    # A divided difference is Σ y_j / Π (x_j − x_l), so that of a unit step is a partial sum.
    weights = [1 / np.prod(nodes[j] - np.delete(nodes, j, axis=0), axis=0) for j in range(degree)]
    for order in range(1, degree + 1):
        y = np.diff(y) / (x[order:] - x[:-order])
    return np.asarray(np.abs(y / np.cumsum(weights, axis=0)))


@dataclass(frozen=True, eq=False)
class LocalPolynomials:
    """The best window for each interval of the points `(x, y)`, where x increases.

    Attributes
    ----------
    start, degree
        The window's first point, and its number of intervals.
    steep
        Whether the polynomial gives x in terms of y, which suits a vertical tangent.
    doubt
        The window's implied jump, as a share of the interval's own rise.
    resolution, strays
        The distance that the data's scatter hides, and the number of points left out as wild.
    """

    x: Floats
    y: Floats
    start: Indices
    degree: Indices
    steep: Mask
    doubt: Floats
    resolution: float
    strays: int = 0

    @classmethod
    def through(cls, x: Floats, y: Floats, resolution: float) -> "LocalPolynomials":
        """Choose the windows."""
        start, degrees, steep = np.zeros((3, len(x) - 1), dtype=np.intp)
        doubt = np.full(len(start), np.inf)
        for degree, is_steep in product(_DEGREES, (False, True)):
            s, v = (y, x) if is_steep else (x, y)
            rise = np.abs(np.diff(v)) + resolution
            climbs = np.cumsum(np.r_[0, np.sign(np.diff(s))])
            is_graph = np.abs(climbs[degree:] - climbs[:-degree]) == degree
            for k, jumps in enumerate(implied_jumps(s, v, degree)):
                inside = slice(k, k + len(jumps))
                shares = jumps / rise[inside]
                # A cubic may also stand in on a branch that is too narrow for six points.
                is_needed = degree == DEGREE or (degree == 3) & (doubt[inside] > SMOOTH)
                suits = is_graph & ((jumps < resolution) | is_needed)
                first = np.flatnonzero(suits & (shares < doubt[inside]))
                start[first + k], doubt[first + k] = first, shares[first]
                degrees[first + k], steep[first + k] = degree, is_steep
        return cls(x, y, start, degrees, steep > 0, doubt, resolution)

    def trace(self, intervals: Indices, t: Floats) -> Floats:
        """The x and y of points on the polynomials; t runs from 0 to 1 across an interval."""
        steep = self.steep[intervals]

        def free(rows: Indices) -> Floats:
            return np.where(steep, self.y[rows], self.x[rows])

        window = (self.start[intervals] + np.arange(DEGREE + 1)[:, None]).clip(max=len(self.x) - 1)
        nodes, newton = free(window), np.where(steep, self.x[window], self.y[window])
        for order in range(1, DEGREE + 1):
            newton[order:] = np.diff(newton[order - 1 :], axis=0) / (nodes[order:] - nodes[:-order])
        newton[np.arange(DEGREE + 1)[:, None] > self.degree[intervals]] = 0
        s = free(intervals)[:, None] + t * (free(intervals + 1) - free(intervals))[:, None]
        v = np.zeros_like(s)
        for coefficient, node in zip(newton[::-1], nodes[::-1], strict=True):
            v = v * (s - node[:, None]) + coefficient[:, None]
        return np.where(steep[:, None], [v, s], [s, v])


@np.errstate(all="ignore")  # a window that divides by zero gets NaN, and loses every comparison
def fit_polynomials(x: Floats, y: Floats) -> LocalPolynomials:
    """Sort the pairs, and drop those so close together that rounding or noise sets their slope."""
    x, first = np.unique(x, return_index=True)
    if len(x) >= _FEWEST_KNOTS:
        jumps = implied_jumps(x, y[first])[DEGREE // 2]
        widths = x[DEGREE:] - x[:-DEGREE]  # in the narrowest windows, noise outweighs curvature
        scatter = np.quantile(jumps[widths <= np.quantile(widths, 0.25)], 0.3)
        scatter = np.fmax(scatter, np.spacing(np.quantile(np.abs(x), 0.75)))
        # Slopes, and so densities, are then in error by a small part of 1 / √n.
        resolution = float(_SPACING * np.sqrt(len(y)) * scatter)
        keep = np.diff(np.floor((x - x[0]) / resolution), prepend=-1) > 0
        if keep.sum() >= _FEWEST_KNOTS:
            return _without_strays(LocalPolynomials.through(x[keep], y[first[keep]], resolution))
    raise Declined("the pairs of consecutive values do not follow a curve closely enough")


def _without_strays(fits: LocalPolynomials) -> LocalPolynomials:
    """Leave out each point between two doubtful intervals, if the curve then runs smoothly."""
    suspect = np.pad(np.minimum(fits.doubt[:-1], fits.doubt[1:]) > SMOOTH, 1)
    if suspect.any() and np.sum(~suspect) >= _FEWEST_KNOTS:
        doubt = fits.through(fits.x[~suspect], fits.y[~suspect], fits.resolution).doubt
        if (stray := suspect & (np.r_[doubt, np.inf][np.cumsum(~suspect) - 1] < SEAMLESS)).any():
            rest = fits.through(fits.x[~stray], fits.y[~stray], fits.resolution)
            return replace(rest, strays=int(stray.sum()))
    return fits
