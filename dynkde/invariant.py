"""The one call that picks the best estimator for a series."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dynkde.data.chains import warn_if_chains_disagree
from dynkde.data.inputs import positive
from dynkde.data.sample import Sample
from dynkde.data.series import as_series
from dynkde.data.support import Support, as_support
from dynkde.dynamics.chains.equilibrium import fit_equilibrium
from dynkde.dynamics.cycle import fit_cycle
from dynkde.dynamics.interpolated.fit import fit_interpolated
from dynkde.dynamics.learned.fit import fit_learned
from dynkde.dynamics.noise.fit import fit_noisy, fit_noisy_orbit
from dynkde.estimators.estimate import Declined, Estimate
from dynkde.smoother import smooth
from dynkde.sums.images import fold_sample

_SLIGHT_NOISE = 1e-5  # as a share of the range; an interpolated map survives no more


def invariant_density(
    x: ArrayLike,
    support: Any = None,
    noise: float | str = 0.0,
    groups: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    periodic: Any = False,
    nan_policy: str = "raise",
) -> Estimate:
    r"""Estimate the long-run density of a series, using its dynamics where they can be trusted.

    The answer is the fixed point :math:`f = \mathcal L f` of a model of one step, if one suits the
    data. These are tried in turn, and the first that the data do not contradict is taken.

    ``"cycle"``
        The series repeats itself, with a period of 2 to 32.
    ``"interpolated map"``
        Each value fixes the next, as on a noise-free chaotic orbit in one dimension.
    ``"Markov model"``
        The runs are too short, or too slow, to have settled.
    ``"state-space model"``
        A map in one dimension is seen through observation noise.
    ``"learned step"``
        The last few values predict the next in a nonlinear way: maps and flows with up to nine
        columns, single coordinates of them, and chaos with noise. This takes a few seconds.

    Otherwise the answer is that of `KDE(support=support)`, or a deconvolution if there is `noise`.
    On a line with no bound, that kernel sum is blended with a fitted shape.

    Parameters
    ----------
    x
        The series in time order, of shape `(n,)` or `(n, d)`.
    support
        `(low, high)`, or one such pair for each axis; None stands for an infinite end.
    noise
        With 0, the density is that of the recorded values. Otherwise it is that of the states
        behind normal observation noise: give its standard deviation, or `"auto"` to find it from
        the dynamics. Where they do not show it, `"auto"` removes nothing.
    groups
        One label for each row, to tell several orbits apart.
    sample_weight
        A weight for each row. Unequal weights ask for a density other than the one that the
        dynamics keep, so the dynamics are not used.
    periodic
        Whether the support's ends are glued together, as for an angle.
    nan_policy
        `"omit"` leaves out missing values, without joining across the hole.

    Returns
    -------
    Estimate
        A `Density`, with the `method` that was taken, a `reason` that also says what was tried,
        the `noise` that was removed, and the model as `dynamics`, or None.

    Raises
    ------
    ValueError
        If the data are not finite numbers, lie outside the support, or have no spread.

    Warns
    -----
    UserWarning
        If the data plainly contradict the stated `noise`, which is then overruled, or if they
        cannot show how the mass is shared between regions.

    Notes
    -----
    A strange attractor has no volume, so it has no density in its full space. There `marginal` and
    `expect` describe the attractor itself, and `pdf` the attractor blurred by a narrow kernel.

    Examples
    --------
    >>> import dynkde as dk
    >>> system = dk.maps.logistic()
    >>> x = system.orbit(1000, rng=0)
    >>> estimate = dk.invariant_density(x)
    >>> estimate.method, dk.density_error(estimate, system.density) < 0.001
    ('interpolated map', True)
    >>> dk.invariant_density(sorted(x)).method
    'kde'
    >>> henon = dk.invariant_density(dk.maps.henon().orbit(500, 0.01, rng=0), noise="auto")
    >>> print(henon.method, henon.noise.round(2), f"{henon.dynamics.lyapunov():.1f}")
    learned step [0.01 0.01] 0.4
    """
    if not isinstance(noise, str):
        noise = positive("noise", noise, or_zero=True)
    elif noise != "auto":
        raise ValueError(f'noise must be zero, a standard deviation or "auto"; got {noise!r}')
    sample = as_series(x, sample_weight, groups, nan_policy)
    domain = as_support(support, periodic, sample.ndim)
    if not noise:
        sample = domain.admit(sample)
    tried = [] if sample.weights is None else ["no dynamics (the weights are unequal)"]
    for name, candidate in _candidates(sample, domain, noise):
        try:
            best = candidate()
            break
        except Declined as refusal:
            tried.append(f"no {name} ({refusal})")
    else:
        if noise and noise != "auto":
            raise ValueError(f"the noise cannot be removed: {'; '.join(tried)}")
        warn_if_chains_disagree(sample, domain)
        best = smooth(fold_sample(sample, domain) if noise else sample, domain, always_blend=True)
    reason = "; ".join(filter(None, [best.reason, *tried]))
    return Estimate(best.density_, replace(best.provenance_, reason=reason))


def _candidates(
    sample: Sample, domain: Support, noise: float | str
) -> Iterator[tuple[str, Callable[[], Estimate]]]:
    """The methods that may suit these data, those that gain most first."""
    stated = 0.0 if isinstance(noise, str) else noise
    if sample.weights is None:
        if stated <= _SLIGHT_NOISE * np.max(sample.high - sample.low):
            clean = fold_sample(sample, domain) if noise else sample
            yield "cycle", lambda: fit_cycle(clean, domain)
            if sample.ndim == 1:
                yield (
                    "interpolated map",
                    lambda: fit_interpolated(clean, domain, splines_follow=True),
                )
        if not noise:
            # Its whole purpose is to differ from the rows, so it is not judged against them.
            yield "Markov model", lambda: fit_equilibrium(sample, domain)
        if sample.ndim == 1:
            yield "state-space model", lambda: fit_noisy_orbit(sample, domain, noise)
        yield "learned step", lambda: fit_learned(sample, domain, noise)
    if noise:
        yield "deconvolution", lambda: fit_noisy(sample, domain, noise)
