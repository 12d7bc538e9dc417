"""How the error bars of a fitted shape depend on their constants, on densities not reported.

    python -m benchmarks.tuning.features [a part of the setting's name] [noise] [runs]

Each kind of random density is drawn at three sample sizes. Printed are the means over them of the
coverage of the band, at the peak or feature, and of the simultaneous band, and of the width. The
noise is a share of the interquartile range. One setting takes about a minute, or five with noise.
"""

import sys
from unittest.mock import patch

import numpy as np

from benchmarks.coverage import measure
from benchmarks.coverage_cases import Case
from benchmarks.tuning import priors
from benchmarks.tuning.priors import CENTRES, log_uniform, on_interval
from dynkde.data.inputs import as_sample
from dynkde.data.support import as_support
from dynkde.distributions import PiecewiseDensity
from dynkde.shapes import features
from dynkde.shapes.fit import fit_shape

SIZES = 500, 3000, 30_000
SETTINGS = {
    "as it is": {"_STRETCH": features._STRETCH},
    "no corners": {"_CORNER_ODDS": 1e-99},
    "likelier corners": {"_CORNER_ODDS": 0.4},
    "no bumps": {"_BUMP_ODDS": 1e-99},
    "likelier bumps": {"_BUMP_ODDS": 0.05},
    "no straight sides": {"_STRAIGHT": -99},
    "single cells": {"_STRETCH": 1},
}


def gentle(rng):
    a = rng.uniform(0.5, 2)
    return on_interval([1 / (a + CENTRES), 1 + a * CENTRES, 1 + a * CENTRES**2][rng.integers(3)])


def cornered(rng):
    places = np.r_[0, np.sort(rng.uniform(0.1, 0.9, rng.integers(1, 3))), 1]
    heights = np.r_[rng.random(), rng.uniform(0.8, 1.2, len(places) - 2), rng.random()]
    line = np.interp(CENTRES, places, heights)
    return *on_interval(line if rng.random() < 0.5 else np.exp(3 * line)), places[1]


def bumped(rng):
    place, width = rng.uniform(0.15, 0.85), log_uniform(rng, 0.012, 0.05)
    bump = log_uniform(rng, 0.25, 0.8) * np.exp(-(((CENTRES - place) / width) ** 2) / 2)
    return *on_interval(1 + rng.uniform(-0.8, 0.8) * (CENTRES - 0.5) + bump), place


def random_case(kind, n, share, runs, rng):
    u, below, bounds, *feature = kind(rng)
    law = PiecewiseDensity(u, np.diff(below) / np.diff(u))
    inner = law.ppf(np.linspace(0.03, 0.97, 500))
    peak = feature[0] if feature else inner[law.pdf(inner).argmax()]
    noise = share * np.ptp(law.ppf([0.25, 0.75]))
    return Case(
        lambda rng: law.sample(n, rng) + noise * rng.standard_normal(n),
        law,
        lambda x: fit_shape(as_sample(x), as_support(bounds), noise, doubt=False),
        runs,
        {"peak": peak},
    )


def main(pattern="", noise="0", runs="20"):
    columns = "band", "peak", "simultaneous", "band width"
    for name, changes in SETTINGS.items():
        if pattern in name:
            print(f"{name:20}", *columns)
            rng = np.random.default_rng(0)
            for kind in [gentle, cornered, bumped, *priors.KINDS]:
                cases = [random_case(kind, n, float(noise), int(runs), rng) for n in SIZES]
                with patch.multiple(features, **changes):
                    found = [measure(case, k) for k, case in enumerate(cases)]
                means = (np.mean([each[column] for each in found]) for column in columns)
                print(f"  {kind.__name__:18}", *(f"{mean:.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
