"""Where the cells go, and how many of the data fall in each."""

import math
from typing import NamedTuple

import numpy as np

from dynkde.data.chunks import Floats, slices
from dynkde.data.sample import Sample
from dynkde.data.ties import Ties

_SKETCH = 4096  # points that decide where the cells go
_FAR = 5  # an outlier lies so many times the span of the bulk away from it
_GRADING = 4  # the largest ratio of neighbouring widths
_MOST_CLUSTERS = 16  # each costs a whole fit
_DOUBLINGS = 32  # of the tail's cells, past the most extreme point


class Histogram(NamedTuple):
    """The data between `bounds`, as counts of effectively independent points.

    Attributes
    ----------
    extremes
        Their least and greatest value.
    cells
        Edges that follow the bulk of the data.
    bins, seen
        The same edges, moved so as not to split a rounded value's interval, and their counts.
    far_edges, far_below
        Edges that reach the far outliers, and how many of those lie below each.
    """

    bounds: Floats
    extremes: Floats
    cells: Floats
    bins: Floats
    seen: Floats
    far_edges: Floats
    far_below: Floats


def histogram(
    sample: Sample,
    ordered: Floats,
    bounds: Floats,
    size: int,
    ties: Ties,
    worth: float,
    periodic: bool,
) -> Histogram:
    """Count in about `size` cells, which follow the sketch `ordered`. The rows sum to `worth`."""
    reach = np.array([min(bounds[0], ordered[0]), max(bounds[1], ordered[-1])])  # noise spills
    cells = place_edges(np.r_[reach[0], ordered, reach[1]] if periodic else ordered, reach, size)
    bins = between(cells[0], cells[-1], ties.snap(cells[1:-1]))
    edges = with_tails(bins, reach, ordered[[0, -1]])
    counts, first = worth * tally(sample, edges), edges.searchsorted(bins[0])
    seen = counts[first : first + len(bins) - 1].copy()
    counts[first : first + len(bins) - 1] = 0
    return Histogram(
        bounds, ordered[[0, -1]], cells, bins, seen, edges, np.append(0, counts.cumsum())
    )


def sketch(sample: Sample) -> Floats:
    """A few thousand sorted values that stand for the sample, its two extremes among them."""
    if sample.weights is None:
        values = sample.probe(_SKETCH).points[:, 0]
    else:
        levels = (np.arange(_SKETCH) + 0.5) / _SKETCH
        values = sample.rows[np.searchsorted(np.cumsum(sample.weights), levels), 0]
    ordered = np.sort(values).astype(float)
    ordered[[0, -1]] = sample.low[0], sample.high[0]
    return ordered


def find_cuts(ordered: Floats, margin: float, fewest: int) -> list[float]:
    """The middles of empty stretches so wide that cells across them would mostly be wasted.

    Each cluster between them holds at least `fewest` of the values.
    """
    spaces = np.diff(ordered[fewest - 1 : len(ordered) - fewest + 1])
    widest = np.argsort(-spaces)[: min(len(spaces) // fewest, _MOST_CLUSTERS)]
    rest = spaces.sum() - np.cumsum(spaces[widest])
    wide = np.flatnonzero(spaces[widest] > rest + margin)
    ranks = np.sort(widest[: wide.max(initial=-1) + 1]) + fewest
    ranks = ranks[np.diff(ranks, prepend=0) >= fewest]
    return list((ordered[ranks - 1] + ordered[ranks]) / 2)


def place_edges(ordered: Floats, bounds: Floats, size: int) -> Floats:
    """Space half of the edges evenly and half by quantiles, which crowd towards the extremes.

    They leave out far outliers, and reach a bound that the data come close to.
    """
    trimmed = (len(ordered) + 190) // 200
    first, last = ordered[[trimmed, -1 - trimmed]]
    span = (last - first) or ordered[-1] - ordered[0]
    bulk = ordered[(ordered >= first - _FAR * span) & (ordered <= last + _FAR * span)]
    distinct = np.unique(bulk)
    few = min(3, len(distinct) - 1)
    start = bulk[0] - min(distinct[few] - bulk[0], span)
    stop = bulk[-1] + min(bulk[-1] - distinct[-1 - few], span)
    start = bounds[0] if start - bounds[0] < span / 10 else start
    stop = bounds[1] if bounds[1] - stop < span / 10 else stop

    angles = np.linspace(0, 1, size // 2 + 1)
    levels = np.sin(np.pi / 2 * angles[1:-1]) ** 2
    knots = np.concatenate([[start], bulk[(levels * len(bulk)).astype(int)], [stop]])
    ruler = angles + (knots - start) / (stop - start)
    edges = between(start, stop, np.interp((np.arange(1, size) + 0.1) / size * 2, ruler, knots))
    # A cell that dwarfs its neighbour would smear the fringe of a cluster across an empty stretch.
    for _ in range(8):
        widths = np.diff(edges)
        ratios = widths[1:] / widths[:-1]
        splits = edges[1:-1] + np.sign(ratios - 1) * widths[:-1] * np.sqrt(ratios)
        splits = splits[np.maximum(ratios, 1 / ratios) > _GRADING]
        if not 0 < len(splits) < 2 * size - len(edges):
            break
        edges = between(start, stop, np.append(edges, splits))
    return edges


def between(start: float, stop: float, edges: Floats) -> Floats:
    """Sorted edges from `start` to `stop`, less any that floats can hardly tell apart."""
    edges = np.sort(edges.clip(start, stop))
    least = 64 * np.spacing(np.maximum(np.abs(edges), edges - start)) + 1e-40 * (stop - start)
    room = np.minimum(np.diff(edges, prepend=start), stop - edges)
    return np.concatenate([[start], edges[room > least], [stop]])


def with_tails(edges: Floats, bounds: Floats, extremes: Floats) -> Floats:
    """Add cells that double in width towards the bounds, or to far past the extreme points."""

    def tail(start: float, width: float, bound: float, extreme: float) -> Floats:
        if (bound - start) / width <= 0:
            return np.empty(0)
        reach = np.log2(abs(extreme - start) + abs(width)) - np.log2(abs(width))
        more = start + (np.ldexp(width, np.arange(1, _DOUBLINGS + int(reach))) - width)
        inside = (bound - more) / width > 0.5
        return more if inside.all() else np.append(more[inside], np.nan_to_num(bound))

    with np.errstate(over="ignore", invalid="ignore"):
        below = tail(edges[0], edges[0] - edges[1], bounds[0], extremes[0])
        above = tail(edges[-1], edges[-1] - edges[-2], bounds[1], extremes[1])
    return np.concatenate([below[::-1], edges, above])


def tally(sample: Sample, edges: Floats) -> Floats:
    """The share of the sample in each cell. The last cell includes its upper edge."""
    edges = np.append(edges[:-1], math.nextafter(edges[-1], np.inf))
    shares = np.zeros(len(edges) - 1)
    for part in slices(len(sample)):
        values = sample.rows[part, 0].astype(float)
        if sample.weights is None:
            values.sort()  # several times quicker than looking up each value's cell
            shares += np.diff(values.searchsorted(edges)) / len(sample)
        else:
            cell = edges.searchsorted(values, side="right")
            shares += np.bincount(cell, sample.weights[part], len(edges) + 1)[1:-1]
    return shares
