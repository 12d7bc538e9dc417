"""A smooth density with or without singular ends, as an average of series.

A *family* is a series in some coordinate for log f, or for f itself, perhaps with terms
a·log(distance to an end), which are power laws in f. Near a current fit the Poisson likelihood
is a weighted least-squares problem, and we make the terms orthonormal in its weights. A *model*
keeps the first K terms, each with a normal prior of variance v_k. Let G and b be the two sides of
the normal equations, C Cᵀ = G + diag(1/v), and y = C⁻¹b. Then

    log evidence = Σ_{k ≤ K} [y_k²/2 − log(C_kk √v_k)],   coefficients = C⁻ᵀ (y + N(0, I))_{k ≤ K},

so one factor C serves every K. Without noise G is the identity. The models' average, weighted by
evidence, is the next fit.
"""

import numpy as np

from dynkde.data.chunks import Floats, Mask
from dynkde.shapes.families import list_families
from dynkde.shapes.posterior import Observation, Posterior, normalise
from dynkde.shapes.priors import SPECTRA

_PASSES = 4  # through noise, twice as many
_FIRST_STEPS = 20  # of EM; from a blurred first guess the passes would not converge
_SHORTLIST = 4  # families that stay after the first pass: as accurate as all, and quicker
_LEAST_WEIGHT = 0.02  # without it, passes through noise swing wildly where there are no data
_SETTLED = 1  # the χ² of a step between fits that is too small to matter
_COMPLETE = 2  # terms; a series that stops so soon has seldom been cut short
_FREE = 1e12  # the prior variance of the constant, which only sets the total


def fit_series(counts: Observation, start: Floats | None = None) -> Posterior:
    """The average of all models."""
    n = counts.seen.sum()
    fitted = _first_guess(counts) if start is None else start * n / start.sum()
    families, fits = list_families(counts, fitted, counts.most_terms), []
    for _ in range(_PASSES if counts.blur is None else 2 * _PASSES):
        models = Models(fitted, counts, *families)
        fit = models.average()
        fits.append(fit._replace(masses=fit.masses * n / fit.masses.sum()))
        if np.sum((fit.masses - fitted) ** 2 / np.maximum(fitted, _LEAST_WEIGHT)) < _SETTLED:
            return fits[-1]
        fitted = fit.masses
        best = np.argsort(-models.weights.sum(axis=(1, 2)), kind="stable")[:_SHORTLIST]
        families = [each[best] for each in families]
    # Through noise the passes can go round in a cycle, as one family after another takes the lead.
    last = fits[-1:] if counts.blur is None else fits[1:]
    return max(last, key=lambda fit: fit.evidence + counts.log_likelihood(fit.masses))


class Models:
    """Every family, spectrum and length of series, with the likelihood expanded about `fitted`.

    Near there each family says: log(masses) = origin + scale · series / root.
    """

    def __init__(
        self,
        fitted: Floats,
        counts: Observation,
        terms: Floats,
        offsets: Floats,
        is_log: Mask,
        log_priors: Floats,
    ) -> None:
        n, widths, logs = counts.seen.sum(), np.diff(counts.unit_edges), np.log(fitted)
        self.root = root = np.sqrt(np.maximum(fitted, _LEAST_WEIGHT))
        self.origins = np.where(is_log[:, None], np.log(widths) + offsets, logs - 1)
        self.scales = np.where(is_log[:, None], root, root * n * widths / fitted)[:, None]
        self.limits = logs - 3, 2 * np.log(root) + 2  # beyond which the expansion is not trusted
        design = terms * self.scales
        self.design = _inverse_factor(design @ design.mT) @ design

        mean, k = counts.expected(fitted), np.arange(1, terms.shape[1])
        error = np.sqrt(np.maximum(mean, _LEAST_WEIGHT))
        self._blur = None
        if counts.blur is not None:
            self._blur = counts.blur.T * (fitted / root)[:, None] / error
        residuals = (counts.seen - mean) / error
        self.seen = self.blurred(self.design)
        self.targets = self.blurred((logs - self.origins) * root) + residuals

        variances = np.array([np.append(_FREE, size * n / k**power) for size, power in SPECTRA])
        if counts.blur is None:  # G is the identity, so C is diagonal
            self._inverse = diagonal = (1 + 1 / variances) ** -0.5
        else:
            prior = np.eye(len(k) + 1) / variances[:, None]
            self._inverse = _inverse_factor((self.seen @ self.seen.mT)[:, None] + prior)
            diagonal = self._inverse.diagonal(0, -2, -1)
        self.y = self.whiten(self.seen @ self.targets[..., None])[..., 0]
        self._freedom = 1 - diagonal**2 / variances

        evidences = np.cumsum(self.y**2 / 2 + np.log(diagonal / np.sqrt(variances)), axis=-1)
        evidences += (residuals @ residuals - (self.targets**2).sum(axis=1)[:, None, None]) / 2
        evidences += counts.log_likelihood(fitted) + np.log(_FREE) / 2
        self.logs = evidences + log_priors[:, None] - np.log(len(SPECTRA))
        self.weights, self.evidence = normalise(self.logs)

    def blurred(self, series: Floats) -> Floats:
        """What values in the cells add to the standardised counts."""
        return series if self._blur is None else series @ self._blur

    def whiten(self, columns: Floats) -> Floats:
        """C⁻¹ times each family's columns, for each spectrum."""
        if self._blur is None:
            return self._inverse[..., None] * columns[:, None]
        return self._inverse @ columns[:, None]

    def average(self) -> Posterior:
        """Weighted by evidence."""
        kept = np.cumsum(self.weights[..., ::-1], axis=-1)[..., ::-1]  # the chance of each term
        masses = self._masses(kept[..., 0].sum(axis=1), kept * self.y)
        return Posterior(masses, self.evidence, np.sum(kept * self._freedom) - 1, self.draw)

    def draw(self, rng: np.random.Generator, extra: float) -> Floats:
        """The masses of a random model, whose series is longer by about the share `extra`."""
        model = rng.choice(self.weights.size, p=self.weights.ravel())
        family, spectrum, last = map(int, np.unravel_index(model, self.weights.shape))
        last += round(max(last - _COMPLETE, 0) * extra)
        z = np.zeros_like(self.y)
        z[family, spectrum, : last + 1] = rng.normal(self.y[family, spectrum, : last + 1])
        return self._masses(np.arange(len(z)) == family, z)

    def _masses(self, shares: Floats, z: Floats) -> Floats:
        """From the families' shares, and the sum of their series with the coefficients C⁻ᵀ z."""
        if self._blur is None:
            coefficients = z * self._inverse
        else:
            coefficients = (z[..., None, :] @ self._inverse)[..., 0, :]
        series = np.tensordot(coefficients.sum(axis=1), self.design)
        return np.exp(np.clip(shares @ self.origins + series / self.root, *self.limits))


def _first_guess(counts: Observation) -> Floats:
    """A running mean of the counts, traced back through any noise."""
    widths, bell = np.diff(counts.unit_edges), np.exp(-(np.arange(-6, 7) ** 2) / 8)
    rough = counts.traced_back(widths, _FIRST_STEPS) + widths / 2  # so that log f is finite
    return widths * (np.convolve(rough, bell) / np.convolve(widths, bell))[6:-6]


def _inverse_factor(grams: Floats) -> Floats:
    """For each matrix C Cᵀ, with C lower triangular, the inverse of C."""
    from scipy.linalg.lapack import dtrtri  # numpy's inverse would take five times as long

    diagonal = np.einsum("...kk->...k", grams)
    diagonal += 1e-10 * diagonal.max(axis=-1, keepdims=True)
    factors = np.linalg.cholesky(grams).reshape(-1, *grams.shape[-2:])
    return np.reshape([dtrtri(each.T)[0].T for each in factors], grams.shape)
