import pickle

import numpy as np
import pytest
from scipy import stats

import dynkde as dk
from dynkde.conditional.basis import spread_out
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.dynamics.judge import weigh_run
from dynkde.dynamics.learned.bumps import Bumps, Regression
from dynkde.dynamics.learned.fit import fit_learned
from dynkde.dynamics.learned.screen import choose_lag
from dynkde.estimators.estimate import Declined

HENON, RNG = dk.maps.henon(), np.random.default_rng(5)
PLANE = HENON.orbit(800, rng=1)


def cloud(system, walkers, steps):
    """Many true orbits, side by side."""
    x = system.orbit(walkers, rng=9) + 1e-6 * RNG.normal(size=(walkers, system.ndim))
    return np.array([x := system.step(x) for _ in range(steps + 200)])[200:]


TRUTH = cloud(HENON, 2000, 500).reshape(-1, 2)


def error(density, truth):
    counts, edges = np.histogram(truth, 60)
    masses = np.diff(density.cdf(edges))
    return np.abs(masses - counts / len(truth)).sum() + 1 - masses.sum()


def gain(estimate, x, truth):
    assert estimate.method == "learned step", estimate.reason
    return error(dk.KDE().fit(x), truth) / error(estimate, truth)


def shaken(step, start, steps=2000):
    """Many runs of a random map, of shape (steps, walkers, d)."""
    rng, x = np.random.default_rng(0), np.repeat(np.array(start, float)[:, None], 500, axis=1)
    return np.array([x := np.array(step(*x, rng)) for _ in range(steps + 100)])[100:].swapaxes(1, 2)


def learn(x, support=None):
    sample = as_sample(x)
    return fit_learned(sample, as_support(support, ndim=sample.ndim))


def standard(x):
    return as_sample((x - x.mean(axis=0)) / x.std(axis=0))


@pytest.fixture(scope="module")
def plane():
    return dk.invariant_density(PLANE)


@pytest.fixture(scope="module")
def ricker():
    return dk.invariant_density(dk.maps.ricker().orbit(2000, rng=1), (0, None))


def test_bumps_kinks_and_their_slopes_follow_the_formula():
    centres, states, weights = (RNG.normal(size=shape) for shape in [(8, 3), (5, 3), (14, 2)])
    bumps = Bumps(centres, 0.7, ((0, 0.2, 1.0), (2, -0.1, 0.5)))
    squares = ((states[:, None] - centres) ** 2).sum(axis=2)
    np.testing.assert_allclose(bumps.heights(states), 1 / (1 + squares / 0.7**2))
    np.testing.assert_allclose(bumps(states)[:, 9], np.sqrt(np.abs(states[:, 2] + 0.1)))
    nudged = [(bumps(states + d) - bumps(states - d)) @ weights / 2e-6 for d in 1e-6 * np.eye(3)]
    np.testing.assert_allclose(bumps.slopes(states, weights), np.stack(nudged, 2), atol=1e-6)


def test_leave_one_out_residuals_are_those_of_refitting():
    states = RNG.normal(size=(60, 1))
    targets = np.sin(2 * states) + 0.1 * RNG.normal(size=states.shape)
    bumps = Bumps(spread_out(states, 10), 1.0)
    _, misses, ridge = Regression(bumps, states).fit(targets)
    design = bumps(states) @ bumps.prior_root()
    rest, penalty = design[1:], ridge * np.eye(design.shape[1])
    refitted = design[0] @ np.linalg.solve(rest.T @ rest + penalty, rest.T @ targets[1:])
    np.testing.assert_allclose(misses[0], targets[0] - refitted, rtol=1e-4)


def test_the_marginals_of_an_attractor_are_sharp(plane):
    for axis in 0, 1:
        smoothed = error(dk.KDE().fit(PLANE[:, axis]), TRUTH[:, axis])
        assert error(plane.marginal(axis), TRUTH[:, axis]) < smoothed / 8
    assert plane.dynamics.density.counts[0].sum() * 32 > 2e6  # a precise step gets the long run
    product = plane.expect(lambda p: p[:, 0] * p[:, 1])
    assert product == pytest.approx(np.prod(TRUTH, axis=1).mean(), abs=2e-3)


def test_the_joint_density_keeps_the_folds_apart(plane):
    assert plane.pdf(TRUTH[::5000]).min() > 100 * plane.pdf([0.0, 0.0])
    grid = plane.grid()
    mass = np.trapezoid(np.trapezoid(grid.values, grid.axes[1]), grid.axes[0])
    assert mass == pytest.approx(1, abs=0.01)


def test_the_model_simulates_the_true_rule_and_knows_its_exponent(plane):
    run = plane.dynamics.simulate(300, rng=0)
    np.testing.assert_allclose(run[1:], HENON.step(run[:-1]), atol=1e-3)
    assert plane.dynamics.lyapunov() == pytest.approx(0.4192, abs=0.008)


def test_the_same_data_give_the_same_answer_which_pickles(ricker):
    x = dk.maps.ricker().orbit(2000, rng=1)
    again = pickle.loads(packed := pickle.dumps(dk.invariant_density(x, (0, None))))
    np.testing.assert_array_equal(again.pdf(x[:50]), ricker.pdf(x[:50]))
    assert len(packed) < 2**20


def test_process_noise_that_grows_with_the_state(ricker):
    truth = dk.maps.ricker()
    smoothed = dk.KDE(support=(0, None)).fit(truth.orbit(2000, rng=1))
    assert dk.density_error(ricker, truth.density) < dk.density_error(smoothed, truth.density) / 2
    run = ricker.dynamics.simulate(2000, rng=0)
    shocks = np.log(run[1:] / run[:-1]) - 2.8 * (1 - run[:-1])
    low = run[1:] < 0.3
    assert [shocks[low].std(), shocks[~low].std()] == pytest.approx([0.05, 0.05], rel=0.3)


def test_one_noisy_coordinate_gives_the_law_of_the_records():
    y = HENON.orbit(2000, 0.01, rng=2)[:, 0]
    estimate = dk.invariant_density(y)
    assert estimate.noise == 0
    assert gain(estimate, y, TRUTH[:, 0] + 0.01 * RNG.normal(size=len(TRUTH))) > 2
    run = estimate.dynamics.simulate(500, rng=0)
    assert np.std(run[2:] - 1 + 1.4 * run[1:-1] ** 2 - 0.3 * run[:-2]) > 0.015


def test_the_noise_of_each_column_is_found_and_removed():
    y = PLANE + [0.03, 0.005] * RNG.normal(size=PLANE.shape)
    estimate = dk.invariant_density(y, noise="auto")
    assert estimate.noise == pytest.approx([0.03, 0.005], rel=0.1)
    smoothed = error(dk.KDE().fit(y[:, 0]), TRUTH[:, 0])
    assert error(estimate.marginal(0), TRUTH[:, 0]) < smoothed / 2


def test_a_finely_sampled_flow_is_stepped_several_rows_at_a_time():
    x = dk.maps.lorenz(0.02).orbit(2000, rng=0)
    model = dk.invariant_density(x).dynamics
    assert model.lag == choose_lag(standard(x)) > 1
    assert model.lyapunov() == pytest.approx(0.9056 * 0.02, rel=0.05)
    run = model.simulate(100, rng=0)
    assert np.abs(run[1:] - dk.maps.lorenz(0.02).step(run[:-1]))[5:-5].mean() < 0.05


@pytest.mark.parametrize("power", [1.0, 0.6])
def test_a_kink_or_a_cusp_is_found(power):
    runs = shaken(lambda x, rng: [1 - 1.7 * abs(x) ** power + rng.normal(0, 0.01, 500)], [0.1])
    x = runs[:, 0, 0]
    estimate = learn(x)
    _, knot, found = estimate.dynamics.model.bumps.kinks[0]
    assert x.mean() + x.std() * knot == pytest.approx(0, abs=0.005)
    assert found == pytest.approx(power, abs=0.06)
    assert gain(estimate, x, runs.ravel()) > 2


def test_a_population_that_spans_decades_is_learned_in_logarithms():
    runs = shaken(lambda x, rng: [x * np.exp(3.6 * (1 - x) + rng.normal(0, 0.1, 500))], [0.3])
    estimate = learn(runs[:, 0, 0])
    assert gain(estimate, runs[:, 0, 0], runs.ravel()) > 4
    levels = [0.02, 0.1, 0.5]  # the first two lie within a hundredth of the range
    assert estimate.ppf(levels) == pytest.approx(np.quantile(runs, levels), rel=0.15)
    assert np.median(estimate.dynamics.simulate(2000, rng=0)) == pytest.approx(np.median(runs), 0.2)


def test_large_uniform_shocks_are_not_taken_for_normal_ones():
    def step(x, y, rng):
        return np.array([np.sin(2 * y), np.cos(2 * x)]) + rng.uniform(-0.4, 0.4, (2, 500))

    runs = shaken(step, [0.3, 0.1])
    estimate = learn(runs[:, 0])
    assert not estimate.dynamics.model.noise.any()
    smoothed = error(dk.KDE().fit(runs[:, 0, 0]), runs[..., 0].ravel())
    assert error(estimate.marginal(0), runs[..., 0].ravel()) < smoothed


def test_walkers_are_reflected_at_the_bounds():
    def step(x, rng):
        return [1 - abs(1 - abs(4 * x * (1 - x) + rng.normal(0, 5e-4, 500)))]

    runs = shaken(step, [0.3])
    assert error(learn(runs[:, 0, 0], (0, 1)), runs.ravel()) < 0.015


def test_a_curve_with_many_corners_is_left_to_the_shape():
    def zigzag(x, rng):
        x = abs(abs(4 * x - 2) - 1)
        return [x + 0.2 * x * (1 - x) + rng.uniform(0, 1e-7, 500) * (1 - 2 * x)]

    with pytest.raises(Declined, match="misses a curve"):
        learn(shaken(zigzag, [0.3], 1000)[:, 0, 0], (0, 1))


def test_the_judge_tells_a_right_run_from_a_wrong_one():
    run, sample = cloud(HENON, 512, 400).reshape(400, 32, 16, 2), as_sample(PLANE)
    smoothed = [dk.KDE().fit(column) for column in PLANE.T]

    def trust(run, lost=0, error=1e-4, order=1):
        return weigh_run(run, sample, smoothed, lost, error, order)

    assert trust(run) > 0.99
    assert trust(run, lost=0.01) < 0.3  # restarts prop it up
    assert trust(run, error=1.5, order=9) < 0.1 < trust(run, error=1.5) < 0.7  # the step is rough
    assert trust(0.8 * run) < 0.25
    split = run + np.linspace(-0.1, 0.1, 32)[:, None, None] * PLANE.std(axis=0)
    assert trust(split) < 0.5  # right on average, but the members disagree
    drifting = run + np.linspace(-0.2, 0.2, 400)[:, None, None, None] * PLANE.std(axis=0)
    assert trust(drifting) < 0.5 * trust(RNG.permutation(drifting))


def test_a_right_run_is_believed_though_the_data_lingered_in_one_well():
    rng, wells = np.random.default_rng(0), dk.maps.metropolis(means=(-2, 2), sds=0.5).density
    run = wells.sample(400 * 32 * 16, rng).reshape(400, 32, 16, 1)
    left = np.repeat([0.95, 0.4, 0.85, 0.3, 0.9, 0.8, 0.5, 0.9], 250)  # 2.3 standard errors off
    x = rng.normal(np.where(rng.random(2000) < left, -2, 2), 0.5)
    assert weigh_run(run, as_sample(x), [dk.KDE().fit(x)], 0, 1e-4, 1) > 0.95


def test_a_wrong_run_is_believed_if_the_smoother_is_further_off():
    run, sample = 0.8 * cloud(HENON, 512, 400).reshape(400, 32, 16, 2), as_sample(PLANE)
    smoothed = [dk.KDE().fit(column / 2) for column in PLANE.T]
    assert weigh_run(run, sample, smoothed, 0, 1e-4, 1) > 0.9


def test_a_flat_density_is_left_to_the_smoother():
    x = RNG.random(2000)
    run, flat = RNG.random((400, 32, 16, 1)) ** 1.01, dk.maps.tent().density
    assert weigh_run(run, as_sample(x), [flat], 0, 0.01, 1) == 0


NOTHING_TO_LEARN = {
    "independent": (RNG.normal(size=(2000, 3)), "hardly better than a line"),
    "autoregression": (dk.maps.ar1(0.95).orbit(2000, rng=0), "hardly better than a line"),
    "Metropolis": (dk.maps.metropolis().orbit(2000, rng=0), "hardly better than a line"),
    "heavy tails": (stats.cauchy().rvs(2000, random_state=1), "hardly better than a line"),
    "stacked": (np.repeat([5, 8, 11], 700) + 0.5 * RNG.normal(size=2100), "line|strays|rough"),
    "tiled": (np.tile(PLANE[:100], (8, 1)), "repeated"),
    "two regimes": (np.r_[PLANE[:400, 0], PLANE[400:, 0] / 2 + 1], "strays"),
    "jumps": (dk.maps.gauss().orbit(1000, rng=0), "too rough"),
    "censored": (PLANE[:, 0].clip(max=1.0), "point mass"),
    "a line": (
        np.sin(np.outer(np.arange(1000), [0.7, 0.31])).sum(axis=1),
        "hardly better than a line",
    ),
    "very long": (RNG.random(2**17 + 1), "as long as a run"),
    "short": (PLANE[:100], "too few"),
    "sorted": (np.sort(PLANE[:, 0]), "sorted"),
}


@pytest.mark.parametrize("name", NOTHING_TO_LEARN)
def test_other_data_are_declined(name):
    x, reason = NOTHING_TO_LEARN[name]
    with pytest.raises(Declined, match=reason):
        learn(x)
