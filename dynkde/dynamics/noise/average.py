"""Average the densities of the maps that a posterior allows, unless deconvolution does better."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import hadamard
from scipy.ndimage import gaussian_filter1d
from scipy.special import softmax

from dynkde.data.chunks import Floats
from dynkde.density import Density
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.interpolated.transition import MapTransition
from dynkde.dynamics.interpolated.ulam import even_mesh
from dynkde.dynamics.noise.posterior import MapPosterior
from dynkde.estimators.estimate import Estimate, Provenance
from dynkde.progress import progress
from dynkde.shapes.fit import ShapeReplicates
from dynkde.sums.images import fold

_DRAWS, _SHAPES = 16, 8  # maps, a size for Hadamard's matrix; and shapes, for a mean
_BINS, _LEAST_COUNT = 256, 4  # narrow enough to show spikes, yet never nearly empty
# These were set by simulation: see benchmarks/tuning/noise.py.
# In standard deviations. The mean of closer maps is sharper, as a median would be. But near a
# crisis, as at r = 4, only the further ones may suit the counts.
_SPREADS = 0.5, 1.0
_TEMPERATURE = 6.0  # the counts are no new data, so they only nudge the weights of the maps
_CHANCE, _PER_OVERFIT = 10.0, 3.0  # a true model seldom loses to a shape by so much log likelihood
_AT_BOUND = 0.4  # at a bound that the data reach, maps must scatter this much less than shapes


def average_maps(posterior: MapPosterior, shape: Estimate) -> Estimate:
    """The posterior's mean density, or the deconvolved `shape` if that is likely to be better."""
    made = shape.provenance_
    room = np.r_[made.data.low - shape.domain.low, shape.domain.high - made.data.high].min()
    is_free = bool(room > 3 * shape.noise)
    for spread in _SPREADS if is_free else _SPREADS[:1]:
        mean, scatter = _mean_density(posterior, spread, shape)
        if not _is_better(shape, mean, scatter, is_free):
            break
    else:
        return shape
    reason = f"a map explains the steps, and {shape.reason}"
    likeliest = posterior.at(np.zeros(posterior.size))
    made = replace(made, method="state-space model", reason=reason, dynamics=likeliest)
    # A map that overshoots and one that falls short both thin the density, so errors lean one way.
    replicates = partial(_replicates, posterior, made)
    return Estimate(mean, replace(made, replicates=replicates, mirrored=True))


def _mean_density(
    posterior: MapPosterior, spread: float, shape: Estimate
) -> tuple[PiecewiseDensity, float]:
    """Of maps that lie so many standard deviations from the fit; and their scatter, in L1."""
    # Balanced signs give a few maps the posterior's mean, and nearly the shape of its covariance.
    signs: Floats = hadamard(_DRAWS, float)[:, 1 + np.arange(posterior.size) % (_DRAWS - 1)]
    maps = [posterior.at(spread * each) for each in progress(signs, "running maps")]
    weights = _weigh(maps, shape.provenance_)
    edges = np.sort(np.concatenate([each.stationary().edges for each in maps]))
    edges = np.union1d(edges[:: _DRAWS // 2], edges[-1])  # twice as fine as one map's
    masses = np.diff([each.stationary().cdf(edges) for each in maps])
    mean = PiecewiseDensity(edges, weights @ masses / np.diff(edges), support=shape.domain)
    scatter = weights @ np.abs(masses - weights @ masses).sum(axis=1)
    return mean, float(scatter / np.sqrt(1.001 - weights @ weights))


def _is_better(shape: Estimate, mean: PiecewiseDensity, scatter: float, is_free: bool) -> bool:
    """Whether the counts refute the maps' mean, or a shape at a bound scatters as little, in L1."""
    made = shape.provenance_
    theirs, ours = _log_likelihoods([shape, mean], made)
    if is_free and ours > theirs - _CHANCE:
        return False
    assert isinstance(made.replicates, ShapeReplicates)
    shapes = list(made.replicates(_SHAPES, np.random.default_rng(0), features=False))
    # What a fit gains on its own draws, it also gains on the truth (as in the DIC).
    overfit = max(theirs - _log_likelihoods(shapes, made).mean(), 0)
    is_refuted = ours < theirs - _CHANCE - _PER_OVERFIT * overfit
    edges = np.r_[-np.inf, mean.edges[::2], np.inf]
    differences = np.diff([each.cdf(edges) for each in (mean, *shapes)] - shape.cdf(edges))
    apart, *moves = np.abs(differences).sum(axis=1)
    return bool(is_refuted or (not is_free and scatter > _AT_BOUND * min(apart, np.mean(moves))))


def _weigh(maps: list[MapTransition], made: Provenance) -> Floats:
    """How well each map's density suits the counts.

    The steps alone also allow maps in periodic windows, whose densities are nothing like the data.
    """
    return softmax(_log_likelihoods([each.stationary() for each in maps], made) / _TEMPERATURE)


def _replicates(
    posterior: MapPosterior, made: Provenance, count: int, rng: np.random.Generator
) -> Iterator[Estimate]:
    # Under faint noise the mesh's error is the larger one, and coarser meshes show it.
    meshes = progress(rng.uniform(0.5, 1, count), "running maps")
    maps = [posterior.at(rng.standard_normal(posterior.size), fineness) for fineness in meshes]
    for k in _weigh(maps, made).cumsum().searchsorted((np.arange(count) + 0.5) / count):
        yield Estimate(maps[k].stationary(), replace(made, dynamics=maps[k]))


def _log_likelihoods(densities: Sequence[Density], made: Provenance) -> Floats:
    """Of the counts in narrow bins, were the values independent draws with the noise added."""
    y = np.sort(fold(made.data.probe().points, densities[0].domain)[:, 0])
    stride = max(len(y) // _BINS, _LEAST_COUNT)
    edges = np.unique(made.data.ties[0].snap(y[stride:-stride:stride]))
    counts = np.diff(y.searchsorted(edges), prepend=0, append=len(y))
    levels = [_blurred(each, float(made.noise)).cdf(edges) for each in densities]
    return np.asarray(np.log(np.diff(levels, prepend=0, append=1).clip(0) + 0.01 / len(y)) @ counts)


def _blurred(density: Density, noise: float) -> Density:
    """The density after normal noise is added, and reflected or wrapped into the support."""
    domain, is_circle = density.domain, density.domain.periodic[0]
    ends = density.ppf([1e-9, 1 - 1e-9]) + np.array([-5, 5]) * noise
    low, high = np.r_[domain.low, domain.high] if is_circle else ends.clip(domain.low, domain.high)
    edges = even_mesh(low, high, noise / 3)  # which moves a pole by a small part of the noise
    if (cells := noise / (edges[1] - edges[0])) < 1:
        return density  # the mesh would blur it more than the noise does
    masses = np.diff(density.cdf(edges))
    masses = gaussian_filter1d(masses, cells, mode="wrap" if is_circle else "reflect")
    return PiecewiseDensity(edges, masses, support=domain)


def with_noise(estimate: Estimate) -> Estimate:
    """The estimate with the noise that it removed put back."""
    made = estimate.provenance_
    method, replicates = made.method if made.dynamics else "kde", partial(_noisy_replicates, made)
    density = _blurred(estimate.density_, float(np.max(made.noise)))
    return Estimate(density, replace(made, method=method, noise=0.0, replicates=replicates))


def _noisy_replicates(made: Provenance, count: int, rng: np.random.Generator) -> Iterator[Estimate]:
    for each in made.redraw(count, rng):
        yield with_noise(each if isinstance(each, Estimate) else Estimate(each, made))
