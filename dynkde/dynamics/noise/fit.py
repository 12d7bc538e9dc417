"""The density behind observation noise: from the dynamics, or by deconvolution."""

from dataclasses import replace

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.inputs import warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.dynamics.noise.average import average_maps, with_noise
from dynkde.dynamics.noise.flow import fit_flow
from dynkde.dynamics.noise.posterior import Separation, separate
from dynkde.estimators.estimate import Declined, Estimate
from dynkde.shapes.fit import fit_shape

_MISSTATED = 0.15  # the measured level is up to a tenth off, even from a long series
_SURE = 4.0  # standard errors


def fit_noisy(sample: Sample, domain: Support, noise: float | Floats | str) -> Estimate:
    """The density on `domain` of x, from observations of x + N(0, noise²).

    If the series is a noisy orbit of a one-dimensional map, its steps measure the noise and show
    the map. The answer is then that map's invariant density, unless the deconvolved one seems
    better. Otherwise a stated level is removed by deconvolution.

    Raises
    ------
    Declined
        If `noise` is "auto" and the data do not determine it.

    Warns
    -----
    UserWarning
        If the data plainly contradict a stated level, which is then overruled.
    """
    if sample.ndim > 1 and not isinstance(noise, str):
        return fit_flow(sample, domain, noise)
    stated = 0.0 if isinstance(noise, str) else float(np.max(noise))
    try:
        found = separate(sample, domain)
    except Declined as refusal:
        if not stated:
            raise Declined(f"the noise cannot be measured, so it stays: {refusal}") from None
        return fit_shape(sample, domain, stated)
    return _remove(found, sample, domain, stated)


def fit_noisy_orbit(sample: Sample, domain: Support, noise: float | str) -> Estimate:
    """`fit_noisy`, for a series that is an orbit of a map. No other model then does better.

    With `noise=0` the answer is the density of the recorded values, so the noise is put back.
    """
    found = separate(sample, domain)
    if not found.is_orbit:
        raise Declined("process noise, or a hidden coordinate, is too large a part of the steps")
    # A learned step cannot jump, and between bounds it follows a rough map worse than a shape does.
    if not (noise or found.posterior or found.has_jumps or domain.has_boundary):
        raise Declined("a map alone does not explain all of the steps")
    best = _remove(found, sample, domain, 0.0 if isinstance(noise, str) else noise)
    return best if noise else with_noise(best)


def _remove(found: Separation, sample: Sample, domain: Support, stated: float) -> Estimate:
    """The deconvolved density, or the model's if that does better. `stated` is 0 if unknown."""
    agrees = stated and abs(stated - found.noise) < _MISSTATED * found.noise + _SURE * found.error
    level = stated if stated and (agrees or not found.is_orbit) else found.noise
    if stated and level != stated:
        warn(f"the steps show {level / stated:.2f} times the stated noise, so that was used")
    shape = fit_shape(sample, domain, level, doubt=not (agrees or found.posterior))
    reason = "the noise " + ("is known" if shape.noise == stated else f"measures {shape.noise:.3g}")
    shape = Estimate(shape.density_, replace(shape.provenance_, reason=reason))
    return average_maps(found.posterior, shape) if found.posterior else shape
