"""Asking a fitted conditional estimate about many values of x at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from dynkde.conditional.default import Stack
from dynkde.conditional.forecasts import Forecasts
from dynkde.data.chunks import Floats, Indices, slices, without_caches
from dynkde.data.copies import distinct_rows
from dynkde.data.inputs import as_points, warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.selectors.conditional import spread_of
from dynkde.sums.conditional import Smoother

Question = Callable[[Forecasts, Floats, Indices], Floats]  # such as `Forecasts.cdf`

_WEIGHTS_AT_ONCE, _ROWS_AT_ONCE = 2**21, 2**14  # for a kernel estimate, and for the default


@dataclass(frozen=True, eq=False)
class Lookup:
    """An `estimate` that was fitted to `pairs`, with the supports of x and y."""

    estimate: Stack | Smoother
    pairs: Sample
    domain: Support
    range_y: Support

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    def locate(self, points: Floats) -> tuple[Floats, Indices]:
        """The distinct rows, and which of them each row is. Warns of any far from the data."""
        if np.isinf(points).any():
            raise ValueError("given must be finite; it holds inf")
        points, which, _ = distinct_rows(self.domain.wrap(points))
        tree, reach = self._surroundings
        if (far := np.asarray(tree.query(points / reach, p=np.inf)[0] > 1)).any():
            warn(
                f"no data are near {far.sum()} of the given values, such as "
                f"{points[far.argmax()].squeeze()}; the estimate there is extrapolated"
            )
        return points, which

    def ask(
        self, question: Question, values: Any, x: Floats, which: Indices, exact: bool
    ) -> Floats:
        """The answer for each value, from the law at `x[which]`. Each law is found only once."""
        estimate, size = self.estimate, _ROWS_AT_ONCE
        if isinstance(estimate, Smoother):
            estimate = estimate if exact else estimate.binned()
            size = _WEIGHTS_AT_ONCE // len(estimate.centres) + 1
        u: Floats = as_points(values, 1, "y")[0].reshape(np.shape(values))
        try:
            u, which = np.broadcast_arrays(u, which)
        except ValueError as error:
            raise ValueError(
                f"an array of shape {u.shape} does not broadcast with given values of shape "
                f"{which.shape}. For a table, use given=x[:, None]"
            ) from error
        shape, u, which = u.shape, u.ravel(), which.ravel()
        answers, order = np.empty(len(u)), np.argsort(which, kind="stable")
        for rows in slices(len(x) if len(u) else 0, size):
            at = order[slice(*np.searchsorted(which, [rows.start, rows.stop], sorter=order))]
            laws = Forecasts(self.range_y, *estimate(x[rows]))
            answers[at] = question(laws, u[at], which[at] - rows.start)
        return answers.reshape(shape)[()]

    @cached_property
    def _surroundings(self) -> tuple[KDTree, Floats]:
        """The data in units of their reach: five bandwidths, but one to three spreads of x.

        An estimate without a bandwidth reaches two spreads. A periodic variable is always near.
        """
        spread, hx = spread_of(self.pairs)[:-1], getattr(self.estimate, "hx", None)
        reach = 2 * spread if hx is None else np.clip(5 * hx, spread, 3 * spread)
        reach[self.domain.periodic] = np.inf
        # One row for each small cell is enough, and keeps the tree quick among ties.
        cells = np.rint(self.pairs.points[:, :-1] / reach * 16)
        return KDTree(distinct_rows(cells)[0] / 16), reach
