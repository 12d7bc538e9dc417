"""What each rule of the interpolated map is worth: switch it off, and measure the error.

Run `python -m benchmarks.tuning.interpolated [rule ...]`. A rule is switched off by replacing a
piece of its module's source. A declined orbit scores the smoother's error.
"""

import importlib
import sys
import warnings
from pathlib import Path

import numpy as np
from scipy import stats

import dynkde as dk
from benchmarks.systems import beta_law, conjugate, ripples
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.estimators.estimate import Declined

MODULES = ["local_polynomials", "ulam", "unresolved", "interpolated_map", "transition", "fit"]
RULES = {
    "sideways polynomials": ("(False, True))", "(False,))"),
    "quadratics": ("(DEGREE, 3, 2)", "(DEGREE, 3)"),
    "cubics": ("(DEGREE, 3, 2)", "(DEGREE, 2)"),
    "narrow branches": ("(degree == 3)", "False"),
    "three in a row": ("np.ones(3, bool)", "np.ones(1, bool)"),
    "thinning": ("_SPACING = 8", "_SPACING = 1"),
    "strays": ("if suspect.any() and", "if False and"),
    "wide vote": ("(3, 0.5), (31, 0.75)", "((3, 0.5),)"),
    "narrow vote": ("(3, 0.5), (31, 0.75)", "((31, 0.75),)"),
    "corners": (" & ~stands_out", ""),
    "joined limit": (" & (doubt < _JOINED)", " & smooth"),
    "long reach": (", joined[-side] * np.ptp(extremes) / 4", ", 0"),
    "break at the data's end": ("[_within(path, bounds)[0, :, -1] for path in (left, right)],", ""),
    "fixed-point walls": ("        if joined[-side]:", "        if False:"),
    "near walls only": ("_NEAR = 32", "_NEAR = np.inf"),
    "break at a wall": ("[left[0, :, -1], right[0, :, -1]],", ""),
    "break at a crossing": ("[a + (yb - ya - after * (b - a)) / (before - after)],", ""),
    "neighbouring branches": ("if len(starts) < _NEIGHBOURS:", "if True:"),
    "test of the landing": ("distance) > 0.01", "distance) > -1"),
    "edges at spikes": ("np.ravel(marks)[is_inside]", "[]"),
    "mesh by error": ("errors / (errors.sum() + 1e-3) + ", ""),
}


def orbits():
    """Name, orbit, support and density, in cases other than those of the benchmarks."""
    bend, gauss, tent = dk.maps.conjugate, dk.maps.gauss(), dk.maps.tent()
    systems = {
        "β = 1.7": dk.maps.beta(1.7),
        "bent β": bend(dk.maps.beta(3.4), stats.beta(1, 1.5)),
        "corner": conjugate([0.35, -0.65], ripples(2, 0.4, 0, 1)),
        "cusps": conjugate([0.5, 0.2, 0.3], beta_law(3, 2)),
        "quartic": bend(tent, stats.beta(0.25, 1)),
        "unbounded": bend(tent, stats.norm()),
        "many branches": conjugate([0.08, -0.12] * 5, beta_law(0.7, 1.5)),
        "humped Gauss": bend(gauss, stats.beta(2, 2)),
        "arcsine Gauss": bend(gauss, stats.beta(0.5, 0.5)),
        "Gauss twice": gauss,
    }
    for name, system in systems.items():
        for seed, n in enumerate((300, 1000, 1000, 5000, 5000)):
            stride = 1 + name.endswith("twice")
            x = system.orbit(n * stride, rng=100 + seed)[::stride]
            yield name, x, None if seed % 2 else system.support, system.density
    for seed in range(100, 103):
        yield "Gauss, no support", gauss.orbit(2000, rng=seed), None, gauss.density
        yield "long Gauss, no support", gauss.orbit(10_000, rng=seed), None, gauss.density
        neutral = dk.Map(lambda x: 1 - 2 * abs(x) ** 0.5, (-1, 1)).orbit(5000, rng=seed)
        yield "neutral", neutral, None, stats.triang(0, -1, 2)
    x, law = systems["corner"].orbit(2000, rng=0), systems["corner"].density
    for decimals in 6, 8, 10:
        yield "rounded", x.round(decimals), (0, 1), law
    yield "joined", np.r_[x[:700], x[:700:-1][:1], x[900:]], (0, 1), law


def load(old="", new=""):
    """`fit_interpolated`, with `old` replaced by `new` in the source."""
    found = not old
    for name in MODULES:
        module = importlib.import_module(f"dynkde.dynamics.interpolated.{name}")
        source = Path(module.__file__).read_text()
        found |= old in source
        exec(source.replace(old, new), vars(module))
    assert found, old
    return module.fit_interpolated


def main():
    warnings.simplefilter("ignore")
    cases = []
    for name, x, support, truth in orbits():
        edges = truth.ppf(np.linspace(0, 1, 4097)[1:-1])
        smoother = error(dk.KDE(support=support).fit(x), edges)
        cases.append((name, as_sample(x), as_support(support), edges, smoother))
    names = np.array([case[0] for case in cases])

    def by_map(errors):
        return {str(name): np.exp(np.log(errors[names == name]).mean()) for name in set(names)}

    def errors(fit):
        found = []
        for _, sample, domain, edges, smoother in cases:
            try:
                found.append(max(error(fit(sample, domain, 2**14), edges), 1e-5))
            except Declined:
                found.append(smoother)
        return np.array(found)

    base = errors(load())
    gains = by_map(np.array([case[-1] for case in cases]) / base)
    print("gain over a smoother:", {name: round(float(gains[name]), 2) for name in sorted(gains)})
    for rule in sys.argv[1:] or RULES:
        ratios = errors(load(*RULES[rule])) / base
        worst = max(by_map(ratios).items(), key=lambda item: item[1])
        print(f"{rule:24} ×{np.exp(np.log(ratios).mean()):.2f}; worst {worst[0]} ×{worst[1]:.2f}")


def error(estimate, edges):
    """The L1 error on 4096 cells of equal mass."""
    return np.abs(np.diff(np.r_[0, estimate.cdf(edges), 1]) - 1 / 4096).sum()


if __name__ == "__main__":
    main()
