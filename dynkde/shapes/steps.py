"""A density with jumps, as the average of all step functions on the cells.

Each inner edge is a jump with a small prior probability, and each stretch between jumps has its
own height, with a prior that is a mixture of gamma laws. A partition's evidence is then a product
over its stretches, so the sum over all 2^(m − 1) partitions of m cells is a recursion of m steps.
"""

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.shapes.posterior import Observation, Posterior

_JUMPS = 4  # expected beforehand
_SHARES = np.array([[0.85], [0.15]])  # of heights near the mean, and of heights of any size
_SHAPES = np.array([[6.0], [0.5]])  # of their gamma laws


def fit_steps(counts: Observation, tread: Floats, start: Floats) -> Posterior:
    """Fit masses that are a multiple of `tread` between jumps.

    The recursion needs counts in cells, so blurred ones are first traced back through `start`.
    """
    traced = Observation(counts.traced_back(start), counts.edges)
    fit = _average_partitions(traced.seen, tread * traced.seen.sum() / tread.sum())
    # The traced counts were never seen, so only their charge for the model's freedom is kept.
    freedom = traced.log_likelihood(fit.masses) - fit.evidence
    return fit._replace(evidence=counts.log_likelihood(fit.masses) - freedom)


def _average_partitions(counts: Floats, flat: Floats) -> Posterior:
    from scipy.linalg import solve_triangular
    from scipy.special import gammaln

    m, n = len(counts), counts.sum()
    is_stretch = np.tri(m + 1, k=-1, dtype=bool)  # entry [j, i] is the stretch from edge i to j
    totals = (np.append(0, each.cumsum()) for each in (counts, flat))
    shape, rate = (np.subtract.outer(each, each)[is_stretch] + _SHAPES for each in totals)
    prior = _SHAPES * np.log(_SHAPES) - gammaln(_SHAPES) + np.log(_SHARES * _JUMPS / m)
    scores = gammaln(shape) - shape * np.log(rate) + prior
    # The best score up to each edge rescales the sums, which would otherwise overflow.
    table = np.full(is_stretch.shape, -np.inf)
    table[is_stretch] = scores.max(axis=0)
    best = np.zeros(m + 1)
    for j in range(1, m + 1):
        best[j] = (best + table[j]).max()
    parts = np.exp(np.maximum(scores - np.subtract.outer(best, best)[is_stretch], -100))
    weight, height = np.zeros((2, m + 1, m + 1))
    weight[is_stretch], height[is_stretch] = parts.sum(axis=0), (parts * shape / rate).sum(axis=0)
    # before[j] = Σ_i weight[j, i] before[i] sums over all partitions that end at edge j.
    start = np.eye(1, m + 1)[0]
    before = solve_triangular(-weight, start, lower=True, unit_diagonal=True)
    after = solve_triangular(-weight, start[::-1], trans="T", lower=True, unit_diagonal=True)
    after /= before[-1]
    heights = np.cumsum(before * (after @ height) - after * (height @ before))[:-1]

    evidence = np.log(before[-1]) + best[-1] - np.log(_JUMPS / m) - (m - 1) * np.log1p(_JUMPS / m)
    # The total count says nothing about the shape, so refund what a single height is charged.
    evidence += counts @ np.log(flat) + np.log(n / _SHAPES[0, 0] + 1) / 2

    def draw(rng: np.random.Generator, extra: float) -> Floats:
        masses, j = flat.copy(), m
        while j:  # from the right, one stretch at a time
            chances = weight[j] * before
            i = rng.choice(m + 1, p=chances / chances.sum())
            stretch = j * (j - 1) // 2 + i
            law = rng.choice(len(parts), p=parts[:, stretch] / weight[j, i])
            masses[i:j] *= rng.gamma(shape[law, stretch]) / rate[law, stretch]
            j = i
        return masses

    return Posterior(np.maximum(heights, 1e-9) * flat, evidence, before @ after - 2, draw)
