"""Each pair's loss under a conditional estimate made without it and its neighbours in time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import toeplitz
from scipy.ndimage import correlate1d

from dynkde.data.chunks import CHUNK, Floats, Indices, slices
from dynkde.data.sample import Sample
from dynkde.sums.binning import Lattice, read_spline, spline_counts
from dynkde.sums.conditional import SPLINE_VARIANCE, bell, local_weights
from dynkde.sums.spectrum import close_gaps

_LONGEST_STRETCH = 24  # bandwidths; no kernel that shares a grid spans it
_MAX_CELLS = 2**21  # 17 MB for each table
_MAX_MATRIX = 512  # cells on an axis, up to which a matrix product is the fastest blur
_MAX_BINNED_GAP = {"ml": 50, "cv": 8}  # they cost gap and gap² passes over the data


@dataclass(frozen=True, eq=False)
class LeaveOut:
    """Sums over the rows that lie more than `gap` steps away in time.

    The `method` is "ml" for the loss −log f(y_i|x_i), or "cv" for ∫f(y|x_i)² dy − 2 f(y_i|x_i).
    """

    pairs: Sample  # the conditioning variables, with y as the last column
    estimator: str = "nadaraya-watson"
    method: str = "ml"
    gap: int = 0
    design: tuple[float, float] = (0.0, 1.0)  # the interval that Priestley-Chao's spacings fill
    floor: float = 1e-290  # added under the logarithm, so that an outlier has a bounded say
    periods: Floats | None = None  # if any variable is periodic, the period of each, or 0

    @cached_property
    def x(self) -> Floats:
        """The conditioning variables, of shape `(n, d)`."""
        return np.asfortranarray(self.pairs.points[:, :-1])

    @cached_property
    def y(self) -> Floats:
        """The responses."""
        return self.pairs.points[:, -1].copy()

    @cached_property
    def masses(self) -> Floats:
        """Each row's weight; for Priestley-Chao, its share of the spacing to its left."""
        masses = self.pairs.masses
        if self.estimator != "priestley-chao":
            return masses
        values, tie = np.unique(self.x[:, 0], return_inverse=True)
        # A point at a itself has no spacing, but normalised weights still need it to count.
        spacings = np.diff(values, prepend=self.design[0]).clip(1e-100 * np.ptp(self.design))
        return np.asarray(masses * (spacings / np.bincount(tie, masses))[tie])

    def criterion(self, hxs: Floats, hys: Floats) -> Floats:
        """The mean loss for each row of `hxs` and each of `hys`."""
        if self._binnable and hxs.max() > 4 * hxs.min():  # only similar bandwidths share a grid
            return np.vstack([self.criterion(hx[None], hys) for hx in hxs])
        if self._binnable and hys.max() > 4 * hys.min():
            return np.hstack([self.criterion(hxs, hy[None]) for hy in hys])
        if (axes := self._axes(hxs.min(), hys.min())) is None:
            return self.direct(hxs, hys, np.arange(len(self.y))) @ self.pairs.masses
        losses = self._binned(hxs, hys, *axes)
        unsure = np.flatnonzero(np.isnan(losses).any(axis=(0, 1)))
        losses[..., unsure] = self.direct(hxs, hys, unsure)
        return losses @ self.pairs.masses

    def is_fast(self, bandwidth: Floats) -> bool:
        """Whether losses near `bandwidth` come from a grid, in time that is linear in n."""
        return self._axes(0.5 * bandwidth[0], 0.5 * bandwidth[-1]) is not None

    @property
    def _binnable(self) -> bool:
        simple = self.x.shape[1] == 1 and self.periods is None and len(self.y) > 300
        is_near = self.gap <= _MAX_BINNED_GAP[self.method]
        return simple and is_near and self.estimator != "local-linear"

    def _loss(self, density: Floats, square: Floats | float) -> Floats:
        return -np.log(density + self.floor) if self.method == "ml" else square - 2 * density

    def direct(self, hxs: Floats, hys: Floats, rows: Indices) -> Floats:
        """The losses of `rows` by the defining sums, of shape `(len(hxs), len(hys), len(rows))`."""
        losses, times = np.empty((len(hxs), len(hys), len(rows))), self.pairs.steps
        linear = self.estimator == "local-linear"
        # The CV term builds a table for each batch of rows, so it wants larger batches.
        size = (8 if self.method == "cv" else 2) * CHUNK // (len(self.y) * len(hxs)) + 1
        for part in slices(len(rows), size):
            at = rows[part]
            left_out = np.abs(times[at, None] - times) <= self.gap
            weights, logs = local_weights(
                self.x[at], self.x, self.masses, hxs, linear, self.periods, left_out
            )
            if self.estimator == "priestley-chao":
                weights *= np.exp(logs)[..., None]
            kernels = bell(self.y[at, None, None] / hys[:, None] - self.y / hys[:, None])
            density = weights @ kernels.mT / hys
            square = self._squares(weights, hys) if self.method == "cv" else 0.0
            losses[:, :, part] = self._loss(density, square).transpose(1, 2, 0)
        return losses

    def _squares(self, weights: Floats, hys: Floats) -> Floats:
        """∫f² dy by the trapezoid rule, which is exact to 1e-6 at steps of 0.8 hy."""
        used = np.flatnonzero(weights.max(axis=(0, 1)) > 1e-12)
        flat = weights.reshape(-1, len(self.y))[:, used]
        squares = np.empty((len(flat), len(hys)))
        for b, hy in enumerate(hys):
            z = self.y[used] / hy
            nodes = 0.8 * np.unique(np.unique(np.rint(z / 0.8))[:, None] + np.arange(-5, 6))
            curves = flat @ bell(z[:, None] - nodes)
            squares[:, b] = np.vecdot(curves, curves) * (0.8 / hy)
        return squares.reshape(*weights.shape[:2], -1)

    def _axes(self, hx: float, hy: float) -> tuple["_Axis", "_Axis"] | None:
        """The grid's axes, or None if there can be no grid or it would be too large."""
        if not self._binnable:
            return None
        across, up = _Axis(self.x[:, 0], hx), _Axis(self.y, hy)
        cells = across.size * max(up.size, across.size if self.method == "cv" else 0)
        return (across, up) if cells <= min(_MAX_CELLS, len(self.y) ** 2 // 4) else None

    def _binned(self, hxs: Floats, hys: Floats, across: "_Axis", up: "_Axis") -> Floats:
        """Every row's losses from a grid, or NaN where the grid cannot be trusted.

        The grid gives the sums over all rows. The neighbours' terms are then taken away, which
        leaves no correct digit if little else remains.
        """
        x, y, least = across.positions, up.positions, 1e-5 * self.masses.mean()
        lattice = Lattice.whole((up.size, across.size))
        table = spline_counts(np.transpose([y, x]), self.masses, lattice)
        along_x = np.array([across.blur(table, hx).T for hx in hxs[:, 0]], order="C")
        near = self._neighbours(hxs)
        near_total = sum(weight for _, weight in near)
        total = _read(along_x.sum(axis=2), x) - near_total
        lonely = total <= 0.5 * near_total + least
        scale = 1 / (hxs if self.estimator == "priestley-chao" else np.where(lonely, 1, total))
        losses = np.empty((len(hxs), len(hys), len(x)))
        for b, hy in enumerate(hys):
            near_joint = sum(w * bell((self.y - self.y[j]) / hy) for j, w in near)
            joint = _read(up.blur(along_x, hy), x, y) - near_joint
            square, unsure = np.zeros_like(joint), lonely
            if self.method == "ml":
                floored = joint + self.floor * hy / scale
                unsure = lonely | (floored <= 0.1 * near_joint + least)
            else:  # ∫(all − near)² dy, from kernels of width √2 hy
                twice = up.blur(along_x, 2**0.5 * hy) / 2**0.5
                square = _read(along_x @ twice.mT, x, x)
                for j, weight in near:
                    both = sum(w * bell((self.y[j] - self.y[k]) / (2**0.5 * hy)) for k, w in near)
                    square += weight * (both / 2**0.5 - 2 * _read(twice, x, y[j]))
            loss = self._loss(joint.clip(0) * scale / hy, square * scale**2 / hy)
            losses[:, b] = np.where(unsure, np.nan, loss)
        return losses

    def _neighbours(self, hxs: Floats) -> list[tuple[Indices, Floats]]:
        """For each offset in time, the rows that are left out and their kernel weights."""
        rows, x, times, found = np.arange(len(self.y)), self.x[:, 0], self.pairs.steps, []
        for offset in range(-self.gap, self.gap + 1):
            j = (rows + offset).clip(0, len(rows) - 1)
            close = (j == rows + offset) & (np.abs(times[j] - times) <= self.gap)
            found.append((j, close * self.masses[j] * bell((x[j] - x) / hxs)))
        return found


def _read(grids: Floats, *positions: Floats) -> Floats:
    points = np.transpose(positions)
    return np.array([read_spline(grid, Lattice.whole(grid.shape), points) for grid in grids])


class _Axis:
    """Values placed on a grid with at least 2½ cells to the narrowest bandwidth, h.

    Empty stretches that no kernel spans are shortened, so that long tails take few cells.
    """

    def __init__(self, values: Floats, h: float) -> None:
        z = (values - values.min()) / h
        if z.max() > 128:
            z = np.interp(z, *close_gaps(z, 0, z.max(), _LONGEST_STRETCH))
        fineness = max(2.5, 64 / max(z.max(), 0.5))
        self.step, self.positions = h / fineness, z * fineness + 1
        self.size = int(self.positions.max()) + 3

    def blur(self, grid: Floats, h: float) -> Floats:
        """Sum bell(distance / h) along the last axis, less the blur that two stencils add."""
        width = np.sqrt(h**2 - 2 * SPLINE_VARIANCE * self.step**2)
        taps = bell(np.arange(self.size) * self.step / width) * (h / width)
        if self.size <= _MAX_MATRIX:
            return np.asarray(grid @ toeplitz(np.where(taps > 1e-20, taps, 0)))  # tiny is slow
        taps = taps[taps > 1e-8]
        return correlate1d(grid, np.r_[taps[:0:-1], taps], mode="constant")
