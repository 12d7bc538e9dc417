"""The interface that exact and estimated densities share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynkde.data.chunks import Floats, bounding_box, without_caches
from dynkde.data.inputs import Seed, as_floats, as_points, count, probability
from dynkde.data.support import Support, as_support

MAX_GRID_POINTS = 2**25  # whose values take 270 MB
_FINEST_GRID = 2**22  # points, where the package chooses
_DRAWS = 2**18  # for an integral in several dimensions


def default_grid_size(ndim: int) -> int:
    """Points on each axis of a grid whose size is not given."""
    return {1: 1024, 2: 256, 3: 64}.get(ndim, min(round(2 ** (20 / ndim)), 16))


@dataclass(frozen=True, eq=False)
class Grid:
    """A density on a regular grid: `values[i, j]` belongs to `(axes[0][i], axes[1][j])`.

    Examples
    --------
    >>> import dynkde as dk
    >>> grid = dk.maps.doubling().density.grid(3, bounds=(0.25, 0.75))
    >>> grid.axes[0].tolist(), grid.values.tolist()
    ([0.25, 0.5, 0.75], [1.0, 1.0, 1.0])
    """

    axes: tuple[Floats, ...]
    values: Floats


class Density(ABC):
    """A probability density, exact or estimated.

    In one dimension, methods take an array of any shape and return that shape, except that a
    column `(m, 1)` gives `(m,)`. In d dimensions the last axis holds the coordinates.

    `cdf`, `ppf` and `highest_density_region` raise a ValueError in several dimensions; take a
    `marginal` first. So does any method that is given NaN.

    A subclass sets `domain` and writes `_pdf` and `extent`; in one dimension `_cdf` too, and in
    several `_sample` and `_marginal`. Those methods receive checked float64 arrays:
    points as `(m, d)`, other arguments as `(m,)`.

    Examples
    --------
    >>> import dynkde as dk
    >>> arcsine = dk.maps.logistic().density
    >>> print(f"{arcsine.pdf(0.5):.4f} {arcsine.cdf(0.25):.4f} {arcsine.ppf(0.5):.4f}")
    0.6366 0.3333 0.5000
    """

    domain: Support

    def __repr__(self) -> str:
        ends = zip(self.domain.low, self.domain.high, strict=True)
        box = " × ".join(f"({low:.4g}, {high:.4g})" for low, high in ends)
        return f"<{type(self).__name__} on {box}>"

    def __getstate__(self) -> dict[str, Any]:
        """Leave out of a pickle the tables that can be made again."""
        return without_caches(self)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self.domain.ndim

    def pdf(self, u: ArrayLike) -> Floats:
        """The density at `u`; zero outside the support."""
        return self._on_support(self._pdf, u, 0.0)

    def logpdf(self, u: ArrayLike) -> Floats:
        """The logarithm of the density at `u`."""
        return self._on_support(self._logpdf, u, -np.inf)

    def cdf(self, u: ArrayLike) -> Floats:
        """The probability of a value up to `u`; on a circle, counted from the support's start."""
        self._require_1d("cdf")
        points, shape = as_points(u, 1)
        u = points[:, 0]
        values = (u >= self.domain.high[0]).astype(float)
        inside = (u > self.domain.low[0]) & (u < self.domain.high[0])
        if inside.any():
            values[inside] = np.clip(self._cdf(u[inside]), 0, 1)
        return values.reshape(shape)[()]

    def ppf(self, q: ArrayLike) -> Floats:
        """The quantile function, which inverts `cdf`."""
        self._require_1d("ppf")
        levels = as_floats(q, "q")
        if not np.all((levels >= 0) & (levels <= 1)):
            raise ValueError("q must hold probabilities between 0 and 1")
        values = np.clip(self._ppf(levels.ravel()), self.domain.low[0], self.domain.high[0])
        return np.reshape(values, levels.shape)[()]

    def sample(self, n: int, rng: Seed = None) -> Floats:
        """Independent draws, of shape `(n,)` in one dimension and `(n, d)` otherwise."""
        draws = self._sample(count("n", n, minimum=0), np.random.default_rng(rng))
        return draws.ravel() if self.ndim == 1 else draws

    def grid(self, size: ArrayLike | None = None, bounds: Any = None) -> Grid:
        """The density on a regular grid of at most 2**25 points in all.

        Parameters
        ----------
        size
            Points on each axis: one number, or one for each axis. The default is 1024 in one
            dimension, 256 in two, 64 in three, and at most 16 and about a million in all beyond.
            With default bounds too, it grows until narrow peaks show, up to 2**22 points.
        bounds
            `(low, high)`, or one such pair for each axis. The default is the whole density, less
            any far outliers that would make the grid too coarse for the rest.

        Returns
        -------
        Grid
            The axes, and the density at each combination of their points.

        Raises
        ------
        ValueError
            If the grid is past the limit, or the bounds leave out the whole density.
        """
        if size is None and bounds is None:
            return self._resolved_grid()
        size = default_grid_size(self.ndim) if size is None else size
        wanted = [size] if isinstance(size, int) else np.ravel(size).tolist()
        if len(wanted) not in (1, self.ndim):
            raise ValueError(f"size must be one number, or one for each of the {self.ndim} axes")
        sizes = [count("size", each, minimum=2) for each in wanted] * (self.ndim // len(wanted))
        if math.prod(sizes) > MAX_GRID_POINTS:
            raise ValueError(
                f"a grid of {' × '.join(map(str, sizes))} has {math.prod(sizes):,} points; "
                f"the limit is {MAX_GRID_POINTS:,}. Use fewer, or call pdf where you need it"
            )
        low, high = self._grid_bounds(sizes)
        if bounds is not None:
            box = as_support(bounds, ndim=self.ndim)
            low = np.where(np.isfinite(box.low), box.low, low)
            high = np.where(np.isfinite(box.high), box.high, high)
            if np.any(low >= high):
                raise ValueError(f"bounds={bounds!r} leave out the whole density; give both ends")
        axes = tuple(map(np.linspace, low.tolist(), high.tolist(), sizes))
        return Grid(axes, self._grid(axes))

    def marginal(self, axis: int | Sequence[int]) -> "Density":
        """The density of one coordinate, or of several, with the others integrated out."""
        axes = np.ravel(axis).tolist()
        is_valid = all(isinstance(k, int) and -self.ndim <= k < self.ndim for k in axes)
        if not is_valid or not 0 < len({k % self.ndim for k in axes}) == len(axes):
            raise ValueError(
                f"axis must be one of 0 to {self.ndim - 1}, or several different ones; got {axis!r}"
            )
        axes = [k % self.ndim for k in axes]
        return self if axes == list(range(self.ndim)) else self._marginal(axes)

    def expect(self, g: Callable[[Floats], ArrayLike]) -> float:
        """The mean of g(X), ∫ g(u) f(u) du. For the share of a region, let g return booleans.

        `g` receives many points at once, of shape `(m,)` in one dimension and `(m, d)` otherwise,
        and returns one number for each. The error is at most about 1e-4 of the range of g in one
        dimension, and 2e-3 of its standard deviation in several.
        """
        points, masses = self._quadrature()
        values = as_floats(g(points[:, 0] if self.ndim == 1 else points), "what g returns")
        if values.shape not in ((), masses.shape) or np.isnan(values).any():
            raise ValueError(
                f"g must return one number, not NaN, for each of the {len(masses)} points that it "
                f"is given; got shape {values.shape}"
            )
        return float(np.sum(masses * values))

    def highest_density_region(self, level: float) -> Floats:
        """The shortest set that has probability `level`, as rows `(start, end)`."""
        self._require_1d("highest_density_region")
        level = probability("level", level)
        edges = np.union1d(self.knots(), self.ppf(np.linspace(0, 1, 4097)[1:-1]))
        masses = np.diff(self.cdf(edges))
        # Rounding lets a flat density's cells tie, so that the stable sort keeps them together.
        heights = (masses / np.diff(edges)).astype(np.float32)
        order = np.argsort(-heights, kind="stable")
        chosen = np.zeros(len(masses), dtype=int)
        chosen[order[: np.searchsorted(np.cumsum(masses[order]), level) + 1]] = 1
        return edges[np.flatnonzero(np.diff(chosen, prepend=0, append=0))].reshape(-1, 2)

    @abstractmethod
    def extent(self) -> tuple[Floats, Floats]:
        """The lower and upper corners of a finite box that holds nearly all of the mass."""

    def knots(self) -> Floats:
        """In one dimension, sorted points between which the density is close to linear."""
        low, high = self.extent()
        return np.linspace(low[0], high[0], 4097)

    @abstractmethod
    def _pdf(self, points: Floats) -> Floats: ...

    def _logpdf(self, points: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self._pdf(points))

    def _cdf(self, u: Floats) -> Floats:
        raise NotImplementedError(f"{type(self).__name__} has no cdf")

    def _ppf(self, q: Floats) -> Floats:
        from scipy.optimize.elementwise import find_root

        knots = self.knots()
        levels = np.maximum.accumulate(self.cdf(knots))
        right = np.searchsorted(levels, q).clip(1, len(knots) - 1)
        low, high = knots[right - 1], knots[right]
        root = find_root(self._excess, (low, high), args=(q,))
        # A level that a knot meets to rounding, or one beyond the outer knots, has no bracket.
        nearest = np.where(q - levels[right - 1] < levels[right] - q, low, high)
        return np.where(root.success, root.x, nearest)

    def _excess(self, u: Floats, *level: Any) -> Floats:
        return np.subtract(self.cdf(u), *level)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.ppf(rng.random(n))

    def _marginal(self, axes: list[int]) -> "Density":
        raise NotImplementedError(f"{type(self).__name__} has no marginals")

    def _quadrature(self) -> tuple[Floats, Floats]:
        """Points, and masses with sum 1, that stand for the density in an integral."""
        if self.ndim > 1:
            return self._sample(_DRAWS, np.random.default_rng(0)), np.full(_DRAWS, 1 / _DRAWS)
        knots = self.knots()
        levels = self.cdf(knots)
        # Split heavy cells, so that a jump in g misplaces little mass.
        edges = np.union1d(knots, np.interp(np.linspace(0, 1, 2**13), levels, knots))
        masses = np.diff(self.cdf(edges))
        held = masses > 0
        return (edges[1:] + edges[:-1])[held, None] / 2, masses[held] / masses[held].sum()

    def _resolved_grid(self) -> Grid:
        """Halve the default grid's step until it finds the mass, with every other point too."""
        size = default_grid_size(self.ndim)
        box = np.transpose(self._grid_bounds([size] * self.ndim))
        while True:
            grid = self.grid(size, box)
            size = 2 * size - 1
            if size**self.ndim > _FINEST_GRID:
                return grid
            fine: Any
            coarse: Any
            fine, coarse = grid.values, grid.values[(slice(None, None, 2),) * self.ndim]
            for axis in grid.axes[::-1]:
                fine, coarse = np.trapezoid(fine, axis), np.trapezoid(coarse, axis[::2])
            if fine == np.inf or (0.8 < fine < 1.05 and abs(fine - coarse) < 0.05):
                return grid

    def _grid_bounds(self, sizes: list[int]) -> tuple[Floats, Floats]:
        return self.extent()

    def _grid(self, axes: tuple[Floats, ...]) -> Floats:
        points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return self.pdf(points.reshape(-1, self.ndim)).reshape(points.shape[:-1])

    def _on_support(self, function: Any, u: ArrayLike, outside: float) -> Floats:
        points, shape = as_points(u, self.ndim)
        points = self.domain.wrap(points)
        values = np.full(len(points), outside)
        if len(points):
            least, greatest = bounding_box(points)
            if np.all((least > self.domain.low) & (greatest < self.domain.high)):
                values = function(points)
            elif (inside := self.domain.contains(points) & np.isfinite(points).all(axis=1)).any():
                values[inside] = function(points[inside])
        return values.reshape(shape)[()]

    def _require_1d(self, method: str) -> None:
        if self.ndim != 1:
            raise ValueError(f"{method} needs one dimension; this density has {self.ndim}")
