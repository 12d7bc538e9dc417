"""The default conditional estimate: mixtures of one, two or more experts, stacked."""

from dataclasses import dataclass, replace

import numpy as np

from dynkde.conditional.basis import FAR, Basis, Standardiser
from dynkde.conditional.experts import Experts, Training, best_start
from dynkde.conditional.neighbours import Neighbours
from dynkde.conditional.pilot import Pilot, rounding_steps
from dynkde.data.chunks import Floats, Mask
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.data.ties import LARGE_POINT_MASS
from dynkde.progress import progress
from dynkde.selectors.held_out import stack
from dynkde.selectors.selection import Selection
from dynkde.sums.conditional import bell

MOST_ROWS = 50_000  # of a longer sample, so many are used, spread evenly over it
# Each number of experts is tried if the one before gained so many nats a row; tuned.
SIZES = {2: -np.inf, 3: 0.005, 5: 0.005, 8: 0.04}
DISCOUNT = 0.5  # of the residuals' memory, since x moves on while an error lasts; tuned
POINT_WIDTH = 3e-4  # of the range of y, for a point mass; a wider one costs CRPS on every dry day
_ROWS_PER_EXPERT = 30  # with fewer, its scale is uncertain by more than an eighth
_MOST_WITH_POINT_MASS = 5  # experts; on rainfall, more doubled the time and gained nothing
LEAST_GAIN = 12.0  # nats that the neighbours must add, and that noise does not give; tuned
_ROUNDS, REFINEMENTS = 15, 5  # of EM: from a fresh start, and from a fit that is near already
_LEAST_WEIGHT = 0.05  # a candidate with less is not worth its time


@dataclass(eq=False)
class Stack:
    """Mixtures of experts, each with its weight, and perhaps the nearest neighbours."""

    units: Standardiser
    basis: Basis
    mixtures: list[tuple[float, Experts]]
    neighbours: Neighbours | None = None

    def __call__(self, x: Floats) -> tuple[Floats, Floats, Floats]:
        """The weights, centres and widths of normal laws, with a column for each row of x."""
        z = self.units.of_x(x)
        parts = [self.neighbours(z @ self.basis.stretch)] if self.neighbours else []
        features, rest = self.basis(z), 1 - sum(shares.sum(axis=0) for shares, _, _ in parts)
        for weight, mixture in self.mixtures:
            shares, means, scales = mixture(features)
            parts.append((rest * weight * shares, means, scales))
        shares, means, scales = map(np.vstack, zip(*parts, strict=True))
        return shares, self.units.to_y(means, x), self.units.unit * scales


def fit_stack(pairs: Sample, domain: Support, gap: int | None) -> tuple[Stack, Selection]:
    """Fit the candidates, and weight them by their held-out likelihood."""
    used = pairs.distinct.probe(MOST_ROWS)
    pilot = Pilot(used, domain, rounding_steps(used, POINT_WIDTH))
    memory = pilot.memory if gap is None else gap + 1
    if DISCOUNT * memory > 1:  # fit again, as if so many rows were worth one
        pilot.fit.rows = replace(pilot.fit.rows, counts=pilot.fit.rows.counts / (DISCOUNT * memory))
        pilot.fit.run(REFINEMENTS)
    large = [y for y, share in used.ties[-1].point_masses.items() if share >= LARGE_POINT_MASS]
    is_apart = np.isin(used.points[:, -1], large[:1])  # the dry days start with their own expert
    fits, rows, gap = _grow(pilot, is_apart), pilot.fit.rows, int(memory) - 1

    # One wide normal law always keeps some weight, so that a surprise costs a finite amount.
    width = np.sqrt(used.masses @ rows.y.clip(-FAR, FAR) ** 2)
    normal = Experts(np.zeros((1, 1)), np.zeros((1, 1)), np.log([[width]]))
    names = ("normal", "1 expert", *(f"{len(fit.scales)} experts" for fit in fits[1:]))
    densities = [bell(rows.y / width) / width + rows.outliers, *(fit.density for fit in fits)]
    weights = stack(densities, used.masses)
    weights[1:][weights[1:] < _LEAST_WEIGHT] = 0
    weights[0] = max(weights[0], 0.5 / len(used))
    weights /= weights.sum()
    mixtures = zip(weights, [normal, *map(pilot.experts, fits)], strict=True)
    blend = Stack(pilot.units, pilot.basis, [each for each in mixtures if each[0] > 0])

    if len(used) >= _ROWS_PER_EXPERT:
        near = Neighbours(pilot.z @ pilot.basis.stretch, rows, used.steps, gap, weights @ densities)
        if near.gain > LEAST_GAIN:
            blend.neighbours, share = near, used.masses @ near.credits
            names, densities = (*names, "neighbours"), [*densities, near.density]
            weights = np.append(weights * (1 - share), share)
    scores = np.log(pilot.units.unit) - np.log(densities) @ used.masses
    record = Selection("stacking", None, names, scores, gap=gap, n_used=len(used), weights=weights)
    return blend, record


def _grow(pilot: Pilot, is_apart: Mask) -> list[Training]:
    """The pilot, and ever larger mixtures for as long as the score rises by enough."""
    fits, n, gain = [pilot.fit], pilot.fit.rows.counts.sum(), np.inf
    # Experts may lie one above another, run alongside the pilot's mean, or differ in width.
    keys = [pilot.fit.rows.y, pilot.residuals, np.abs(pilot.residuals)]
    most = min(n / _ROWS_PER_EXPERT, _MOST_WITH_POINT_MASS if is_apart.any() else np.inf)
    for size in progress([size for size in SIZES if size <= most], "Experts"):
        if gain < SIZES[size] * n:
            break
        starts = [pilot.split(size, key, is_apart) for key in keys]
        best = best_start(starts)
        keys = [keys[best]]
        fits.append(starts[best].run(_ROUNDS))
        if len(pilot.few) < len(is_apart):
            fits[-1].widen(pilot.fit.rows, pilot.shortened).run(REFINEMENTS)
        gain = fits[-1].score - fits[-2].score
    return fits
