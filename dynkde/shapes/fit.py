"""The entry point of the shape engine: from a sample to an estimate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats, without_caches
from dynkde.data.inputs import as_sample, warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import Mixture
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.estimators.kernel_density import KernelDensity
from dynkde.kernels import GAUSSIAN
from dynkde.selectors.problem import warn_of_point_masses
from dynkde.shapes.average import Cluster, average_shapes, median
from dynkde.shapes.cells import find_cuts, histogram, sketch
from dynkde.shapes.deconvolution import check_noise, choose_level, push_forward
from dynkde.shapes.features import select_features
from dynkde.shapes.observation import REACH, find_poles, observe
from dynkde.shapes.outline import outline
from dynkde.shapes.sandwich import Sandwich

# Numbers of cells, each with the most terms that it resolves well; a fit with more tries the next.
_CELLS = {192: 35, 384: 62, 768: 192}
_FEWEST_VALUES = 8  # fewer counts cannot choose among the families
_COARSE = 40  # rounded values; with more, a curve through their shares is close enough
_FEWEST_POINTS = 70  # effectively independent ones; with fewer, a kernel does better
_FEWEST_IN_CLUSTER = 10  # independent rows; fewer are a tail, not a cluster
_BUMP = 0.02  # a point mass is drawn this wide, as a share of the rest's interquartile range
# Evidence drops terms that are real but faint, so a replicate's series is longer by a Pareto
# share with this index: by two fifths in the median, and doubled one time in four.
_UNDERSMOOTHING = 2


def fit_shape(sample: Sample, domain: Support, noise: float = 0.0, doubt: bool = True) -> Estimate:
    """The density on `domain` of one-dimensional x, from observations of x + N(0, noise²).

    The data are counted in bins. The counts are Poisson with mean A·m, where m holds the density's
    masses in cells, and the observation matrix A rounds and blurs. Smooth curves and step
    functions for m are averaged by their evidence. With `doubt`, a level of noise that the data
    contradict is overruled, with a warning.

    Returns
    -------
    Estimate
        Its `noise` is the level that was removed, and its replicates come from the posterior.

    Raises
    ------
    Declined
        If, without noise, the data are too few or too coarse to show a shape.
    ValueError
        If noise of this size cannot have produced the data.

    Examples
    --------
    >>> import dynkde as dk
    >>> from dynkde.data.inputs import as_sample
    >>> system = dk.maps.logistic()
    >>> sample = as_sample(system.orbit(2000, noise=0.02, rng=0))
    >>> estimate = fit_shape(sample, system.density.domain, 0.02)
    >>> dk.density_error(estimate, system.density) < 0.05
    True
    """
    if sample.ndim > 1:
        raise Declined("a shape is fitted in one dimension only")
    if noise:
        sample = domain.admit(sample) if domain.periodic[0] else sample
        check_noise(sample, domain, noise)
    heaps = sample.ties[0].point_masses
    clusters, level = _fit_clusters(sample, domain, noise, doubt)
    warn_of_point_masses(heaps)
    if level != noise:
        warn(f"the data suggest {level / noise:.2f} times the stated noise, so that level was used")
    # Through noise the posterior is far from normal, and its median has the least L1 error.
    masses = [median(each.posterior) if noise else each.posterior.masses for each in clusters]
    method, reason = ("deconvolution", "the noise is known") if noise else ("kde", "")
    replicates = ShapeReplicates(sample, domain, level)
    replicates.clusters = clusters
    made = Provenance(method, reason, sample, replicates=replicates, noise=level)
    return Estimate(_assemble(heaps, domain, clusters, masses), made)


def _continuous_part(sample: Sample, domain: Support) -> tuple[Sample, float]:
    """The rows that lie on no point mass, and how many independent ones they are worth."""
    heaps = sample.ties[0].point_masses
    rows = domain.admit(sample.untied) if domain.periodic[0] else sample.untied
    worth = sample.size / sample.memory.shape * (1 - sum(heaps.values()))
    if heaps and worth >= 1:
        rows = rows.where(lambda piece: ~np.isin(piece[:, 0], list(heaps)))
    return rows, worth


def _fit_clusters(
    sample: Sample, domain: Support, noise: float, doubt: bool
) -> tuple[list[Cluster], float]:
    """A fit to each well-separated part of the data, and the level of noise that it assumes."""
    ties, periodic = sample.ties[0], bool(domain.periodic[0])
    rows, worth = _continuous_part(sample, domain)
    if worth < (1 if noise else _FEWEST_POINTS) or rows.low[0] == rows.high[0]:
        raise Declined("the data are too few to show a shape")
    ordered, bounds = sketch(rows), np.append(domain.low, domain.high)
    fewest = 2 + int(_FEWEST_IN_CLUSTER * len(ordered) / worth)
    cuts = [] if periodic else find_cuts(ordered, REACH * noise, fewest)
    parts = list(pairwise([-np.inf, *cuts, np.inf]))

    @cache
    def fit(
        part: tuple[float, float], size: int, level: float, *poles: tuple[bool, ...]
    ) -> Cluster:
        values = ordered[(ordered > part[0]) & (ordered < part[1])]
        if values[0] == values[-1]:
            raise Declined("a far cluster holds a single value")
        data = histogram(rows, values, np.clip(part, *bounds), size, ties, worth, periodic)
        if len(data.seen) < _FEWEST_VALUES and not noise:
            raise Declined("the data are too coarse to show a shape")
        counts = observe(data, level, periodic, *poles)
        counts = counts._replace(most_terms=min(size // 4, len(counts.edges) - 2))
        return Cluster(data, counts, average_shapes(counts))

    if noise and doubt:
        noise = choose_level(noise, lambda level: [fit(part, min(_CELLS), level) for part in parts])
    clusters = []
    for part in parts:
        size = next(
            size for size, most in _CELLS.items() if fit(part, size, noise).posterior.terms <= most
        )
        cluster = fit(part, size, noise)
        poles = find_poles(cluster.counts.edges, cluster.posterior.masses, noise)
        clusters.append(fit(part, size, noise, poles) if noise and any(poles) else cluster)
    if noise and len(clusters) == 1 and rows.weights is None:
        clusters = [push_forward(rows, clusters[0])]
    return clusters, noise


def _assemble(
    heaps: dict[float, float], domain: Support, clusters: list[Cluster], masses: list[Floats]
) -> Density:
    """Mix the clusters' densities, and a narrow bump for each point mass."""
    pairs = zip(clusters, masses, strict=True)
    parts, shares = zip(*(outline(*pair, domain) for pair in pairs), strict=True)
    density = parts[0] if len(parts) == 1 else Mixture(parts, shares)
    if not heaps:
        return density
    places = as_sample(np.clip(list(heaps), domain.low, domain.high), list(heaps.values()))
    bumps = KernelDensity(places, GAUSSIAN, _BUMP * np.diff(density.ppf([0.25, 0.75])), domain)
    return Mixture([density, bumps], [1 - sum(heaps.values()), sum(heaps.values())])


@dataclass(eq=False)
class ShapeReplicates:
    """Draws from the posterior, rescaled for the series's memory and given local features."""

    sample: Sample
    domain: Support
    noise: float

    def __getstate__(self) -> dict[str, Any]:
        return without_caches(self)

    @cached_property
    def clusters(self) -> list[Cluster]:
        """The fits, which are made again after pickling."""
        return _fit_clusters(self.sample, self.domain, self.noise, doubt=False)[0]

    def __call__(
        self, count: int, rng: np.random.Generator, features: bool = True
    ) -> Iterator[Density]:
        sample, clusters = self.sample, self.clusters
        if not self.noise and sum(len(each.data.seen) for each in clusters) < _COARSE:
            # A trace of noise gives cells finer than the rounding, and so doubt within each step.
            clusters = _fit_clusters(sample, self.domain, sample.ties[0].step / 100, False)[0]
        sandwich = Sandwich.of(*_continuous_part(sample, self.domain), rng)
        fitted = np.concatenate([each.posterior.masses for each in clusters])
        ends = np.cumsum([len(each.posterior.masses) for each in clusters])[:-1]
        searches = [select_features(each.counts, each.posterior) for each in clusters if features]
        heaps, visits = sample.ties[0].point_masses, sample.size / sample.memory.shares
        for _ in range(count):
            stages = [own[rng.choice(len(own), p=weights)] for own, weights in searches]
            draws = [each.draw for each in stages] or [each.posterior.draw for each in clusters]
            extra = rng.pareto(_UNDERSMOOTHING)
            masses = [draw(rng, extra) for draw in draws]
            factors = sandwich.factors(fitted, np.concatenate(masses), rng)
            for k, stage in enumerate(stages):
                masses[k] = stage.add_tips(masses[k], rng)
            masses = np.split(np.concatenate(masses) * factors, ends)
            drawn = rng.dirichlet(visits * np.array([1 - sum(heaps.values()), *heaps.values()]))
            yield _assemble(dict(zip(heaps, drawn[1:], strict=True)), self.domain, clusters, masses)
