"""Markov chains from counted steps: Ulam's method, with or without detailed balance."""

from collections.abc import Iterator
from math import ceil, isqrt
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.sparse.linalg import spsolve
from scipy.special import expit

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.chains.chain import MarkovChain
from dynkde.dynamics.chains.mesh import Mesh, following_edges

MOST_CELLS = 2048  # the matrix is dense, so its eigenvalues cost the cube of this
_STEP_IN_CELLS = 4  # cells of width h add h² / 6 to a step's variance, which is then 1%
_FEW_EXITS = 2  # a place left no more often than this is not shown to be transient
_TRACE = 1e-9  # of a step, counted backwards, so that a likelihood always has a maximum
LARGE_PART = 0.03  # of the rows; smaller parts are stray points, whose share hardly matters


def displacements(points: Floats, domain: Support, starts: Any, ends: Any) -> Floats:
    """The moves from some of the points to others, the shorter way round on a circle."""
    moves = points.take(ends, 0) - points.take(starts, 0)
    for axis in np.flatnonzero(domain.periodic):
        period = domain.high[axis] - domain.low[axis]
        moves[:, axis] -= period * np.round(moves[:, axis] / period)
    return moves


def counting_mesh(sample: Sample, domain: Support, lag: int, size: int | None = None) -> Mesh:
    """A mesh with `size` cells along each axis, or with as many as suit the sample.

    That is a histogram's 2 n^(1 / (d + 2)), or more if the steps are short: up to √n, and in
    several dimensions for as long as the cells visited hold 100 rows on average.
    """
    n, ndim, probe = len(sample), sample.ndim, sample.probe()
    fewest = 2 * n ** (1 / (ndim + 2))
    steps = np.sqrt(np.mean(displacements(sample.points, domain, *sample.lagged(lag)) ** 2, axis=0))
    spans = np.ptp(np.quantile(probe.points, [0.001, 0.999], axis=0), axis=0)
    wanted = _STEP_IN_CELLS * spans / steps.clip(1e-300)
    sizes = wanted.clip(fewest, max(fewest, n**0.5)).clip(max=MOST_CELLS ** (1 / ndim) * ndim)
    most = min(max(fewest**ndim, n / 100), MOST_CELLS) if ndim > 1 else MOST_CELLS
    while True:
        edges = [following_edges(sample, domain, k, size or ceil(sizes[k])) for k in range(ndim)]
        visited = len(Mesh.over(probe, domain, edges))
        if size or visited <= most + 1 or sizes.max() <= 2:
            return Mesh.over(sample, domain, edges)
        sizes = sizes * min((most / visited) ** (1 / ndim), 0.9)


class Counts:
    """The steps of a sample between the cells of a mesh.

    A set that is entered and never left would soak up all the mass. So a step that the data never
    undo, by any route, is counted backwards too, and the set then keeps its share of the rows.
    The exception is a way out of where the runs began, if it was taken often: that is a transient.

    Attributes
    ----------
    states
        Each row's state.
    now, then
        The rows at which the counted steps begin and end.
    parts
        A label for each state. States share it if steps lead from each to the other. Part 0 holds
        the most rows.
    doubt
        What to tell the user if the steps leave the shares of large parts open; otherwise empty.
    is_linked
        Whether more than a few steps join the large parts, if only in one direction.
    """

    def __init__(self, sample: Sample, mesh: Mesh, lag: int) -> None:
        self.sample, self.mesh, self.lag = sample, mesh, lag
        self.states = mesh.locate(sample.points)
        self.shares = np.bincount(self.states) / len(sample)
        self.now, self.then = now, then = sample.lagged(lag)
        table = self._table(np.ones(len(now)))
        labels = connected_components(table, connection="strong")[1]
        self.parts = np.argsort(np.argsort(-np.bincount(labels, self.shares)))[labels]

        part = self.parts[self.states]
        crosses = part[now] != part[then]
        exits = np.bincount(part[now][crosses], minlength=self.parts.max() + 1)
        reached = np.isfinite(shortest_path(table, indices=self.parts.argmin(), unweighted=True))
        transient = ~reached & (exits[self.parts] > _FEW_EXITS * lag)
        part_shares = np.bincount(self.parts, self.shares * ~transient)
        self._is_large, self.doubt = part_shares >= LARGE_PART, ""
        if len(large := part_shares[self._is_large]) > 1:
            self.doubt = (
                f"the runs never cross both ways between {len(large)} parts of the space, so the "
                f"shares are unknown; those of the rows are {', '.join(f'{p:.0%}' for p in large)}"
            )
        crossings = np.sum(crosses & self._is_large[part[then]])
        self.is_linked = not self.doubt or crossings > _FEW_EXITS * lag
        undone = crosses & ~transient[self.states[now]]
        self.now, self.then = np.r_[now, then[undone]], np.r_[then, now[undone]]

    def chain(self, reversible: bool, weights: Floats | None = None) -> MarkovChain:
        """The most likely chain, if each step is counted with its weight."""
        table = self._table(np.ones(len(self.now)) if weights is None else weights)
        table = table + _TRACE * (table.T + sparse.eye_array(len(self.mesh)))
        flows = balance(table) if reversible else table
        return MarkovChain(self.mesh, flows, self.lag, self.shares).settled()

    def replicates(
        self, reversible: bool, count: int, rng: np.random.Generator
    ) -> Iterator[MarkovChain]:
        """Chains from a Bayesian bootstrap of blocks of steps.

        Large parts that the steps do not join both ways could have any shares, so those are drawn
        from a flat Dirichlet distribution.
        """
        for weights in block_weights(self.sample, self.lag, count, rng):
            chain = self.chain(reversible, weights[np.minimum(self.now, self.then)])
            if self.doubt:
                held = np.bincount(self.parts, chain.masses).clip(1e-300)
                drawn = np.where(self._is_large, rng.dirichlet(self._is_large + 1e-9), held)
                chain.masses = chain.masses * (drawn / held)[self.parts] / drawn.sum()
            yield chain

    def _table(self, weights: Floats) -> Any:
        places = self.states[self.now], self.states[self.then]
        return sparse.csr_array((weights, places), shape=(len(self.mesh),) * 2)


def block_weights(sample: Sample, lag: int, count: int, rng: Any) -> Iterator[Floats]:
    """Random weights on blocks of √n rows: short beside a well's memory, yet not an excursion's."""
    blocks = sample.blocks(max(8 * lag, isqrt(len(sample))))
    return (rng.exponential(size=blocks[-1] + 1)[blocks] for _ in range(count))


def balance(counts: Any) -> Any:
    """The symmetric flows of the most likely chain in detailed balance.

    They are (N_ij + N_ji) / (v_i + v_j), where v_i is how much state i was oversampled. Of the
    steps between i and j a share v_i / (v_i + v_j) should start from i, so log v is the solution of
    a logistic regression, which Newton's method finds.
    """
    both = sparse.coo_array(counts + counts.T)
    (i, j), size = both.coords, both.shape[0]
    departures, log_v = counts.sum(axis=1), np.zeros(size)
    ridge = sparse.diags_array(1e-12 * both.sum(axis=1))  # log v is known only up to a constant
    for _ in range(100):
        share = expit(log_v[i] - log_v[j])
        excess = departures - np.bincount(i, both.data * share, size)
        curvature = sparse.csr_array((both.data * share * (1 - share), (i, j)), both.shape)
        laplacian = sparse.diags_array(curvature.sum(axis=1)) - curvature
        change = spsolve(sparse.csc_array(laplacian + ridge), excess)
        log_v += change / max(1, np.abs(change[i] - change[j]).max() / 2)
        if excess @ change < 1e-10:
            break
    v = np.exp((log_v - np.median(log_v)).clip(-300, 300))
    return sparse.csr_array((both.data / (v[i] + v[j]), (i, j)), both.shape)
