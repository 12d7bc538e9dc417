"""What every model of one step can do."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, as_sample, count
from dynkde.density import Density
from dynkde.distributions import as_density
from dynkde.progress import progress
from dynkde.smoother import smooth

_WALKERS = 2**16  # enough to push a one-dimensional density to about 1% in L1


class Transition(ABC):
    """A model of one step of a series: where a state goes next.

    A subclass writes `stationary` and `step`, and gets `simulate` and `push`. States are arrays of
    shape `(walkers, k)`. If a state holds several past values, oldest first, write `start` too.

    Examples
    --------
    >>> import dynkde as dk
    >>> from dynkde.dynamics.transition import Transition
    >>> class Autoregression(Transition):
    ...     def stationary(self):
    ...         return dk.maps.ar1(0.6).density
    ...
    ...     def step(self, states, rng):
    ...         return 0.6 * states + 0.8 * rng.normal(size=states.shape)
    >>> x = Autoregression().simulate(5000, rng=0)
    >>> print(f"{np.corrcoef(x[:-1], x[1:])[0, 1]:.1f}")
    0.6
    """

    @abstractmethod
    def stationary(self) -> Density:
        """The density that a step leaves unchanged."""

    @abstractmethod
    def step(self, states: Floats, rng: np.random.Generator) -> Floats:
        """Move each row of `states` one step on, without changing the array."""

    def start(self, walkers: int, rng: np.random.Generator) -> Floats:
        """States drawn from the stationary law, one row for each walker."""
        return self.stationary().sample(walkers, rng).reshape(walkers, -1)

    def simulate(self, n: int, rng: Seed = None) -> Floats:
        """A stationary run, of shape `(n,)` in one dimension and `(n, d)` otherwise."""
        rng, ndim = np.random.default_rng(rng), self.stationary().ndim
        run, state = np.empty((count("n", n), ndim)), self.start(1, rng)
        for i in progress(range(len(run)), "simulating"):
            run[i], state = state[0, -ndim:], self.step(state, rng)
        return run[:, 0] if ndim == 1 else run

    def push(self, density: Any, steps: int = 1) -> Density:
        """The density, `steps` steps later, of a point drawn from a `Density` or a scipy law.

        Many walkers are drawn with a fixed seed, moved on and smoothed.

        Raises
        ------
        ValueError
            If the density does not describe a whole state of the model.
        """
        rng, domain = np.random.default_rng(0), self.stationary().domain
        states = as_density(density, "density").sample(_WALKERS, rng).reshape(_WALKERS, -1)
        if (size := self.start(1, rng).shape[1]) != states.shape[1]:
            raise ValueError(
                f"a state of this model holds {size} value(s), but the density has "
                f"{states.shape[1]} dimension(s)"
            )
        for _ in range(count("steps", steps, minimum=0)):
            states = self.step(states, rng)
        return smooth(domain.admit(as_sample(states[:, -domain.ndim :])), domain)

    def lyapunov(self) -> float:
        """The largest Lyapunov exponent: the mean logarithm of the stretching in one step.

        Raises
        ------
        ValueError
            If the model gives only chances of moving, and no map whose slope could be taken.
        """
        raise ValueError(
            "this model gives the chances of moving from place to place, not a map with a slope, "
            "so it has no Lyapunov exponent"
        )
