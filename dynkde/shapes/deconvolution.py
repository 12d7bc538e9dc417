"""What noise adds to a fit: checks on its stated level, and a use for the order in time."""

from collections.abc import Callable

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.shapes.average import Cluster, average_shapes
from dynkde.shapes.observation import REACH

_RIVALS = 0.75, 1.5  # times the stated level
_DISBELIEF = 6  # in logs; set on random densities, to overrule about one right level in thirty
_EM_STEPS = 200  # enough to come within about 1 of the greatest log likelihood
_POOLED = 4  # steps, in bins that are moved on together; ten blur the map, and one is noisier
_ROUNDS = 4  # each moves the counts one step on, and costs a fit


def check_noise(sample: Sample, domain: Support, noise: float) -> None:
    """Refuse data that noise of this size cannot have produced."""
    reach = REACH * noise + sample.ties[0].step
    furthest = max(domain.low[0] - sample.low[0], sample.high[0] - domain.high[0])
    if furthest > reach:
        outside = (sample.rows < domain.low - reach) | (sample.rows > domain.high + reach)
        raise ValueError(
            f"{outside.sum()} of {len(sample)} points lie outside the support "
            f"by more than noise={noise:g} can explain, the furthest by {furthest:g}. "
            "Check the support and the noise level"
        )
    if sample.low[0] == sample.high[0]:
        raise ValueError(f"all {len(sample)} values are identical, so they cannot be noisy")
    scatter = np.std((sample.ordered - sample.low) / noise)
    if scatter * (1.1 + 4 / np.sqrt(sample.ordered.size)) < 1:
        raise ValueError(
            f"noise={noise:g} is larger than the data's standard deviation, {scatter * noise:g}. "
            "It should be the standard deviation of the measurement error, in the data's units"
        )


def choose_level(stated: float, fit: Callable[[float], list[Cluster]]) -> float:
    """The stated level, unless the data favour a rival.

    Then it lies near the likeliest level or the one of greatest evidence, whichever is lower: too
    high a level makes spikes, while too low a one only leaves some blur.
    """

    def likelihood(level: float, em_steps: int = 0) -> float:
        return sum(
            counts.log_likelihood(counts.traced_back(posterior.masses, em_steps))
            for _, counts, posterior in fit(level)
        )

    def evidence(level: float) -> float:
        return sum(each.posterior.evidence for each in fit(level))

    # If some density fits far better through the stated level, the fault lies with our shapes.
    favoured = [
        rival
        for rival in stated * np.array(_RIVALS)
        if likelihood(rival) + evidence(rival) > likelihood(stated) + evidence(stated) + _DISBELIEF
        and likelihood(rival) > likelihood(stated, _EM_STEPS) - _DISBELIEF
    ]
    if not favoured:
        return stated
    # Both are nearly flat over low levels and may have one sharp peak, so search on grids.
    levels = stated * 1.2 ** np.arange(-7, 7)
    rough = min(max(levels, key=likelihood), max(levels, key=evidence))
    found = float(max(rough * 1.2 ** (np.arange(-3, 4) / 4), key=evidence))
    # Signs that point both ways, as for normal peaks, mean that the data do not fix the level.
    return found if any((found > stated) == (rival > stated) for rival in favoured) else stated


def push_forward(sample: Sample, cluster: Cluster) -> Cluster:
    """Refit to counts that have less sampling error, if each value predicts the next."""
    data, counts, posterior = cluster
    past, future = (sample.points[rows, 0] for rows in sample.lagged(1))
    trust, dispersion = _predictability(past, future)
    if not trust or sample.is_sorted:
        return cluster
    m = len(data.seen)
    source, target = (data.bins[1:-1].searchsorted(each, side="right") for each in (past, future))
    # An empty bin has a deficit too, and needs a neighbour's steps to carry it.
    pools = (np.bincount(source, minlength=m).cumsum() - 1).clip(0) // _POOLED
    pools = np.unique(pools, return_inverse=True)[1]
    moves = np.bincount(pools[source] * m + target, minlength=(pools[-1] + 1) * m).reshape(-1, m)
    transitions = moves / np.maximum(moves.sum(axis=1, keepdims=True), 1)
    for _ in range(_ROUNDS):
        mean = counts.expected(posterior.masses)
        surplus = np.bincount(pools, data.seen - mean * data.seen.sum() / mean.sum()) @ transitions
        # These counts vary less than Poisson ones, and the error bars should know it.
        counts = counts._replace(seen=np.maximum(data.seen - trust * surplus, 0) / dispersion)
        posterior = average_shapes(counts, posterior.masses)
    return Cluster(data, counts, posterior)


def _predictability(past: Floats, future: Floats) -> tuple[float, float]:
    """How far to trust `push_forward`, and the variance of its counts, relative to Poisson.

    It helps if neighbouring values have their successors in the same sixth of the data.
    """
    if len(past) < 100:
        return 0.0, 1.0
    after = np.argsort(np.argsort(future[np.argsort(past)])) / len(past)
    alike = np.mean(np.diff(np.floor(6 * after)) == 0)
    trust = float(np.clip(2.2 * (alike - 0.3), 0, 0.9))  # by chance, a sixth are alike
    broad = 1 - 0.85 * trust * float(np.mean(np.diff(np.floor(24 * after)) == 0))
    return trust, broad**0.5  # fine detail keeps more of its variance than broad shares do
