"""The parts of the learned step, one rule at a time, and its error bars."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import dynkde as dk
from dynkde.conditional.basis import spread_out
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.dynamics.learned.bumps import Bumps
from dynkde.dynamics.learned.fit import fit_learned
from dynkde.dynamics.learned.noise import separate_noise
from dynkde.dynamics.learned.run import _errors, tabulate
from dynkde.dynamics.learned.screen import choose_lag
from dynkde.dynamics.learned.search import _add_kinks, _fit, propose_steps
from dynkde.dynamics.learned.step import MEMBERS, fit_step, states_of
from dynkde.dynamics.learned.units import Units
from dynkde.estimators.estimate import Declined

HENON = dk.maps.henon()


def standard(x):
    return as_sample((x - x.mean(axis=0)) / x.std(axis=0))


def separated(records, order):
    sample = as_sample(records)
    rows = sample.delays(order + 1)
    centres = spread_out(states_of(sample.points[rows]), 200)
    return separate_noise(Bumps(centres, 1.0), sample.points, rows)


def regressed(x, size=30, width=1.0):
    windows = np.stack([x[:-1], x[1:]], axis=1).reshape(len(x) - 1, 2, -1)
    return fit_step(windows, [Bumps(spread_out(windows[:, 0], size), width)])


def tabulated(run):
    ndim = run.shape[-1]
    units = Units(np.zeros(ndim, bool), np.zeros(ndim), np.ones(ndim))
    return tabulate(run, as_support(ndim=ndim), units)


def random_map(step, n, seed=0):
    rng, x = np.random.default_rng(seed), 0.3
    return np.array([x := step(x, shock) for shock in rng.normal(size=n)])


def test_error_bars_hold_the_truth_on_a_noisy_map_of_the_plane():
    rng, noise = np.random.default_rng(0), np.array([0.03, 0.01])
    x = HENON.orbit(1000, rng=9) + 1e-6 * rng.normal(size=(1000, 2))
    truth = rng.normal(np.concatenate([x := HENON.step(x) for _ in range(1100)][100:]), noise)
    cuts, scores = np.quantile(truth[:, 0], np.linspace(0.1, 0.9, 9)), []
    heights = np.mean(np.abs(truth[:, :1] - cuts) < 0.005, axis=0) / 0.01
    questions = [
        (lambda fit: fit.marginal(0).pdf(cuts), heights, 30),
        (lambda fit: fit.expect(lambda p: p[:, 0] < cuts[4]), 0.5, 16),
        (lambda fit: fit.dynamics.lyapunov(), 0.4192, 5),
    ]
    for seed in range(4):
        best = dk.invariant_density(rng.normal(HENON.orbit(1000, rng=seed), noise))
        others = list(best.provenance_.replicates(30, rng))
        for ask, true, count in questions:
            variance = np.var([ask(other) for other in others[:count]], axis=0, ddof=1)
            scores.append(np.mean((ask(best) - true) ** 2 / variance))
    band, share, exponent = np.sqrt(np.reshape(scores, (-1, 3)).mean(axis=0))
    assert 0.55 < band < 1.2  # errors in standard errors; four runs fix the other two roughly
    assert 0.25 < share < 1.6
    assert 0.25 < exponent < 1.6


def test_a_slope_may_be_further_off_than_least_squares_says():
    x = dk.maps.ar1(0.6).orbit(2000, rng=0)
    step, rng = regressed(x, width=6.0), np.random.default_rng(0)
    weights = [step.combined(rng.standard_normal(MEMBERS)).weights[0, :, :-1] for _ in range(200)]
    slopes = [step.bumps.slopes(step.states, each).mean() for each in weights]
    assert 1.3 < np.std(slopes) / (0.8 / np.sqrt(2000)) < 2.6


def test_members_that_differ_in_broad_shape_are_not_lost_in_fine_chance():
    rng = np.random.default_rng(0)
    shifts = 0.02 * stats.zscore(rng.normal(size=MEMBERS))
    run = tabulated(rng.normal(shifts[:, None, None], 1, (200, MEMBERS, 100, 2)))
    fits = [run.replicate(rng.standard_normal(MEMBERS), rng) for _ in range(60)]
    assert np.std([fit.expect(lambda p: p[:, 0]) for fit in fits]) == pytest.approx(0.032, rel=0.2)
    products = [fit.expect(lambda p: p[:, 0] * p[:, 1]) for fit in fits]
    assert np.std(products) > 2**-8  # the error of the points that are kept
    assert dk.density_error(run.marginal(0), stats.norm()) < 0.008  # the bare histogram has 0.02


def test_the_blur_suits_a_cloud_and_stays_finite_on_a_few_points():
    rng = np.random.default_rng(0)
    cloud, places = rng.normal(size=(32, MEMBERS, 256, 3)), rng.normal(0, 0.5, (20, 3))
    assert tabulated(cloud).pdf(places) == pytest.approx(stats.norm.pdf(places).prod(axis=1), 0.3)
    assert 0 < tabulated(np.sign(cloud)).pdf([1, 1, 1]) < 1e4


def test_spread_that_just_matches_chance_is_not_all_put_down_to_chance():
    rng = np.random.default_rng(0)
    half = stats.zscore(rng.normal(size=(MEMBERS, 1024)))
    errors = _errors(half, 0 * half)
    assert np.var(errors[:, :512].sum(axis=1, dtype=float)) > 4 * 512 / MEMBERS


@pytest.mark.filterwarnings("error")
def test_tiny_units_change_nothing():
    x = dk.maps.ricker().orbit(300, rng=0)
    plain, tiny = (fit_learned(as_sample(unit * x), as_support()) for unit in (1, 1e-200))
    assert tiny.cdf(1e-200) == pytest.approx(plain.cdf(1), abs=0.01)


def test_members_that_agree_leave_only_the_error_of_the_whole_run():
    rng = np.random.default_rng(0)
    run = tabulated(rng.random((200, MEMBERS, 100, 1)) ** 2)
    fits = [run.replicate(rng.standard_normal(MEMBERS), rng) for _ in range(60)]
    assert 0.7 < np.std([fit.cdf(0.25) for fit in fits]) / np.sqrt(0.25 / 640_000) < 3
    assert run.cdf(0) < 0.005  # the spike does not leak past the end
    assert run.extent()[1] > 1.005


def test_a_doubtful_run_has_an_uncertain_weight():
    x = random_map(lambda u, shock: 2 * np.sin(1.4 * u) + 0.3 * shock, 1000)
    best, rng = fit_learned(as_sample(x), as_support()), np.random.default_rng(0)
    weights = [each.density_.weights[0] for each in best.provenance_.replicates(30, rng)]
    assert np.mean(weights) == pytest.approx(best.density_.weights[0], abs=0.15)
    assert np.std(weights) > 0.1


def test_one_coordinate_of_a_flow_settles_with_no_process_noise():
    """Undamped rounds, or too few, leave some of the noise in the dynamics."""
    x = dk.maps.lorenz(0.15).orbit(6000, rng=0)[:, 0]
    records = np.random.default_rng(0).normal(x / x.std(), 0.05)
    for part in np.split(records, 3):
        assert 5e-5 < separated(part, 4).shocks.std() < 5e-4  # a floor keeps the covariance sound


def test_the_map_behind_the_noise_is_found_to_a_fifth_of_it():
    x, rng, misses, levels = (
        standard(HENON.orbit(1000, rng=0)).points,
        np.random.default_rng(0),
        [],
        [],
    )
    for _ in range(3):
        step = separated(rng.normal(x, 0.04), 1)
        misses.append(np.abs(step.bumps(x[:-1]) @ step.weights.mean(axis=0)[:, :-1] - x[1:]).mean())
        levels.append(step.noise.mean())
    assert np.mean(misses) < 0.008
    assert np.mean(levels) == pytest.approx(0.04, rel=0.03)


def test_shocks_are_as_large_as_they_were_at_the_same_state():
    x = random_map(lambda u, shock: np.sin(3 * u) + 0.05 * np.exp(u) * shock, 2000)
    step, rng = regressed(x), np.random.default_rng(0)
    spreads = [step.advance(np.full((3200, 1), u), rng).std() for u in (-0.8, 0.8)]
    assert spreads == pytest.approx(0.05 * np.exp([-0.8, 0.8]), rel=0.25)
    assert step.shocks.mean() == pytest.approx(0, abs=1e-12)


def test_the_step_is_surest_where_the_shocks_are_least():
    x = dk.maps.ricker().orbit(2000, rng=0)
    step = regressed(x)
    states = np.array([[0.35], [2.0]])  # the shocks are 5% of the next values, 2.2 and 0.12
    large, small = np.std(step.bumps(states) @ step.weights, axis=0)[:, 0]
    assert small < large / 5


def test_walkers_start_beside_the_data_and_may_go_a_little_beyond():
    x, rng = dk.maps.logistic().orbit(500, rng=0), np.random.default_rng(0)
    step = regressed(x)
    assert not np.isin(step.start(100, rng), x).any()
    assert [step.recall(np.array([[u]]), rng) for u in (1.3, 2.0)] == [0, 1]


def test_lost_walkers_are_restarted_and_do_not_stretch_the_run():
    step, rng = (
        regressed(standard(HENON.orbit(800, rng=1)).points, 50, 2.0),
        np.random.default_rng(0),
    )
    assert step.run(64, 100, rng)[1] < 1e-3
    values, lost = replace(step, weights=1.3 * step.weights).run(64, 100, rng)
    assert lost > 0.01
    assert np.median(np.abs(values)) < 2
    assert np.abs(values).max() < 3.5


def test_the_lag_lets_the_series_move_and_turn():
    t, rng = np.arange(4000), np.random.default_rng(0)
    assert choose_lag(standard(np.sin(2 * np.pi * t / 80))) == pytest.approx(10, abs=2)
    assert choose_lag(standard(rng.normal(np.sin(2 * np.pi * t / 160), 0.07))) > 3
    assert choose_lag(standard(HENON.orbit(500, rng=0))) == 1


def test_a_long_series_is_refitted_on_more_rows_than_the_search_used():
    x = random_map(lambda u, shock: 1 - 1.7 * u * u + 0.01 * shock, 6000)
    (step, *_) = propose_steps(standard(x), 1)
    assert (step.order, len(step.states), step.noise.any()) == (1, 5999, False)


def test_luck_adds_no_delay_or_noise_and_seldom_a_kink():
    kinks = 0
    for seed in range(8):
        x = random_map(lambda u, shock: 2.8 * np.sin(u) + 0.1 * shock, 1000, seed)
        best, noisy = propose_steps(standard(x), 1)[:2]
        assert (best.order, best.noise.any()) == (1, False)
        assert noisy.loss > best.loss + 0.01  # though it fits as well
        kinks += len(best.bumps.kinks)
    assert kinks <= 1


def test_an_intricate_step_gets_more_bumps():
    rng, x = np.random.default_rng(0), np.array([0.1, 0.2])
    orbit = np.array(
        [x := np.sin(9 * x[::-1] + 4 * x + rng.normal(0, 1e-4, 2)) for _ in range(1500)]
    )
    assert len(propose_steps(standard(orbit), 1)[0].bumps.centres) == 400


def test_a_long_delay_vector_gets_more_bumps_to_see_through_noise():
    step = propose_steps(standard(dk.maps.lorenz(0.15).orbit(1000, 0.4, rng=0)[:, 0]), 1)[0]
    assert step.order > 2
    assert step.noise.any()
    assert len(step.bumps.centres) == 300


def test_a_kink_is_kept_though_noise_blurs_it():
    x = np.array([0.1, 0.1])
    lozi = np.array([x := np.array([1 - 1.7 * abs(x[0]) + x[1], x[0] / 2]) for _ in range(2000)])
    for records in np.random.default_rng(0).normal(lozi, [0.026, 0.013], (4, *lozi.shape)):
        windows = standard(records).points[as_sample(records).delays(2)]
        assert _add_kinks(_fit(windows, 200), windows).bumps.kinks


def test_a_step_must_find_the_noise_that_was_stated():
    sample = as_sample(HENON.orbit(300, 0.01, rng=0))
    with pytest.raises(Declined, match="stated"):
        fit_learned(sample, as_support(ndim=2), 0.03)
    assert fit_learned(as_sample(HENON.orbit(300, rng=0)[:, 0]), as_support(), 1e-4).noise == 0
