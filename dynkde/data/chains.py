"""Whether several long chains agree about where the series spends its time."""

import numpy as np

from dynkde.data.inputs import warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support

_SHORTEST = 100  # rows; a shorter run is not expected to show the whole density
_APART = 0.3  # a gap between two distribution functions that settled chains seldom show
_QUANTILES = np.linspace(0.05, 0.95, 19)  # at which the chains are compared


def warn_if_chains_disagree(sample: Sample, domain: Support) -> None:
    """Name the groups whose distribution is far from that of the most typical group."""
    if sample.labels is None or len(sample) < _SHORTEST * len(sample.labels):
        return
    probe = sample.probe(max(2**14, _SHORTEST * len(sample.labels)))
    assert probe.times is not None
    numbers, group, sizes = np.unique(
        probe.times // Sample.GROUP_SPACING, return_inverse=True, return_counts=True
    )
    levels = np.array(
        [
            np.bincount(group, column <= edge) / sizes
            for column in domain.wrap(probe.points).T
            for edge in np.quantile(column, _QUANTILES)
        ]
    )
    typical = np.abs(levels - np.median(levels, axis=1, keepdims=True)).max(axis=0).argmin()
    distances = np.abs(levels - levels[:, [typical]]).max(axis=0)
    names = sample.labels[numbers].tolist()
    odd = [names[k] for k in np.flatnonzero(distances > _APART + 2 / np.sqrt(sizes))]
    if odd:
        listed = ", ".join(map(repr, odd[:6])) + (f" and {len(odd) - 6} more" if odd[6:] else "")
        warn(
            f"the groups disagree: {listed} did not visit the same places as {names[typical]!r}. "
            "The estimate shows where the rows were, so its shares depend on the groups' lengths "
            "and starts. If they are runs of one process, run them longer, or use "
            "invariant_density"
        )
