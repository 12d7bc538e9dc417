"""A learned step in the data's own units: what `best.dynamics` is."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline

from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, count
from dynkde.density import Density
from dynkde.dynamics.learned.step import Step
from dynkde.dynamics.learned.units import Units
from dynkde.dynamics.transition import Transition
from dynkde.sums.images import fold

_SETTLING = 100  # steps in which a walker reaches the attractor, and a tangent its direction
_WALKERS, _STEPS = 64, 400  # for a Lyapunov exponent good to about 0.003


@dataclass(frozen=True, eq=False, repr=False)
class LearnedTransition(Transition):
    """One member of a learned `Step`, in the data's units.

    Attributes
    ----------
    order, lag
        A state holds `order` values, `lag` rows apart, and `step` moves it `lag` rows on. The lag
        is 1 unless the series is sampled finely.
    """

    model: Step
    units: Units
    lag: int
    density: Density

    def __repr__(self) -> str:
        return f"<learned step from {self.order} past value(s), at lag {self.lag}>"

    @property
    def order(self) -> int:
        return self.model.order

    def stationary(self) -> Density:
        return self.density

    def start(self, walkers: int, rng: np.random.Generator) -> Floats:
        states = self._outward(self.model.start(walkers, rng))
        for _ in range(_SETTLING):
            states = self.step(states, rng)
        return states

    def step(self, states: Floats, rng: np.random.Generator) -> Floats:
        values = self.units.inward(states.reshape(len(states), self.order, -1))
        moved = self.model.advance(values.reshape(states.shape), rng)
        self.model.recall(moved, rng)
        return self._outward(moved)

    def simulate(self, n: int, rng: Seed = None) -> Floats:
        """A stationary run, with as many rows to a unit of time as the data have.

        It includes any observation noise that was not removed. If the lag is above 1,
        a cubic spline fills in the rows between steps.
        """
        n, rng = count("n", n), np.random.default_rng(rng)
        run = super().simulate(n // self.lag + 2, rng).reshape(-1, self.density.ndim)
        run = CubicSpline(self.lag * np.arange(len(run)), self.units.inward(run))(np.arange(n))
        run += self.model.noise * rng.standard_normal(run.shape)
        run = fold(self.units.outward(run), self.density.domain)
        return run[:, 0] if run.shape[1] == 1 else run

    def lyapunov(self) -> float:
        """The largest Lyapunov exponent of the mean step, for each row of the data.

        Walkers carry a tangent vector each, and the logarithms of its stretching are averaged.
        """
        model, rng = self.model, np.random.default_rng(0)
        states, logs = model.start(_WALKERS, rng), []
        tangents = rng.standard_normal(states.shape)
        for _ in range(_SETTLING + _STEPS):
            slopes = model.bumps.slopes(states, model.weights[0, :, :-1])
            newest = np.einsum("ijk,ik->ij", slopes, tangents)
            tangents = np.hstack([tangents[:, newest.shape[1] :], newest])
            lengths = np.linalg.norm(tangents, axis=1, keepdims=True)
            logs.append(np.log(lengths).mean())
            tangents, states = tangents / lengths, model.advance(states, rng)
            model.recall(states, rng)
        return float(np.mean(logs[_SETTLING:]) / self.lag)

    def _outward(self, states: Floats) -> Floats:
        return self.units.outward(states.reshape(len(states), self.order, -1)).reshape(states.shape)
