"""The checks that a conditional estimator adds to those of `dynkde.data.inputs`."""

from dataclasses import astuple
from typing import Any

import numpy as np

from dynkde.data.inputs import as_floats, as_sample
from dynkde.data.sample import Sample
from dynkde.data.support import Support
from dynkde.selectors.problem import require_spread
from dynkde.sums.conditional_held_out import LeaveOut

MAX_VARIABLES = 8  # beyond this, no row has near neighbours


def as_pairs(x: Any, y: Any, sample_weight: Any, groups: Any, nan_policy: str) -> Sample:
    """x and y as one sample, with y last."""
    if y is None:
        raise ValueError("ConditionalKDE requires y to be passed, but the target y is None")
    x, y = as_floats(x, "x"), as_floats(y, "y")
    as_sample(x, nan_policy=nan_policy)  # each is checked alone, so that an error names it
    if y.shape not in ((len(x),), (len(x), 1)):
        raise ValueError(f"y needs one number for each of the {len(x)} rows of x; got {y.shape}")
    as_sample(y, nan_policy=nan_policy, name="y")
    if x.size > MAX_VARIABLES * len(x):
        raise ValueError(f"x has {x.shape[1]} columns; the limit is {MAX_VARIABLES}")
    return as_sample(np.column_stack([x, y]), sample_weight, groups, nan_policy, "(x, y)")


def admit(pairs: Sample, domain: Support, range_y: Support) -> Sample:
    """Wrap the periodic variables, and refuse x or y outside its support."""
    for name, support, axes in (("x", domain, range(domain.ndim)), ("y", range_y, [-1])):
        try:
            support.admit(pairs.columns(list(axes)))
        except ValueError as error:
            raise ValueError(f"support_{name}: {str(error).partition('. Widen')[0]}") from None
    both = zip(astuple(domain), astuple(range_y), strict=True)
    return Support(*(np.concatenate(each) for each in both)).admit(pairs)


def as_problem(
    pairs: Sample, domain: Support, estimator: str, rule: str | None, gap: int
) -> LeaveOut:
    """The held-out sums that a kernel estimator's criteria need, with a design if it needs one."""
    if estimator != "priestley-chao" and rule not in ("ref1", "ref2"):
        periods = np.where(domain.periodic, domain.high - domain.low, 0)
        return LeaveOut(pairs, estimator, gap=gap, periods=periods if periods.any() else None)
    if domain.ndim > 1 or domain.periodic.any():
        raise ValueError(
            "Priestley-Chao and the reference rules take one conditioning variable, which is not "
            f"periodic; x has {domain.ndim}, and {domain.periodic.sum()} periodic"
        )
    margin = (pairs.high[0] - pairs.low[0]) / max(len(pairs) - 1, 1)
    a = domain.low[0] if np.isfinite(domain.low[0]) else pairs.low[0] - margin
    b = domain.high[0] if np.isfinite(domain.high[0]) else pairs.high[0] + margin
    if a == b:
        raise ValueError("x is constant, so it has no spacings; give support_x")
    return LeaveOut(pairs, estimator, gap=gap, design=(float(a), float(b)))


def require_choice(pairs: Sample, gap: int) -> None:
    """Refuse pairs from which no bandwidths can be chosen."""
    if len(pairs) > 1 and pairs.low[-1] == pairs.high[-1]:
        raise ValueError("y is constant, so no bandwidth can be chosen; pass (hx, hy)")
    require_spread(pairs)
    if len(pairs) < 2 * gap + 3:
        raise ValueError(
            f"choosing bandwidths with gap={gap} needs {2 * gap + 3} rows; got {len(pairs)}"
        )
