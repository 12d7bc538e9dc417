"""Seeing through noise: the level, the map, its density, and the flow in several dimensions."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.interpolate import BSpline

import dynkde as dk
from benchmarks.systems import SYSTEMS, bent_beta, beta_law, conjugate, full_branches, ripples
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.interpolated.transition import MapTransition
from dynkde.dynamics.interpolated.ulam import LEVELS, BrokenLine
from dynkde.dynamics.noise.average import _blurred, _weigh
from dynkde.dynamics.noise.curve import DEGREE, Splines
from dynkde.dynamics.noise.fit import fit_noisy, fit_noisy_orbit
from dynkde.dynamics.noise.posterior import MapPosterior, separate
from dynkde.dynamics.noise.states import Errors, fit_states
from dynkde.estimators.estimate import Declined, Provenance
from dynkde.shapes.fit import fit_shape
from dynkde.sums.images import fold

LINE, EDGES = as_support(), np.linspace(0, 1, 257)


def logistic(x):
    return 3.9 * x * (1 - x)


def orbit(n, seed=0, kicks=0.0, rule=logistic, walkers=1):
    rng = np.random.default_rng(seed)
    x, run = rng.uniform(0.3, 0.4, walkers), np.empty((100 + n, walkers))
    for row in run:
        row[:] = x = rule(x) + (kicks and rng.normal(0, kicks, walkers))
    return run[100:].squeeze()


def noisy(x, noise):
    return x + np.random.default_rng(99).normal(0, noise, np.shape(x))


@cache
def shares(kicks=0.0, noise=0.0):
    """Of 256 bins, in a run that leaves an L1 error of about 0.007."""
    run = orbit(1000, kicks=kicks, walkers=4000)
    return np.histogram(noisy(run, noise) if noise else run, 256, (0, 1))[0] / run.size


def error(estimate, **truth):
    return np.abs(np.diff(estimate.cdf(EDGES)) - shares(**truth)).sum()


@given(st.integers(0, 1000), st.floats(0, 1))
def test_whitening_matches_the_dense_covariance(seed, share):
    rng = np.random.default_rng(seed)
    slopes, values, linked = rng.normal(0, 2, 8), rng.normal(size=8), rng.random(7) < 0.7
    starts = np.r_[0, np.cumsum(2 - linked)]
    mixing = np.eye(17)[starts + 1] - slopes[:, None] * np.eye(17)[starts]
    root = np.linalg.cholesky((1 - share) * mixing @ mixing.T + share * np.eye(8))
    errors = Errors(values, slopes, linked, np.zeros(8))
    white, log_det = errors.whiten(share, values)
    assert np.allclose(root @ white, values)
    assert np.isclose(log_det, np.log(root.diagonal()).sum())
    assert np.allclose(root.T @ errors.whiten(share, values, back=True)[0], values)


def test_splines_match_scipy_beyond_their_span_too():
    splines = Splines(np.array([[0.0, 0.2], [0.3, 0.9]]), 24)
    coefficients = np.random.default_rng(0).normal(size=(2, splines.size))
    knots = 0.3 + 0.6 * np.arange(-DEGREE, splines.size + 1) / (splines.size - DEGREE)
    x, branch = np.linspace(0.28, 0.92, 50), np.ones(50, int)
    exact = BSpline(knots, coefficients[1], DEGREE)
    for order, found in enumerate(splines.at(coefficients, x, branch)):
        assert np.allclose(found, exact(x, order))
    assert np.allclose(splines.design(x, branch) @ coefficients.ravel(), exact(x))


def tabulated(rule, kicks=0.0):
    nodes = np.linspace(0, 1, 4097)
    line = BrokenLine(nodes, rule(nodes), np.empty(0), kicks=kicks)
    return MapTransition(line, 0.1 + 0.8 * LEVELS, as_support((0, 1)), 2048)


@pytest.mark.parametrize("kicks", [0.0, 0.003])
def test_a_maps_density_matches_a_long_run(kicks):
    assert error(tabulated(logistic, kicks).stationary(), kicks=kicks) < 0.012


def test_process_noise_leaves_no_spike_at_a_jump():
    nodes = np.array([0, np.nextafter(0.3001, 0), 0.3001, 1])
    line = BrokenLine(nodes, np.array([0.0, 1, 0, 1]), nodes[2:3], kicks=0.005)
    model = MapTransition(line, LEVELS, as_support((0, 1)), 2048)
    assert dk.density_error(model.stationary(), stats.uniform()) < 1e-4


def test_the_full_logistic_map_has_its_exact_density_and_exponent():
    model = tabulated(lambda x: 4 * x * (1 - x))
    assert dk.density_error(model.stationary(), stats.arcsine()) < 0.005
    assert model.lyapunov() == pytest.approx(np.log(2), abs=0.003)


def test_noise_is_put_back_exactly_and_around_a_circle():
    edges = np.linspace(-8, 8, 2001)
    normal = PiecewiseDensity(edges, np.diff(stats.norm.cdf(edges)), support=LINE)
    assert dk.density_error(_blurred(normal, 0.75), stats.norm(0, 1.25)) < 0.015
    seam = PiecewiseDensity([0, 0.01], [1], support=as_support((0, 1), True))
    assert _blurred(seam, 0.05).cdf(0.5) == pytest.approx(stats.norm.cdf(0.1), abs=0.01)


@pytest.mark.parametrize(("noise", "limit"), [(1e-4, 0.015), (1e-3, 0.03), (1e-2, 0.11)])
def test_unknown_noise_is_measured_and_removed(noise, limit):
    best = dk.invariant_density(noisy(orbit(2000), noise), noise="auto")
    assert best.method == "state-space model"
    assert best.noise == pytest.approx(noise, rel=0.06)
    assert error(best) < limit  # a smoother has 0.2


def test_the_model_simulates_pickles_and_has_error_bars():
    y = noisy(orbit(2000), 1e-3)
    best = pickle.loads(pickle.dumps(fit_noisy(as_sample(y), LINE, "auto")))
    assert np.array_equal(best.pdf(EDGES), fit_noisy(as_sample(y), LINE, "auto").pdf(EDGES))
    run = best.dynamics.simulate(300, rng=0)
    assert np.abs(run[1:] - logistic(run[:-1])).max() < 3e-4
    exponent = np.log(np.abs(3.9 - 7.8 * orbit(1000, walkers=1000))).mean()
    others = best.provenance_.replicates(20, np.random.default_rng(1))
    exponents = [each.dynamics.lyapunov() for each in others]
    assert abs(np.mean(exponents) - exponent) < 3 * np.std(exponents) < 0.03


def test_the_recorded_density_keeps_the_noise():
    best = dk.invariant_density(noisy(orbit(2000), 0.01))
    assert best.noise == 0
    assert error(best, noise=0.01) < 0.05 < error(best)


@pytest.mark.parametrize("seed", range(3))
def test_the_recorded_density_is_no_worse_than_a_shape_with_poles_on_its_bounds(seed):
    system = dk.maps.logistic()
    y = abs(1 - abs(1 - system.orbit(1000, 0.001, rng=seed)))
    fits = dk.invariant_density(y, (0, 1)), dk.KDE(support=(0, 1)).fit(y)
    truth = _blurred(system.density, 0.001)
    ours, theirs = (dk.density_error(each, truth) for each in fits)
    assert ours < theirs / 0.9


def test_the_answer_follows_a_change_of_units():
    y = noisy(orbit(1000), 1e-3)
    plain, moved = (fit_noisy(as_sample(each), LINE, "auto") for each in (y, 1e6 + 50 * y))
    assert moved.noise == pytest.approx(50 * plain.noise, rel=1e-4)
    assert np.allclose(moved.cdf(1e6 + 50 * EDGES), plain.cdf(EDGES), atol=2e-3)


def test_process_noise_is_told_from_observation_noise():
    found = separate(as_sample(noisy(orbit(4000, kicks=0.003), 0.003)), LINE)
    assert found.noise == pytest.approx(0.003, rel=0.1)
    assert found.posterior.kicks == pytest.approx(0.003, rel=0.2)


def test_process_noise_that_grows_with_the_state_does_not_inflate_the_level():
    sample = as_sample(dk.maps.ricker().orbit(4000, 0.02, rng=0))
    assert separate(sample, LINE).noise == pytest.approx(0.02, rel=0.1)
    with pytest.raises(Declined, match="process noise"):
        fit_noisy_orbit(sample, LINE, "auto")


@pytest.mark.parametrize(
    ("name", "noise"),
    [("Gauss", 1e-2), ("Gauss", 1e-4), ("Blaschke", 1e-2), ("β = 1.3", 1e-3), ("skew tent", 1e-4)],
)
def test_maps_with_jumps_or_corners_give_their_level(name, noise):
    system = SYSTEMS[name]
    noise *= np.ptp(system.support)
    found = separate(as_sample(system.orbit(3000, noise, rng=0)), LINE)
    assert found.is_orbit
    assert found.noise == pytest.approx(noise, rel=0.08)


@pytest.mark.parametrize(
    ("name", "method", "limit"),
    [
        ("logistic", "deconvolution", 0.02),  # the two agree but for the ends
        ("ripples", "deconvolution", 0.08),  # the counts refute a rounded corner's spikes
        ("β = 1.3", "state-space model", 0.03),  # the map places jumps that the counts miss
    ],
)
def test_the_data_choose_between_the_model_and_deconvolution(name, method, limit):
    system = SYSTEMS[name]
    noise = 0.01 * np.ptp(system.support)
    best = dk.invariant_density(system.orbit(4000, noise, rng=0), system.support, noise)
    assert best.method == method
    assert dk.density_error(best, system.density) < limit


@pytest.mark.parametrize("noise", [1e-6, 1e-4])
def test_a_corner_is_placed_where_its_branches_cross(noise):
    y = noisy(full_branches([0.3, -0.7], 3000, np.random.default_rng(0)), noise)
    posterior = separate(as_sample(y), LINE).posterior
    model = posterior.at(np.zeros(posterior.size))
    assert model.rule.breaks == pytest.approx([0.3], abs=noise)
    assert dk.density_error(model.stationary(), stats.uniform()) < 1e-4 + 10 * noise


def test_a_wavy_map_gets_more_knots():
    y = SYSTEMS["ripples"].orbit(4000, 0.005, rng=0)
    assert separate(as_sample(y), LINE).noise == pytest.approx(0.005, rel=0.1)


def test_between_bounds_a_shape_gets_the_benefit_of_the_doubt_and_elsewhere_the_map():
    system = SYSTEMS["ripples"]
    best = dk.invariant_density(system.orbit(2000, 0.005, rng=0), system.support, 0.005)
    assert dk.density_error(best, system.density) < 0.025
    assert error(dk.invariant_density(noisy(orbit(1000, 2), 0.01), noise="auto")) < 0.14


def test_the_penalty_lets_a_parabola_through_with_three_parameters():
    x = np.linspace(0, 1, 500)
    splines = Splines(np.array([[0.0, 1.0]]), 24)
    design = splines.design(x, np.zeros(500, int))
    assert splines.solve(design / 0.01, noisy(logistic(x), 0.01) / 0.01)[2] < 3.5


def test_the_steps_beside_a_jump_are_kept_so_that_they_place_it():
    system = SYSTEMS["bent β = 2.5"]
    posterior = separate(as_sample(system.orbit(10_000, 0.017, rng=2)), LINE).posterior
    breaks = posterior.at(np.zeros(posterior.size)).rule.breaks
    assert breaks == pytest.approx(np.exp([0.4, 0.8]), abs=0.004)


@pytest.mark.parametrize("widths", [[0.3, -0.7], [-0.2, 0.3, -0.25, 0.25]])
def test_corners_under_faint_noise_do_better_than_a_smoother(widths):
    system, errors = conjugate(widths, ripples(1, 0.2, 0, 1)), np.zeros(2)
    for seed in (2, 4):
        y = fold(system.orbit(10_000, 1e-6, rng=[9, seed])[:, None], system.density.domain)
        fits = dk.invariant_density(y, (0, 1)), dk.KDE(support=(0, 1)).fit(y)
        errors += [dk.density_error(each, system.density) for each in fits]
    assert errors[0] < errors[1]


def test_the_counts_refute_the_spikes_of_a_rounded_corner():
    system = SYSTEMS["ripples"]
    best = dk.invariant_density(system.orbit(3000, 0.05, rng=1), noise="auto")
    assert best.method == "deconvolution"


def test_a_long_noisy_orbit_at_a_crisis_keeps_its_map():
    fits = (
        dk.invariant_density(dk.maps.logistic().orbit(10_000, 0.01, rng=s), noise="auto")
        for s in range(5)
    )
    exponents = [fit.dynamics.lyapunov() for fit in fits if fit.dynamics]
    assert len(exponents) >= 3
    np.testing.assert_allclose(exponents, np.log(2), atol=0.01)


def test_maps_in_a_periodic_window_get_little_weight():
    y = noisy(orbit(2000, rule=lambda x: 3.825 * x * (1 - x)), 0.01)
    posterior = separate(as_sample(y), LINE).posterior
    posterior.coefficients += 0.001  # to the edge of the cycle of three
    posterior.root = np.full_like(posterior.root, 0.002 / posterior.size**0.5)
    scores = np.random.default_rng(0).normal(size=(20, posterior.size))
    draws = [posterior.at(each) for each in scores]
    weights = _weigh(draws, Provenance("", "", as_sample(y), noise=0.01))
    cycles = np.array([each.lyapunov() < 0.1 for each in draws])
    assert weights @ cycles < 0.01 < 0.1 < cycles.mean()


def test_error_bars_allow_for_the_bias_of_smoothing():
    system, held = conjugate([0.35, -0.65], ripples(2, 0.4, 0, 1)), []
    u = system.density.ppf(np.linspace(0.03, 0.97, 40))
    for seed in range(4):
        best = dk.invariant_density(system.orbit(2000, 1e-3, rng=seed), noise="auto")
        band = dk.confidence_band(best, u)
        held.append((band.low <= system.density.pdf(u)) & (system.density.pdf(u) <= band.high))
    assert np.mean(held) > 0.86


def test_the_exponents_interval_reaches_over_the_bias_of_smoothing():
    system, circle = SYSTEMS["Blaschke"], np.exp(2j * np.pi * np.arange(64) / 64)
    exact = np.log(1 + 0.91 / np.abs(circle - 0.3) ** 2).mean()
    for seed in range(3):
        best = dk.invariant_density(system.orbit(2000, 0.003, rng=seed), noise="auto")
        found = dk.confidence_interval(best, dynamics=lambda model: model.lyapunov())
        assert exact - 0.01 < found.low < exact < found.high < exact + 0.01


def test_error_bars_allow_for_a_misplaced_jump_which_can_only_thin_the_density():
    system = bent_beta(2.2)
    best = dk.invariant_density(system.orbit(2000, 1.7e-4, rng=[6, 1]), noise="auto")
    band, truth = dk.confidence_band(best, 1.02), system.density.pdf(1.02)
    assert truth - 0.2 < band.low < truth < band.high < truth + 0.2


def test_a_map_is_continued_to_a_thin_end_that_the_orbit_missed():
    system = dk.maps.beta(1.7)
    best = fit_noisy(as_sample(system.orbit(2000, 1e-4, rng=0)), LINE, "auto")
    assert best.dynamics.rule.x[-1] > 1 > best.provenance_.data.high[0] + 0.002


def test_a_small_jump_is_found_but_the_space_between_two_bands_is_none():
    stepped = orbit(2000, rule=lambda x: 3.3 * x * (1 - x) + 0.16 * (x > 0.4))
    posterior = separate(as_sample(noisy(stepped, 1e-4)), LINE).posterior
    assert posterior.origin + posterior.unit * posterior.joins == pytest.approx([0.4], abs=0.002)
    bands = orbit(2000, rule=lambda x: 3.65 * x * (1 - x))
    assert not separate(as_sample(noisy(bands, 1e-3)), LINE).has_jumps


def test_a_map_with_jumps_is_deconvolved_though_it_cannot_be_run():
    system = dk.maps.gauss()
    best = dk.invariant_density(system.orbit(2000, 0.001, rng=0))
    assert "the noise measures" in best.reason
    assert dk.density_error(best, system.density) < 0.04


def test_closer_maps_than_the_posteriors_give_sharper_spikes():
    fits = [fit_noisy(as_sample(noisy(orbit(2000, s), 0.01)), LINE, "auto") for s in range(4)]
    assert np.mean([error(each) for each in fits]) < 0.062


def test_a_shape_that_agrees_with_the_maps_is_kept_at_a_bound():
    best = dk.invariant_density(SYSTEMS["skew tent"].orbit(2000, 0.01, rng=2), (0, 1), "auto")
    assert dk.density_error(best, stats.uniform()) < 0.003


def test_branches_reach_over_the_steps_that_a_misplaced_corner_left_out():
    y = conjugate([0.35, -0.65], ripples(2, 0.4, 0, 1)).orbit(2000, 1e-4, rng=3)
    assert len(fit_states(y, np.arange(1999)).rows) > 0.95 * 1999


@pytest.mark.parametrize(("growth", "decimals", "limit"), [(3.0, 4, 0.03), (3.4, 3, 0.1)])
def test_rounding_where_a_map_is_flat_is_not_taken_for_memory(growth, decimals, limit):
    runs = orbit(2500, rule=lambda x: x * np.exp(growth * (1 - x)), walkers=400)
    edges = np.quantile(runs, np.arange(1, 256) / 256)
    levels = [dk.invariant_density(x.round(decimals)).cdf(edges) for x in runs.T[:7]]
    assert np.median(np.abs(np.diff(levels, prepend=0, append=1) - 1 / 256).sum(axis=1)) < limit


def test_an_exponents_interval_allows_for_the_mesh_when_the_noise_is_fainter():
    best = dk.invariant_density(SYSTEMS["Chebyshev, cubic"].orbit(2000, rng=0).round(6))
    found = dk.confidence_interval(best, dynamics=lambda model: model.lyapunov())
    assert best.method == "state-space model"
    assert np.log(3) - 0.002 < found.low < np.log(3) < found.high < np.log(3) + 0.002


def test_the_order_helps_deconvolution_though_most_bins_are_empty():
    system, errors = conjugate([0.4, -0.6], beta_law(1.3, 0.9)), np.zeros(2)
    for seed in range(12):
        y = system.orbit(400, 0.01, rng=seed)
        rows = y, np.random.default_rng(seed).permutation(y)
        fits = (fit_shape(as_sample(each), system.density.domain, 0.01, False) for each in rows)
        errors += [dk.density_error(fit, system.density) for fit in fits]
    assert errors[0] < 0.9 * errors[1]  # 1.2 times if an empty bin keeps its deficit


def test_under_heavy_noise_the_order_does_no_harm():
    system, errors = SYSTEMS["Chebyshev, cubic"], np.zeros(2)
    for seed in range(5):
        y = system.orbit(2000, 0.063, rng=seed)
        fits = (dk.invariant_density(rows, noise=0.063) for rows in (y, np.sort(y)))
        errors += [dk.density_error(fit, system.density) for fit in fits]
    assert errors[0] < 1.2 * errors[1]


def test_kicks_finer_than_the_even_mesh_are_left_out():
    y = noisy(orbit(2000), 1e-4)
    fit = replace(fit_states(y, np.arange(1999)), kicks=1e-7)
    assert MapPosterior(fit, 0.0, 1.0, LINE).kicks == 0
    assert MapPosterior(replace(fit, kicks=1e-4), 0.0, 1.0, LINE).kicks == 1e-4


def test_a_far_glitch_does_not_stretch_the_curve():
    y = noisy(orbit(1000, rule=lambda x: 3 * x / (1 + x**8)), 1e-3)
    y[y[:-1].argmax()] = 50  # whose successor is just where the curve ends
    assert separate(as_sample(y), LINE).posterior


def test_the_bend_of_steep_branches_is_not_taken_for_process_noise():
    found = separate(as_sample(dk.maps.gauss().orbit(2000, 0.01, rng=0)), LINE)
    assert found.noise == pytest.approx(0.01, rel=0.05)
    assert found.posterior is None  # a third of the steps lie on branches too narrow to see


def test_a_map_with_more_process_noise_than_observation_noise_is_left_to_others():
    with pytest.raises(Declined, match="too large a part of the steps"):
        fit_noisy_orbit(as_sample(noisy(orbit(4000, kicks=0.004), 0.002)), LINE, "auto")


def loop(n):
    """One coordinate of the delayed logistic map, whose pairs lie on a closed curve."""
    x = [0.3, 0.31]
    while len(x) < n + 300:
        x.append(2.27 * x[-1] * (1 - x[-2]))
    return np.array(x[300:])


def test_faint_memory_stops_the_map_from_being_run_but_not_the_noise_from_being_removed():
    found = separate(as_sample(noisy(loop(2000), 0.01)), LINE)
    assert not found.is_orbit and found.noise == pytest.approx(0.01, rel=0.15)
    system = SYSTEMS["one singular end"]  # a map of the line, whose steep branches are misfit
    for seed in (9, 11):
        best = dk.invariant_density(system.orbit(2000, 0.1, rng=seed), system.support, "auto")
        assert dk.density_error(best, system.density) < 0.04  # 0.14 with the noise left in


def test_a_flat_box_is_left_as_it_is():
    rng, box = np.random.default_rng(0), as_support((0, 3.5), ndim=2)
    y = rng.uniform(0, 3.5, (2000, 2)) + rng.normal(0, 0.4, (2000, 2))
    fits = fit_noisy(as_sample(y), box, 0.4), dk.KDE(support=(0, 3.5)).fit(fold(y, box))
    ours, theirs = (plane_error(each, stats.uniform(0, 3.5)) for each in fits)
    assert ours < theirs / 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_long_orbit_is_not_cut_into_branches_finer_than_the_noise(seed):
    y = dk.maps.gauss().orbit(10_000, 0.01, rng=np.random.default_rng([1, seed]))
    assert separate(as_sample(y), LINE).noise == pytest.approx(0.01, rel=0.05)


def test_large_noise_may_hide_process_noise_so_the_map_is_not_run():
    found = separate(as_sample(noisy(orbit(2000), 0.04)), LINE)
    assert found.noise == pytest.approx(0.04, rel=0.1)
    assert found.posterior is None


def test_glitches_missing_values_and_joins_do_no_harm():
    y = noisy(orbit(100, walkers=20).T.ravel(), 1e-3)
    y[::97], y[5::211], y[300] = np.linspace(-0.3, 1.3, 21), np.nan, 1e6
    sample = as_sample(y, groups=np.repeat(np.arange(20), 100), nan_policy="omit")
    best = fit_noisy(sample, LINE, "auto")
    assert best.noise == pytest.approx(1e-3, rel=0.06)
    assert error(best) < 0.08  # a smoother has 0.2 without the glitches


def test_a_shape_that_overfits_narrow_bins_does_not_displace_the_model():
    y, groups = noisy(orbit(100, walkers=20).T.ravel(), 1e-3), np.repeat(np.arange(20), 100)
    assert error(fit_noisy(as_sample(y, groups=groups), LINE, "auto")) < 0.03


def test_rounding_is_not_counted_as_stated_noise():
    best = fit_noisy(as_sample(noisy(orbit(2000), 0.001).round(2)), LINE, 0.001)
    assert best.noise == 0.001
    assert error(best) < 0.08


@pytest.mark.parametrize("stated", [0.002, 0.006])
def test_a_wrong_level_is_overruled(stated):
    with pytest.warns(UserWarning, match="times the stated noise"):
        best = fit_noisy(as_sample(noisy(orbit(2000), 0.004)), LINE, stated)
    assert best.noise == pytest.approx(0.004, rel=0.06)
    assert error(best) < 0.07


@pytest.mark.parametrize(
    ("series", "reason"),
    [
        (lambda: dk.maps.ar1(0.0).orbit(2000, rng=0), "than a line does"),
        (lambda: dk.maps.ar1(0.9).orbit(2000, 0.3, rng=0), "than a line does"),
        (lambda: noisy(np.arange(2000) * 0.382 % 1, 0.002), "looks like memory"),
        (lambda: dk.maps.metropolis(2).orbit(2000, rng=0), "cannot be measured"),
        (lambda: dk.maps.henon().orbit(2000, 0.01, rng=0)[:, 0], "earlier values"),
        (lambda: SYSTEMS["Gauss, twice"].orbit(2000, 1e-4, rng=0), "explains only"),
        (lambda: dk.maps.ricker().orbit(10_000, rng=0), "no observation noise"),
        (lambda: orbit(2000, kicks=0.003), "no observation noise"),
        (lambda: orbit(2000, kicks=0.03, rule=lambda x: 1 - 1.1 * x * x), "no observation noise"),
        (lambda: orbit(2000), "no noise to speak of"),
        (lambda: noisy(orbit(50), 0.01), "100 steps"),
        (lambda: np.ones(500), "100 steps"),
    ],
)
def test_nothing_is_removed_where_the_level_cannot_be_told(series, reason):
    with pytest.raises(Declined, match=reason):
        fit_noisy(as_sample(series()), LINE, "auto")


def plane_error(estimate, law):
    probes = law.rvs((2000, 2), random_state=1)
    return 2 * np.mean((1 - estimate.pdf(probes) / law.pdf(probes).prod(axis=1)).clip(0))


@pytest.mark.parametrize(
    ("law", "support", "periodic"),
    [
        (stats.dweibull(3), None, False),
        (stats.expon(scale=0.6), (0, None), False),
        (stats.vonmises(4, loc=3), (0, 2 * np.pi), True),
        (stats.vonmises(4, loc=3), (-np.pi, np.pi), True),
    ],
)
def test_noise_is_removed_in_the_plane(law, support, periodic):
    y = noisy(law.rvs((2000, 2), random_state=0), 0.4)
    best = fit_noisy(as_sample(y), as_support(support, periodic, 2), 0.4)
    blurred = dk.KDE(support=support, periodic=periodic).fit(abs(y) if support == (0, None) else y)
    assert (best.method, best.noise) == ("deconvolution", 0.4)
    assert plane_error(best, law) < 0.8 * plane_error(blurred, law)


def test_each_axis_loses_its_own_noise_and_replicates_show_the_doubt():
    y = np.random.default_rng(0).normal(size=(1000, 2)) * np.hypot(1, [0.2, 1.0])
    best = fit_noisy(as_sample(y), as_support(ndim=2), np.array([0.2, 1.0]))
    variances = [best.marginal(axis).expect(np.square) for axis in (0, 1)]
    assert variances == pytest.approx(y.var(axis=0) - [0.04, 1], abs=0.08)
    others = best.provenance_.replicates(6, np.random.default_rng(0))
    spread = np.std([each.marginal(1).expect(np.square) for each in others])
    assert 0.3 < spread / (2 * np.sqrt(2 / 1000)) < 2


def test_a_level_that_is_too_high_makes_no_spikes_in_the_plane():
    rng = np.random.default_rng(0)
    y = rng.choice([-2.0, 2.0], (2000, 2)) + rng.normal(0, 0.4, (2000, 2))
    with pytest.warns(UserWarning, match="sharper than the stated noise"):
        lowered = fit_noisy(as_sample(y), as_support(ndim=2), 0.6)
    believed = fit_noisy(as_sample(y), as_support(ndim=2), 0.4)
    blurred_peak = 0.25 / (2 * np.pi * 0.4**2)
    assert lowered.pdf([2, 2]) < 2.5 * blurred_peak < believed.pdf([2, 2]) < 5 * blurred_peak


@pytest.mark.parametrize(
    ("shape", "support", "noise", "reason"),
    [
        ((200, 5), (-9, 9), 0.1, "at most 4 columns"),
        ((200, 2), (0, 9), 0.1, "outside the support"),
        ((12, 2), None, 0.1, "20 distinct rows"),
        ((200, 2), None, 5.0, "far larger"),
    ],
)
def test_the_flow_says_what_it_cannot_do(shape, support, noise, reason):
    with pytest.raises(ValueError, match=reason):
        dk.invariant_density(np.random.default_rng(0).normal(size=shape), support, noise)


@pytest.mark.parametrize("seed", range(3))
def test_a_map_that_needs_all_of_the_knots_is_not_run(seed):
    system = SYSTEMS["ripples"]
    best = fit_noisy(as_sample(system.orbit(2000, 0.005, rng=seed)), LINE, "auto")
    assert dk.density_error(best, system.density) < 0.035
