"""Densities made from others: by a change of variable on each axis, or by cutting to a box."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Protocol

import numpy as np
from scipy.special import ndtr, ndtri

from dynkde.data.chunks import Floats
from dynkde.data.inputs import as_sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.estimators.kernel_density import KernelDensity
from dynkde.kernels import GAUSSIAN

_FARTHEST_LEVEL = 1e-12  # a cdf nearer to 1 than this has too few digits for a normal score
_LEVEL_ON_BOUND = 1e-4  # even a faint correlation makes a normal copula infinite in two corners


class Transformation(Protocol):
    """An increasing function on each axis of `domain`."""

    @property
    def domain(self) -> Support: ...

    def forward(self, points: Floats) -> Floats: ...

    def backward(self, images: Floats, /) -> Floats: ...

    def log_slope(self, points: Floats) -> Floats: ...

    def restricted(self, axes: list[int]) -> "Transformation": ...


class Transformed(Density):
    """The density g(w(u))·w′(u), where g is a density of the transformed data w(x)."""

    def __init__(self, warp: Transformation, inner: Density) -> None:
        self.warp, self.inner, self.domain = warp, inner, warp.domain

    def extent(self) -> tuple[Floats, Floats]:
        low, high = self.warp.backward(np.array(self.inner.extent()))
        return low, high

    def knots(self) -> Floats:
        return np.unique(self.warp.backward(self.inner.knots()[:, None]))

    def _pdf(self, points: Floats) -> Floats:
        return self.inner.pdf(self.warp.forward(points)) * np.exp(self.warp.log_slope(points))

    def _logpdf(self, points: Floats) -> Floats:
        return self.inner.logpdf(self.warp.forward(points)) + self.warp.log_slope(points)

    def _cdf(self, u: Floats) -> Floats:
        return self.inner.cdf(self.warp.forward(u[:, None]))

    def _ppf(self, q: Floats) -> Floats:
        return self.warp.backward(self.inner.ppf(q)[:, None])[:, 0]

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        return self.warp.backward(self.inner.sample(n, rng).reshape(n, self.ndim))

    def _grid(self, axes: tuple[Floats, ...]) -> Floats:
        images, slopes = [], []
        for k, u in enumerate(axes):
            warp = self.warp.restricted([k])
            inside = warp.domain.wrap(u[:, None]).clip(warp.domain.low, warp.domain.high)
            images.append(warp.forward(inside)[:, 0])
            slopes.append(
                np.exp(warp.log_slope(inside)) * (warp.domain.periodic | (inside[:, 0] == u))
            )
        return np.asarray(self.inner._grid(tuple(images)) * reduce(np.multiply.outer, slopes))

    def _marginal(self, axes: list[int]) -> Density:
        return type(self)(self.warp.restricted(axes), self.inner.marginal(axes))


@dataclass(frozen=True, eq=False)
class NormalScores:
    """Φ⁻¹(F(u)) on each axis, which makes a coordinate with distribution F standard normal."""

    marginals: Sequence[Density]
    domain: Support

    def forward(self, points: Floats) -> Floats:
        levels = np.transpose([f.cdf(u) for f, u in zip(self.marginals, points.T, strict=True)])
        is_on_bound = (points == self.domain.low) | (points == self.domain.high)
        least = np.where(is_on_bound, _LEVEL_ON_BOUND, _FARTHEST_LEVEL)
        return np.asarray(ndtri(levels.clip(least, 1 - least)))

    def backward(self, scores: Floats) -> Floats:
        return np.transpose([f.ppf(ndtr(z)) for f, z in zip(self.marginals, scores.T, strict=True)])

    def log_slope(self, points: Floats) -> Floats:
        logs = sum(f.logpdf(u) for f, u in zip(self.marginals, points.T, strict=True))
        return np.asarray(logs + np.sum(self.forward(points) ** 2 + np.log(2 * np.pi), axis=1) / 2)

    def restricted(self, axes: list[int]) -> "NormalScores":
        return NormalScores([self.marginals[k] for k in axes], self.domain.axis(axes))


class Truncated(Density):
    """The part of a density that lies in `domain`, scaled to mass 1.

    That part's mass is found from so many `draws`, with a fixed seed.
    """

    def __init__(self, inner: Density, domain: Support, draws: int = 2**17) -> None:
        self.inner, self.domain = inner, domain
        points = inner.sample(draws, rng=0).reshape(draws, -1)
        self._mass = max(float(domain.contains(points).mean()), 1 / draws)

    def extent(self) -> tuple[Floats, Floats]:
        low, high = np.clip(self.inner.extent(), self.domain.low, self.domain.high)
        return low, high

    def knots(self) -> Floats:
        return np.unique(self.inner.knots().clip(self.domain.low, self.domain.high))

    def _pdf(self, points: Floats) -> Floats:
        return self.inner.pdf(points) / self._mass

    def _logpdf(self, points: Floats) -> Floats:
        return self.inner.logpdf(points) - np.log(self._mass)

    def _cdf(self, u: Floats) -> Floats:
        low, high = self.inner.cdf(np.append(self.domain.low, self.domain.high))
        return np.asarray((self.inner.cdf(u) - low) / (high - low))

    def _sample(self, n: int, rng: np.random.Generator) -> Floats:
        kept = np.empty((0, self.ndim))
        while len(kept) < n:
            size = min(int(1.1 * (n - len(kept)) / self._mass) + 16, 2**20)
            draws = self.inner.sample(size, rng).reshape(size, -1)
            kept = np.vstack([kept, draws[self.domain.contains(draws)]])
        return kept[:n]

    def _marginal(self, axes: list[int]) -> Density:
        domain = self.domain.axis(axes)
        if self._mass > 0.998:  # the other axes' bounds cut off too little to change the shape
            return Truncated(self.inner.marginal(axes), domain)
        # There is no formula, so smooth many draws, by a kernel that holds about 1 in 100.
        draws = as_sample(self._sample(2**19, np.random.default_rng(0))[:, axes])
        steps = np.diff(np.quantile(draws.probe().points, np.linspace(0, 1, 21), axis=0), axis=0)
        width = 20 * np.median(steps, axis=0) * 100 ** (-1 / len(axes)) / 2
        return KernelDensity(draws, GAUSSIAN, width, domain)


def truncate(density: Density, domain: Support, draws: int = 2**17) -> Density:
    """`Truncated`, unless there are no bounds to cut at."""
    return density if domain.is_everything else Truncated(density, domain, draws)
