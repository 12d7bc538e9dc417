"""Observation noise in a learned step: errors in variables, by generalised least squares.

Noise η in the records moves the residuals x′ - m(s) by G η, where the sparse matrix G holds the
slopes of m. So the residuals have the banded covariance C = G Σ Gᵀ + Q, in which Σ belongs to the
observation noise and Q to the process noise. Each round finds Σ and Q by maximum likelihood, refits
m with the weights C⁻¹, and moves the records to the states that are then most likely.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpbtrf, dtbtrs
from scipy.optimize import Bounds, minimize

from dynkde.data.chunks import Floats, Indices
from dynkde.dynamics.learned.bumps import Bumps, Regression
from dynkde.dynamics.learned.step import Step, opposite_draws, states_of, typical_size

_WIDTH = 2.5  # times the root of the number of columns
_ROUNDS = 12  # at most, since each costs a regression
_SETTLED = 5e-4  # a round that changes the loss by less is the last
_MOST_WEIGHTS = 500  # a round costs their number squared
# The states lie on the attractor and say nothing of the slopes across it, which would swing from
# round to round. So a change of m at the records, which lie around it, is charged for at this rate.
_DAMPING = 0.3


def separate_noise(bumps: Bumps, records: Floats, rows: Indices) -> Step:
    """The step of the states behind `records[rows]`, windows in which neighbours overlap."""
    ndim = records.shape[1]
    bumps = replace(bumps, width=_WIDTH * np.sqrt(ndim))
    regression = Regression(bumps, states_of(records[rows]))
    weights, misses, ridge = regression.fit(ends := records[rows[:, -1]])
    size = min(len(regression.strengths), _MOST_WEIGHTS // ndim)
    directions, strengths = regression.directions[:, :size], regression.strengths[:size, None]
    coefficients = (regression.design[:, :size].T @ ends / (strengths + ridge)).ravel()
    damping = _DAMPING * (strengths / typical_size(misses) ** 2).ravel()
    prior = misses.var() / ridge
    logs = np.log(np.tile(typical_size(misses), 2) / 2)
    limits = Bounds(logs - 6, logs + 2)
    x, loss = records, np.inf
    for _ in range(_ROUNDS):
        states = states_of(x[rows])
        features, effects = bumps(states), _effects(bumps.slopes(states, weights), rows, x.size)
        targets = x[rows[:, -1]].ravel() + effects @ (records - x).ravel()
        bands = _bands(effects, rows.shape[1], ndim)
        residuals = targets - (features @ weights).ravel()
        logs = minimize(
            _loss, logs, (bands, residuals), bounds=limits, options={"maxiter": 10, "ftol": 1e-6}
        ).x
        root = _root(logs, bands)

        design = _whiten(root, np.kron((features @ directions).T, np.eye(ndim)).T)
        whitened = _whiten(root, targets)
        precision = design.T @ design + np.diag(1 / prior + damping)
        spread = solve_triangular(cholesky(precision), np.eye(size * ndim))
        coefficients = spread @ (spread.T @ (design.T @ whitened + damping * coefficients))
        weights = directions @ coefficients.reshape(size, ndim)
        freedom = np.sum(1 - (spread**2).sum(axis=1) / prior)
        prior = coefficients @ coefficients / freedom  # MacKay's update

        innovations = whitened - design @ coefficients
        pulls = effects.T @ dtbtrs(root, innovations, uplo="L", trans="T")[0]
        x = records - np.exp(2 * logs[:ndim]) * pulls.reshape(x.shape)
        before = loss
        loss = np.log(root[0] * typical_size(innovations)).mean() + freedom / len(targets)
        if abs(before - loss) < _SETTLED:
            break

    deviations = (opposite_draws((size * ndim,)) @ spread.T).reshape(-1, size, ndim)
    return Step(
        bumps,
        weights=np.pad(weights + directions @ deviations, [(0, 0), (0, 0), (0, 1)]),
        shocks=np.exp(logs[ndim:]) * opposite_draws((64, ndim)).reshape(-1, ndim),
        noise=np.exp(logs[:ndim]),
        states=states_of(x[rows]),
        loss=float(loss),
        error=float(np.sqrt(np.exp(2 * logs).sum() * freedom) / ndim),
    )


def _effects(slopes: Floats, rows: Indices, columns: int) -> sparse.csr_array:
    """G: how each residual answers to the noise in each recorded number."""
    count, ndim, _ = slopes.shape
    values = np.concatenate([-slopes, np.broadcast_to(np.eye(ndim), (count, ndim, ndim))], axis=2)
    places = (rows[:, :, None] * ndim + np.arange(ndim)).reshape(count, 1, -1).repeat(ndim, axis=1)
    starts = np.arange(count * ndim + 1) * values.shape[2]
    return sparse.csr_array((values.ravel(), places.ravel(), starts), (count * ndim, columns))


def _bands(effects: sparse.csr_array, span: int, ndim: int) -> Floats:
    """The diagonals of C for a unit of each variance: those of Σ, and then those of Q."""
    bands = np.zeros((2 * ndim, span * ndim, effects.shape[0]))
    for axis in range(ndim):
        covariance = effects[:, axis::ndim] @ effects[:, axis::ndim].T
        for offset, band in enumerate(bands[axis]):
            band[: len(band) - offset] = covariance.diagonal(-offset)
        bands[ndim + axis, 0, axis::ndim] = 1
    return bands


def _root(logs: Floats, bands: Floats) -> Floats:
    """The banded Cholesky factor of C, for these logarithms of the standard deviations."""
    return np.asarray(dpbtrf(np.tensordot(np.exp(2 * logs), bands, 1), lower=1)[0])


def _whiten(root: Floats, values: Floats) -> Floats:
    return np.asarray(dtbtrs(root, values, uplo="L")[0])


def _loss(logs: Floats, bands: Floats, residuals: Floats) -> float:
    root = _root(logs, bands)
    return float(np.mean(_whiten(root, residuals) ** 2 / 2 + np.log(root[0])))
