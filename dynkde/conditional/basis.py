"""Smooth functions of the conditioning variables, from which every curve is built."""

import numpy as np
from scipy.spatial.distance import cdist

from dynkde.data.chunks import Floats, slices
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.selectors.conditional import spread_of

LENGTH = 3.0  # of the Matérn kernel, in spreads of x; tuned
FAR = 10.0  # units of y, beyond which a row starts as an outlier
_TAIL = 4.0  # spreads; beyond them a coordinate grows as a logarithm, so outliers have little pull
_CANDIDATES = 1000  # rows from which the centres are picked


class Standardiser:
    """The way from x and y to standardised values, and back. An angle becomes a circle.

    Beyond the range of the data, a forecast moves on with the slopes `trend`: those of the
    least-squares line, shrunk by the share of the variance that it explains. So a random walk is
    followed out of its old range, and a folded map is not.
    """

    def __init__(self, pairs: Sample, domain: Support) -> None:
        x, y = pairs.points[:, :-1], pairs.points[:, -1]
        self.low, self.high, self.periodic = pairs.low[:-1], pairs.high[:-1], domain.periodic
        self.middle, self.spread = np.median(x, axis=0), spread_of(pairs)[:-1]
        self.period, self.origin = (domain.high - domain.low)[domain.periodic], np.median(y)
        # For normal data this is the standard deviation, and it leaves few rows of any data far.
        reach = np.quantile(np.abs(y - self.origin), 0.98, method="lower")
        self.unit = float(reach / 2.3 or np.ptp(y) or 1)

        table = np.column_stack([self.of_x(x), self.of_y(y).clip(-FAR, FAR)])
        covariance = np.cov(table.T, aweights=pairs.masses, ddof=0)
        slopes = np.linalg.lstsq(covariance[:-1, :-1], covariance[-1, :-1], rcond=1e-8)[0]
        explained = slopes @ covariance[-1, :-1] / (covariance[-1, -1] + 1e-300)
        self.trend = explained * slopes[: np.sum(~self.periodic)]

    def of_x(self, x: Floats) -> Floats:
        """The coordinates z of each row, held within the range of the data."""
        z = ((x.clip(self.low, self.high) - self.middle) / self.spread)[:, ~self.periodic]
        z = z.clip(-_TAIL, _TAIL) * (1 + np.log(np.maximum(np.abs(z) / _TAIL, 1)))
        angles = 2 * np.pi * x[:, self.periodic] / self.period
        return np.hstack([z, np.sqrt(2) * np.cos(angles), np.sqrt(2) * np.sin(angles)])

    def of_y(self, y: Floats) -> Floats:
        """Standardised responses."""
        return np.asarray((y - self.origin) / self.unit)

    def to_y(self, means: Floats, x: Floats) -> Floats:
        """Standardised means, with a column for each row of x, in the units of y."""
        overshoot = ((x - x.clip(self.low, self.high)) / self.spread)[:, ~self.periodic]
        return np.asarray(self.origin + self.unit * (means + overshoot @ self.trend))


class Basis:
    """A constant, the coordinates, and the waves of a Matérn kernel from smoothest to roughest.

    The waves are scaled so that independent standard normal coefficients give a Gaussian process
    with that kernel, in Nyström's approximation. A ridge penalty on them therefore charges for
    roughness. Distances are measured after multiplying the coordinates by `stretch`.
    """

    def __init__(self, z: Floats, stretch: Floats, size: int) -> None:
        points = z[:: len(z) // _CANDIDATES + 1] @ stretch
        self.stretch, self.centres = stretch, spread_out(points, size)
        values, vectors = np.linalg.eigh(_matern(self.centres, self.centres))
        kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
        self.waves = vectors[:, kept] / np.sqrt(values[kept])

    def __call__(self, z: Floats) -> Floats:
        """A row for each function, and a column for each row of `z`."""
        points, ndim = z @ self.stretch, len(self.stretch)
        features = np.ones((1 + ndim + self.waves.shape[1], len(z)))
        features[1 : 1 + ndim] = points.T
        for rows in slices(len(z), 512):
            features[1 + ndim :, rows] = self.waves.T @ _matern(self.centres, points[rows])
        return features


def _matern(first: Floats, second: Floats) -> Floats:
    r = cdist(first, second) * (np.sqrt(5) / LENGTH)
    return np.asarray((1 + r + r * r / 3) * np.exp(-r))


def spread_out(points: Floats, size: int) -> Floats:
    """Up to `size` of the points, each as far as can be from those before it."""
    centres = [points[np.vecdot(points, points).argmax()]]
    distance = np.full(len(points), np.inf)
    while len(centres) < size:
        distance = np.minimum(distance, cdist(centres[-1][None], points)[0])
        if distance.max() < 1e-3:
            break
        centres.append(points[distance.argmax()])
    return np.array(centres)
