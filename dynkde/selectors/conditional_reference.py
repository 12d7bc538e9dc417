"""The asymptotic error of a conditional estimate, and the reference rules that minimise it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import Polynomial, polyfit
from numpy.typing import ArrayLike

from dynkde.data.chunks import Floats
from dynkde.data.inputs import as_floats, positive
from dynkde.data.support import as_support

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(96)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2  # a mean over [0, 1]


@dataclass(frozen=True)
class Amise:
    """The Priestley-Chao estimator's asymptotic mean integrated squared error.

    AMISE = c1 / (n hx hy) + c2 hx⁴ + c3 hy⁴ + c4 hx² hy², for x uniform on an interval of
    `length` b − a. With E the mean over x, c1 = 2 R(K)² (b − a), c2 = E∫f_xx² dy / 4,
    c3 = E∫f_yy² dy / 4 and c4 = E∫f_xx f_yy dy / 2.

    Examples
    --------
    >>> from dynkde.selectors.conditional_reference import Amise
    >>> amise = Amise.of_normal(mean=[0, 2], sd=[0.5])
    >>> hx, hy = amise.bandwidth(100)
    >>> print(f"{hx:.3f} {hy:.3f} {amise(hx, hy, 100):.4f}")
    0.124 0.248 0.0774
    """

    c1: float
    c2: float
    c3: float
    c4: float
    length: float = 1.0

    def __call__(self, hx: ArrayLike, hy: ArrayLike, n: float) -> Floats:
        """The AMISE at these bandwidths, which broadcast."""
        hx, hy = as_floats(hx, "hx"), as_floats(hy, "hy")
        return (
            self.c1 / (n * hx * hy) + self.c2 * hx**4 + self.c3 * hy**4 + self.c4 * (hx * hy) ** 2
        )

    def bandwidth(self, n: float) -> tuple[float, float]:
        """The (hx, hy) of least AMISE, with hx at most half the design, as a flat mean needs."""
        n, widest = positive("n", n), self.length / 2
        if self.c2 > 0:
            ratio = (self.c3 / self.c2) ** 0.25
            curvature = 4 * self.c3 + 2 * self.c4 * ratio**2
            if self.c1 * ratio**5 < n * curvature * widest**6:
                hy = (self.c1 / (n * ratio * curvature)) ** (1 / 6)
                return float(ratio * hy), float(hy)
        unit = (self.c1 / (4 * self.c3 * n * widest)) ** 0.2  # the best hy if c4 were zero
        roots = np.roots([1, 0, self.c4 * widest**2 / (2 * self.c3 * unit**2), 0, 0, -1])
        return widest, float(unit * roots[np.isreal(roots)].real.max())

    @classmethod
    def of_density(
        cls,
        pdf: Callable[[Floats, Floats], Floats],
        support_x: tuple[float, float],
        range_y: tuple[float, float],
    ) -> "Amise":
        """The constants of any smooth `pdf(y, x)`, by differences and quadrature.

        `pdf` must broadcast, and `range_y` must hold nearly all of its mass at every x.
        """
        (a, b), (low, high) = _interval(support_x), _interval(range_y)
        x, y = a + (b - a) * _NODES[:, None], np.linspace(low, high, 2001)
        dx, dy, f = 1e-4 * (b - a), 1e-5 * (high - low), pdf(y, x)
        f_xx = (pdf(y, x + dx) - 2 * f + pdf(y, x - dx)) / dx**2
        f_yy = (pdf(y + dy, x) - 2 * f + pdf(y - dy, x)) / dy**2
        terms = (f_xx**2, f_yy**2, f_xx * f_yy)
        return cls._of_integrals(b - a, *np.asarray(np.trapezoid(terms, y)))

    @classmethod
    def of_normal(
        cls, mean: ArrayLike, sd: ArrayLike, support_x: tuple[float, float] = (0, 1)
    ) -> "Amise":
        """The constants of N(m(x), σ(x)²), for a polynomial m and a constant or linear σ.

        Coefficients run from the constant term up. Where σ falls below a tenth of its mean
        size, as a fitted line can, it is held there.
        """
        a, b = _interval(support_x)
        x, m, sigma = a + (b - a) * _NODES, Polynomial(as_floats(mean)), Polynomial(as_floats(sd))
        if sigma.degree() > 1 or not sigma(x).max() > 0:
            raise ValueError(f"sd must be a constant or a line, positive somewhere; got {sd!r}")
        m1, m2, s1 = m.deriv()(x), m.deriv(2)(x), sigma.deriv()(x)
        s = np.maximum(sigma(x), 0.1 * (_WEIGHTS @ np.abs(sigma(x))))
        xx = (12 * m1**4 + 84 * m1**2 * s1**2 + 57 * s1**4) / (32 * s**5)
        xx += m2**2 / (4 * s**3) - 3 * m1 * m2 * s1 / (2 * s**4)
        terms = (xx, 3 / (8 * s**5), (6 * m1**2 - 9 * s1**2) / (16 * s**5))
        return cls._of_integrals(b - a, *(term / np.sqrt(np.pi) for term in terms))

    @classmethod
    def _of_integrals(cls, length: float, *integrals: Floats) -> "Amise":
        xx, yy, xy = (float((_WEIGHTS * each).sum()) for each in integrals)
        return cls(length / (2 * np.pi), xx / 4, yy / 4, xy / 2, length)


def fit_reference(
    x: Floats, y: Floats, masses: Floats, design: tuple[float, float], rule: str
) -> Amise:
    """The AMISE of a fitted normal model: "ref1" has linear m and σ, "ref2" quadratic m."""
    t, length = x - design[0], design[1] - design[0]

    def fit(values: Floats, degree: int) -> Floats:
        return np.asarray(polyfit(t, values, degree, full=True, w=np.sqrt(masses))[0])

    y = y - masses @ y
    mean = fit(y, 1 if rule == "ref1" else 2)
    residuals = y - Polynomial(mean)(t)
    if masses @ residuals**2 <= 1e-20 * (masses @ y**2):
        raise ValueError(f"y is an exact polynomial in x, so {rule!r} has no spread to work from")
    # A normal residual has E|e| = σ √(2/π).
    spread = fit(np.abs(residuals) * np.sqrt(np.pi / 2), 1)
    sd = spread if rule == "ref1" else np.sqrt([masses @ residuals**2])
    return Amise.of_normal(mean, sd, (0, length))


def _interval(ends: tuple[float, float]) -> tuple[float, float]:
    box = as_support(ends)
    if np.isinf(box.high - box.low).any():
        raise ValueError(f"the interval must be finite; got {ends!r}")
    return float(box.low[0]), float(box.high[0])
