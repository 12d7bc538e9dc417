"""A smooth reversible chain: a diffusion in a free-energy landscape, fitted by its likelihood.

The chance of a step from cell i to cell j, a distance d apart, is

    P_ij = exp(a_j − ½ dᵀ A d − |d|² b_m) / Z_i,

where m is the step's middle and d is in units of the typical step. Since exp(a_i) Z_i P_ij is
symmetric, the chain is in detailed balance with the masses exp(a_i) Z_i. The functions a and b are
series of polynomials, or of waves on a circle. The prior is put on the series of the landscape,
which is the logarithm of the masses, since that is what may be simple.

The likelihood takes d from the data as they are, and not from their cells. So the chain diffuses
as fast as the series does, even if most steps stay within a cell.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.linalg import norm
from scipy import linalg, ndimage, sparse
from scipy.special import softmax

from dynkde.data.chunks import Floats, Indices
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.chains.chain import MarkovChain
from dynkde.dynamics.chains.counted import displacements
from dynkde.dynamics.chains.diffusion_priors import Normal, Priors, series
from dynkde.dynamics.chains.mesh import Mesh, crowding, even_edges
from dynkde.estimators.estimate import Declined

# By dimension: the cells on an axis, and the highest degrees of a and b. Time sets all three.
_SIZES = {1: (128, 40, 20), 2: (40, 20, 4), 3: (15, 10, 2)}
_MOST_PAIRS = 600_000  # of cells, which take about two seconds
_CROWDED = 8  # times a cell's fair share of the rows; equal cells are then too coarse
_MOST_ITERATIONS = 30  # about ten are usual
_SLACK = 1.0  # of the log-posterior; one more step of Newton's method leaves next to none


class Diffusion:
    """The posterior of the model, given the steps of `sample` at `lag`."""

    def __init__(self, sample: Sample, domain: Support, lag: int) -> None:
        self.mesh, states = _even_mesh(sample, domain)
        self.lag, size = lag, len(self.mesh)
        now, then = (states[rows] for rows in sample.lagged(lag))
        moves = displacements(sample.points, domain, *sample.lagged(lag))
        spread, axes = np.linalg.eigh(moves.T @ moves / len(moves))
        if spread[0] <= 1e-8 * spread[-1]:
            raise Declined("the steps do not spread in every direction")
        self._whiten, self._centres = axes / np.sqrt(spread), self.mesh.place(np.arange(size))
        self._moves = partial(displacements, self._centres, domain)
        widths = np.array([edges[1] - edges[0] for edges in self.mesh.edges])
        self._blur = float(np.max(widths**2 * np.sum(self._whiten**2, axis=1))) / 6
        self._i, self._j = self._pairs(now, then)
        self._features = self._features_of(self._i, self._j, self._moves(self._i, self._j))
        self._bounds = np.searchsorted(self._i, np.arange(size + 1))  # of each cell's pairs
        # Overlapping steps are each worth 1 / lag of one.
        self._observed = self._features_of(now, then, moves).sum(axis=0) / lag
        self._departures = np.bincount(now, minlength=size) / lag

        (a, a_degrees), (b, b_degrees) = (series(self.mesh, k) for k in _SIZES[sample.ndim][1:])
        is_square = np.equal(*np.triu_indices(sample.ndim))
        self._basis = linalg.block_diag(a, b, np.eye(len(is_square)))
        priors = Priors(a_degrees, b_degrees, sample.ndim)
        self._peak = self._maximise(np.r_[0 * a_degrees, 0 * b_degrees, is_square], priors.loosest)
        self._origin, self._back, information, pull = self._by_landscape(a, priors.loosest)
        self._plain, self._rough, self._trust = priors.choose(information, pull)

    def chain(self, terms: Floats | None = None) -> MarkovChain:
        """The chain with these terms of the landscape, b and A; by default their posterior mean."""
        if terms is None:
            terms = self._trust * self._plain.mean + (1 - self._trust) * self._rough.mean
        coefficients = self._peak + self._back @ (terms - self._origin)
        chances, log_sums = self._chances(coefficients)
        flows = sparse.csr_array((chances, (self._i, self._j)))
        masses = softmax((self._basis @ coefficients)[: len(self.mesh)] + log_sums)
        return MarkovChain(self.mesh, flows, self.lag, masses, self._blur)

    def misfit(self) -> float:
        """How far the arrivals in each cell are from the model's: about 1 at most if it is right.

        This is the score test for giving each cell an a of its own, per degree of freedom.
        """
        flows = self._departures[:, None] * self.chain().matrix.toarray()
        excess = self._observed[: len(flows)] - flows.sum(axis=0)
        flows = (flows + flows.T) / 2
        variance = np.diag(flows.sum(axis=0)) - flows
        score = excess @ linalg.solve(variance + np.eye(len(flows)), excess, assume_a="pos")
        return float(score / np.sum(np.diag(variance) / (np.diag(variance) + 1)))

    def replicates(self, count: int, rng: np.random.Generator) -> Iterator[MarkovChain]:
        """Chains from the normal approximation to the posterior."""
        for is_plain in rng.random(count) < self._trust:
            yield self.chain((self._plain if is_plain else self._rough).draw(rng))

    def _by_landscape(self, a: Floats, variances: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Trade a's coefficients for the landscape's, which is 2 a + (log Z − a), near the peak.

        Returns the peak in the new terms, the matrix that takes a change in them back, and the
        log-likelihood's information and pull, as `Normal` takes them.
        """
        gradient, information, log_sums, means = self._derivatives(self._peak)
        at_cells, count = self._basis[: len(a)], a.shape[1]
        centred = a - np.average(a, axis=0, weights=self._departures)
        weighted = centred.T * self._departures
        project = linalg.solve(weighted @ centred + np.diag(1 / variances[:count]), weighted)
        origin, forth = self._peak.copy(), np.eye(len(self._peak))
        origin[:count] += origin[:count] + project @ (log_sums - at_cells @ self._peak)
        forth[:count] += forth[:count] + project @ (means - at_cells)
        back = linalg.inv(forth)
        information = back.T @ information @ back
        return origin, back, information, gradient @ back + information @ origin

    def _pairs(self, now: Indices, then: Indices) -> tuple[Indices, ...]:
        """The pairs of cells that are no further apart than the longest step."""
        cells = np.arange(len(self.mesh))
        reach = 1.0005 * norm(self._moves(now, then) @ self._whiten, axis=1).max()
        near = [norm(self._moves(cell, cells) @ self._whiten, axis=1) <= reach for cell in cells]
        if np.sum(near) > _MOST_PAIRS:
            raise Declined("the steps are too long for a diffusion")
        return np.nonzero(near)

    def _features_of(self, starts: Indices, ends: Indices, moves: Floats) -> Any:
        """For each step, what multiplies each cell's a, each cell's b, and each entry of A."""
        size, low, high = len(self.mesh), np.minimum(starts, ends), np.maximum(starts, ends)
        middles = self.mesh.locate(self._centres[low] + 0.499 * self._moves(low, high))
        d, (rows, columns) = moves @ self._whiten, np.triu_indices(moves.shape[1])
        products = -0.5 * d[:, rows] * d[:, columns]
        values = np.column_stack([np.ones(len(d)), -np.sum(d**2, axis=1), products])
        entries = np.broadcast_to(2 * size + np.arange(len(rows)), products.shape)
        places = np.column_stack([ends, size + np.where(middles < 0, low, middles), entries])
        bounds = np.arange(len(d) + 1) * values.shape[1]
        return sparse.csr_array((values.ravel(), places.ravel(), bounds))

    def _chances(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """P_ij for each pair, and log Z_i for each cell."""
        logs = self._features @ (self._basis @ coefficients)
        tops = np.maximum.reduceat(logs, self._bounds[:-1])
        weights = np.exp(logs - tops[self._i])
        sums = np.bincount(self._i, weights)
        return weights / sums[self._i], tops + np.log(sums)

    def _derivatives(self, coefficients: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The log-likelihood's gradient, the information, and each log Z_i with its gradient."""
        chances, log_sums = self._chances(coefficients)
        sums = sparse.csr_array((chances, np.arange(len(chances)), self._bounds))
        means = (sums @ self._features) @ self._basis
        expected = self._features.T.multiply(chances * self._departures[self._i])
        squares = self._basis.T @ ((expected @ self._features) @ self._basis)
        gradient = self._observed @ self._basis - self._departures @ means
        return gradient, squares - means.T @ (self._departures[:, None] * means), log_sums, means

    def _maximise(self, coefficients: Floats, variances: Floats) -> Floats:
        """Newton's method for the most probable coefficients, with steps halved until they gain."""

        def height(at: Floats) -> Any:
            likelihood = self._observed @ self._basis @ at - self._departures @ self._chances(at)[1]
            return likelihood - np.sum(at**2 / variances) / 2

        for _ in range(_MOST_ITERATIONS):
            gradient, information, *_ = self._derivatives(coefficients)
            slope = gradient - coefficients / variances
            change = Normal.of(information, slope, variances).mean
            level, promised = height(coefficients), slope @ change / 2
            while height(coefficients + change) < level:
                change = change / 2
            coefficients = coefficients + change
            if promised < _SLACK:
                return coefficients
        raise Declined("the fit of a diffusion does not converge")


def _even_mesh(sample: Sample, domain: Support) -> tuple[Mesh, Indices]:
    """Equal cells, visited or next to one that was (emptiness is evidence), and each row's."""
    size, rng = _SIZES[sample.ndim][0], np.random.default_rng(0)
    # Spread rounded values over their intervals, or some cells would hold more than others.
    columns = [ties.spread(u, rng) for ties, u in zip(sample.ties, sample.points.T, strict=True)]
    spread = sample.moved(domain.wrap(np.transpose(columns)))
    edges = [even_edges(spread, domain, axis, size) for axis in range(sample.ndim)]
    if max(map(crowding, edges, spread.probe().points.T)) > _CROWDED / size:
        raise Declined("most rows crowd into a small part of their range")
    mesh = Mesh.over(spread, domain, edges)
    visited = mesh.table(1.0) + Mesh.over(sample, domain, edges).table(1.0)  # as recorded, too
    mesh = replace(mesh, cells=np.flatnonzero(ndimage.binary_dilation(visited)))
    return mesh, mesh.locate(spread.points)
