import numpy as np
import pytest
from scipy.stats import norm, t, uniform

import dynkde as dk
from dynkde.scores import calibration, crps, log_score

RNG = np.random.default_rng(0)
X, NOISE = RNG.random(500), RNG.normal(size=500)


@pytest.mark.parametrize("scale, shift", [(1, 0), (1e-6, 1e3), (1e6, 0)])
def test_crps_matches_the_normal_closed_form(scale, shift):
    mean, sd, z = shift + scale * X, scale * (0.1 + X), NOISE
    expected = sd * (z * (2 * norm.cdf(z) - 1) + 2 * norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert crps(norm(mean, sd), mean + sd * z) == pytest.approx(expected, rel=1e-4)


def test_crps_of_a_density_and_of_a_bad_miss():
    flat = dk.maps.doubling().density
    assert crps(flat, [0.5, 0, 3]) == pytest.approx([1 / 12, 1 / 3, 7 / 3], rel=1e-4)
    assert crps(norm(0, 1e-3), [5]) == pytest.approx(5 - 1e-3 / np.sqrt(np.pi), rel=1e-4)


@pytest.mark.parametrize("estimator", ["priestley-chao", "nadaraya-watson"])
def test_a_model_is_scored_as_its_distributions_are(estimator):
    model = dk.ConditionalKDE(estimator=estimator, bandwidth=(0.1, 0.4)).fit(X, X + NOISE)
    y, given = [0.3, -1.0], [0.0, 0.6]
    for score in (log_score, crps, lambda *args: calibration(*args).pit):
        expected = [score(model.condition(x), [each])[0] for each, x in zip(y, given, strict=True)]
        assert score(model, y, given) == pytest.approx(expected, rel=1e-4)
    assert model.score(given, y) == pytest.approx(-log_score(model, y, given).sum())


@pytest.mark.parametrize("support_y", [None, (0, None), (None, 9), (0, 9)])
@pytest.mark.parametrize("estimator", ["auto", "nadaraya-watson", "mean-adjusted"])
def test_crps_of_a_model_is_the_defining_integral(estimator, support_y):
    model = dk.ConditionalKDE(estimator=estimator, support_y=support_y)
    model.fit(X, 9 * norm.cdf(2 * X - 1 + NOISE))
    y, given = np.array([-2, 0.1, 4, 8.9, 11]), np.array([0.1, 0.1, 0.5, 0.9, 0.9])
    u = np.arange(-15, 25, 0.01)[:, None] + 0.005
    expected = 0.01 * ((model.cdf(u, given) - (u > y)) ** 2).sum(axis=0)
    assert crps(model, y, given) == pytest.approx(expected, rel=3e-4)


@pytest.mark.parametrize("hy", [0.05, 0.2, 0.25, 1])
def test_crps_of_kernels_that_reach_both_bounds(hy):
    model = dk.ConditionalKDE(bandwidth=(1, hy), support_y=(0, 1)).fit([0, 0, 0], [0, 0.4, 1])
    y = [0, 0.3, 0.9]
    assert crps(model, y, [0, 0, 0]) == pytest.approx(crps(model.condition(0), y), rel=1e-4)


@pytest.mark.parametrize("shift", [0, 1000, -150])
def test_crps_depends_neither_on_a_shift_nor_on_the_other_outcomes(shift):
    alone, beside = (crps(norm(shift), np.add(y, shift))[0] for y in ([150], [150, 400]))
    assert [alone, beside] == pytest.approx([150 - 1 / np.sqrt(np.pi)] * 2, rel=1e-6)


def test_crps_of_heavy_tails_and_of_two_far_peaks():
    assert crps(t(1), [0]) == pytest.approx(2 * np.log(2) / np.pi, rel=1e-4)
    peaks = dk.ConditionalKDE(bandwidth=(1, 1e-3)).fit([0, 0], [0, 100])
    assert crps(peaks, [30, 130], [0, 0]) == pytest.approx([25, 55], rel=1e-4)


def test_crps_of_an_ensemble_is_the_energy_form():
    members, y = 1e6 + NOISE[:140].reshape(20, 7).round(1), 1e6 + X[:20]
    between = np.abs(members[:, None] - members[:, :, None]).mean(axis=(1, 2))
    expected = np.abs(members - y[:, None]).mean(axis=1) - between / 2
    assert crps(members, y) == pytest.approx(expected)
    assert crps(members[0], y) == pytest.approx(crps(np.tile(members[0], (20, 1)), y))


def test_calibration_tells_right_from_wrong():
    right, narrow = (calibration(norm(X, sd), X + NOISE) for sd in (1, 0.6))
    assert right.p_value > 0.05 > 1e-4 > narrow.p_value
    assert narrow.coverage(0.9) == pytest.approx(2 * norm.cdf(0.6 * 1.645) - 1, abs=0.05)
    assert calibration(uniform(), [0.1, 0.2]).distance == pytest.approx(0.8)


def test_bad_input():
    model = dk.ConditionalKDE(bandwidth=(1, 1)).fit(X, NOISE)
    for arguments, message in [
        ((model, [0.0]), "given="),
        ((norm(), [0.0], [0.0]), "given="),
        ((model, [0.0], [0.0, 1.0]), "one row for each"),
        ((norm(), [np.nan]), "missing"),
        (([1.0, 2.0], [0.0, 1.0]), "a row for each outcome"),
        (([[1.0, np.nan]], [0.0]), "missing or infinite members"),
        (("normal", [0.0]), "needs a cdf"),
    ]:
        with pytest.raises(ValueError, match=message):
            crps(*arguments)
