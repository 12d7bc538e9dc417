"""Whole rows that are equal: copies of one observation, or separate ones that rounding tied."""

from collections.abc import Sequence

import numpy as np

from dynkde.data.chunks import Floats, Indices, Mask
from dynkde.data.memory import overdispersion
from dynkde.data.ties import FEW_VALUES, Ties

_MANY_COPIES = 30  # of each row: more than a chain usually makes, and costly to believe wrongly
# Tied pairs for each touching pair. Rounding alone needs steps of 1.7, and of 3, deviations.
_UNLIKELY, _VERY_UNLIKELY = 2, 8
_HEAP = 5  # times the usual count; copying raises every count, so a few heaps are no sign of it
_FEWEST_FOR_FACTOR = 48  # distinct rows; a design with fewer may fill them equally on purpose


def distinct_rows(points: Floats) -> tuple[Floats, Indices, Indices]:
    """The distinct rows, which of them each row is, and a stable order that groups equal rows.

    `np.unique(axis=0)` is many times slower.
    """
    order, is_new = np.lexsort(points.T), np.ones(len(points), bool)
    is_new[1:] = np.diff(points[order], axis=0).any(axis=1)
    which = np.empty(len(points), np.intp)
    which[order] = np.cumsum(is_new) - 1
    return points[order[is_new]], which, order


class TiedRows:
    """The distinct rows of `points`, which have these `masses` and stand for `total` rows."""

    def __init__(self, points: Floats, masses: Floats, ties: Sequence[Ties], total: float) -> None:
        self._ties, (_, which, self._order) = ties, distinct_rows(points)
        self._points, self._masses = points[self._order], masses[self._order]
        self._is_new = np.diff(which[self._order], prepend=-1) > 0
        self._is_stay = ~self._is_new & (np.diff(self._order, prepend=0) == 1)
        point_masses = (list(each.point_masses) for each in ties)
        self._is_point_mass: Mask = np.all(list(map(np.isin, self._points.T, point_masses)), axis=0)
        self._shares = np.bincount(which, masses)
        self._counts = np.rint(total * self._shares).astype(np.int64)

    @property
    def are_stays(self) -> bool:
        """Whether rows often repeat the one before, as when a Metropolis chain rejects a move."""
        is_ordinary = ~self._is_point_mass
        stays, values = np.sum(self._is_stay & is_ordinary), np.sum(self._is_new & is_ordinary)
        visits = np.sum(is_ordinary) - stays
        if visits == values > FEW_VALUES:  # it never comes back: this may be a table written out
            return False
        by_chance = len(is_ordinary) * (self._shares @ self._shares)
        return bool(max(visits / 2, 2 * by_chance) < stays < _MANY_COPIES * visits)

    @property
    def are_copies(self) -> bool:
        """Whether they are tied more often than rounding explains."""
        if len(self._ties) == 1 or all(each.repeated for each in self._ties):
            return self._ties[0].repeated
        rows = self._points[self._is_new]
        steps = np.transpose([each.widths(u) for each, u in zip(self._ties, rows.T, strict=True)])
        counts = np.where(self._is_point_mass[self._is_new], 1, self._counts)
        counts = counts.clip(max=_HEAP * max(np.median(counts), 1))

        def touching_pairs(axis: int) -> float:
            order = np.lexsort(np.roll(rows, -axis, axis=1).T)
            touch = np.all(np.abs(np.diff(rows[order], axis=0)) <= 1.5 * steps[order[1:]], axis=1)
            return float((counts[order[1:]] * counts[order[:-1]]) @ touch)

        # Rounding puts about as many pairs of rows in one cell as in two that touch.
        beside = max(map(touching_pairs, range(len(self._ties))))
        tied, n = counts @ (counts - 1), counts.sum()
        limit = _UNLIKELY if tied < _MANY_COPIES * n else _VERY_UNLIKELY
        return bool(tied > limit * beside + n / 10)

    @property
    def common_factor(self) -> int:
        """The number that divides every count, as after a whole table was repeated."""
        return int(np.gcd.reduce(self._counts)) if len(self._counts) > _FEWEST_FOR_FACTOR else 1

    @property
    def overdispersion(self) -> float:
        """How many rows are worth one, judging by the counts alone."""
        return overdispersion(self._counts)

    def merged_weights(self, only_stays: bool) -> Floats:
        """Each row's weight, once the rest of its stay, or all its copies, have given it theirs."""
        is_first = ~self._is_stay if only_stays else self._is_new
        is_kept = is_first | self._is_point_mass  # each visit to one counts
        first = self._order[is_kept][np.cumsum(is_kept) - 1]
        return np.bincount(first, self._masses, len(first)).astype(float)

    def written_out(self, n: int) -> Indices:
        """The positions of n equally weighted rows that have the same distribution."""
        levels = (np.arange(n) + 0.5) / n
        return self._order[self._is_new][np.searchsorted(np.cumsum(self._shares), levels)]
