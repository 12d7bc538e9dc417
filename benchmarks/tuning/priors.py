"""Tune the priors of the shape engine on random densities, none of which a benchmark reports.

`python -m benchmarks.tuning.priors` moves one prior at a time, from those in
`dynkde/shapes/priors.py`, while the mean log error falls; a sweep takes about two minutes. The
package's values give more weight than that mean to the worst of the nearly flat densities.
With `--ablate` it switches off each kind in turn, on fresh densities, and prints how much the
error grows. With `--levels` it shows what a stated level of noise costs, right or wrong.
"""

import argparse
import warnings

import numpy as np
from scipy import stats

import dynkde as dk
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.shapes.average import average_shapes
from dynkde.shapes.cells import histogram, sketch
from dynkde.shapes.fit import fit_shape
from dynkde.shapes.observation import observe
from dynkde.shapes.priors import PRIOR

UNIT = np.sin(np.linspace(0, np.pi / 2, 4001)) ** 2
CENTRES = (UNIT[1:] + UNIT[:-1]) / 2
LEVELS = np.sin(np.linspace(0, np.pi / 2, 2001)[1:-1]) ** 2
OFF = -99.0
STEPS = {"length": 0.4, "one term": 1.0}  # no kinds of shape; the others move by 1


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def on_interval(heights):
    below = np.append(0, np.cumsum(heights * np.diff(UNIT)))
    return UNIT, below / below[-1], (0, 1)


def wiggle(rng, least, most):
    """A random curve with a standard deviation in this range: a few waves, or a broad spectrum."""
    if rng.random() < 0.4:
        rates = log_uniform(rng, 2, 40, rng.integers(1, 4))
    else:
        rates = rng.normal(size=12) * log_uniform(rng, 0.7, 15)
    curve = np.cos(np.outer(CENTRES, rates) + rng.uniform(0, 2 * np.pi, len(rates))).sum(axis=1)
    return (curve - curve.mean()) / curve.std() * log_uniform(rng, least, most)


def nearly_flat(rng):
    return on_interval(np.exp(wiggle(rng, 0.02, 0.25)))


def smooth(rng):
    curve = wiggle(rng, 0.2, 1.2)
    return on_interval(np.exp(curve) if rng.random() < 0.5 else np.logaddexp(0, 3 + 3 * curve))


def singular(rng):
    if rng.random() < 0.5:
        a, b = rng.permutation([-0.5, rng.choice([-0.5, -0.5, 0])])
    else:
        a, b = rng.permutation([rng.uniform(-0.6, 3), rng.choice([0, rng.uniform(-0.6, 3)])])
    return on_interval(CENTRES**a * (1 - CENTRES) ** b * np.exp(wiggle(rng, 0.003, 0.3)))


def jumping(rng):
    places = rng.random(rng.integers(0, 6))
    jumps = (CENTRES[:, None] > places) @ rng.normal(0, 0.4, len(places))
    return on_interval(np.exp(jumps + (rng.random() < 0.5) * rng.normal() * CENTRES))


def half_line(rng):
    a, b = log_uniform(rng, 0.7, 5, 2)
    laws = [
        stats.weibull_min(a),
        stats.gengamma(a, b),
        stats.fisk(1 + a),
        stats.invgauss(a / 3),
        stats.lomax(1 + a),
        stats.powerlognorm(a, b / 3),
    ]
    return laws[rng.integers(len(laws))].ppf(LEVELS), LEVELS, (rng.choice([0, -np.inf]), np.inf)


def mixture(rng, narrowest=0.45):
    count = rng.choice([1, 2, 2, 2, 3, 3, 5])
    u, below = np.sinh(np.linspace(-4, 4, 2001)) * 2, np.zeros(2001)
    places = np.cumsum(rng.uniform(1, 4.5, count))
    for place, share in zip(places - places.mean(), rng.dirichlet([4] * count), strict=True):
        z = (u - place) / log_uniform(rng, narrowest, 1.3)
        z = np.sinh(rng.uniform(0.75, 1.1) * np.arcsinh(z) + rng.normal(0, 0.15))  # tails, skew
        below += share * stats.norm.cdf(z)
    return u, below, (-np.inf, np.inf)


def spiky(rng):
    return mixture(rng, 0.06)


KINDS = [nearly_flat, smooth, singular, jumping, half_line, mixture, spiky]


def draw_cases(count, rng):
    """Each case is the counts of one sample, and the true masses of its cells."""
    cases = []
    for k in range(count):
        u, below, bounds = KINDS[k % len(KINDS)](rng)
        n = int(log_uniform(rng, 40, 8000))
        sample = as_sample(np.interp(rng.random(n), below, u))
        data = histogram(
            sample, sketch(sample), np.array(bounds, float), 192, sample.ties[0], n, False
        )
        cases.append((observe(data, 0, False), np.diff(np.interp(data.bins, u, below))))
    return cases


def losses(cases):
    """The logarithm of each L1 error. Adding 1/√n keeps a lucky, exact fit from counting much."""
    found = []
    for counts, truth in cases:
        n = counts.seen.sum()
        error = (
            np.abs(average_shapes(counts._replace(most_terms=48)).masses / n - truth).sum()
            + 1
            - truth.sum()
        )
        found.append(np.log(error + n**-0.5))
    return np.array(found)


def changed(cases, name, value):
    kept, PRIOR[name] = PRIOR[name], value
    found = losses(cases)
    PRIOR[name] = kept
    return found


def sweep(cases, names):
    """Move each prior while the loss falls by more than its standard error."""
    best = losses(cases)
    for name in names:
        for step in STEPS.get(name, 1.0) * np.array([1, -1]):
            start = PRIOR[name]
            while True:
                trial = changed(cases, name, PRIOR[name] + step)
                if np.mean(best - trial) <= stats.sem(best - trial):
                    break
                best, PRIOR[name] = trial, round(float(PRIOR[name] + step), 2)
            if PRIOR[name] != start:
                break
        print(f"{name:16}{PRIOR[name]:6}   loss {best.mean():.4f}", flush=True)


def ablate(cases, names):
    plain = losses(cases)
    for name in names:
        rises = 100 * (changed(cases, name, OFF) - plain)
        by_kind = {kind.__name__: rises[k :: len(KINDS)].mean() for k, kind in enumerate(KINDS)}
        worst = max(by_kind, key=by_kind.get)
        print(
            f"without {name:16}{rises.mean():+5.1f}% ± {stats.sem(rises):.1f}; "
            f"{by_kind[worst]:+5.1f}% on {worst}"
        )


def levels(count, rng):
    """For each factor on the true level: how often it is overruled, and the error over KDE's."""
    factors, found = (1, 1.5, 0.67), []
    for k in range(count):
        u, below, bounds = KINDS[1 + k % (len(KINDS) - 1)](rng)
        x = np.interp(rng.random(int(log_uniform(rng, 500, 30_000))), below, u)
        noise = stats.iqr(x) * log_uniform(rng, 0.05, 0.5)
        x += noise * rng.standard_normal(len(x))
        domain = as_support(bounds if rng.random() < 0.6 else None)
        with warnings.catch_warnings(action="ignore"):
            fits = [fit_shape(as_sample(x), domain, factor * noise) for factor in factors]
        *errors, ignoring = (
            np.abs(np.diff(each.cdf(u) - below, prepend=0, append=0)).sum()
            for each in [*fits, dk.KDE().fit(x)]
        )
        stated = np.multiply(factors, noise)
        found.append([np.divide(errors, ignoring), [each.noise for each in fits] != stated])
    for factor, (ratios, overruled) in zip(factors, np.transpose(found), strict=True):
        print(
            f"{factor} times the level: overruled in {overruled.mean():.0%}; error over that of "
            f"ignoring the noise {stats.gmean(ratios):.2f}, above 2 in {np.mean(ratios > 2):.0%}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ablate", action="store_true")
    parser.add_argument("--levels", action="store_true")
    options = parser.parse_args()
    if options.levels:
        levels(120, np.random.default_rng(2))
    elif options.ablate:
        names = [name for name in PRIOR if name not in STEPS]
        ablate(draw_cases(700, np.random.default_rng(1)), names)
    else:
        sweep(draw_cases(700, np.random.default_rng(0)), list(PRIOR))


if __name__ == "__main__":
    main()
