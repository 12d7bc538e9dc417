"""Distances between densities."""

import math
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import choose
from dynkde.data.support import Support
from dynkde.density import Density, default_grid_size
from dynkde.distributions import ExactDensity, as_density

_AME_POINTS = 10_000  # as in Hang et al.


def density_error(estimate: Any, truth: Any, metric: str = "l1") -> float:
    r"""How far an estimate is from the true density.

    Parameters
    ----------
    estimate, truth
        Each a `Density`, such as a fitted `KDE` or `system.density`, or a frozen scipy law.
    metric
        ``"l1"``
            :math:`\int |\hat f - f|` over the whole space, so mass outside the true support
            counts. In one dimension it adds up differences of the two distribution functions
            over fine cells, which is right even where f is infinite.
        ``"sup"``
            :math:`\sup |\hat f - f|`. It is infinite if f is unbounded.
        ``"ise"``
            :math:`\int (\hat f - f)^2`. It is infinite if f is not square-integrable.
        ``"ame"``
            The absolute mean error of Hang et al. (2018): the mean of :math:`|\hat f - f|` at
            the 10,000 points :math:`i / 10001` of the way across the truth's bounded support.

    Returns
    -------
    float
        The error. In two or three dimensions the integrals use the midpoint rule on about a
        million cells. If either density is on a circle, the other is wrapped round it.

    Raises
    ------
    ValueError
        If the dimensions differ or exceed three, or ``"ame"`` has no bounded interval.

    Examples
    --------
    >>> import dynkde as dk
    >>> flat, arcsine = dk.maps.tent().density, dk.maps.logistic().density
    >>> print(f"{dk.density_error(flat, arcsine):.4f}", dk.density_error(flat, arcsine, "ise"))
    0.4210 inf
    """
    choose("metric", metric, ("l1", "sup", "ise", "ame"))
    estimate = _beside(estimate, truth, "estimate")
    truth = _beside(truth, estimate, "truth")
    if estimate.ndim != truth.ndim:
        raise ValueError(
            f"the estimate has {estimate.ndim} dimension(s), but the truth has {truth.ndim}"
        )
    if metric == "ame":
        return _absolute_mean_error(estimate, truth)
    if truth.ndim > 1:
        return _on_midpoints(estimate, truth, metric)
    edges = np.union1d(estimate.knots(), truth.knots())
    if metric == "l1":
        gap = estimate.cdf(edges) - truth.cdf(edges)
        return float(np.abs(np.diff(gap, prepend=0, append=0)).sum())
    return _sup_error(estimate, truth, edges) if metric == "sup" else _ise(estimate, truth, edges)


def _beside(law: Any, other: Any, name: str) -> Density:
    """`law` as a density, wrapped round the other's circle if that is on one."""
    density, circle = as_density(law, name), getattr(other, "domain", None)
    if not isinstance(circle, Support) or circle.periodic.tolist() != [True] or density.ndim > 1:
        return density
    (low,), (high,) = circle.low, circle.high
    turns, breaks = np.zeros(1), np.empty((0, 1))
    if abs(law.cdf(high) - law.cdf(low) - 1) > 1e-9:  # scipy's von Mises law wraps by itself
        first, last = (np.ravel(density.extent()) - low) // (high - low)
        turns, breaks = (high - low) * np.arange(first, last + 1), density.knots()[:, None]
    elif isinstance(law, Density):
        return law
    ends = density.domain.low[0], density.domain.high[0]

    def pdf(u: Floats) -> Floats:
        return np.asarray(
            sum(law.pdf(u + k) * ((ends[0] <= u + k) & (u + k < ends[1])) for k in turns)
        )

    def cdf(u: Floats) -> Floats:
        return np.asarray(sum(law.cdf(u + k) - law.cdf(low + k) for k in turns))

    return ExactDensity(pdf, cdf, support=circle, breaks=circle.wrap(breaks)[:, 0])


def _absolute_mean_error(estimate: Density, truth: Density) -> float:
    low, high = truth.domain.low, truth.domain.high
    if truth.ndim > 1 or np.isinf(high - low).any():
        raise ValueError("the metric 'ame' needs a truth on a bounded interval; use 'l1'")
    u = np.linspace(low[0], high[0], _AME_POINTS + 2)[1:-1]
    return float(np.abs(estimate.pdf(u) - truth.pdf(u)).mean())


def _sup_error(estimate: Density, truth: Density, edges: Floats) -> float:
    if len(_poles(estimate, truth, edges)):
        return math.inf
    # Just inside both ends of each cell, so as to see both sides of a jump.
    u = edges[:-1] + np.outer([1e-6, 0.5, 1 - 1e-6], np.diff(edges))
    return float(np.abs(estimate.pdf(u) - truth.pdf(u)).max())


def _ise(estimate: Density, truth: Density, edges: Floats) -> float:
    def squared_error(u: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.nan_to_num((estimate.pdf(u) - truth.pdf(u)) ** 2, nan=0, posinf=0)

    for pole in _poles(estimate, truth, edges):
        offsets = np.outer([-1, 1], np.geomspace(1e-12, 1e-2, 201)) * (edges[-1] - edges[0])
        edges = np.union1d(edges, pole + offsets)
        # The integral is finite only if each decade nearer the pole adds clearly less.
        decades = offsets[:, [60, 100]]
        nearer, farther = (squared_error(pole + decades) * np.abs(decades)).sum(axis=0)
        if nearer > 0.9 * farther:
            return math.inf
    nodes, weights = np.polynomial.legendre.leggauss(2)
    widths = np.diff(edges)
    return float(weights @ squared_error(edges[:-1] + np.outer(nodes + 1, widths / 2)) @ widths / 2)


def _poles(estimate: Density, truth: Density, edges: Floats) -> Floats:
    """The edges at which either density is infinite."""
    return edges[np.isinf(estimate.pdf(edges)) | np.isinf(truth.pdf(edges))]


def _on_midpoints(estimate: Density, truth: Density, metric: str) -> float:
    if truth.ndim > 3:
        raise ValueError(f"errors are integrated in at most 3 dimensions; got {truth.ndim}")
    size = 2 * default_grid_size(truth.ndim) if truth.ndim == 3 else 1024
    low, high = truth.extent()
    if metric != "l1":  # widen by whole cells, so that the truth's own edges stay cell edges
        cell = (high - low) / (size // 2)
        spill = np.abs(np.array(estimate.extent()) - [low, high]) / cell
        low, high = np.array([low, high]) + np.ceil(spill).clip(1, size // 4) * [-cell, cell]
        size = np.rint((high - low) / cell)
    cell = (high - low) / size
    bounds = np.column_stack([low + cell / 2, high - cell / 2])
    ours, theirs = estimate.grid(size, bounds).values, truth.grid(size, bounds).values
    if metric == "sup":
        return float(np.abs(ours - theirs).max())
    if metric == "ise":
        return float(((ours - theirs) ** 2).sum() * cell.prod())
    # Whatever mass the estimate has outside the box is all error.
    return float((np.abs(ours - theirs).sum() - ours.sum()) * cell.prod() + 1)
