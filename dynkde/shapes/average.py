"""Smooth curves and step functions, averaged by their evidence."""

from typing import NamedTuple

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.shapes.cells import Histogram
from dynkde.shapes.posterior import Observation, Posterior, normalise
from dynkde.shapes.priors import PRIOR
from dynkde.shapes.series import fit_series
from dynkde.shapes.steps import fit_steps

_DRAWS = 128  # whose own error is about a tenth of the posterior's spread


class Cluster(NamedTuple):
    """A part of the data, what the models were given of it, and their average."""

    data: Histogram
    counts: Observation
    posterior: Posterior


def average_shapes(counts: Observation, start: Floats | None = None) -> Posterior:
    """The posterior of the masses in the cells."""
    edges = counts.unit_edges
    centres, widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    curve = fit_series(counts, start)
    slope = np.polyfit(centres, np.log(curve.masses / widths), 1, w=np.sqrt(curve.masses))[0]
    sloping = widths * np.exp(np.clip(slope / 2, -3, 3) * centres)  # half of the trend
    fits = [curve, *(fit_steps(counts, tread, curve.masses) for tread in (widths, sloping))]
    masses, evidences, terms, draws = zip(*fits, strict=True)
    log_priors = np.array([0.0, PRIOR["steps"], PRIOR["sloping steps"]])
    weights, evidence = normalise(log_priors + evidences)

    def draw(rng: np.random.Generator, extra: float) -> Floats:
        return draws[rng.choice(len(fits), p=weights)](rng, extra)

    return Posterior(weights @ masses, evidence, weights @ terms, draw)


def median(posterior: Posterior) -> Floats:
    """In each cell the mean of the middle half of many draws: near the median, and smoother."""
    rng = np.random.default_rng(0)  # only an integral, so the same data give the same answer
    draws = np.array([posterior.draw(rng, 0) for _ in range(_DRAWS)])
    middle = np.sort(draws / draws.sum(axis=1, keepdims=True), axis=0)[_DRAWS // 4 : -_DRAWS // 4]
    return middle.sum(axis=0) / middle.sum() * posterior.masses.sum()
