"""Regression on bumps: a sparse Gaussian process, with its ridge chosen by leave-one-out error."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from dynkde.data.chunks import Floats

_PRECISION = 1e-14  # eigenvalues below this share of the largest are rounding error
_RIDGES = 10.0 ** np.arange(-15, 1)  # as shares of the largest eigenvalue


@dataclass(frozen=True, eq=False)
class Bumps:
    """The features of a state s: bumps, then kinks, then s itself, then 1.

    A bump is 1 / (1 + |s - centre|² / width²), and a kink is |s[axis] - knot| ** power: with
    a power below 1, a cusp.
    """

    centres: Floats
    width: float
    kinks: tuple[tuple[int, float, float], ...] = ()  # the axis, knot and power of each

    def __call__(self, states: Floats) -> Floats:
        return np.hstack([self.heights(states), self.lines(states)])

    def heights(self, states: Floats) -> Floats:
        """The bumps alone. Expanding the square leaves one matrix product and one division."""
        terms = np.ones((len(states), len(self._expansion)))
        terms[:, :-2], terms[:, -2] = states, np.einsum("ij,ij->i", states, states)
        denominators = terms @ self._expansion
        return np.reciprocal(denominators, out=denominators)

    def lines(self, states: Floats) -> Floats:
        """The other features."""
        kinks = [np.abs(states[:, axis] - knot) ** power for axis, knot, power in self.kinks]
        return np.column_stack([*kinks, states, np.ones(len(states))])

    def distances(self, states: Floats) -> Floats:
        """From each state to the nearest centre."""
        return np.asarray(self.width * np.sqrt(np.abs(1 / self.heights(states).max(axis=1) - 1)))

    def slopes(self, states: Floats, weights: Floats) -> Floats:
        """The Jacobian of `self(states) @ weights`, of shape (states, outputs, inputs)."""
        size, outputs = len(self.centres), weights.shape[1]
        squared, pulls = self.heights(states) ** 2, -2 * weights[:size] / self.width**2
        moments = (pulls[:, :, None] * self.centres[:, None]).reshape(size, -1)
        inward = (squared @ moments).reshape(len(states), outputs, -1)
        slopes = (squared @ pulls)[:, :, None] * states[:, None] - inward
        for k, (axis, knot, power) in enumerate(self.kinks, size):
            offsets = states[:, [axis]] - knot
            steepness = power * np.abs(offsets).clip(1e-6) ** (power - 1)
            slopes[:, :, axis] += np.sign(offsets) * steepness * weights[k]
        return slopes + weights[size + len(self.kinks) : -1].T

    @cached_property
    def _expansion(self) -> Floats:
        squares = (self.centres**2).sum(axis=1) + self.width**2
        return np.vstack([-2 * self.centres.T, np.ones(len(squares)), squares]) / self.width**2

    def prior_root(self) -> Floats:
        """Turns standard normal numbers into the weights of a draw from the Gaussian process."""
        values, vectors = np.linalg.eigh(self.heights(self.centres))
        kept = values > _PRECISION * values[-1]
        root = vectors[:, kept] / np.sqrt(values[kept])
        return np.asarray(block_diag(root, np.eye(len(self.kinks) + self.centres.shape[1] + 1)))


class Regression:
    """Ridge regression on the bumps at these states, with each row divided by its `scales`.

    Attributes
    ----------
    directions, design, strengths
        The weights of functions that are orthogonal on the data, their values there, and the sums
        of their squares, strongest first.
    """

    def __init__(self, bumps: Bumps, states: Floats, scales: Floats | float = 1.0) -> None:
        design = bumps(states) @ (root := bumps.prior_root()) / scales
        strengths, rotation = np.linalg.eigh(design.T @ design)
        self.strengths = strengths[::-1].clip(0)
        self.directions = root @ rotation[:, ::-1]
        self.design = design @ rotation[:, ::-1]
        self._ridges = _RIDGES * self.strengths[0]
        self._shrinkage = 1 / (self.strengths[:, None] + self._ridges)
        self._leverage = self.design**2 @ self._shrinkage

    def fit(self, targets: Floats) -> tuple[Floats, Floats, float]:
        """The weights, the leave-one-out residuals, and the ridge that makes those least."""
        solutions = self._shrinkage[:, :, None] * (self.design.T @ targets)[:, None]
        fitted = self.design @ solutions.reshape(len(solutions), -1)
        misses = targets[:, None] - fitted.reshape(-1, *solutions.shape[1:])
        misses /= (1 - self._leverage[:, :, None]).clip(1e-4)
        best = np.sqrt(np.einsum("ijk,ijk->ij", misses, misses)).mean(axis=0).argmin()
        return self.directions @ solutions[:, best], misses[:, best], self._ridges[best]

    def gains(self, features: Floats, targets: Floats, ridge: float) -> Floats:
        """By how much each further feature, on its own, would cut the penalised sum of squares."""
        both = np.hstack([features, targets])
        left = both - self.design @ (self.design.T @ both / (self.strengths + ridge)[:, None])
        size = features.shape[1]
        lengths = np.einsum("ij,ij->j", both[:, :size], left[:, :size]) + ridge
        return np.asarray(((both[:, :size].T @ left[:, size:]) ** 2).sum(axis=1) / lengths)
