"""A kernel sum tabulated on a lattice: bin the data, convolve, interpolate."""

import math
from collections.abc import Iterable
from functools import cache, cached_property, reduce

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.kernels import GAUSSIAN, NAIVE, Kernel
from dynkde.sums import binning
from dynkde.sums.binning import Lattice, Rows

# Nodes per bandwidth that keep the error of a lone spike, the worst case, within the promised
# share of its peak: 1e-4 for the Gaussian in one dimension, 5e-3 in two and three, and 1e-3
# for a kernel with a corner.
_GAUSSIAN_NODES = {1: 48, 2: 3.0, 3: 2.7}
_LINEAR_NODES = 6.5  # the same in two dimensions, with linear binning
_CORNERED_NODES = 320  # many, since at a kernel's corner the error falls only like the step
_SETTLED = 2e-3  # a spike's error halves with the step, so this change leaves it under 5e-3
_MAX_NODES = {1: 2**21, 2: 2**23, 3: 2**25}  # by dimension; at most 270 MB


def nodes_per_bandwidth(kernel: Kernel) -> float:
    """How finely a one-dimensional sum must be sampled for straight lines to follow it."""
    return _GAUSSIAN_NODES[1] if kernel == GAUSSIAN else _CORNERED_NODES


def plan_lattice(
    low: Floats, high: Floats, kernel: Kernel, bandwidth: Floats, n: int
) -> Lattice | None:
    """A lattice for n points in a box, or None if none of bearable size is accurate enough."""
    ndim = len(low)
    if kernel == NAIVE or ndim not in _MAX_NODES or (ndim > 1 and kernel != GAUSSIAN):
        return None
    nodes = nodes_per_bandwidth(kernel) if ndim == 1 else _GAUSSIAN_NODES[ndim]
    if ndim == 2 and n > 3 * np.prod(((high - low) / bandwidth + 12) * _LINEAR_NODES):
        nodes = _LINEAR_NODES  # with so many points, cheaper binning pays for a finer lattice
    step = bandwidth / nodes
    sides = zip(low.tolist(), high.tolist(), step.tolist(), strict=True)
    if any(math.ulp(max(-a, b)) > width / 4 for a, b, width in sides):
        return None  # float64 cannot tell the nodes apart
    lattice = Lattice.covering(low, high, step, margin=math.ceil(kernel.reach() * nodes) + 3)
    return lattice if lattice.size <= _MAX_NODES[ndim] else None


def checked_table(sample: Sample, kernel: Kernel, bandwidth: Floats) -> "Table | None":
    """A table for a continuous kernel with corners, in two dimensions, if the data allow one.

    No lattice of bearable size follows a lone spike there, but most data are far smoother. So
    the step is halved until halving it changes nothing that matters.
    """
    coarser, nodes = None, 6
    while True:
        step = kernel.radius(2) * bandwidth / nodes
        lattice = Lattice.covering(sample.low, sample.high, step, margin=nodes + 3)
        if lattice.size > min(_MAX_NODES[2], 64 * len(sample)):
            return None
        table = Table(sample.rows, sample.weights, lattice, kernel, bandwidth)
        if coarser is not None:
            axes = np.meshgrid(lattice.nodes(0), lattice.nodes(1))
            points = np.stack(axes, axis=-1).reshape(-1, 2)
            values = table(points)
            if np.abs(values - coarser(points)).max() <= _SETTLED * values.max():
                return table
        coarser, nodes = table, 2 * nodes


class Table:
    """The sum of kernels at `rows`, to be read at any points."""

    def __init__(
        self,
        rows: Rows,
        weights: Floats | None,
        lattice: Lattice,
        kernel: Kernel,
        bandwidth: Floats,
    ) -> None:
        self.lattice, self.kernel, self.bandwidth = lattice, kernel, bandwidth
        self.ndim = len(bandwidth)
        if self.ndim == 1:
            self._degree, self.counts = 1, binning.linear_counts(rows, weights, lattice)
        else:
            is_fine = kernel == GAUSSIAN and np.all(lattice.step <= bandwidth / _LINEAR_NODES)
            self._degree = 1 if is_fine else 2
            self.counts = binning.spline_counts(rows, weights, lattice, degree=self._degree)

    def __call__(self, points: Floats) -> Floats:
        read = binning.read_linear if self.ndim == 1 else binning.read_spline
        return read(self._values, self.lattice, points)

    def narrowed(self, for_reading: bool = False) -> Floats:
        """The bandwidth that binning, and perhaps `read_spline` too, blur to the true one."""
        blur = (self._degree + 1) / 12 + for_reading / 4
        return self.bandwidth * np.sqrt(1 - blur * (self.lattice.step / self.bandwidth) ** 2)

    def occupied(self) -> tuple[Floats, Floats]:
        """The nodes that hold data, and their masses."""
        index = np.nonzero(self.counts > 0)
        return self.lattice.origin + np.transpose(index) * self.lattice.step, self.counts[index]

    def on_grid(self, images: list[list[Floats]]) -> Floats:
        """A Gaussian sum on a product grid, one matrix product for each axis.

        `images[axis]` lists that axis's coordinates and their mirror images, which are added up.
        """
        values = self.counts
        for axis, width in enumerate(self.narrowed()):
            nodes = self.lattice.nodes(axis)[:, None]
            matrix = sum(GAUSSIAN.at_squared(_capped((u - nodes) / width)) for u in images[axis])
            values = values.reshape(len(nodes), -1).T @ (matrix / width)
        return values.reshape([len(axis[0]) for axis in images])

    @cached_property
    def _values(self) -> Floats:
        if self.kernel != GAUSSIAN:
            from scipy.signal import fftconvolve

            width = self.bandwidth if self.ndim == 1 else self.narrowed(for_reading=True)
            values = fftconvolve(self.counts, self._taps(self.lattice.step / width), "same")
            values[values < 1e-14 * values.max()] = 0  # rounding noise where the sum is truly 0
        elif self.ndim == 1:
            values = _smooth_by_halves(self.counts)
        else:
            from scipy.ndimage import convolve1d

            values = self.counts.copy()
            for axis, ratio in enumerate(self.lattice.step / self.narrowed(for_reading=True)):
                convolve1d(values, self._taps([ratio]), axis, output=values, mode="constant")
        values *= 1 / math.prod(self.lattice.step.tolist())
        if self.ndim == 1:
            values[:2] = values[-2:] = 0
        return values

    def _taps(self, ratios: Iterable[float]) -> Floats:
        """The kernel, sampled this many bandwidths apart on each axis, with sum 1."""
        reach = self.kernel.reach(self.ndim)
        offsets = [np.arange(-(reach // ratio), reach // ratio + 1) * ratio for ratio in ratios]
        taps = self.kernel.at_squared(reduce(np.add.outer, map(np.square, offsets)), self.ndim)
        return np.asarray(taps / taps.sum())


def _smooth_by_halves(counts: Floats) -> Floats:
    """Convolve with the Gaussian kernel, as two Gaussians of half its variance.

    What the first gives is so smooth that two samples to a bandwidth determine it. So the first
    is computed only at those, and the second reads only those: two thin matrix products, which
    take less time than Fourier transforms and leave no noise in the tails.
    """
    half = _half_gaussian()
    block, taps = half.shape
    blocks = np.zeros((-(-len(counts) // block), block))
    blocks.ravel()[: len(counts)] = counts
    neighbours = np.arange(len(blocks))[:, None] + np.arange(taps)
    coarse = np.bincount(neighbours.ravel(), (blocks @ half).ravel())
    return np.asarray(coarse.take(neighbours) @ half.T).ravel()


@cache
def _half_gaussian() -> Floats:
    """Weights from the nodes of one block to the 18 nearest coarse samples."""
    block = int(_GAUSSIAN_NODES[1]) // 2
    variance = (_GAUSSIAN_NODES[1] ** 2 - 2 / 6) / 2  # less the blur of binning and of reading
    offsets = np.arange(block)[:, None] - block * np.arange(-8, 10)
    return GAUSSIAN.at_squared(offsets**2 / variance) * math.sqrt(block / variance)


def _capped(z: Floats) -> Floats:
    """z², capped so that products of kernel values avoid slow subnormal arithmetic."""
    return np.minimum(z * z, 200)
