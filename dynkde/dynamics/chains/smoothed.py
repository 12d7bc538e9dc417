"""A Markov chain whose steps come from a conditional density estimate."""

from typing import Any

import numpy as np

from dynkde.conditional import ConditionalKDE
from dynkde.data.inputs import as_sample
from dynkde.dynamics.chains.chain import MarkovChain
from dynkde.dynamics.chains.counted import Counts, balance
from dynkde.dynamics.chains.mesh import Mesh, cell_of, following_edges

_STARTS = 4  # points that stand for each cell


def smoothed_chain(counts: Counts, cells: int, bandwidth: Any, reversible: bool) -> MarkovChain:
    """Smooth the one-dimensional steps that `counts` holds, and cut the result into cells."""
    series, domain = counts.sample.points[:, 0], counts.mesh.domain
    x, y = series[counts.now], series[counts.then]
    model = ConditionalKDE(bandwidth=bandwidth).fit(x, y)
    # Smoothing carries mass a little beyond the data.
    margin = 2 * np.median(np.abs(y[:2000] - model.predict(x[:2000])))
    reach = np.r_[series - margin, series, series + margin].clip(domain.low[0], domain.high[0])
    edges = following_edges(as_sample(reach), domain, 0, cells)
    visits = np.bincount(cell_of(edges, series), minlength=len(edges) - 1)

    starts = edges[:-1] + np.outer((np.arange(_STARTS) + 0.5) / _STARTS, np.diff(edges))
    seen = np.unique(x)
    nearest = seen[np.searchsorted((seen[1:] + seen[:-1]) / 2, starts)]
    starts = np.where(visits > 0, starts, nearest)
    chances = np.diff(model.cdf(edges, given=starts[..., None]), axis=-1).clip(0).mean(axis=0)
    chances[~chances.any(axis=1)] = visits
    flows = chances * ((visits + 1e-3) / chances.sum(axis=1))[:, None]
    mesh = Mesh((edges,), np.arange(len(visits)), domain)
    flows = balance(flows) if reversible else flows
    return MarkovChain(mesh, flows, counts.lag, visits / len(series)).settled()
