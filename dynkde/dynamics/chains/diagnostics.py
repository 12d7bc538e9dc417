"""Whether runs have settled, whether a Markov model predicts them, and how firmly."""

from collections.abc import Iterable
from math import ceil

import numpy as np
from scipy.special import exprel, logit

from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.chains.chain import MarkovChain, relaxation_times
from dynkde.dynamics.chains.counted import LARGE_PART, displacements

_PROOF = 3.3  # standard errors, which chance passes in about one set of tests in a hundred
_GROWTH = 1.3, 2.2  # of the squared step when the lag doubles: noise 1, diffusion 2, inertia 4
_TOLERANCE = 0.1  # of the decay of a correlation: a flaw this slight is no reason to drop a model
_HINT = 1.0  # standard errors; a memory that halves the relaxation time may show by only two
_SLIGHT, _GRAVE = 0.03, 0.2  # of the relaxation rate: errors that cells and longer lags bring
_LOOSE = 0.63  # the error of the log odds that five crossings each way leave: a factor of 3.5
_MOST_PAIRS = 2**17  # more would sharpen no test beyond its tolerance


def run_ends(sample: Sample) -> tuple[Indices, Indices]:
    """The first and last row of each unbroken run."""
    joins = np.flatnonzero([] if sample.times is None else np.diff(sample.times) != 1)
    last = np.append(joins, len(sample) - 1)
    return np.append(0, last[:-1] + 1), last


def run_length(sample: Sample) -> int:
    """The number of steps in the run that a typical step belongs to."""
    first, last = run_ends(sample)
    return int(np.average(last - first, weights=last - first))


def drift_and_stick(first: Floats, last: Floats) -> tuple[bool, bool]:
    """Compare the two ends of the runs at 24 levels on each axis.

    They drift if more pass some level one way than the other (McNemar's test). They stick if under
    half as many pass it as would if they forgot their starts.
    """
    low, high = np.quantile(np.r_[first, last], [0.005, 0.995], axis=0)
    levels = np.linspace(low, high, 24)[:, None]
    before, after = levels < first, levels < last
    net, passes = after.sum(axis=1) - before.sum(axis=1), np.sum(after != before, axis=1)
    expected = 2 * before.sum(axis=1) * (1 - before.mean(axis=1))
    fewest = np.minimum(expected / 2, expected - _PROOF * np.sqrt(expected))
    return bool(np.any(net**2 > _PROOF**2 * passes)), bool(np.any(passes < fewest))


def diffuses(sample: Sample, domain: Support, lag: int) -> bool:
    """Whether the squared step grows in proportion to the lag, but for a few great leaps."""
    pairs = sample.lagged(lag), sample.lagged(2 * lag)
    one, two = (displacements(sample.points, domain, *_few(each)) ** 2 for each in pairs)
    if len(two) == 0:
        return True
    cap = 2 * np.quantile(two, 0.9, axis=0) + np.finfo(float).tiny
    growth = np.minimum(two, cap).mean(axis=0) / np.minimum(one, cap).mean(axis=0).clip(cap / 1e9)
    return bool(_GROWTH[0] < growth.max() < _GROWTH[1])


def predicts(chain: MarkovChain, sample: Sample, horizon: int) -> bool:
    """The Chapman-Kolmogorov test: m steps should multiply each slow eigenfunction by λ^m.

    What is left over after `horizon` rows must be uncorrelated with the start. Memory spoils that
    for an eigenfunction and itself, and circulation for two different ones.
    """
    values, functions = (each.real[..., 1:] for each in chain.spectrum(2 + 2 * sample.ndim))
    steps = max(horizon // chain.lag, 1)
    now, then = _few(sample.lagged(steps * chain.lag))
    before, after = (functions[chain.mesh.locate(sample.points[rows])] for rows in (now, then))
    decay = np.sqrt(np.sum((after - before) ** 2, axis=0) / 2).clip(1e-50)
    left, batch = (after - values**steps * before) / decay, sample.batches[now]
    sums = np.array([(before[batch == k] / decay).T @ left[batch == k] for k in np.unique(batch)])
    allowed = chain.blur / steps + _TOLERANCE + _PROOF * np.sqrt(len(sums)) * sums.std(axis=0)
    return bool(np.all(np.abs(sums.sum(axis=0)) <= allowed))


def distrust(chain: MarkovChain, sample: Sample) -> float:
    """1 if the data show that the slowest mode is not Markov, ½ if they hint at it, and else 0.

    Given the present, the past should say nothing of the next step. The partial covariance of the
    two, over the step's variance, is about the share by which the chain relaxes too quickly.
    Inertia makes it negative, and shows so plainly that it needs no benefit of the doubt.
    """
    values, functions = chain.spectrum(2)
    psi = np.real_if_close(functions[:, -1])[chain.mesh.locate(sample.points)]
    time = max(relaxation_times(values, chain.lag).sum(), sample.memory.shares)
    longest, verdict = min(time, run_length(sample) - chain.lag - 1) / 4, 0.0
    for back in {ceil(longest), ceil(longest / 4), 1} if longest > 0.5 else ():
        first, last = sample.lagged(back + chain.lag)
        past, now, then = (psi[rows] - psi[rows].mean() for rows in (first, first + back, last))
        slope = now.conj() / (np.vdot(now, now) + 1e-50)
        products = np.conj(past - (slope @ past) * now) * (then - (slope @ then) * now)
        decay = np.sum(np.abs(then - now) ** 2) / 2 + 1e-9
        sums = np.bincount(sample.batches[first], products.real) / decay
        share, error = sums.sum(), np.sqrt(len(sums)) * sums.std()
        if abs(share) - chain.blur > max(_GRAVE, _PROOF * error):
            return 1.0
        if abs(share) - chain.blur > _SLIGHT + error * (_HINT if share > 0 else _PROOF):
            verdict = 0.5
    return verdict


def check_shares(
    chain: MarkovChain, sample: Sample, doubt: str, replicates: Iterable[MarkovChain] = ()
) -> float:
    """By how many standard errors the chain's shares differ from those of the rows.

    Each of the two slowest modes splits the space into two sides. If the runs cross between them N
    times one way and M times the other, the log odds of a side have the variance 2 / L, where L is
    the logarithmic mean (N − M) / log(N / M). The scatter of any `replicates` may raise that.
    If it leaves the shares unknown, or the counts raised a `doubt`, there is a warning.
    """
    values, functions = (each.real[..., 1:] for each in chain.spectrum(3))
    states = chain.mesh.locate(sample.probe().points)
    visits = np.bincount(states, minlength=len(chain.mesh)) / len(states)
    sides = functions > (visits + chain.masses) / 2 @ functions
    shares = [visits, chain.masses, *(each.masses for each in replicates)] @ sides
    rows, mass = shares[:2].clip(1e-9, 1 - 1e-9)
    odds = logit(shares.clip(1e-9, 1 - 1e-9))
    # A side is left at the rate 1 − λ times the other side's mass.
    relaxations = len(sample.lagged(chain.lag)[0]) * (1 - values).clip(1e-12) / chain.lag
    there, back = relaxations * rows * (1 - mass), relaxations * (1 - rows) * mass
    errors = np.sqrt(2 / (back * exprel(np.log(there / back))))
    errors = np.maximum(errors, odds[1:].std(axis=0))
    matters = (np.maximum(rows, mass) > LARGE_PART) & (np.minimum(rows, mass) < 1 - LARGE_PART)
    loose = matters & (errors > _LOOSE)
    if doubt or loose.any():
        warn(
            doubt
            or f"the runs cross from one region to another only about {there[loose][0]:.0f} "
            f"time(s), and {back[loose][0]:.0f} back, so the shares are as good as unknown. Run "
            "for longer, or start runs between the regions"
        )
    return float((np.abs(odds[1] - odds[0]) / errors)[:1].sum())


def _few(pairs: tuple[Indices, Indices]) -> list[Indices]:
    return [rows[:: 1 + len(rows) // _MOST_PAIRS] for rows in pairs]
