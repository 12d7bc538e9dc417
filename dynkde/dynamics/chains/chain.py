"""A Markov chain on the cells of a mesh: its fixed point, its spectrum and its steps."""

from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.sparse.linalg import ArpackNoConvergence, eigs, spsolve

from dynkde.data.chunks import Floats
from dynkde.data.inputs import as_points, count, warn
from dynkde.density import Density
from dynkde.distributions import as_density
from dynkde.dynamics.chains.mesh import Mesh
from dynkde.dynamics.transition import Transition

Complexes = NDArray[np.complex128]

_RESTART = 1e-10  # a chance per step: below any that could be counted, and far above rounding
_DENSE = 128  # states; beyond this, finding a few eigenvalues is quicker than finding all
_DRAWS = 2**18  # stand for a density in several dimensions, which has no cdf


class MarkovChain(Transition):
    """A chain whose step, of `lag` steps of the series, goes from state i to j by `matrix[i, j]`.

    The rows of `flows` are in proportion to the matrix's, and `masses` are the stationary ones.
    A `smooth` chain was fitted to the points and not to their cells. Its densities are curves, and
    its `blur` is the variance that cells would add to a step, as a share of the step's own.
    """

    def __init__(
        self, mesh: Mesh, flows: Any, lag: int, masses: Floats, blur: float | None = None
    ) -> None:
        self.matrix = sparse.diags_array(1 / flows.sum(axis=1)).tocsr() @ sparse.csr_array(flows)
        self.mesh, self.lag, self.masses = mesh, lag, masses
        self.smooth, self.blur = blur is not None, blur or 0.0

    def __repr__(self) -> str:
        return f"<Markov chain on {len(self.mesh)} cells, at lag {self.lag}>"

    def settled(self) -> Self:
        """Make `masses` stationary. A rare restart from them lets isolated parts keep theirs."""
        system = (1 + _RESTART) * sparse.eye_array(len(self.mesh)) - self.matrix.T
        masses = spsolve(system.tocsc(), self.masses).clip(0)
        self.masses = masses / masses.sum()
        return self

    def stationary(self) -> Density:
        return self.mesh.density(self.masses, self.smooth)

    def step(self, states: Floats, rng: np.random.Generator) -> Floats:
        now = self.mesh.locate(states)
        if np.any(now < 0):
            raise ValueError("some of the states lie where the data never were")
        # Each row has sum 1, so row i takes up the stretch from i to i + 1 of the running sum.
        entries = np.searchsorted(self._running_sum, now + rng.random(len(now)))
        entries = entries.clip(self.matrix.indptr[now], self.matrix.indptr[now + 1] - 1)
        return self.mesh.place(self.matrix.indices[entries], rng.random(states.shape))

    def push(self, density: Any, steps: int = 1) -> Density:
        density, mesh = as_density(density, "density"), self.mesh
        if density.ndim != mesh.domain.ndim:
            raise ValueError(
                f"the density has {density.ndim} dimension(s), and the states {mesh.domain.ndim}"
            )
        if density.ndim == 1 and not mesh.domain.periodic[0]:
            masses = np.diff(density.cdf(mesh.edges[0])).clip(0)[mesh.cells]
        else:
            draws = density.sample(_DRAWS, rng=0).reshape(_DRAWS, -1)
            states = mesh.locate(draws, strict=True)
            masses = np.bincount(states[states >= 0], minlength=len(mesh)) / _DRAWS
        check_coverage(masses.sum())
        for _ in range(count("steps", steps, minimum=0)):
            masses = masses @ self.matrix
        return mesh.density(masses, self.smooth)

    def eigenvalues(self, k: int = 4) -> Complexes:
        """At most k eigenvalues, largest in modulus first."""
        return self.spectrum(count("k", k))[0]

    def timescales(self, k: int = 1) -> Floats:
        """The k longest relaxation times, −lag / log |λ|, in steps of the series."""
        return relaxation_times(self.eigenvalues(count("k", k) + 1), self.lag)

    def eigenfunctions(self, points: ArrayLike, k: int = 1) -> NDArray[Any]:
        """The k slowest observables at the points, on a last axis; NaN where no data were."""
        points, shape = as_points(points, self.mesh.domain.ndim)
        states = self.mesh.locate(points, strict=True)
        values = self.spectrum(count("k", k) + 1)[1][states, 1:]
        values[states < 0] = np.nan
        return np.real_if_close(values, tol=1e-6).reshape(*shape, values.shape[1])

    def spectrum(self, k: int) -> tuple[Complexes, Complexes]:
        """The k leading eigenvalues λ, and as columns the ψ with E[ψ(next) | now] = λ ψ(now).

        After the first, each ψ has mean 0 and variance 1 in equilibrium, and rises with the cells.
        """
        found, size = None, len(self.mesh)
        if size > max(_DENSE, 4 * k):
            with suppress(ArpackNoConvergence):  # as for a cycle, whose moduli are all 1
                start = np.random.default_rng(0).random(size)
                found = eigs(self.matrix, k + 1, v0=start, ncv=2 * k + 30, tol=1e-12, maxiter=300)
        values, vectors = found or np.linalg.eig(self.matrix.toarray())
        order = by_modulus(values)[:k]
        values, vectors = values[order].astype(complex), vectors[:, order].astype(complex)
        vectors[:, 0] = 1
        vectors[:, 1:] -= self.masses @ vectors[:, 1:]
        trend = (self.masses * np.arange(size)) @ vectors
        spread = np.sqrt(self.masses @ np.abs(vectors) ** 2).clip(1e-100)
        return values, vectors * np.exp(-1j * np.angle(trend)) / spread

    @cached_property
    def _running_sum(self) -> Floats:
        return np.cumsum(self.matrix.data)


def by_modulus(values: Complexes) -> NDArray[np.intp]:
    """The order that puts the largest eigenvalues first."""
    return np.lexsort((-values.imag, -values.real, -np.abs(values).round(12)))


def relaxation_times(eigenvalues: Complexes, lag: int) -> Floats:
    """The steps in which each eigenvalue after the first shrinks a disturbance by a factor e."""
    with np.errstate(divide="ignore"):
        return np.asarray(lag / np.abs(np.log(np.abs(eigenvalues[1:]).round(12))))


def check_coverage(inside: float) -> None:
    """Say so if only this share of a density lies where an operator is known."""
    if inside == 0:
        raise ValueError("none of the density's mass is where the data were")
    if inside < 0.99:
        warn(f"{1 - inside:.0%} of the density's mass is where no data were, and is left out")
