import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kstest, norm
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from statsmodels.nonparametric.kernel_density import KDEMultivariateConditional

import dynkde as dk

NAMED = ["priestley-chao", "nadaraya-watson", "local-linear", "mean-adjusted"]
X, Y = np.linspace(0.05, 0.95, 19)[:, None], np.linspace(-3, 3, 301)


def fit(estimator, bandwidth, x, y, **options):
    return dk.ConditionalKDE(estimator=estimator, bandwidth=bandwidth, **options).fit(x, y)


def sine(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x, np.sin(2 * np.pi * x) + rng.normal(0, 0.3, n)


def l1(model, truth=None, x=X):
    truth = norm.pdf(Y, np.sin(2 * np.pi * X), 0.3) if truth is None else truth
    return np.trapezoid(np.abs(model.pdf(Y, x) - truth), Y).mean()


@pytest.fixture(scope="module")
def default():
    return dk.ConditionalKDE().fit(*sine(400))


def test_priestley_chao_is_its_formula_on_any_interval():
    x, y = sine(60)
    x = 2 + 3 * x
    model, order = fit("priestley-chao", (0.2, 0.3), x, y, support_x=(2, 5)), np.argsort(x)
    weights = np.diff(x[order], prepend=2) * norm.pdf(2 + 3 * X, x[order], 0.2)
    expected = weights @ norm.pdf(Y, y[order, None], 0.3)
    assert model.pdf(Y, 2 + 3 * X) == pytest.approx(expected)
    assert model.logpdf(Y, 2 + 3 * X) == pytest.approx(np.log(expected))
    assert model.predict(2 + 3 * X) == pytest.approx(weights @ y[order])
    assert model.mass(2 + 3 * X) == pytest.approx(weights.sum(axis=1))
    assert model.condition(2.15).pdf(Y) == pytest.approx(expected[0] / weights[0].sum())


def test_priestley_chao_has_half_its_mass_at_the_ends():
    model = fit("priestley-chao", (0.05, 0.3), *sine(3000), support_x=(0, 1))
    assert model.mass([0, 0.5, 1]) == pytest.approx([0.5, 1, 0.5], abs=0.01)


def test_tied_x_share_their_spacing_in_any_order():
    x, y = np.array([0.4, 0.4, 1.0]), np.array([-1.0, 1.0, 0.0])
    expected = ([0.2, 0.2, 0.6] * norm.pdf(0.5, x, 0.3)) @ norm.pdf(Y, y[:, None], 0.5)
    for order in ([0, 1, 2], [2, 1, 0]):
        model = fit("priestley-chao", (0.3, 0.5), x[order], y[order], support_x=(0, 1))
        assert model.pdf(Y, 0.5) == pytest.approx(expected)


@pytest.mark.parametrize("hx", [[0.2], [0.2, 0.5]])
def test_nadaraya_watson_equals_statsmodels(hx):
    rng, d = np.random.default_rng(1), len(hx)
    x, y, at = rng.random((80, d)), rng.normal(size=80), rng.random((30, d))
    peer = KDEMultivariateConditional(y, x, "c", "c" * d, bw=[0.4, *hx], rng=0)
    model, given = fit("nadaraya-watson", (hx, 0.4), x, y), at.squeeze()
    assert model.pdf(y[:30], given) == pytest.approx(peer.pdf(y[:30], at))
    assert model.cdf(y[:30], given) == pytest.approx(peer.cdf(y[:30], at))


def test_local_linear_is_weighted_least_squares_and_never_negative():
    x, y = sine(200)
    model = fit("local-linear", (0.1, 0.2), x, y)
    line = np.polyfit(x - 0.5, y, 1, w=np.sqrt(norm.pdf(x, 0.5, 0.1)))
    assert model.predict(0.5) == pytest.approx(line[1], abs=1e-4)
    assert model.pdf(Y, [[0], [1]]).min() >= 0
    plain = fit("nadaraya-watson", (0.1, 0.2), x, x).predict(0)
    assert fit("local-linear", (0.1, 0.2), x, x).predict(0) < 0.6 * plain


def test_mean_adjustment_removes_the_bias_of_a_wide_hx():
    assert l1(fit("mean-adjusted", (5, 0.1), *sine(1000))) < 0.12
    assert l1(fit("nadaraya-watson", (5, 0.1), *sine(1000))) > 1


@pytest.mark.parametrize("estimator", NAMED)
@pytest.mark.parametrize("spiky", [False, True])
def test_binned_equals_direct(estimator, spiky):
    x, y = sine(5000)
    x, y = (x.round(2), np.r_[y[1:].round(), 1e6]) if spiky else (x, y)
    binned, exact = (
        fit(estimator, (0.03, 0.1), x, y, exact=flag).pdf(Y[::3], X[::4]) for flag in (False, True)
    )
    assert 0 < np.abs(binned - exact).max() < 1e-3 * exact.max()


@given(st.sampled_from(NAMED), st.integers(1, 40), st.floats(0.01, 2), st.floats(0, 1))
def test_condition_is_a_distribution(estimator, n, hx, where):
    x, y = sine(n, n)
    model = fit(estimator, (hx, 0.3), x, y, support_x=(0, 1))
    law, u = model.condition(x[int(where * (n - 1))]), np.linspace(-8, 8, 801)
    assert law.pdf(u).min() >= 0
    assert np.trapezoid(law.pdf(u), u) == pytest.approx(1)
    assert law.cdf(law.ppf([0.01, 0.4, 0.99])) == pytest.approx([0.01, 0.4, 0.99])


def test_the_defaults_methods_agree(default):
    law = default.condition(0.3)
    assert law.pdf(Y) == pytest.approx(default.pdf(Y, 0.3))
    assert law.cdf(Y) == pytest.approx(default.cdf(Y, 0.3))
    assert np.trapezoid(Y * law.pdf(Y), Y) == pytest.approx(default.predict(0.3), abs=1e-4)
    assert kstest(law.sample(2000, rng=0), law.cdf).pvalue > 0.01
    assert np.isfinite(default.logpdf(1e3, 0.3)) and default.pdf(np.inf, 0.3) == 0
    ((low, high),) = law.highest_density_region(0.9)
    assert law.cdf(high) - law.cdf(low) == pytest.approx(0.9, abs=0.005)


def test_broadcasting(default):
    table = default.pdf(Y, X)
    assert default.pdf(*np.meshgrid(Y, X)) == pytest.approx(table)
    assert default.pdf(Y[:19], X[:, 0]) == pytest.approx(table.diagonal())
    assert np.ndim(default.pdf(0, 0.5)) == 0 and default.pdf([], []).shape == (0,)
    with pytest.raises(ValueError, match="does not broadcast"):
        default.pdf(Y, X[:, 0])


def test_the_default_beats_nadaraya_watson_on_a_moving_mean(default):
    assert l1(default) < 0.6 * l1(fit("nadaraya-watson", "ml", *sine(400)))
    assert default.selection_.weights.sum() == pytest.approx(1)


def test_the_default_follows_a_fork():
    rng = np.random.default_rng(0)
    x = rng.random(600)
    y = rng.choice([-1.5, 1.5], 600) * x + rng.normal(0, 0.3, 600)
    model = dk.ConditionalKDE().fit(x, y)
    truth = (norm.pdf(Y, 1.5 * X, 0.3) + norm.pdf(Y, -1.5 * X, 0.3)) / 2
    assert "experts" in model.estimator_
    assert l1(model, truth) < 0.7 * l1(fit("nadaraya-watson", "ml", x, y), truth)
    assert len(model.condition(0.9).highest_density_region(0.8)) == 2


def test_mean_adjustment_on_a_very_long_sample():
    assert l1(fit("mean-adjusted", (5, 0.03), *sine(70_000))) < 0.02


def test_the_default_on_a_long_sample():
    x, y = sine(12_000)
    assert l1(dk.ConditionalKDE().fit(x, y)) < 0.6 * l1(fit("nadaraya-watson", "ml", x, y))


@pytest.mark.parametrize("other", ["irrelevant", "collinear"])
def test_a_second_variable_that_adds_nothing(other):
    x, y = sine(300)
    second, at = (sine(300, 1)[0], 0 * X + 0.5) if other == "irrelevant" else (2 * x, 2 * X)
    assert l1(dk.ConditionalKDE().fit(np.c_[x, second], y), x=np.c_[X, at][:, None]) < 0.2


@pytest.mark.parametrize("bandwidth", ["auto", "ml", "cv", "ref1", "ref2"])
@pytest.mark.parametrize("a, b", [(1e-6, 1e3), (1e6, -1e15)])
def test_equivariance(bandwidth, a, b):
    x, y = sine(100)
    plain, moved = (fit("auto", bandwidth, s * x + t, s * y + t) for s, t in ((1, 0), (a, b)))
    if bandwidth != "auto":
        assert np.array(moved.bandwidth_) / a == pytest.approx(plain.bandwidth_, rel=1e-3)
    assert a * moved.pdf(a * Y + b, a * X + b) == pytest.approx(plain.pdf(Y, X), abs=2e-3)


@pytest.mark.parametrize("estimator", ["auto", "nadaraya-watson", "mean-adjusted"])
@pytest.mark.parametrize("fault", ["outlier in y", "outlier in x", "sorted", "repeats"])
def test_awkward_rows_cost_the_default_little(estimator, fault):
    x, y = sine(200)
    clean = l1(fit(estimator, "auto", x, y))
    rows = {"sorted": np.argsort(y), "repeats": np.random.default_rng(0).permutation(600) % 200}
    if fault in rows:
        x, y = x[rows[fault]], y[rows[fault]]
    else:
        x, y = (np.r_[x, 0.5], np.r_[y, 1e6]) if "y" in fault else (np.r_[x, 1e6], np.r_[y, 0])
    assert l1(fit(estimator, "auto", x, y)) < 1.25 * clean


def test_rounded_values_give_a_smooth_default_and_stop_an_explicit_selector():
    x, y = sine(400)
    y = np.round(2 * y) / 2
    curve = dk.ConditionalKDE().fit(x, y).pdf(Y, 0.25)
    assert np.sum((np.diff(np.sign(np.diff(curve))) < 0) & (curve[1:-1] > 0.01)) == 1
    with pytest.warns(UserWarning, match="resolution of y"):
        model = fit("nadaraya-watson", "cv", x, y)
    assert model.bandwidth_[1] == 0.25 and model.selection_.at_edge


def test_a_point_mass_is_named():
    x, y = sine(200)
    with pytest.warns(UserWarning, match="80% of the data are exactly 0"):
        model = dk.ConditionalKDE().fit(x, np.where(np.arange(200) % 5, 0, y + 3))
    assert np.diff(model.cdf([-0.7, 0.7], 0.4))[0] == pytest.approx(0.8, abs=0.1)


def test_overlapping_forecasts_get_a_gap():
    x = dk.maps.ar1(0.95).orbit(500, rng=0)
    one, ten = (fit("nadaraya-watson", "auto", *dk.lagged_pairs(x, k)) for k in (1, 10))
    assert one.selection_.gap == 0 and 4 <= ten.selection_.gap <= 12


@pytest.mark.parametrize("estimator", ["auto", *NAMED])
def test_far_from_the_data(estimator):
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    model = fit(estimator, "auto", x, y)
    with pytest.warns(UserWarning, match="no data are near"):
        assert np.isfinite(model.logpdf(0, given=50))
        assert model.condition(50).cdf(10) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("estimator", NAMED[:3])
def test_weights_count_as_repeats(estimator):
    (x, y), counts = sine(30), np.arange(30) % 3
    model = dk.ConditionalKDE(estimator=estimator, bandwidth=(0.1, 0.3), support_x=(0, 1))
    weighted = model.fit(x, y, counts).pdf(Y, X)
    assert weighted == pytest.approx(model.fit(x.repeat(counts), y.repeat(counts)).pdf(Y, X))


def test_containers_and_missing_rows():
    x, y = (each.astype(np.float32) for each in sine(50))
    expected = fit("auto", "ml", x.astype(float), y.astype(float)).bandwidth_
    assert fit("auto", "ml", pd.DataFrame(x), list(y)).bandwidth_ == expected
    holed = np.r_[x, np.nan, 0.5], np.ma.masked_equal(np.r_[y, 0, -999], -999)
    assert fit("auto", "ml", *holed, nan_policy="omit").bandwidth_ == expected


GOOD = np.arange(9.0)


@pytest.mark.parametrize(
    "options, x, y, message",
    [
        ({"estimator": "nw"}, GOOD, GOOD, "'nadaraya-watson'"),
        ({"bandwidth": "lscv"}, GOOD, GOOD, "'ref1'"),
        ({"bandwidth": 0.3}, GOOD, GOOD, r"\(hx, hy\)"),
        ({"bandwidth": (0.3, 0)}, GOOD, GOOD, "hy must be a positive"),
        ({"gap": 4}, GOOD, GOOD, "needs 11 rows"),
        ({"gap": -1}, GOOD, GOOD, "gap must be"),
        ({"support_x": (0, 5)}, GOOD, GOOD, "3 of 9 points"),
        ({"bandwidth": "ref2"}, GOOD, GOOD**2, "exact polynomial"),
        ({"estimator": "priestley-chao"}, np.c_[GOOD, GOOD], GOOD, "one conditioning"),
        ({"support_y": (1, None)}, GOOD, GOOD, "support_y: 1 of 9 points"),
        ({"periodic": True}, GOOD, GOOD, "needs a finite support"),
        ({"periodic": True, "support_x": (0, 9), "bandwidth": "ref1"}, GOOD, GOOD, "1 periodic"),
        ({}, GOOD, GOOD[1:], "one number for each"),
        ({}, GOOD, np.r_[GOOD[1:], np.nan], "y has 1 missing.*position 8"),
        ({}, GOOD, 0 * GOOD, "y is constant"),
        ({}, 0 * GOOD + 1929245100.07, GOOD, "identical"),
        ({}, [1], [1], "one observation"),
        ({}, [], [], "empty"),
        ({}, np.ones((2, 500)), np.ones(500), "transpose"),
        ({}, np.eye(9), GOOD, "the limit is 8"),
        ({}, list("abc"), [1, 2, 3], "text"),
    ],
)
def test_bad_input(options, x, y, message):
    with pytest.raises(ValueError, match=message):
        dk.ConditionalKDE(**options).fit(x, y)


def inapplicable_checks(_):
    return {
        "check_fit1d": "a flat array is one variable",
        "check_estimators_unfitted": "it wants scikit-learn's own error class",
        "check_sample_weight_equivalence_on_dense_data": "it fits 30 columns; the limit is 8",
        "check_dtype_object": "it fits 10 columns; the limit is 8",
        "check_all_zero_sample_weights_error": "it fits 20 columns; the limit is 8",
        "check_fit2d_predict1d": "a flat array of d numbers is one point",
    }


@parametrize_with_checks([dk.ConditionalKDE()], expected_failed_checks=inapplicable_checks)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_columns_in_another_order_are_refused():
    x, y = sine(60)
    table = pd.DataFrame({"a": x, "b": sine(60, 1)[0]})
    model, swapped = dk.ConditionalKDE().fit(table, y), table[["b", "a"]]
    assert model.predict(table) == pytest.approx(model.predict(table.to_numpy()))
    for call in (
        lambda: model.predict(swapped),
        lambda: model.score(swapped, y),
        lambda: model.ppf(0.5, swapped),
        lambda: dk.scores.crps(model, y, swapped),
    ):
        with pytest.raises(ValueError, match="same order"):
            call()


def test_fitted_bandwidths_reproduce_the_fit_or_are_none(default):
    model = fit("nadaraya-watson", "auto", *sine(200))
    again = fit("nadaraya-watson", model.bandwidth_, *sine(200))
    assert again.pdf(Y, X) == pytest.approx(model.pdf(Y, X))
    assert default.bandwidth_ is None and default.selection_.n_used == 400


@pytest.mark.parametrize("estimator", ["auto", *NAMED])
@pytest.mark.parametrize("support_y", [None, (-2.5, None), (-2.5, 2.2)])
def test_quantiles_and_draws_follow_the_cdf(estimator, support_y):
    model = fit(estimator, "auto", *sine(150), support_y=support_y, exact=True)
    q = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 0.9999])
    assert model.cdf(model.ppf(q, X), X) == pytest.approx(np.tile(q, (19, 1)), abs=1e-6)
    assert model.ppf(q[:3], X[:3, 0]) == pytest.approx(model.ppf(q[:3], X[:3]).diagonal())
    draws = model.sample(X.repeat(100, axis=1), rng=0)
    assert kstest(model.cdf(draws, X).ravel(), "uniform").pvalue > 1e-3


@given(st.integers(0, 1000), st.floats(1e-6, 1 - 1e-6))
def test_quantiles_of_spikes_far_apart(seed, q):
    y = np.random.default_rng(seed).standard_cauchy(6) ** 3
    model = fit("nadaraya-watson", (1, 0.01), np.arange(6.0), y, exact=True)
    assert model.cdf(model.ppf(q, 2), 2) == pytest.approx(q, abs=1e-5)


def test_shapes_and_ends_of_quantiles_and_draws(default):
    assert default.ppf([0, 1], 0.5).tolist() == [-np.inf, np.inf]
    assert np.ndim(default.ppf(0.5, 0.5)) == np.ndim(default.sample(0.5)) == 0
    assert default.sample(X[:, 0]).shape == (19,) and default.sample([]).shape == (0,)
    assert len(set(default.sample([0.5] * 9, rng=1))) == 9
    assert np.all(default.sample(X, rng=1) == default.sample(X, rng=1))
    with pytest.raises(ValueError, match="between 0 and 1"):
        default.ppf(50, 0.5)


def test_kernels_are_reflected_at_the_bounds_of_y():
    x, y, u = np.array([0.0, 1.0]), np.array([0.1, 0.5]), np.linspace(0, 4, 2001)
    model = fit("nadaraya-watson", (1, 0.3), x, y, support_y=(0, None))
    expected = (norm.pdf(u, y[:, None], 0.3) + norm.pdf(-u, y[:, None], 0.3)).mean(axis=0)
    assert model.pdf(u, 0.5) == pytest.approx(expected)
    assert model.predict(0.5) == pytest.approx(np.trapezoid(u * expected, u), rel=1e-5)
    assert model.pdf(-1e-9, 0.5) == model.cdf(0, 0.5) == 0 and model.logpdf(-1, 0.5) == -np.inf


@pytest.mark.filterwarnings("ignore:.*point mass")
def test_a_physical_maximum_is_kept_and_costs_nothing():
    x, y = sine(900)
    y = np.minimum(y, 0.7)
    free, held = (fit("auto", "auto", x[:600], y[:600], support_y=s) for s in (None, (None, 0.7)))
    assert free.cdf(0.7, 0.25) < 0.9 and held.cdf(0.7, 0.25) == 1
    assert held.sample(X.repeat(50), rng=0).max() <= held.ppf(1, 0.25) == 0.7
    crps = [dk.scores.crps(model, y[600:], x[600:]).mean() for model in (free, held)]
    assert crps[1] < 1.01 * crps[0]


@pytest.mark.parametrize("estimator", ["auto", *NAMED[1:]])
def test_a_periodic_variable_has_no_seam(estimator):
    x, y = sine(400)
    model = fit(estimator, "auto", 365 * x + 730, y, support_x=(0, 365), periodic=True)
    assert model.pdf(Y, 364.9999) == pytest.approx(model.pdf(Y, 0.0001), abs=1e-3)
    assert l1(model, x=365 * X - 365) < 1.05 * l1(fit(estimator, "auto", x, y))


def test_a_conditional_density_pickles_compactly_and_has_a_repr(default):
    law = default.condition(0.3)
    assert pickle.loads(saved := pickle.dumps(law)).pdf(Y) == pytest.approx(law.pdf(Y))
    assert len(saved) < 3000 and "ConditionalDensity" in repr(law)


def test_life_cycle(default):
    assert pickle.loads(pickle.dumps(default)).pdf(Y, X) == pytest.approx(default.pdf(Y, X))
    with pytest.raises(ValueError, match="not fitted"):
        clone(default).pdf(0, 0)
    x, y = sine(200)
    grid = {"bandwidth": [(0.003, 0.02), (0.04, 0.2), (1, 1)]}
    search = GridSearchCV(dk.ConditionalKDE(), grid).fit(x[:, None], y)
    assert search.best_params_ == {"bandwidth": (0.04, 0.2)}


def test_lagged_pairs_cross_no_join_or_hole():
    past, future = dk.lagged_pairs([1, 2, 3, 7, 8, 9], groups=list("aaabbb"))
    assert (past.tolist(), future.tolist()) == ([1, 2, 7, 8], [2, 3, 8, 9])
    past, future = dk.lagged_pairs([1, 2, np.nan, 4, 5, 6], order=2, nan_policy="omit")
    assert (past.tolist(), future.tolist()) == ([[4, 5]], [6])
    past, future = dk.lagged_pairs(np.arange(8).reshape(4, 2), horizon=2, order=2)
    assert (past.tolist(), future.tolist()) == ([[0, 1, 2, 3]], [[6, 7]])
    with pytest.raises(ValueError, match="4 consecutive"):
        dk.lagged_pairs([1, 2, 3], horizon=3)
