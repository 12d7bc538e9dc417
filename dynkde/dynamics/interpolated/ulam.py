"""Ulam's method for a known map, on a mesh that is refined where the density needs it."""

from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.sparse import csc_array

from dynkde.data.chunks import Floats, Indices, Mask
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.chains.mesh import cell_of

LEVELS = np.linspace(0, 1, 257)  # of the quantiles that give the first masses
_FIRST, _GROWTH = 256, 2.5  # the cells of the first mesh, and the factor from each to the next
_WORK = 5_000_000  # cells times steps on each mesh, about 20 ms
_MARKS = 16  # turning points, and steps from each; later spikes are too weak to need an edge
_EVEN_CELLS = 2**9, 2**15  # the fewest that draw a smooth curve, and the most that are quick


@dataclass(frozen=True, eq=False)
class BrokenLine:
    """A map, given by the vertices `(x, y)` of a fine broken line. Call it to evaluate it.

    Attributes
    ----------
    breaks
        Where the map jumps or has a corner.
    unresolved, landing
        Rows `(start, end)` of stretches where the line means nothing, and their images' density.
    kicks
        The standard deviation of the normal process noise that follows each step.
    """

    x: Floats
    y: Floats
    breaks: Floats
    unresolved: Floats = field(default_factory=lambda: np.empty((0, 2)))
    landing: Density | None = None
    kicks: float = 0.0

    def __call__(self, u: Floats) -> Floats:
        return np.interp(u, self.x, self.y)

    def resolves(self, u: Floats) -> Mask:
        """Which points lie outside the unresolved stretches."""
        return np.asarray(np.searchsorted(self.unresolved.ravel(), u, side="right") % 2 == 0)


class MapMatrix:
    """Ulam's matrix of a map on a mesh: `matrix @ masses` moves each cell's mass one step on.

    Each piece of a cell is spread evenly over its image. An image can cover thousands of cells,
    so the matrix is never written out: a running sum adds the piece's height at the first cell
    that it covers and takes it off after the last. Mass that is mapped off the mesh is lost.
    Process noise needs an even mesh.
    """

    def __init__(self, rule: BrokenLine, edges: Floats) -> None:
        self._widths, size, landing = np.diff(edges), len(edges) - 1, rule.landing
        self._blur = rule.kicks / self._widths.mean()
        bends = rule.x[:: 1 + len(rule.x) // (4 * size)]
        sides = np.r_[np.nextafter(rule.breaks, -np.inf), rule.breaks, rule.unresolved.ravel()]
        cuts = np.union1d(edges, np.r_[bends, sides].clip(edges[0], edges[-1]))
        source = cell_of(edges, cuts[:-1])
        share, resolved = np.diff(cuts) / self._widths[source], rule.resolves(cuts[:-1])
        self._unresolved = np.bincount(source, share * ~resolved)
        self._landing = np.zeros(size) if landing is None else np.diff(landing.cdf(edges)).clip(0)

        images = rule(cuts)
        low, high = np.minimum(images[:-1], images[1:]), np.maximum(images[:-1], images[1:])
        high = np.maximum(high, np.nextafter(low + 1e-100 * np.ptp(edges), np.inf))
        cells = cell_of(edges, images).astype(np.int32)
        first, last = np.minimum(cells[:-1], cells[1:]), np.maximum(cells[:-1], cells[1:])
        height = resolved * share / (high - low)
        head = height * (np.minimum(high, edges[first + 1]) - np.maximum(low, edges[0])).clip(0)
        tail = height * (np.minimum(high, edges[-1]) - edges[last]) * (last > first)
        between = height * (last > first + 1)
        values = np.column_stack([head, tail, between, -between]).ravel()
        rows = np.column_stack([first, last, size + np.minimum(first + 1, last), size + last])
        starts = 4 * np.r_[0, np.bincount(source).cumsum()].astype(np.int32)
        self._parts = csc_array((values, rows.ravel(), starts), shape=(2 * size, size))
        self._parts.eliminate_zeros()

    def __matmul__(self, masses: Floats) -> Floats:
        ends, changes = (self._parts @ masses).reshape(2, -1)
        moved = ends + self._widths * changes.cumsum() + self._landing * (self._unresolved @ masses)
        return np.asarray(gaussian_filter1d(moved, self._blur) if self._blur else moved)

    def advance(self, masses: Floats) -> Floats:
        """The masses one step later, scaled back to sum 1."""
        moved = np.maximum(self @ masses, 0)
        return np.asarray(moved / (moved.sum() + 1e-300))


def remesh(edges: Floats, masses: Floats, size: int, keep: Floats) -> tuple[Floats, Floats]:
    """A new mesh and its masses: `size` cells, crowded where they are needed, and cut at `keep`."""
    widths = np.diff(edges)
    jumps = np.abs(np.diff(np.pad(masses / widths, 1, mode="edge")))
    # A step's L1 error falls with the square of its width, so the root says how finely to cut it.
    errors = np.sqrt(np.minimum(widths * (jumps[1:] + jumps[:-1]), 2 * masses + 1 / len(masses)))
    need = np.cumsum(np.r_[0, errors / (errors.sum() + 1e-3) + masses + 0.1 / len(masses)])
    new = np.union1d(np.interp(np.linspace(0, need[-1], size + 1), need, edges), keep)
    return new, np.diff(np.interp(new, edges, np.cumsum(np.r_[0, masses])))


def even_mesh(low: float, high: float, noise: float) -> Floats:
    """Equal cells, a third as wide as the noise."""
    return np.linspace(low, high, int(np.clip(3 * (high - low) / noise, *_EVEN_CELLS)) + 1)


def refine(rule: BrokenLine, quantiles: Floats, cells: int) -> tuple[Floats, Floats]:
    """The last of ever finer meshes, and the map's invariant masses on it.

    Starting from the data's `quantiles` keeps the weights of regions that exchange no mass.
    """
    low, high = rule.x[[0, -1]]
    coarse = np.unique(np.r_[low, quantiles.clip(low, high), high])
    edges = even_mesh(low, high, rule.kicks) if rule.kicks else coarse
    masses = np.diff(np.interp(edges, quantiles, LEVELS))
    if rule.kicks:
        return edges, _settle(rule, edges, masses)
    # The density has its spikes and jumps on the orbits of the points where the map turns or jumps.
    marks = [rule.y[np.r_[0, np.flatnonzero(np.diff(np.diff(rule.y) > 0))[:_MARKS] + 1, -1]]]
    for _ in range(_MARKS):
        marks.append(rule(marks[-1]))
    is_inside = np.abs(2 * np.ravel(marks) - low - high) < (1 - 1e-6) * (high - low)
    keep = np.r_[rule.breaks, np.ravel(marks)[is_inside]]
    meshes = 1 + round(np.log(max(cells / _FIRST, 1)) / np.log(_GROWTH))
    for size in np.geomspace(cells, _FIRST, meshes)[::-1].round().astype(int):
        edges, masses = remesh(edges, masses, size, keep)
        masses = _settle(rule, edges, masses)
    return edges, masses


def _settle(rule: BrokenLine, edges: Floats, masses: Floats) -> Floats:
    """Iterate towards a fixed point. A part stays behind at each step, which damps any cycle."""
    matrix, size = MapMatrix(rule, edges), len(masses)
    for _ in range(30 + min(size // 16, _WORK // size)):
        change = matrix.advance(masses) - masses
        masses = masses + 0.75 * change
        if np.abs(change).sum() < 0.1 / size:
            break
    return masses


def restrict(matrix: MapMatrix, masses: Floats, cuts: Indices, degree: int = 5) -> Floats:
    """The matrix's action on the invariant `masses` times polynomials in their running sum.

    Each run of cells between `cuts` has its own orthonormal polynomials (Galerkin's method).
    """
    waves: list[Floats] = []
    for cells in np.split(np.arange(len(masses)), cuts):
        part = masses[cells]
        if part.any():
            ranks = (2 * np.cumsum(part) - part) / part.sum() - 1
            wave = np.zeros((degree + 1, len(masses)))
            wave[:, cells] = np.polynomial.legendre.legvander(ranks, degree).T
            waves.extend(wave)
    basis = np.array(waves)
    pushed = np.array([matrix @ (wave * masses) for wave in basis])
    pushed += np.outer(basis @ masses - pushed.sum(axis=1), masses)  # put back what was lost
    return np.asarray(np.linalg.lstsq(basis * masses @ basis.T, basis @ pushed.T)[0])


def as_steps(edges: Floats, masses: Floats, domain: Support) -> PiecewiseDensity:
    """The step density with these masses, less any empty cells at its two ends."""
    total = np.cumsum(masses) / masses.sum()
    first, last = np.searchsorted(total, [1e-10, 1 - 1e-10])
    edges = edges[first : last + 2]
    return PiecewiseDensity(edges, masses[first : last + 1] / np.diff(edges), support=domain)
