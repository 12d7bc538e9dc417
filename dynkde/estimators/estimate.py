"""An estimate is a density that knows how it was made."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.estimators.delegate import Delegate
from dynkde.estimators.smoothing import Smoothing
from dynkde.selectors.selection import Selection

Replicates = Callable[[int, np.random.Generator], Iterable[Density]]


class Declined(ValueError):
    """A method does not suit these data. The message says why."""


@dataclass(frozen=True, eq=False)
class Provenance:
    """How an estimate was made: all that an error bar needs to know.

    Attributes
    ----------
    method, reason
        The method's name, and why it was taken.
    data
        The sample behind the estimate.
    selection
        The evidence for the smoothing, if a selector chose it.
    refit
        For a kernel estimate: makes the same one, with the same bandwidth, from other data.
    replicates
        For any other: `replicates(count, rng)` gives densities that the truth could as well be,
        from a posterior or a bootstrap.
    mirrored
        Whether the replicates show only the size of the error, so that the truth could as well be
        their mirror images in the estimate.
    noise
        The standard deviation of the observation noise that was removed.
    dynamics
        The model of one step whose invariant density this is, if any.
    """

    method: str
    reason: str
    data: Sample
    selection: Selection | None = None
    refit: Smoothing | None = None
    replicates: Replicates | None = None
    noise: float | Floats = 0.0
    dynamics: Any = None
    mirrored: bool = False

    @property
    def describes_data(self) -> bool:
        """Whether the estimate is of where the data were, so that time averages bear on it."""
        return self.dynamics is None and not np.any(self.noise)

    def redraw(self, count: int, rng: np.random.Generator) -> Iterable[Density]:
        """The `replicates`, or those of a kernel estimate by the block bootstrap."""
        if self.refit is not None:
            return bootstrap(self.data, self.refit, count, rng)
        return self.replicates(count, rng) if self.replicates else ()

    def marginal(self, axes: list[int]) -> "Provenance":
        """The same record for some of the coordinates."""
        # A smoothing that was chosen for the whole space is too wide for a band on part of it.
        # That band is then made afresh from the columns, so it needs no replicates.
        is_redrawn = self.selection is None if self.describes_data else self.replicates is not None
        noise = self.noise
        if isinstance(noise, np.ndarray):
            noise = noise[axes] if len(axes) > 1 else float(noise[axes[0]])
        return replace(
            self,
            data=self.data.columns(axes),
            refit=None,
            replicates=partial(_marginals, self, axes) if is_redrawn else None,
            noise=noise,
        )


def bootstrap(
    sample: Sample, fit: Callable[[Sample], Density], count: int, rng: np.random.Generator
) -> Iterable[Density]:
    """So many fits, each to a block bootstrap of the sample."""
    return (fit(sample.resample(rng)) for _ in range(count))


def _marginals(
    whole: Provenance, axes: list[int], count: int, rng: np.random.Generator
) -> Iterable[Density]:
    return (each.marginal(axes) for each in whole.redraw(count, rng))


class Estimate(Delegate):
    """A `Density` with its provenance.

    Examples
    --------
    >>> import dynkde as dk
    >>> best = dk.invariant_density(dk.maps.logistic().orbit(1000, rng=0))
    >>> best.method, best.noise
    ('interpolated map', 0.0)
    """

    def __init__(self, density: Density, provenance: Provenance) -> None:
        self.density_, self.provenance_ = density, provenance

    def __repr__(self) -> str:
        return f"<density of {len(self.provenance_.data):,} points by {self.method}: {self.reason}>"

    @property
    def method(self) -> str:
        """The name of the method."""
        return self.provenance_.method

    @property
    def reason(self) -> str:
        """Why that method was taken."""
        return self.provenance_.reason

    @property
    def noise(self) -> float | Floats:
        """The standard deviation of the observation noise that was removed."""
        return self.provenance_.noise

    @property
    def dynamics(self) -> Any:
        """The model of one step, with `simulate` and `lyapunov`, or None if none was used."""
        return self.provenance_.dynamics

    @property
    def domain(self) -> Support:  # type: ignore[override]
        return self.density_.domain

    def _marginal(self, axes: list[int]) -> Density:
        return Estimate(self.density_._marginal(axes), self.provenance_.marginal(axes))

    def _quadrature(self) -> tuple[Floats, Floats]:
        return self.density_._quadrature()

    def _grid_bounds(self, sizes: list[int]) -> tuple[Floats, Floats]:
        return self.density_._grid_bounds(sizes)
