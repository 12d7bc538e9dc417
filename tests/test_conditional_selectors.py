import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import norm
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

import dynkde as dk
from dynkde.data.inputs import as_sample
from dynkde.selectors.conditional_reference import Amise
from dynkde.sums.conditional_held_out import LeaveOut


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x**2) + rng.normal(0, 0.5, n)


@pytest.mark.parametrize("estimator", ["priestley-chao", "nadaraya-watson"])
@pytest.mark.parametrize("gap", [0, 2])
def test_criteria_are_their_definitions(estimator, gap):
    (x, y), rows, u = draw(30), np.arange(30), np.linspace(-5, 5, 501)
    groups = rows // 10
    weights = norm.pdf(x[:, None], x, 0.15)
    weights[(abs(rows[:, None] - rows) <= gap) & (groups[:, None] == groups)] = 0
    if estimator == "priestley-chao":
        weights *= np.diff(np.sort(x), prepend=0)[x.argsort().argsort()]
    else:
        weights /= weights.sum(axis=1, keepdims=True)
    own = (weights * norm.pdf(y[:, None], y, 0.4)).sum(axis=1)
    squares = np.trapezoid((weights @ norm.pdf(u, y[:, None], 0.4)) ** 2, u)
    model = dk.ConditionalKDE(estimator=estimator, bandwidth=(1, 1), support_x=(0, 1), gap=gap)
    model.fit(x, y, groups=groups)
    assert model.criterion("ml", 0.15, 0.4).item() == pytest.approx(-np.log(own).mean())
    assert model.criterion("cv", 0.15, 0.4).item() == pytest.approx((squares - 2 * own).mean())


@pytest.mark.parametrize("estimator", ["priestley-chao", "nadaraya-watson"])
@pytest.mark.parametrize("method", ["ml", "cv"])
@pytest.mark.parametrize("gap", [0, 3])
def test_binned_criteria_equal_direct_ones(estimator, method, gap):
    (x, y), rows = draw(600), np.arange(600)
    y[7] = 1e6
    pairs = as_sample(np.c_[x, y], 1 + rows % 3, rows // 100)
    problem = LeaveOut(pairs, estimator, method, gap)
    hxs, hys = np.array([[0.04], [2]]), np.array([0.25, 1])
    difference = problem.criterion(hxs, hys) - problem.direct(hxs, hys, rows) @ pairs.masses
    assert problem.is_fast(np.array([0.04, 0.25]))
    assert np.abs(difference).max() < 1e-4


@pytest.mark.parametrize(
    "rule, theirs, n, d", [("ml", "cv_ml", 320, 1), ("cv", "cv_ls", 40, 1), ("ml", "cv_ml", 80, 2)]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bandwidths_agree_with_statsmodels(rule, theirs, n, d):
    rng = np.random.default_rng(2)
    x = rng.random((n, d))
    y = 3 * x.sum(axis=1) + rng.normal(0, 0.4, n)
    hy, *hx = KDEMultivariateConditional(y, x, "c", "c" * d, bw=theirs, rng=0).bw
    ours = dk.ConditionalKDE(bandwidth=rule).fit(x, y).bandwidth_
    assert np.r_[ours] == pytest.approx([*hx, hy], rel=0.02)


@pytest.mark.parametrize("estimator", ["priestley-chao", "local-linear", "mean-adjusted"])
@pytest.mark.parametrize("rule", ["ml", "cv"])
def test_no_bandwidth_on_a_wide_grid_is_better(estimator, rule):
    model = dk.ConditionalKDE(estimator=estimator, bandwidth=rule).fit(*draw(80))
    surface = model.criterion(rule, np.geomspace(0.01, 5, 25), np.geomspace(0.03, 2, 25))
    assert model.criterion(rule, *model.bandwidth_).item() <= surface.min() + 1e-5
    tried = model.selection_
    assert model.criterion(rule, *tried.candidates[-1]).item() == pytest.approx(tried.criterion[-1])


@pytest.mark.parametrize("rule", ["ml", "cv"])
def test_a_long_sample_is_used_whole_and_lands_near_the_optimum(rule):
    rng = np.random.default_rng(0)
    x = rng.random(30_000)
    pick = dk.ConditionalKDE(bandwidth=rule).fit(x, 2 * x + rng.normal(0, 0.5, 30_000)).selection_
    assert pick.n_used == 30_000 and not pick.at_edge
    assert pick.bandwidth == pytest.approx(
        Amise.of_normal([0, 2], [0.5]).bandwidth(60_000), rel=0.4
    )


def test_a_wide_table_of_binned_criteria_equals_the_direct_one():
    problem = LeaveOut(as_sample(np.column_stack(draw(1500))))
    hxs, hys, rows = np.array([[0.004], [0.03], [0.05]]), np.array([0.2, 0.4]), np.arange(1500)
    direct = problem.direct(hxs, hys, rows).mean(axis=2)
    assert problem.criterion(hxs, hys) == pytest.approx(direct, abs=1e-4)


def test_an_irrelevant_variable_is_smoothed_away():
    x, y = draw(200)
    hx, _ = dk.ConditionalKDE(bandwidth="ml").fit(np.c_[x, draw(200, 1)[0]], y).bandwidth_
    assert hx[1] > 5 * hx[0]


@pytest.mark.parametrize(
    "mean, sd", [([1, 2], [0.5, 0.3]), ([0, 1, -2], [0.7]), ([0, 1, 1], [2, -0.4])]
)
def test_reference_constants_match_quadrature(mean, sd):
    def pdf(y, x):
        return norm.pdf(y, np.polyval(mean[::-1], x), np.polyval(sd[::-1], x))

    exact, numeric = Amise.of_normal(mean, sd, (-1, 2)), Amise.of_density(pdf, (-1, 2), (-20, 20))
    assert list(vars(exact).values()) == pytest.approx(list(vars(numeric).values()), rel=1e-4)
    assert exact.c1 == pytest.approx(3 / (2 * np.pi))


@pytest.mark.parametrize("mean", [[0, 2], [0, 0.05], [0]])
def test_the_optimal_bandwidths_minimise_the_amise(mean):
    amise = Amise.of_normal(mean, [0.5])
    bounds = [(0.01, 0.5), (0.01, 5)]
    best = minimize(lambda h: np.log(amise(*h, 100)), [0.1, 0.1], bounds=bounds, tol=1e-12)
    assert amise.bandwidth(100) == pytest.approx(best.x, rel=1e-4)


@pytest.mark.parametrize(
    "rule, mean, sd", [("ref1", [1, 2], [0.4, 0.1]), ("ref2", [0, -3, 1], [0.5])]
)
def test_a_reference_rule_recovers_its_own_model(rule, mean, sd):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 4, 4000)
    y = rng.normal(np.polyval(mean[::-1], x), np.polyval(sd[::-1], x))
    model = dk.ConditionalKDE(bandwidth=rule, support_x=(1, 4)).fit(x, y)
    optimum = Amise.of_normal(mean, sd, (1, 4)).bandwidth(4000)
    assert model.bandwidth_ == pytest.approx(optimum, rel=0.04)


def test_a_fitted_sd_that_crosses_zero_gives_usable_bandwidths():
    x, noise = np.linspace(0, 1, 200), np.random.default_rng(0).normal(size=200)
    hx, hy = dk.ConditionalKDE(bandwidth="ref1").fit(x, x**4 * noise).bandwidth_
    assert 0.003 < hx < 0.5 and 0.003 < hy < 0.5


def test_bandwidths_from_part_of_a_long_sample_are_scaled_to_all_of_it(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.random(40_000)
    y = np.sin(6 * x) + rng.uniform(-1, 1, (3, 40_000)).sum(axis=0)
    whole = dk.ConditionalKDE(bandwidth="ml").fit(x, y)
    monkeypatch.setattr("dynkde.selectors.conditional._MOST_ROWS", 5000)
    part = dk.ConditionalKDE(bandwidth="ml").fit(x, y)
    assert (whole.selection_.n_used, part.selection_.n_used) == (40_000, 5000)
    assert part.bandwidth_ == pytest.approx(whole.bandwidth_, rel=0.2)


@pytest.mark.parametrize("method", ["ml", "cv"])
def test_a_row_far_from_the_others_in_x_is_summed_directly(method):
    x, y = draw(600)
    problem = LeaveOut(as_sample(np.c_[np.r_[1.5, x[1:]], y]), method=method)
    hxs, hys = np.array([[0.04]]), np.array([0.3])
    direct = problem.direct(hxs, hys, np.arange(600)).mean(axis=2)
    assert problem.criterion(hxs, hys) == pytest.approx(direct, abs=1e-4)
