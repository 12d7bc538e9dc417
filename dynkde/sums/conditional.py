"""Kernel sums of the form Σ w_i(x) K_hy(y − y_i), with the Gaussian kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dynkde.data.chunks import CHUNK, Floats, Mask, slices
from dynkde.sums.binning import Lattice, stencil

ROOT_2PI = float(np.sqrt(2 * np.pi))
SPLINE_VARIANCE = 0.25  # what spline binning adds to a kernel's variance, in squared cells
_CELLS_PER_BANDWIDTH = 4  # few, since the variance that binning adds is taken off


def bell(z: Floats) -> Floats:
    """The standard normal density."""
    exponent = z * z
    exponent *= -0.5
    return _exp(exponent, -np.log(ROOT_2PI))


def _exp(exponent: Floats, shift: Floats | float) -> Floats:
    """exp(exponent + shift), in place. It stops near 1e-304, since underflow is slow."""
    exponent += shift
    return np.exp(np.maximum(exponent, -700, out=exponent), out=exponent)


def local_weights(
    at: Floats,
    sources: Floats,
    masses: Floats,
    hxs: Floats,
    linear: bool = False,
    periods: Floats | None = None,
    left_out: Mask | None = None,
) -> tuple[Floats, Floats]:
    """The weights w_i(x), scaled to sum 1, and log Σ masses_i K_hx(x − x_i).

    The first axis runs over the rows of `at` and the second over those of `hxs`. The weights are
    in proportion to masses_i K_hx(x − x_i). If `linear`, they are those of a local linear fit
    instead, with the negative ones set to zero. On an axis with a period other than 0, x − x_i
    is taken the short way round.
    """
    offsets = np.ascontiguousarray(sources.T) - at[:, :, None]
    for axis, period in enumerate([] if periods is None else periods.tolist()):
        if period:
            offsets[:, axis] -= period * np.rint(offsets[:, axis] / period)
    offsets /= hxs[0, :, None]
    squares, rates = offsets**2, -0.5 * (hxs[0] / hxs) ** 2
    if left_out is not None:
        np.copyto(squares[:, 0], 1e200, where=left_out)
    exponent = rates @ squares if len(hxs[0]) > 1 else rates * squares
    nearest = exponent.max(axis=2)  # scaling by it avoids 0/0 far from the data
    weights = _exp(exponent, -nearest[..., None])
    total = weights @ masses
    weights *= masses / total[..., None]
    for a in range(len(hxs) if linear else 0):
        weights[:, a] *= _linear_correction(weights[:, a], offsets)
        weights[:, a] /= weights[:, a].sum(axis=1, keepdims=True)
    return weights, np.log(total) + nearest - np.log(ROOT_2PI * hxs).sum(axis=1)


def _linear_correction(weights: Floats, offsets: Floats) -> Floats:
    mean = offsets @ weights[:, :, None]
    centred = offsets - mean
    covariance = (centred * weights[:, None]) @ centred.mT
    covariance += 1e-6 * np.eye(offsets.shape[1])  # one neighbour alone defines no slope
    return np.maximum(1 - (np.linalg.solve(covariance, mean).mT @ centred)[:, 0], 0)


@dataclass(frozen=True, eq=False)
class Smoother:
    """Weights that depend on x, for kernels of width `hy` at fixed `centres`.

    Source i puts its weight on centre i or, after binning, spreads it by row i of `profiles`.
    If there is a `mean`, the centres are residuals, and move with the means that it returns.
    """

    estimator: str
    sources: Floats
    masses: Floats
    centres: Floats
    hx: Floats
    hy: float
    periods: Floats | None = None
    mean: Callable[[Floats], tuple[Floats, ...]] | None = None
    profiles: Any = None

    def __call__(self, at: Floats) -> tuple[Floats, ...]:
        """The kernels' weights, centres and widths, and their log mass; a column for each x."""
        weights, log_mass = np.empty((len(at), len(self.centres))), np.empty(len(at))
        linear = self.estimator == "local-linear"
        for rows in slices(len(at), CHUNK // len(self.sources) + 1):
            local, logs = local_weights(
                at[rows], self.sources, self.masses, self.hx[None], linear, self.periods
            )
            weights[rows] = local[:, 0] if self.profiles is None else local[:, 0] @ self.profiles
            log_mass[rows] = logs[:, 0] if self.estimator == "priestley-chao" else 0
        centres = self.centres[:, None] + (self.mean(at)[1] if self.mean else 0)
        return weights.T, centres, np.full((len(centres), 1), self.hy), log_mass

    def binned(self) -> "Smoother":
        """Nearly the same sums, from a few grid nodes for each bandwidth instead of n points."""
        sources, masses, hx = self.sources, self.masses, self.hx
        centres, profiles, hy = _bin(self.centres, self.hy)
        if self.profiles is not None or len(centres) >= len(self.centres):
            return self
        if len(hx) == 1 and self.periods is None:
            nodes, shares, width = _bin(sources[:, 0], hx[0])
            if len(nodes) < len(sources):
                shares = shares.T * masses
                masses = shares.sum(axis=1) + 1e-300
                sources, hx = nodes[:, None], np.array([width])
                profiles = ((shares @ profiles) / masses[:, None]).tocsr()
        if np.prod(profiles.shape) <= 16 * CHUNK:
            profiles = profiles.toarray()
        return replace(
            self, sources=sources, masses=masses, centres=centres, hx=hx, hy=hy, profiles=profiles
        )


def _bin(values: Floats, h: float) -> tuple[Floats, Any, float]:
    """The occupied nodes, each value's shares of them, and the bandwidth that is left to apply."""
    origin, step = np.median(values), h / _CELLS_PER_BANDWIDTH
    whole = np.rint(np.clip((values - origin) / step, -1e18, 1e18))
    # The nodes may be far too many to list, so each value is binned round its own nearest one.
    fractions = ((values - origin) / step - whole).clip(-0.5, 0.5)
    _, parts = stencil(fractions[:, None] + 1, Lattice.whole((3,)))
    shares = np.column_stack([share for _, share in parts]).ravel()
    occupied, columns = np.unique(whole.astype(np.intp)[:, None] + [-1, 0, 1], return_inverse=True)
    matrix = csr_array((shares, columns.ravel(), np.arange(0, len(shares) + 1, 3)))
    return origin + step * occupied, matrix, float(np.sqrt(h**2 - SPLINE_VARIANCE * step**2))
