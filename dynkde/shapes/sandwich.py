"""The posterior's draws, rescaled to vary as much as blocks of time really do.

The counts' worth allows for the memory of the local shape. The shares of wide regions vary more
than that in a series that seldom moves between them, and less in one that keeps changing sides.
"""

from typing import NamedTuple

import numpy as np

from dynkde.data.batches import Batches
from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.shapes.cells import sketch

_CLASSES = 12  # of equal mass; finer detail is left as the posterior has it
_LEVELS = np.linspace(0, 1, _CLASSES + 1)


class Sandwich(NamedTuple):
    """The root of the covariance of the classes' log shares, over that of Poisson counts."""

    root: Floats
    freedom: float

    @classmethod
    def of(cls, rows: Sample, worth: float, rng: np.random.Generator) -> "Sandwich":
        """Measure it by batch means, for rows that were counted as `worth` independent ones."""
        batches = Batches.of(rows, None, rng)
        classes = np.quantile(sketch(rows), _LEVELS[1:-1]).searchsorted(rows.rows[:, 0])
        masses = rows.masses
        table = [np.bincount(classes[each], masses[each], _CLASSES) for each in batches.rows]
        errors = batches.deviations(np.array(table) / batches.shares[:, None])
        _, sizes, axes = np.linalg.svd(errors * np.sqrt(worth * _CLASSES), full_matrices=False)
        return cls(axes.T * sizes @ axes, batches.student_freedom)

    def factors(self, fitted: Floats, drawn: Floats, rng: np.random.Generator) -> Floats:
        """For each cell, what takes the `drawn` masses that far from the `fitted` ones."""
        below, drawn_below = (np.append(0, each.cumsum()) / each.sum() for each in (fitted, drawn))
        change = _CLASSES * np.diff(np.interp(_LEVELS, below, drawn_below)) - 1
        student = np.sqrt(self.freedom / rng.chisquare(self.freedom))
        tilt = student * self.root @ change - change
        centres = (_LEVELS[1:] + _LEVELS[:-1]) / 2
        return np.asarray(np.exp(np.interp(below[1:], centres, tilt - tilt.max()).clip(-99)))
