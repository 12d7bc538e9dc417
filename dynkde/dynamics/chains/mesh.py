"""Cells that follow the data in one to three dimensions, and densities on them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline

from dynkde.data.chunks import Floats, Indices
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity

_CROWDED = 4  # times a cell's fair share of the values; a normal law stays below 3
_PIECES = {1: 16, 2: 6, 3: 5}  # to a cell's side in a smooth density, so that its steps are small


def cell_of(edges: Floats, x: Floats) -> Indices:
    """The cell that holds each point, or the nearest one."""
    return np.searchsorted(edges[1:-1], x, side="right")


@dataclass(frozen=True, eq=False)
class Mesh:
    """A grid with the given `edges` on each axis, of which some `cells` serve as states.

    The cells are sorted positions in the flattened grid.
    """

    edges: tuple[Floats, ...]
    cells: Indices
    domain: Support

    @classmethod
    def over(cls, sample: Sample, domain: Support, edges: list[Floats]) -> "Mesh":
        """The mesh whose states are the cells that the sample visits."""
        mesh = cls(tuple(edges), np.empty(0, np.intp), domain)
        return replace(mesh, cells=np.unique(mesh._flat(sample.points)))

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of cells along each axis."""
        return tuple(len(each) - 1 for each in self.edges)

    @property
    def box(self) -> tuple[Floats, Floats]:
        """The grid's lower and upper corners."""
        return np.array([e[0] for e in self.edges]), np.array([e[-1] for e in self.edges])

    def locate(self, points: Floats, strict: bool = False) -> Indices:
        """Each point's state, or -1. Unless `strict`, the outer cells have no outer side."""
        points = self.domain.wrap(points)
        flat = self._flat(points)
        states = np.searchsorted(self.cells, flat).clip(max=len(self) - 1)
        found = self.cells[states] == flat
        if strict:
            found &= np.all((self.box[0] <= points) & (points <= self.box[1]), axis=1)
        return np.where(found, states, -1)

    def place(self, states: Indices, across: Floats | float = 0.5) -> Floats:
        """A point in each of these states, so far `across` its cell on each axis."""
        index = np.unravel_index(self.cells[states], self.shape)
        low, high = (
            np.transpose([edges[k + side] for edges, k in zip(self.edges, index, strict=True)])
            for side in (0, 1)
        )
        return np.asarray(low + across * (high - low))

    def table(self, values: Floats | float) -> Floats:
        """One value for each state, laid out on the grid with zeros elsewhere."""
        table = np.zeros(self.shape)
        table.flat[self.cells] = values
        return table

    def density(self, masses: Floats, smooth: bool) -> Density:
        """The density with these masses: steps, or a spline through their roots, squared."""
        if not smooth:
            return _steps(self.edges, self.table(masses), self.domain)
        pieces, table, edges = _PIECES[len(self.edges)], self.table(masses), []
        for axis, size in enumerate(self.shape):
            fine = np.linspace(0, size, size * pieces + 1)
            edges.append(np.interp(fine, np.arange(size + 1), self.edges[axis]))
            coarse = np.moveaxis(table, axis, 0)
            if self.domain.periodic[axis]:
                roots, ends = np.sqrt(np.concatenate([coarse, coarse[:1]])), "periodic"
            else:
                roots, ends = np.sqrt(coarse), "natural"
            spline = CubicSpline(np.arange(len(roots)) + 0.5, roots, bc_type=ends)  # type: ignore
            shares = spline(fine[1:] - 0.5 / pieces).reshape(size, pieces, -1) ** 2 + 1e-300
            shares *= coarse.reshape(size, 1, -1) / shares.sum(axis=1, keepdims=True)
            table = np.moveaxis(shares.reshape(-1, *coarse.shape[1:]), 0, axis)
        return _steps(tuple(edges), table, self.domain)

    def _flat(self, points: Floats) -> Indices:
        index = [cell_of(edges, u) for edges, u in zip(self.edges, points.T, strict=True)]
        return np.asarray(np.ravel_multi_index(index, self.shape))


def even_edges(sample: Sample, domain: Support, axis: int, size: int) -> Floats:
    """Equal cells over the data, stretched to each end of the support that is within a cell."""
    low, high = sample.low[axis], sample.high[axis]
    if low == high:
        raise ValueError("x needs at least two different values in each column")
    reach = np.inf if domain.periodic[axis] else (high - low) / size
    low = domain.low[axis] if low - domain.low[axis] <= reach else low
    high = domain.high[axis] if domain.high[axis] - high <= reach else high
    return np.linspace(low, high, size + 1)


def crowding(edges: Floats, values: Floats) -> float:
    """The chance that two of the values share a cell."""
    counts = np.unique(cell_of(edges, values), return_counts=True)[1]
    return float(counts @ (counts - 1) / max(len(values) * (len(values) - 1), 1))


def following_edges(sample: Sample, domain: Support, axis: int, size: int) -> Floats:
    """`size` equal cells, halved for as long as outliers or voids crowd the rest into a few.

    Halving merges each stretch of empty cells into one. No cell splits a rounded value's interval.
    """
    edges = even_edges(sample, domain, axis, size)
    values = np.unique(sample.ordered[axis])
    while crowding(edges, values) > _CROWDED / size:
        held = np.unique(cell_of(edges, values))
        low, high = edges[held], edges[held + 1]
        halved = np.unique(np.r_[edges[[0, -1]], low, (low + high) / 2, high])
        if np.array_equal(halved, edges):
            break
        edges = halved
    ties = sample.ties[axis]
    ends = ties.low.min(initial=edges[0]), ties.high.max(initial=edges[-1])
    return np.unique(np.r_[ends, ties.snap(edges[1:-1])].clip(domain.low[axis], domain.high[axis]))


def _steps(edges: tuple[Floats, ...], masses: Floats, domain: Support) -> Density:
    if len(edges) == 1:
        return PiecewiseDensity(edges[0], masses / np.diff(edges[0]), support=domain)
    cells = np.flatnonzero(masses)
    return CellDensity(Mesh(edges, cells, domain), masses.flat[cells])


class CellDensity(Density):
    """A density in several dimensions that is constant on each cell of a mesh."""

    def __init__(self, mesh: Mesh, masses: Floats) -> None:
        self.mesh, self.masses, self.domain = mesh, masses / masses.sum(), mesh.domain

    def extent(self) -> tuple[Floats, Floats]:
        return self.mesh.box

    def _pdf(self, points: Floats) -> Floats:
        states = self.mesh.locate(points, strict=True)
        volumes = np.prod(self.mesh.place(states, 1) - self.mesh.place(states, 0), axis=1)
        return np.where(states >= 0, self.masses[states] / volumes, 0.0)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        states = rng.choice(len(self.masses), n, p=self.masses)
        return self.mesh.place(states, rng.random((n, self.ndim)))

    def _marginal(self, axes: list[int]) -> Density:
        table = np.moveaxis(self.mesh.table(self.masses), axes, range(len(axes)))
        masses = table.sum(axis=tuple(range(len(axes), self.ndim)))
        return _steps(tuple(self.mesh.edges[k] for k in axes), masses, self.domain.axis(axes))

    def _quadrature(self) -> tuple[Floats, Floats]:
        states = np.arange(len(self.masses)).repeat(1 + 2**16 // len(self.masses))
        across = np.random.default_rng(0).random((len(states), self.ndim))
        return self.mesh.place(states, across), self.masses[states] / self.masses[states].sum()
