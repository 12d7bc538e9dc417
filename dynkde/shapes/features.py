"""What the height in each cell would be if a corner or a narrow bump lay exactly there.

A series rounds such a feature off, and what it misses is too little to show in its residuals. But
a shorter series with one more term g explains the counts as well, and the evidence notices that.
Let t be the targets of a model's least-squares problem and Σ their covariance, and put
a = 1 + gᵀΣ⁻¹g and b = gᵀΣ⁻¹t. If g's coefficient has a standard normal prior, then

    gain in log evidence = (b²/a − log a)/2,   coefficient ~ N(b/a, 1/a).

A band has to hold at the feature itself, wherever that is. So each cell is asked separately, and
the odds are not shared out among the cells. The likeliest feature then joins every model, and the
search is repeated: forward selection. Only error bars use this, as it takes as long as many fits.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from dynkde.data.chunks import Floats, Indices, slices
from dynkde.shapes.families import list_families
from dynkde.shapes.posterior import Observation, Posterior, normalise
from dynkde.shapes.series import Models, fit_series

# Set by benchmarks/tuning/features.py. Higher odds cover fainter features, but widen every band.
_CORNER_ODDS, _BUMP_ODDS = 0.1, 0.01
_MOST_BEND = 15  # or a pole would draw all of the corners to itself
_STEEPNESS = 3  # of a typical corner's sides, in log f for each interquartile range
_BUMP_WIDTHS = 0.016, 0.04  # standard deviations, as shares of the mass
_BUMP_HEIGHT = 4  # in standard errors; a much higher one shows in the series itself
_STRAIGHT = 3  # log prior of a polynomial for f, whose corners have straight sides
_SPARE_TERMS = 8  # beyond the number that the curve has, since a feature only shortens a series
_MOST_FEATURES, _LEAST_GAIN = 3, 0  # in log odds
_CELLS_AT_ONCE = 64  # which bounds the memory
_STRETCH = 8  # cells that share their random numbers, so that the outline keeps a tip's height


class Stage(NamedTuple):
    """How to `draw` masses with the features found so far, and what one more would do in each cell.

    The arrays have a row for each kind: its log odds, and the mean and deviation of the log mass.
    """

    draw: Callable[[np.random.Generator, float], Floats]
    log_odds: Floats
    means: Floats
    deviations: Floats

    def add_tips(self, masses: Floats, rng: np.random.Generator) -> Floats:
        """Replace each of the `masses`, with the chance of a feature there, by a draw of a tip."""
        cells = np.arange(len(masses))
        stretch = (cells + rng.integers(_STRETCH)) // _STRETCH
        chances = softmax(np.vstack([self.log_odds, 0 * masses]), axis=0)[:-1]
        kind = np.sum(rng.random(len(cells))[stretch] > chances.cumsum(axis=0), axis=0)
        tips = np.exp(self.means + self.deviations * rng.standard_normal(len(cells))[stretch])
        return np.asarray(np.vstack([tips, masses])[kind, cells])


def select_features(counts: Observation, posterior: Posterior) -> tuple[list[Stage], Floats]:
    """The stages of forward selection, from a `posterior` without features, and their weights."""
    curve = fit_series(counts)
    fitted, shares = curve.masses, curve.masses / curve.masses.sum()
    degree = min(counts.most_terms, round(curve.terms) + _SPARE_TERMS)
    # The first family comes again, as a series for f itself.
    families = list_families(counts, fitted, degree)
    terms, offsets, is_log, log_priors = (np.concatenate([each, each[:1]]) for each in families)
    is_log[-1], log_priors[-1] = False, log_priors[-1] + _STRAIGHT
    features, prior_odds = _list_features(counts, fitted)

    @lru_cache(32)
    def models_with(*chosen: int) -> Models:
        own = features.reshape(-1, len(fitted))[list(chosen)]
        padded = np.pad(log_priors, [(0, 0), (len(own), 0)], constant_values=-np.inf)
        return Models(fitted, counts, np.insert(terms, [1], own, axis=1), offsets, is_log, padded)

    def draw_with(
        chosen: list[int], chances: Floats, rng: np.random.Generator, extra: float
    ) -> Floats:
        return models_with(*chosen, rng.choice(len(chances), p=chances)).draw(rng, extra)

    stages, log_weights, chosen, draw = list[Stage](), [0.0], list[int](), posterior.draw
    log_share = min(curve.evidence - posterior.evidence, 0)  # step functions have the rest
    while True:
        found = [_weigh(models_with(*chosen), kind) for kind in features]
        gains, means, deviations = np.stack(found, axis=1)
        log_odds = gains + np.log(prior_odds) + (0 if chosen else log_share)
        stages.append(Stage(draw, log_odds, means, deviations))
        chances, gain = normalise(np.ravel(log_odds + np.log(shares)))  # of a feature anywhere
        if gain < _LEAST_GAIN or len(chosen) == _MOST_FEATURES:
            return stages, softmax(log_weights)
        log_weights.append(log_weights[-1] + gain)
        draw, chosen = partial(draw_with, chosen, chances), [*chosen, int(chances.argmax())]


def _weigh(models: Models, features: Floats) -> Floats:
    """For the feature in each cell: its gain, and the mean and deviation of the log mass there."""
    # A series for f itself has no limit on its scale where f is 0.
    scales, cells = models.scales.clip(max=np.linalg.norm(models.root)), np.arange(len(features))
    parts = slices(len(cells), _CELLS_AT_ONCE)
    gains, means, deviations = np.hstack(
        [_weigh_some(models, features[part] * scales, cells[part]) for part in parts]
    )
    return np.array([gains, means.clip(*models.limits), deviations.clip(max=1)])


def _weigh_some(models: Models, g: Floats, cells: Indices) -> tuple[Floats, ...]:
    """The axes of the arrays here are the family, the spectrum, the last term and the cell."""
    seen, root = models.blurred(g), models.root[cells]
    p, terms = models.whiten(models.seen @ seen.mT), models.whiten(models.design[..., cells])
    y = models.y[..., None]
    a = 1 + (np.sum(seen**2, axis=-1)[:, None, None] - np.cumsum(p**2, axis=2)).clip(0)
    b = np.sum(seen * models.targets[:, None], axis=-1)[:, None, None] - np.cumsum(p * y, axis=2)
    # The part of the feature's tip that the series does not take back.
    tip = g[:, None, None, np.arange(len(cells)), cells] - np.cumsum(p * terms, axis=2)
    series = np.cumsum(y * terms, axis=2) + tip * b / a
    means = models.origins[:, None, None, cells] + series / root
    variances = (np.cumsum(terms**2, axis=2) + tip**2 / a) / root**2

    axes = 0, 1, 2
    evidences = models.logs[..., None] - models.evidence + (b**2 / a - np.log(a)) / 2
    weights = softmax(evidences, axis=axes)
    mean = np.sum(weights * means, axis=axes)
    variance = np.sum(weights * (variances + (means - mean) ** 2), axis=axes)
    return logsumexp(evidences, axis=axes), mean, np.sqrt(variance)


def _list_features(counts: Observation, fitted: Floats) -> tuple[Floats, Floats]:
    """For each kind: a row for each cell that it may lie in, with its values; and its odds."""
    edges, below = counts.unit_edges, np.append(0, fitted.cumsum()) / fitted.sum()
    centres, heights = (edges[1:] + edges[:-1]) / 2, np.diff(below) / np.diff(edges)
    distances = np.abs(centres - centres[:, None])
    if counts.periodic:
        distances = np.sin(np.pi * distances) / np.pi
    spread = np.ptp(np.interp([0.25, 0.75], below, edges))
    corners = _STEEPNESS * distances / spread
    bumps = [np.exp(-((distances * heights[:, None] / width) ** 2) / 2) for width in _BUMP_WIDTHS]
    bumps = [_BUMP_HEIGHT * each / np.sqrt(each**2 @ fitted)[:, None] for each in bumps]
    # A corner that was rounded off leaves a bend, both in the curve and in its logarithm.
    plain, log = (np.gradient(np.gradient(f, centres), centres) for f in (heights, np.log(heights)))
    bend = np.minimum(np.abs(plain) / heights, np.abs(log)) * spread**2
    odds = [
        _CORNER_ODDS * bend.clip(1e-9, _MOST_BEND),
        *np.full((len(bumps), len(bend)), _BUMP_ODDS),
    ]
    return np.array([corners, *bumps]), np.array(odds)
