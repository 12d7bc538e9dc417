"""Time every public call on small and large inputs, and a grid from 10⁸ points on disk.

Run `python -m benchmarks.scaling`, on an idle machine. It needs 800 MB of temporary disk.
"""

import pickle
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import dynkde as dk
from benchmarks.timing import race, save
from dynkde.data.chunks import slices

SIZES = 10**3, 10**4, 10**5, 10**6
SLOW = 2.0  # seconds; after a call this slow, the next size is left out

Calls = dict[str, Callable[[], Any]]


def orbits(n: int) -> Calls:
    names = "doubling tent logistic gauss intermittent cat henon lorenz ricker ar1 metropolis"
    systems = {name: getattr(dk.maps, name)() for name in (*names.split(), "double_well")}
    systems["beta"] = dk.maps.beta(1.7)
    systems["conjugate"] = dk.maps.conjugate(systems["tent"], stats.gamma(2))
    systems["your own Map"] = dk.Map(lambda u: 1 - 1.9 * u * u, support=(-1, 1))
    return {f"orbit: {name}": partial(each.orbit, n, rng=0) for name, each in systems.items()}


def smoothers(n: int) -> Calls:
    rng = np.random.default_rng(n)
    x, levels, cloud = dk.maps.ar1(0.8).orbit(n, rng=rng), rng.random(n), rng.normal(size=(n, 6))
    heavy, line = rng.standard_cauchy(n), np.linspace(-3, 3, 200)

    def fixed(data: Any = x, **options: Any) -> Any:
        return dk.KDE(bandwidth=n**-0.2, **options).fit(data)

    def default(data: Any, **options: Any) -> Any:
        return dk.KDE(**options).fit(data)

    methods = "auto", "lscv", "ml", "dkm", "plugin", "normal"
    return {f"selector: {name}": partial(dk.select_bandwidth, x, name) for name in methods} | {
        "KDE: default, weighted": lambda: dk.KDE().fit(x, sample_weight=levels).grid(),
        "KDE: default, rounded": lambda: default(x.round(1)).grid(),
        "KDE: default, periodic": lambda: default(x, support=(0, 1), periodic=True).grid(),
        "KDE: default, bounded": lambda: default(levels**2, support=(0, 1)).grid(),
        "KDE: default, Cauchy data": lambda: default(heavy).grid(),
        "KDE: default, 2-D": lambda: default(cloud[:, :2]).grid(),
        "KDE: default, 3-D": lambda: default(cloud[:, :3]).grid(),
        "KDE: default, 6-D, bounded": lambda: default(np.tanh(cloud), support=(-1, 1)),
        "KDE: 6-D grid": lambda: fixed(cloud).grid(),
        "KDE: Epanechnikov pdf": lambda: fixed(kernel="epanechnikov").pdf(x),
        "KDE: logpdf": lambda: fixed().logpdf(1.5 * x),
        "KDE: cdf": lambda: fixed().cdf(x),
        "KDE: ppf": lambda: fixed().ppf(levels),
        "KDE: sample": lambda: fixed().sample(n, rng=0),
        "KDE: highest_density_region": lambda: fixed().highest_density_region(0.9),
        "KDE: marginal and expect": lambda: fixed(cloud).marginal([0, 1]).expect(lambda u: u[:, 0]),
        "KDE: pickle": lambda: pickle.loads(pickle.dumps(fixed())),
        "confidence_band: kernel": lambda: dk.confidence_band(default(x), line, 0.95, True, 0),
        "confidence_band: bounded": lambda: dk.confidence_band(
            default(levels**2, support=(0, 1)), line / 6 + 0.5, rng=0
        ),
        "confidence_band: 2-D": lambda: dk.confidence_band(default(cloud[:, :2]), [0, 0], rng=0),
        "confidence_interval": lambda: dk.confidence_interval(default(x), np.square, rng=0),
        "density_error": lambda: dk.density_error(fixed(), stats.norm()),
        "plot.density": lambda: dk.plot.density(fixed(), data=x, ax=Figure().add_subplot()),
        "explore.kde": lambda: dk.explore.kde(x),
    }


def forecasts(n: int) -> Calls:
    x = dk.maps.ar1(0.8).orbit(n, rng=0)
    past, future = dk.lagged_pairs(x)
    model = cache(lambda: dk.ConditionalKDE().fit(past, future))
    boxed = cache(lambda: dk.ConditionalKDE(support_y=(x.min(), x.max())).fit(past, future))
    scores = dk.scores.log_score, dk.scores.crps, dk.scores.calibration
    return {
        "lagged_pairs": lambda: dk.lagged_pairs(x, order=3),
        "ConditionalKDE: ml": lambda: dk.ConditionalKDE(bandwidth="ml").fit(past, future),
        "ConditionalKDE: default": lambda: dk.ConditionalKDE().fit(past, future),
        "ConditionalKDE: pdf": lambda: model().pdf(future, given=past),
        "ConditionalKDE: ppf": lambda: model().ppf(0.9, given=past),
        "ConditionalKDE: sample": lambda: model().sample(given=past, rng=0),
        "scores: crps, two bounds": lambda: dk.scores.crps(boxed(), future, past),
    } | {f"scores: {f.__name__}": lambda f=f: f(model(), future, past) for f in scores}


def dynamics(n: int) -> Calls:
    drifting, orbit = dk.maps.ar1(0.8).orbit(n, rng=0), dk.maps.gauss().orbit(n, rng=0)
    noisy, plane = dk.maps.logistic().orbit(n, 0.01, rng=0), dk.maps.henon().orbit(n, rng=0)
    wells = dk.maps.double_well().orbit(n, rng=0)

    def operator(method: str, x: Any) -> Any:
        return dk.TransferOperator(method).fit(x).eigenvalues(2)

    inputs = {"ulam": drifting, "kernel": drifting, "interpolated": orbit}
    return {f"TransferOperator: {k}": partial(operator, k, x) for k, x in inputs.items()} | {
        "invariant_density: orbit": lambda: dk.invariant_density(orbit),
        "invariant_density: known noise": lambda: dk.invariant_density(noisy, (0, 1), 0.01),
        "invariant_density: unknown noise": lambda: dk.invariant_density(noisy, noise="auto"),
        "invariant_density: Hénon": lambda: dk.invariant_density(plane),
        "invariant_density: two wells": lambda: dk.invariant_density(wells),
        "invariant_density: AR(1)": lambda: dk.invariant_density(drifting),
    }


def error_bars(n: int) -> Calls:
    """For the methods whose error bars come from replicates; the fit is included."""
    rng, maps = np.random.default_rng(n), dk.maps
    blurred = rng.gamma(3, size=(n, 2)) + 0.3 * rng.standard_normal((n, 2))
    series = {
        "interpolated map": (maps.gauss().orbit(n, rng=0), 0),
        "state-space model": (maps.beta(1.7).orbit(n, 0.001, rng=0), "auto"),
        "learned step": (maps.henon().orbit(n, rng=0), 0),
        "Markov model": (maps.double_well().orbit(n, rng=0), 0),
        "deconvolution": (blurred[:, 0], 0.3),
        "deconvolution, 2-D": (blurred, 0.3),
    }

    def fit(name: str) -> Any:
        return dk.invariant_density(series[name][0], noise=series[name][1])

    def band(name: str) -> Any:
        best = fit(name).marginal(0)
        return dk.confidence_band(best, np.linspace(*best.ppf([0.01, 0.99]), 200))

    interval, wells = dk.confidence_interval, series["Markov model"][0]
    return {f"confidence_band: {name}": partial(band, name) for name in series} | {
        "confidence_interval: Lyapunov, Hénon": lambda: interval(
            fit("learned step"), dynamics=lambda model: model.lyapunov()
        ),
        "confidence_interval: timescale": lambda: interval(
            dk.TransferOperator().fit(wells), dynamics=lambda model: model.timescales(1)
        ),
        "confidence_interval: deconvolution, 2-D": lambda: interval(
            fit("deconvolution, 2-D"), lambda u: u[:, 0] > u[:, 1]
        ),
    }


def calls(n: int) -> Calls:
    """Each job, from raw data to answer, on n points."""
    return orbits(n) | smoothers(n) | forecasts(n) | dynamics(n) | error_bars(n)


def memory_map(n: int = 10**8) -> dict[str, float]:
    """The time and peak allocation of a default fit and its grid."""
    with tempfile.NamedTemporaryFile() as file:
        x, rng = np.memmap(file.name, np.float64, "w+", shape=n), np.random.default_rng(0)
        for part in slices(n, 2**20):
            x[part] = rng.standard_normal(part.stop - part.start)
        tracemalloc.start()
        start = time.perf_counter()
        dk.KDE().fit(x).grid()
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return {"n": n, "seconds": seconds, "megabytes": peak / 1e6}


def import_seconds() -> float:
    """What `import dynkde` and a first estimate add to importing numpy."""
    scripts = {"bare": "import numpy", "ours": "import dynkde; dynkde.KDE(bandwidth=1).fit([0])"}
    run = partial(subprocess.run, check=True)
    seconds, _ = race({k: partial(run, [sys.executable, "-c", v]) for k, v in scripts.items()}, 2)
    return seconds["ours"] - seconds["bare"]


def main() -> None:
    seconds: dict[str, list[float]] = {}
    warnings.simplefilter("ignore")  # of short runs that seldom cross between the wells
    for call in calls(500).values():  # so that no timing includes a first import
        call()
    for n in SIZES:
        for name, call in calls(n).items():
            if max(seconds.setdefault(name, []), default=0) < SLOW:
                seconds[name].append(race({name: call}, 0.1)[0][name])
    for name, times in seconds.items():
        print(f"{name:32}", *(f"{1e3 * each:9.1f}" for each in times), "ms")
    results = {"memory map": memory_map(), "import seconds": import_seconds()}
    print(results)
    save("scaling", {"sizes": SIZES, "seconds": seconds} | results, [])


if __name__ == "__main__":
    main()
