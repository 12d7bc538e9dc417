"""A confidence band around any estimate."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from dynkde.bands.kernel_limits import corrected, kernel_limits, smoothed
from dynkde.bands.percentiles import as_estimate, percentile_limits
from dynkde.data.batches import Batches, warn_if_short
from dynkde.data.chunks import Floats
from dynkde.data.inputs import Seed, as_points, probability
from dynkde.estimators.estimate import Estimate
from dynkde.estimators.smoothing import Smoothing
from dynkde.smoother import choose_bandwidth


@dataclass(frozen=True, eq=False)
class Band:
    """A confidence band, as `confidence_band` returns it.

    Attributes
    ----------
    points
        Where it was computed.
    estimate, low, high
        The estimate at those points and the band's limits, with the shape that `pdf` gives.
    block_length
        The number of consecutive observations that were kept together, or None if the band
        comes from the method's own replicates.

    Examples
    --------
    >>> import dynkde as dk
    >>> kde = dk.KDE().fit(dk.maps.ar1(0.5).orbit(1000, rng=0))
    >>> band = dk.confidence_band(kde, [-1.0, 0.0, 1.0])
    >>> (band.low < band.estimate).tolist()
    [True, True, True]
    """

    points: Floats
    estimate: Floats
    low: Floats
    high: Floats
    block_length: int | None


def confidence_band(
    kde: Estimate,
    points: ArrayLike,
    confidence_level: float = 0.95,
    simultaneous: bool = False,
    rng: Seed = 0,
    block_length: int | None = None,
) -> Band:
    r"""A confidence band for any estimate, valid for dependent data.

    Where the package chose the smoothing, the band covers the true density :math:`f`. With a
    bandwidth that you fixed, it covers the smoothed density :math:`K_h * f`.

    A kernel estimate gets *batch means*. The series is cut into nearly independent blocks, and if
    block b has the share :math:`p_b` of the data and the estimate :math:`f_b`, the variance is

    .. math:: \sum_b p_b^2 \, (f_b(u) - \bar f(u))^2 \big/ \big(1 - \sum_b p_b^2\big).

    To cover :math:`f` itself, each :math:`f_b` is first corrected for its smoothing error [1]_,
    and its bandwidth is no wider than the default's, whichever selector you named.
    The limits use Student's t, and are skewed as those of a count are. A simultaneous band takes
    its level from a multiplier bootstrap of the blocks [2]_.

    Any other estimate gets the percentiles of its replicates, which its method draws from a
    posterior or a bootstrap. Either band is widened, where need be, to contain the estimate.

    No band can allow for a region that the series never reached, for a jump at a bound that was
    not stated, or for a feature that is too faint to stand out of chance, or much finer than the
    smoothing, the rounding or the observation noise.

    Parameters
    ----------
    kde
        A fitted `KDE` or `TransferOperator`, what `invariant_density` returns, or a `marginal` of
        one. Its data must be in time order; sorted data are taken as independent.
    points
        Where to compute the band, as for `pdf`.
    confidence_level
        The probability of covering.
    simultaneous
        Cover at all of `points` at once, and not merely at each one.
    rng
        A seed or a generator.
    block_length
        The default is :math:`\sqrt{n(\tau - 1)}` for the measured correlation time :math:`\tau`,
        and leaves 8 to 64 blocks. 1 treats the data as independent, as the ordinary bootstrap does.
        No block crosses a join between groups. If a length is given for a `KDE` that
        is no kernel sum, the band is that of a kernel estimate from the same data.

    Returns
    -------
    Band
        With `points`, `estimate`, `low` and `high`.

    Raises
    ------
    ValueError
        If there are fewer than two blocks, or if `block_length` is given for an estimate that
        removed noise or used the dynamics.

    Warns
    -----
    UserWarning
        If the series is too short, for its memory, to show its own variability.

    References
    ----------
    .. [1] Calonico, Cattaneo and Farrell (2018), J. Amer. Statist. Assoc. 113, 767-779.
    .. [2] Telschow and Schwartzman (2022), J. Statist. Plann. Inference 216, 70-94.

    Examples
    --------
    >>> import dynkde as dk
    >>> kde = dk.KDE().fit(dk.maps.ar1(0.9).orbit(5000, rng=0))
    >>> band = dk.confidence_band(kde, [0.0, 1.0])
    >>> naive = dk.confidence_band(kde, [0.0, 1.0], block_length=1)
    >>> (band.high - band.low > 1.3 * (naive.high - naive.low)).tolist()
    [True, True]
    """
    kde = as_estimate(kde)
    made, generator = kde.provenance_, np.random.default_rng(rng)
    level = probability("confidence_level", confidence_level)
    asked, shape = as_points(points, kde.ndim)
    inside = kde.domain.contains(kde.domain.wrap(asked)) & np.isfinite(asked).all(axis=1)
    queries, joint = asked[inside], simultaneous and inside.sum() > 1
    if (made.replicates is None and made.describes_data) or made.refit or block_length is not None:
        if made.refit and made.selection is None:
            # Copies of a row must share a block.
            sample, heights = made.data.distinct, partial(smoothed, made.refit)
        else:
            sample = kde.domain.admit(made.data.untied)
            heights = partial(corrected, _kernel_for(kde))
        if block_length is None:
            warn_if_short(sample)
        batches = Batches.of(sample, block_length, generator)
        limits = kernel_limits(heights, batches, queries, level, joint, generator)
        block_length = batches.block_length
    else:
        limits = percentile_limits(kde, queries, level, joint, generator)
    estimate, low, high = np.zeros((3, len(asked)))
    estimate[inside] = kde.pdf(queries)
    low[inside] = np.clip(limits[0], 0, estimate[inside])
    high[inside] = np.maximum(limits[1], estimate[inside])
    estimate, low, high = (values.reshape(shape)[()] for values in (estimate, low, high))
    return Band(asked.reshape(np.shape(points)).copy(), estimate, low, high, block_length)


def _kernel_for(estimate: Estimate) -> Smoothing:
    """The kernel estimate whose band covers the true density: no wider than the default's."""
    made, domain = estimate.provenance_, estimate.domain
    if not made.describes_data:
        raise ValueError(
            f"block_length does not apply to the method {made.method!r}, which removes noise or "
            "uses the dynamics; leave it out"
        )
    if made.refit is None:
        return Smoothing(
            np.atleast_1d(choose_bandwidth(made.data, "auto", domain).bandwidth), domain
        )
    if made.selection and made.selection.method != "auto":  # a rule may smooth whole modes away
        default = choose_bandwidth(made.data, "auto", domain, made.refit.warp).bandwidth
        return replace(made.refit, bandwidth=np.minimum(made.refit.bandwidth, default))
    return made.refit
