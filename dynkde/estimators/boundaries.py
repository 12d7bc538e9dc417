"""Two cures for a kernel that spills over a bound. `KernelDensity` has the third, reflection."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dynkde.data.chunks import Floats, slices
from dynkde.data.inputs import as_sample
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.estimators.kernel_density import KernelDensity
from dynkde.kernels import GAUSSIAN, Kernel
from dynkde.sums.images import fold
from dynkde.sums.kernel_sum import KernelSum

_MAX_NODES = 2**21  # of the grid on which the estimate's mass is found
_NODES_PER_BANDWIDTH = 4  # the correction varies no faster than the kernel does


def linear_density(
    sample: Sample, kernel: Kernel, bandwidth: Floats, domain: Support, exact: bool
) -> Density:
    """Fit a line, not a level, under the part of the kernel that lies in the support.

    With a_k = ∫ z^k K(z) dz over that part, and s_k = Σ wᵢ zᵢ^k K_h(u − xᵢ) for zᵢ = (xᵢ − u)/h,
    the level is f₀ = s₀/a₀ and the line's value is f₁ = (a₂s₀ − a₁s₁)/(a₀a₂ − a₁²). As f₁ can be
    negative, we take f₀ exp(f₁/f₀ − 1) (Jones and Foster, 1996), with one factor for each axis.
    """
    if obstacle := linear_obstacle(sample, kernel, bandwidth, domain):
        raise ValueError(f'boundary="linear" {obstacle}; use "reflection" or "warp"')
    reflected = KernelDensity(sample, kernel, bandwidth, domain, exact)
    if sample.ndim == 1:
        knots = reflected.knots()
        values = _linear_values(reflected if exact else _binned(reflected), knots[:, None], exact)
        # Far from all data the knots leave gaps, which must stay empty.
        covered = np.diff(knots) < reflected.bandwidth[0]
        left, right = values[:-1] * covered, values[1:] * covered
        return PiecewiseDensity(knots, left, right, domain, reflected.extent())
    low, high, sizes = _linear_grid(sample, bandwidth, domain)
    axes = [np.linspace(*each) for each in zip(low, high, sizes.astype(int), strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = _linear_values(reflected, points.reshape(-1, sample.ndim), exact)
    return _Tabulated(low, high, values.reshape(points.shape[:-1]), domain)


def _binned(density: KernelDensity) -> KernelDensity:
    """Nearly the same sum in one dimension, over its knots, if they are far fewer than the rows."""
    data, knots = density.data, density.knots()
    if len(data) < max(8 * len(knots), 2**18):
        return density
    masses = np.zeros(len(knots))
    for part in slices(len(data)):
        position = np.interp(data.rows[part, 0], knots, np.arange(len(knots)))
        weights = None if data.weights is None else data.weights[part]
        masses += np.bincount(np.rint(position).astype(np.intp), weights, len(knots))
    return KernelDensity(
        as_sample(knots, masses), density.kernel, density.bandwidth, density.domain
    )


def linear_obstacle(sample: Sample, kernel: Kernel, bandwidth: Floats, domain: Support) -> str:
    """Why `linear_density` cannot be used, or nothing if it can."""
    if sample.ndim == 1:
        return ""
    if sample.ndim > 3 or kernel != GAUSSIAN:
        return "works in one dimension, and with the Gaussian kernel in up to three"
    nodes = _linear_grid(sample, bandwidth, domain)[2].prod()
    return f"needs a grid of {nodes:.3g} points, past the limit of {_MAX_NODES:,}" * int(
        nodes > _MAX_NODES
    )


def _linear_grid(sample: Sample, bandwidth: Floats, domain: Support) -> tuple[Floats, ...]:
    """The corners of the box that the kernels cover, and the number of nodes on each axis."""
    margin = np.where(domain.periodic, np.inf, GAUSSIAN.reach() * bandwidth)
    low = np.maximum(sample.low - margin, domain.low)
    high = np.minimum(sample.high + margin, domain.high)
    return low, high, np.maximum(np.ceil((high - low) / bandwidth * _NODES_PER_BANDWIDTH), 16) + 1


def _linear_values(reflected: KernelDensity, points: Floats, exact: bool) -> Floats:
    from scipy.integrate import cumulative_trapezoid

    sample, kernel, h, box = reflected.data, reflected.kernel, reflected.bandwidth, reflected.domain
    low, high = np.where(box.periodic, [box.low, box.high], [[-np.inf], [np.inf]])
    circles = Support(low, high, box.periodic)
    plain = KernelSum(sample, kernel, h, circles, exact)(points)
    z = kernel.reach() * np.linspace(-1, 1, 4001)
    moments = cumulative_trapezoid(z ** np.arange(3)[:, None] * kernel.pdf(z), z, initial=0)
    values = plain.copy()
    for k in np.flatnonzero(~box.periodic):
        u, x = points[:, k], sample.points[:, k]
        below, above = (box.low[k] - u) / h[k], (box.high[k] - u) / h[k]
        for end, side in (box.low[k], -below <= above), (box.high[k], -below > above):
            near = np.flatnonzero(side & (np.abs(u - end) < z[-1] * h[k]) & (plain > 0))
            if not len(near):
                continue
            # s₁ comes from a second sum, whose weights grow with the distance from this bound.
            lever = sample.masses * (np.minimum(np.abs(x - end) / h[k], 2 * z[-1]) + 1)
            levered = KernelSum(
                replace(sample, weights=lever / lever.sum()), kernel, h, circles, exact
            )
            distance = levered(points[near]) * lever.sum() / plain[near] - 1
            mean = (distance if end == box.low[k] else -distance) + (end - u[near]) / h[k]
            a0, a1, a2 = (
                np.interp(above[near], z, a) - np.interp(below[near], z, a) for a in moments
            )
            ratio = a0 * (a2 - a1 * mean.clip(z[0], z[-1])) / (a0 * a2 - a1**2)
            values[near] *= np.exp(ratio - 1) / a0
    return values


class _Tabulated(Density):
    """Multilinear interpolation of `values` on a regular grid, scaled to mass 1."""

    def __init__(self, low: Floats, high: Floats, values: Floats, domain: Support) -> None:
        self.domain, self._box = domain, Support(low, high, np.zeros(len(low), dtype=bool))
        self._step = (high - low) / (np.array(values.shape) - 1)
        masses = values * math.prod(np.ix_(*(np.r_[0.5, [1] * (m - 2), 0.5] for m in values.shape)))
        self._masses = masses / masses.sum()
        self._values = values / (masses.sum() * self._step.prod())

    def extent(self) -> tuple[Floats, Floats]:
        return self._box.low, self._box.high

    def _pdf(self, points: Floats) -> Floats:
        from scipy.ndimage import map_coordinates

        position = ((points - self._box.low) / self._step).T
        heights = map_coordinates(self._values, position, order=1, mode="nearest")
        return heights * self._box.contains(points)

    def _marginal(self, axes: list[int]) -> Density:
        values = np.moveaxis(self._values, axes, range(len(axes)))
        while values.ndim > len(axes):
            values = np.asarray(np.trapezoid(values))
        low, high, domain = self._box.low[axes], self._box.high[axes], self.domain.axis(axes)
        if len(axes) > 1:
            return _Tabulated(low, high, values, domain)
        return PiecewiseDensity.through(np.linspace(low[0], high[0], len(values)), values, domain)

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        flat = rng.choice(self._masses.size, n, p=self._masses.ravel())
        nodes = np.transpose(np.unravel_index(flat, self._masses.shape))
        return fold(
            self._box.low + self._step * (nodes + rng.triangular(-1, 0, 1, nodes.shape)), self._box
        )


@dataclass(frozen=True, eq=False)
class Warp:
    """A change of variable that stretches each bounded end like a square root.

    An interval of length L goes to L·arcsin √(distance / L), and a half-line to 2√(s·distance).
    The slope is 1 at the interval's middle, or at the distance `scale` = s, so a bandwidth keeps
    the data's units there. Periodic and unbounded axes stay as they are.
    """

    domain: Support
    scale: Floats

    @classmethod
    def around(cls, sample: Sample, domain: Support) -> "Warp":
        """The warp whose slope on a half-line is 1 at the data's median distance from the bound."""
        probe = sample.probe(2**12)
        distances = np.minimum(probe.points - domain.low, domain.high - probe.points)
        scale = [
            np.quantile(each[each > 0], 0.5, weights=probe.masses[each > 0], method="inverted_cdf")
            if each.any()
            else 1.0
            for each in distances.T
        ]
        width = domain.high - domain.low
        return cls(domain, np.where(np.isfinite(width), width, scale))

    @property
    def image(self) -> Support:
        """The support after the change of variable."""
        low, high = self.forward(np.array([self.domain.low, self.domain.high]))
        return Support(low, high, self.domain.periodic)

    def forward(self, points: Floats) -> Floats:
        """The warped points."""
        warped = np.array(points, dtype=float)
        for k, low, high, s in self._axes():
            x = warped[:, k]
            if math.isfinite(high - low):
                x[:] = s * np.arctan2(np.sqrt(x - low), np.sqrt(high - x))
            else:
                distance = x - low if math.isfinite(low) else x - high
                x[:] = 2 * np.sqrt(s) * np.copysign(np.sqrt(np.abs(distance)), distance)
        return warped

    def backward(self, warped: Floats) -> Floats:
        """The points that `forward` takes to `warped`."""
        points = warped.copy()
        for k, low, high, s in self._axes():
            y = points[:, k]
            if math.isfinite(high - low):
                y[:] = low + s * np.sin(y / s) ** 2
            else:
                y[:] = (low if math.isfinite(low) else high) + y * np.abs(y / (4 * s))
        return points.clip(self.domain.low, self.domain.high)

    def log_slope(self, points: Floats) -> Floats:
        """The logarithm of the Jacobian. On a bound, where it is infinite, a value nearby."""
        total = np.zeros(len(points))
        for k, low, high, s in self._axes():
            above, below = (points[:, k] - low) / s, (high - points[:, k]) / s
            square = 4 * above * below if math.isfinite(high - low) else np.minimum(above, below)
            total -= np.log(np.where(square > 0, square, 4e-4)) / 2
        return total

    def restricted(self, axes: list[int]) -> "Warp":
        """The warp of some of the coordinates."""
        return Warp(self.domain.axis(axes), self.scale[axes])

    def _axes(self) -> list[tuple[int, float, float, float]]:
        box = self.domain
        bounded = (np.isfinite(box.low) | np.isfinite(box.high)) & ~box.periodic
        return [
            (k, box.low[k], box.high[k], self.scale[k]) for k in np.flatnonzero(bounded).tolist()
        ]
