"""The sources of data, each with a known law, on which error bars are measured."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import signal, stats

import dynkde as dk
from benchmarks.attractors import ATTRACTORS, RANDOM_MAPS
from benchmarks.landscapes import Landscape
from benchmarks.systems import SYSTEMS, beta_law, conjugate
from dynkde.data.chunks import Floats
from dynkde.distributions import PiecewiseDensity
from dynkde.estimators.estimate import Estimate

Draw = Callable[[np.random.Generator], Floats]


@dataclass(frozen=True)
class Case:
    """A source of data with a known law, and the call that estimates it.

    The interval is for the share below the law's lower tercile on the first axis. `dynamics` holds
    a function of the fitted model, and its true value.
    """

    draw: Draw
    law: Any
    fit: Callable[[Floats], Estimate] = lambda x: dk.KDE().fit(x)
    runs: int = 200
    places: dict[str, Any] = field(default_factory=dict)
    dynamics: tuple[Callable[[Any], float], float] | None = None


def copula(law: Any, phi: float, n: int, ndim: int = 1) -> Draw:
    """A Gaussian autoregression, bent to have this law on each axis."""

    def draw(rng: np.random.Generator) -> Floats:
        shocks = rng.standard_normal((ndim, n))
        shocks[:, 1:] *= np.sqrt(1 - phi**2)
        return np.squeeze(law.ppf(stats.norm.cdf(signal.lfilter([1], [1, -phi], shocks)))).T

    return draw


def noisy(law: Any, n: int, noise: float) -> Draw:
    return lambda rng: law.ppf(rng.random(n)) + noise * rng.standard_normal(n)


def orbit(system: Any, n: int, noise: float = 0.0) -> Draw:
    return lambda rng: system.orbit(n, noise=noise, rng=rng)


def rounded(system: Any, n: int, decimals: int) -> Draw:
    return lambda rng: system.orbit(n, rng=rng).round(decimals)


def switching(crossings: float, n: int) -> Draw:
    """Two equal wells at ±2, with about so many crossings, and a short memory within each."""

    def draw(rng: np.random.Generator) -> Floats:
        well = (rng.integers(2) + np.cumsum(rng.random(n) < crossings / n)) % 2
        return 4 * well - 2 + 0.5 * dk.maps.ar1(0.5).orbit(n, rng=rng)

    return draw


def short_runs(process: Any, runs: int, steps: int) -> Draw:
    """Runs that start evenly spread, and so far from equilibrium, one after another."""

    def draw(rng: np.random.Generator) -> Floats:
        states = [rng.uniform(-1.5, 1.5, runs)]
        while len(states) < steps:
            states.append(process.step(states[-1], rng))
        return np.ravel(states, order="F")

    return draw


def hidden(n: int, quick_phi: float = 0.9) -> Draw:
    """A standard normal series that is not Markov: a slow autoregression plus a quick one."""
    slow, quick = (copula(stats.norm(), phi, n) for phi in (0.99, quick_phi))
    return lambda rng: 0.8 * slow(rng) + 0.6 * quick(rng)


def long_memory(n: int, hurst: float) -> Draw:
    """Fractional Gaussian noise, whose correlations fall like a power; by circulant embedding."""
    correlations = np.diff(np.abs(np.arange(-1, n + 2)) ** (2 * hurst), 2) / 2
    sizes = np.sqrt(np.fft.hfft(correlations).clip(0) / (2 * n))
    return lambda rng: np.fft.fft(sizes * (rng.standard_normal((2 * n, 2)) @ [1, 1j])).real[:n]


def bent(x: Floats) -> Floats:
    return 2 * np.sin(1.4 * x)


def random_map(n: int) -> tuple[Draw, Any]:
    """Orbits of x′ = 2 sin(1.4 x) + N(0, 0.2²), and its law from the step on a fine grid."""

    def draw(rng: np.random.Generator) -> Floats:
        x = rng.normal(0, 0.2, n + 200)
        for i in range(1, len(x)):
            x[i] += bent(x[i - 1])
        return x[200:]

    edges = np.linspace(-3.2, 3.2, 641)
    step = np.diff(stats.norm.cdf(edges, bent(edges[1:, None] - 0.005), 0.2))
    return draw, stats.rv_histogram((np.linalg.matrix_power(step, 4096)[0], edges), density=False)


def kde(**options: Any) -> Callable[[Floats], Estimate]:
    return lambda x: dk.KDE(**options).fit(x)


def operator(**options: Any) -> Callable[[Floats], Estimate]:
    return lambda x: dk.TransferOperator(**options).fit(x).stationary()


def settled(**options: Any) -> Callable[[Floats], Estimate]:
    return partial(dk.invariant_density, **options)


def first_column(fit: Callable[[Floats], Estimate]) -> Callable[[Floats], Any]:
    return lambda x: fit(x).marginal(0)


def cases() -> dict[str, Case]:
    normal, decay, hump, tent = stats.norm(), stats.expon(), stats.beta(2, 5), stats.triang(0.3)
    chain = dk.maps.metropolis(scale=4, means=(-1.5, 1.5), sds=(0.5, 0.8))
    wells = dk.maps.metropolis(means=(-2, 2), sds=0.5).density
    spike = dk.maps.metropolis(means=(0, 1), sds=(1, 0.1), weights=(0.85, 0.15)).density
    heavy = stats.halfcauchy()
    mesa, u = stats.trapezoid(0.2, 0.7), np.linspace(0, 1, 1001)
    faint = PiecewiseDensity.through(u, 1.3 - 0.6 * u + 0.02 * normal.pdf((u - 0.4) / 0.02) / 0.02)
    gauss, logistic, drifting = dk.maps.gauss(), dk.maps.logistic(), dk.maps.ar1(0.9)
    double_well, high_barrier = dk.maps.double_well(), dk.maps.double_well(6)
    centre, well, end = {"peak": 0.0}, {"peak": 2.0}, {"bound": 0.0}
    unit, positive = {"support": (0, 1)}, {"support": (0, None)}
    lyapunov = lambda model: model.lyapunov()  # noqa: E731
    timescale = lambda model: model.timescales(1)[0]  # noqa: E731
    slowest = timescale, -1 / np.log(0.99)
    curved = SYSTEMS["ripples"]
    stretch = lyapunov, stats.entropy([0.4, 0.6])  # its branches take these shares of the mass
    beta, circle, unknown = dk.maps.beta(1.7), SYSTEMS["Blaschke"], settled(noise="auto")
    cubic = SYSTEMS["Chebyshev, cubic"]
    cusped = conjugate([0.5, 0.2, 0.3], beta_law(2, 1.5))
    # The circle map is conjugate to w (w − a) / (1 − ā w), with |a| = 0.3, whose law is uniform.
    turns = np.log(1 + 0.91 / np.abs(np.exp(2j * np.pi * np.arange(64) / 64) - 0.3) ** 2).mean()
    plane, kinked = ATTRACTORS["Clifford map"], ATTRACTORS["map with a kink"]
    kinked_rows, kinked_law = kinked.records(0.01)
    stiff = ATTRACTORS["mixed-mode oscillator (stiff)"]
    quadratic = RANDOM_MAPS["quadratic"]
    independent = copula(normal, 0, 500)
    return {
        "normal, n = 100": Case(copula(normal, 0, 100), normal, places=centre),
        "AR(1) 0.9": Case(orbit(drifting, 2000), normal, places=centre),
        "AR(1) -0.9": Case(copula(normal, -0.9, 2000), normal, places=centre),
        "Metropolis": Case(orbit(chain, 2000), chain.density, places={"peak": -1.5}),
        "narrow peak": Case(copula(spike, 0.5, 2000), spike, places={"peak": 1.0}),
        "cusp": Case(copula(stats.laplace(), 0.5, 2000), stats.laplace(), places=centre),
        "two peaks, normal rule": Case(
            copula(wells, 0, 1000), wells, kde(bandwidth="normal"), 100, well
        ),
        "each row 10 times": Case(lambda rng: np.tile(independent(rng), 10), normal, places=centre),
        "resampled rows": Case(
            lambda rng: rng.choice(independent(rng), 2000), normal, places=centre
        ),
        "rounded to 0.5": Case(
            lambda rng: np.round(2 * drifting.orbit(2000, rng=rng)) / 2, normal, places=centre
        ),
        "rounded to 0.7, n = 20,000": Case(
            lambda rng: 0.7 * np.round(rng.standard_normal(20_000) / 0.7), normal, kde(), 60, centre
        ),
        "wells, 40 crossings": Case(switching(40, 4000), wells, places=well),
        "wells, 6 crossings": Case(switching(6, 4000), wells, places=well),
        "long memory, Hurst 0.7": Case(long_memory(4000, 0.7), normal, places=centre),
        "long memory, Hurst 0.85": Case(long_memory(4000, 0.85), normal, places=centre),
        "slow series in white noise": Case(hidden(6000, 0), normal, places=centre),
        "plane": Case(copula(normal, 0.7, 2000, 2), normal, runs=80, places=centre),
        "unit square": Case(
            copula(gauss.density, 0.5, 2000, 2), gauss.density, kde(**unit), 40, end
        ),
        "marginal of four peaks": Case(
            copula(wells, 0.5, 2000, 2), wells, first_column(kde()), 60, well
        ),
        "marginal of the unit square": Case(
            copula(gauss.density, 0.5, 2000, 2), gauss.density, first_column(kde(**unit)), 60, end
        ),
        "Gauss map, reflection": Case(
            orbit(gauss, 5000), gauss.density, kde(**unit, boundary="reflection"), places=end
        ),
        "exponential, reflection": Case(
            copula(decay, 0.5, 2000), decay, kde(**positive, boundary="reflection"), places=end
        ),
        "exponential, linear": Case(
            copula(decay, 0.5, 2000), decay, kde(**positive, boundary="linear"), 60, end
        ),
        "logistic map, warp": Case(
            orbit(logistic, 2000), logistic.density, kde(**unit, boundary="warp"), 100
        ),
        "bounded: Gauss map": Case(orbit(gauss, 10_000), gauss.density, kde(**unit), 100, end),
        "bounded: exponential": Case(copula(decay, 0.8, 2000), decay, kde(**positive), 100, end),
        "bounded: heavy tail": Case(copula(heavy, 0, 3000), heavy, kde(**positive), 100, end),
        "bounded: hump": Case(copula(hump, 0.5, 1000), hump, kde(**unit), 100, {"peak": 0.2}),
        "bounded: cusp": Case(
            copula(stats.laplace(), 0.5, 2000), stats.laplace(), kde(support=(-20, 20)), 100, centre
        ),
        "bounded: triangle": Case(copula(tent, 0.5, 2000), tent, kde(**unit), 100, {"peak": 0.3}),
        "bounded: trapezoid": Case(copula(mesa, 0, 8000), mesa, kde(**unit), 60, {"peak": 0.2}),
        "bounded: narrow peak": Case(
            copula(spike, 0.5, 2000), spike, kde(support=(-9, 9)), 60, {"peak": 1.0}
        ),
        "bounded: faint bump": Case(copula(faint, 0, 2000), faint, kde(**unit), 60, {"peak": 0.4}),
        "bounded: rounded to 0.5": Case(
            lambda rng: np.round(2 * wells.sample(3000, rng)) / 2,
            wells,
            kde(support=(-6, 6)),
            60,
            well,
        ),
        "bounded: each row 10 times": Case(
            lambda rng: np.tile(rng.gamma(3, size=500), 10),
            stats.gamma(3),
            kde(**positive),
            100,
            {"peak": 2.0},
        ),
        "bounded: wells, 6 crossings": Case(
            switching(6, 4000), wells, kde(support=(-6, 6)), 100, well
        ),
        "noise 0.3: exponential": Case(
            noisy(decay, 3000, 0.3), decay, settled(**positive, noise=0.3), 60, end
        ),
        "noise 0.4: two peaks": Case(noisy(wells, 3000, 0.4), wells, settled(noise=0.4), 60, well),
        "noise 0.3: a peak a third as wide": Case(
            noisy(spike, 3000, 0.3), spike, settled(noise=0.3), 60, {"peak": 1.0}
        ),
        "settled: Gauss map": Case(
            orbit(gauss, 2000),
            gauss.density,
            settled(**unit),
            20,
            end,
            (lyapunov, np.pi**2 / (6 * np.log(2))),
        ),
        "settled: curved map": Case(
            orbit(curved, 1000), curved.density, settled(support=(2, 7)), 20, {}, stretch
        ),
        "settled: curved map, noise 0.02": Case(
            orbit(curved, 2000, 0.02),
            curved.density,
            settled(support=(2, 7), noise=0.02),
            60,
            dynamics=stretch,
        ),
        "settled: logistic map, noise 0.01": Case(
            orbit(logistic, 2000, 0.01), logistic.density, settled(**unit, noise=0.01), 50
        ),
        "settled: logistic map, 2 decimals": Case(
            rounded(logistic, 2000, 2), logistic.density, settled(), 40, {}, (lyapunov, np.log(2))
        ),
        "settled: cubic map, 5 decimals": Case(
            rounded(cubic, 2000, 5), cubic.density, settled(), 30, {}, (lyapunov, np.log(3))
        ),
        "settled: β-map, unknown noise": Case(
            orbit(beta, 2000, 0.001), beta.density, unknown, 40, {}, (lyapunov, np.log(1.7))
        ),
        "settled: circle map, unknown noise": Case(
            orbit(circle, 2000, 0.003), circle.density, unknown, 40, {}, (lyapunov, turns)
        ),
        "settled: curved map, unknown noise": Case(
            orbit(curved, 2000, 0.005), curved.density, unknown, 30, {}, stretch
        ),
        "settled: cusps, unknown noise": Case(
            orbit(cusped, 2000, 0.001),
            cusped.density,
            unknown,
            30,
            {},
            (lyapunov, stats.entropy([0.5, 0.2, 0.3])),
        ),
        "settled: random map": Case(*random_map(2000), settled(), 30),
        "settled: noisy map of the plane": Case(*plane.records(0.01), first_column(settled()), 25),
        "settled: one noisy coordinate": Case(
            kinked_rows,
            kinked_law,
            lambda x: dk.invariant_density(x[:, 0]),
            12,
            dynamics=(lyapunov, kinked.lyapunov()),
        ),
        "settled: 300 rows of a map with a kink": Case(
            lambda rng: kinked_rows(rng)[:300],
            kinked_law,
            first_column(settled()),
            24,
            dynamics=(lyapunov, kinked.lyapunov()),
        ),
        "settled: stiff flow, no noise": Case(*stiff.records(0), first_column(settled()), 16),
        "settled: process noise": Case(
            *quadratic.records(0), settled(), 16, dynamics=(lyapunov, quadratic.lyapunov())
        ),
        "settled: short runs": Case(
            short_runs(double_well, 200, 50),
            double_well.density,
            settled(groups=np.repeat(np.arange(200), 50)),
            100,
            {"peak": -1.0},
            (timescale, Landscape(lambda x: 3 * (x**2 - 1) ** 2 + x / 2, (1,)).timescale),
        ),
        "settled: short runs, few crossings": Case(
            short_runs(high_barrier, 200, 50),
            high_barrier.density,
            settled(groups=np.repeat(np.arange(200), 50)),
            60,
        ),
        "settled: hidden coordinate": Case(hidden(10_000), normal, settled(), 80, centre, slowest),
        "settled: hidden coordinate, a quarter as slow": Case(
            hidden(20_000, 0.96), normal, settled(), 40, centre, slowest
        ),
        "operator: hidden coordinate": Case(
            hidden(10_000), normal, operator(), 60, centre, slowest
        ),
        "settled: AR(1) 0.9": Case(orbit(drifting, 2000), normal, settled(), 100, centre),
        "operator: AR(1) 0.9": Case(
            orbit(drifting, 2000),
            normal,
            operator(),
            100,
            centre,
            (timescale, -1 / np.log(0.9)),
        ),
        "operator: wells, 6 crossings": Case(
            switching(6, 4000),
            wells,
            operator(reversible=True),
            40,
            well,
            (timescale, -1 / np.log(1 - 2 * 6 / 4000)),
        ),
    }
