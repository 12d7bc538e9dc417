"""What each rule of the learned step is worth, on systems that the benchmark does not report.

Run `python -m benchmarks.tuning.learned`, which takes about two minutes. Each line switches one
rule off, and gives the gain over `KDE` on the cases where it can matter, without and with it.
To tune a constant, add a line with another value.
"""

from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np

import dynkde as dk
from benchmarks.attractors import TUNING

# A case is a system, its noise as a share of the range, and the number of columns that are seen.
CLEAN, KINK, WILD, CUSP = ((name, 0, None) for name in ("Ikeda", "Lozi", "wild Ricker", "cusp"))
NOISY = [(name, 0.01, None) for name in ("Hénon", "Holmes", "Tinkerbell")]
ONE = [("Lorenz", 0.01, 1), ("Tinkerbell", 0.01, 1)]
SWITCHES = {
    "separating the noise": ("learned.search._separate", lambda plain, *_: plain, NOISY[:1]),
    "damping": ("learned.noise._DAMPING", 0.0, ONE),
    "more than five rounds": ("learned.noise._ROUNDS", 5, NOISY),
    "300 bumps for long delays": ("learned.search._DELAY_BUMPS", 200, ONE),
    "kinks": ("learned.search._MOST_KINKS", 0, [KINK, ("Lozi", 0.01, None), CUSP]),
    "cusps": ("learned.search._POWERS", (1.0,), [CUSP]),
    "logarithms": ("learned.fit.choose_units", lambda sample, lag, linear: linear, [WILD]),
    "weighting the rows": ("learned.step._UNEVEN", 1.0, [("Ricker", 0, None)]),
    "the long run of a precise step": ("learned.fit._PRECISE", 0.0, [CLEAN]),
    "the slack of 6, against 2": ("judge._RUN_SLACK", 2.0, [("Lorenz", 0.01, None), ONE[0]]),
}
REPEATS = 3


@cache
def gain(case, switch=None):
    name, noise, columns = case
    errors = []
    with patch(f"dynkde.dynamics.{switch[0]}", switch[1]) if switch else nullcontext():
        for seed in range(REPEATS):
            x, error = TUNING[name].case(noise, seed)
            fits = dk.KDE().fit(x[:, 0]), dk.invariant_density(x[:, :columns]).marginal(0)
            errors.append([error(fit) for fit in fits])
    return np.divide(*np.mean(errors, axis=0))


if __name__ == "__main__":
    for label, (target, value, cases) in SWITCHES.items():
        pairs = [f"{c[0]} {gain(c, (target, value)):.1f} -> {gain(c):.1f}" for c in cases]
        print(f"{label:32}", "; ".join(pairs), flush=True)
