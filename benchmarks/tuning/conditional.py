"""What each constant of the default conditional estimate is worth.

    python -m benchmarks.tuning.conditional [constant ...]

Each line gives the mean loss with one constant changed, over the loss as it stands. The synthetic
samples have other seeds than the benchmark's, and its held-out models and series are not used.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from unittest.mock import patch

import numpy as np
from numpy import cos, exp, sin
from scipy.stats import gmean, norm

import dynkde as dk
from benchmarks import forest
from benchmarks.conditional import DEVELOPMENT, our_table
from dynkde.conditional import basis, default, experts, neighbours, pilot

CHANGES = {
    "LENGTH": (basis, [1.5, 6.0]),
    "CHARGE": (experts, [1.0, 3.0]),
    "TRIAL_ROUNDS": (experts, [1, 3]),
    "SIZES": (default, [{2: -np.inf, 3: 0, 5: 0, 8: 0}, {2: -np.inf, 3: 0.04, 5: 0.04}]),
    "WAVES": (pilot, [6, 24]),
    "CENTRES": (pilot, [24, 96]),
    "STRETCHES": (pilot, [0, 1]),
    "LOOSE": (pilot, [0.03]),
    "DISCOUNT": (default, [0.0, 1.0]),
    "COUNT": (neighbours, [5, 20]),
    "LEAST_GAIN": (default, [0.0, np.inf]),
    "POINT_WIDTH": (default, [1e-4, 5e-3]),
}
# The mean and standard deviation of y, given four standard normal variables.
SEVERAL = [
    lambda a, b, c, d: (sin(2.5 * a), 0.3),
    lambda a, b, c, d: (0.5 * a - 0.3 * b + 0.2 * c + 0.1 * d, 0.6),
    lambda a, b, c, d: (a * b, 0.3 * exp(0.4 * c)),
    lambda a, b, c, d: (sin(2 * a) * cos(2 * b), 0.15),
    lambda a, b, c, d: (sin(2 * a) + abs(b) + np.tanh(2 * c) + 0.3 * d, 0.3),
]
ROUGH = [lambda x: 1 / x % 1, lambda x: 3.3 * x % 1, lambda x: 6 * x % 1, lambda x: sin(80 * x)]


def one_variable() -> Iterator[float]:
    for (i, model), n, k in product(enumerate(DEVELOPMENT.values()), (200, 1000), range(2)):
        sample = model.draw(n, np.random.default_rng([99, i, n, k]))
        yield model.error(our_table(dk.ConditionalKDE().fit(*sample)))


def l1(x: np.ndarray, y: np.ndarray, truth: np.ndarray, n: int) -> float:
    """The L1 error of a fit to n rows, from the true density at the rest."""
    ratios = dk.ConditionalKDE().fit(x[:n], y[:n]).pdf(y[n:], x[n:]) / truth[n:]
    return 2 * (1 - ratios).clip(0).mean()


def simulated(law: Callable, x: np.ndarray, n: int) -> float:
    truth = norm(*law(*x.T))
    y = truth.rvs(random_state=n)
    return l1(x.squeeze(), y, truth.pdf(y), n)


def several_variables() -> Iterator[float]:
    for (i, law), n in product(enumerate(SEVERAL), (300, 1000)):
        yield simulated(law, np.random.default_rng([i, n]).normal(size=(n + 500, 4)), n)


def rough_means() -> Iterator[float]:
    for (i, mean), sd in product(enumerate(ROUGH), (0.01, 0.05)):
        x = np.random.default_rng(i).random((1500, 1))
        yield simulated(lambda u, mean=mean, sd=sd: (mean(u), sd), x, 1000)


def overlapping() -> Iterator[float]:
    system = dk.maps.ar1(0.95)
    for horizon, seed in product((3, 10), range(4)):
        x, y = dk.lagged_pairs(system.orbit(2000, rng=seed), horizon)
        sd = system.density.ppf(norm.cdf(1)) * np.sqrt(1 - 0.95 ** (2 * horizon))
        yield l1(x, y, norm.pdf(y, 0.95**horizon * x, sd), 1000)


def real_series() -> Iterator[float]:
    for values, order in product(SERIES, (1, 4)):
        *data, outcomes = forest.split(values, order)
        yield forest.quantile_crps(forest.ours(*data), outcomes).mean()


def losses() -> np.ndarray:
    return np.array([gmean(list(group())) for group in GROUPS])


GROUPS = (one_variable, several_variables, rough_means, overlapping, real_series)
SERIES = [forest.load(*source) for source in forest.TUNING.values()]

if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    print(" " * 26, *(group.__name__ for group in GROUPS))
    standing = losses()
    for name in sys.argv[1:] or CHANGES:
        module, values = CHANGES[name]
        for value in values:
            with patch.object(module, name, value):
                print(f"{name:14}{value!s:12}", *(f"{r:12.3f}" for r in losses() / standing))
