import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import dynkde as dk
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.distributions import ExactDensity, PiecewiseDensity
from dynkde.shapes.fit import fit_shape
from dynkde.shapes.observation import blur

NORMAL = stats.norm()


def deconvolve(x, noise, support=None, periodic=False, **keywords):
    sample = as_sample(x, **keywords)
    return fit_shape(sample, as_support(support, periodic, sample.ndim), noise)


def noisy(values, noise):
    return values + noise * np.random.default_rng(99).standard_normal(np.shape(values))


def peaks(means, deviation):
    u = np.linspace(min(means) - 7 * deviation, max(means) + 7 * deviation, 8001)
    return PiecewiseDensity.through(u, NORMAL.pdf((u[:, None] - means) / deviation).sum(axis=1))


@pytest.fixture(scope="module")
def z():
    return noisy(np.random.default_rng(0).standard_normal(1000), 0.05)


def test_blur_matches_quadrature():
    edges, bins = np.array([0, 1e-6, 0.3, 1]), np.array([-0.5, -0.02, 0.25, 0.9, 1.5])
    matrix = blur(edges, bins, 0.05)
    for row, column in np.ndindex(matrix.shape):
        expected = integrate.quad(
            lambda x, row=row: np.diff(stats.norm.cdf(bins[row : row + 2], x, 0.05))[0],
            *edges[column : column + 2],
        )[0]
        assert matrix[row, column] == pytest.approx(expected / np.diff(edges)[column], abs=1e-9)


@pytest.mark.parametrize(
    ("system", "limit"),
    [(dk.maps.logistic(), 0.03), (dk.maps.gauss(), 0.03), (dk.maps.beta(1.618034), 0.03)],
)
def test_recovers_singular_smooth_and_jumping_densities(system, limit):
    estimate = deconvolve(system.orbit(5000, noise=0.01, rng=0), 0.01, (0, 1))
    assert dk.density_error(estimate, system.density) < limit
    assert estimate.pdf([-1e-9, 1 + 1e-9]).tolist() == [0, 0]


def test_removes_noise_as_large_as_the_features():
    truth = PiecewiseDensity.through(u := np.linspace(0, 1, 500), 1 + 0.7 * np.sin(17 * u))
    x = noisy(truth.sample(10_000, rng=0), 0.06)
    error = dk.density_error(deconvolve(x, 0.06, (0, 1)), truth)
    assert error < dk.density_error(dk.KDE().fit(x), truth) / 2


@pytest.mark.parametrize("support", [None, (-3, 5), (0, None)])
def test_finds_ends_that_are_not_given(support):
    x = dk.maps.logistic().orbit(3000, noise=0.01, rng=0)
    assert deconvolve(x, 0.01, support).ppf([0.002, 0.998]) == pytest.approx([0, 1], abs=0.004)


def test_order_in_time_helps_on_an_orbit():
    u = np.linspace(0, 1, 500)
    system = dk.maps.conjugate(dk.maps.logistic(), PiecewiseDensity.through(u, 2 + np.sin(9 * u)))
    errors = np.zeros(2)
    for seed in range(12):
        x = system.orbit(3000, noise=0.001, rng=seed)
        fits = [deconvolve(data, 0.001, (0, 1)) for data in (x, np.sort(x))]
        errors += [dk.density_error(each, system.density) for each in fits]
    assert errors[0] < 0.95 * errors[1]


def test_a_singular_end_is_followed_far_below_the_noise():
    system = dk.maps.logistic()
    estimate = deconvolve(system.orbit(3000, noise=0.01, rng=0), 0.01, (0, 1))
    assert estimate.cdf(1e-5) == pytest.approx(system.density.cdf(1e-5), rel=0.2)


def test_the_median_leaves_a_flat_density_flat():
    system = dk.maps.tent()
    estimate = deconvolve(system.orbit(20_000, noise=0.01, rng=0), 0.01, (0, 1))
    assert dk.density_error(estimate, system.density) < 1e-4


@pytest.mark.parametrize("stated", [0.15, 0.45])
def test_a_wrong_level_is_measured_at_a_bound(stated):
    x = noisy(np.random.default_rng(0).exponential(size=5000), 0.3)
    with pytest.warns(UserWarning, match="times the stated noise"):
        estimate = deconvolve(x, stated, (0, None))
    assert estimate.noise == pytest.approx(0.3, rel=0.05)
    assert dk.density_error(estimate, stats.expon()) < 0.05


@pytest.mark.parametrize(
    ("truth", "noise"), [(stats.expon(), 0.3), (peaks([-1.5, 1.5], 0.5), 0.5)], ids=["end", "modes"]
)
def test_a_level_too_high_by_half_does_little_harm(truth, noise):
    x = noisy(truth.ppf(np.random.default_rng(0).random(5000)), noise)
    with pytest.warns(UserWarning, match="times the stated noise"):
        estimate = deconvolve(x, 1.5 * noise)
    assert dk.density_error(estimate, truth) < dk.density_error(dk.KDE().fit(x), truth)
    assert estimate.pdf(estimate.knots()).max() < 1.5


@pytest.mark.parametrize("support", [None, (0, None)])
def test_a_level_too_high_is_noticed_on_a_skewed_hump(support):
    truth = stats.gamma(3)
    for seed in range(2):
        x = noisy(truth.rvs(3000, random_state=seed), 0.8)
        with pytest.warns(UserWarning, match="times the stated noise"):
            estimate = deconvolve(x, 1.2, support)
        assert dk.density_error(estimate, truth) < dk.density_error(dk.KDE().fit(x), truth)


def test_a_right_level_is_kept_where_our_shapes_cannot_follow():
    truth = peaks(np.linspace(0.025, 0.975, 20), 0.004)
    assert deconvolve(noisy(truth.sample(10_000, rng=0), 0.02), 0.02, (0, 1)).noise == 0.02


@pytest.mark.filterwarnings("ignore:the data suggest")
def test_a_right_level_is_not_lowered_because_a_higher_one_looks_simpler():
    for rng in np.random.default_rng(0).spawn(8):
        x = rng.choice([-2, 2], 3000) + rng.normal(0, np.hypot(0.5, 0.4), 3000)
        assert deconvolve(x, 0.4).noise == pytest.approx(0.4, rel=0.2)


def test_a_right_level_is_kept_on_narrow_peaks():
    truth = peaks(np.arange(20) / 4, 0.01)
    estimate = deconvolve(noisy(truth.sample(5000, rng=0), 0.02), 0.02)
    assert estimate.noise == 0.02
    assert dk.density_error(estimate, truth) < 0.4


@pytest.mark.parametrize("seed", range(5))
def test_smooth_where_the_data_cannot_tell(seed):
    estimate = deconvolve(noisy(np.random.default_rng(seed).normal(size=50_000), 2), 2)
    assert estimate.pdf(estimate.knots()).max() == pytest.approx(NORMAL.pdf(0), rel=0.15)
    assert dk.density_error(estimate, NORMAL) < 0.1


def test_an_estimated_end_gets_no_pole():
    for seed in range(4):
        estimate = deconvolve(noisy(np.random.default_rng(seed).exponential(size=5000), 0.3), 0.3)
        assert estimate.pdf(estimate.knots()).max() < 6


def test_a_bound_without_a_pole_is_not_extrapolated_to():
    truth = stats.lomax(4)
    for seed in range(4):
        estimate = deconvolve(noisy(truth.rvs(3000, random_state=seed), 0.1), 0.1, (0, None))
        assert dk.confidence_band(estimate, [0, 1e-8, 1e-6]).high.max() < 10 * truth.pdf(0)


def test_sorted_rows_are_not_taken_for_an_orbit(z):
    u = np.linspace(-2, 2, 9)
    assert deconvolve(np.sort(z), 0.05).pdf(u) == pytest.approx(deconvolve(z, 0.05).pdf(u))


def test_replicates_hold_the_truth():
    truth, points = peaks([-1.5, 1.5], 0.5), np.linspace(-2.5, 2.5, 21)
    estimate = deconvolve(noisy(truth.sample(3000, rng=0), 0.5), 0.5)
    drawn = [
        each.pdf(points) for each in estimate.provenance_.replicates(99, np.random.default_rng(0))
    ]
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    assert np.mean((low < truth.pdf(points)) & (truth.pdf(points) < high)) > 0.85
    assert np.mean(high - low) < 0.2


def test_circle():
    law = stats.vonmises(2)
    truth = ExactDensity(law.pdf, law.cdf, support=(-np.pi, np.pi))
    x = noisy(law.rvs(2000, np.random.default_rng(0)), 0.4)
    estimate = deconvolve(x, 0.4, (-np.pi, np.pi), periodic=True)
    assert dk.density_error(estimate, truth) < 0.06
    assert estimate.pdf(np.pi - 1e-9) == pytest.approx(estimate.pdf(-np.pi), rel=0.01)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 1e3), (1e6, -1e12)])
def test_equivariance(z, scale, shift):
    u = np.linspace(-2, 2, 9)
    moved = deconvolve(scale * z + shift, 0.05 * scale).pdf(scale * u + shift) * scale
    assert moved == pytest.approx(deconvolve(z, 0.05).pdf(u), rel=0.02)


@pytest.mark.parametrize("spoil", [lambda x: np.round(2 * x) / 2, lambda x: np.r_[x, 1e6]])
def test_rounded_and_outlying_data(z, spoil):
    assert dk.density_error(deconvolve(spoil(z), 0.05), NORMAL) < 0.08


def test_a_support_far_narrower_than_the_noise():
    estimate = deconvolve(noisy(np.random.default_rng(0).random(500), 300), 300, (0, 1))
    assert estimate.cdf([0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.2)


def test_heavy_tails():
    x = noisy(np.random.default_rng(0).standard_cauchy(3000), 0.1)
    assert dk.density_error(deconvolve(x, 0.1), stats.cauchy()) < 0.08


def test_narrow_bands_far_apart():
    truth = PiecewiseDensity([0, 0.01, 0.98, 1], [1, 0, 2])
    x = noisy(truth.sample(2000, rng=0), 0.0005)
    assert dk.density_error(deconvolve(x, 0.0005, (0, 1)), truth) < 0.06


def test_weights(z):
    tilted = deconvolve(z, 0.05, sample_weight=np.exp(z / 2))
    assert dk.density_error(tilted, stats.norm(0.5)) < 0.1


@pytest.mark.parametrize("n", [2, 5, 40])
def test_small_samples_give_a_density(z, n):
    estimate = pickle.loads(pickle.dumps(deconvolve(z[:n], 0.05)))
    u = np.linspace(-12, 12, 200_001)
    assert np.trapezoid(estimate.pdf(u), u) == pytest.approx(1, abs=0.02)


def test_point_mass_is_named(z):
    with pytest.warns(UserWarning) as caught:
        estimate = deconvolve(np.r_[np.zeros(800), z[:200]], 0.01)
    assert "80% of the data are exactly 0" in str(caught[0].message)
    assert np.diff(estimate.cdf([-0.1, 0.1]))[0] == pytest.approx(0.82, abs=0.05)


def test_refuses_what_the_noise_cannot_explain(z):
    with pytest.raises(ValueError, match="outside the support by more than noise=0.05"):
        deconvolve(z, 0.05, (0, None))
    with pytest.raises(ValueError, match="larger than the data's standard deviation"):
        deconvolve(z, 5.0)
    with pytest.raises(ValueError, match="identical"):
        deconvolve(np.full(18, 1929245100.07), 1.0)
