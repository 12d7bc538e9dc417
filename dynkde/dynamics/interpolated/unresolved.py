"""Where mass lands from the stretches in which a map's branches are too narrow to resolve."""

import numpy as np
from scipy.special import kolmogorov

from dynkde.data.chunks import Floats
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.interpolated.ulam import BrokenLine
from dynkde.kde import KDE

_NEIGHBOURS, _FEWEST_TO_SMOOTH = 5, 8  # branches, whose median ignores two bad ones; images


def landing_density(rule: BrokenLine, bounds: Floats, x: Floats, y: Floats) -> Density | None:
    """The density of the images y of those x that `rule` does not resolve, if there are any.

    Narrow branches tend to resemble the nearest wider ones, which are known far better than a few
    images could show. If a Kolmogorov-Smirnov test says otherwise, the images are smoothed.
    """
    lost = ~rule.resolves(x)
    if not lost.any():
        return None
    images = y[lost]
    if (guess := _like_neighbours(rule, bounds, x[lost])) is not None:
        ranks = (np.arange(len(images)) + 0.5) / len(images)
        distance = np.abs(guess.cdf(np.sort(images)) - ranks).max()
        if kolmogorov(np.sqrt(len(images)) * distance) > 0.01:
            return guess
    if len(np.unique(images)) < _FEWEST_TO_SMOOTH:
        return PiecewiseDensity(bounds, [1.0])
    return KDE(support=tuple(bounds)).fit(images)


def _like_neighbours(rule: BrokenLine, bounds: Floats, x: Floats) -> Density | None:
    """The image of an even spread over the whole branches that lie nearest to the points x."""
    whole = np.diff(np.searchsorted(rule.unresolved.ravel(), rule.breaks)) == 0
    starts, widths = rule.breaks[:-1][whole], np.diff(rule.breaks)[whole]
    if len(starts) < _NEIGHBOURS:
        return None
    first = (np.searchsorted(starts, x) - _NEIGHBOURS // 2).clip(0, len(starts) - _NEIGHBOURS)
    votes = np.convolve(np.bincount(first), np.ones(_NEIGHBOURS))
    used = np.flatnonzero(votes)
    images = rule(starts[used, None] + widths[used, None] * np.linspace(0, 1, 4097)[1::2])
    levels = (1 - np.cos(np.linspace(0, np.pi, 33))) / 2
    quantiles = np.quantile(images, levels[1:-1], axis=1, method="hazen")
    inner = np.quantile(quantiles, 0.5, axis=1, weights=votes[used], method="inverted_cdf")
    edges, kept = np.unique(np.r_[bounds[0], inner, bounds[1]].clip(*bounds), True)
    return PiecewiseDensity(edges, np.diff(levels[kept]) / np.diff(edges))
