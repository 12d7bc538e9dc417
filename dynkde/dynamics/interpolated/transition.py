"""A recovered map of the line as a model of one step."""

from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import count
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity, as_density
from dynkde.dynamics.chains.chain import Complexes, by_modulus, check_coverage, relaxation_times
from dynkde.dynamics.interpolated.ulam import BrokenLine, MapMatrix, as_steps, refine, restrict
from dynkde.dynamics.transition import Transition

_TAIL = 1.35  # times the unresolved mass, since the steepest of the resolved slopes are poor too


class MapTransition(Transition):
    """The step of a `rule`. The search for its density starts from `quantiles` at even levels."""

    def __init__(self, rule: BrokenLine, quantiles: Floats, domain: Support, cells: int) -> None:
        self.rule = rule
        self.edges, masses = refine(rule, quantiles, cells)
        self._stationary = as_steps(self.edges, masses, domain)

    def __repr__(self) -> str:
        return f"<map of {len(self.rule.breaks) + 1} piece(s), process noise {self.rule.kicks:.3g}>"

    @property
    def matrix(self) -> MapMatrix:
        """Ulam's matrix of the map on the mesh."""
        return MapMatrix(self.rule, self.edges)

    def stationary(self) -> PiecewiseDensity:
        return self._stationary

    def step(self, states: Floats, rng: np.random.Generator) -> Floats:
        # Without fresh low digits, float64 would bring the doubling map to rest in 53 steps.
        rule, (low, high) = self.rule, self.rule.x[[0, -1]]
        moved = rule(states) + rng.normal(0, max(rule.kicks, 1e-12 * (high - low)), states.shape)
        if rule.landing is not None and (lost := ~rule.resolves(states)).any():
            moved[lost] = rule.landing.sample(int(lost.sum()), rng)
        if (lost := (moved < low) | (moved > high)).any():  # the observed orbit never left
            moved[lost] = self._stationary.sample(int(lost.sum()), rng)
        return moved

    def push(self, density: Any, steps: int = 1) -> Density:
        masses = np.diff(as_density(density, "density").cdf(self.edges)).clip(0)
        check_coverage(masses.sum())
        matrix = self.matrix
        for _ in range(count("steps", steps, minimum=0)):
            masses = matrix.advance(masses)
        if not masses.any():
            raise ValueError("none of the density's mass stays where the data were")
        return as_steps(self.edges, masses, self._stationary.domain)

    def lyapunov(self) -> float:
        """The mean of log |T′| under the invariant density.

        Branches too narrow to resolve are steeper than their neighbours. If their widths shrink
        like a power or faster, log |T′| has an exponential tail, and so its top is extrapolated.
        """
        x, y = self.rule.x, self.rule.y
        middles, masses = (x[1:] + x[:-1]) / 2, np.diff(self._stationary.cdf(x))
        resolved = self.rule.resolves(middles)
        known = resolved & (np.diff(y) != 0) & ~np.isin(x[1:], self.rule.breaks)
        logs = np.interp(middles, middles[known], np.log(np.abs(np.diff(y) / np.diff(x))[known]))
        if not (top := _TAIL * masses[~resolved].sum()):
            return float(masses @ logs)
        # An exponential tail adds as much beyond a level as it does while halving down to it.
        levels = 1 - min(top, 0.45) * np.array([2, 1])
        low, high = np.quantile(logs, levels, weights=masses.clip(0), method="inverted_cdf")
        return float(masses @ (np.minimum(logs, high) + logs.clip(low, high) - low))

    def eigenvalues(self, k: int = 4) -> Complexes:
        """Those of the matrix restricted to polynomials, one for each branch if there are few."""
        breaks = self.rule.breaks if len(self.rule.breaks) < 8 else np.empty(0)
        masses = np.diff(self._stationary.cdf(self.edges))
        small = restrict(self.matrix, masses, np.searchsorted(self.edges, breaks))
        values = np.linalg.eigvals(small).astype(complex)
        return values[by_modulus(values)[: count("k", k)]]

    def timescales(self, k: int = 1) -> Floats:
        """The k longest relaxation times, −1 / log |λ|."""
        return relaxation_times(self.eigenvalues(count("k", k) + 1), 1)
