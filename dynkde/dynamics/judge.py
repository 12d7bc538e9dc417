"""Whether a model of the dynamics deserves belief: could the data have come from it?"""

from collections.abc import Sequence

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.density import Density
from dynkde.estimators.estimate import Declined

_BINS, _BLOCKS = 32, 8  # coarse, so that even a short series fills each bin of each block
_SLACK = 3.0  # a true density is hardly ever this many times further off than the blocks suggest
_LEAST_SHARE = 0.01  # of the density, in each eighth of the data
_LEAST_LOSS = 0.005  # nats a row; detail that costs less does little harm, however sure it is
_DRAWS = 2**13  # which fix the share of a bin to 1 part in 256
# These are for runs, and were tuned by simulation.
_RUN_BINS, _MEMBER_STEPS = 24, 30_000
_RUN_SLACK = 6.0  # where one slow share rules D / V, it has the law F(1, 7), and this is its 95%
# Each of these alone leaves a run no weight: the variance between members, as a share of V plus the
# smoother's distance; the share of steps that restart a walker; and the step's squared error.
_MOST_SPREAD, _MOST_LOST, _MOST_ERROR = 0.6, 0.008, 7.0
_DRIFT = 3.0  # a run that still drifts, as where energy is conserved, has further to go
_UNSEEN_ERROR = 0.03  # as a share of V: what all the members of a run may get wrong together


def check_density(density: Density, sample: Sample) -> None:
    """Decline a density on the line that is further from the data than their own blocks allow.

    A histogram shows its broad shape, and the likelihood shows false spikes of any width.
    """
    x = sample.probe(2**16).points[:, 0]
    draws = density.ppf((np.arange(_DRAWS) + 0.5) / _DRAWS)
    # Data that drift vary so much as to pass any test, but leave the density empty in places.
    eighths = np.unique(np.quantile(x, np.linspace(0, 1, 9)))
    if np.histogram(draws, eighths)[0].min() < _LEAST_SHARE * _DRAWS or not _agree(x, draws):
        raise Declined("its invariant density does not match the data")
    if _has_false_detail(density, x[:: 1 + len(x) // _DRAWS], draws):
        raise Declined("its invariant density has spikes that the data lack")


def _has_false_detail(density: Density, x: Floats, draws: Floats) -> bool:
    """Whether the data are likelier without the density's fine detail, as its draws never are."""
    edges = np.unique(density.ppf(np.linspace(0, 1, _BINS + 1).clip(1e-9, 1 - 1e-9)))
    coarse = np.diff(density.cdf(edges)) / np.diff(edges)
    seen, expected = (
        np.log((density.pdf(u) / coarse[np.searchsorted(edges[1:-1], u)]).clip(0.1, 10))
        for u in (x, draws)
    )
    # A short orbit may never come near a pole, so its own scatter can be far too small.
    error = max(seen.std(), expected.std()) / np.sqrt(len(x))
    return bool(seen.mean() < min(expected.mean() - _SLACK * error, -_LEAST_LOSS - _SLACK / len(x)))


def _agree(values: Floats, draws: Floats) -> bool:
    """Whether two histograms differ by no more than blocks of `values` suggest that they may."""
    levels = np.linspace(0, 1, _BINS + 1)[1:-1]
    edges = np.union1d(*(np.quantile(each, levels, method="lower") for each in (values, draws)))
    blocks = np.array([_shares(block, edges) for block in np.array_split(values, _BLOCKS)])
    mean = blocks.mean(axis=0)
    expected = np.abs(blocks - mean).sum(axis=1).mean() / np.sqrt(_BLOCKS - 1)
    chance = np.sqrt(len(edges) / len(draws))  # the draws' own error
    return bool(np.abs(mean - _shares(draws, edges)).sum() <= _SLACK * expected + chance)


def _shares(values: Floats, edges: Floats) -> Floats:
    """The histogram of the values along the first axis, for each index along any others."""
    size, series = len(edges) + 1, np.arange(values[0].size).reshape(values.shape[1:])
    cells = np.searchsorted(edges, values) + size * series
    counts = np.bincount(cells.ravel(), minlength=size * series.size)
    return counts.reshape(*series.shape, size) / len(values)


def weigh_run(
    run: Floats, sample: Sample, smoothed: Sequence[Density], lost: float, error: float, order: int
) -> float:
    """The weight, from 0 to 1, that a run by step, member, walker and column deserves.

    Distances are sums of squares between histograms, on bins that share the data out evenly. The
    data's distance D from the run should be about V, their own error as their blocks show it, or
    their distance from the `smoothed` columns. Beyond some slack, the weight falls as (V / D)².

    The data cannot show an error that is smaller than their own. So the weight also falls if the
    members disagree or drift, if walkers are `lost`, or if the step's `error` is large.
    """
    halves, tables = np.split(run[:, :, : _MEMBER_STEPS // len(run)], 2), []
    for axis, (x, ties) in enumerate(zip(sample.points.T, sample.ties, strict=True)):
        edges = ties.snap(np.quantile(x, np.arange(1, _RUN_BINS) / _RUN_BINS))
        walkers = [_shares(half[..., axis], edges) for half in halves]
        blocks = [_shares(block, edges) for block in np.array_split(x, _BLOCKS)]
        tables.append((*walkers, blocks, np.diff(smoothed[axis].cdf(edges), prepend=0, append=1)))
    early, late, data, smooth = (np.concatenate(t, axis=-1) for t in zip(*tables, strict=True))
    mean, typical = (early + late).mean(axis=(0, 1)) / 2, data.var(axis=0, ddof=1).sum() / _BLOCKS
    distance, left = (np.sum((data.mean(axis=0) - each) ** 2) for each in (mean, smooth))
    agreement = min(max(_RUN_SLACK * typical, left) / distance, 1) ** 2

    spread = _beyond_chance((early + late) / 2 - mean) + _DRIFT * _beyond_chance(early - late)
    if all(each.domain.has_boundary for each in smoothed):  # then a shape may be nearly exact
        doubt = (spread + _UNSEEN_ERROR * typical) / np.sum((smooth - mean) ** 2)
    else:
        doubt = spread / (typical + left) / _MOST_SPREAD
    doubt += (lost / _MOST_LOST) ** 2 + np.sqrt(order) * error**2 / _MOST_ERROR
    return float(agreement * max(1 - doubt, 0))


def _beyond_chance(differences: Floats) -> float:
    """The members' mean squared difference, less chance: generously so, if walkers are few."""
    walkers = differences.shape[1]
    chance = differences.var(axis=1, ddof=1) / walkers * (1 + 3 / np.sqrt(walkers))
    return float(max((differences.mean(axis=1) ** 2 - chance).mean(axis=0).sum(), 0))
