import dataclasses
import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import stats

import dynkde as dk
from dynkde.bands.kernel_limits import corrected
from dynkde.data.batches import Batches
from dynkde.data.inputs import as_sample

U = np.linspace(-2.5, 2.5, 21)


def coverage(system, h, u, truth, repeats, **options):
    hits = []
    for seed in range(repeats):
        kde = dk.KDE(bandwidth=h).fit(system.orbit(2000, rng=seed))
        band = dk.confidence_band(kde, u, rng=seed, **options)
        hits.append((band.low <= truth) & (truth <= band.high))
    return np.mean(np.all(hits, axis=1) if options.get("simultaneous") else hits)


def width(band):
    return band.high - band.low


@pytest.fixture(scope="module")
def kde():
    return dk.KDE(bandwidth=0.3).fit(dk.maps.ar1(0.9).orbit(2000, rng=0))


@pytest.mark.parametrize("simultaneous", [False, True])
def test_covers_on_ar1_where_the_independent_band_fails(simultaneous):
    case = dk.maps.ar1(0.9), 0.3, U, stats.norm.pdf(U, scale=np.hypot(1, 0.3))
    assert 0.9 <= coverage(*case, 250, simultaneous=simultaneous) <= 0.98
    assert coverage(*case, 25, simultaneous=simultaneous, block_length=1) < 0.75


@pytest.mark.parametrize("simultaneous", [False, True])
def test_covers_on_logistic_orbits(simultaneous):
    u, x = np.linspace(0, 1, 21), np.sin(np.pi / 2 * (np.arange(4000) + 0.5) / 4000) ** 2
    truth = stats.norm.pdf(u[:, None], x, 0.03).mean(axis=1)
    found = coverage(dk.maps.logistic(), 0.03, u, truth, 200, simultaneous=simultaneous)
    assert 0.9 <= found <= 0.98


def held(draw, u, truth, repeats=100, **settings):
    """The share of runs whose band, around an estimate with chosen smoothing, holds the truth."""
    rng = np.random.default_rng(0)
    found = [dk.confidence_band(dk.KDE(**settings).fit(draw(rng)), u) for _ in range(repeats)]
    return np.mean([(band.low <= truth) & (truth <= band.high) for band in found])


def test_a_chosen_bandwidth_covers_the_true_height_of_a_peak():
    law = dk.maps.metropolis(means=0, sds=(1, 0.2), weights=(0.7, 0.3)).density
    assert held(lambda rng: law.sample(1000, rng), 0.0, law.pdf(0)) >= 0.9


@pytest.mark.parametrize("rule", ["normal", "oversmooth"])
def test_a_rule_that_oversmooths_still_gets_a_band_for_the_truth(rule):
    law, u = dk.maps.metropolis(means=(-2, 2), sds=0.4).density, np.linspace(0, 3, 13)
    assert held(lambda rng: law.sample(1000, rng), u, law.pdf(u), 30, bandwidth=rule) >= 0.9


def test_a_chosen_bandwidth_leaves_room_for_a_corner():
    assert held(lambda rng: rng.laplace(size=2000), 0.0, 0.5) >= 0.8


@pytest.mark.parametrize(
    "spoil",
    [lambda x, rng: np.tile(x, 10), lambda x, rng: rng.choice(x, 3000)],
    ids=["tiled", "resampled"],
)
def test_covers_despite_copies(spoil):
    u = np.linspace(-1.5, 1.5, 7)
    assert held(lambda rng: spoil(rng.normal(size=400), rng), u, stats.norm.pdf(u), 60) >= 0.9


def test_rounding_does_not_pass_for_detail():
    u = np.linspace(-1.4, 1.4, 9)
    rounded = lambda rng: 0.7 * np.round(rng.normal(size=20_000) / 0.7)  # noqa: E731
    assert held(rounded, u, stats.norm.pdf(u), 20) >= 0.85


def test_a_block_length_can_be_given_for_an_estimate_that_is_no_kernel_sum():
    fit = dk.KDE(support=(0, None)).fit(np.exp(dk.maps.ar1(0.95).orbit(4000, rng=0) / 2))
    short, long = (dk.confidence_band(fit, [0.5, 2], block_length=b) for b in (1, 250))
    assert fit.bandwidth_ is None and np.all(width(long) > 1.5 * width(short))


@pytest.mark.parametrize(("bandwidth", "blur"), [("auto", 0), (0.6, 0.6)])
def test_a_marginal_has_a_band_for_the_truth_or_for_a_fixed_smoothing(bandwidth, blur):
    u, hits = np.array([-2.0, 0.0, 2.0]), []
    truth = stats.norm(0, np.hypot(2, blur)).pdf(u)
    for seed in range(15):
        x = np.random.default_rng(seed).normal(0, [0.3, 2], (1000, 2))
        band = dk.confidence_band(dk.KDE(bandwidth=bandwidth).fit(x).marginal(1), u, rng=seed)
        hits.append((band.low < truth) & (truth < band.high))
        assert np.all(width(band) < 0.6 * truth)
    assert np.mean(hits) > 0.85


def test_a_marginal_of_an_attractor_keeps_its_noise_and_its_error_bars():
    system = dk.maps.henon()
    whole = dk.invariant_density(system.orbit(500, 0.01, rng=0), noise="auto")
    second = pickle.loads(pickle.dumps(whole.marginal(1)))
    assert (second.method, second.noise) == ("learned step", whole.noise[1])
    ours, theirs = (
        dk.confidence_interval(fit, g)
        for fit, g in [(second, lambda u: u > 0), (whole, lambda u: u[:, 1] > 0)]
    )
    assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=0.01)
    assert ours.low < np.mean(system.orbit(200_000, rng=1)[:, 1] > 0) < ours.high


def test_counts_as_weights_give_the_band_of_the_rows():
    x = np.random.default_rng(0).normal(size=5000).round(1)
    values, counts = np.unique(x, return_counts=True)
    fits = dk.KDE(bandwidth=0.2).fit(x), dk.KDE(bandwidth=0.2).fit(values, sample_weight=counts)
    rows, table = (width(dk.confidence_band(fit, U)).mean() for fit in fits)
    assert table == pytest.approx(rows, rel=0.2)


@pytest.mark.parametrize("ndim", [1, 2])
def test_independent_weighted_data_give_the_textbook_width(ndim):
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((20_000, ndim)), rng.dirichlet(np.ones(20_000))
    kde = dk.KDE(bandwidth=0.3).fit(x, sample_weight=weights)
    terms = stats.norm.pdf(x, scale=0.3).prod(axis=1)
    expected = 2 * 1.96 * np.linalg.norm(weights * (terms - weights @ terms))
    band = dk.confidence_band(kde, np.zeros((1, ndim)), rng=0, block_length=1)
    assert width(band)[0] == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "naive"}, {"periodic": True}, {"bandwidth": 0.05}]
    + [{"boundary": name} for name in ("reflection", "linear", "warp")],
)
@pytest.mark.parametrize("system", [dk.maps.logistic(), dk.maps.cat()], ids=["1-D", "2-D"])
def test_surrounds_every_kind_of_estimate(system, options):
    if system.density.ndim == 2 and (options.get("kernel") or not options):
        options = options | {"bandwidth": 0.1}
    kde = dk.KDE(support=(0, 1), **options).fit(system.orbit(200, rng=0))
    u = np.squeeze(np.outer(np.linspace(0, 1, 11), np.ones(kde.ndim)))
    band = dk.confidence_band(kde, u, simultaneous=True, rng=0)
    assert band.estimate == pytest.approx(kde.pdf(u))
    assert np.all((band.low >= 0) & (band.low <= band.estimate) & (band.estimate <= band.high))
    assert np.all(width(band) > band.estimate / 50)


def test_linear_correction_agrees_with_reflection_away_from_the_ends():
    x = dk.maps.gauss().orbit(1000, rng=0)
    fits = (dk.KDE(bandwidth=0.05, support=(0, 1), boundary=b) for b in ("linear", "reflection"))
    linear, reflection = (width(dk.confidence_band(f.fit(x), [0, 0.5], rng=0)) for f in fits)
    assert linear[1] == pytest.approx(reflection[1], rel=0.05)
    assert linear[0] > 1.2 * reflection[0]


def test_where_there_are_no_data():
    kde = dk.KDE(bandwidth=0.1, support=(0, None), boundary="reflection")
    kde.fit(np.random.default_rng(0).random(1000))
    band = dk.confidence_band(kde, [-1, 50, np.inf])
    assert band.low.tolist() == [0, 0, 0]
    assert band.high[0] == band.high[2] == 0
    one_kernel = stats.norm.pdf(0, scale=0.1) / 1000
    assert one_kernel < band.high[1] < 5 * one_kernel


def test_a_circle_has_one_band():
    angles = np.degrees(np.random.default_rng(0).vonmises(0, 2, 500))
    kde = dk.KDE(support=(0, 360), periodic=True).fit(angles)
    band = dk.confidence_band(kde, [0, 360, -720])
    assert band.high == pytest.approx([band.high[0]] * 3)


def test_no_block_crosses_a_join():
    groups = np.repeat(np.arange(5), 30)
    sample = as_sample(np.arange(150.0), groups=groups)
    batches = Batches.of(sample, 20, np.random.default_rng(0)).rows
    assert sorted(map(len, batches)) == [10] * 5 + [20] * 5
    assert all(np.ptp(groups[rows]) == 0 for rows in batches)


def test_block_length_grows_with_memory_of_either_sign():
    orbits = (dk.maps.ar1(phi).orbit(10_000, rng=0) for phi in (0, 0.9, -0.9))
    none, positive, negative = (dk.confidence_band(dk.KDE().fit(x), 0).block_length for x in orbits)
    assert none < 160 and positive > 300 and negative > 200


def test_sorted_data_count_as_independent():
    kde = dk.KDE().fit(np.sort(np.random.default_rng(0).standard_normal(500)))
    assert dk.confidence_band(kde, 0.0).block_length == 1


@pytest.mark.parametrize("support", [None, (0, None)])
def test_sorted_whole_numbers_count_as_independent(support):
    x = np.sort(np.random.default_rng(0).poisson(30, 2000))
    fit = dk.KDE(support=support).fit(x)
    band, mean = dk.confidence_band(fit, 30), dk.confidence_interval(fit, lambda u: u)
    assert band.high < 1.4 * band.low
    assert mean.high - mean.low == pytest.approx(2 * 1.96 * stats.sem(x), rel=0.25)


def test_warns_when_the_series_is_shorter_than_its_memory():
    kde = dk.KDE().fit(np.cumsum(np.random.default_rng(0).standard_normal(1000)))
    with pytest.warns(UserWarning, match="cannot be measured well"):
        dk.confidence_band(kde, 0.0)


def test_a_few_independent_rows_raise_no_warning():
    for seed in range(20):
        dk.confidence_band(dk.KDE().fit(np.random.default_rng(seed).normal(size=20)), 0.0)


def test_levels_nest_and_shapes_follow_the_points(kde):
    u = U[:20].reshape(4, 5)
    narrow, usual, joint = (
        dk.confidence_band(kde, u, *options, rng=0) for options in ([0.5], [0.95], [0.95, True])
    )
    assert usual.low.shape == usual.points.shape == (4, 5)
    assert np.all(width(narrow) < width(usual)) and np.all(width(usual) < width(joint))
    assert dk.confidence_band(kde, [], simultaneous=True).low.shape == (0,)
    with pytest.raises(dataclasses.FrozenInstanceError):
        usual.low = 0


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 1e3), (1e150, 0)])
def test_equivariance(kde, scale, shift):
    moved = dk.KDE(bandwidth=0.3 * scale).fit(scale * kde.provenance_.data.points + shift)
    band = dk.confidence_band(moved, scale * U + shift, simultaneous=True, rng=0)
    expected = dk.confidence_band(kde, U, simultaneous=True, rng=0)
    assert band.high * scale == pytest.approx(expected.high, rel=1e-3)


def test_memory_does_not_grow_with_data_times_points():
    kde = dk.KDE(bandwidth=0.1).fit(np.random.default_rng(0).standard_normal(100_000))
    tracemalloc.start()
    dk.confidence_band(kde, np.linspace(-3, 3, 40_000), block_length=1, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"confidence_level": 95}, "between 0 and 1"),
        ({"block_length": 0}, "block_length must be"),
        ({"block_length": 2000}, "at least two blocks"),
    ],
)
def test_bad_options(kde, options, message):
    with pytest.raises(ValueError, match=message):
        dk.confidence_band(kde, U, **options)


def test_needs_a_fitted_estimate():
    for wrong in dk.KDE(), dk.maps.logistic().density:
        with pytest.raises(ValueError, match="fit"):
            dk.confidence_band(wrong, U)


def test_the_correction_at_a_corner_reaches_the_top_of_a_cusp():
    sample = as_sample(stats.laplace.ppf((np.arange(20_000) + 0.5) / 20_000))
    refit = dk.KDE(bandwidth=0.3).fit(sample.points).provenance_.refit
    assert corrected(refit, sample, np.zeros((1, 1)))[1, 0] == pytest.approx(0.5, rel=0.025)
