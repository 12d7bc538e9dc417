"""The kernel estimators Σ w_i(x) K_hy(y − y_i), and how each gets its bandwidths."""

from dataclasses import replace
from typing import Any

import numpy as np

from dynkde.conditional.default import MOST_ROWS, Stack
from dynkde.conditional.pilot import Pilot, rounding_steps
from dynkde.data.chunks import Floats, slices
from dynkde.data.inputs import as_bandwidth, warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.selectors.conditional import by_criterion, by_reference, narrowest, spread_of
from dynkde.selectors.selection import Selection
from dynkde.sums.conditional import Smoother
from dynkde.sums.conditional_held_out import LeaveOut

SELECTORS = ("auto", "ml", "cv", "ref1", "ref2")
_LARGEST_DIRECT = 4096  # rows


def fit_kernels(
    problem: LeaveOut, domain: Support, bandwidth: Any, find_gap: bool, exact: bool
) -> tuple[Smoother, LeaveOut, Floats, Selection | None]:
    """The estimate, the sums behind its criteria, its bandwidths and the evidence for them."""
    rule = bandwidth if isinstance(bandwidth, str) else None
    pairs, mean, least_hy = problem.pairs, None, 0.0
    if rule == "auto":  # copies of a row, or of a rounded y, would reward a spike on each
        steps = rounding_steps(pairs := pairs.distinct, 0.25 / np.sqrt(len(pairs)))
        offsets = np.arange(len(pairs)) * np.sqrt(2) % 1 - 0.5  # even, and in step with nothing
        pairs, least_hy = _with_y(pairs, pairs.points[:, -1] + steps * offsets), steps.mean() / 2
    if problem.estimator == "mean-adjusted" or (rule == "auto" and find_gap):
        pilot = Pilot(used := pairs.probe(MOST_ROWS), domain, np.zeros(len(used)))
        if rule == "auto" and find_gap:
            problem = replace(problem, gap=int(pilot.memory) - 1)
        if problem.estimator == "mean-adjusted":
            mean, pairs = _remove_mean(pilot, pairs)
    problem = replace(problem, pairs=pairs)
    selection = None if rule is None else _select(problem, rule, least_hy)
    h = _as_bandwidths(selection.bandwidth if selection else bandwidth, domain.ndim)
    x, y, masses = problem.x, problem.y, problem.masses
    estimate = Smoother(problem.estimator, x, masses, y, h[:-1], h[-1], problem.periods, mean)
    is_binned = not exact and (mean or len(pairs) > _LARGEST_DIRECT)
    return estimate.binned() if is_binned else estimate, problem, h, selection


def _select(problem: LeaveOut, rule: str, least_hy: float) -> Selection:
    if rule in ("ref1", "ref2"):
        return by_reference(problem, rule)
    if rule == "auto":  # with this floor under the density, no single outlier sets the bandwidth
        floor = 0.1 / len(problem.pairs) / spread_of(problem.pairs)[-1]
        return by_criterion(replace(problem, floor=floor), least_hy)
    selection = by_criterion(replace(problem, method=rule))
    if selection.at_edge and selection.bandwidth[1] <= narrowest(problem.pairs)[-1]:
        warn(
            f"{rule!r} stopped at hy = {selection.bandwidth[1]:.3g}, the resolution of y. Tied "
            'values, or a y free of noise, drive it down; bandwidth="auto" allows for ties'
        )
    return selection


def _remove_mean(pilot: Pilot, pairs: Sample) -> tuple[Stack, Sample]:
    """The pilot's mean, and the pairs with each y's residual from the fit without it."""
    mean, x = Stack(pilot.units, pilot.basis, [(1.0, pilot.fit.experts)]), pairs.points[:, :-1]
    if pilot.pairs is pairs:
        fitted = pilot.units.to_y(pilot.fit.held_out[0], x)
    else:  # among so many, one row makes no difference
        fitted = np.hstack([mean(x[rows])[1][0] for rows in slices(len(x), 4096)])
    return mean, _with_y(pairs, pairs.points[:, -1] - fitted)


def _with_y(pairs: Sample, y: Floats) -> Sample:
    return pairs.moved(np.column_stack([pairs.points[:, :-1], y]))


def _as_bandwidths(bandwidth: Any, ndim: int) -> Floats:
    try:
        hx, hy = bandwidth
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bandwidth must be (hx, hy) or one of {', '.join(map(repr, SELECTORS))}; "
            f"got {bandwidth!r}"
        ) from error
    return np.r_[as_bandwidth(hx, ndim, "hx"), as_bandwidth(hy, 1, "hy")]
