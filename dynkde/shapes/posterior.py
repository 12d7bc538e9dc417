"""What every model of a shape is given, what it returns, and how models are weighed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dynkde.data.chunks import Floats


class Observation(NamedTuple):
    """Poisson counts `seen`, with mean `blur @ masses`, for masses in the cells between `edges`.

    `blur` is the observation matrix, or None for the identity. The cells resolve a series of
    `most_terms` beside the constant.
    """

    seen: Floats
    edges: Floats
    blur: Floats | None = None
    periodic: bool = False
    most_terms: int = 0

    @property
    def unit_edges(self) -> Floats:
        """The edges, moved to run from 0 to 1."""
        return (self.edges - self.edges[0]) / (self.edges[-1] - self.edges[0])

    def expected(self, masses: Floats) -> Floats:
        """The mean of the counts."""
        return masses if self.blur is None else self.blur @ masses + 1e-9

    def log_likelihood(self, masses: Floats) -> float:
        """Of these masses, less a constant."""
        mean = self.expected(masses)
        return float(self.seen @ np.log(mean) - mean.sum())

    def traced_back(self, masses: Floats, steps: int = 1) -> Floats:
        """The counts, each shared among the cells that it may have come from: so many EM steps."""
        if self.blur is None:
            return self.seen
        for _ in range(steps):
            masses = masses * (self.seen / self.expected(masses) @ self.blur)
        return masses


class Posterior(NamedTuple):
    """The cells' mean masses, the log evidence, the number of free terms, and a random draw.

    `draw(rng, extra)` lengthens the series that it picks by about that share.
    """

    masses: Floats
    evidence: float
    terms: float
    draw: Callable[[np.random.Generator, float], Floats]


def normalise(logs: Floats) -> tuple[Floats, float]:
    """Some models' weights, from their log priors plus log evidences, and their joint evidence."""
    weights = np.exp(np.maximum(logs - logs.max(), -600))  # far quicker than scipy's softmax
    return weights / weights.sum(), float(logs.max() + np.log(weights.sum()))
