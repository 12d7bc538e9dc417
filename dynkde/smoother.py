"""The estimate that `KDE` makes: which smoothing, and which correction at the bounds."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from dynkde.data.chunks import Floats
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.estimators.boundaries import Warp, linear_obstacle
from dynkde.estimators.estimate import Declined, Estimate, Provenance
from dynkde.estimators.smoothing import Smoothing
from dynkde.kernels import GAUSSIAN, Kernel
from dynkde.selectors.held_out import FEWEST_ROWS, Folds
from dynkde.selectors.problem import require_spread
from dynkde.selectors.select import select
from dynkde.selectors.selection import Selection

BOUNDARIES = ("auto", "reflection", "linear", "warp", "truncation")
_SCORED_ROWS = 2**12  # many, since corrections differ only on the few rows near a bound

Plan = tuple[Smoothing, Selection | None]


def smooth(
    sample: Sample,
    domain: Support,
    kernel: Kernel = GAUSSIAN,
    bandwidth: Floats | str = "auto",
    boundary: str = "auto",
    exact: bool = False,
    always_blend: bool = False,
) -> Estimate:
    """Estimate the density of a sample that `domain` has admitted.

    With every choice left open, bounded data on a line get a fitted shape, and data in several
    dimensions a blend; with `always_blend`, so do other data on a line. Otherwise the estimate is
    a kernel sum.
    """
    if boundary != "auto" and not domain.has_boundary:
        raise ValueError(f"boundary={boundary!r} needs a support with a finite end")
    is_default = isinstance(bandwidth, str) and bandwidth == "auto" and kernel == GAUSSIAN
    if is_default and boundary == "auto" and sample.ndim == 1 and domain.has_boundary:
        from dynkde.shapes.fit import fit_shape  # only these paths wait for scipy's algebra

        with suppress(Declined):
            return fit_shape(sample, domain)

    def plan(correction: str | None) -> Plan:
        warp = Warp.around(sample, domain) if correction == "warp" else None
        if not isinstance(bandwidth, str):
            return Smoothing(bandwidth, domain, kernel, correction, exact, warp), None
        selection = choose_bandwidth(sample, bandwidth, domain, warp)
        chosen = np.atleast_1d(selection.bandwidth)
        return Smoothing(chosen, domain, kernel, correction, exact, warp), selection

    if boundary != "auto":
        return _estimate(sample, *plan(boundary))
    if not isinstance(bandwidth, str) and bandwidth.ndim == 2:
        return _estimate(sample, *plan("truncation" if domain.has_boundary else None))
    smoothing, selection = plan("reflection" if domain.has_boundary else None)
    may_blend = is_default and (sample.ndim > 1 or always_blend)
    if may_blend and selection and len(sample.distinct) >= FEWEST_ROWS:
        from dynkde.blends import blend

        with suppress(Declined):
            return blend(sample, smoothing, selection)
    plans = [(smoothing, selection)]
    if domain.has_boundary and sample.ndim <= 3 and len(sample.distinct) >= FEWEST_ROWS:
        if selection:  # the warp narrows the kernel, which a given bandwidth does not ask for
            plans.append(plan("warp"))
        if not linear_obstacle(sample, kernel, smoothing.bandwidth, domain):
            plans.append((replace(smoothing, boundary="linear"), selection))
    return _estimate(sample, *_best_correction(sample, plans))


def choose_bandwidth(
    sample: Sample, method: str, domain: Support, warp: Warp | None = None
) -> Selection:
    """Run a selector on the data, or on their image under a `warp`."""
    if warp is None:
        return select(sample, method, domain)
    require_spread(sample)  # so that an error speaks of the data, and not of their image
    return select(warp.image.admit(sample.mapped(warp.forward)), method, warp.image)


def _estimate(sample: Sample, smoothing: Smoothing, selection: Selection | None) -> Estimate:
    reason = f"{selection.method!r} chose the bandwidth" if selection else "the bandwidth was given"
    return Estimate(smoothing(sample), Provenance("kde", reason, sample, selection, smoothing))


def _best_correction(sample: Sample, plans: list[Plan]) -> Plan:
    """The first plan, unless another predicts held-out rows better by a standard error."""
    if len(plans) == 1:
        return plans[0]
    folds = Folds(sample, plans[0][0].domain, _SCORED_ROWS)
    heights = np.array([folds.densities(smoothing) for smoothing, _ in plans])
    # A floor keeps stray points from deciding, and a value on a bound would flatter the warp.
    scores = np.log(heights + np.median(heights[0]) / 100 + np.finfo(float).tiny)
    is_inside = np.all(
        (folds.scored > folds.domain.low) & (folds.scored < folds.domain.high), axis=1
    )
    gains = (scores - scores[0]) * folds.masses * is_inside
    assured = gains.sum(axis=1) - gains.std(axis=1) * np.sqrt(gains.shape[1])
    return plans[assured.round(6).argmax()]
