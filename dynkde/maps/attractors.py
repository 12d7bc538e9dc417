"""Systems like those that are measured: a strange attractor, a sampled flow and a noisy map."""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, positive
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.maps.processes import Process
from dynkde.maps.system import Map

_LONGEST_SUBSTEP = 0.01  # a Runge-Kutta step of this length errs by about 1e-6 of the range
_RICKER_CELLS = 1200  # for the exact law; the matrix is dense


class _Attractor(Map):
    """A system whose `rule` takes and returns the coordinates, as floats or as arrays."""

    def __init__(self, rule: Callable[..., tuple[Any, ...]], ndim: int, name: str) -> None:
        self._rule = rule
        super().__init__(self._step, [(None, None)] * ndim, name=name)

    def _step(self, point: Any) -> Floats:
        return np.array(self._rule(*np.asarray(point, dtype=float).T)).T

    def _iterate(self, start: Floats, n: int, jitter: Any = 0.0) -> Floats:
        """Plain floats are ten times quicker. The general loop reports a failure, or jitters."""
        rule, point = self._rule, start.tolist()
        points = chain([point], (point := rule(*point) for _ in range(n - 1)))
        x = np.fromiter(chain.from_iterable(points), float).reshape(n, -1)
        is_plain = np.all(np.abs(x) < self._ends()[1]) and not np.any(jitter)
        return x if is_plain else super()._iterate(start, n, jitter)


def henon(a: float = 1.4, b: float = 0.3) -> Map:
    r"""The Hénon map :math:`T(x, y) = (1 - a x^2 + y, \; b x)`.

    Its attractor has no area, so it has no density in the plane, and `density` is None. Each
    coordinate has one. At the defaults the largest Lyapunov exponent is about 0.42.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.maps.henon().orbit(3, x0=(0, 0)).round(6).tolist()
    [[0.0, 0.0], [1.0, 0.0], [-0.4, 0.3]]
    """
    return _Attractor(partial(_henon, positive("a", a), float(b)), 2, "Hénon map")


def _henon(a: float, b: float, x: Any, y: Any) -> tuple[Any, Any]:
    return 1 - a * x * x + y, b * x


def lorenz(interval: float = 0.1) -> Map:
    r"""Lorenz's convection model, sampled every `interval` units of time.

    .. math:: \dot x = 10 (y - x), \quad \dot y = x (28 - z) - y, \quad \dot z = x y - 8 z / 3

    One loop of the attractor takes about 0.75. It has no volume, so `density` is None. The
    largest Lyapunov exponent is about 0.91 for each unit of time, so 0.91 `interval` for each step.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.maps.lorenz().orbit(2, x0=(1, 1, 1)).round(2).tolist()
    [[1.0, 1.0, 1.0], [2.13, 4.47, 1.11]]
    """
    interval = positive("interval", interval)
    substeps = math.ceil(interval / _LONGEST_SUBSTEP - 1e-9)
    rule = partial(_lorenz, interval / substeps, substeps)
    return _Attractor(rule, 3, f"Lorenz flow (every {interval:g})")


def _lorenz(dt: float, substeps: int, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """The classical Runge-Kutta method, written out because calls would double its time."""
    half, sixth = dt / 2, dt / 6
    for _ in range(substeps):
        ax, ay, az = 10.0 * (y - x), x * (28.0 - z) - y, x * y - 8 / 3 * z
        u, v, w = x + half * ax, y + half * ay, z + half * az
        bx, by, bz = 10.0 * (v - u), u * (28.0 - w) - v, u * v - 8 / 3 * w
        u, v, w = x + half * bx, y + half * by, z + half * bz
        cx, cy, cz = 10.0 * (v - u), u * (28.0 - w) - v, u * v - 8 / 3 * w
        u, v, w = x + dt * cx, y + dt * cy, z + dt * cz
        x = x + sixth * (ax + 2.0 * (bx + cx) + 10.0 * (v - u))
        y = y + sixth * (ay + 2.0 * (by + cy) + (u * (28.0 - w) - v))
        z = z + sixth * (az + 2.0 * (bz + cz) + (u * v - 8 / 3 * w))
    return x, y, z


def ricker(growth: float = 2.8, shocks: float = 0.05) -> Process:
    r"""Ricker's model of a population, with process noise: good and bad years.

    .. math:: x_{i+1} = x_i \exp(r (1 - x_i) + q \, \varepsilon_i)

    Unlike the observation noise of `orbit`, the standard normal shocks ε feed back. The `density`
    is the fixed point of the transfer operator, computed on 1200 cells.

    Parameters
    ----------
    growth
        The rate r, from 0.5 to 3.2. Without shocks, chaos begins near 2.69.
    shocks
        Their standard deviation q, from 0.01 to 0.3.

    Examples
    --------
    >>> import dynkde as dk
    >>> system = dk.maps.ricker()
    >>> print(f"{system.orbit(20_000, rng=0).mean():.2f}")  # exactly 1 in the long run
    1.00
    """
    if not (0.5 <= positive("growth", growth) <= 3.2 and 0.01 <= positive("shocks", shocks) <= 0.3):
        raise ValueError(
            "growth must lie between 0.5 and 3.2, and shocks between 0.01 and 0.3; "
            f"got {growth!r} and {shocks!r}"
        )
    return _Ricker(float(growth), float(shocks))


class _Ricker(Process):
    def __init__(self, growth: float, shocks: float) -> None:
        self._growth, self._shocks = growth, shocks
        name = f"Ricker map (r = {growth:g}, q = {shocks:g})"
        super().__init__(self._step, (0, None), density=self._fixed_point(), name=name)

    def _step(self, x: Any, rng: Seed = None) -> Any:
        rate = np.random.default_rng(rng).normal(self._growth * np.subtract(1, x), self._shocks)
        return x * np.exp(rate)

    def _from(self, start: Floats, n: int, rng: np.random.Generator) -> Floats:
        x, growth = float(start), self._growth
        shocks = rng.normal(0, self._shocks, n - 1).tolist()
        return np.array([x] + [x := x * math.exp(growth * (1 - x) + shock) for shock in shocks])

    def _fixed_point(self) -> Density:
        """Solve f = L f for log x, where the noise is additive, by the trapezoidal rule."""
        r, q = self._growth, self._shocks
        top = max(r - 1 - math.log(r), 0) + 5 * q
        bottom = min(top + r * (1 - math.exp(top)), 0) - 8 * q
        logs = np.linspace(bottom, top, _RICKER_CELLS + 1)
        means = (logs + r * (1 - np.exp(logs))).clip(bottom)
        matrix = np.exp(-(((logs[:, None] - means) / q) ** 2) / 2)
        equations = matrix / matrix.sum(axis=0) - np.eye(len(logs))
        equations[0] = 1  # one equation is redundant, and gives way to "the masses sum to 1"
        masses = np.linalg.solve(equations, np.eye(len(logs), 1)).ravel()
        return PiecewiseDensity.through(np.exp(logs), masses / np.exp(logs), (0, None))
