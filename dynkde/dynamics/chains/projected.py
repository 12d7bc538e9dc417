"""Equilibrium for a coordinate that is not Markov, because it shows only part of the state.

Weight each step by w = 1 + θ · ψ, where ψ holds the slow eigenfunctions averaged over the stretch
before it, and wait for the hidden coordinates to forget that choice. Whatever the weights, the
steps then follow the true dynamics from some start. Choose θ so that no slow eigenfunction moves
on average, and that start is the equilibrium. This is Koopman reweighting (Wu et al. 2017) with
the delay of an observable operator model (Nüske et al. 2017).

The same wait mends the relaxation times. Regressing ψ after a step on ψ before it would mistake
the hidden coordinates' quick changes for relaxation. The earlier average knows nothing of those,
so it serves as an instrumental variable.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.chains.chain import Complexes, MarkovChain, by_modulus
from dynkde.dynamics.chains.counted import Counts, block_weights, counting_mesh
from dynkde.dynamics.chains.diagnostics import run_length

_MODES = 4  # at most, which serves five wells
_SLOW = 0.5  # a mode that keeps less than this over the wait is lost in the noise
_LAGS_IN_RUN = 6  # fewer leave a short run too few stretches; more bias the relaxation time
_LAGS_IN_MEMORY = 4  # shorter lags leave a bias in the relaxation time, and longer ones add noise
_WAIT = 0.55  # more lags for each factor e in a run's length, which keep the error about the same


class ProjectedChain(MarkovChain):
    """A chain whose `slow` eigenvalues are those of the hidden process, and not its matrix's."""

    slow: Complexes

    def spectrum(self, k: int) -> tuple[Complexes, Complexes]:
        values, functions = super().spectrum(k)
        return np.r_[1, self.slow, values[1 + len(self.slow) :]][: len(values)], functions


class Projection:
    """Stretches in three parts: a lag to weight by, a wait, and a lag over which ψ moves.

    Its chains step by that lag, or by `step` rows if they must stand in for another chain.
    """

    def __init__(self, sample: Sample, domain: Support, step: int | None = None) -> None:
        length, memory = run_length(sample), sample.memory.shares
        # Runs that do not outlast their memory cannot show how long it is.
        rows = length / _LAGS_IN_RUN if length < 4 * memory else memory / _LAGS_IN_MEMORY
        lag = max(int(rows), 1)
        self._counts = counts = Counts(sample, counting_mesh(sample, domain, lag), lag)
        self._plain, self._step, self._length = counts.chain(reversible=True), step or lag, length
        self._values, functions = (each.real[..., 1:] for each in self._plain.spectrum(_MODES + 1))
        self._psi = functions[counts.states]
        running = np.cumsum(self._psi, axis=0)
        self._means = (running[lag:] - running[:-lag] + self._psi[:-lag]) / (lag + 1)

    def chain(self, wait: float = 1.0, resampled: Floats | None = None) -> MarkovChain:
        """The chain of the reweighted steps, after a wait of so many lags."""
        mesh, states, lag = self._counts.mesh, self._counts.states, self._counts.lag
        span = np.clip(round((2 + wait) * lag), self._step, self._length)
        first, last = self._counts.sample.lagged(span)
        base = np.ones(len(first)) if resampled is None else resampled[first]
        modes = max(np.sum(self._values > _SLOW ** (1 / wait)), 1)
        before, starts = self._means[first, :modes], self._psi[last - lag, :modes]
        before = base[:, None] * (before - np.average(before, axis=0, weights=base))
        moves = self._psi[last, :modes] - starts
        weights = base - before @ np.linalg.lstsq(moves.T @ before, base @ moves)[0]
        places = states[last - self._step], states[last]
        flows = sparse.csr_array((weights, places), shape=(len(mesh),) * 2)
        masses = (flows.sum(axis=0) + flows.sum(axis=1)).clip(1e-9)  # a finite free energy
        flows = flows.maximum(0) + 1e-9 * self._plain.matrix  # for cells that have no steps left
        chain = ProjectedChain(mesh, flows, self._step, masses / masses.sum())
        values = 1 + np.linalg.eigvals(np.linalg.lstsq(before.T @ starts, before.T @ moves)[0]) + 0j
        chain.slow = (values / np.abs(values).clip(1))[by_modulus(values)] ** (self._step / lag)
        return chain

    def replicates(self, count: int, rng: np.random.Generator) -> Iterator[MarkovChain]:
        """A Bayesian block bootstrap. The wait varies too, to show the bias that one lag leaves."""
        longest = max(_WAIT * np.log(self._length / self._counts.sample.memory.shares), 2)
        for weights in block_weights(self._counts.sample, self._counts.lag, count, rng):
            yield self.chain(rng.uniform(1, longest), weights)
