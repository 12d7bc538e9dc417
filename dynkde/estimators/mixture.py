"""Mixtures of normal densities, fitted by the EM algorithm with their size chosen by BIC."""

import numpy as np
from scipy.special import ndtr

from dynkde.data.chunks import CHUNK, Floats, slices
from dynkde.data.sample import Sample
from dynkde.data.support import as_support
from dynkde.density import Density
from dynkde.sums.direct import log_sum_exp

_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)  # in ratios, since neighbours fit alike
_SEARCH_ROWS, _FINAL_ROWS = 2**12, 2**17  # the size is chosen on the first; the second refine it
_PRIOR_ROWS = 0.5  # of the pooled covariance in each component's, so that none shrinks to a point
_FARTHEST = 1e5  # interquartile ranges; squares of larger values would lose the others' digits
_THINNEST = 1e-8  # variance, in squared interquartile ranges, across a column that others fix


class GaussianMixture(Density):
    """Σ w_k N(means[k], covariances[k])."""

    def __init__(self, weights: Floats, means: Floats, covariances: Floats) -> None:
        self.weights, self.means, self.covariances = weights, means, covariances
        self.domain = as_support(ndim=means.shape[1])

    @property
    def _deviations(self) -> Floats:
        return np.sqrt(self.covariances.diagonal(axis1=1, axis2=2))

    def extent(self) -> tuple[Floats, Floats]:
        shown = self.weights >= min(0.01, self.weights.max())  # not the far outliers' components
        means, reach = self.means[shown], 4.5 * self._deviations[shown]
        return (means - reach).min(axis=0), (means + reach).max(axis=0)

    def knots(self) -> Floats:
        return np.unique(self.means + self._deviations * np.linspace(-7, 7, 513))

    def _logpdf(self, points: Floats) -> Floats:
        roots = np.linalg.cholesky(self.covariances)
        heights = np.log(self.weights) - np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)
        inverses, logs = np.linalg.inv(roots), np.empty(len(points))
        for part in slices(len(points), CHUNK // len(roots)):
            z = inverses @ (points[part].T - self.means[:, :, None])
            logs[part] = log_sum_exp((heights[:, None] - np.sum(z * z, axis=1) / 2).T)
        return logs - self.ndim / 2 * np.log(2 * np.pi)

    def _pdf(self, points: Floats) -> Floats:
        return np.exp(self._logpdf(points))

    def _cdf(self, u: Floats) -> Floats:
        return np.asarray(self.weights @ ndtr((u - self.means) / self._deviations))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        draws = rng.standard_normal((n, self.ndim))
        labels = rng.choice(len(self.weights), n, p=self.weights)
        for k, root in enumerate(np.linalg.cholesky(self.covariances)):
            rows = np.flatnonzero(labels == k)
            draws[rows] = self.means[k] + draws[rows] @ root.T
        return draws

    def _marginal(self, axes: list[int]) -> Density:
        covariances = self.covariances[:, axes][:, :, axes]
        return GaussianMixture(self.weights, self.means[:, axes], covariances)


def fit_mixture(
    sample: Sample, noise: float | Floats = 0.0, start: GaussianMixture | None = None
) -> GaussianMixture:
    """The mixture with the least BIC, or the one that EM reaches from `start`.

    With `noise`, it is the mixture behind normal noise of that size. Noise adds its variance to
    every component's, so they are kept at least that wide while they are fitted.
    """
    rows, is_noisy = sample.untied.probe(_FINAL_ROWS), bool(np.any(noise))
    few, worth = rows.probe(_SEARCH_ROWS), sample.size / sample.memory.shape
    origin, unit = few.centre_and_spread()
    unit = np.zeros(sample.ndim) + noise if is_noisy else unit
    blur = is_noisy * np.eye(sample.ndim)

    def improver(data: Sample) -> _ExpectationMaximisation:
        z = ((data.points - origin) / unit).clip(-_FARTHEST, _FARTHEST)
        return _ExpectationMaximisation(z, data.masses * min(worth, data.effective_size), is_noisy)

    if start is None:
        best = _search(improver(few))
    else:
        covariances = start.covariances / np.outer(unit, unit) + blur
        best = GaussianMixture(start.weights, (start.means - origin) / unit, covariances)
    if start is not None or len(few) < len(rows):
        best = improver(rows)(best)[0]
    covariances = (best.covariances - blur) * np.outer(unit, unit)
    return GaussianMixture(best.weights, origin + unit * best.means, covariances)


def _search(improve: "_ExpectationMaximisation") -> GaussianMixture:
    """Try ever more components, until two sizes in a row do no better."""
    rng, fits = np.random.default_rng(0), []
    for size in _SIZES:
        fits.append(improve(_seeds(improve.z, size, rng)))
        if (best := int(np.argmin([bic for _, bic in fits]))) < len(fits) - 2:
            break
    return fits[best][0]


def _seeds(z: Floats, size: int, rng: np.random.Generator) -> GaussianMixture:
    """Narrow components at spread-out rows (k-means++), so that each row starts in the nearest."""
    means, distances = [], np.full(len(z), 1e300)
    for _ in range(size):
        totals = np.cumsum(distances)
        means.append(z[np.searchsorted(totals, rng.random() * totals[-1])])
        distances = np.minimum(distances, np.sum((z - means[-1]) ** 2, axis=1))
    covariances = np.tile(np.eye(z.shape[1]) * (np.median(distances) / 10 + 1e-4), (size, 1, 1))
    return GaussianMixture(np.full(size, 1 / size), np.array(means), covariances)


class _ExpectationMaximisation:
    """EM on rows z, each worth `counts` independent ones, under unit noise if `is_noisy`.

    A normal log-density is linear in the products of (1, z), so each step is two matrix products.
    """

    def __init__(self, z: Floats, counts: Floats, is_noisy: bool) -> None:
        self.z, self.counts, self.is_noisy, self.ndim = z, counts, is_noisy, z.shape[1]
        self.pairs = np.triu_indices(self.ndim + 1)
        columns = np.vstack([np.ones(len(z)), z.T])
        self.products = columns[self.pairs[0]] * columns[self.pairs[1]]

    def __call__(self, mixture: GaussianMixture) -> tuple[GaussianMixture, float]:
        """Iterate until the log-likelihood all but stops rising. Returns the fit and its BIC."""
        memberships, likelihood = self._expect(mixture)[0], -np.inf
        for _ in range(100):
            mixture = self._maximise(memberships)
            before, (memberships, likelihood) = likelihood, self._expect(mixture)
            if likelihood < before + 0.1 + 2e-4 * self.counts.sum():
                break
        parameters = len(mixture.weights) * len(self.products) - 1
        return mixture, parameters * np.log(max(self.counts.sum(), 8)) - 2 * likelihood

    def _expect(self, mixture: GaussianMixture) -> tuple[Floats, float]:
        """How much of each row belongs to each component, and the log-likelihood."""
        identity = np.broadcast_to(np.eye(self.ndim), mixture.covariances.shape)
        centring = np.concatenate([-mixture.means[:, :, None], identity], axis=2)
        forms = centring.mT @ np.linalg.solve(mixture.covariances, centring)
        forms[:, 0, 0] += np.linalg.slogdet(mixture.covariances)[1] - 2 * np.log(mixture.weights)
        first, second = self.pairs
        logs = (forms[:, first, second] / np.where(first == second, -2, -1)) @ self.products
        top = logs.max(axis=0)
        joint = np.exp(np.maximum(logs - top, -50))
        total = joint.sum(axis=0)
        return joint * (self.counts / total), float(self.counts @ (top + np.log(total)))

    def _maximise(self, memberships: Floats) -> GaussianMixture:
        sums = memberships @ self.products.T
        sums = sums[sums[:, 0] > 1e-6 * self.counts.mean()]
        moments = np.empty((len(sums), self.ndim + 1, self.ndim + 1))
        moments[:, *self.pairs] = moments[:, *self.pairs[::-1]] = sums
        sizes, means = moments[:, :1, :1], moments[:, 1:, :1] / moments[:, :1, :1]
        scatter = moments[:, 1:, 1:] - sizes * means * means.mT
        pooled = scatter.sum(axis=0) / sizes.sum()
        values, vectors = np.linalg.eigh((scatter + _PRIOR_ROWS * pooled) / (sizes + _PRIOR_ROWS))
        # A variance within a standard error of the noise's own cannot be told from it.
        least = 1 + np.sqrt(2 / (sizes[:, 0] + 1)) if self.is_noisy else _THINNEST
        values = np.maximum(values, np.maximum(least, 1e-12 * values[:, -1:]))
        covariances = vectors * values[:, None] @ vectors.mT
        return GaussianMixture(sizes.ravel() / sizes.sum(), means[:, :, 0], covariances)
