"""Ridge regression for a family of curves, with penalties that it learns as it goes."""

import numpy as np

from dynkde.data.chunks import Floats, Indices, slices

# The kinds of feature. A penalty is the reciprocal of the prior variance of a coefficient.
CONSTANT, GIVEN, LINEAR, CURVED = range(4)
FIRST_PENALTIES = (0.01, 1.0, 1.0, 0.03)  # loose; only the last two are learned
_MOST_LEVERAGE = 0.95  # or a lone row's held-out miss would be magnified without limit
_ROWS_AT_ONCE = 1024  # so that the products stay in the cache


class Curves:
    """`count` curves, each the sum of a part that all share and a part of its own.

    Each part has one penalty for each kind of feature. So curves that are parallel learn their
    shape together, and curves that are straight or level become exactly so.
    A fit leaves each curve's posterior `coefficients` and `covariances`, and in `freedom` the
    effective number of parameters in all.
    """

    def __init__(self, count: int, kinds: Indices, shared: bool = True) -> None:
        self.kinds, self.parts = kinds, np.eye(count)
        if shared and count > 1:
            self.parts = np.column_stack([np.ones(count), self.parts])
        self.penalties = np.tile(FIRST_PENALTIES, (self.parts.shape[1], 1))
        self.coefficients, self.freedom = np.zeros((count, len(kinds))), 0.0

    def fit(self, features: Floats, targets: Floats, weights: Floats) -> Floats:
        """Solve the penalised least squares, update the penalties, and return the fitted values.

        `targets` and `weights`, which are precisions, have a row for each curve.
        """
        (count, parts), size = self.parts.shape, len(features)
        grams = np.zeros((count, size, size))
        for rows in slices(features.shape[1], _ROWS_AT_ONCE):
            weighted = np.sqrt(weights[:, None, rows]) * features[:, rows]
            grams += weighted @ weighted.mT
        both = (self.parts[:, :, None] * self.parts[:, None]).reshape(count, -1)
        blocks = (both.T @ grams.reshape(count, -1)).reshape(parts, parts, size, size)
        precision = blocks.swapaxes(1, 2).reshape(parts * size, -1)
        # The second term keeps the matrix invertible when the noise is next to nothing.
        ridge = self.penalties[:, self.kinds].ravel() + 1e-11 * precision.diagonal()
        root = np.linalg.inv(np.linalg.cholesky(precision + np.diag(ridge))).T  # of the covariance
        pull = self.parts.T @ (weights * targets) @ features.T
        solution = (root @ (pull.ravel() @ root)).reshape(parts, size)

        # MacKay's update: each penalty becomes its parameters' freedom over their squared size.
        by_kind = np.eye(len(FIRST_PENALTIES))[self.kinds]
        freedom = (1 - ridge * np.vecdot(root, root)).reshape(parts, size) @ by_kind
        penalties = (freedom.clip(0) + 1e-12) / (solution**2 @ by_kind + 1e-27)
        self.penalties[:, LINEAR:] = penalties[:, LINEAR:]

        roots = (self.parts @ root.reshape(parts, -1)).reshape(count, size, -1)
        self.covariances = roots @ roots.mT
        self.coefficients, self.freedom = self.parts @ solution, float(freedom.sum())
        return np.asarray(self.coefficients @ features)

    def held_out(self, features: Floats, y: Floats, precisions: Floats, first: int = 0) -> Floats:
        """Each curve at each row, had it been fitted to `y` without that row.

        Only the terms from feature `first` on are added up.
        """
        leverage, influence = np.empty((2, *precisions.shape))
        for rows in slices(len(y), _ROWS_AT_ONCE):
            block = features[:, rows]
            pulls = self.covariances @ block
            leverage[:, rows] = influence[:, rows] = np.einsum("kmn,mn->kn", pulls, block)
            if first:
                influence[:, rows] = np.einsum("kmn,mn->kn", pulls[:, first:], block[first:])
        residuals = y - self.coefficients @ features
        residuals /= 1 - (precisions * leverage).clip(max=_MOST_LEVERAGE)
        influence = (precisions * influence).clip(-_MOST_LEVERAGE, _MOST_LEVERAGE)
        return np.asarray(self.coefficients[:, first:] @ features[first:] - influence * residuals)
