"""The default bandwidth: an estimate of the L1 error, steadied by a normal reference.

1. (h²/2) ∫|f″_g|, the curvature of the estimate at g = h/1.4, has the same smoothing error and
   the same stochastic error as the estimate at h itself. It therefore estimates the L1 error
   without leaving anything out, and repeats and weights raise it just as they raise the true
   error. This is the double kernel idea of Devroye (1989). The ripple from rounding is added.
2. It cannot see a feature that is already smoothed away, so every rise on the way up from the
   smallest bandwidth is held against all larger ones.
3. With few independent observations it is noisy. So it is drawn towards the normal rule for the
   effective sample size, unless it beats that rule by more than chance would.

In several dimensions each axis first gets its own bandwidth in this way, and held-out rows then
scale them together. `benchmarks/tuning/bandwidth.py` shows what each constant is worth.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.selectors.held_out import FEWEST_ROWS, MULTIPLES, Folds, Widths
from dynkde.selectors.problem import Problem
from dynkde.selectors.rules import (
    by_rule,
    dimension_factor,
    normal_factor,
    oversmoothing_factor,
    search_range,
    select_normal,
)
from dynkde.selectors.selection import Criterion, Selection, ladder
from dynkde.sums.spectrum import Spectrum

_RISE_PENALTY = 2  # times a rise, added to the risk of every wider kernel
_LEAST_SIZE = 200  # to which repeats may lower the rule's n; a wider rule merges plain modes
_CHANCE = 6  # a gain in log risk up to this many times the n^(−2/5) rate may be luck
_SLOWNESS = 0.75  # and that times this power of the memory: slow noise looks like structure
_CELLS_PER_BANDWIDTH, _MOST_CELLS = 3, 2**18  # the risk is flat, so coarse cells serve
_TAIL_FLOOR = 0.05  # of the usual density, below which a tail has no say in one fixed bandwidth


def select(problem: Problem) -> Selection:
    """The default bandwidth. In several dimensions, each axis's own are then scaled together."""
    if problem.ndim == 1:
        return _least_risk(problem)
    sample = problem.sample
    if len(sample.distinct) < FEWEST_ROWS:
        return select_normal(problem)
    own = [_least_risk(marginal).bandwidth for marginal in problem.marginals()]
    start = np.array(own) * dimension_factor(sample.size, problem.ndim)
    criterion = held_out_loss(
        sample, Folds(sample, problem.domain), np.diag(start), floor=_TAIL_FLOOR
    )
    rungs = ladder(start * MULTIPLES[-1], np.maximum(start * MULTIPLES[0], problem.floor))
    return problem.minimise(lambda h: float(criterion(np.log(h / start).mean())), rungs)


def held_out_loss(
    sample: Sample,
    folds: Folds,
    bandwidth: Floats,
    widths: Widths | None = None,
    floor: float = 0.0,
) -> Callable[[Any], Floats]:
    """The held-out −log density, as a function of the logarithm of a multiple of `bandwidth`."""
    from scipy.interpolate import CubicSpline

    logs = np.log(MULTIPLES)
    # The folds have fewer rows than the sample, and so want wider kernels.
    wider = (sample.size / folds.size) ** (1 / (sample.ndim + 4))
    densities = folds.kernel_densities(wider * bandwidth, widths)
    densities += floor * np.median(densities, axis=1).max()
    curve = CubicSpline(logs, np.linalg.slogdet(bandwidth)[1] - np.log(densities) @ folds.masses)
    return lambda at: curve(np.clip(at, logs[0], logs[-1]))


def best_multiple(
    sample: Sample, folds: Folds, bandwidth: Floats, widths: Widths | None = None
) -> tuple[float, float]:
    """The multiple of a bandwidth matrix with the least `held_out_loss`, and that loss."""
    logs = np.log(np.geomspace(MULTIPLES[0], MULTIPLES[-1], 200))
    losses = held_out_loss(sample, folds, bandwidth, widths)(logs)
    return float(np.exp(logs[losses.argmin()])), float(losses.min())


def _least_risk(problem: Problem) -> Selection:
    sample, memory = problem.sample, problem.sample.memory.shape
    size, scale = sample.size / memory, np.minimum(problem.scale, 1.25 * problem.quartile_spread)
    start = scale * normal_factor(max(size, min(len(sample), _LEAST_SIZE)))
    top, bottom = search_range(problem)
    top = np.maximum(top, 2 * start)
    if len((ties := sample.ties[0]).values):
        # On an uneven scale the fine part may want a narrow kernel, and the coarse part must not
        # blur it by more than any density could need.
        widths = np.sort(ties.widths(sample.ordered[0, :: len(sample.ordered[0]) // 1000 + 1]))
        bottom = np.clip(widths[len(widths) // 4] / 2, bottom / 4, bottom)
        if problem.domain.is_everything:
            top = np.maximum(problem.scale * oversmoothing_factor(size), 2 * bottom)
    spectrum = Spectrum(sample, problem.domain, bottom / _CELLS_PER_BANDWIDTH, 2 * top, _MOST_CELLS)
    resolved = spectrum.step * _CELLS_PER_BANDWIDTH
    if resolved > np.maximum(0.8 * start, bottom):
        return by_rule(problem, start)
    rungs = ladder(top, np.maximum(bottom, resolved))
    chance = _CHANCE * size**-0.4 * memory**_SLOWNESS
    return problem.minimise(l1_risk(problem, spectrum, rungs, start, chance), rungs)


def l1_risk(
    problem: Problem, spectrum: Spectrum, rungs: Floats, start: Floats, chance: float
) -> Criterion:
    """The criterion, measured at `rungs` and drawn towards `start`, of which they are multiples."""
    from scipy.interpolate import CubicSpline

    sample, domain = problem.sample, problem.domain
    is_rounded = sample.untied is not sample.distinct
    recorded = spectrum.of(sample.rows, sample.weights)
    untied = recorded
    if is_rounded:
        untied = spectrum.of(domain.wrap(sample.untied.points), sample.untied.weights)
    ratio = (16 / 3) ** 0.2  # the h/g at which the curvature is exactly as noisy as the estimate

    def error(h: Floats) -> float:
        bend = ratio**2 * spectrum.damping(h / ratio) * np.exp(-spectrum.damping(h / ratio, 1))
        curvature = spectrum.l1_norm(untied, bend)
        if not is_rounded:
            return curvature
        ripple = spectrum.l1_norm(recorded - untied, np.exp(-spectrum.damping(h, 1)))
        return math.hypot(curvature, ripple)

    risk = np.array([error(rung) for rung in rungs]) + 1e-12
    risk += _RISE_PENALTY * np.maximum.accumulate(risk - np.minimum.accumulate(risk))
    offset, log_risk = np.log(rungs[:, 0] / start[0]), np.log(risk)
    evidence = (np.interp(0, offset, log_risk) - log_risk.min()) / chance
    # Log risk bends by about offset²/2 at its minimum, so this pull moves the choice a
    # fraction exp(−evidence²) of the way to the reference.
    pull = 0.5 / np.expm1(np.clip(evidence**2, 0.05, 50))
    curve = CubicSpline(offset, log_risk)

    def criterion(bandwidth: Floats) -> float:
        at = np.log(bandwidth / start).mean()
        inside = min(max(at, offset[0]), offset[-1])
        return float(np.exp(min(curve(inside) + abs(at - inside) + pull * at**2, 700)))

    return criterion
