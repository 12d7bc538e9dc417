"""The families of curves: series in some coordinate, with or without power laws at the ends."""

from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from dynkde.data.chunks import Floats
from dynkde.shapes.posterior import Observation
from dynkde.shapes.priors import PRIOR


def list_families(counts: Observation, guess: Floats, degree: int) -> list[Any]:
    """Stacked: the terms, the known part of log f, whether the series is log f, log prior(K)."""
    edges, none = counts.unit_edges, np.zeros((0, len(guess)))
    t = (edges[1:] + edges[:-1]) / 2
    # Averaging the square root over a cell makes its mass exact for the commonest singularity.
    roots = np.sqrt([edges, 1 - edges])
    ends = np.log((roots[:, 1:] + roots[:, :-1]) / 2)
    lower, median, upper = np.interp([0.25, 0.5, 0.75], np.cumsum(guess) / guess.sum(), t)
    z = (t - median) / (upper - lower + 1e-12)
    u = np.array([t, np.cos(np.pi * t), np.arctan(z), *ends])  # polynomials in a cosine are waves
    scaled = 2 * (u - u[:, :1]) / (u[:, -1:] - u[:, :1]) - 1
    plain, waves, heavy, *logarithmic = chebvander(scaled, degree).transpose(0, 2, 1)

    def family(
        series: Floats, prior: float, free: Floats = none, folds: Floats = none, is_log: bool = True
    ) -> tuple[Floats, Floats, bool, Floats]:
        terms = np.concatenate([series[:1], free, series[1:]])[: degree + 1]
        # A model has all of the free terms, and then none of the series, or few rather than many.
        log_priors = np.r_[
            np.full(len(free), -np.inf), PRIOR["no series"] if is_log else -np.inf, lengths
        ]
        return (
            terms,
            -folds.sum(axis=0),
            is_log,
            log_priors[: degree + 1] + prior,
        )

    lengths = PRIOR["length"] * np.log(np.arange(1, degree + 1) + 4)
    lengths[0] += PRIOR["one term"]
    lengths -= np.logaddexp.reduce(lengths)
    if counts.periodic:
        k = np.arange(degree + 1)[:, None]
        families = [family(np.cos(2 * np.pi * ((k + 1) // 2 * t - k % 2 / 4)), 0)]
    else:
        families = [
            family(plain, 0),
            family(waves, PRIOR["waves"], is_log=False),
            *(family(plain, PRIOR["power law"], end) for end in (ends[:1], ends[1:])),
            family(waves, PRIOR["two power laws"], ends),
            family(heavy, PRIOR["heavy tails"], np.log1p(z**2)[None]),
            # These are free to do anything close to an end, where noise would hide it.
            *(family(each, PRIOR["logarithm"]) for each in logarithmic if counts.blur is None),
            # A fold in a map, or a square in a formula, makes exactly the power −1/2.
            *(family(plain, PRIOR["fold"], folds=end) for end in (ends[:1], ends[1:], ends)),
        ]
    *parts, log_priors = map(np.array, zip(*families, strict=True))
    return [*parts, log_priors - np.logaddexp.reduce(log_priors, axis=None)]
