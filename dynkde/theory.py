"""What the theory of Hang, Steinwart, Feng and Suykens (2018) predicts.

Its rates are upper bounds whose constants are not known, so here each constant is 1. Compare them
with measurements by slope, never by height. Throughout, `gamma` is the mixing exponent: the
C-mixing coefficient at lag l is at most c₀ exp(−b l^γ).
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dynkde import kernels
from dynkde.data.chunks import Floats
from dynkde.data.inputs import as_floats, choose, count, positive
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity

MAX_CELLS = 2**22  # 34 MB
_CELLS_PER_BANDWIDTH = 64  # so fine that binning adds nothing visible to the smoothing


@dataclass(frozen=True)
class Rate:
    r"""A bandwidth schedule and the error that it guarantees, as `rate` makes them.

    With :math:`a_n = (\log n)^{(2+\gamma)/\gamma} / n`, each has the form
    :math:`a_n^p (\log n)^q`.

    Attributes
    ----------
    bandwidth_exponent, error_exponent
        The powers p. Up to logarithms, the slope against n on log axes is −p.
    bandwidth_log_exponent, error_log_exponent
        The powers q.
    gamma
        The mixing exponent.

    Examples
    --------
    >>> import dynkde as dk
    >>> lipschitz = dk.theory.rate(alpha=1)
    >>> print(f"{lipschitz.error(10**6):.3f} {lipschitz.error(10**6, logs=False):.3f}")
    0.138 0.010
    """

    bandwidth_exponent: float
    error_exponent: float
    bandwidth_log_exponent: float = 0.0
    error_log_exponent: float = 0.0
    gamma: float = 1.0

    def bandwidth(self, n: ArrayLike, logs: bool = True) -> Floats:
        """The schedule at `n`; without `logs`, the bare power of n."""
        return self._at(n, self.bandwidth_exponent, self.bandwidth_log_exponent, logs)

    def error(self, n: ArrayLike, logs: bool = True) -> Floats:
        """The bound at `n`; without `logs`, the bare power of n."""
        return self._at(n, self.error_exponent, self.error_log_exponent, logs)

    def _at(self, n: ArrayLike, power: float, log_power: float, logs: bool) -> Floats:
        sizes = _as_sizes(n)
        log_power += power * (1 + 2 / self.gamma)
        return sizes**-power * np.log(sizes) ** (log_power if logs else 0)


def rate(
    alpha: float = 1.0,
    d: int = 1,
    tail: str = "compact",
    eta: float | None = None,
    gamma: float = 1.0,
) -> Rate:
    r"""The L¹ rate of Theorem 8. With a compact support it is also Theorem 9's uniform rate.

    ============  ===========================  ==================================================
    `tail`        :math:`P(\|x\| > r)`         Error
    ============  ===========================  ==================================================
    compact       0 for large r                :math:`a_n^{\alpha/(2\alpha+d)}`
    exponential   :math:`\exp(-a r^\eta)`      the same, times a power of :math:`\log n`
    polynomial    :math:`r^{-\eta d}`          :math:`a_n^{\alpha\eta/((1+\eta)(2\alpha+d)-\alpha)}`
    ============  ===========================  ==================================================

    Parameters
    ----------
    alpha
        The density's Hölder exponent, at most 1.
    d
        The dimension.
    tail, eta
        The kind of tail, and its exponent η if the support is not compact.
    gamma
        The mixing exponent; 1 for exponential mixing.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.theory.rate(alpha=0.5)  # doctest: +ELLIPSIS
    Rate(bandwidth_exponent=0.5, error_exponent=0.25, ...)
    >>> dk.theory.rate(tail="polynomial", eta=2).error_exponent
    0.25
    """
    alpha, d, gamma = _as_alpha(alpha), count("d", d), positive("gamma", gamma)
    balance = 2 * alpha + d
    if choose("tail", tail, ("compact", "exponential", "polynomial")) == "compact":
        if eta is not None:
            raise ValueError('eta describes a tail: pass tail="exponential" or "polynomial" too')
        return Rate(1 / balance, alpha / balance, gamma=gamma)
    eta = positive("eta", eta)
    if tail == "exponential":
        volume = d / eta / balance  # the ball that holds the data has radius (log n)^(1/η)
        return Rate(1 / balance, alpha / balance, -volume, volume * (alpha + d), gamma)
    divisor = (1 + eta) * balance - alpha
    return Rate((1 + eta) / divisor, alpha * eta / divisor, gamma=gamma)


def bernstein_radius(
    n: ArrayLike, tau: float, sd: float, bound: float, gamma: float = 1.0
) -> Floats:
    r"""The distance from 0 that a mean of n centred terms exceeds with probability at most 4e^-τ.

    For terms with standard deviation s and absolute values up to B, Theorem 23 gives

    .. math:: \sqrt{\frac{8 L s^2 \tau}{n}} + \frac{8 L B \tau}{3n}, \quad L = (\log n)^{2/\gamma},

    once n is past a threshold that depends on the process and on the terms' seminorm.

    Examples
    --------
    >>> import dynkde as dk
    >>> print(f"{dk.theory.bernstein_radius(10**6, tau=6, sd=0.3, bound=0.5):.4f}")
    0.0302
    """
    sizes = _as_sizes(n)
    share = 8 * positive("tau", tau) * np.log(sizes) ** (2 / positive("gamma", gamma)) / sizes
    return positive("sd", sd, or_zero=True) * np.sqrt(share) + positive("bound", bound) * share / 3


def smoothed(density: Density, bandwidth: float, kernel: str = "gaussian") -> Density:
    r"""The mean of the kernel estimate, :math:`f_{P,h} = K_h * f`, in one dimension.

    It is computed from the distribution function on cells of width h / 64, so jumps and poles are
    no obstacle. The density's extent may span at most 65,000 bandwidths.

    Examples
    --------
    >>> import dynkde as dk
    >>> dk.theory.smoothed(dk.maps.doubling().density, 0.05).pdf([0, 0.5]).round(4).tolist()
    [0.5, 1.0]
    """
    shape, width = kernels.get(kernel), positive("bandwidth", bandwidth) / _CELLS_PER_BANDWIDTH
    if density.ndim != 1:
        raise ValueError(f"smoothed needs one dimension; this density has {density.ndim}")
    low, high = np.ravel(density.extent())
    cells = math.ceil((high - low) / width)
    if cells > MAX_CELLS:
        raise ValueError(
            f"the density spans {(high - low) / bandwidth:,.0f} bandwidths; the limit is 65,000"
        )
    reach = math.ceil(shape.reach() * _CELLS_PER_BANDWIDTH)
    masses = np.diff(density.cdf(low + width * np.arange(cells + 1)))
    weights = np.diff(shape.cdf(np.arange(-reach - 1, reach + 2) / _CELLS_PER_BANDWIDTH))
    values = np.convolve(masses, weights)
    nodes = low + width * (np.arange(len(values)) - reach)
    return PiecewiseDensity.through(nodes, values, support=(None, None))


def rough_density(alpha: float) -> Density:
    r"""A density on [0, 1] that is α-Hölder and no smoother, at scales down to 2^-15.

    .. math:: f(u) \propto \sum_{k=0}^{14} 2^{-k\alpha} \sin^2(2^k \pi u)

    A single cusp would not test a rate, since it affects too little of the mass. This one, of
    Weierstrass's kind, is rough everywhere. It falls to 0 at both ends, so it is Hölder on the
    whole line.

    Examples
    --------
    >>> import dynkde as dk
    >>> print(f"{dk.theory.rough_density(0.5).cdf(0.5):.3f}")
    0.500
    """
    u, scales = np.linspace(0, 1, 2**15 + 1), 2.0 ** np.arange(15)
    waves = np.sin(np.pi * np.outer(u, scales)) ** 2
    return PiecewiseDensity.through(u, waves @ scales ** -_as_alpha(alpha))


def _as_alpha(alpha: float) -> float:
    if positive("alpha", alpha) > 1:
        raise ValueError(f"alpha is a Hölder exponent, so it must be at most 1; got {alpha!r}")
    return float(alpha)


def _as_sizes(n: ArrayLike) -> Floats:
    sizes = as_floats(n, "n")
    if not np.all(np.isfinite(sizes) & (sizes >= 2)):
        raise ValueError(f"n must hold sample sizes of at least 2; got {n!r}")
    return sizes
