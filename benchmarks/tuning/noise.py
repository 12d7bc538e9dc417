"""Change each rule of the state-space model in turn, on other maps than the benchmark reports.

Run `python -m benchmarks.tuning.noise`, with parts of the rules' names to try only those. Each line
has the L1 error over the default's, in geometric mean and at worst, and the share of runs whose
level is within 10%. The last three of the `ROUGH` maps are in the benchmark's "other maps" too.
"""

import sys
import warnings
from unittest.mock import patch

import numpy as np
from scipy.stats import gmean

import dynkde as dk
from benchmarks.noise import binned_error, noisy_orbit
from benchmarks.systems import SYSTEMS, bent_beta, beta_law, conjugate, ripples
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.dynamics.interpolated import ulam
from dynkde.dynamics.noise import average, branches, curve, fit

SMOOTH = {
    "logistic, 3.8": lambda x: 3.8 * x * (1 - x),
    "logistic, 3.65": lambda x: 3.65 * x * (1 - x),
    "Ricker, 3": lambda x: x * np.exp(3 * (1 - x)),
    "cubic, 2.8": lambda x: 2.8 * x * (1 - x * x),
    "bell, 6.2": lambda x: np.exp(-6.2 * x * x) - 0.5,
    "Maynard Smith, 3": lambda x: 3 * x / (1 + x**8),
}
ROUGH = [
    conjugate([0.35, -0.65], ripples(2, 0.4, 0, 1)),
    conjugate([0.4, -0.6], beta_law(1.3, 0.9)),
    conjugate([0.5, 0.2, 0.3], beta_law(2, 1.5)),
    dk.maps.beta(1.7),
    bent_beta(2.2),
    *(SYSTEMS[name] for name in ("logistic", "Gauss", "ripples")),
]

CHANGES = {
    "default": (fit, {}),
    "no jumps": (branches, {"_JUMP_LIMITS": (9, 9)}),
    "steep stretches cut": (branches, {"_STEEPEST": 0}),
    "no corners": (branches, {"_MOST_BRANCHES": 0}),
    "no more knots": (branches, {"MOST_INTERVALS": 0}),
    "no crossings": (curve, {"_NEAR": 0}),
    "no loyalty to a branch": (branches, {"_LOYALTY": 0}),
    "narrow branches split": (branches, {"_WIDE": 0}),
    "blurred stretches kept": (branches, {"_BLURRED": np.inf}),
    "one order of penalty": (curve, {"_ORDERS": (4,)}),
    "no edges at spikes": (ulam, {"_MARKS": 0}),
    "no undersmoothing": (curve, {"_UNDERSMOOTHING": 1}),
    "equal weights": (average, {"_TEMPERATURE": np.inf}),
    "few draws": (average, {"_DRAWS": 4}),
    "the posterior's full spread": (average, {"_SPREADS": (1,)}),
    "no second spread": (average, {"_SPREADS": (0.5,)}),
    "never refuted": (average, {"_CHANCE": np.inf}),
    "no allowance for overfit": (average, {"_PER_OVERFIT": 0}),
    "scatters as they seem": (average, {"_AT_BOUND": 1}),
}


def cases():
    gauss = SYSTEMS["Gauss"]  # a long orbit makes faint misfits look like corners
    yield gauss.orbit(10_000, 0.01, rng=2), None, 0.01, gauss.density, dk.density_error
    for seed, level in enumerate((1e-4, 1e-3, 1e-2)):
        rng = np.random.default_rng([2, seed])
        for rule in list(SMOOTH.values())[seed % 2 :: 1 if level == 1e-2 else 2]:
            y, noise, truth = noisy_orbit(rule, 0.0, level, 2000, rng)
            yield y, None, noise, truth, binned_error
        for k, system in enumerate(ROUGH):
            noise, support = level * np.ptp(system.support), system.support
            y = system.orbit(2000, noise, rng=rng)
            yield y, support if (k + seed) % 3 else None, noise, system.density, dk.density_error


def attempt(y, support, noise, truth, error):
    try:
        best = fit.fit_noisy(as_sample(y), as_support(support), "auto")
    except ValueError:
        return error(dk.KDE().fit(y), truth), False
    return max(error(best, truth), 0.002), abs(best.noise / noise - 1) <= 0.1


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    trials, default = list(cases()), None
    for name, (module, values) in CHANGES.items():
        if default is None or any(part in name for part in sys.argv[1:] or [""]):
            with patch.dict(vars(module), values):
                errors, is_close = np.transpose([attempt(*case) for case in trials])
            default = errors if default is None else default
            ratios = errors / default
            worst = f"{ratios.max():7.1f} in case {ratios.argmax():2}"
            print(f"{name:28}{gmean(ratios):6.2f}{worst}{is_close.mean():6.0%}", flush=True)
