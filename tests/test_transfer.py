import pickle
from functools import cache

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

import dynkde as dk
from benchmarks.systems import SYSTEMS
from benchmarks.tuning.interpolated import error, orbits
from dynkde.distributions import PiecewiseDensity
from dynkde.dynamics.interpolated.interpolated_map import interpolate_map
from dynkde.dynamics.interpolated.local_polynomials import (
    LocalPolynomials,
    fit_polynomials,
    implied_jumps,
)
from dynkde.dynamics.interpolated.ulam import MapMatrix

GOLDEN = (1 + 5**0.5) / 2
EVERYWHERE = np.array([-np.inf, np.inf])
POINTS = np.sort(np.random.default_rng(0).random(400))


def interpolated(x, **options):
    return dk.TransferOperator("interpolated", cells=2**14, **options).fit(x)


def test_every_window_that_holds_a_jump_in_a_polynomial_measures_it():
    y = POINTS**2 + 0.3 * (np.arange(400) > 200)
    for k, jumps in enumerate(implied_jumps(POINTS, y)):
        assert jumps[200 - k] == pytest.approx(0.3, rel=1e-6)
        assert jumps[100] < 1e-9


def test_a_vertical_tangent_is_fitted_sideways():
    fits = LocalPolynomials.through(POINTS, np.sqrt(POINTS), 1e-14)
    x, y = fits.trace(np.arange(3), np.array([0.5]))
    assert fits.steep[:3].all()
    np.testing.assert_allclose(y, np.sqrt(x), rtol=1e-9)


@pytest.mark.parametrize(
    ("step", "breaks"),
    [
        (lambda x: 4 * x * (1 - x), []),
        (lambda x: (2 * x + x * x) % 1, [2**0.5 - 1, 3**0.5 - 1]),
        (lambda x: 0.9 * np.minimum(x / 0.3, (1 - x) / 0.7), [0.3]),
    ],
    ids=["smooth", "jumps", "corner"],
)
def test_the_map_and_its_breaks_are_recovered(step, breaks):
    rule = interpolate_map(fit_polynomials(POINTS, step(POINTS)), np.array([0.0, 1.0]))
    u = np.linspace(0.001, 0.999, 777)
    np.testing.assert_allclose(rule(u), step(u), atol=1e-6)
    np.testing.assert_allclose(rule.breaks, breaks, atol=1e-6)


def test_only_the_narrow_branches_of_the_gauss_map_are_unresolved():
    x = dk.maps.gauss().orbit(2000, rng=0)
    rule = interpolate_map(fit_polynomials(x[:-1], x[1:]), EVERYWHERE)
    assert not rule.resolves(np.linspace(0.001, 0.015, 50)).any()
    assert rule.resolves(np.linspace(0.1, 1, 500)).all()


def test_the_running_sum_is_ulams_matrix():
    rule = interpolate_map(fit_polynomials(POINTS, 3 * POINTS % 1), np.array([0.0, 1.0]))
    edges = np.union1d(np.random.default_rng(1).random(12), [0, *rule.breaks, 1])
    matrix = MapMatrix(rule, edges)
    u = (np.arange(10**6) + 0.5) / 10**6
    counts = np.histogram2d(3 * u % 1, u, [edges, edges])[0]
    columns = np.transpose([matrix @ unit for unit in np.eye(len(edges) - 1)])
    np.testing.assert_allclose(columns, counts / counts.sum(axis=0), atol=2e-3)


@pytest.mark.filterwarnings("ignore:the runs cross")
def test_ulam_counts_steps_and_never_crosses_a_join():
    x = [0.1, 0.2, 0.7, 0.1, 0.8, 0.9]
    operator = dk.TransferOperator(cells=2, support=(0, 1))
    np.testing.assert_allclose(operator.fit(x).matrix_, [[1 / 3, 1 / 2], [2 / 3, 1 / 2]])
    np.testing.assert_allclose(operator.stationary().cdf(0.5), 3 / 7)
    np.testing.assert_allclose(operator.eigenvalues(5), [1, -1 / 6])
    apart = [[0, 1 / 2], [1, 1 / 2]]
    np.testing.assert_allclose(operator.fit(x, groups=list("abbbbb")).matrix_, apart, atol=1e-8)
    operator.set_params(nan_policy="omit").fit([x[0], np.nan, *x[1:]])
    np.testing.assert_allclose(operator.matrix_, apart, atol=1e-8)


@pytest.mark.filterwarnings("ignore:the runs cross")
def test_a_cycle_settles():
    operator = dk.TransferOperator(cells=2).fit([0, 1, 0, 1, 0])
    assert operator.stationary().cdf(0.5) == pytest.approx(0.5)
    np.testing.assert_allclose(operator.eigenvalues(), [1, -1])


@pytest.mark.parametrize(("method", "cells"), [("ulam", 60), ("kernel", None)])
@pytest.mark.parametrize("phi", [0.8, -0.6])
def test_an_autoregression_has_the_powers_of_phi_as_eigenvalues(method, cells, phi):
    system = dk.maps.ar1(phi)
    operator = dk.TransferOperator(method, cells=cells).fit(system.orbit(10_000, rng=0))
    np.testing.assert_allclose(operator.eigenvalues(3), phi ** np.arange(3), atol=0.05)
    assert dk.density_error(operator.stationary(), system.density) < 0.1
    pushed = operator.push(stats.norm(1, 0.3), steps=2)
    exact = stats.norm(phi**2, np.sqrt(1 - phi**4 * (1 - 0.09)))
    assert dk.density_error(pushed, exact) < 0.1


@pytest.mark.parametrize(
    ("system", "spectrum", "tolerance"),
    [
        (dk.maps.doubling(), [1, 1 / 2, 1 / 4, 1 / 8], 1e-3),
        (dk.maps.tent(), [1, 1 / 4, 1 / 16], 1e-3),
        (dk.maps.beta(GOLDEN), [1, 1 / GOLDEN], 1e-3),
        (dk.maps.gauss(), [1, -0.30366, 0.10088], 1.5e-2),
        (dk.maps.logistic(), [1, 1 / 4], 2e-2),
    ],
    ids=["doubling", "tent", "golden", "Gauss", "logistic"],
)
def test_known_spectra_of_maps(system, spectrum, tolerance):
    found = interpolated(system.orbit(10_000, rng=0)).eigenvalues(len(spectrum))
    np.testing.assert_allclose(found, spectrum, atol=tolerance)


def test_pushing_the_uniform_density_through_the_logistic_map():
    operator = interpolated(dk.maps.logistic().orbit(500, rng=0))
    flat = PiecewiseDensity([0, 1], [1])
    assert dk.density_error(operator.push(flat), stats.beta(1, 0.5)) < 2e-3
    assert dk.density_error(operator.push(flat, steps=0), flat) < 1e-4
    assert dk.density_error(operator.push(operator.stationary()), operator.stationary()) < 1e-4


def test_push_says_when_mass_is_out_of_range():
    operator = dk.TransferOperator(support=(0, 1)).fit(dk.maps.tent().orbit(500, rng=0))
    with pytest.warns(UserWarning, match="50% of the density"):
        assert operator.push(stats.uniform(0, 2)).cdf(1) == 1
    with pytest.raises(ValueError, match="none of the density"):
        operator.push(stats.uniform(5, 1))
    with pytest.raises(ValueError, match="must be a Density"):
        operator.push([0.5, 0.5])


@pytest.mark.parametrize("method", ["ulam", "kernel", "interpolated"])
def test_life_cycle(method):
    operator = dk.TransferOperator(method, cells=64, bandwidth=(0.02, 0.02), support=(0, 1))
    with pytest.raises(ValueError, match="not fitted"):
        operator.stationary()
    x = dk.maps.tent().orbit(500, rng=0)
    copies = pickle.loads(pickle.dumps(operator.fit(x))), clone(operator).fit(x)
    for copy in copies:
        assert dk.density_error(copy.stationary(), operator.stationary()) == 0
        np.testing.assert_allclose(copy.eigenvalues(2), operator.eigenvalues(2))


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"method": "ulan"}, POINTS, "'ulam', 'kernel', 'interpolated'"),
        ({"cells": 4096}, POINTS, "limit .* 2048"),
        ({"cells": 1}, POINTS, "cells must be"),
        ({"method": "kernel"}, POINTS.reshape(-1, 2), "one column"),
        ({}, POINTS.reshape(-1, 4), "the limit is 3"),
        ({"lag": 400}, POINTS, "no run is that long"),
        ({"lag": 0}, POINTS, "lag must be"),
        ({"reversible": "yes"}, POINTS, "True or False"),
        ({"periodic": True}, POINTS, "finite support"),
        ({"method": "interpolated", "lag": 2}, POINTS, "lag=1"),
        ({}, [3.0] * 9, "two different"),
        ({}, [0.1, np.nan, 0.3], "missing"),
        ({"support": (0, 0.5)}, POINTS, "outside the support"),
        ({"method": "interpolated"}, np.random.default_rng(0).random(400), "curve"),
    ],
)
def test_bad_input(options, x, message):
    with pytest.raises(ValueError, match=message):
        dk.TransferOperator(**options).fit(x)


def test_the_interpolated_map_has_a_lyapunov_exponent_and_orbits_that_last():
    doubling = interpolated(dk.maps.doubling().orbit(500, rng=0)).transition_
    assert doubling.lyapunov() == pytest.approx(np.log(2), abs=1e-4)
    assert stats.kstest(doubling.simulate(2000, rng=0)[::10], "uniform").pvalue > 0.01


def test_branches_too_narrow_to_see_still_count_in_the_exponent():
    exact = np.pi**2 / 6 / np.log(2)
    orbits = (dk.maps.gauss().orbit(2000, rng=seed) for seed in range(60))
    fits = [interpolated(x, support=(0, 1)).stationary() for x in orbits]
    errors = np.array([each.dynamics.lyapunov() for each in fits]) - exact
    assert np.sqrt(np.mean(errors**2)) < 0.005  # the seen slopes alone lack 0.06
    # Cubics on the narrow branches take a sixth off this.
    assert np.mean([dk.density_error(each, dk.maps.gauss().density) for each in fits]) < 0.0029
    for each in fits[:3]:
        found = dk.confidence_interval(each, dynamics=lambda model: model.lyapunov())
        assert exact - 0.05 < found.low < exact < found.high < exact + 0.05


def test_no_mass_lands_where_only_a_continued_polynomial_goes():
    for seed in range(6):
        best = interpolated(dk.maps.gauss().orbit(10_000, rng=seed))
        assert best.stationary().cdf(1.002) > 0.9998
        np.testing.assert_allclose(best.eigenvalues(3), [1, -0.30366, 0.10088], atol=0.015)


@pytest.mark.parametrize(
    ("system", "n", "support", "most"),
    [
        (dk.maps.beta(1.7), 1000, None, 1e-4),
        (dk.maps.gauss(), 10_000, (0, 1), 1.2e-3),
    ],
    ids=["walls and the refined mesh", "narrow branches land as their neighbours do"],
)
def test_the_accuracy_that_each_rule_buys(system, n, support, most):
    fits = [interpolated(system.orbit(n, rng=seed), support=support) for seed in range(4)]
    assert np.mean([dk.density_error(fit.stationary(), system.density) for fit in fits]) < most


@cache
def hard_orbits():
    return list(orbits())


@pytest.mark.parametrize(
    ("case", "most"),
    [
        pytest.param(7, 3e-3, id="steep branches are joined, and outvote their doubt"),
        pytest.param(17, 2e-3, id="cusps are fitted sideways"),
        pytest.param(23, 1.7e-3, id="the mesh is finest where it errs most"),
        pytest.param(3, 3e-5, id="the density's jumps get edges"),
        pytest.param(48, 0.03, id="three points may show a narrow branch"),
        pytest.param(49, 0.016, id="images that contradict the neighbours are smoothed"),
        pytest.param(50, 5e-3, id="a branch stops where it would outrun the data"),
        pytest.param(51, 0.02, id="a neutral fixed point is found far beyond the data"),
    ],
)
def test_a_rule_that_a_hard_orbit_needs(case, most):
    _, x, support, truth = hard_orbits()[case]
    best = dk.TransferOperator("interpolated", cells=2**13, support=support).fit(x).stationary()
    assert error(best, truth.ppf(np.linspace(0, 1, 4097)[1:-1])) < most


def test_the_bars_of_an_exact_map_reach_the_error_that_its_vertices_make():
    system = dk.maps.logistic()
    best = dk.invariant_density(system.orbit(1000, rng=2), (0, 1))
    found = dk.confidence_interval(best, lambda u: u < 0.25)
    assert 1 / 3 - 5e-5 < found.low < 1 / 3 < found.high < 1 / 3 + 5e-5


def test_a_refit_that_lost_a_branch_does_not_widen_the_band():
    system = SYSTEMS["Blaschke"]
    best = interpolated(system.orbit(150, rng=1), support=system.support).stationary()
    u = system.density.ppf(np.linspace(0.05, 0.95, 40))
    band = dk.confidence_band(best, u)
    error = np.abs(band.estimate - system.density.pdf(u)).mean()
    assert error < np.mean(band.high - band.low) / 2 < 20 * error  # near 200 with that refit


def test_two_bands_that_take_turns_share_the_mass_equally():
    x = dk.Map(lambda x: 3.6 * x * (1 - x)).orbit(301, rng=0)
    assert interpolated(x).stationary().cdf(0.7) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("x", "support", "message"),
    [
        (SYSTEMS["Gauss, twice"].orbit(300, rng=0), (0, 1), "explains only"),
        (dk.maps.logistic().orbit(2000, rng=0).round(6), (0, 1), "blur"),
        (1e9 + dk.maps.logistic().orbit(300, rng=0), None, "blur"),
    ],
    ids=["too many branches", "too few decimals", "too far from zero"],
)
def test_a_map_that_is_seen_too_poorly_is_refused(x, support, message):
    with pytest.raises(ValueError, match=message):
        interpolated(x, support=support)


def test_without_bounds_a_more_blurred_map_still_beats_a_smoother():
    system = dk.maps.logistic()
    best = interpolated(system.orbit(2000, rng=0).round(6)).stationary()
    assert dk.density_error(best, system.density) < 0.02  # a kernel estimate has 0.2


@pytest.mark.parametrize("system", [dk.maps.logistic(), dk.maps.beta(1.7)], ids=["pole", "jumps"])
def test_a_short_clean_orbit_is_not_refused_for_false_spikes(system):
    for seed in range(9, 50):
        best = dk.TransferOperator("interpolated", cells=2**11, support=(0, 1))
        best.fit(system.orbit(100, rng=seed))
        assert dk.density_error(best.stationary(), system.density) < 0.02


def test_jumps_alone_are_no_stretching():
    x = stats.qmc.Halton(1, scramble=False).random(300)
    with pytest.raises(ValueError, match="not chaotic"):
        interpolated(x, support=(0, 1))


def test_faint_noise_is_not_magnified_at_a_corner():
    errors = []
    for seed in range(4):
        x = SYSTEMS["skew tent"].orbit(1000, 1e-9, rng=seed).clip(0, 1)
        errors.append(
            dk.density_error(interpolated(x, support=(0, 1)).stationary(), stats.uniform())
        )
    assert np.mean(errors) < 3e-5


def test_every_branch_that_meets_a_wall_puts_its_mass_there():
    gauss = dk.maps.gauss()
    best = interpolated(gauss.orbit(2000, rng=4), support=(0, 1)).stationary()
    assert best.pdf(0.0) == pytest.approx(gauss.density.pdf(0.0), abs=0.04)


@pytest.mark.parametrize("seed", [0, 3])
def test_a_maps_error_bars_are_of_the_size_of_its_error(seed):
    system = SYSTEMS["ripples"]
    best = interpolated(system.orbit(1000, rng=seed), support=system.support).stationary()
    u = system.density.ppf(np.linspace(0.05, 0.95, 40))
    band, truth = dk.confidence_band(best, u), system.density.pdf(u)
    assert np.mean((band.low <= truth) & (truth <= band.high)) > 0.8
    assert np.mean(band.high - band.low) / 2 < 10 * np.abs(band.estimate - truth).mean()
