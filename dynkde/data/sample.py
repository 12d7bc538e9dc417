"""Checked data that know their own order in time, ties and memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dynkde.data.chunks import Floats, Indices, Mask, bounding_box, gather, slices, without_caches
from dynkde.data.copies import TiedRows
from dynkde.data.memory import (
    BATCHES,
    Memory,
    block_length,
    classify,
    shape_memory,
    share_memory,
    short_block_length,
)
from dynkde.data.order import is_monotone, is_sorted_by_class
from dynkde.data.ties import Ties, find_ties

_MOST_ROWS = 2**18  # of a longer sample, so many are read to learn its ties and its memory
_FINE = 1e-3  # a step below this share of the interquartile range is too fine to matter
_LEAST_SHAPE = 0.2  # of the weights' gamma law; with less, one block could take all the weight
_SEED = 7_301_589  # not 0, whose draws would echo those of a simulation that used it too


@dataclass(frozen=True, eq=False)
class Sample:
    """Finite data in time order, as `inputs.as_sample` makes them.

    Attributes
    ----------
    rows
        The data, of shape `(n, d)`. A long array keeps its own dtype so that it need not be
        copied; `points` is the same in float64.
    weights
        Positive weights with sum 1, or None if all are equal.
    times
        Increasing whole numbers, or None for 0, 1, 2, ... A dropped row leaves a step of 2, and
        each group starts at a multiple of `GROUP_SPACING`.
    low, high
        Each column's least and greatest value.
    total
        If the weights were whole numbers, and so may be counts, their sum.
    labels
        The groups' names, in their order.
    bounds
        Rows `(low, high)` of the support, once it has admitted the sample; infinite on a circle.
    """

    GROUP_SPACING: ClassVar[int] = 2**32

    rows: NDArray[Any]
    weights: Floats | None
    times: Indices | None
    low: Floats
    high: Floats
    total: float | None = None
    labels: NDArray[Any] | None = None
    bounds: Floats | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @property
    def ndim(self) -> int:
        """The number of columns, d."""
        return self.rows.shape[1]

    @cached_property
    def points(self) -> Floats:
        """The data as float64, of shape `(n, d)`."""
        return self.rows.astype(np.float64, copy=False)

    @property
    def masses(self) -> Floats:
        """The weights, written out even if they are equal."""
        return np.full(len(self), 1 / len(self)) if self.weights is None else self.weights

    @property
    def steps(self) -> Indices:
        """The times, written out even if they are 0, 1, 2, ..."""
        return np.arange(len(self)) if self.times is None else self.times

    @cached_property
    def effective_size(self) -> float:
        """Kish's count of equally weighted rows that carry as much information: 1 / Σ w²."""
        return len(self) if self.weights is None else 1 / float(self.weights @ self.weights)

    def lagged(self, lag: int) -> tuple[Indices, Indices]:
        """The rows `(i, j)` where j comes `lag` steps after i, with no join or gap in between."""
        first = np.arange(max(len(self) - lag, 0))
        if self.times is not None:
            first = first[self.times[first + lag] - self.times[first] == lag]
        return first, first + lag

    def delays(self, order: int, lag: int = 1) -> Indices:
        """Rows of shape `(m, order)`: each unbroken run of `order` rows, `lag` steps apart."""
        return self.lagged((order - 1) * lag)[0][:, None] + lag * np.arange(order)

    def blocks(self, length: int) -> Indices:
        """Label rows 0, 1, 2, ... by stretches of `length` steps that never cross a join."""
        if self.times is None:
            return np.arange(len(self)) // length
        group, step = np.divmod(self.times, self.GROUP_SPACING)
        starts = (np.diff(group) != 0) | (np.diff(step // length) != 0)
        return np.concatenate([[0], np.cumsum(starts)])

    def blocks_of(self, rows: int) -> Indices:
        """`blocks` that hold about so many rows, although some steps may have lost theirs."""
        if self.times is None:
            return self.blocks(rows)
        steps = np.append(np.diff(self.times), 1)
        return self.blocks(round(rows * steps[steps < self.GROUP_SPACING // 2].mean()))

    def probe(self, size: int = 2**16) -> "Sample":
        """The sample if it is short; otherwise `size` rows spread evenly over it."""
        if len(self) <= size:
            return self
        # A fixed stride could fall in step with a periodic series; golden-ratio jitter cannot.
        stride = len(self) / size
        jitter = np.arange(size) * 0.6180339887498949
        jitter -= np.floor(jitter)
        jitter *= int(stride)
        index = (np.arange(size) * stride).astype(np.intp)
        index += jitter.astype(np.intp)
        return self.take(index)

    def take(self, index: slice | Indices | Mask) -> "Sample":
        """Some of the rows, in their order, with the weights scaled back to sum 1."""
        weights = None if self.weights is None else self.weights[index] / self.weights[index].sum()
        times: Indices | None
        if self.times is not None:
            times = self.times[index]
        elif isinstance(index, slice):
            times = None if index.step in (None, 1) else np.arange(*index.indices(len(self)))
        else:
            times = np.flatnonzero(index) if index.dtype == bool else np.asarray(index, np.intp)
        total = self.total and round(self.total * self.masses[index].sum())
        part = replace(self, weights=weights, times=times, total=total).moved(self.rows[index])
        return replace(part, bounds=self.bounds)

    def moved(self, points: Floats) -> "Sample":
        """The same weights and times at other points, such as transformed ones."""
        rows = np.asarray(points, dtype=np.float64).reshape(len(points), -1)
        low, high = bounding_box(rows)
        return replace(self, rows=rows, low=low, high=high, bounds=None)

    def mapped(self, function: Callable[[Floats], Floats]) -> "Sample":
        """`moved` to a function of the points, which is applied a piece at a time."""
        pieces = (function(self.rows[part].astype(float)) for part in slices(len(self)))
        return self.moved(gather(pieces, self.rows))

    def where(self, test: Callable[[NDArray[Any]], Mask]) -> "Sample":
        """`take` the rows that pass a test, which is applied a piece at a time."""
        parts = list(slices(len(self)))
        kept = gather((np.flatnonzero(test(self.rows[p])) + p.start for p in parts), self.rows)
        if self.weights is not None or self.times is not None or not len(kept):
            return self.take(kept)
        rows = gather((self.rows[kept[part]] for part in slices(len(kept))), self.rows)
        low, high = bounding_box(rows)
        return replace(self, rows=rows, times=kept, low=low, high=high)

    def columns(self, axes: list[int]) -> "Sample":
        """Some of the coordinates."""
        bounds = None if self.bounds is None else self.bounds[axes]
        low, high = self.low[axes], self.high[axes]
        return replace(self, rows=self.rows[:, axes], low=low, high=high, bounds=bounds)

    @cached_property
    def ordered(self) -> Floats:
        """Each column sorted, as rows; of a very long sample, a part spread evenly over it."""
        return np.sort(self.probe(_MOST_ROWS).points.T)

    def centre_and_spread(self) -> tuple[Floats, Floats]:
        """Each column's median, and its interquartile range or, if that is 0, its range."""
        lower, middle, upper = self.ordered[:, np.arange(1, 4) * self.ordered.shape[1] // 4].T
        return middle, np.where(upper > lower, upper - lower, self.high - self.low)

    @cached_property
    def is_sorted(self) -> bool:
        """Whether a column is sorted, throughout or class by class, so that order is not time."""
        probe = self.probe(2**12)
        steps = np.diff(probe.points.T)
        if probe.times is not None:
            steps = steps[:, np.diff(probe.times // self.GROUP_SPACING) == 0]
        unbroken = np.diff(self.rows[: 2**16].astype(float, copy=False).T)
        return any(map(is_monotone, steps)) or any(
            is_sorted_by_class(each, self.ndim == 1) for each in unbroken
        )

    @cached_property
    def batches(self) -> Indices:
        """Label the rows by 16 to 32 nearly independent stretches of time."""
        if self.is_sorted:
            return np.arange(len(self)) % BATCHES
        return self.blocks_of(-(-len(self) // BATCHES)) % (2 * BATCHES)

    @cached_property
    def ties(self) -> tuple[Ties, ...]:
        """What the tied values of each column say."""
        probe, found = self.probe(_MOST_ROWS), []
        for axis, ordered in enumerate(self.ordered):
            copies = None
            if probe.total:
                copies = np.rint(probe.total * probe.masses[np.argsort(probe.rows[:, axis])])
            low, high = (-np.inf, np.inf) if self.bounds is None else self.bounds[axis]
            found.append(find_ties(ordered, copies, (low, high)))
        return tuple(found)

    @cached_property
    def distinct(self) -> "Sample":
        """One row for each observation: copies of a row are merged, and counts are written out."""
        if not all(self.ties) or len(self) > _MOST_ROWS:
            return self
        rows = TiedRows(self.points, self.masses, self.ties, self.total or len(self))
        are_stays = rows.are_stays and not self.is_sorted
        if are_stays or rows.are_copies:
            weights = rows.merged_weights(only_stays=are_stays)
            merged = replace(self, weights=weights, total=None).take(weights > 0)
            return merged.distinct if are_stays else merged
        if self.weights is not None and not self.total:
            return self
        is_table = self.total or self.is_sorted
        copies = max(rows.common_factor, rows.overdispersion if is_table else 1)
        if not self.total and copies == 1:
            return self
        written_out = rows.written_out(min(round((self.total or len(self)) / copies), _MOST_ROWS))
        shuffled = np.random.default_rng(_SEED).permutation(written_out)  # a table has no time
        return replace(self, rows=self.rows[shuffled], weights=None, times=None, total=None)

    @cached_property
    def untied(self) -> "Sample":
        """`distinct`, with each rounded value spread over the interval that it stands for."""
        ties = self.ties if self.distinct.weights is None else self.distinct.ties
        if np.all([each.step for each in ties] <= _FINE * self.centre_and_spread()[1]):
            return self.distinct
        rounded, rng = self.distinct.probe(4 * _MOST_ROWS), np.random.default_rng(_SEED)
        if rounded.is_sorted:  # spreading would hide that, and the order would pass for memory
            rounded = replace(rounded.take(rng.permutation(len(rounded))), times=None)
        spread = [each.spread(rounded.points[:, k], rng) for k, each in enumerate(ties)]
        return replace(rounded.moved(np.transpose(spread)), bounds=self.bounds)

    @property
    def size(self) -> float:
        """The number of observations, allowing for weights, copies and counts, but not memory."""
        return self.distinct.effective_size

    @cached_property
    def memory(self) -> Memory:
        """How many consecutive rows of `distinct` are worth one independent row."""
        series = self.distinct
        if len(series) < 2 * BATCHES or series.is_sorted:
            return Memory()
        if len(series) > _MOST_ROWS:
            # Unbroken stretches show a short memory, and rows spread far apart a long one.
            starts = np.linspace(0, len(series) - 2**11, 64).astype(np.intp)
            stretches = series.take(np.ravel(starts[:, None] + np.arange(2**11)))
            near = replace(stretches, times=None).memory
            far, stride = replace(series.probe(2**16), times=None).memory, len(series) / 2**16
            shares = max(near.shares, far.shares * stride * (far.shares > 3))
            return Memory(min(near.shape, far.shape * stride), shares)
        blocks = series.blocks_of(short_block_length(len(series)))
        classes = [classify(column) for column in series.points.T]
        shares = max(share_memory(each, series.weights, series.blocks_of) for each in classes)
        shapes = [shape_memory(each, series.weights, blocks, shares) for each in classes]
        return Memory(float(np.mean(shapes)), shares)

    def resample(self, rng: np.random.Generator) -> "Sample":
        """A Bayesian block bootstrap: `distinct`, with a random weight on each block of time."""
        series = self.distinct
        blocks = series.blocks_of(
            1 if series.is_sorted else block_length(len(series), self.memory.shares)
        )
        # Few blocks show the variance only roughly. With this shape, means follow Student's t.
        count = blocks[-1] + 1
        shape = max((rng.chisquare(max(count - 1, 1)) - 1) / count, _LEAST_SHAPE)
        weights = series.masses * rng.gamma(shape, size=count)[blocks]
        return replace(series, weights=weights / weights.sum(), total=None)
