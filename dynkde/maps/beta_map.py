"""The β-map, whose orbits are random expansions in base β."""

import math
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import positive
from dynkde.distributions import PiecewiseDensity
from dynkde.maps.recurrences import memory, solve_affine
from dynkde.maps.system import KnownMap

GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
SMALLEST_BETA = 1.00001  # the density's series needs terms in proportion to 1 / log β


def beta(b: float = GOLDEN_RATIO) -> KnownMap:
    r"""The β-map :math:`T(x) = \beta x \bmod 1`.

    Its invariant density is the step function

    .. math:: f(x) \propto \sum_{i \ge 0} \beta^{-i} \, 1[x < T^i(1)].

    Parameters
    ----------
    b
        The slope β; by default the golden ratio. The density has about 35 / log β steps that
        matter, so the least slope allowed is 1.00001.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.maps.beta().density.pdf([0.3, 0.9]).round(4).tolist()
    [1.1708, 0.7236]
    """
    if positive("b", b) < SMALLEST_BETA:
        raise ValueError(f"b must be greater than 1, and the limit is {SMALLEST_BETA}; got {b!r}")
    return _Beta(float(b), f"β-map (β = {b:.6g})")


def doubling() -> KnownMap:
    r"""The doubling map :math:`T(x) = 2x \bmod 1`, whose invariant density is uniform.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.maps.doubling().orbit(4, x0=0.3).round(6).tolist()
    [0.3, 0.6, 0.2, 0.4]
    """
    return _Beta(2.0, "doubling map")


class _Beta(KnownMap):
    """The digits of a uniform number in base β fall into independent words.

    A word copies the digits of 1 for a while, and ends on a smaller digit. Each word of length k
    has probability β^-k, and after it the rest of the number is uniform again.
    """

    def __init__(self, slope: float, name: str) -> None:
        self._slope = slope
        self._digits_of_one, images = _expand_one(slope)
        weights = slope ** -np.arange(len(images), dtype=float)
        self._survival = weights * images  # the chance that a word has more than k digits
        order = np.argsort(images)
        heights = np.cumsum(weights[order][::-1])[::-1]
        density = PiecewiseDensity(np.r_[0, images[order]], heights)
        super().__init__(self._step, density=density, name=name)

    def _step(self, x: Any) -> Any:
        return self._slope * x % 1

    def _stationary(self, n: int, rng: np.random.Generator) -> Floats:
        depth = memory(1 / self._slope)
        digits = self._draw_digits(n + depth, rng)
        x = solve_affine(digits / self._slope, 1 / self._slope, depth)
        return x[:n].clip(0, 1 - 2.0**-53)

    def _draw_digits(self, n: int, rng: np.random.Generator) -> Floats:
        survival, of_one = self._survival, self._digits_of_one
        if len(of_one) == 1:
            return np.floor(self._slope * rng.random(n))
        # A stationary orbit starts part of the way through a word.
        skipped = np.searchsorted(np.cumsum(survival), rng.random() * survival.sum())
        skipped = min(skipped, len(survival) - 1)
        words: list[Floats] = []
        total = -skipped
        while total < n:
            chance, pick = rng.random((int(1.05 * (n - total) / survival.sum()) + 16, 2)).T
            if not words:
                chance[0] *= survival[skipped]
            lengths = np.searchsorted(-survival, -chance)
            ends = np.cumsum(lengths)
            digits = of_one[np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)]
            digits[ends - 1] = np.floor(pick * digits[ends - 1])
            words.append(digits)
            total += len(digits)
        return np.concatenate(words)[skipped : skipped + n]


def _expand_one(slope: float) -> tuple[Floats, Floats]:
    """The digits of 1 in base β, and its images 1, T(1), ..., until the rest is below rounding."""
    digits: list[float] = []
    images, weight = [1.0], 1 / slope
    while True:
        digit, rest = divmod(slope * images[-1], 1)
        if weight * min(rest, 1 - rest) < 2.0**-51 and digit + round(rest) > 0:
            return np.array([*digits, digit + round(rest)]), np.array(images)
        digits.append(digit)
        images.append(rest)
        weight /= slope
