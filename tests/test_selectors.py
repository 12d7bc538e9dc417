import naive
import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.nonparametric.kernel_density import KDEMultivariate

import dynkde as dk
from dynkde.selectors.select import METHODS

DOMAINS = [{}, {"support": (0, 1)}, {"support": (0, 1), "periodic": True}]


def assert_close(values, expected, share=1e-4):
    assert np.abs(np.subtract(values, expected)).max() <= share * np.abs(expected).max()


@pytest.mark.filterwarnings("ignore:tied values", "ignore:.*point mass")
@pytest.mark.parametrize("gap", [0, 1, 7])
@pytest.mark.parametrize("kind", ["smooth", "spiky", "rounded", "heavy", "clusters"])
def test_lscv_is_the_double_sum(kind, gap):
    x = naive.awkward_data(kind, 400, np.random.default_rng(0))
    candidates = [1e-8, 0.003, 0.02, 0.2, 1.5]
    pick = dk.select_bandwidth(x, "lscv", gap=gap, candidates=candidates)
    for value, h in zip(pick.criterion, candidates, strict=True):
        scale = max(abs(naive.lscv(x, h, gap)), naive.pair_kernel(x, h).mean())
        assert value == pytest.approx(naive.lscv(x, h, gap), abs=1e-4 * scale)


@pytest.mark.parametrize("domain", DOMAINS)
def test_cross_validation_with_weights_groups_and_a_support(domain):
    rng = np.random.default_rng(1)
    x, weights, groups = rng.beta(1, 2, 300), rng.exponential(size=300), np.arange(300) // 7
    candidates = [0.002, 0.03, 0.4]
    options = {"gap": 2, "candidates": candidates, "sample_weight": weights, "groups": groups}
    lscv = [naive.lscv(x, h, 2, weights, groups, **domain) for h in candidates]
    assert_close(dk.select_bandwidth(x, "lscv", **options, **domain).criterion, lscv)
    logs = [np.log(naive.held_out(x, h, 2, weights, groups, **domain)) for h in candidates]
    ml = -np.average(logs, axis=1, weights=weights)
    assert_close(dk.select_bandwidth(x, "ml", **options, **domain).criterion, ml, 2e-4)


@pytest.mark.parametrize(("ours", "theirs"), [("lscv", "cv_ls"), ("ml", "cv_ml")])
@pytest.mark.parametrize("d", [1, 2])
def test_cross_validation_agrees_with_statsmodels(d, ours, theirs):
    x = np.random.default_rng(2).normal(size=(120, d)) * [1, 5][:d]
    expected = KDEMultivariate(x, "c" * d, bw=theirs, rng=0).bw
    np.testing.assert_allclose(dk.select_bandwidth(x, ours).bandwidth, expected, rtol=0.02)


@pytest.mark.parametrize("kind", ["smooth", "spiky", "rounded"])
@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.filterwarnings("ignore:.*point mass")
def test_dkm_is_the_distance_between_two_estimates(n, kind):
    x = naive.awkward_data(kind, n, np.random.default_rng(3))
    candidates, u = [0.1, 0.8], np.linspace(x.min() - 2, x.max() + 2, 6001)
    expected = [
        np.trapezoid(
            abs(
                naive.kde(x, u, h, "epanechnikov") - naive.kde(x, u, h * (5 / 6) ** 0.5, "triangle")
            ),
            u,
        )
        for h in candidates
    ]
    assert_close(dk.select_bandwidth(x, "dkm", candidates=candidates).criterion, expected, 2e-4)


def test_dkm_of_isolated_points_is_the_distance_between_the_kernels():
    x = np.random.default_rng(4).random(5000)
    pick = dk.select_bandwidth(x, "dkm", candidates=[1e-11, 0.02])
    assert pick.criterion[0] == pytest.approx(4 / 27, rel=1e-4)
    assert pick.bandwidth == 0.02


@pytest.mark.parametrize("shift", [0, 4])
def test_plugin_solves_the_sheather_jones_equation(shift):
    n = 300
    x = np.random.default_rng(5).normal(size=n) + shift * (np.arange(n) % 2)
    scale = min(x.std(ddof=1), stats.iqr(x) / 1.349)

    def psi(order, g):
        z = np.subtract.outer(x, x) / g
        hermite = np.polynomial.HermiteE.basis(order)(z)
        return (hermite * stats.norm.pdf(z)).sum() / (n * (n - 1) * g ** (order + 1))

    ratio = -psi(4, 1.24 * scale * n ** (-1 / 7)) / psi(6, 1.23 * scale * n ** (-1 / 9))
    expected = optimize.brentq(
        lambda h: h - (2 * np.sqrt(np.pi) * n * psi(4, 1.357 * (ratio * h**5) ** (1 / 7))) ** -0.2,
        0.05,
        2,
    )
    assert dk.select_bandwidth(x, "plugin").bandwidth == pytest.approx(expected, rel=1e-3)


def test_rules():
    x = np.random.default_rng(6).normal(size=(500, 2)) * [1, 30]
    unit = x[:, 0].std(ddof=1) * 500**-0.2
    assert dk.select_bandwidth(x[:, 0], "normal").bandwidth == pytest.approx(1.0592 * unit, 1e-4)
    assert dk.select_bandwidth(x[:, 0], "oversmooth").bandwidth == pytest.approx(1.144 * unit, 1e-3)
    silverman = stats.gaussian_kde(x.T, "silverman").covariance.diagonal() ** 0.5
    np.testing.assert_allclose(dk.select_bandwidth(x, "normal").bandwidth, silverman)


@pytest.mark.parametrize("method", METHODS)
def test_the_choice_is_the_minimum_of_its_evidence(method):
    x = dk.maps.gauss().orbit(1000, noise=0.01, rng=0)
    for candidates in (None, np.linspace(1e-8, 0.1, 30)):
        pick = dk.select_bandwidth(x, method, candidates=candidates)
        assert pick.bandwidth == pick.candidates[pick.criterion.argmin()] > 1e-3
        assert not pick.at_edge
    assert dk.select_bandwidth(x, method, candidates=[0.001, 0.002]).at_edge


def test_the_lower_of_two_minima_wins():
    rng = np.random.default_rng(7)
    x = np.repeat(rng.normal(size=60), 5) + 1e-3 * rng.normal(size=300)
    dense = np.geomspace(1e-4, 2, 200)
    best = dense[np.argmin([naive.lscv(x, h) for h in dense])]
    assert dk.select_bandwidth(x, "lscv").bandwidth == pytest.approx(best, rel=0.05)


def test_lscv_follows_a_pole_below_its_usual_range():
    x = dk.maps.logistic().orbit(8000, rng=0)
    scanned = dk.select_bandwidth(x, "lscv", candidates=np.geomspace(2e-5, 0.05, 60))
    pick = dk.select_bandwidth(x, "lscv")
    assert pick.bandwidth == pytest.approx(scanned.bandwidth, rel=0.1)
    assert not pick.at_edge


SYSTEMS = {
    "ar1(0.9)": lambda: dk.maps.ar1(0.9),
    "ar1(-0.7)": lambda: dk.maps.ar1(-0.7),
    "metropolis": lambda: dk.maps.metropolis(6.0),
    "logistic": dk.maps.logistic,
    "gauss": dk.maps.gauss,
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_the_default_is_near_the_oracle(name):
    system, ours, oracle = SYSTEMS[name](), [], []
    for seed in range(12):
        x = system.orbit(3000, rng=seed)
        kde = dk.KDE().fit(x)
        widths = kde.bandwidth_ * np.geomspace(0.3, 3, 13)
        ours.append(dk.density_error(kde, system.density))
        oracle.append(
            min(dk.density_error(dk.KDE(bandwidth=h).fit(x), system.density) for h in widths)
        )
    assert np.mean(ours) < 1.25 * np.mean(oracle)


def test_the_default_gives_each_axis_its_own_bandwidth():
    rng = np.random.default_rng(8)
    x = rng.normal(size=(2000, 2))
    x[:, 1] = 0.1 * x[:, 1] + rng.choice([-1, 1], 2000)
    smooth, sharp = dk.select_bandwidth(x).bandwidth
    assert 0.2 < smooth < 0.45
    assert 0.02 < sharp < 0.05


def test_the_default_narrows_for_correlated_axes():
    x = np.random.default_rng(9).multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 2000)
    default, normal = (dk.select_bandwidth(x, method).bandwidth for method in ("auto", "normal"))
    assert np.all(default < 0.5 * normal)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lsvc"}, "'auto', 'lscv', 'ml'"),
        ({"method": "dkm", "gap": 1}, "gap applies only"),
        ({"method": "lscv", "gap": -1}, "gap must be"),
        ({"method": "lscv", "gap": 30}, "gap=30 leaves"),
        ({"candidates": [0.0, 1.0]}, "positive"),
        ({"candidates": []}, "shape"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        dk.select_bandwidth(np.arange(20.0), **options)


@pytest.mark.parametrize("ndim", [7, 9, 16])
def test_many_columns_get_a_bandwidth_near_the_normal_rule(ndim):
    x = np.random.default_rng(0).standard_normal((4096, ndim))
    rule = (4 / (ndim + 2) / len(x)) ** (1 / (ndim + 4))
    assert dk.select_bandwidth(x).bandwidth == pytest.approx(np.full(ndim, rule), rel=0.5)
