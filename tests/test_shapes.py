"""The shape engine without noise."""

import itertools
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import dynkde as dk
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.distributions import ExactDensity, PiecewiseDensity
from dynkde.estimators.estimate import Declined
from dynkde.shapes import features, outline, series, steps
from dynkde.shapes.families import list_families
from dynkde.shapes.fit import fit_shape
from dynkde.shapes.observation import blur
from dynkde.shapes.posterior import Observation
from dynkde.shapes.priors import PRIOR, SPECTRA
from dynkde.shapes.sandwich import Sandwich

LEVELS = np.linspace(0.001, 0.999, 201)
GOLDEN = dk.maps.beta((1 + 5**0.5) / 2)


def error(estimate, truth):
    """The L1 distance over 2,000 cells of equal true mass."""
    edges = truth.ppf(np.linspace(0, 1, 2001))
    return np.abs(np.diff(estimate.cdf(edges)) - 1 / 2000).sum()


def draws(law, n=2000, seed=0):
    return law.rvs(n, random_state=seed)


def shape(x, support=None, periodic=False):
    domain = as_support(support, periodic)
    return fit_shape(domain.admit(as_sample(x)), domain)


def normals(means, deviation):
    u = np.unique(np.add.outer(means, deviation * np.linspace(-7, 7, 1001)))
    return PiecewiseDensity.through(u, stats.norm.pdf(u[:, None], means, deviation).sum(axis=1))


def test_steps_average_every_partition_and_draw_from_them():
    counts, edges = np.array([9.0, 14, 2, 0, 31, 25]), np.array([0, 0.1, 0.3, 0.45, 0.6, 0.8, 1])
    flat, odds = counts.sum() * np.diff(edges), steps._JUMPS / len(counts)
    total, mean = 0.0, np.zeros(len(counts))
    for jumps in itertools.product([0, 1], repeat=len(counts) - 1):
        stretch = np.cumsum([0, *jumps])
        seen, expected = np.bincount(stretch, counts), np.bincount(stretch, flat)
        share, a = steps._SHARES, steps._SHAPES
        parts = share * a**a * special.poch(a, seen) / (expected + a) ** (seen + a)
        heights = (parts * (seen + a) / (expected + a)).sum(axis=0) / parts.sum(axis=0)
        weight = odds ** sum(jumps) * parts.sum(axis=0).prod()
        total, mean = total + weight, mean + weight * heights[stretch] * flat
    fit, rng = steps.fit_steps(Observation(counts, edges), flat, flat), np.random.default_rng(0)
    assert fit.masses == pytest.approx(mean / total)
    drawn = np.mean([fit.draw(rng, 0) for _ in range(2000)], axis=0)
    assert drawn == pytest.approx(mean / total, abs=0.3)


def small_models(noise):
    """The models of 12 cells' counts, and the covariance of the targets under one of them."""
    rng, edges = np.random.default_rng(0), np.linspace(0, 1, 13)
    matrix = blur(edges, np.r_[-9, edges[1:-1], 9], noise) if noise else None
    counts, fitted = (
        Observation(rng.poisson(40, 12).astype(float), edges, matrix),
        np.full(12, 40.0),
    )
    models = series.Models(fitted, counts, *list_families(counts, fitted, 5))
    size, power = SPECTRA[2]
    variances = np.append(1e12, size * counts.seen.sum() / np.arange(1, 6) ** power)
    return models, variances


def direct_posterior(seen, variances, targets):
    """The log evidence, less a constant, and the coefficients' mean and covariance."""
    covariance = np.linalg.inv(seen @ seen.T + np.diag(1 / variances))
    mean = covariance @ seen @ targets
    evidence = mean @ seen @ targets + np.linalg.slogdet(covariance)[1] - np.log(variances).sum()
    return evidence / 2, mean, covariance


@pytest.mark.parametrize("noise", [0, 0.05])
def test_one_factor_gives_the_evidence_of_every_length(noise):
    models, variances = small_models(noise)
    direct = [
        direct_posterior(models.seen[0, :k], variances[:k], models.targets[0])[0]
        for k in range(1, 7)
    ]
    counts = Observation(np.ones(12), np.linspace(0, 1, 13))
    log_priors = list_families(counts, np.ones(12), 5)[-1][0]
    assert np.diff(models.logs[0, 2] - log_priors) == pytest.approx(np.diff(direct), abs=1e-6)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_feature_is_weighed_as_one_more_term_of_the_model(noise):
    (models, variances), cell, k = small_models(noise), 4, 3
    g = np.random.default_rng(1).normal(size=(len(models.logs), 1, 12))
    models.logs[:] = -np.inf
    models.logs[0, 2, k - 1] = models.evidence
    gain, mean, deviation = features._weigh_some(models, g, np.array([cell]))

    terms, targets = np.vstack([models.design[0, :k], g[0]]), models.targets[0]
    without = direct_posterior(models.blurred(terms[:k]), variances[:k], targets)[0]
    evidence, coefficients, covariance = direct_posterior(
        models.blurred(terms), np.append(variances[:k], 1), targets
    )
    there = terms[:, cell] / models.root[cell]
    assert gain == pytest.approx(evidence - without, abs=1e-6)
    assert mean == pytest.approx(models.origins[0, cell] + there @ coefficients)
    assert deviation**2 == pytest.approx(there @ covariance @ there)


def test_an_identity_matrix_changes_nothing(monkeypatch):
    monkeypatch.setitem(PRIOR, "logarithm", -99.0)
    counts, edges = np.histogram(draws(stats.beta(1, 1.3)), 60, (0, 1))
    plain, through = (
        series.fit_series(Observation(counts.astype(float), edges, blur, most_terms=20))
        for blur in (None, np.eye(60))
    )
    assert through.masses == pytest.approx(plain.masses, rel=1e-3)
    assert through.evidence == pytest.approx(plain.evidence, abs=0.02)


FINE = np.linspace(0, 1, 2001)


@pytest.mark.parametrize(
    ("name", "truth", "n"),
    [
        ("waves", PiecewiseDensity.through(FINE, 1 + 0.9 * np.cos(6 * np.pi * FINE)), 2000),
        ("heavy tails", stats.t(2), 2000),
        ("logarithm", stats.lognorm(1), 2000),
        ("fold", stats.arcsine(), 2000),
        ("power law", stats.gamma(0.7), 2000),
        ("two power laws", stats.beta(0.3, 0.8), 2000),
        ("no series", stats.uniform(), 2000),
        ("steps", GOLDEN.density, 20_000),
        ("sloping steps", PiecewiseDensity([0, 0.3, 0.6, 1], [3, 1.5, 2], [2.4, 1.2, 1.5]), 20_000),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_kind_of_shape_earns_its_place(name, truth, n, monkeypatch):
    support = truth.support() if hasattr(truth, "support") else (0, 1)
    samples = truth.ppf(np.random.default_rng(0).random((6, n)))
    with_it = sum(error(shape(x, support), truth) for x in samples)
    monkeypatch.setitem(PRIOR, name, -99.0)
    assert sum(error(shape(x, support), truth) for x in samples) > 1.05 * with_it


def mean_error(truth, n, repeats, support=(0, 1)):
    samples = truth.ppf(np.random.default_rng(0).random((repeats, n)))
    return np.mean([error(shape(x, support), truth) for x in samples])


@pytest.mark.parametrize(
    ("k", "heights", "n"),
    [
        (0, 1 + 0.12 * np.cos(8 * np.pi * FINE), 3000),
        (1, np.exp(0.7 * FINE), 1000),
        (2, normals([0.35, 0.6], 0.07).pdf(FINE), 500),
        (3, 1e-4 + np.sin(3 * np.pi * FINE + 0.5) ** 20, 1000),
    ],
    ids=["ripples", "trend", "hump", "detail"],
)
def test_each_spectrum_earns_its_place(k, heights, n, monkeypatch):
    truth = PiecewiseDensity.through(FINE, heights)
    with_it = mean_error(truth, n, 12)
    monkeypatch.setattr(series, "SPECTRA", SPECTRA[:k] + SPECTRA[k + 1 :])
    assert mean_error(truth, n, 12) > 1.02 * with_it


def test_a_faint_curvature_is_not_passed_over(monkeypatch):
    truth = PiecewiseDensity.through(FINE, np.exp(FINE - FINE**2 / 2))
    with_it = mean_error(truth, 4000, 30)
    monkeypatch.setitem(PRIOR, "one term", 0.0)
    assert mean_error(truth, 4000, 30) > 1.03 * with_it


def test_the_shortlist_saves_work_and_no_accuracy_is_lost(monkeypatch):
    sizes, factor = [], series._inverse_factor
    monkeypatch.setattr(series, "_inverse_factor", lambda a: sizes.append(len(a)) or factor(a))
    short, work = mean_error(stats.beta(0.7, 3), 20_000, 4), sum(sizes)
    monkeypatch.setattr(series, "_SHORTLIST", 99)
    assert short < 1.05 * mean_error(stats.beta(0.7, 3), 20_000, 4)
    assert work < 0.7 * (sum(sizes) - work)


@pytest.mark.parametrize(
    "law",
    [
        stats.expon(),
        stats.gamma(0.5),
        stats.gamma(0.1),
        stats.gamma(3),
        stats.beta(2, 5),
        stats.truncnorm(-1, 2),
        stats.truncnorm(-500, 500),
        stats.lognorm(2),
        stats.halfcauchy(),
    ],
    ids=lambda law: f"{law.dist.name}{law.args}",
)
def test_default_is_accurate_on_common_laws(law):
    kde = dk.KDE(support=law.support()).fit(draws(law, 10_000))
    assert kde.boundary_ == "adaptive"
    assert error(kde, law) < 0.03


@pytest.mark.parametrize("system", [dk.maps.logistic(), GOLDEN], ids=["singular", "jump"])
def test_default_halves_the_error_of_reflection(system):
    orbits = [system.orbit(20_000, rng=seed) for seed in range(10)]
    default, reflected = (
        sum(error(dk.KDE(support=(0, 1), boundary=name).fit(x), system.density) for x in orbits)
        for name in ("auto", "reflection")
    )
    assert default < reflected / 2


def test_default_resolves_many_narrow_peaks():
    rng, centres = np.random.default_rng(0), np.linspace(0.05, 0.95, 25)
    kde = dk.KDE(support=(0, 1)).fit(rng.normal(rng.choice(centres, 30_000), 0.004))
    u = np.linspace(0, 1, 5001)
    truth = stats.norm.pdf(u[:, None], centres, 0.004).mean(axis=1)
    assert np.trapezoid(np.abs(kde.pdf(u) - truth), u) < 0.08


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: np.repeat(x, 20),
        np.sort,
        lambda x: np.round(x * 2) / 2,
        lambda x: np.r_[x, 1e6],
        lambda x: np.r_[x, 1e300],
        lambda x: np.r_[0, x, 0, 0],
        lambda x: x.astype(np.float32),
    ],
    ids=["repeats", "sorted", "rounded", "outlier", "vast outlier", "on the bound", "float32"],
)
def test_default_survives_untidy_data(spoil):
    x = draws(stats.expon())
    clean, kde = (dk.KDE(support=(0, None)).fit(each) for each in (x, spoil(x)))
    assert error(kde, stats.expon()) < error(clean, stats.expon()) + 0.02
    assert kde.grid().values.max() < 1.25


def test_sharp_rise_in_rounded_data_has_no_zigzag():
    x = np.round(draws(stats.gamma(9), 20_000))
    values = dk.KDE(support=(0, None)).fit(x[x >= 5]).pdf(np.linspace(3, 7, 801))
    assert np.diff(values).min() > -1e-5


def test_point_mass_is_named_and_keeps_its_share():
    x = draws(stats.gamma(9)) * (np.random.default_rng(1).random(2000) > 0.8)
    with pytest.warns(UserWarning, match="point mass"):
        kde = dk.KDE(support=(0, None)).fit(x)
    assert kde.cdf(3) == pytest.approx(np.mean(x < 3), abs=0.005)
    assert kde.pdf(8) == pytest.approx(0.2 * stats.gamma(9).pdf(8), rel=0.2)


def test_new_points_beyond_the_data_are_possible():
    kde = dk.KDE(support=(0, None)).fit(draws(stats.expon()))
    assert -200 < kde.logpdf(1e6) < kde.logpdf(1000) < kde.logpdf(20) < kde.logpdf(5)
    assert kde.expect(np.square) == pytest.approx(2, rel=0.1)


def test_groups_untangle_interleaved_chains():
    chains = np.repeat(draws(stats.beta(2, 3), 600).reshape(4, 150), 12, axis=1)
    labels = np.broadcast_to(np.arange(4)[:, None], chains.shape)
    apart = dk.KDE(support=(0, 1)).fit(chains.ravel(), groups=labels.ravel())
    woven = dk.KDE(support=(0, 1)).fit(chains.T.ravel(), groups=labels.T.ravel())
    assert woven.pdf(LEVELS) == pytest.approx(apart.pdf(LEVELS))
    assert error(woven, stats.beta(2, 3)) < 0.1


@pytest.mark.parametrize(
    "truth",
    [stats.norm(), stats.cauchy(), stats.expon(), normals([5, 8, 11], 0.5), normals([0, 1e4], 1)],
    ids=["normal", "Cauchy", "exponential", "three modes", "far apart"],
)
def test_needs_no_support(truth):
    samples = truth.ppf(np.random.default_rng(0).random((3, 3000)))
    assert np.mean([error(shape(x), truth) for x in samples]) < 0.07


def test_a_smooth_density_gets_one_peak():
    values = shape(draws(stats.gamma(5)), (0, None)).pdf(np.linspace(0.5, 12, 2000))
    assert np.sum(np.diff(np.sign(np.diff(values))) != 0) == 1


def test_an_empty_stretch_between_jumps_stays_empty():
    truth = PiecewiseDensity([0, 0.3, 0.6, 1], [1, 0, 2])
    assert np.diff(shape(truth.sample(2000, rng=0), (0, 1)).cdf([0.32, 0.58]))[0] < 5e-4


def test_coarse_rounding_keeps_the_mass_of_each_step():
    x = np.round(draws(stats.gamma(3), 200_000))
    masses = np.diff(shape(x, (0, None)).cdf([0, 0.5, 1.5]))
    assert masses == pytest.approx(np.bincount(x.astype(int))[:2] / len(x), rel=0.01)


def test_a_steep_line_beside_an_empty_cell_takes_no_mass():
    edges, seen = np.array([0, 0.06, 0.065, 0.07, 0.5, 1]), np.array([20, 0.01, 1, 500, 479])
    density = outline._smooth(edges, seen / seen.sum(), edges[[0, -1]], as_support((0, 1)))
    assert density.cdf(0.06) == pytest.approx(0.02, rel=0.2)


def test_stacked_classes_keep_their_shapes():
    x = np.repeat([5, 8, 11], 10_000) + 0.5 * draws(stats.norm(), 30_000)
    assert error(shape(x, (0, None)), normals([5, 8, 11], 0.5)) < 0.035


def test_circle():
    law, circle = stats.vonmises(1), (-np.pi, np.pi)
    estimate = shape(draws(law), circle, periodic=True)
    assert dk.density_error(estimate, ExactDensity(law.pdf, law.cdf, support=circle)) < 0.05
    assert estimate.pdf(np.pi - 1e-9) == pytest.approx(estimate.pdf(-np.pi), rel=0.01)


@pytest.mark.parametrize("x", [draws(stats.norm(), 50), np.arange(1000) % 3, np.eye(500, 2)])
def test_declines_few_coarse_or_several_columns(x):
    sample = as_sample(x)
    with pytest.raises(Declined):
        fit_shape(sample, as_support(ndim=sample.ndim))


def coverage(draw, truth, points, support):
    """The share of 95% intervals, each from 39 replicates, that hold the truth."""
    held = []
    for rng in np.random.default_rng(0).spawn(25):
        replicates = shape(draw(rng), support).provenance_.replicates(39, rng)
        values = np.array([each.pdf(points) for each in replicates])
        held.append(
            (values.min(axis=0) < truth.pdf(points)) & (truth.pdf(points) < values.max(axis=0))
        )
    return np.mean(held)


def test_replicates_cover_the_truth_up_to_the_bounds():
    system = dk.maps.gauss()
    assert (
        coverage(lambda rng: system.orbit(1000, rng=rng), system.density, [0, 0.5, 1], (0, 1))
        > 0.88
    )


def test_replicates_cover_a_density_that_is_in_no_family():
    truth = PiecewiseDensity([0, 0.4, 1], [0.2, 1], [1, 0.1])
    points = np.linspace(0.05, 0.95, 10)
    assert coverage(lambda rng: truth.sample(3000, rng=rng), truth, points, (0, 1)) > 0.88


@pytest.mark.parametrize(
    ("law", "tips"),
    [
        (stats.laplace_asymmetric(1.5), [0]),
        (stats.triang(0.6), [0.6]),
        (PiecewiseDensity.through([0, 0.3, 0.5, 0.7, 1], [0, 3, 1, 2.5, 0]), [0.3, 0.5, 0.7]),
        (normals([*np.linspace(-0.5, 0.5, 21), 0.2], 0.03), [0.2]),
    ],
    ids=["cusp", "corner", "three corners", "bump"],
)
def test_replicates_reach_the_tip_of_a_local_feature(law, tips):
    assert coverage(lambda rng: law.ppf(rng.random(8000)), law, tips, (-50, 50)) > 0.8


def test_replicates_cover_the_bound_of_a_law_with_a_heavy_tail():
    law = stats.lomax(1.5)
    assert coverage(lambda rng: law.ppf(rng.random(3000)), law, [0, 0.5, 1], (0, None)) > 0.88


def test_replicates_doubt_the_shape_within_a_coarse_step():
    law = normals([-1.2, 0, 1.2], 0.4)
    rounded = lambda rng: np.round(law.sample(3000, rng) * 2) / 2  # noqa: E731
    assert coverage(rounded, law, np.linspace(-1.5, 1.5, 11), (-9, 9)) > 0.88


def test_replicates_reach_a_bump_that_the_estimate_passes_over():
    u = np.linspace(0, 1, 1001)
    law = PiecewiseDensity.through(u, 1 + 0.3 * np.exp(-(((u - 0.7) / 0.015) ** 2) / 2))
    assert coverage(lambda rng: law.sample(5000, rng), law, [0.7], (0, 1)) > 0.55


def test_replicates_find_both_features_of_a_trapezoid():
    law, corners = stats.trapezoid(0.3, 0.8), np.array([0.3, 0.8])
    misses = []
    for rng in np.random.default_rng(0).spawn(4):
        fit = shape(law.rvs(40_000, random_state=rng), (0, 1))
        drawn = np.array([each.pdf(corners) for each in fit.provenance_.replicates(40, rng)])
        misses.append(np.mean(np.abs(drawn / law.pdf(corners) - 1)))
    assert np.mean(misses) < 0.028


def test_features_of_curves_leave_the_replicates_of_a_step_alone():
    x = PiecewiseDensity([0, 0.5, 1], [1.5, 0.5]).sample(5000, rng=0)
    band = dk.confidence_band(shape(x, (0, 1)), [0.45, 0.55])
    assert np.all(band.high - band.low < 0.2)


def test_replicates_do_not_lengthen_a_series_of_few_terms():
    (cluster,) = shape(draws(stats.norm()), None).provenance_.replicates.clusters
    fit, rng = cluster.posterior, np.random.default_rng(0)
    plain, longer = (
        np.median([np.abs(fit.draw(rng, extra) - fit.masses).sum() for _ in range(100)])
        for extra in (0, 3)
    )
    assert longer < 1.3 * plain


def test_few_blocks_give_the_shares_the_tails_of_students_t():
    rng, fitted = np.random.default_rng(0), np.ones(24)
    sandwich = Sandwich(np.eye(12), freedom=3)
    drawn = fitted + 1e-3 * rng.standard_normal((4000, 1)) * np.repeat([1, -1], 12)
    moved = np.array([each * sandwich.factors(fitted, each, rng) for each in drawn])
    ratios = np.abs(moved[:, 0] / moved[:, -1] - 1) / 2e-3
    assert np.quantile(ratios, 0.95) == pytest.approx(stats.t(3).ppf(0.975), rel=0.1)


def test_features_widen_the_band_of_a_smooth_density_only_a_little(monkeypatch):
    fit, points = shape(draws(stats.gamma(3)), (0, None)), np.linspace(0.5, 6, 20)
    band = dk.confidence_band(fit, points)
    monkeypatch.setattr(features.Stage, "add_tips", lambda self, masses, rng: masses)
    plain = dk.confidence_band(fit, points)
    assert 1 < np.sum(band.high - band.low) / np.sum(plain.high - plain.low) < 1.5


def test_a_series_that_keeps_changing_sides_narrows_the_shares():
    x = stats.norm.cdf(dk.maps.ar1(-0.8).orbit(4000, rng=0)) ** 0.7
    drawn = shape(x, (0, 1)).provenance_.replicates(100, np.random.default_rng(0))
    assert np.std([each.expect(lambda u: u) for each in drawn]) < 0.75 * x.std() / np.sqrt(len(x))


def test_a_short_memory_widens_the_shares_but_does_not_roughen_the_shape():
    x = stats.norm.cdf(dk.maps.ar1(0.6).orbit(4000, rng=0))
    drawn = list(shape(x, (0, 1)).provenance_.replicates(100, np.random.default_rng(0)))
    slow, quick = (
        np.std([each.expect(lambda u, k=k: np.cos(k * np.pi * u)) for each in drawn])
        for k in (1, 7)
    )
    independent = np.sqrt(0.5 / len(x))
    assert slow > 1.5 * independent and quick < 0.6 * independent


def test_replicates_scatter_no_more_than_the_counts_warrant():
    replicates = shape(draws(stats.beta(2, 3)), (0, 1)).provenance_.replicates(
        200, np.random.default_rng(0)
    )
    scatter = np.std([each.expect(lambda u: u) for each in replicates])
    assert scatter == pytest.approx(stats.beta(2, 3).std() / np.sqrt(2000), rel=0.25)


def test_replicates_doubt_the_shares_of_wells_that_are_seldom_left():
    def wells(rng):
        return 2 * (-1.0) ** np.cumsum(rng.random(2000) < 0.01) + 0.5 * rng.normal(size=2000)

    assert coverage(wells, normals([-2, 2], 0.5), [-2, 2], None) > 0.85


def test_replicates_survive_pickling():
    estimate = shape(draws(stats.expon()), (0, None))
    first, second = (
        next(iter(each.provenance_.replicates(1, np.random.default_rng(0)))).pdf(1)
        for each in (estimate, pickle.loads(pickle.dumps(estimate)))
    )
    assert first == second != estimate.pdf(1)


def test_long_arrays_are_read_in_pieces():
    x = np.random.default_rng(0).random(2**23, dtype=np.float32)
    dk.KDE(support=(0, 1)).fit(x[:1000])
    tracemalloc.start()
    dk.KDE(support=(0, 1)).fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 2
