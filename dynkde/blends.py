"""Stacking: a blend of a few estimates, weighted on held-out rows.

No one kernel suits a thin attractor, a correlated cloud and a basin with sparse tails. So the
candidates are a kernel sum, whose kernel may follow the covariance and widen where data are few,
and normal mixtures, which need far fewer rows wherever they fit. On a line they are a kernel sum
and a fitted shape, which finds edges and follows tails.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.density import Density
from dynkde.distributions import Mixture
from dynkde.estimators.estimate import Declined, Estimate, Provenance, bootstrap
from dynkde.estimators.mixture import GaussianMixture, fit_mixture
from dynkde.estimators.smoothing import Smoothing, matrix_root
from dynkde.estimators.transformed import NormalScores, Transformed, truncate
from dynkde.estimators.variable import VariableSmoothing, local_widths
from dynkde.progress import progress
from dynkde.selectors.automatic import best_multiple
from dynkde.selectors.held_out import Folds, stack
from dynkde.selectors.rules import normal_factor
from dynkde.selectors.selection import Selection
from dynkde.shapes.fit import fit_shape
from dynkde.sums.images import fold

_BUMP = 0.02  # of the interquartile range: the width of a point mass, as on a line
_SINGULAR = 1e10  # a condition number that only a column computed from the others gives
_SCORED_ON_LINE = 2**11  # rows; there they cost little, and the candidates differ less
_MOST_ROWS = 2**17  # for a mixture and for replicates; more would cost seconds each
_LEAST_WEIGHT = 0.03  # a smaller share changes nothing, and would cost time at every call


def blend(sample: Sample, plain: Smoothing, selection: Selection) -> Estimate:
    """Stack the candidates. `plain` has a bandwidth for each axis, which `selection` chose.

    Raises `Declined` if the rows have no density in their full space, or no covariance in float64.
    """
    domain, rows = plain.domain, _without_point_masses(sample, plain.domain)
    is_line = sample.ndim == 1
    folds = Folds(rows, domain, _SCORED_ON_LINE) if is_line else Folds(rows, domain)
    kernels = dict([("kde", plain) if is_line else _best_kernel(rows, folds, plain)])
    if domain.has_boundary:
        kernels["kde"] = plain
    candidates = {name: partial(_kernel_sum, smoothing=each) for name, each in kernels.items()}
    if is_line:
        candidates["shape"] = partial(fit_shape, domain=domain)
    elif not domain.periodic.any():
        candidates["normal mixture"] = partial(_mixture, domain=domain)
        candidates["copula"] = partial(_copula, domain=domain)
    densities = {name: folds.densities(candidates[name]) for name in progress(candidates, "Fits")}
    weights = stack(list(densities.values()), folds.masses)
    weights *= weights >= _LEAST_WEIGHT
    weights /= weights.sum()
    losses = -np.log(np.array(list(densities.values())) + 1e-300) @ folds.masses
    evidence = Selection("auto", None, tuple(densities), losses, weights=weights)
    shares = {name: w for name, w in zip(densities, weights.tolist(), strict=True) if w}
    reason = "held-out rows favour " + ", ".join(f"{w:.0%} {name}" for name, w in shares.items())
    if len(shares) == 1 and isinstance(only := kernels.get(*shares), Smoothing):
        evidence = selection if only is plain else replace(evidence, bandwidth=only.bandwidth)
        return Estimate(only(sample), Provenance("kde", reason, sample, evidence, only))
    parts, weights = [candidates[name](rows) for name in shares], weights[weights > 0]
    sources = [part.provenance_.replicates for part in parts]
    replicates = partial(_blend_replicates, sources, weights)
    made = Provenance("kde", reason, sample, evidence, replicates=replicates)
    return Estimate(Mixture([part.density_ for part in parts], weights), made)


def _without_point_masses(sample: Sample, domain: Support) -> Sample:
    """Spread each into a narrow bump, since a likelihood would chase a thinner one without end."""
    if not any(each.point_masses for each in sample.ties):
        return sample
    points, rng = sample.untied.points, np.random.default_rng(1)
    is_mass = list(map(np.isin, points.T, (list(each.point_masses) for each in sample.ties)))
    bumps = rng.normal(0, _BUMP * sample.centre_and_spread()[1], points.shape)
    return domain.admit(sample.untied.moved(fold(points + bumps * np.transpose(is_mass), domain)))


def _best_kernel(
    sample: Sample, folds: Folds, plain: Smoothing
) -> tuple[str, Smoothing | VariableSmoothing]:
    """Along the axes or following the covariance; and then of one width, or of many."""
    shapes = [np.diag(plain.bandwidth)]
    if not plain.domain.periodic.any():
        shapes.append(_covariance_root(sample) * normal_factor(sample.size, sample.ndim))
    fixed = [best_multiple(sample, folds, shape) for shape in shapes]
    best = int(np.argmin([loss for _, loss in fixed]))
    widths = partial(local_widths, bandwidth=shapes[best], domain=plain.domain)
    scale, loss = best_multiple(sample, folds, shapes[best], widths)
    floor = np.array([each.step / 2 for each in sample.ties])
    if loss < fixed[best][1]:
        base = replace(plain, bandwidth=scale * shapes[best] if best else scale * plain.bandwidth)
        return "variable kde", VariableSmoothing(base)
    if best == 0:
        return "kde", plain
    tilted = fixed[1][0] * shapes[1]
    bandwidth = matrix_root(tilted @ tilted.T + np.diag(floor**2))
    return "tilted kde", replace(
        plain, bandwidth=bandwidth, boundary=plain.boundary and "truncation"
    )


def _covariance_root(sample: Sample) -> Floats:
    """Of the rows that lie within ten interquartile ranges of the middle."""
    rows = sample.untied.probe()
    middle, unit = rows.centre_and_spread()
    z = ((rows.points - middle) / unit).clip(-10, 10)
    covariance = np.cov(z.T, aweights=rows.masses)
    if np.linalg.cond(covariance) > _SINGULAR or np.abs(np.log10(unit)).max() > 100:
        raise Declined("the columns have no usable covariance")
    return np.asarray(unit[:, None] * matrix_root(covariance))


def _kernel_sum(sample: Sample, smoothing: Smoothing | VariableSmoothing) -> Estimate:
    replicates = partial(bootstrap, sample.probe(_MOST_ROWS), smoothing)
    return Estimate(smoothing(sample), Provenance("kde", "", sample, replicates=replicates))


def _mixture(sample: Sample, domain: Support) -> Estimate:
    fit = fit_mixture(sample)
    again = partial(_refitted, start=fit, domain=domain)
    replicates = partial(bootstrap, sample.probe(_MOST_ROWS), again)
    return Estimate(truncate(fit, domain), Provenance("mixture", "", sample, replicates=replicates))


def _refitted(sample: Sample, start: GaussianMixture, domain: Support) -> Density:
    return truncate(fit_mixture(sample, start=start), domain, draws=2**14)


def _copula(sample: Sample, domain: Support) -> Estimate:
    """Each coordinate's own shape, joined by a normal mixture of their normal scores."""
    marginals = [_marginal(sample.columns([k]), domain.axis(k)) for k in range(sample.ndim)]
    scores, rows = NormalScores([each.density_ for each in marginals], domain), sample.untied
    rows = domain.admit(rows.probe(_MOST_ROWS)).mapped(scores.forward)
    inner = fit_mixture(rows)
    again = partial(bootstrap, rows, partial(_refitted_scores, start=inner, original=rows))
    sources = [each.provenance_.replicates for each in marginals] + [again]
    replicates = partial(_copula_replicates, sources, domain)
    return Estimate(
        Transformed(scores, inner), Provenance("copula", "", sample, None, None, replicates)
    )


def _marginal(column: Sample, domain: Support) -> Estimate:
    try:
        return fit_shape(column, domain)
    except Declined:
        return _mixture(column, domain)


def _refitted_scores(sample: Sample, start: GaussianMixture, original: Sample) -> Density:
    """With the original means and variances, whose doubt the marginals already carry."""
    means = [each.masses @ each.points for each in (sample, original)]
    variances = [each.masses @ (each.points - means[1]) ** 2 for each in (sample, original)]
    points = means[1] + (sample.points - means[0]) * np.sqrt(variances[1] / variances[0])
    return fit_mixture(sample.moved(points), start=start)


def _copula_replicates(
    sources: list[Any], domain: Support, count: int, rng: np.random.Generator
) -> Iterator[Density]:
    for *marginals, inner in zip(*(source(count, rng) for source in sources), strict=True):
        yield Transformed(NormalScores(marginals, domain), inner)


def _blend_replicates(
    sources: list[Any], weights: Floats, count: int, rng: np.random.Generator
) -> Iterator[Density]:
    # Each comes from one part: a mean of the parts would hide how much they disagree.
    for source, own in zip(sources, rng.multinomial(count, weights).tolist(), strict=True):
        yield from source(own, rng)
