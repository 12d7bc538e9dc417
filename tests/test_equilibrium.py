"""Equilibrium and relaxation times from runs, against Boltzmann densities and generators."""

import pickle
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal, sparse, stats

import dynkde as dk
from benchmarks.landscapes import Landscape
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.dynamics.chains.counted import balance
from dynkde.dynamics.chains.diagnostics import distrust, drift_and_stick
from dynkde.dynamics.chains.diffusion import Diffusion, _even_mesh
from dynkde.dynamics.chains.equilibrium import fit_equilibrium
from dynkde.estimators.estimate import Declined

NORMAL = stats.norm()
AR = dk.maps.ar1(0.9).orbit(5000, rng=0)


def wells(x):
    return 3 * (x**2 - 1) ** 2 + 0.5 * x


WELLS = Landscape(wells, (1,), substeps=4)
UPPER_WELL = np.linspace(0.75, 0.99, 270)  # levels of a double well's distribution function
RING = Landscape(lambda x: 1.6 * np.cos(2 * x) + 0.6 * np.sin(x), (1.5,), np.pi, 0.04, True)
TORUS = Landscape(
    lambda x, y: RING.energy(x) + np.cos(y - x), (1.5, -1.6), np.pi, 0.04, True, substeps=2
)


def table(runs):
    """Runs of shape (runs, length, ...) as the keywords x and groups."""
    groups = np.repeat(np.arange(len(runs)), runs.shape[1])
    return {"x": runs.reshape(len(groups), -1), "groups": groups}


def short_runs(landscape, count=3000, bias=0.87, length=50):
    rng = np.random.default_rng(0)
    return table(landscape.run(landscape.draw(count, rng, bias), length, rng))


def equilibrium(x, groups=None, support=None, periodic=False):
    sample = as_sample(x, groups=groups)
    domain = as_support(support, periodic, sample.ndim)
    return fit_equilibrium(domain.admit(sample), domain)


def diffusion(x, groups=None):
    return Diffusion(as_sample(x, groups=groups), as_support(ndim=x[0].size), 1).chain()


def walk(system, starts, length):
    rng, frames = np.random.default_rng(0), [starts]
    while len(frames) < length:
        frames.append(system.step(frames[-1], rng))
    return table(np.transpose(frames))


@pytest.fixture(scope="module")
def runs():
    return short_runs(WELLS)


def test_short_runs_give_the_boltzmann_density_and_an_interval_that_holds_it(runs):
    best = dk.invariant_density(**runs)
    assert best.method == "Markov model"
    assert np.mean(runs["x"] > 0) > 0.8
    assert WELLS.error(best.pdf) < 0.15
    share = dk.confidence_interval(best, lambda x: x > 0)
    assert 0.15 < share.low < 0.283 < share.high < 0.42
    time = dk.confidence_interval(best, dynamics=lambda model: model.timescales(1)[0])
    assert 0.7 * WELLS.timescale < time.low < WELLS.timescale < time.high < 1.3 * WELLS.timescale
    copy = pickle.loads(pickle.dumps(best))
    assert copy.pdf(0.3) == best.pdf(0.3)


@pytest.mark.parametrize(
    ("landscape", "reason", "most"),
    [
        (RING, "diffusion", 0.15),
        (TORUS, "diffusion", 0.15),
        (Landscape(wells, (1,), interval=0.05, substeps=15), "diffusion", 0.1),
        (Landscape(wells, (1,), mobility=lambda x: 1.5 - np.exp(-2 * x**2)), "diffusion", 0.2),
        (Landscape(lambda x, y: wells(x) + 3 * y**2, (1, 0), swirl=1.5), "counted", 0.25),
        (Landscape(wells, (1,), mass=0.05, interval=0.03), "not Markov", 0.2),
    ],
    ids=["ring", "torus", "long steps", "varying mobility", "swirl", "inertia"],
)
def test_each_kind_of_run_gets_the_model_that_suits_it(landscape, reason, most):
    where = {"support": landscape.support, "periodic": landscape.periodic}
    best = equilibrium(**short_runs(landscape), **where)
    assert reason in best.reason
    assert landscape.error(best.pdf) < most


def test_steps_far_shorter_than_a_cell_diffuse_at_the_right_rate():
    x = dk.maps.ar1(0.9998).orbit(1_000_000, rng=0)
    assert diffusion(x).timescales()[0] == pytest.approx(5000, rel=0.25)


def test_three_dimensions():
    rng = np.random.default_rng(0)
    frames = [rng.normal([1.5, 0, -1], 0.5, (3000, 3))]
    for _ in range(7):
        frames.append(0.9 * frames[-1] + np.sqrt(0.19) * rng.normal(size=(3000, 3)))
    best = equilibrium(**table(np.swapaxes(frames, 0, 1)))
    assert abs(best.expect(lambda p: p[:, 0])) < 0.2
    assert dk.density_error(best.marginal(2), NORMAL) < 0.2


def test_a_chain_that_jumps_is_counted():
    system = dk.maps.metropolis(2.5, (-1.2, 1.2), 0.3, (0.75, 0.25))
    best = equilibrium(**walk(system, np.linspace(1, 1.4, 2000), 12))
    assert "counted" in best.reason
    assert dk.density_error(best, system.density) < 0.15


def test_rounded_runs_are_still_a_diffusion(runs):
    best = equilibrium(runs["x"].round(1), runs["groups"])
    assert "diffusion" in best.reason
    assert WELLS.error(best.pdf) < 0.2


def test_a_cliff_that_the_smooth_model_cannot_draw_is_kept():
    def height(x):
        return np.where(np.abs(x - 0.5) < 0.01, 4.0, 1.0) * (np.abs(x - 0.5) < 0.5)

    rng = np.random.default_rng(0)
    frames = [0.7 * rng.random(4000)]
    for _ in range(40):
        x, y = frames[-1], frames[-1] + rng.normal(0, 0.1, 4000)
        frames.append(np.where(rng.random(4000) * height(x) < height(y), y, x))
    best = equilibrium(**table(np.transpose(frames)), support=(0, 1))
    assert "counted" in best.reason
    assert best.pdf(0.5) > 2.5 * best.pdf(0.55)


@pytest.mark.parametrize(
    "data",
    [
        {"x": AR},
        {"x": np.repeat([5, 8, 11], 1000) + 0.5 * NORMAL.rvs(3000, 0)},
        table(NORMAL.rvs((300, 10), 0) + NORMAL.rvs((300, 1), 1)),
        {"x": np.repeat([0, 60, 120], 1000) + NORMAL.rvs(3000, 0)},
        {"x": np.sin(np.arange(5000) / 100)},
        walk(dk.maps.ar1(0.3), np.full(30, 3.0), 1000),
        walk(dk.maps.ar1(0.9), np.full(30, 3.0), 5),
    ],
    ids=[
        "settled",
        "stacked",
        "panel",
        "stacked far apart",
        "smooth",
        "long, from one start",
        "few",
    ],
)
@pytest.mark.filterwarnings("error")
def test_rows_that_need_no_model_get_none(data):
    with pytest.raises(Declined):
        equilibrium(**data)


@pytest.mark.parametrize("joined", [False, True], ids=["no crossing", "one"])
@pytest.mark.parametrize("reversible", [False, True])
def test_shares_that_the_steps_cannot_fix_are_said_to_be_unknown(joined, reversible):
    x, operator = 0.3 * AR + np.repeat([-2, 2], [2000, 3000]), dk.TransferOperator()
    with pytest.warns(UserWarning, match="shares are unknown.* 60%, 40%"):
        operator.set_params(reversible=reversible).fit(x, groups=None if joined else x > 0)
    assert operator.stationary().cdf(0) == pytest.approx(0.4, abs=0.01)
    assert operator.parts([2, -2, 0, 9]).tolist() == [0, 1, -1, -1]


@pytest.mark.parametrize(("barrier", "count"), [(12, 300), (3, 60)], ids=["none", "few"])
def test_too_few_crossings_are_warned_of(barrier, count):
    data = walk(dk.maps.double_well(barrier), np.repeat([-1.0, 1.0], count // 2), 50)
    with pytest.warns(UserWarning, match="unknown"):
        dk.invariant_density(**data)


@pytest.mark.parametrize("barrier", [9, 30])
def test_a_small_well_that_no_run_leaves_is_warned_of(barrier):
    system = dk.maps.double_well(barrier)
    starts = system.density.ppf(np.r_[np.linspace(0.01, 0.7, 20), np.linspace(0.75, 0.99, 280)])
    with pytest.warns(UserWarning, match="unknown"):
        dk.invariant_density(**walk(system, starts, 50))


def test_starts_that_the_steps_agree_with_are_kept_but_do_not_narrow_the_interval():
    data = short_runs(WELLS, 1000, bias=0.08)
    best = equilibrium(**data)
    assert 1 - best.cdf(0) == pytest.approx(np.mean(data["x"] > 0), abs=0.005)
    share = dk.confidence_interval(best, lambda x: x > 0)
    assert share.low < 0.283 < share.estimate - 0.03  # the rows' own error is 0.015


def test_a_lone_crossing_does_not_empty_a_well_in_silence():
    data = walk(dk.maps.double_well(10), np.repeat([1.0, -1.0], [900, 100]), 50)
    data["x"][20:50, 0] = np.r_[np.linspace(0.8, -0.8, 8), data["x"][-22:, 0]]
    with pytest.warns(UserWarning, match="unknown"):
        equilibrium(**data)


@pytest.mark.parametrize("method", ["ulam", "kernel"])
@pytest.mark.parametrize("reversible", [False, True])
def test_a_set_that_is_never_left_keeps_its_share(method, reversible):
    x = np.r_[NORMAL.rvs(2000, 0), 5, 5.1]
    operator = dk.TransferOperator(method, reversible=reversible, bandwidth=(0.3, 0.3)).fit(x)
    assert 1 - operator.stationary().cdf(4.5) < 2 * 2 / 2002


def test_a_start_that_is_never_seen_again_gets_no_mass():
    data = walk(dk.maps.ar1(0.3), np.full(500, 12.0), 10)
    assert dk.TransferOperator().fit(**data).stationary().cdf(6) > 0.999


@pytest.mark.parametrize(
    ("x", "support", "law"),
    [
        (np.insert(AR, 99, 1e3), None, NORMAL),
        (AR, (-1e3, 1e3), NORMAL),
        (stats.cauchy.ppf(NORMAL.cdf(AR)), None, stats.cauchy()),
    ],
    ids=["outlier", "wide support", "heavy tails"],
)
def test_the_mesh_follows_the_data(x, support, law):
    operator = dk.TransferOperator(support=support).fit(x)
    assert dk.density_error(operator.stationary(), law) < 0.2
    assert operator.eigenvalues(2)[1].real == pytest.approx(0.9, abs=0.02)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 6))
def test_balance_solves_the_reversible_likelihood_equations(seed, size):
    counts = np.random.default_rng(seed).integers(1, 50, (size, size)).astype(float)
    flows = counts + counts.T
    for _ in range(500):  # the fixed-point iteration of Prinz et al. (2011)
        v = counts.sum(axis=1) / flows.sum(axis=1)
        flows = (counts + counts.T) / (v[:, None] + v)
    found = balance(sparse.csr_array(counts)).toarray()
    np.testing.assert_allclose(found / found.sum(), flows / flows.sum(), rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"reversible": True}, {"reversible": True, "lag": 5}])
def test_the_slowest_timescale_is_the_generators(runs, options):
    operator = dk.TransferOperator(**options).fit(**runs)
    assert operator.timescales(2)[0] == pytest.approx(WELLS.timescale, rel=0.15)
    left, right = operator.eigenfunctions([-1, 1])[:, 0]
    # A step with mean 0 and variance 1, for shares of 0.72 and 0.28.
    assert (left, right) == pytest.approx((-0.63, 1.6), abs=0.25)


def test_a_current_round_a_circle_is_kept_unless_reversibility_is_imposed():
    angle = np.cumsum(NORMAL.rvs(20_000, 0) * 20 + 15)
    operator = dk.TransferOperator(support=(0, 360), periodic=True)
    exact = np.exp(1j * np.radians(15) - np.radians(20) ** 2 / 2)
    assert operator.fit(angle).eigenvalues(2)[1] == pytest.approx(exact, abs=0.01)
    assert np.iscomplexobj(operator.eigenfunctions([10, 370]))
    assert operator.set_params(reversible=True).fit(angle).eigenvalues(2)[1].imag == pytest.approx(
        0
    )


def test_a_chain_in_the_plane_pushes_and_simulates():
    x = np.column_stack([dk.maps.ar1(phi).orbit(50_000, rng=k) for k, phi in enumerate((0.8, 0.3))])
    operator = dk.TransferOperator(cells=24).fit(x)
    assert operator.timescales(1)[0] == pytest.approx(-1 / np.log(0.8), rel=0.15)
    start = dk.KDE(bandwidth=0.2).fit([[1.0, 1.0], [1.0, 1.0]])
    later = operator.push(start)
    assert later.expect(lambda p: p[:, 0]) == pytest.approx(0.8, abs=0.07)
    assert later.marginal(1).ppf(0.5) == pytest.approx(0.3, abs=0.1)
    run = operator.transition_.simulate(2000, rng=0)
    assert np.corrcoef(run[:-1, 0], run[1:, 0])[0, 1] == pytest.approx(0.8, abs=0.06)
    with pytest.raises(ValueError, match="no Lyapunov exponent"):
        operator.transition_.lyapunov()


def test_the_double_well_keeps_its_density():
    system = dk.maps.double_well(2, -0.4, interval=0.05)
    x = walk(system, system.density.sample(20_000, rng=1), 10)["x"][9::10, 0]
    assert stats.kstest(x, system.density.cdf).pvalue > 0.01
    assert system.density.logpdf(1) - system.density.logpdf(0) == pytest.approx(2.4, abs=1e-3)
    assert np.mean(np.diff(system.orbit(5000, rng=0)) ** 2) == pytest.approx(0.075, rel=0.15)


def test_a_free_energy_is_blank_where_no_data_were():
    x = np.r_[NORMAL.rvs(5000, 0) - 8, NORMAL.rvs(5000, 1) + 8]
    ax = dk.plot.free_energy(dk.KDE(bandwidth=2.0).fit(x), ax=plt.subplots()[1])
    u, energy = ax.lines[0].get_data()
    assert energy.mask[np.abs(u) < 3].all()
    near = np.abs(u - 8) < 2
    np.testing.assert_allclose(energy[near], (u[near] - 8) ** 2 / 10, atol=0.03)
    plane = dk.KDE(bandwidth=0.5).fit(x.reshape(-1, 2))
    assert dk.plot.free_energy(plane, ax=plt.subplots()[1]).collections
    ax = dk.plot.free_energy(plane.marginal(0), data=x[x > 0], ax=plt.subplots()[1])
    u, energy = ax.lines[0].get_data()
    assert energy.mask[u < 0].all()
    with pytest.raises(ValueError, match="marginal"):
        dk.plot.free_energy(dk.KDE(bandwidth=1.0).fit(x[:9].reshape(3, 3)))
    plt.close("all")


@pytest.mark.parametrize("noise", [0, 0.7])
def test_timescales_are_level_only_for_a_markov_series(noise):
    x = dk.maps.ar1(0.9).orbit(20_000, noise, rng=0)
    ax = dk.plot.timescales(x, [1, 8], reversible=True, ax=plt.subplots()[1])
    first, last = ax.lines[0].get_ydata()
    assert last > 2 * first if noise else last == pytest.approx(first, rel=0.15)
    plt.close("all")


def test_a_plain_landscape_lets_the_wells_speak_for_the_barrier():
    rng = np.random.default_rng(0)
    runs = WELLS.run(WELLS.draw(20, rng), 15_000, rng)
    fits = [diffusion(run).stationary() for run in runs]
    error = np.mean([abs(fit.cdf(0) - 0.717) for fit in fits])
    assert error < 0.8 * np.mean(np.abs(np.mean(runs < 0, axis=1) - 0.717))


def test_a_plain_landscape_may_not_flatten_a_bump_on_the_barrier():
    bumpy = Landscape(lambda x: wells(x) - (x**2 - 1) ** 2 + 0.9 * np.exp(-10 * x**2), (1,))
    rng = np.random.default_rng(0)
    runs = bumpy.run(bumpy.draw(6000, rng, 0.87), 50, rng).reshape(6, 1000, 50)
    fits = [diffusion(**table(each)) for each in runs]
    times = [fit.timescales()[0] for fit in fits]
    assert np.mean(times) == pytest.approx(bumpy.timescale, rel=0.12)


def test_an_interval_allows_for_a_landscape_that_is_only_nearly_plain(runs):
    model = Diffusion(as_sample(**runs), as_support(), 1)
    ripples = [
        np.abs(np.diff(np.log(chain.masses[40:90]), 4)).max()
        for chain in model.replicates(60, np.random.default_rng(0))
    ]
    assert 0.15 < np.mean(ripples > 5 * np.min(ripples)) < 0.55


def test_crossings_in_one_direction_leave_the_shares_unknown():
    system = dk.maps.double_well(5)
    data = walk(system, system.density.ppf(np.r_[np.linspace(0.01, 0.7, 30), UPPER_WELL]), 50)
    with pytest.warns(UserWarning, match=r"and [01] back, so the shares are as good as unknown"):
        best = dk.invariant_density(**data)
    share = dk.confidence_interval(best, lambda x: x > 0)
    assert share.low < 0.28 < share.high


def test_shares_with_no_crossing_could_be_anything():
    system = dk.maps.double_well(14)
    data = walk(system, system.density.ppf(np.r_[np.linspace(0.01, 0.7, 30), UPPER_WELL]), 50)
    with pytest.warns(UserWarning, match="never cross"):
        best = dk.invariant_density(**data)
    share = dk.confidence_interval(best, lambda x: x > 0)
    assert share.estimate == pytest.approx(0.9, abs=0.01)
    assert share.low < 0.1 < 0.9 < share.high


@pytest.mark.filterwarnings("error")
def test_a_stray_well_that_holds_next_to_nothing_raises_no_warning():
    operator = dk.TransferOperator().fit(np.insert(NORMAL.rvs(5000, 0), 99, 8 + 0.01 * AR[:40]))
    assert operator.stationary().cdf(6) == pytest.approx(5000 / 5040, abs=0.002)


def test_starts_too_slightly_off_to_drift_are_overruled_by_the_model():
    data = short_runs(WELLS, 700, bias=0.25)
    assert not drift_and_stick(data["x"][::50], data["x"][49::50])[0]
    best = equilibrium(**data)
    assert 1 - best.cdf(0) < np.mean(data["x"] > 0) - 0.1


@pytest.mark.filterwarnings("ignore")
def test_short_runs_with_inertia_find_their_shares():
    heavy = Landscape(lambda x: 2.5 * (x**2 - 1) ** 2 + 0.6 * x, (1,), mass=0.03, interval=0.025)
    rng = np.random.default_rng(1)
    studies = np.split(heavy.run(heavy.draw(12_000, rng, 0.87), 50, rng), 12)
    assert np.mean([heavy.error(equilibrium(**table(runs)).pdf) for runs in studies]) < 0.15


def test_one_run_with_a_hidden_coordinate_gets_the_right_timescale_or_a_warning():
    rng = np.random.default_rng(0)
    slow, quick = (dk.maps.ar1(phi).orbit(40_000, rng=rng) for phi in (0.99, 0.9))
    x = 0.9 * slow + 0.3 * quick
    best = equilibrium(x)
    assert "not Markov" in best.reason
    time = dk.confidence_interval(best, dynamics=lambda model: model.timescales(1)[0])
    assert 50 < time.low < 99.5 < time.high < 200
    assert time.estimate == pytest.approx(99.5, rel=0.25)
    with pytest.warns(UserWarning, match=r"time of [45]\d, but longer stretches show about \d+"):
        dk.TransferOperator().fit(x).timescales()


def test_one_run_with_inertia_is_smoothed_at_a_longer_lag_and_timed_by_longer_stretches():
    heavy = Landscape(wells, (1,), mass=0.05, interval=0.03, substeps=2)
    rng = np.random.default_rng(0)
    x = heavy.run(heavy.draw(1, rng), 20_000, rng)[0]
    side = np.sign(x[np.abs(x) > 0.8])
    # Two states with the shares p and q exchange 2 p q / t of the rows at each step.
    counted = 2 * np.mean(side > 0) * np.mean(side < 0) * len(x) / np.sum(side[1:] != side[:-1])
    assert equilibrium(x).dynamics.timescales()[0] == pytest.approx(counted, rel=0.35)


def test_noise_that_hides_the_wells_adds_to_the_error_of_the_shares(runs):
    blurred = np.random.default_rng(0).normal(runs["x"][:100_000], 0.6)
    with pytest.warns(UserWarning, match="unknown"):
        equilibrium(blurred, runs["groups"][:100_000])


def test_an_outlier_does_not_leave_a_diffusion_with_a_few_coarse_cells():
    with pytest.raises(Declined, match="crowd"):
        diffusion(np.insert(AR, 99, 1e3))


def test_a_few_chains_that_never_meet_are_named():
    data = walk(dk.maps.double_well(20), np.array([-1.0, -1.0, 1.0]), 300)
    with pytest.warns(UserWarning, match="unknown"), pytest.warns(UserWarning, match="disagree"):
        assert dk.invariant_density(**data).method != "Markov model"


def test_crossings_one_way_and_none_back_still_move_the_shares():
    system = dk.maps.double_well(6)
    data = walk(system, system.density.ppf(np.r_[[0.4] * 20, np.repeat(UPPER_WELL, 2)]), 50)
    with pytest.warns(UserWarning, match="never cross both ways"):
        dk.TransferOperator().fit(**data)
    with pytest.warns(UserWarning, match="as good as unknown"):
        assert "diffusion" in equilibrium(**data).reason


def test_wide_cells_do_not_count_against_a_diffusion():
    def energy(x, y, z):
        return (x**2 - 1) ** 2 + 0.5 * x + 3 * (y - 0.3 * x) ** 2 + 2 * z**2

    landscape = Landscape(energy, (1, 0.3, 0), 2.2, interval=0.006, substeps=1)
    assert "diffusion" in equilibrium(**short_runs(landscape, 10_000, length=30)).reason


def test_many_rows_do_not_make_a_slight_flaw_disqualify_a_diffusion():
    data = walk(dk.maps.ar1(0.9), NORMAL.rvs(15_000, 1) + 1, 8)
    x = np.random.default_rng(2).normal(data["x"], 0.14)
    assert "diffusion" in equilibrium(x, data["groups"]).reason


def test_a_current_that_soon_fades_is_not_taken_for_a_diffusion():
    swirl = Landscape(lambda x, y: wells(x) + 3 * y**2, (1, 0), swirl=1.0, substeps=2)
    assert "counted" in equilibrium(**short_runs(swirl, 300, length=100)).reason


def test_a_diffusion_reaches_a_little_beyond_the_cells_that_were_visited():
    x = np.column_stack([dk.maps.ar1(0.98).orbit(2000, rng=k) for k in (0, 1)])
    fit = diffusion(x).stationary()
    assert np.mean(fit.pdf(NORMAL.rvs((2000, 2), 2)) > 0) > 0.9


def test_cells_are_narrower_than_a_short_step():
    x = dk.maps.ar1(0.995).orbit(100_000, rng=0)
    exact = -1 / np.log(np.corrcoef(x[1:], x[:-1])[0, 1])
    assert dk.TransferOperator().fit(x).timescales()[0] == pytest.approx(exact, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_chance_alone_seldom_casts_doubt_on_a_timescale():
    rng = np.random.default_rng(0)
    runs = WELLS.run(WELLS.draw(10, rng), 15_000, rng)
    with warnings.catch_warnings(action="ignore"):
        fits = [dk.TransferOperator().fit(run) for run in runs]
    assert np.median([fit.timescales() for fit in fits]) == pytest.approx(380, rel=0.2)


def hidden(slow, quick, share, n, seed):
    """A standard normal series, of whose variance a quick autoregression has this share."""
    a, b = (dk.maps.ar1(phi).orbit(n, rng=2 * seed + k) for k, phi in enumerate((slow, quick)))
    return np.sqrt(1 - share) * a + np.sqrt(share) * b


def slowest(fit):
    return dk.confidence_interval(fit, dynamics=lambda model: model.timescales()[0])


@pytest.mark.parametrize(
    ("quick", "share"), [(0.8, 0.3), (0.8, 0.04), (0, 0.004)], ids=["plain", "faint", "noise"]
)
def test_an_operators_interval_allows_for_a_hidden_coordinate(quick, share):
    fits = [dk.TransferOperator().fit(hidden(0.98, quick, share, 10_000, k)) for k in range(10)]
    found = [slowest(fit) for fit in fits]
    assert np.median([each.estimate for each in found]) < 43
    assert sum(each.low < 49.5 < each.high for each in found) >= 9


def test_a_hint_of_a_hidden_coordinate_keeps_the_diffusion_but_widens_its_interval():
    fits = [equilibrium(hidden(0.98, 0.8, 0.04, 10_000, seed)) for seed in range(8)]
    found = [slowest(fit) for fit in fits if "diffusion" in fit.reason]
    assert len(found) >= 5
    assert all(each.low < 49.5 < each.high for each in found)


def test_replicates_wait_longer_to_show_the_bias_that_the_lag_leaves():
    fits = [dk.TransferOperator().fit(hidden(0.96, 0.8, 0.4, 30_000, k)) for k in range(8)]
    assert sum(slowest(fit).high > 24.5 for fit in fits) >= 7


def test_replicates_of_longer_stretches_step_by_the_operators_own_lag():
    operator = dk.TransferOperator(lag=2).fit(hidden(0.98, 0.8, 0.3, 20_000, 0))
    value = dk.confidence_interval(operator, dynamics=lambda model: model.eigenvalues(2)[1].real)
    assert 0.85 < value.low < 0.98**2 < value.high < 0.99


@pytest.mark.parametrize(("phi", "n"), [(0.95, 5000), (0.98, 300_000), (0, 200)])
def test_a_markov_series_is_seldom_distrusted(phi, n):
    series = [dk.maps.ar1(phi).orbit(n, rng=seed) for seed in range(3 if n > 5000 else 30)]
    verdicts = [distrust(dk.TransferOperator().fit(x).transition_, as_sample(x)) for x in series]
    assert np.mean(verdicts) <= (0.15 if n == 5000 else 0)


def test_newtons_method_copes_with_a_mobility_that_varies_greatly():
    data = walk(dk.maps.ar1(0.98), NORMAL.rvs(400, 1) + 1, 30)
    assert "diffusion" in equilibrium(np.sinh(data["x"]), data["groups"]).reason


@pytest.mark.parametrize(("quick", "share", "least"), [(0, 0.008, 0.99), (0.6, 0.025, 0.85)])
def test_the_past_is_asked_at_several_distances(quick, share, least):
    fits = [dk.TransferOperator().fit(hidden(0.98, quick, share, 10_000, k)) for k in range(20)]
    assert np.mean([distrust(fit.transition_, fit.counts_.sample) for fit in fits]) > least


def test_an_interval_allows_for_slight_inertia():
    kicks = [dk.maps.ar1(0.1).orbit(40_000, rng=seed) for seed in range(5)]
    found = [slowest(dk.TransferOperator().fit(signal.lfilter([1], [1, -0.9], u))) for u in kicks]
    assert all(10.5 < each.estimate < each.high < 20 for each in found)
    assert sum(each.low < -1 / np.log(0.9) for each in found) >= 4


def test_longer_stretches_mend_every_slow_mode():
    three = Landscape(lambda x: 1.3 * x**2 * (x**2 - 2.2) ** 2 + 0.4 * x, (1.5,), substeps=2)
    data = short_runs(three)
    clean = dk.TransferOperator().fit(**data).timescales(2)
    best = equilibrium(np.random.default_rng(1).normal(data["x"], 0.15), data["groups"])
    np.testing.assert_allclose(best.dynamics.timescales(2), clean, rtol=0.2)


def test_a_constant_mobility_is_recognised():
    model = Diffusion(as_sample(**short_runs(WELLS, 400)), as_support(), 1)
    assert np.abs(model._rough.mean[40:60]).max() < 0.003  # the terms of b


def test_a_diffusions_density_is_a_curve_and_not_steps():
    chain = diffusion(np.column_stack([dk.maps.ar1(0.9).orbit(5000, rng=k) for k in (0, 1)]))
    centre = chain.mesh.place(chain.mesh.locate(np.array([[1.0, 0.0]])))[0]
    inner, outer = chain.stationary().pdf(centre + np.array([[-0.05, 0], [0.05, 0]]))
    assert inner / outer == pytest.approx(np.exp(0.1 * centre[0]), abs=0.04)


def test_a_smoothed_chain_spreads_each_cell_and_reaches_beyond_the_data():
    operator = dk.TransferOperator("kernel", cells=16, bandwidth=(0.005, 0.005), support=(0, 1))
    fit = operator.fit(dk.maps.doubling().orbit(3000, rng=0)).stationary()
    assert dk.density_error(fit, stats.uniform()) < 0.03
    assert dk.TransferOperator("kernel").fit(AR[:300]).stationary().cdf(AR[:300].min()) > 1e-4


def test_a_diffusion_has_a_cell_for_every_recorded_value():
    for rng in np.random.default_rng(0).spawn(20):
        x = rng.standard_t(5, 2000)
        sample = as_sample(np.where(rng.random(2000) < 0.5, np.round(x), x))
        assert _even_mesh(sample, as_support())[0].locate(sample.points).min() >= 0
