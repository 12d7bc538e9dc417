"""Checking a choice against the data: fit some stretches of time, and score the others."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import ndtr

from dynkde.data.chunks import Floats, slices
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density

Widths = Callable[[Sample], Floats]

FEWEST_ROWS = 10  # distinct ones; with fewer, held-out rows cannot tell one estimate from another
_FOLDS = 4  # each costs a fit of every candidate
_SCORED_ROWS = 768  # enough to tell apart candidates whose errors differ by much
_TRAINING_ROWS = 2**11, 2**14  # an eighth of a long sample, within these limits
_BLOCKS = 64  # so many that each regime of a stacked table is on both sides of every split
_LEAST_TERM = 1e-18  # its square would be subnormal in float32, and slow
MULTIPLES = 2 ** np.arange(-6, 1.6, 0.5)  # of a reference bandwidth


class Folds:
    """Splits of the untied sample into rows to fit and rows to score, by blocks of time.

    Attributes
    ----------
    splits
        Pairs of samples: those to fit, and those to score.
    scored, masses
        All the scored points, and their weights, with sum 1.
    """

    def __init__(self, sample: Sample, domain: Support, wanted: int = _SCORED_ROWS) -> None:
        n = len(rows := sample.untied.probe(8 * _TRAINING_ROWS[1]))
        length = max(n / _BLOCKS, min(8 * sample.memory.shape, n / 16), 1)
        blocks = rows.blocks_of(1 if rows.is_sorted else int(length))
        # Golden-ratio steps fall in with no period of the data.
        folds = (blocks * 0.6180339887498949 % 1 * _FOLDS).astype(np.intp)
        self.splits = []
        for fold in np.unique(folds)[: _FOLDS * wanted // n + 1]:
            fitted = rows.take(folds != fold).probe(int(np.clip(n // 8, *_TRAINING_ROWS)))
            scored = rows.take(folds == fold).probe(wanted)
            self.splits.append((domain.admit(fitted), domain.admit(scored)))
        self.scored = np.vstack([scored.points for _, scored in self.splits])
        masses = np.concatenate([len(scored) * scored.masses for _, scored in self.splits])
        self.masses, self.domain = masses / masses.sum(), domain
        self.size = float(np.mean([fitted.effective_size for fitted, _ in self.splits]))

    def densities(self, fit: Callable[[Sample], Density]) -> Floats:
        """The density at each scored point of the estimate that did not see it."""
        return np.concatenate([fit(fitted).pdf(scored.points) for fitted, scored in self.splits])

    def kernel_densities(self, bandwidth: Floats, widths: Widths | None = None) -> Floats:
        """`densities` of Gaussian kernel sums, in a row for each of the `MULTIPLES` of a matrix.

        `widths` gives each row's own factor. Kernels wrap round circles, and what spills over a
        bound is made up for. The unit is the height of the kernel that the matrix itself gives.
        """
        ndim, tables = len(bandwidth), []
        for fitted, scored in self.splits:
            own = np.ones(len(fitted)) if widths is None else widths(fitted)
            heights = (fitted.masses / own**ndim).astype(np.float32)
            for part in slices(len(scored), 2**16 // len(fitted) + 1):
                squares = self._squared_distances(scored.points[part], fitted.points, bandwidth)
                exponents = squares / (-2 * (MULTIPLES[-1] * own) ** 2)
                terms, sums = np.exp(exponents.clip(np.log(_LEAST_TERM))).astype(np.float32), []
                for _ in MULTIPLES:  # narrowing a kernel by √2 squares it
                    sums.append(terms @ heights)
                    np.maximum(np.square(terms, out=terms), _LEAST_TERM, out=terms)
                # In many dimensions a narrow kernel is so high that the least terms would count.
                tables.append(np.clip(sums[::-1] - 2 * _LEAST_TERM * heights.sum(), 0, None))
        table = np.hstack(tables) / MULTIPLES[:, None] ** ndim / self._inside(bandwidth)
        return np.asarray(table + _LEAST_TERM)

    def _inside(self, bandwidth: Floats) -> Floats:
        """The share of each multiple's kernel, at each scored point, that stays in the bounds."""
        widths = MULTIPLES[:, None, None] * np.hypot.reduce(bandwidth, axis=1)
        low, high = (
            ndtr((end - self.scored) / widths) for end in (self.domain.low, self.domain.high)
        )
        return np.asarray(np.prod(high - low, axis=2, where=~self.domain.periodic))

    def _squared_distances(self, first: Floats, second: Floats, bandwidth: Floats) -> Floats:
        from scipy.spatial.distance import cdist

        whiten, is_circle = np.linalg.inv(bandwidth).T, self.domain.periodic
        a, b = (((each - second[0]) * ~is_circle) @ whiten for each in (first, second))
        squares = cdist(a, b, "sqeuclidean")
        for k in np.flatnonzero(is_circle):
            apart, period = (
                np.abs(first[:, k, None] - second[:, k]),
                (self.domain.high - self.domain.low)[k],
            )
            squares += (np.minimum(apart, period - apart) / bandwidth[k, k]) ** 2
        return squares


def stack(densities: Sequence[Floats], masses: Floats) -> Floats:
    """Stacking: the weights of the blend with the greatest held-out likelihood, by EM."""
    table = np.array(densities)
    table = (table + 1e-300) / (table.max(axis=0) + 1e-300)
    weights = np.full(len(table), 1 / len(table))
    for _ in range(200):
        weights *= table @ (masses / (weights @ table))
    return weights
