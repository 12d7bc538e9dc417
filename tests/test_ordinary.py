"""Ordinary data, on which the default must be at least as good as scipy's."""

import numpy as np
import pytest
from scipy import signal, stats

import dynkde as dk
from benchmarks import floor

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*is a point mass")
error = dk.density_error


def rng(seed=0):
    return np.random.default_rng(seed)


def peaks(density):
    values = density.grid().values
    return len(signal.find_peaks(values, prominence=0.05 * values.max())[0])


def joint_error(estimate, truth, points):
    return 2 * np.mean((1 - estimate(points) / truth(points)).clip(0))


def test_a_slice_of_the_benchmark_stays_above_scipy():
    cells = [cell for cell in floor.cells(seed=1) if 50 < cell.n < floor.SIZES[-1]][::9]
    summary = floor.summarise([floor.settled(cell, "KDE") for cell in cells])
    assert summary["over_limit"] == 0
    assert summary["geometric_mean"] > 1.4


RECORDED = {
    "duplicated": (stats.gamma(3), lambda x: np.tile(x[:500], 10), 0.1),
    "two figures": (stats.gamma(3), lambda x: [float(f"{u:.2g}") for u in x], 0.05),
    "converted": (stats.gamma(3), lambda x: (np.round(x * 9 + 32) - 32) / 9, 0.05),
    "jittered": (stats.gamma(20), lambda x: x.round() + 1e-6 * rng().random(len(x)), 0.05),
    "heaped": (stats.gamma(9), lambda x: np.where(x * 1e4 % 1 < 0.5, x.round(), x.round(2)), 0.05),
}


@pytest.mark.parametrize("support", [None, (0, None)])
@pytest.mark.parametrize("way", RECORDED)
def test_ways_of_recording(way, support):
    law, record, most = RECORDED[way]
    fits = [dk.KDE(support=support).fit(record(law.rvs(5000, random_state=k))) for k in range(4)]
    assert np.mean([error(fit, law) for fit in fits]) < 1.2 * most
    assert np.median(list(map(peaks, fits))) <= 2


def test_values_rounded_down_make_no_spike():
    fit = dk.KDE(support=(0, 1)).fit(np.floor(10 * rng().random(5000)) / 10)
    np.testing.assert_allclose(fit.pdf([0.01, 0.5, 0.99]), 1, atol=0.1)


@pytest.mark.parametrize("support", [None, (0, None)])
def test_a_table_of_counts_gives_what_its_rows_give(support):
    x = rng().gamma(3, size=5000).round(1)
    values, counts = np.unique(x, return_counts=True)
    table = dk.KDE(support=support).fit(values, sample_weight=counts)
    assert error(table, dk.KDE(support=support).fit(x)) < 0.01


@pytest.mark.parametrize("support", [None, (0, None)])
@pytest.mark.parametrize("classes", [3, 10])
def test_a_stacked_table_keeps_its_modes(classes, support):
    means = 5 + 3 * np.arange(classes)
    x = np.repeat(means, 3000) + 0.5 * rng().normal(size=3000 * classes)
    truth = dk.maps.metropolis(means=means, sds=0.5).density
    stacked, shuffled = (dk.KDE(support=support).fit(each) for each in (x, rng().permutation(x)))
    assert peaks(stacked) == classes
    assert error(stacked, truth) < 1.3 * error(shuffled, truth)


def test_a_barrier_survives_few_crossings():
    wells = dk.maps.metropolis(0.5, means=(-1, 1), sds=0.31)
    runs = [x for seed in range(30) if 0.1 < np.mean((x := wells.orbit(2000, rng=seed)) > 0) < 0.9]
    barriers = [np.ptp(dk.KDE().fit(x).logpdf([-1, 0, 1])) for x in runs]
    assert len(runs) > 10 and min(barriers) > 3


def test_a_few_copied_rows_keep_their_modes():
    humps = dk.maps.metropolis(means=(-1.5, 1.5), sds=0.5).density
    draws = [np.tile(humps.sample(14, rng=seed), 20) for seed in range(30)]
    ours = np.mean([error(dk.KDE().fit(x), humps) for x in draws])
    scipys = np.mean([error(dk.KDE(bandwidth=x.std() * 280**-0.2).fit(x), humps) for x in draws])
    assert ours < 1.15 * scipys


@pytest.mark.parametrize(("law", "gain"), [(stats.expon(), 3), (stats.norm(), 1.3)])
def test_invariant_density_finds_edges_and_tails_without_a_support(law, gain):
    draws = law.rvs((6, 2000), random_state=0)
    kernel = np.mean([error(dk.KDE().fit(x), law) for x in draws])
    assert gain * np.mean([error(dk.invariant_density(x), law) for x in draws]) < kernel


def test_a_blends_band_allows_for_its_parts_disagreeing():
    two, u = dk.maps.metropolis(means=(-1, 1), sds=0.6).density, np.linspace(-1, 1, 5)
    bands = [
        dk.confidence_band(dk.invariant_density(two.sample(1000, rng=k)), u, rng=k)
        for k in range(20)
    ]
    assert np.mean([(b.low < two.pdf(u)) & (two.pdf(u) < b.high) for b in bands]) > 0.86


def test_slow_noise_is_not_taken_for_structure():
    runs = (dk.maps.ar1(0.99).orbit(3000, rng=seed) for seed in range(40))
    assert np.mean([error(dk.KDE().fit(x), stats.norm()) for x in runs]) < 0.27


def test_heavy_tails_do_not_set_one_fixed_bandwidth():
    law = stats.multivariate_t([0, 0], df=1.5)
    draws, points = [law.rvs(2000, random_state=k) for k in range(4)], law.rvs(500, random_state=9)
    fits = [dk.KDE(bandwidth=dk.select_bandwidth(x).bandwidth).fit(x) for x in draws]
    assert np.mean([joint_error(fit.pdf, law.pdf, points) for fit in fits]) < 0.3


def test_a_few_rows_give_no_thin_components():
    law = stats.multivariate_normal(np.zeros(3))
    fits = [dk.KDE().fit(law.rvs(30, random_state=k)) for k in range(8)]
    points = law.rvs(500, random_state=9)
    assert np.mean([joint_error(fit.pdf, law.pdf, points) for fit in fits]) < 0.48


def test_a_flat_density_gets_a_wide_reflected_kernel():
    fits = [dk.KDE(support=(0, 1)).fit(rng(k).random((400, 4))) for k in range(4)]
    points = rng(99).random((500, 4))
    assert np.mean([joint_error(fit.pdf, lambda _: 1, points) for fit in fits]) < 0.05


def test_a_comb_is_not_smoothed_away():
    comb = dk.maps.metropolis(means=np.arange(12), sds=0.16).density
    errors = [error(dk.KDE().fit(comb.sample(400, rng=seed)), comb) for seed in range(8)]
    assert np.mean(errors) < 0.45  # one wide hump has 0.8


@pytest.mark.parametrize(("ndim", "n"), [(2, 100), (3, 3000), (6, 500)])
def test_correlated_columns(ndim, n):
    law = stats.multivariate_normal(np.zeros(ndim), 0.99 + 0.01 * np.eye(ndim))
    points, ratios = law.rvs(500, random_state=9), []
    for x in (law.rvs(n, random_state=seed) for seed in range(3)):
        theirs = joint_error(lambda u, x=x: stats.gaussian_kde(x.T)(u.T), law.pdf, points)
        ratios.append(joint_error(dk.KDE().fit(x).pdf, law.pdf, points) / theirs)
    assert np.mean(ratios) < 0.8


@pytest.mark.parametrize(("ndim", "support", "most"), [(4, None, 0.4), (6, (0, 1), 0.3)])
def test_a_cube(ndim, support, most):
    fit = dk.KDE(support=support).fit(rng().random((1000, ndim)))
    assert joint_error(fit.pdf, lambda _: 1, rng(1).random((500, ndim))) < most


def test_a_copula_puts_no_spike_in_the_corners_of_a_grid():
    law = stats.truncexpon(1)
    for seed in range(4):
        grid = dk.KDE(support=(0, 1)).fit(law.rvs((1000, 2), random_state=seed)).grid()
        assert grid.values.max() < 2 * law.pdf(0) ** 2


def test_the_folds_of_an_attractor_stay_apart():
    x, later = np.split(dk.maps.henon().orbit(7000, rng=0), [5000])
    gain = dk.KDE().fit(x).logpdf(later).mean() - stats.gaussian_kde(x.T).logpdf(later.T).mean()
    assert gain > 2


@pytest.mark.parametrize("periodic", [False, True])
def test_sparse_tails_are_smoothed_more(periodic):
    draws = rng().standard_t(2.5, (6000, 2)) / 6 + rng(1).choice([-1, 1], (6000, 1))
    x, later = np.split((draws + 4) % 8 - 4, [3000])
    fit = dk.KDE(support=(-4, 4) if periodic else None, periodic=periodic).fit(x)
    fixed = dk.KDE(bandwidth=dk.select_bandwidth(x).bandwidth).fit(x)
    assert fit.logpdf(later).mean() > stats.gaussian_kde(x.T).logpdf(later.T).mean()
    assert np.quantile(fit.logpdf(later), 0.01) > np.quantile(fixed.logpdf(later), 0.01) + 0.5


@pytest.mark.parametrize("ndim", [2, 4])
def test_an_outlier_leaves_the_bulk_of_a_cloud_alone(ndim):
    law = stats.multivariate_normal(np.zeros(ndim), 0.8 + 0.2 * np.eye(ndim))
    x = np.vstack([law.rvs(1000, random_state=0), np.full(ndim, 1e9)])
    assert joint_error(dk.KDE().fit(x).pdf, law.pdf, x[:500]) < 0.2


Z = rng().normal(size=(600, 2))


@pytest.mark.parametrize(
    "x",
    [
        np.column_stack([Z[:, 0], Z[:, 1] > 0]),
        np.column_stack([Z[:, 0], Z[:, 1].clip(0)]),
        np.column_stack([Z[:, 0], 2 * Z[:, 0] + 1]),
        Z * [1e200, 1e-200],
        Z[:12],
    ],
    ids=["binary", "point mass", "collinear", "extreme units", "few"],
)
def test_awkward_columns_give_a_density_that_a_grid_can_show(x):
    grid = dk.KDE().fit(x).grid()
    mass = np.trapezoid(np.trapezoid(grid.values, grid.axes[1]), grid.axes[0])
    assert mass == pytest.approx(1, abs=0.05)


def test_narrow_peaks_far_apart_are_drawn_true():
    z = rng().normal(size=1000)
    fit = dk.KDE().fit(np.r_[z, z + 1e4])
    grid = fit.grid()
    assert np.trapezoid(grid.values, grid.axes[0]) == pytest.approx(1, abs=0.01)
    u, heights = dk.plot.density(fit).lines[-1].get_data()
    assert [heights[u < 5e3].max(), heights[u > 5e3].max()] == pytest.approx([0.19] * 2, abs=0.02)


@pytest.mark.parametrize("low", [0, 10])
@pytest.mark.parametrize("law", [stats.vonmises(2, loc=3), stats.norm(3, 1)])
def test_an_error_on_a_circle_wraps_the_truth(law, low):
    x = law.rvs(3000, random_state=0)
    fit = dk.KDE(support=(low, low + 2 * np.pi), periodic=True).fit(x)
    u = np.linspace(3 - np.pi, 3 + np.pi, 2001)
    expected = np.trapezoid(abs(fit.pdf(u) - law.pdf(u)), u)
    assert error(fit, law) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("code", [-999, 1e20])
@pytest.mark.parametrize("law", [stats.norm(), stats.poisson(2)])
def test_a_code_for_missing_values_leaves_the_rest_alone(law, code):
    x = np.r_[law.rvs(2000, random_state=0), np.full(30, code)]
    for fit in dk.invariant_density(x), dk.KDE(support=(-1000, None)).fit(x):
        assert fit.cdf(2.5) - fit.cdf(-10) == pytest.approx(law.cdf(2.5), abs=0.04)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units_change_nothing(unit):
    x = rng().exponential(size=400)
    for fit in (dk.invariant_density, lambda z: dk.KDE(support=(0, None)).fit(z[:40])):
        assert fit(unit * x).cdf(unit) == pytest.approx(fit(x).cdf(1), abs=0.01)
