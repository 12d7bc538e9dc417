"""A kernel estimate from the nearest rows, which takes over where smooth curves fail."""

import numpy as np
from scipy.spatial import KDTree

from dynkde.conditional.experts import Responses
from dynkde.data.chunks import Floats, Indices
from dynkde.sums.conditional import bell

COUNT = 10  # neighbours: few enough to follow a jump, and enough to show a spread; tuned
_WIDTHS = np.geomspace(1e-3, 1, 10)  # the choices for hy, in units of y
_SHARES = (0.03, 0.15, 0.6)  # and for the first weight
_LEAST_SHARE = 0.02  # either side keeps so much everywhere, since a few rows are weak evidence
_ROUNDS = 4  # of EM for the local shares, which start from the best common one


class Neighbours:
    """Kernels of one `width` at the nearest rows' y, which add `gain` nats to a `rival`.

    They are stacked with the rival by weights that depend on x. Each round of EM `credits` them
    with a part of every row, and then gives them at each x the mean credit of the rows nearby.
    `density` and `rival` are held-out densities at the rows.
    """

    def __init__(self, points: Floats, rows: Responses, times: Indices, gap: int, rival: Floats):
        self.tree, self.rows = KDTree(points), rows
        weights, nearest = self._nearest(points, COUNT + 1)
        weights *= np.abs(times[nearest] - times) > gap
        weights /= weights.sum(axis=0) + 1e-300
        # Kernels narrower than the rounding would win by hitting tied values exactly.
        misses, widths = rows.y - rows.y[nearest], _WIDTHS.clip(min=rows.steps.mean())
        densities = np.array([(weights * bell(misses / h)).sum(axis=0) / h for h in widths])
        densities += rows.outliers
        # The local weights would flatter the neighbours, so they are judged with constant ones.
        gains = np.array([np.log1p(w * (densities / rival - 1)) @ rows.counts for w in _SHARES])
        j, k = np.unravel_index(gains.argmax(), gains.shape)
        self.gain, self.width, self.density = gains[j, k], widths[k], densities[k]
        share = np.full(len(rival), _SHARES[j])
        for _ in range(_ROUNDS):
            self.credits = share * self.density / (share * self.density + (1 - share) * rival)
            share = self._share(weights, nearest)

    def __call__(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The weights, centres and widths. The weights sum to the neighbours' share there."""
        weights, nearest = self._nearest(points, COUNT)
        weights *= self._share(weights, nearest)
        return weights, self.rows.y[nearest], np.full(nearest.shape, self.width)

    def _nearest(self, points: Floats, count: int) -> tuple[Floats, Indices]:
        """Epanechnikov weights that reach 0 at the next neighbour, with a column for each point."""
        distances, rows = (np.transpose(each) for each in self.tree.query(points, count + 1))
        weights = (1 + 1e-9 - (distances / (distances[-1] + 1e-100)) ** 2) * self.rows.counts[rows]
        return weights[:-1] / weights[:-1].sum(axis=0), rows[:-1]

    def _share(self, weights: Floats, nearest: Indices) -> Floats:
        return np.clip((weights * self.credits[nearest]).sum(0), _LEAST_SHARE, 1 - _LEAST_SHARE)
