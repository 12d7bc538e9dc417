"""Which branch of a map each noisy step lies on. The label -1 means none.

A smooth map needs none of this. It is here for jumps, corners, glitches, and stretches where the
map is too steep to be seen through the noise.
"""

import numpy as np
from scipy import ndimage

from dynkde.data.chunks import Floats, Indices
from dynkde.dynamics.noise.curve import Splines
from dynkde.estimators.estimate import Declined

_FEWEST_PAIRS, _LEAST_SHARE = 15, 0.02  # a shorter stretch between jumps is no branch
_JUMP = 15  # times the median step between neighbours: ten of their standard deviations
_JUMP_LIMITS = 0.1, 0.25  # of the range; a smaller jump looks like a steep branch
_STEEPEST = 10  # a gentler slope across an empty stretch is no jump
_NEIGHBOURS, _BLURRED = 41, 4.0  # so many errors, with this times the usual variance, are no chance
_STRAY = 5.0  # standard deviations; a normal error goes further once in two million
_LOYALTY = 3.0  # standard deviations by which another branch must be nearer to take a pair
_WIDE, _FINEST = 30, 6  # noise levels: the least width of a branch to cut, and of an interval
_MOST_BRANCHES, MOST_INTERVALS, _MOST_TURNS = 12, 96, 4  # which bound the cost of a sweep
_LEANING = 4.0  # standard errors of a local mean; with less, more knots are not worth trying
_MARGIN = 5.0  # in BIC, since the best of several changes is taken


def find_branches(now: Floats, then: Floats) -> Indices:
    """Number the stretches between the jumps in a cloud of pairs, whose range is about 1.

    Returns each pair's stretch, or -1 for a stray. A running median hides single strays.
    """
    order = np.argsort(now, kind="stable")
    y, labels = then[order], np.empty(len(now), np.intp)
    trend = ndimage.median_filter(y, 5, mode="mirror")
    jump = np.clip(_JUMP * np.median(np.abs(np.diff(y))), *_JUMP_LIMITS)
    stretches = np.r_[0, np.cumsum(np.abs(np.diff(trend)) > jump + _STEEPEST * np.diff(now[order]))]
    labels[order] = np.where(np.abs(y - trend) > jump, -1, stretches)
    return labels


def keep_branches(x: Floats, branch: Indices, intervals: int) -> tuple[Splines, Indices]:
    """Splines on the branches that are long enough to be seen, and labels with -1 for the rest."""
    spans, kept = [], np.full(len(x), -1)
    for label in np.flatnonzero(np.bincount(branch + 1)[1:] >= _fewest_pairs(len(x))):
        if np.ptp(own := x[branch == label]) > 0:
            spans.append((own.min(), own.max()))
            kept[branch == label] = len(spans) - 1
    if not spans:
        raise Declined("the pairs follow no stretch of a curve")
    return Splines(np.array(spans), intervals), kept


def _fewest_pairs(n: int) -> float:
    return max(_FEWEST_PAIRS, _LEAST_SHARE * n)


def nearest_branch(
    splines: Splines,
    coefficients: Floats,
    now: Floats,
    then: Floats,
    home: Indices,
    scale: float,
    share: float,
) -> tuple[Indices, Floats]:
    """The branch that passes closest to each pair, or -1 if none is near; the squared distance."""
    nearest, least = np.full(len(now), -1), np.full(len(now), np.inf)
    for label, (start, end) in enumerate(splines.spans):
        reach = _STRAY * scale + (end - start) / 50
        near = np.flatnonzero((now > start - reach) & (now < end + reach))
        heights, slopes, _ = splines.at(coefficients, now[near], np.full(len(near), label))
        distances = ((then[near] - heights) / scale) ** 2 / (1 + (1 - share) * slopes**2)
        costs = distances + (home[near] != label) * _LOYALTY**2
        closer = (costs < least[near]) & (distances < _STRAY**2)
        nearest[near[closer]], least[near[closer]] = label, costs[closer]
    return nearest, np.where(nearest < 0, _STRAY**2, least - (nearest != home) * _LOYALTY**2)


def borders(x: Floats, branch: Indices) -> Floats:
    """Where to cut the line so that each branch gets as many points as bear its label."""
    ordered, counts = np.sort(x[branch >= 0]), np.bincount(branch + 1)[1:-1].cumsum()
    return (ordered[counts - 1] + ordered[counts]) / 2


def blurred(x: Floats, distances: Floats) -> Indices:
    """The pairs in stretches that the curve follows far less closely than it does others."""
    order = np.argsort(x)  # sorting by the observations would gather large errors at the ends
    local = ndimage.uniform_filter1d(distances[order], _NEIGHBOURS)
    return order[local > _BLURRED * np.quantile(local, 0.25)]


def improve(
    splines: Splines, x: Floats, branch: Indices, targets: Floats, spreads: Floats, noise: float
) -> tuple[int, Indices] | None:
    """The intervals and labels of a curve with a lower BIC: twice the knots, or a new corner."""
    order = np.lexsort((x, branch))[np.sum(branch < 0) :]
    at, on, white = x[order], branch[order], targets[order] / spreads[order]

    def fit(intervals: int, labels: Indices) -> tuple[float, Floats, Floats]:
        curve, labels = keep_branches(at, labels, intervals)
        design = curve.design(at, labels) / spreads[order, None]
        coefficients, _, parameters = curve.solve(design, white)
        errors = white - design @ coefficients.ravel()
        bic = len(at) * np.log(errors @ errors + 1e-100) + parameters * np.log(len(at))
        return bic, errors, curve.at(coefficients, at, labels)[1]

    least, errors, slopes = fit(splines.intervals, on)
    # A corner is tried where the curve turns, if each part would be fit to be a branch.
    first, last, place = on.searchsorted(on), on.searchsorted(on, "right") - 1, np.arange(len(on))
    may_cut = np.minimum(place - first, last - place) > _fewest_pairs(len(x)) + 1
    may_cut &= (at[last] - at[first] > _WIDE * noise) & (len(splines.spans) < _MOST_BRANCHES)
    turns = np.flatnonzero(may_cut[1:] & (slopes[1:] * slopes[:-1] < 0))[:_MOST_TURNS]
    options = [(splines.intervals, on + (place > turn)) for turn in turns]
    run = int(_fewest_pairs(len(x)) / 2)
    leaning = np.abs(ndimage.uniform_filter1d(errors, run)).max() * np.sqrt(run) / errors.std()
    most = min(MOST_INTERVALS, 1 / (_FINEST * noise + 1e-9))
    if leaning > _LEANING and splines.intervals < most:
        options.append((2 * splines.intervals, on))
    scores = [fit(*option)[0] for option in options]
    if min(scores, default=np.inf) > least - _MARGIN:
        return None
    finer = np.full(len(x), -1)
    intervals, finer[order] = options[np.argmin(scores)]
    return intervals, finer
