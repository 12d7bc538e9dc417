"""How many consecutive rows are worth one independent row.

There are two answers. A series that visits two regions in turn, and seldom, says little about
their *shares*, yet each visit shows the *shape* of its region as well as independent rows would.
Both come from counting the rows of each block of time in classes of equal mass.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dynkde.data.chunks import Floats, Indices

CLASSES = 8  # about as wide as a default kernel, which is the scale at which shape matters
BATCHES = 16  # which fix a variance to about a third, and stay long
_LONG_BLOCKS = 8, 4, 2  # numbers of blocks, one of which may hold whole seasons
_FEWEST_BLOCKS = 8  # fewer could not measure a variance
_CHI_SQUARED_MEDIAN = 0.455
_BEYOND_CHANCE = 2.5  # for a variance ratio from a few classes or blocks, which chance can double
_OUTLYING = 16  # times the usual χ², four standard deviations: a change of regime, and not noise


class Memory(NamedTuple):
    """The factors by which dependence multiplies two kinds of variance.

    Attributes
    ----------
    shape
        That of the ratio between neighbouring parts of the density. It sets the smoothing.
    shares
        That of the share of a wide region: the integrated autocorrelation time. It sets error bars.
    """

    shape: float = 1.0
    shares: float = 1.0


def block_length(n: int, memory: float) -> int:
    """√(n·memory) rows, the usual length for batch means."""
    return -(-n // max(round((n / memory) ** 0.5), _FEWEST_BLOCKS))


def short_block_length(n: int) -> int:
    """Blocks for `shape_memory`: many, so that few hold a change of regime, yet with 64 rows."""
    return -(-n // min(max(n // 64, BATCHES), 4 * BATCHES))


def classify(column: Floats) -> Indices:
    """Label the values 0 to `CLASSES` − 1, in classes of about equal size."""
    ordered = np.sort(column[:: len(column) // 1000 + 1])
    labels = np.zeros(len(column), dtype=np.int8)
    for edge in ordered[np.arange(1, CLASSES) * len(ordered) // CLASSES]:
        labels += column >= edge
    return labels.astype(np.intp)


def shape_memory(classes: Indices, weights: Floats | None, blocks: Indices, shares: float) -> float:
    """How much the blocks disagree on the local shape. `shares` is the other memory."""
    counts = _tabulate(classes, weights, blocks)
    mean, error = _mean_chi_squared(counts)
    if mean <= 1 + 2 * error:
        # Where the rows are plainly dependent, a short series must not pass for having no memory.
        return max(mean + error, 1.0) if shares > _BEYOND_CHANCE and error < np.inf else 1.0
    # Memory only grows with the blocks' length. What fades instead is a season, which is no noise.
    for parts in _LONG_BLOCKS:
        longer, error = _mean_chi_squared(
            np.array([each.sum(axis=0) for each in np.array_split(counts, parts)])
        )
        mean = min(mean, max(longer, 1) * (1 + 2 * error))
    return mean


def _mean_chi_squared(counts: Floats) -> tuple[float, float]:
    """The mean χ² of the 2 × 2 tables of two consecutive blocks and two neighbouring classes.

    Each asks whether the blocks agree on the ratio of the classes, whatever their totals. For
    independent rows the mean is 1, and the second number is its standard error.
    """
    a, b, c, d = counts[:-1, :-1], counts[:-1, 1:], counts[1:, :-1], counts[1:, 1:]
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    squares = (a * d - b * c) ** 2 * (a + b + c + d - 1).clip(0)
    statistics = np.sort(squares[margins > 0] / margins[margins > 0])
    if not len(statistics):
        return 1.0, np.inf
    usual = max(statistics[len(statistics) // 2] / _CHI_SQUARED_MEDIAN, 1)
    mean = float(statistics[statistics < _OUTLYING * usual].mean())
    return mean, math.sqrt(5 / len(statistics))  # not 2, as the tables overlap


def share_memory(
    classes: Indices, weights: Floats | None, blocks_of: Callable[[int], Indices]
) -> float:
    """The longest autocorrelation time of the first few cosines of the class, by batch means."""
    cosines = np.cos(np.pi * np.outer((np.arange(CLASSES) + 0.5) / CLASSES, [1, 2, 3]))
    memory = 1.0
    for _ in range(3):  # short blocks understate a long memory, so lengthen them and look again
        counts = _tabulate(classes, weights, blocks_of(block_length(len(classes), memory)))
        totals = counts.sum(axis=0)
        centred = cosines - totals @ cosines / totals.sum()
        ratios = np.sum((counts @ centred) ** 2, axis=0) / (totals @ centred**2 + 1e-9)
        memory = max(memory, float(ratios.max()))
        if memory < 2:
            break
    return memory


def overdispersion(counts: Indices) -> float:
    """The memory that shows in a table whose order in time is lost: how rough its counts are.

    Twice the root of a Poisson count has variance 1, and so its sixth differences have 924.
    """
    squares = np.diff(2 * np.sqrt(counts), 6) ** 2 / 924
    if len(squares) < CLASSES:
        return 1.0
    # Small counts hide their roughness, since the empty cells are not listed.
    weights = np.convolve(counts, np.ones(7), "valid")
    median = np.quantile(squares, 0.5, weights=weights, method="inverted_cdf")
    roughness = float(median) / _CHI_SQUARED_MEDIAN
    # Far past the limit it is the density that is rough, and not the noise.
    return roughness if _BEYOND_CHANCE < roughness < _OUTLYING else 1.0


def _tabulate(classes: Indices, weights: Floats | None, blocks: Indices) -> Floats:
    """Counts by block (row) and class (column), which vary like Poisson counts if independent."""
    counts = np.bincount(blocks * CLASSES + classes, weights, (blocks[-1] + 1) * CLASSES)
    return counts.reshape(-1, CLASSES) / (1.0 if weights is None else weights @ weights)
