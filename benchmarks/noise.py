"""Measure `invariant_density` on series seen through noise, with nothing stated about it.

Run `python -m benchmarks.noise`. It takes about five minutes on one core and writes
`benchmarks/results/noise.json`; name some parts to run only those. The "best peer" of a case is
the one with the lowest mean error there, and a gain above 1 is in our favour. The constants were
set on the maps of `benchmarks/tuning/noise.py`, and the rules were mended where cases here failed.
So only the sizes of the gains on `SMOOTH` are close to a clean test.
"""

import argparse
import json
import time
import warnings
from functools import cache, partial

import numpy as np
from scipy import stats

import dynkde as dk
from benchmarks.accuracy import EXACT, NOISE, PAPER_SIZES
from benchmarks.peers import fit_peers, fold
from benchmarks.systems import SYSTEMS
from benchmarks.timing import RESULTS, save
from dynkde.distributions import PiecewiseDensity

N, LEVELS = 2000, (1e-4, 1e-3, 1e-2)  # the noise, as a share of the range
BINS = 2048  # the error is summed over these; the simulated truth is itself about 0.004 off

SMOOTH = {
    "logistic, r = 3.7": lambda x: 3.7 * x * (1 - x),
    "logistic, r = 3.9": lambda x: 3.9 * x * (1 - x),
    "logistic, r = 3.98": lambda x: 3.98 * x * (1 - x),
    "Ricker, r = 2.8": lambda x: x * np.exp(2.8 * (1 - x)),
    "sine, 0.92": lambda x: 0.92 * np.sin(np.pi * x),
    "cubic, 2.9": lambda x: 2.9 * x * (1 - x * x),
    "Maynard Smith, 2.6": lambda x: 2.6 * x / (1 + x**10),
    "quartic, 1.95": lambda x: 1 - 1.95 * (x * x) ** 2,
}
ROUGH = "skew tent", "nearly flat", "ripples", "hump", "β = 1.3", "Gauss"


def run(rule, kicks, steps, walkers, rng):
    """The states of some walkers at each step, once they have settled."""
    x = rng.uniform(0.3, 0.31, walkers)
    for step in range(-300, steps):
        x = rule(x) + (kicks * rng.standard_normal(walkers) if kicks else 0)
        if step >= 0:
            yield x


@cache
def simulated(rule, kicks=0.0):
    """The histogram of 10**8 states, or 2 × 10**7 if there is process noise."""
    rng = np.random.default_rng(0)
    pilot = np.array(list(run(rule, kicks, 100, 10**4, rng)))
    edges = np.linspace(pilot.min(), pilot.max(), BINS // (8 if kicks else 1) + 1)
    counts, last = 0, len(edges) - 2
    for x in run(rule, kicks, 2000 if kicks else 10**4, 10**4, rng):
        cells = ((x - edges[0]) / (edges[1] - edges[0])).astype(int).clip(0, last)
        counts += np.bincount(cells, minlength=last + 1)
    return PiecewiseDensity(edges, counts)


def binned_error(fit, truth, merged=1):
    edges = truth.edges[::merged]
    gap = fit.cdf(edges) - truth.cdf(edges)
    return np.abs(np.diff(gap, prepend=0, append=0)).sum()


def noisy_orbit(rule, kicks, level, n, rng):
    """The observations, the standard deviation of their noise, and the true density."""
    truth = simulated(rule, kicks)
    noise = level * np.ptp(truth.edges)
    x = np.concatenate(list(run(rule, kicks, n, 1, rng)))
    return x + noise * rng.standard_normal(n), noise, truth


def compare(y, support, noise, error):
    best = dk.invariant_density(y, support, "auto")
    peers = fit_peers(y if support is None else fold(y, support), support)
    found = {"level": np.max(best.noise) / noise, "model": best.dynamics is not None}
    return {name: error(fit) for name, fit in peers.items()} | {"ours": error(best)} | found


def smooth(name, level, rng, kicks=0.0, merged=1):
    y, noise, truth = noisy_orbit(SMOOTH[name], kicks, level, N, rng)
    return compare(y, None, noise, partial(binned_error, truth=truth, merged=merged))


def exact(name, level, rng):
    """Maps with jumps, corners or a simple density. Everyone is told the support."""
    system = SYSTEMS[name]
    noise = level * np.ptp(system.support)
    y = system.orbit(N, noise, rng=rng)
    return compare(y, system.support, noise, partial(dk.density_error, truth=system.density))


def unbounded(name, level, rng):
    """Short, noisy orbits with no support. The rival is our own deconvolution of shuffled rows."""
    system = SYSTEMS[name]
    noise = level * np.ptp(system.support)
    y = system.orbit(N // 2, noise, rng=rng)
    rows = {"deconvolution": rng.permutation(y), "ours": y}
    fits = {key: dk.invariant_density(each, noise=noise) for key, each in rows.items()}
    return {key: dk.density_error(fit, system.density) for key, fit in fits.items()}


def faint(name, level, rng):
    """Noise too faint to change the density, and never mentioned. The rival is our own KDE."""
    system = SYSTEMS[name]
    y = fold(system.orbit(10_000, level * np.ptp(system.support), rng=rng), system.support)
    fits = {"KDE": dk.KDE(support=system.support).fit(y)}
    fits["ours"] = dk.invariant_density(y, system.support)
    return {key: max(dk.density_error(f, system.density), EXACT) for key, f in fits.items()}


def paper_protocol(name, n, rng):
    """The AME of Hang et al., beside that of the best of their 100 candidate bandwidths."""
    system = SYSTEMS[name]
    y = system.orbit(n, NOISE, rng=rng)
    error = partial(dk.density_error, truth=system.density, metric="ame")
    widest = dk.select_bandwidth(y, "oversmooth").bandwidth
    candidates = np.linspace(np.diff(np.unique(y)).min(), widest, 100)
    best = dk.invariant_density(y, noise="auto")
    return {
        "baseline": min(error(dk.KDE(bandwidth=h).fit(y)) for h in candidates),
        "ours": error(best),
        "level": best.noise / NOISE,
        "model": best.dynamics is not None,
    }


RANDOM = {
    "independent": dk.maps.ar1(0.0),
    "AR(1), φ = 0.9": dk.maps.ar1(0.9),
    "Metropolis": dk.maps.metropolis(2),
    "Ricker, with shocks": dk.maps.ricker(),
}


def random(name, noise, rng):
    """Series whose noise is hard or impossible to tell. The rival is our own KDE."""
    system = RANDOM[name]
    y = system.orbit(N, noise, rng=rng)
    best = dk.invariant_density(y, noise="auto")
    fits = {"KDE": dk.KDE().fit(y), "ours": best}
    return {key: dk.density_error(fit, system.density) for key, fit in fits.items()}


# Products of one law with itself, and the support if it is bounded.
PLANE = {
    "normal": (stats.norm(), None),
    "gamma": (stats.gamma(3, scale=0.6), None),
    "two modes": (stats.dweibull(3), None),
    "half-normal": (stats.halfnorm(scale=1.7), [(0, None)] * 2),
    "uniform": (stats.uniform(0, 3.5), [(0, 3.5)] * 2),
}


def plane(name, noise, rng):
    """Independent rows in two dimensions, with the noise stated. The rival is our own KDE."""
    law, support = PLANE[name]
    x, probes = law.rvs((2, N, 2), random_state=rng)
    y = x + noise * rng.standard_normal(x.shape)
    inside = np.transpose([fold(column, support[0]) for column in y.T]) if support else y
    fits = {"KDE": dk.KDE(support=support).fit(inside)}
    fits["ours"] = dk.invariant_density(y, support, noise)
    # The L1 distance is twice the mass that the estimate lacks.
    heights = law.pdf(probes).prod(axis=1)
    return {key: 2 * np.mean((1 - f.pdf(probes) / heights).clip(0)) for key, f in fits.items()}


PARTS = {
    "smooth maps": (smooth, SMOOTH, LEVELS),
    "smooth maps, on 256 bins": (partial(smooth, merged=8), SMOOTH, LEVELS[2:]),
    "with process noise of 0.003": (partial(smooth, kicks=0.003), list(SMOOTH)[:2], LEVELS[1:]),
    "other maps": (exact, SYSTEMS, LEVELS),
    "other maps, no support, noise stated": (unbounded, SYSTEMS, (0.01, 0.03)),
    "corners and jumps, faint noise": (faint, ROUGH, (1e-6,)),
    "paper's protocol": (paper_protocol, ("logistic", "Gauss"), PAPER_SIZES),
    "random series": (random, RANDOM, (0.0, 0.02, 0.1, 0.3)),
    "two dimensions": (plane, PLANE, (0.1, 0.4)),
}


def measure(trial, name, setting, repeats):
    """Every method's mean error in one case, and the best rival's over ours."""
    runs = [trial(name, setting, np.random.default_rng([1, seed])) for seed in range(repeats)]
    table = {key: np.array([each[key] for each in runs], float) for key in runs[0]}
    row = {"system": name, "setting": setting}
    if "level" in table:
        row["level"] = [float(f(table["level"])) for f in (np.min, np.median, np.max)]
        row["level within 10%"] = float(np.mean(np.abs(table.pop("level") - 1) <= 0.1))
        row["model used"] = float(table.pop("model").mean())
    mean = {key: float(errors.mean()) for key, errors in table.items()}
    rival = min(set(mean) - {"ours"}, key=mean.get)
    spread = {key: float(stats.sem(errors)) for key, errors in table.items()}
    return row | {"mean": mean, "standard_error": spread, "gain": mean[rival] / mean["ours"]}


def summarise(rows):
    worst = min(rows, key=lambda row: row["gain"])
    summary = {"gain": float(stats.gmean([row["gain"] for row in rows]))}
    summary |= {"least": worst["gain"], "least_at": worst["system"]}
    shares = [key for key in ("level within 10%", "model used") if key in worst]
    return summary | {key: float(np.mean([row[key] for row in rows])) for key in shares}


def seconds():
    """The least CPU time of three calls."""
    rng, found = np.random.default_rng(0), {}
    for n in (1000, 10_000, 100_000):
        x = np.concatenate(list(run(SMOOTH["logistic, r = 3.9"], 0.0, n, 1, rng)))
        for name, y in ("noisy map", x + rng.normal(0, 1e-3, n)), ("independent", rng.random(n)):
            times = []
            for _ in range(3):
                start = time.process_time()
                dk.invariant_density(y, noise="auto")
                times.append(time.process_time() - start)
            found[f"{name}, n = {n}"] = min(times)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of {[*PARTS, 'seconds']}")
    parser.add_argument("--repeats", type=int, default=5, help="series for each case")
    options = parser.parse_args()
    path = RESULTS / "noise.json"
    record = json.loads(path.read_text()) if options.parts and path.exists() else {}
    warnings.simplefilter("ignore")  # the peers' overflows
    for part in options.parts or [*PARTS, "seconds"]:
        if part == "seconds":
            record[part] = seconds()
            print(record[part])
            continue
        trial, names, settings = PARTS[part]
        cases = {s: [measure(trial, name, s, options.repeats) for name in names] for s in settings}
        summary = {setting: summarise(rows) for setting, rows in cases.items()}
        record[part] = {"repeats": options.repeats, "summary": summary, "cases": cases}
        for setting, found in summary.items():
            shown = {k: round(v, 2) if isinstance(v, float) else v for k, v in found.items()}
            print(f"{part:28}{setting:<8g}{shown}", flush=True)
    results = {part: record[part] for part in (*PARTS, "seconds") if part in record}
    save("noise", results, ("pyvinecopulib", "getdist", "arviz-stats"))


if __name__ == "__main__":
    main()
