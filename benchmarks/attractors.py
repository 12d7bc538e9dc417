"""Systems for the learned step, with their true marginals from many long runs side by side.

The constants of the method were tuned on other systems, such as those of `TUNING`. The exceptions
are the map with a kink, the two stiff flows and Hénon-Heiles, which were studied because they
went wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats

SIZE, BINS = 2000, 100
_BURN_IN = 400


@dataclass
class System:
    """`step(state, rng)` moves an array of shape (d, walkers); all walkers begin near `start`."""

    step: Callable
    start: tuple[float, ...]
    scatter: float = 0.01
    walkers: int = 1000

    @cached_property
    def runs(self):
        """Of shape (time, d, walkers), less any walkers that escaped."""
        rng = np.random.default_rng(0)
        x = rng.normal(0, self.scatter, (len(self.start), self.walkers))
        x += np.array(self.start)[:, None]
        with np.errstate(all="ignore"):
            runs = np.array([x := np.array(self.step(x, rng)) for _ in range(_BURN_IN + SIZE)])
        return runs[_BURN_IN:, :, (np.abs(runs) < 1e4).all(axis=(0, 1))]

    def case(self, noise, seed):
        """One run with noise, as a share of each range, and the L1 error of its first marginal."""
        rng = np.random.default_rng([1, seed])
        sd = noise * np.ptp(self.runs[:, :, seed], axis=0)
        truth = self.runs[:, 0].ravel() + sd[0] * rng.normal(size=self.runs[:, 0].size)
        x = self.runs[:, :, seed] + sd * rng.normal(size=(SIZE, len(sd)))
        return x, scorer(truth)

    def records(self, noise):
        """A function that draws a run with noise, and the law of its first column."""
        sd = noise * np.ptp(self.runs, axis=(0, 2))
        counts, edges = np.histogram(np.random.default_rng(0).normal(self.runs[:, 0], sd[0]), 400)
        law = stats.rv_histogram((counts, edges), density=False)
        return lambda rng: rng.normal(rng.choice(self.runs, axis=2), sd), law

    def lyapunov(self, steps=600, apart=1e-8):
        """The largest exponent, from pairs of nearby walkers that feel the same shocks."""
        x, logs = self.runs[-1], []
        tangents = np.ones_like(x)
        for seed in range(steps):
            x, near = (self.step(u, np.random.default_rng(seed)) for u in (x, x + apart * tangents))
            x, tangents = np.array(x), np.subtract(near, x)
            lengths = np.linalg.norm(tangents, axis=0)
            logs.append(np.log(lengths / apart))
            tangents /= lengths
        return float(np.mean(logs[100:]))


def scorer(truth, bins=BINS):
    """The L1 distance from the histogram of `truth`, for a density on the line."""
    counts, edges = np.histogram(truth, bins)

    def error(density):
        masses = np.diff(density.cdf(edges))
        return float(np.abs(masses - counts / len(truth)).sum() + 1 - masses.sum())

    return error


def flow(velocity, start, interval, substeps=6, scatter=0.01):
    """A differential equation, solved by Runge-Kutta and sampled every `interval`."""

    def step(x, _):
        h = interval / substeps
        for _ in range(substeps):
            a = np.array(velocity(*x))
            b = np.array(velocity(*(x + h / 2 * a)))
            c = np.array(velocity(*(x + h / 2 * b)))
            x = x + h / 6 * (a + 2 * b + 2 * c + np.array(velocity(*(x + h * c))))
        return x

    return System(step, start, scatter)


def rule(image, start, shocks=0.0):
    """A map, whose last argument is a normal shock of this size."""
    return System(lambda x, rng: image(*x, shocks * rng.normal(size=x.shape[1])), start)


def _lorenz96(*x):
    return [(x[(k + 1) % 5] - x[k - 2]) * x[k - 1] - x[k] + 8 for k in range(5)]


def _ikeda(x, y, _):
    turn = 0.4 - 6 / (1 + x * x + y * y)
    cos, sin = 0.9 * np.cos(turn), 0.9 * np.sin(turn)
    return 1 + x * cos - y * sin, x * sin + y * cos


# Flows are sampled about ten times a loop.
ATTRACTORS = {
    "Burgers map": rule(lambda x, y, _: (0.75 * x - y * y, 1.75 * y + x * y), (-0.1, 0.1)),
    "cubic Hénon map": rule(lambda x, y, _: (2.5 * x - x**3 + 0.15 * y, x), (0.5, 0.5)),
    "Clifford map": rule(
        lambda x, y, _: (
            -np.sin(1.4 * y) + np.cos(1.4 * x),
            np.sin(1.6 * x) + 0.7 * np.cos(1.6 * y),
        ),
        (0.1, 0.1),
    ),
    "map with a kink": rule(lambda x, y, _: (1 - 1.6 * abs(x) + y, 0.25 * x), (0.1, 0.1)),
    "Burke-Shaw": flow(
        lambda x, y, z: (-10 * (x + y), -y - 10 * x * z, 10 * x * y + 13), (0.6, 0, 0), 0.06
    ),
    "Genesio-Tesi": flow(
        lambda x, y, z: (y, z, x * x - x - 1.1 * y - 0.44 * z), (0.1, 0.1, 0.1), 0.6, 4
    ),
    "Hadley circulation": flow(
        lambda x, y, z: (
            2 - 0.25 * x - y * y - z * z,
            1 + x * y - 4 * x * z - y,
            4 * x * y + x * z - z,
        ),
        (0, 1, 0),
        0.15,
    ),
    "Hindmarsh-Rose neuron (stiff)": flow(
        lambda x, y, z: (
            y - x**3 + 3 * x * x - z + 3.25,
            1 - 5 * x * x - y,
            0.006 * (4 * (x + 1.6) - z),
        ),
        (-1, -5, 3.2),
        1.0,
        14,
    ),
    "mixed-mode oscillator (stiff)": flow(
        lambda x, y, z: (0.49 * (y - x**3 + 6.3 * x), -4.2 * x - y - z - 0.4, 0.2 * (x - z)),
        (-1.43, 5.92, -1.16),
        1.1,
        8,
    ),
    "Lorenz-Stenflo (d = 4)": flow(
        lambda x, y, z, w: (2 * (y - x) + 1.5 * w, x * (26 - z) - y, x * y - 0.7 * z, -x - 2 * w),
        (1, 1, 20, 0),
        0.15,
    ),
    "Hénon-Heiles (conserves energy)": flow(
        lambda x, y, u, v: (u, v, -x - 2 * x * y, y * y - x * x - y),
        (0, -0.15, 0.49, 0),
        0.6,
        4,
        1e-4,
    ),
    "Lorenz-96 (d = 5)": flow(_lorenz96, (8, 1, -2, 3, 0), 0.1, 4),
}
RANDOM_MAPS = {
    "cubic": rule(lambda x, e: [2.7 * x - x**3 + e], (0.5,), 0.03),
    "Hassell": rule(lambda x, e: [60 * x / (1 + x) ** 8 * np.exp(e)], (0.5,), 0.05),
    "Maynard Smith": rule(lambda x, e: [2.5 * x / (1 + x**9) * np.exp(e)], (0.5,), 0.03),
    "quadratic": rule(lambda x, e: [1 - 1.7 * x * x + e], (0.1,), 0.02),
    "skew tent": rule(lambda x, e: [np.minimum(1 + 1.3 * x, 1 - 1.9 * x) + e], (0.1,), 0.02),
}
# There is little or nothing to gain on these.
RANDOM_SERIES = {
    "independent": rule(lambda x, e: [e], (0,), 1),
    "autoregression": rule(lambda x, e: [0.9 * x + e], (0,), 1),
    "threshold": rule(lambda x, e: [np.where(x > 0, -1.5 + 0.2 * x, 1 + 0.5 * x) + e], (0,), 0.6),
    "ARCH": rule(lambda x, e: [np.sqrt(0.5 + 0.4 * x * x) * e], (0,), 1),
    "bistable": rule(lambda x, e: [1.3 * np.tanh(2 * x) + e], (0,), 0.6),
    "intermittent": rule(lambda x, e: [(x + x**1.5 + e) % 1], (0.3,), 0.003),
    "tripling, with jumps": rule(lambda x, e: [(3 * x + e) % 1], (0.3,), 0.01),
    "large uniform shocks (d = 2)": System(
        lambda x, rng: np.sin([2.2 * x[1], 1 + 1.8 * x[0]]) + rng.uniform(-0.4, 0.4, x.shape),
        (0, 0),
    ),
}
TUNING = {
    "Hénon": rule(lambda x, y, _: (1 - 1.4 * x * x + y, 0.3 * x), (0, 0)),
    "Ikeda": rule(_ikeda, (0.1, 0.1)),
    "Lozi": rule(lambda x, y, _: (1 - 1.7 * abs(x) + y, 0.5 * x), (0, 0)),
    "Lorenz": flow(
        lambda x, y, z: (10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z), (1, 1, 20), 0.15, 8
    ),
    "Ricker": rule(lambda x, e: [x * np.exp(2.8 * (1 - x) + e)], (0.3,), 0.05),
    "wild Ricker": rule(lambda x, e: [x * np.exp(3.6 * (1 - x) + e)], (0.3,), 0.1),
    "cusp": rule(lambda x, e: [1 - 1.7 * abs(x) ** 0.7 + e], (0.3,), 0.015),
    "Holmes": rule(lambda x, y, _: (y, 2.77 * y - y**3 - 0.2 * x), (1.6, 0)),
    "Tinkerbell": rule(
        lambda x, y, _: (x * x - y * y + 0.9 * x - 0.6013 * y, 2 * x * y + 2 * x + 0.5 * y),
        (-0.72, -0.64),
    ),
}
