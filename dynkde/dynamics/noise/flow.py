"""Deconvolution in several dimensions, without dynamics: move the rows back, and smooth them.

Adding normal noise is diffusion, which moves probability as the velocity −½ ∇ log p would. A
normal mixture fitted to the noisy rows gives p at every stage, since taking noise away only takes
variance from each component. Running that flow backwards leaves rows whose law has no noise.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import softmax

from dynkde.data.chunks import CHUNK, Floats, slices
from dynkde.data.inputs import as_sample, warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.estimators.mixture import GaussianMixture, fit_mixture
from dynkde.progress import progress
from dynkde.smoother import smooth
from dynkde.sums.images import fold, fold_sample

_STEPS = 8  # of the flow; each is exact for a lone component
_LEAST_LEFT = 0.25  # of a component's variance, so that a level stated too high makes no spikes
_SURE = 3.0  # standard errors
_REACH = 8  # noise carries no point further than this many standard deviations
_MIRRORED = 2.0  # standard deviations of the data beyond a bound, for the mixture to run on into
_MOST_ROWS, _MOST_BOUNDED = 2**15, 4  # each bounded column may triple the rows of the mixture
_ROWS_PER_AXIS = 10  # fewer cannot fix a covariance
_FLAT = 2.0  # over √n: about the L1 error of the simplest estimate that is not flat
_FLOWS = 10  # that the replicates share, since each costs a whole fit


def fit_flow(sample: Sample, domain: Support, noise: float | Floats) -> Estimate:
    """The density of x, from rows of x plus independent normal noise on each axis."""
    if np.sum(np.isfinite(domain.low) | np.isfinite(domain.high)) > _MOST_BOUNDED:
        raise Declined(f"at most {_MOST_BOUNDED} columns may have bounds")
    beyond = np.maximum(domain.low - sample.low, sample.high - domain.high)
    if np.any((beyond > _REACH * noise) & ~domain.periodic):
        raise Declined("some points lie further outside the support than the noise can explain")
    if sample.size < _ROWS_PER_AXIS * sample.ndim:
        raise Declined(f"it takes {_ROWS_PER_AXIS * sample.ndim} distinct rows")
    if np.any(sample.probe().points.std(axis=0) < noise / 2):
        raise Declined("it is far larger than a column's standard deviation")
    # Folding into the support commutes with adding the noise.
    rows = fold_sample(sample.untied, domain)
    if domain.has_boundary and _is_flat(plain := smooth(domain.admit(rows), domain), noise):
        reason = "the folded rows are so even that the noise leaves their density as it is"
        made = replace(plain.provenance_, method="deconvolution", reason=reason, noise=noise)
        return Estimate(plain.density_, made)
    noise = _credible(noise, _fit_with_images(rows, domain, 0.0), sample.size)
    mixture = _fit_with_images(rows, domain, noise)
    made = Provenance(
        "deconvolution",
        f"the rows were moved back along a mixture of {len(mixture.weights)} normal law(s)",
        sample,
        replicates=partial(_replicates, rows, domain, noise),
        noise=noise,
    )
    return Estimate(smooth(_move_back(rows, mixture, domain, noise), domain).density_, made)


def _is_flat(plain: Estimate, noise: float | Floats) -> bool:
    """Whether more noise would change the estimate by less than its sampling error.

    A mixture follows a flat density only with ripples, which the flow would then deepen.
    """
    rows = plain.provenance_.data
    x, steps = rows.probe(256).points, np.sqrt(rows.ndim) * noise * np.eye(rows.ndim)
    blurred = np.mean([plain.pdf(fold(x + step, plain.domain)) for step in (*steps, *-steps)], 0)
    return bool(np.abs(blurred / plain.pdf(x) - 1).mean() < _FLAT / np.sqrt(rows.size))


def _credible(noise: float | Floats, free: GaussianMixture, size: float) -> float | Floats:
    """The stated noise, unless most of a mixture fitted without it is plainly narrower."""
    narrowest = np.linalg.eigvalsh(free.covariances / np.outer(noise, noise))[:, 0]
    usual = np.quantile(narrowest, 0.5, weights=free.weights, method="inverted_cdf")
    if usual > 1 - _SURE * np.sqrt(2 * len(narrowest) / min(size, _MOST_ROWS)):
        return noise
    factor = float(np.sqrt(usual / 2))  # the data cannot say how signal and noise share the rest
    warn(f"the data are sharper than the stated noise allows, so {factor:.2f} of it was used")
    return factor * noise


def _fit_with_images(rows: Sample, domain: Support, noise: float | Floats) -> GaussianMixture:
    """A mixture for the rows and their images across the bounds, which it then need not model."""
    rows = rows.probe(_MOST_ROWS)
    points, masses = rows.points, rows.masses
    for axis, reach in enumerate(_MIRRORED * points.std(axis=0)):
        x, low, high = points[:, axis], domain.low[axis], domain.high[axis]
        is_circle = domain.periodic[axis]
        images = [x + high - low, x + low - high] if is_circle else [2 * low - x, 2 * high - x]
        places = np.concatenate([x, *images])
        kept = np.flatnonzero((places > low - reach) & (places < high + reach))
        points, masses = points[kept % len(x)], masses[kept % len(x)]
        points[:, axis] = places[kept]
    return fit_mixture(rows if domain.is_everything else as_sample(points, masses), noise)


def _move_back(
    rows: Sample, mixture: GaussianMixture, domain: Support, noise: float | Floats
) -> Sample:
    """At each step every component shrinks a little, and draws its share of each row with it."""
    clean, axes = np.linalg.eigh(mixture.covariances / np.outer(noise, noise))
    left, means = np.maximum(clean, _LEAST_LEFT * (clean + 1)), (mixture.means / noise)[:, :, None]
    stages = np.linspace(clean + 1, left, _STEPS + 1)[..., None]
    x = rows.points.T / np.reshape(noise, (-1, 1))
    for part in progress(slices(len(rows), CHUNK // len(means)), "removing noise"):
        for wide, narrow in zip(stages[:-1], stages[1:], strict=True):
            z = axes.mT @ (x[:, part] - means)
            logs = np.log(mixture.weights[:, None]) - np.sum(np.log(wide) + z**2 / wide, axis=1) / 2
            pulls = axes @ (z * (np.sqrt(narrow / wide) - 1))
            x[:, part] += np.einsum("kn,kdn->dn", softmax(logs, axis=0), pulls)
    return rows.moved(fold(x.T * noise, domain))


def _replicates(
    rows: Sample, domain: Support, noise: float | Floats, count: int, rng: np.random.Generator
) -> Iterator[Density]:
    """Bootstrap the mixture a few times, and within each flow the smoothing of the moved rows."""
    for share in filter(len, np.array_split(np.arange(count), _FLOWS)):
        moved = _move_back(rows, _fit_with_images(rows.resample(rng), domain, noise), domain, noise)
        yield from smooth(moved, domain).provenance_.redraw(len(share), rng)
