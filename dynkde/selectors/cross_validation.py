"""Criteria that score each point by an estimate made without it and its neighbours in time."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from dynkde.data.chunks import Floats, Indices
from dynkde.data.inputs import warn
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.kernels import GAUSSIAN
from dynkde.selectors.problem import Problem
from dynkde.selectors.rules import search_range
from dynkde.selectors.selection import Criterion, Selection, joined, ladder
from dynkde.sums import direct
from dynkde.sums.binning import Lattice, linear_counts
from dynkde.sums.images import images
from dynkde.sums.kernel_sum import KernelSum
from dynkde.sums.spectrum import Spectrum

_CELLS_PER_BANDWIDTH = 8  # keeps the binned criterion within 1e-4 even on tied data
_MAX_CELLS = 2**21  # narrower kernels are summed directly
_NEIGHBOURS = 48  # summed afresh for a lonely point, where the nearest terms rule


def select_least_squares(problem: Problem) -> Selection:
    """LSCV, or MLSCV if the problem has a gap."""
    held_out = HeldOut(problem.sample, problem.domain, problem.gap)
    if problem.ndim == 1:
        return _search(problem, held_out.spectral)
    return _search(problem, lambda _: (held_out.least_squares, 0.0))


def select_likelihood(problem: Problem) -> Selection:
    """Likelihood cross-validation."""
    criterion = HeldOut(problem.sample, problem.domain, problem.gap).likelihood(problem.scale)
    return _search(problem, lambda _: (criterion, 0.0))


def _search(problem: Problem, prepare: Callable[[Floats], tuple[Criterion, float]]) -> Selection:
    """Minimise, and say so if ties drove the search down to the data's resolution.

    `prepare` gives the criterion for some candidates, and the least that it handles quickly.
    """
    top, bottom = search_range(problem)
    floor = problem.floor

    def between(top: Floats, bottom: Floats) -> Selection:
        criterion, quick = prepare(ladder(top, bottom))
        return problem.minimise(criterion, ladder(top, np.maximum(bottom, quick)), per_axis=True)

    def at_bottom(pick: Selection) -> bool:
        return bool(np.any(pick.bandwidth < pick.candidates.min(axis=0) * 1.005))

    if problem.candidates is not None:
        pick = problem.best_of(prepare(problem.candidates)[0], problem.candidates)
        held_back = bool(np.any(pick.candidates[pick.criterion.argmin()] != pick.bandwidth))
    else:
        pick = between(top, bottom)
        if at_bottom(pick) and np.all(bottom > 2 * floor):  # a pole or ties: look further down
            pick = joined(between(2 * bottom, np.maximum(bottom / 64, floor)), pick)
        held_back = at_bottom(pick)
    if not (held_back and floor.any()):
        return pick
    note = (
        "tied values, from rounding or repeats, make cross-validation favour ever smaller "
        "bandwidths, so it was stopped at the data's resolution (values about "
        f'{2 * floor.max():.3g} apart). The "auto" method is not misled by ties'
    )
    warn(note)
    return replace(pick, note=note)


class HeldOut:
    """The estimates f₋ᵢ(xᵢ), each from the rows more than `gap` steps away from row i."""

    def __init__(self, sample: Sample, domain: Support, gap: int) -> None:
        self.sample, self.domain, self.gap = sample, domain, gap
        self.masses = sample.masses
        self.kept = np.ones(len(sample))  # the mass that remains for each row's estimate
        for first, second in self._near_pairs():
            self.kept[first] -= self.masses[second]
        if self.kept.min() < 1e-12:
            raise ValueError(
                f"gap={gap} leaves some of the {len(sample)} points with no others to be "
                "predicted from; use a smaller gap, or less uneven weights"
            )

    def least_squares(self, bandwidth: Floats) -> float:
        """∫f² − 2 Σ wᵢ f₋ᵢ(xᵢ), from kernel sums at the data."""
        points = self.sample.points
        squared = KernelSum(self.sample, GAUSSIAN, np.sqrt(2) * bandwidth, self.domain)(points)
        whole, near = self._sums(bandwidth)
        return float(self.masses @ (squared - 2 * (whole - near) / self.kept))

    def spectral(self, candidates: Floats) -> tuple[Criterion, float]:
        """In one dimension, the same criterion from one transform, at almost no cost for each h.

        Also returns the least bandwidth that the transform resolves.
        """
        widest = candidates.max(axis=0)
        # A lone tiny candidate is cheaper to sum directly than to resolve.
        finest = candidates[candidates[:, 0] >= widest / 5000].min(axis=0)
        step = finest / _CELLS_PER_BANDWIDTH
        spectrum = Spectrum(self.sample, self.domain, step, 4.5 * widest, _MAX_CELLS)
        resolved = float(spectrum.step[0]) * _CELLS_PER_BANDWIDTH * (1 - 1e-9)
        scores = self.masses / self.kept
        estimate = spectrum.of(self.sample.rows, self.sample.weights)
        if np.ptp(scores) == 0 and self.sample.weights is None:
            scored = estimate * scores.sum()
        else:
            scored = spectrum.of(self.sample.rows, scores)
        power, cross = np.abs(estimate) ** 2, (estimate * scored.conj()).real
        distances, shares = self._near_distances(scores, resolved / 64, GAUSSIAN.reach() * widest)

        def criterion(bandwidth: Floats) -> float:
            if bandwidth[0] < resolved:
                return self.least_squares(bandwidth)
            squared = spectrum.total(power, np.exp(-spectrum.damping(np.sqrt(2) * bandwidth, 2)))
            whole = spectrum.total(cross, np.exp(-spectrum.damping(bandwidth, 2)))
            close = slice(distances.searchsorted(GAUSSIAN.reach() * bandwidth[0]))
            near = shares[close] @ GAUSSIAN.at_squared((distances[close] / bandwidth) ** 2)
            return float(squared - 2 * (whole - near / bandwidth[0]))

        return criterion, resolved

    def likelihood(self, scale: Floats) -> Criterion:
        """−Σ wᵢ log f₋ᵢ(xᵢ).

        A point more than ten times `scale` from all others is not scored: alone, it would
        decide the bandwidth.
        """
        from scipy.spatial import KDTree

        points, reach = (
            self.sample.points,
            np.minimum(10 * scale, self.domain.high - self.domain.low),
        )
        rows, copies = zip(*images(points, self.domain, reach), strict=True)
        source = np.concatenate([np.arange(len(points))[each] for each in rows])
        unfolded = np.concatenate(copies)
        middle = np.median(self.sample.probe(256).points, axis=0)
        tree = KDTree((unfolded - middle) / scale, balanced_tree=False)
        times = np.arange(len(points)) if self.sample.times is None else self.sample.times
        size = min(_NEIGHBOURS + 2 * self.gap, len(unfolded))

        def criterion(bandwidth: Floats) -> float:
            whole, near = self._sums(bandwidth)
            # Where little is left after the subtraction, add up the nearest points afresh.
            lonely = whole - near < 0.05 * near
            logs = np.log(np.where(lonely, 1, whole - near))
            scored = self.masses.copy()
            lonely_rows = np.flatnonzero(lonely)
            for part in np.array_split(lonely_rows, len(lonely_rows) * size // 2**18 + 1):
                distance, found = tree.query((points[part] - middle) / scale, size)
                found = np.minimum(found, len(source) - 1)  # an overflow finds nothing
                other = source[found]
                allowed = np.abs(times[other] - times[part, None]) > self.gap
                squared = direct.squared_distances(points[part, None], unfolded[found], bandwidth)
                terms = np.where(allowed, np.log(self.masses[other]) - squared / 2, -np.inf)
                remote = ~np.any(allowed & (distance < 10), axis=1)
                constant = np.log(np.sqrt(2 * np.pi) * bandwidth).sum()
                logs[part] = np.where(remote, 0, direct.log_sum_exp(terms) - constant)
                scored[part[remote]] = 0
            return float(-scored @ (logs - np.log(self.kept)) / scored.sum())

        return criterion

    def _near_pairs(self) -> Iterator[tuple[Indices | slice, Indices | slice]]:
        """Every ordered pair of rows at most `gap` steps apart, one lag at a time."""
        yield slice(None), slice(None)
        for lag in range(1, min(self.gap + 1, len(self.sample))):
            first: Indices | slice = slice(-lag)
            second: Indices | slice = slice(lag, None)
            if self.sample.times is not None:
                first, second = self.sample.lagged(lag)
            yield first, second
            yield second, first

    def _sums(self, bandwidth: Floats) -> tuple[Floats, Floats]:
        """At each row, the whole kernel sum and the part that its neighbours in time give."""
        points, ndim = self.sample.points, self.sample.ndim
        whole = KernelSum(self.sample, GAUSSIAN, bandwidth, self.domain)
        near = np.zeros(len(points))
        for first, second in self._near_pairs():
            here = points[first]
            terms = np.zeros(len(here))
            for rows, moved in images(points[second], self.domain, whole.reach):
                squared = direct.squared_distances(here[rows], moved, whole.bandwidth)
                terms[rows] += GAUSSIAN.at_squared(squared, ndim)
            near[first] += terms * self.masses[second]
        return whole(points), near / whole.bandwidth.prod()

    def _near_distances(self, scores: Floats, step: float, reach: Floats) -> tuple[Floats, Floats]:
        """The distances between neighbours in time, binned, and the weight on each."""
        points = self.sample.points
        lattice = Lattice.covering(np.zeros(1), reach, np.array([step]))
        shares = np.zeros(lattice.size)
        for first, second in self._near_pairs():
            here, weights = points[first], scores[first] * self.masses[second]
            for rows, moved in images(points[second], self.domain, reach):
                shares += linear_counts(
                    np.minimum(abs(here[rows] - moved), reach), weights[rows], lattice
                )
        return lattice.nodes()[shares > 0], shares[shares > 0]
