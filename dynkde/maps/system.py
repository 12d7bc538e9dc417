"""A rule, the set that it acts on, and its orbits."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, as_floats, count, positive, warn
from dynkde.data.support import as_support
from dynkde.density import Density
from dynkde.distributions import as_density
from dynkde.maps.cycles import find_approach, find_lock
from dynkde.maps.laws import from_pdf

BURN_IN = 5000  # steps that are dropped, so that the orbit forgets its start
_STARTS_TO_TRY = 50
_SHORTEST_SAMPLE = 100  # a shorter orbit is for drawing a cobweb, not for estimating a density
_DIVERGED = 1e100  # its square is still finite
# These two are shares of the orbit's size.
_LAST_DIGITS = 2.0**-50
_ROUNDING = 2.0**-46


class Map:
    """The dynamical system x[i+1] = step(x[i]).

    Parameters
    ----------
    step
        The rule. It receives one point, as a float or an array of d coordinates, and returns the
        next.
    support
        `(low, high)`, or one such pair for each axis; None stands for an infinite end.
    density
        The invariant density, if you know it: a `Density`, a frozen scipy.stats distribution, or
        a vectorised pdf on a bounded interval.
    name
        A label for plots and messages.

    Attributes
    ----------
    step, density, name
        As given; `density` is a `Density`, or None.
    support : tuple
        Ready for `KDE(support=...)`.
    ndim : int
        The number of coordinates.
    deterministic : bool
        False for the random processes, whose `step(x, rng)` draws the next point.

    Notes
    -----
    An orbit that diverges, leaves the support or settles on an attracting cycle has no density,
    and raises a ValueError that names the step. Rounding can also trap an orbit on a cycle that
    repels, as it does for ``2 * x % 1`` within 54 steps. The orbit is then run again with its last
    binary digits redrawn at each step, and a warning says so.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.Map(lambda x: 3.9 * x * (1 - x)).orbit(3, x0=0.5).round(4).tolist()
    [0.5, 0.975, 0.0951]
    >>> henon = dk.Map(lambda p: (1 - 1.4 * p[0] ** 2 + p[1], 0.3 * p[0]), [(-2, 2), (-1, 1)])
    >>> henon.orbit(1000, rng=0).shape
    (1000, 2)
    """

    deterministic = True

    def __init__(
        self,
        step: Callable[..., Any],
        support: Any = (0, 1),
        *,
        density: Any = None,
        name: str = "map",
    ) -> None:
        if not callable(step):
            raise ValueError(f"step must be a function from one point to the next; got {step!r}")
        nested = isinstance(support, list | tuple | np.ndarray) and any(map(np.ndim, support))
        self.ndim: int = len(support) if nested else getattr(density, "ndim", 1)
        box = as_support(support, ndim=self.ndim)
        pairs = tuple(zip(box.low.tolist(), box.high.tolist(), strict=True))
        self.step, self.name = step, name
        self.support: tuple[Any, ...] = pairs if self.ndim > 1 else pairs[0]
        if callable(density) and not hasattr(density, "pdf"):
            density = from_pdf(density, box)
        self.density: Density | None = None if density is None else as_density(density, "density")

    def __repr__(self) -> str:
        return f"<{self.name} on {self.support}>"

    def orbit(
        self, n: int, noise: float = 0.0, x0: ArrayLike | None = None, rng: Seed = None
    ) -> Floats:
        """Return `n` consecutive points, of shape `(n,)` in one dimension and `(n, d)` otherwise.

        Parameters
        ----------
        n
            The number of points.
        noise
            The standard deviation of normal observation noise. It is added afterwards and does
            not feed back, so one `rng` gives one underlying orbit at every noise level.
        x0
            The first point. A float stands for all the real numbers that round to it, and a
            catalogue map follows a typical one: the same for every `rng`, and never trapped.
            The default is a draw from the invariant density or, if that is unknown, a random point
            moved on by 5000 steps.
        rng
            A seed or generator. With one seed, a longer orbit extends a shorter one, to rounding.
        """
        n, noise = count("n", n), positive("noise", noise, or_zero=True)
        rng = np.random.default_rng(rng)
        noise_seed = rng.integers(2**63)
        x = self._stationary(n, rng) if x0 is None else self._started(x0, n, rng)
        return x + np.random.default_rng(noise_seed).normal(0, noise, x.shape) if noise else x

    def _started(self, x0: ArrayLike, n: int, rng: np.random.Generator) -> Floats:
        start = as_floats(x0, "x0")
        # One pair of ends serves for every axis, so your own map may take its dimension from x0.
        is_free = type(self) is Map and self.ndim == 1 and self.density is None
        if start.ndim > 1 or start.size == 0 or (start.size != self.ndim and not is_free):
            raise ValueError(f"x0 must be one point with {self.ndim} coordinate(s); got {x0!r}")
        low, high = self._ends()
        if not np.all((low <= start) & (start <= high)):
            raise ValueError(f"x0 must be a finite point of the support {self.support}; got {x0!r}")
        return self._from(start.reshape(()) if start.size == 1 else start, n, rng)

    def _ends(self) -> Floats:
        return np.array(self.support).T.clip(-_DIVERGED, _DIVERGED)

    def _stationary(self, n: int, rng: np.random.Generator) -> Floats:
        if self.density is not None:
            return self._from(self.density.sample(1, rng)[0], n, rng)
        low, high = np.array(self.support).T
        low = np.where(np.isfinite(low), low, np.where(np.isfinite(high), high - 1, -0.5))
        high = np.where(np.isfinite(high), high, low + 1)
        # Part of the support may lie outside the attractor's basin.
        for _ in range(_STARTS_TO_TRY):
            start = np.asarray(rng.uniform(low, high))
            try:
                self._iterate(start, 100)
                break
            except ValueError:
                continue
        return self._from(start, BURN_IN + n, rng)[BURN_IN:]

    def _from(self, start: Floats, n: int, rng: np.random.Generator) -> Floats:
        x = self._iterate(start, n)
        if _SHORTEST_SAMPLE <= n < BURN_IN:  # it may still be on its way to a cycle
            with suppress(ValueError):
                x = np.concatenate([x, self._iterate(x[-1], BURN_IN - n + 1)[1:]])
        if (rounded := find_lock(x)) is None:
            if (limit := find_approach(x)) is not None:
                raise ValueError(
                    f"the orbit from {start.tolist()} slowly settles on {limit}, "
                    "so it has no density"
                )
            return x[:n]
        x = self._iterate(start, max(n, BURN_IN), jitter=_LAST_DIGITS * np.abs(x).max(axis=0))
        if (lock := find_lock(x)) is not None:
            raise ValueError(
                f"the orbit from {start.tolist()} locks onto {lock}, so it has no density"
            )
        warn(
            f"in float64 the orbit from {start.tolist()} locks onto {rounded}. Nearby orbits do "
            "not, so it was run again with the last binary digits redrawn at each step"
        )
        return x[:n]

    def _iterate(self, start: Floats, n: int, jitter: Any = 0.0) -> Floats:
        """Apply the rule n - 1 times, moving each result by up to `jitter`."""
        x = np.zeros((n, *start.shape))
        if np.any(jitter):
            x += jitter * np.random.default_rng(0).uniform(-1, 1, x.shape)
        x[0] = start
        with np.errstate(all="ignore"):
            for i in self._escapes(x):
                x[i] = self._bring_back(x[i], i, start)
        return x

    def _escapes(self, x: Floats) -> Iterator[int]:
        """Add to each row the image of the one before, pausing at any row outside the support."""
        step, i = self.step, 0
        rows = x.reshape(len(x), -1)
        low, high = (np.broadcast_to(end, rows.shape[1]).tolist() for end in self._ends())
        try:
            if x.ndim == 1 and _takes_floats(step, float(x[0])):
                cells: Any = x.data  # far quicker to index than the array
                (least,), (greatest,) = low, high
                for i in range(1, len(x)):
                    cells[i] = point = float(step(cells[i - 1])) + cells[i]
                    if not least <= point <= greatest:
                        yield i
                return
            for i in range(1, len(x)):
                rows[i] += np.reshape(step(rows[i - 1].copy()), rows.shape[1])
                if not all(a <= u <= b for a, u, b in zip(low, rows[i], high, strict=True)):
                    yield i
        except ArithmeticError as error:
            problem = f"the orbit from {x[0].tolist()} diverges at step {i}: {error}"
            raise ValueError(problem) from error
        except (TypeError, IndexError, ValueError) as error:
            raise ValueError(
                f"at step {i} the rule failed on {x[i - 1].tolist()}: {error}. It must take a "
                f"point with {rows.shape[1]} real coordinate(s) to another; to change that "
                "number, give the support one (low, high) pair for each axis"
            ) from error

    def _bring_back(self, point: Any, i: int, start: Floats) -> Floats:
        """Reflect a point that only rounding has put outside the support, and refuse any other."""
        ends = self._ends()
        nearest = np.clip(point, *ends)
        size = np.where(np.abs(ends) < _DIVERGED, np.abs(ends), 0).max(axis=0)
        if np.all(np.abs(point - nearest) <= _ROUNDING * np.maximum(size, np.abs(start))):
            return np.asarray(2 * nearest - point)
        is_finite = np.all(np.abs(point) < _DIVERGED)
        what = f"leaves the support {self.support}" if is_finite else "diverges"
        raise ValueError(
            f"the orbit from {start.tolist()} {what} at step {i}, "
            f"where it is {np.asarray(point).tolist()}"
        )


class KnownMap(Map):
    """A system of the catalogue: its density is known, and so is the way to a true orbit."""

    density: Density

    def _from(self, start: Floats, n: int, rng: np.random.Generator) -> Floats:
        return self._iterate(start, n, jitter=_LAST_DIGITS)


def _takes_floats(step: Callable[..., Any], point: float) -> bool:
    """Whether a rule on the line works on a plain float, or was written for arrays only."""
    try:
        return np.ndim(step(point)) == 0
    except (TypeError, IndexError, AttributeError):
        return False
    except (ArithmeticError, ValueError):
        return True  # the loop meets this again, and names the step
