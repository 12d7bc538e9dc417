import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dynkde as dk
from benchmarks.systems import SYSTEMS

LOGISTIC = dk.maps.logistic()
X = LOGISTIC.orbit(2000, rng=0)
RNG = np.random.default_rng(0)


def iterate(step, n, x=0.3):
    return np.array([x := step(x) for _ in range(n + 100)])[100:]


def error(x, truth, **options):
    estimate = dk.invariant_density(x, **options)
    assert estimate.method == "interpolated map", estimate.reason
    return dk.density_error(estimate, truth)


@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize(
    ("system", "limit"),
    [
        (LOGISTIC, 5e-4),
        (dk.maps.gauss(), 1e-2),
        (dk.maps.beta(1.3), 1e-4),
        (dk.maps.conjugate(dk.maps.doubling(), stats.beta(2, 3, 5, 2)), 3e-3),
        (dk.maps.conjugate(dk.maps.tent(), stats.beta(0.25, 1)), 1e-2),
        (dk.maps.conjugate(dk.maps.tent(), stats.norm()), 1e-2),
        (dk.maps.conjugate(dk.maps.gauss(), stats.beta(2, 2)), 1e-2),
    ],
    ids=["logistic", "Gauss", "beta", "cusps", "quartic", "unbounded", "bent Gauss"],
)
def test_a_noise_free_orbit_beats_any_smoother(system, limit, bounded):
    support = system.support if bounded else None
    assert error(system.orbit(2000, rng=1), system.density, support=support) < limit


def test_a_neutral_fixed_point():
    x = iterate(lambda x: 1 - 2 * abs(x) ** 0.5, 5000)
    assert error(x, stats.triang(0, -1, 2)) < 0.02


@pytest.mark.parametrize("r", [3.6, 3.9], ids=["two bands", "spikes"])
def test_against_a_long_run(r):
    cloud = np.random.default_rng(0).uniform(0.4, 0.6, 20_000)
    edges, counts = np.linspace(0, 1, 51), 0
    for step in range(400):
        cloud = r * cloud * (1 - cloud)
        counts += np.histogram(cloud, 50, (0, 1))[0] * (step >= 200)
    estimate = dk.invariant_density(iterate(lambda x: r * x * (1 - x), 1000))
    assert np.abs(np.diff(estimate.cdf(edges)) - counts / counts.sum()).sum() < 0.01


UNTRUSTED = {
    "shuffled": RNG.permutation(X),
    "sorted": np.sort(X),
    "reversed": X[::-1],
    "kicked": np.where(RNG.random(2000) < 0.03, RNG.random(2000), X),
    "random": RNG.random(2000),
    "rotation": np.arange(1, 2000) * 0.6180339887 % 1,
    "trend": np.linspace(0.1, 0.9, 2000),
    "growth": 1.05 ** np.arange(-300.0, 0),
    "short": X[:12],
}


@pytest.mark.parametrize("name", UNTRUSTED)
def test_other_data_get_the_kernel_estimate(name):
    estimate = dk.invariant_density(UNTRUSTED[name], support=(0, 1))
    kde = dk.KDE(support=(0, 1)).fit(UNTRUSTED[name])
    u = np.linspace(0.01, 0.99, 9)
    assert estimate.dynamics is None
    assert "no interpolated map" in estimate.reason
    np.testing.assert_allclose(estimate.pdf(u), kde.pdf(u))
    np.testing.assert_allclose(estimate.ppf(u), kde.ppf(u))


@pytest.mark.parametrize("decimals", [5, 7])
@pytest.mark.parametrize("system", [LOGISTIC, dk.maps.gauss()], ids=["logistic", "Gauss"])
def test_slight_rounding_is_never_worse_than_smoothing(system, decimals):
    errors = np.zeros(2)
    for seed in range(3):
        x = system.orbit(2000, rng=seed).round(decimals)
        fits = dk.invariant_density(x, (0, 1)), dk.KDE(support=(0, 1)).fit(x)
        errors += [dk.density_error(each, system.density) for each in fits]
    assert errors[0] <= 1.1 * errors[1]


def test_a_curved_map_saved_to_six_decimals_keeps_most_of_its_accuracy():
    system = SYSTEMS["hump"]
    fits = (dk.invariant_density(system.orbit(1000, rng=s).round(6), (0, 1)) for s in range(6))
    assert np.mean([dk.density_error(fit, system.density) for fit in fits]) < 0.007


def test_rounding_hands_a_smooth_map_to_the_splines_sooner_than_one_with_jumps():
    smooth = dk.invariant_density(LOGISTIC.orbit(600, rng=0).round(5))
    assert dk.density_error(smooth, LOGISTIC.density) < 0.005
    beta = dk.maps.beta(1.7)
    jumping = dk.invariant_density(beta.orbit(600, rng=0).round(4))
    assert dk.density_error(jumping, beta.density) < 0.007


def test_a_map_full_of_jumps_gets_the_kernel_estimate():
    x = dk.maps.cat().orbit(500, rng=0)
    estimate = dk.invariant_density(x)
    assert estimate.method == "kde"
    np.testing.assert_allclose(estimate.pdf(x[:5]), dk.KDE().fit(x).pdf(x[:5]))


def test_weights_change_the_target():
    estimate = dk.invariant_density(X, (0, 1), sample_weight=X)
    assert dk.density_error(estimate, stats.beta(1.5, 0.5)) < 0.1

    assert error(X, LOGISTIC.density, sample_weight=np.full(2000, 3)) < 5e-4


def test_known_noise_is_removed():
    estimate = dk.invariant_density(LOGISTIC.orbit(2000, 0.02, rng=0), (0, 1), noise=0.02)
    assert estimate.noise == pytest.approx(0.02, rel=0.1)
    assert dk.density_error(estimate, LOGISTIC.density) < 0.08


def test_joins_and_gaps_make_no_false_steps():
    x = np.concatenate([LOGISTIC.orbit(10, rng=seed) for seed in range(100)])
    assert error(x, LOGISTIC.density, groups=np.arange(1000) // 10) < 5e-4
    assert dk.invariant_density(x).method != "interpolated map"
    holed = np.where(np.arange(2000) % 7 == 0, np.nan, X)
    assert error(holed, LOGISTIC.density, nan_policy="omit") < 5e-4


def test_a_few_unlabelled_joins_are_left_out():
    x = np.concatenate([LOGISTIC.orbit(500, rng=seed) for seed in range(4)])
    assert error(x, LOGISTIC.density) < 5e-4


def test_an_angle_is_wrapped():
    degrees = 360 * (dk.maps.doubling().orbit(500, rng=0) + np.arange(500) % 3)
    estimate = dk.invariant_density(degrees, (0, 360), periodic=True)
    np.testing.assert_allclose(estimate.pdf([-10, 100, 400]), 1 / 360, rtol=1e-3)


@settings(max_examples=6)
@given(st.floats(-6, 6), st.floats(-1000, 1000), st.sampled_from([-1, 1]))
def test_shift_and_scale_change_nothing(power, shift, sign):
    scale = 10**power
    truth = stats.arcsine(scale * (shift + min(sign, 0)), scale)
    assert error(scale * (sign * X + shift), truth) < 1e-3


def test_the_result_is_a_density_that_pickles():
    series = pd.Series(X.copy())
    estimate = pickle.loads(pickle.dumps(dk.invariant_density(series, (0, 1))))
    levels = np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(estimate.cdf(estimate.ppf(levels)), levels)
    assert stats.kstest(estimate.sample(2000, rng=0), LOGISTIC.density.cdf).pvalue > 0.001
    assert np.isfinite(estimate.logpdf(X)).all()
    assert "interpolated map" in repr(estimate)
    np.testing.assert_array_equal(series, X)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([], {}, "empty"),
        ([2.5] * 40, {}, "identical"),
        ([0.1, np.nan, 0.3], {}, "position 1"),
        (["a", "b"], {}, "text"),
        (X.reshape(2, -1), {}, "transpose"),
        (X, {"support": (0, 0.5)}, "noise="),
        (X, {"noise": "some"}, "auto"),
        (X, {"noise": -1}, "noise must be"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        dk.invariant_density(x, **options)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("support", [None, (0, 1)])
def test_a_grid_that_ends_on_poles_still_has_mass_near_one(support, noise):
    estimate = dk.invariant_density(LOGISTIC.orbit(2000, noise, rng=0), support, noise)
    grid = estimate.grid()
    assert np.trapezoid(grid.values, grid.axes[0]) == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("r", "period"), [(3.2, 2), (3.5, 4), (3.83, 3), (3.566, 16)])
def test_a_cycle_is_named_with_its_period(r, period):
    x = iterate(lambda x: r * x * (1 - x), 1000)
    estimate = dk.invariant_density(x, (0, 1))
    assert estimate.method == "cycle"
    assert f"period {period}" in estimate.reason
    lowest = x[-period:].min()
    assert estimate.cdf(lowest - 0.003) < 1e-3
    run = estimate.dynamics.simulate(50, rng=0)
    np.testing.assert_allclose(run[1:], r * run[:-1] * (1 - run[:-1]), atol=1e-6)


@pytest.mark.parametrize("x", [np.tile(X[:200], 10), np.r_[X[:300], np.full(700, 0.5)]])
def test_duplicated_rows_and_a_stuck_sensor_are_no_cycle(x):
    assert dk.invariant_density(x).method != "cycle"


@pytest.mark.parametrize("n", [300, 500, 1000])
def test_the_judge_sees_fine_spikes(n):
    x = stats.qmc.Halton(1, scramble=False).random(n)
    assert dk.density_error(dk.invariant_density(x, (0, 1)), stats.uniform()) < 0.03


@pytest.mark.parametrize("noise", [1e-8, "auto"])
def test_slight_noise_keeps_the_interpolated_map(noise):
    x = LOGISTIC.orbit(2000, 1e-8, rng=0)
    assert error(x, LOGISTIC.density, support=(0, 1), noise=noise) < 0.005


def test_a_learned_step_yields_to_a_simple_shape_that_fits_better():
    rng = np.random.default_rng(0).spawn(2)[1].spawn(3)[2]  # its run strays by 0.08 near a bound
    x = np.abs(SYSTEMS["skew tent"].orbit(10_000, rng=rng) + 1e-6 * rng.standard_normal(10_000))
    assert dk.density_error(dk.invariant_density(x.clip(0, 1), (0, 1)), stats.uniform()) < 0.02


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_overflow_does_not_make_a_random_series_look_like_a_map(scale):
    with pytest.raises(ValueError, match="rescale"):
        dk.TransferOperator("interpolated").fit(scale * dk.maps.ricker().orbit(1000, rng=0))


def test_a_cycle_may_have_fewer_points_than_dimensions():
    best = dk.invariant_density(np.tile([[0.0, 1, 2, 3], [1, 0, 5, 1]], (100, 1)))
    assert best.method == "cycle"
    assert best.marginal(2).cdf(3.5) == pytest.approx(0.5)
