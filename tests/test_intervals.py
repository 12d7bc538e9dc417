"""Intervals for single numbers, and error bars that come from replicates."""

import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

import dynkde as dk
from benchmarks.coverage_cases import long_memory
from dynkde.data.batches import lasting_memory
from dynkde.data.inputs import as_sample
from dynkde.distributions import PiecewiseDensity, as_density
from dynkde.estimators.estimate import Estimate, Provenance

DATA = as_sample(np.random.default_rng(0).normal(size=100))


def shifted(mean, spread):
    """N(mean, 1), from a mock method whose posterior for the mean is normal with this spread."""

    def replicates(count, rng):
        return map(partial(shifted, spread=0), rng.normal(mean, spread, count))

    model = SimpleNamespace(times=np.array([mean, np.inf if mean > 0 else 1]))
    made = Provenance("mock", "", DATA, replicates=replicates, dynamics=model)
    return Estimate(Shift(mean), made)


class Shift(dk.Density):
    domain = dk.maps.ar1().density.domain

    def __init__(self, mean):
        self.mean = mean

    def extent(self):
        return np.array([self.mean - 8]), np.array([self.mean + 8])

    def _pdf(self, points):
        return np.exp(-((points[:, 0] - self.mean) ** 2) / 2) / np.sqrt(2 * np.pi)

    def _cdf(self, u):
        return ndtr(u - self.mean)


def test_percentiles_cover_a_truth_that_scatters_as_the_replicates_do():
    rng = np.random.default_rng(0)
    truths = rng.gamma(30, 1 / 360, (4000, 12))

    def replicates(count, rng):
        draws = rng.gamma(30, 1 / 360, (count, 12))
        return [SimpleNamespace(pdf=lambda _, heights=each: heights) for each in draws]

    def held(simultaneous):
        band = dk.confidence_band(estimate, np.arange(12), 0.9, simultaneous, rng)
        return (band.low <= truths) & (truths <= band.high)

    flat = as_density(stats.uniform(0, 12), "law")
    estimate = Estimate(flat, Provenance("mock", "", DATA, replicates=replicates))
    assert np.mean([held(False) for _ in range(20)]) == pytest.approx(0.9, abs=0.015)
    assert np.mean([held(True).all(axis=1) for _ in range(20)]) == pytest.approx(0.9, abs=0.05)


def test_an_expectation_and_the_dynamics_take_the_replicates_percentiles():
    estimate = shifted(-3, 0.5)
    mean = dk.confidence_interval(estimate, lambda x: x, 0.9)
    times = dk.confidence_interval(estimate, None, 0.9, dynamics=lambda model: model.times)
    assert [mean.low, mean.high] == pytest.approx(stats.norm(-3, 0.5).interval(0.9), abs=0.25)
    assert times.high == pytest.approx([mean.high, 1], abs=1e-3)


def test_a_timescale_that_the_data_do_not_bound():
    found = dk.confidence_interval(shifted(-0.1, 0.5), dynamics=lambda model: model.times[1])
    assert (found.estimate, found.low, found.high) == (1, 1, np.inf)


@pytest.mark.parametrize(
    ("g", "truth"), [(lambda x: x**2, 1), (lambda x: x > 2, stats.norm.sf(2))], ids=["x²", "tail"]
)
def test_covers_under_dependence_whatever_the_bandwidth(g, truth):
    orbits = dk.maps.ar1(0.8).orbit(200_000, rng=0).reshape(200, -1)
    found = [dk.confidence_interval(dk.KDE(bandwidth=0.05).fit(x), g) for x in orbits]
    assert 0.9 <= np.mean([each.low <= truth <= each.high for each in found]) <= 0.98
    blurred = dk.confidence_interval(dk.KDE(bandwidth=1.0).fit(orbits[0]), g)
    assert blurred.low == found[0].low and blurred.high == blurred.estimate


def test_covers_the_share_of_a_well_that_is_seldom_left():
    rng, hits = np.random.default_rng(0), []
    for _ in range(400):
        well = (rng.integers(2) + np.cumsum(rng.random(800) < 8 / 800)) % 2
        kde = dk.KDE(bandwidth=0.05).fit(8 * well + rng.normal(size=800))
        with warnings.catch_warnings(action="ignore"):
            share = dk.confidence_interval(kde, lambda x: x < 0.4)
        hits.append(share.low <= stats.norm.cdf(0.4) / 2 <= share.high)
    assert np.mean(hits) >= 0.9


def test_long_range_dependence_widens_an_interval_and_is_named():
    draw, held, named = long_memory(4000, 0.85), [], []
    for seed in range(60):
        kde = dk.KDE(bandwidth=0.3).fit(draw(np.random.default_rng(seed)))
        with warnings.catch_warnings(record=True, action="always") as heard:
            share = dk.confidence_interval(kde, lambda u: u > 0)
        held.append(share.low < 0.5 < share.high)
        named.append(any("outlasts" in str(each.message) for each in heard))
    assert np.mean(held) > 0.7 and np.mean(named) > 0.8  # blocks alone hold it in half


@pytest.mark.parametrize("phi", [-0.8, 0, 0.9, 0.97])
def test_a_single_timescale_is_not_taken_for_lasting_memory(phi):
    found = [lasting_memory(as_sample(dk.maps.ar1(phi).orbit(5000, rng=s))) for s in range(50)]
    assert np.mean(found) < 0.02


def test_a_share_of_independent_rows_gets_wilsons_interval():
    x = np.sort(np.random.default_rng(0).normal(size=(20_000, 2)), axis=0)
    found = dk.confidence_interval(dk.KDE(bandwidth=1e-3).fit(x), lambda p: p[:, 1] > 1)
    wilson = stats.binomtest(np.sum(x[:, 1] > 1), len(x)).proportion_ci(method="wilson")
    assert found.high - found.low == pytest.approx(wilson.high - wilson.low, rel=0.25)


def test_a_region_that_was_never_visited_may_have_a_share():
    kde = dk.KDE().fit(np.random.default_rng(0).normal(size=1000))
    found = dk.confidence_interval(kde, lambda x: x > 50)
    assert found.low == pytest.approx(0, abs=1e-12) and 3 / 1000 < found.high < 8 / 1000


def test_g_cannot_change_the_data():
    kde = dk.KDE(bandwidth=0.3).fit(np.random.default_rng(0).normal(size=100))
    before = kde.provenance_.data.points.copy()
    dk.confidence_interval(kde, lambda x: np.square(x, out=x))
    assert np.array_equal(kde.provenance_.data.points, before)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give one function"),
        ({"g": 0.5}, "give one function"),
        ({"g": abs, "dynamics": abs}, "give one function"),
        ({"dynamics": abs}, "used no model of the dynamics"),
        ({"g": lambda x: np.where(x == DATA.points[0], np.inf, 0)}, "not finite"),
    ],
)
def test_bad_questions(arguments, message):
    with pytest.raises(ValueError, match=message):
        dk.confidence_interval(dk.KDE().fit(DATA.points), **arguments)


def test_what_replicates_cannot_give():
    with pytest.raises(ValueError, match=r"at most 0\.999"):
        dk.confidence_band(shifted(1, 1), 0, 0.9999)
    with pytest.raises(ValueError, match="block_length does not apply"):
        dk.confidence_band(shifted(1, 1), 0, block_length=5)
    with pytest.raises(ValueError, match="cannot give error bars"):
        dk.confidence_band(Estimate(Shift(0), Provenance("mock", "", DATA, noise=1.0)), 0)


def test_a_well_that_was_entered_twice_may_have_a_far_greater_share():
    x = 0.5 * np.random.default_rng(0).normal(size=4000)
    x[np.r_[520:700, 2520:2620]] += 4
    with pytest.warns(UserWarning, match="visits some region only about 2"):
        share = dk.confidence_interval(dk.KDE().fit(x), lambda u: u > 2)
    # The stays in each well are two exponential draws, so their ratio has an F distribution.
    odds = 280 / 3720 * stats.f.ppf(0.975, 4, 4)
    assert share.high > odds / (1 + odds)


def test_the_bootstrap_of_few_blocks_has_students_width():
    sample, rng = as_sample(dk.maps.ar1(0.99).orbit(2000, rng=0)), np.random.default_rng(0)
    means = sample.points.reshape(8, -1).mean(axis=1)
    draws = [sample.resample(rng).masses @ sample.points[:, 0] for _ in range(2000)]
    width = np.ptp(np.quantile(draws, [0.025, 0.975]))
    assert width == pytest.approx(2 * stats.t.ppf(0.975, 7) * stats.sem(means), rel=0.22)


def test_a_simultaneous_band_reaches_past_a_rare_kind_of_replicate():
    def replicates(count, rng):
        heights = np.where(rng.random((count, 10)) < 0.04, 2, 1) + rng.normal(0, 0.05, (count, 10))
        return [PiecewiseDensity(np.arange(11), each) for each in heights]

    flat, points = PiecewiseDensity([0, 10], [1]), np.arange(10) + 0.5
    made = Provenance("rare bumps", "", as_sample(flat.sample(500, 0)), replicates=replicates)
    each, joint = (dk.confidence_band(Estimate(flat, made), points, 0.95, s) for s in (False, True))
    assert np.all(joint.high > each.high)
