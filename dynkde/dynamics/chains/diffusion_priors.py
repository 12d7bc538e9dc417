"""The series for a diffusion's landscape and mobility, their priors, and the choice among them."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from dynkde.data.chunks import Floats
from dynkde.dynamics.chains.mesh import Mesh

# Variances of the coefficients, chosen by simulation: see benchmarks/tuning/diffusion.py.
_FREE = 16.0  # kT², for the terms of a plain landscape
_ABSENT = 1e-7  # a variance that holds a term at 0, yet can be inverted
_RIPPLE = 0.03  # bumps of about half a kT, which the few rows on a barrier can just show
_PLAIN_DEGREES = 2, 4, 6  # higher ones pass for a sharp barrier, and round off its top
_MOST_TRUST = 2 / 3  # in a plain landscape, since a slight bump on the barrier may not show
_MOBILITIES = 1e-1, 1e-2, 1e-3, 1e-5  # from a mobility that varies freely to a constant one
_FLAT = 1e4  # a variance that leaves the mean mobility to the data


class Normal(NamedTuple):
    """A normal law, with the Cholesky `root` of its precision and the log of its `evidence`."""

    evidence: float
    mean: Floats
    root: Floats

    @classmethod
    def of(cls, information: Floats, pull: Floats, variances: Floats) -> "Normal":
        """For the log-likelihood pull · θ − ½ θᵀ information θ, and a prior with mean 0."""
        root = linalg.cholesky(information + np.diag(1 / variances))
        mean = linalg.cho_solve((root, False), pull)
        evidence = (pull @ mean - np.log(np.diag(root) ** 2 * variances).sum()) / 2
        return cls(float(evidence), mean, root)

    def draw(self, rng: np.random.Generator) -> Floats:
        return self.mean + linalg.solve_triangular(self.root, rng.standard_normal(len(self.mean)))


def series(mesh: Mesh, highest: int) -> tuple[Floats, Floats]:
    """Products of Chebyshev polynomials and waves at the cells, and their degrees, from 1 up."""
    low, high = mesh.box
    across = (mesh.place(np.arange(len(mesh))) - low) / (high - low)
    orders = np.array(list(itertools.product(range(highest + 1), repeat=len(low))))
    orders = orders[(orders.sum(axis=1) > 0) & (orders.sum(axis=1) <= highest)]
    basis, degrees = np.ones((len(mesh), len(orders))), np.zeros(len(orders))
    for u, k, periodic in zip(across.T[..., None], orders.T, mesh.domain.periodic, strict=True):
        turns = (k + 1) // 2
        basis *= np.cos(
            np.pi * (2 * turns * u - k % 2 / 2) if periodic else k * np.arccos(2 * u - 1)
        )
        degrees += 2 * turns if periodic else k
    return basis, degrees


class Priors:
    """Priors for the coefficients of the landscape, of the mobility, and of the matrix A."""

    def __init__(self, landscape: Floats, mobility: Floats, ndim: int) -> None:
        self._degrees, self._mobility, self._ndim = landscape, np.exp(-0.6 * mobility), ndim
        self._rough = 10 * np.exp(-0.3 * ndim * landscape)
        self.loosest = self._variances(self._rough, _MOBILITIES[0])

    def choose(self, information: Floats, pull: Floats) -> tuple[Normal, Normal, float]:
        """The posteriors of a plain landscape and a rough one, and the plain one's weight.

        A plain landscape, of low degree, lets the wells' shapes speak for the barrier between them.
        It must also beat itself with ripples, since the rough prior spreads its bets too widely.
        """

        def fit(landscape: Floats, size: float) -> Normal:
            return Normal.of(information, pull, self._variances(landscape, size))

        size = max(_MOBILITIES, key=lambda size: fit(self._rough, size).evidence)
        plains = [np.where(self._degrees <= degree, _FREE, _ABSENT) for degree in _PLAIN_DEGREES]
        best = max(plains, key=lambda plain: fit(plain, size).evidence)
        ripples = _RIPPLE * np.exp(-0.2 * self._ndim * self._degrees)
        plain, rippled, rough = (fit(each, size) for each in (best, best + ripples, self._rough))
        lead = plain.evidence - max(rippled.evidence, rough.evidence)
        return plain, rough, _MOST_TRUST * float(expit(lead))

    def _variances(self, landscape: Floats, size: float) -> Floats:
        entries = self._ndim * (self._ndim + 1) // 2
        return np.r_[landscape, size * self._mobility, np.full(entries, _FLAT)]
