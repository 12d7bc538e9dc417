"""Free energies and relaxation times."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.ndimage import binary_dilation

from dynkde.bands.percentiles import percentiles
from dynkde.data.chunks import Mask
from dynkde.data.inputs import as_sample, count, positive
from dynkde.density import Density, Grid
from dynkde.distributions import as_density
from dynkde.dynamics.chains.mesh import cell_of
from dynkde.dynamics.operator import TransferOperator
from dynkde.plot.look import ESTIMATE, GREY, SHADES, TRUTH

_NODES = {1: 512, 2: 160}
_NEAR = 3  # nodes: a place further than this from every row counts as unsampled


def free_energy(
    estimate: Density,
    *,
    truth: Any = None,
    data: ArrayLike | None = None,
    highest: float = 10.0,
    label: str = "estimate",
    ax: Axes | None = None,
    **line: Any,
) -> Axes:
    """Draw −log f in units of kT, from 0 at its lowest, and leave blank where no data were.

    Parameters
    ----------
    estimate
        A density in one or two dimensions; of a larger one, pass a `marginal`.
    truth
        An exact density, drawn as a line or as contours.
    data
        The rows that say which places were sampled. By default, those behind the estimate.
    highest
        Greater energies are left blank too.
    **line
        Passed to ``ax.plot`` in one dimension.

    Examples
    --------
    >>> import dynkde as dk
    >>> x = dk.maps.ar1(0.5).orbit(1000, rng=0)
    >>> dk.plot.free_energy(dk.KDE().fit(x), ax=plt.subplots()[1]).get_ylabel()
    'free energy (kT)'
    """
    estimate, highest = as_density(estimate, "estimate"), positive("highest", highest)
    truth = None if truth is None else as_density(truth, "truth")
    if estimate.ndim > 2 or (truth or estimate).ndim != estimate.ndim:
        raise ValueError("draw one or two dimensions, the same for both; marginal(axis) gives them")
    grid, ax = estimate.grid(_NODES[estimate.ndim]), ax or plt.gca()
    sampled = _sampled(estimate, grid, data)
    energy = _energy(np.where(sampled, grid.values, 0), highest)
    if truth is not None:
        ends = [(axis[0], axis[-1]) for axis in grid.axes]
        exact = _energy(truth.grid(_NODES[estimate.ndim], ends).values, highest)

    if estimate.ndim == 1:
        if truth is not None:
            ax.plot(*grid.axes, exact, color=TRUTH, linewidth=1.3, label="truth", zorder=3)
        line.setdefault("color", ESTIMATE)
        ax.plot(*grid.axes, energy, label=label, **line)
        ax.set(xlabel=ax.get_xlabel() or "$u$", ylabel="free energy (kT)")
        if len(ax.get_legend_handles_labels()[1]) > 1:
            ax.legend()
        return ax
    levels = np.linspace(0, np.ceil(energy.max()) or 1, int(np.ceil(energy.max()).clip(1, 20)) + 1)
    colours = SHADES(np.linspace(1, 0.08, len(levels) - 1))  # white is kept for the blanks
    shading = ax.contourf(*grid.axes, energy.T, levels, colors=colours)
    # Above the bar: at its side the label would pass for that of the next panel's axis.
    ax.figure.colorbar(shading, ax=ax).ax.set_title(
        "free energy\n(kT)", fontsize="small", loc="center"
    )
    if truth is not None:
        ax.contour(*grid.axes, exact.T, levels[1:], colors=TRUTH, linewidths=0.6)
    ax.set(xlabel="$u_1$", ylabel="$u_2$")
    return ax


def timescales(
    x: ArrayLike,
    lags: Sequence[int] = (1, 2, 4, 8, 16),
    k: int = 1,
    *,
    groups: ArrayLike | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Draw the k longest relaxation times against the lag, with 95% intervals.

    The lines are level if the series is Markov, so the intervals show chance alone, and not the
    bias of a short lag. Times below the lag, in the grey region, are too short to measure.

    Parameters
    ----------
    **options
        Passed to `TransferOperator`: ``reversible=True``, say.

    Examples
    --------
    >>> import dynkde as dk
    >>> x = dk.maps.ar1(0.9).orbit(5000, rng=0)
    >>> dk.plot.timescales(x, [1, 2, 4], ax=plt.subplots()[1]).get_xlabel()
    'lag (steps)'
    """
    steps = sorted(count("lag", lag) for lag in np.ravel(lags))
    if not steps:
        raise ValueError("lags is empty")
    found, rng = [], np.random.default_rng(0)
    for lag in steps:
        fit = TransferOperator(lag=lag, **options).fit(x, groups=groups)
        draws = [each.timescales(k) for each in fit.counts_.replicates(fit.reversible, 99, rng)]
        found.append([fit.transition_.timescales(k), *percentiles(np.array(draws), 0.95)])
    ax = ax or plt.gca()
    for times, low, high in np.transpose(found):
        (curve,) = ax.loglog(steps, times, "o-")
        ax.fill_between(steps, low, high, color=curve.get_color(), alpha=0.2, linewidth=0)
    bottom, top = ax.get_ylim()
    ax.fill_between(steps, 0, steps, color=GREY, alpha=0.3, linewidth=0)
    ax.set(xlabel="lag (steps)", ylabel="relaxation time (steps)", ylim=(bottom / 2, top * 1.5))
    ax.set_xticks(steps, list(map(str, steps)))
    ax.set_xticks([], minor=True)
    return ax


def _energy(heights: Any, highest: float) -> Any:
    with np.errstate(divide="ignore"):
        energy = np.log(heights[np.isfinite(heights)].max() / heights)
    return np.ma.masked_where(~np.isfinite(energy) | (energy > highest), energy)


def _sampled(estimate: Any, grid: Grid, data: ArrayLike | None) -> Mask:
    """Which nodes have a row nearby; all of them, if the density came from no data."""
    if data is None and not hasattr(estimate, "provenance_"):
        return np.ones(grid.values.shape, dtype=bool)
    sample = estimate.provenance_.data if data is None else as_sample(data, nan_policy="omit")
    if sample.ndim != estimate.ndim:
        raise ValueError(f"data has {sample.ndim} column(s), and the density {estimate.ndim}")
    columns = estimate.domain.wrap(sample.probe(2**21).points).T
    visited = np.zeros(grid.values.shape, dtype=bool)
    visited[tuple(map(cell_of, grid.axes, columns))] = True
    # Few rows, or rounded ones, stand further apart.
    spacing = len(visited) / np.sum(visited) ** (1 / sample.ndim)
    return np.asarray(binary_dilation(visited, iterations=int(max(_NEAR, spacing))))
