"""The equilibrium that the steps of short or slowly mixing runs imply."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.dynamics.chains.chain import MarkovChain
from dynkde.dynamics.chains.counted import Counts, counting_mesh
from dynkde.dynamics.chains.diagnostics import (
    check_shares,
    diffuses,
    distrust,
    drift_and_stick,
    predicts,
    run_ends,
    run_length,
)
from dynkde.dynamics.chains.diffusion import Diffusion
from dynkde.dynamics.chains.projected import Projection
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.smoother import smooth

_FEWEST_STEPS = 200  # with fewer, the tests below could refute nothing
_SLOW = 40  # rows of memory; with less, a settled series gains little from a model
_SHORT = 100  # memories; in a longer run the start accounts for under 1% of the rows
_LONGER_LAGS = 3, 9  # tried if single steps show inertia
_MISFIT = 2  # beyond this the model's shape errs by as much as a smoother's would
_AGREEING = 2  # standard errors, within which the steps do not overrule the rows
_MOST_ROWS = 2**17  # to smooth; the shares' error is then far the greater


def fit_equilibrium(sample: Sample, domain: Support) -> Estimate:
    """The fixed point of a Markov model of the steps, if the rows alone would mislead.

    The model is a smooth reversible diffusion if that passes its tests. Otherwise the steps are
    counted, with no assumption of reversibility, and the rows are reweighted and smoothed. If
    either model is shown not to be Markov, a `Projection` allows for hidden coordinates.

    Raises
    ------
    Declined
        If the runs have settled, or are not of a kind that a model would improve on.

    Warns
    -----
    UserWarning
        If the steps cannot fix the shares.
    """
    if sample.ndim > 3 or sample.weights is not None:
        raise Declined("it takes unweighted rows in up to three dimensions")
    first, last = run_ends(sample)
    if np.sum(last - first) < _FEWEST_STEPS or sample.is_sorted or any(sample.low == sample.high):
        raise Declined("there are too few steps to learn from")
    length, memory = run_length(sample), sample.memory.shares
    drifts, sticks = drift_and_stick(sample.rows[first], sample.rows[last])
    drifts = drifts and length < _SHORT * memory
    if not drifts and not sticks and memory < np.clip(length / 3, 2, _SLOW):
        raise Declined("the runs have settled")

    # A longer lag hides inertia well enough to smooth settled rows, but not to move their shares.
    horizon = int(max(length if drifts else min(length, memory), 2) / 2)
    lags = [1] if drifts else [1] + [lag for lag in _LONGER_LAGS if 2 * lag <= horizon]
    lag = next((lag for lag in lags if diffuses(sample, domain, lag)), None)
    if lag is None and len(first) == 1:  # a table stacked by class, say
        raise Declined("the series does not move like a diffusion")
    counts = Counts(sample, counting_mesh(sample, domain, 1), 1)
    if lag and counts.is_linked:
        with suppress(Declined):
            chain = _tested_diffusion(sample, domain, lag, horizon)
            return _from_chain(sample, chain, partial(_diffusions, sample, domain, lag), drifts)

    chain = counts.chain(reversible=False)
    if drifts or (lag and sticks):
        return _from_chain(sample, chain, partial(counts.replicates, False), drifts, counts.doubt)
    check_shares(chain, sample, counts.doubt)
    raise Declined(counts.doubt or "no reversible diffusion predicts the series")


def _from_chain(
    sample: Sample, fitted: MarkovChain, chains: Any, drifts: bool, doubt: str = ""
) -> Estimate:
    """Mend the chain if the steps are not Markov, and let it or the rows fix the shares."""
    chain, domain, scatter = fitted, fitted.mesh.domain, ()
    how = "the steps fit a reversible diffusion" if fitted.smooth else "the steps are counted"
    if distrust(fitted, sample) == 1:
        projection = Projection(sample, domain)
        chain, chains = projection.chain(), projection.replicates
        # Hidden coordinates add an error that the crossings do not show.
        scatter = chains(16, np.random.default_rng(0))
        how = "the steps are not Markov, so longer stretches are used"
    disagreement = check_shares(chain, sample, doubt, scatter)

    starts_matter = drifts or run_length(sample) < 2 * chain.timescales()[0]
    reason = "the runs have not settled" if starts_matter else "the series mixes slowly"
    if starts_matter and not drifts and disagreement < _AGREEING:
        # Starts in equilibrium fix the shares better than the few crossings do. But only the
        # crossings can vouch for them, so the error bars remain the model's.
        density = smooth(sample, domain, always_blend=True).density_
        reason = "the rows are kept, since the model agrees"
    elif fitted.smooth and (chain is fitted or not starts_matter):
        density = fitted.stationary()
    else:
        density = _reweighted(sample, chain)
    return with_chain(density, chain, chains, sample, f"{reason}; {doubt or how}")


def with_chain(
    density: Density, chain: MarkovChain, chains: Any, sample: Sample, reason: str
) -> Estimate:
    """A density with its chain, and with replicates from `chains(count, rng)`."""
    replicates = chains and partial(_replicates, chain, chains, sample)
    made = Provenance("Markov model", reason, sample, replicates=replicates, dynamics=chain)
    return Estimate(density, made)


def _diffusions(sample: Sample, domain: Support, lag: int, count: int, rng: Any) -> Any:
    """Replicates of a diffusion. It is fitted anew, so that an estimate need not carry it."""
    return Diffusion(sample, domain, lag).replicates(count, rng)


def _replicates(
    chain: MarkovChain, chains: Any, sample: Sample, count: int, rng: Any
) -> Iterator[Estimate]:
    """As far as the chain is distrusted, its replicates give way to those of longer stretches."""
    others, domain = int(count * distrust(chain, sample)), chain.mesh.domain
    longer = Projection(sample, domain, chain.lag).replicates(others, rng) if others else ()
    for each in itertools.chain(longer, chains(count - others, rng)):
        yield with_chain(each.stationary(), each, None, sample, "a replicate")


def _tested_diffusion(sample: Sample, domain: Support, lag: int, horizon: int) -> MarkovChain:
    model = Diffusion(sample, domain, lag)
    chain, horizons = model.chain(), {min(3 * lag, horizon), horizon}  # a current may soon fade
    if not all(predicts(chain, sample, each) for each in horizons) or model.misfit() > _MISFIT:
        raise Declined("a reversible diffusion does not predict the series")
    return chain


def _reweighted(sample: Sample, chain: MarkovChain) -> Density:
    """Weight each row by its cell's mass in equilibrium, and smooth."""
    probe = sample.probe(_MOST_ROWS)
    states = chain.mesh.locate(probe.points)
    weights = chain.masses[states] / np.bincount(states)[states]
    weighted = replace(probe, weights=weights).take(weights > 1e-6 / len(probe))
    return smooth(weighted, chain.mesh.domain, always_blend=True).density_
